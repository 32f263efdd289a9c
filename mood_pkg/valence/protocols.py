"""Which frames rank the features, tune the SVR, fit it and score it.

Frames are numbered through all recordings, one after another.
"""

from dataclasses import dataclass

import numpy as np

from mood_pkg.errors import UserError
from mood_pkg.labels.rated import Rated

FOLDS = 5
RUN, LEVELS, STABLE, SHARE = 50, 10, 0.2, 0.25  # the paper's calibration


@dataclass(frozen=True)
class Frames:
    rank: np.ndarray
    folds: list[tuple[np.ndarray, np.ndarray]]  # to fit on, and held out
    fit: np.ndarray
    score: np.ndarray


def _each_frame(rated: list[Rated], fact: str) -> np.ndarray:
    return np.repeat([getattr(x, fact) for x in rated], [len(x.ratings) for x in rated])


def independent(rated: list[Rated]) -> Frames:
    """A fold holds out only subjects that the CNNs never saw, and fits on none of them."""
    known = np.isfinite(np.concatenate([x.ratings for x in rated]))
    split, subject = _each_frame(rated, "split"), _each_frame(rated, "subject")
    train, tuning, test = (
        np.flatnonzero(known & (split == x)) for x in ("train", "validation", "test")
    )
    fit, people = np.union1d(train, tuning), np.unique(subject[tuning])
    if len(people) >= FOLDS:
        held = [tuning[np.isin(subject[tuning], people[at::FOLDS])] for at in range(FOLDS)]
    else:
        held = np.array_split(tuning[np.argsort(subject[tuning], kind="stable")], FOLDS)
    folds = [(fit[~np.isin(subject[fit], np.unique(subject[x]))], x) for x in held if len(x)]
    return Frames(train, folds, fit, test)


def calibration_runs(ratings: np.ndarray) -> np.ndarray:
    """Runs of 50 frames for about a quarter of a recording: the steadiest of each level in turn."""
    runs = np.arange(len(ratings) // RUN * RUN).reshape(-1, RUN)
    runs = runs[np.isfinite(ratings[runs]).all(1)]
    if len(runs) < 2:
        return runs[:0]
    low, span = np.nanmin(ratings), (np.nanmax(ratings) - np.nanmin(ratings)) or 1
    runs = runs[np.argsort(np.ptp(ratings[runs], axis=1), kind="stable")]
    # Unsteady runs come last, and are taken only if the steady ones do not fill the quarter.
    unsteady = np.ptp(ratings[runs], axis=1) >= STABLE * span
    level = ((ratings[runs].mean(1) - low) / span * LEVELS).astype(int).clip(0, LEVELS - 1)
    turn = [np.count_nonzero(level[:at] == own) for at, own in enumerate(level)]
    chosen = np.lexsort((turn, unsteady))[: max(1, round(SHARE * len(runs)))]
    return np.sort(runs[chosen], axis=0)


def paper(rated: list[Rated]) -> Frames:
    """Subject-dependent: calibrate on part of every test recording, and score the rest."""
    firsts = np.cumsum([0, *(len(x.ratings) for x in rated)])
    runs = np.concatenate(
        [
            first + calibration_runs(x.ratings)
            for first, x in zip(firsts, rated, strict=False)
            if x.split == "test"
        ]
    )
    if len(runs) < 2:
        raise UserError(
            f"the paper protocol calibrates on runs of {RUN} frames, and the test recordings are "
            "too short for that. Set valence.protocols: [independent]."
        )
    fit, held = runs.ravel(), [runs[at::FOLDS].ravel() for at in range(min(FOLDS, len(runs)))]
    return Frames(
        fit,
        [(np.setdiff1d(fit, x), x) for x in held],
        fit,
        np.setdiff1d(independent(rated).score, fit),
    )
