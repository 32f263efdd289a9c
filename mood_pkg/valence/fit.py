"""One row of the valence table, under one protocol."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save
from scipy.signal import lfilter

from mood_pkg import files
from mood_pkg.config.schema import SvrSearch
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.tracks import TICK
from mood_pkg.evaluation import scores
from mood_pkg.labels.rated import Rated, load_rated
from mood_pkg.sampling import spread
from mood_pkg.store import hdf5
from mood_pkg.text import to_csv
from mood_pkg.valence import protocols
from mood_pkg.valence.mrmr import MRMR
from mood_pkg.valence.svr import Choice, Regressor, smoothing_weight

_RANK_ROWS = 20_000


def thin(frames: np.ndarray, most: int) -> np.ndarray:
    return frames[spread(len(frames), most)]


class Features:
    """The chosen kinds of feature, side by side, for frames numbered through all recordings."""

    def __init__(self, paths: list[Path], kinds: list[str], labels: Path) -> None:
        found = {name: group.arrays for name, group in hdf5.read_tracks(paths).items()}
        self.rated: list[Rated] = load_rated(
            labels, {x: len(next(iter(found[x].values()))) for x in found}
        )
        self._parts = [[found[x.name][kind] for kind in kinds] for x in self.rated]
        self.width = sum(part.shape[1] for part in self._parts[0])
        self.ratings = np.concatenate([x.ratings for x in self.rated])
        self.firsts = np.cumsum([0, *(len(x.ratings) for x in self.rated)])

    def owner(self, frames: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.firsts, frames, "right") - 1

    def take(self, frames: np.ndarray, delay: float = 0) -> np.ndarray:
        """What each frame's raters had seen and heard `delay` seconds before."""
        out, owners = np.empty((len(frames), self.width), np.float32), self.owner(frames)
        for owner in np.unique(owners):
            ticks = (frames[owners == owner] - self.firsts[owner] - round(delay / TICK)).clip(0)
            out[owners == owner] = np.hstack([part[ticks] for part in self._parts[owner]])
        return out


def smooth(
    values: np.ndarray, frames: np.ndarray, owners: np.ndarray, seconds: float
) -> np.ndarray:
    """A causal exponential average, which starts anew at each gap and each recording."""
    weight = smoothing_weight(TICK, seconds)
    stretches = np.split(
        values, np.flatnonzero((np.diff(frames) != 1) | (np.diff(owners) != 0)) + 1
    )
    return np.concatenate(
        [lfilter([weight], [1, weight - 1], x, zi=x[:1] * (1 - weight))[0] for x in stretches]
    )


@dataclass
class Search:
    features: Features
    frames: protocols.Frames
    settings: SvrSearch
    ranking: np.ndarray

    def fit(self, frames: np.ndarray, most: int, choice: Choice, delay: float) -> Regressor:
        frames = thin(frames, most)
        x, y = self.features.take(frames, delay), self.features.ratings[frames]
        return Regressor.fit(x, y, self.ranking, choice, self.settings.epsilon)

    def predict(self, regressor: Regressor, frames: np.ndarray, delay: float) -> np.ndarray:
        parts = np.array_split(frames, 1 + len(frames) // 8192)
        return np.concatenate([regressor.predict(self.features.take(x, delay)) for x in parts])

    def error(self, choice: Choice, delay: float = 0) -> float:
        """The mean absolute error over the folds."""
        most, errors = self.settings.search_rows, []
        for fit, held in self.frames.folds:
            held = thin(held, most)
            predicted = self.predict(self.fit(fit, most, choice, delay), held, delay)
            errors.append(np.abs(predicted - self.features.ratings[held]).mean())
        return float(np.mean(errors))

    def choose(self, counts: list[int]) -> tuple[Choice, dict[int, float]]:
        """As in the paper: the SVR's parameters first, and then the number of features."""
        grid = itertools.product(self.settings.kernels, self.settings.cost, self.settings.gamma)
        middle = counts[len(counts) // 2]
        tried = dict.fromkeys(
            Choice(middle, kind, cost, 1 if kind == "linear" else gamma)
            for kind, cost, gamma in grid
        )
        best = min(tried, key=self.error)
        curve = {count: self.error(replace(best, features=count)) for count in counts}
        return replace(best, features=min(curve, key=curve.__getitem__)), curve

    def compensation(self, choice: Choice) -> tuple[float, float]:
        """The raters' delay, and then the smoothing, with the lowest error on the folds."""
        delay = min(self.settings.delays, key=lambda delay: self.error(choice, delay))
        errors = np.zeros(len(self.settings.smoothing))
        for fit, held in self.frames.folds:
            raw = self.predict(self.fit(fit, self.settings.search_rows, choice, delay), held, delay)
            for at, seconds in enumerate(self.settings.smoothing):
                smoothed = smooth(raw, held, self.features.owner(held), seconds)
                errors[at] += np.abs(smoothed - self.features.ratings[held]).mean()
        return delay, self.settings.smoothing[errors.argmin()]


def _tune(
    features: Features, frames: protocols.Frames, settings: SvrSearch, select: bool
) -> tuple[Search, Choice, dict[int, float]]:
    counts, ranking = [features.width], np.arange(features.width)
    if select:
        counts = sorted({min(count, features.width) for count in settings.features})
        sample = thin(frames.rank, _RANK_ROWS)
        ranking = MRMR(counts[-1]).fit(features.take(sample), features.ratings[sample]).selected_
    search = Search(features, frames, settings, ranking)
    return search, *search.choose(counts)


def _regress(
    out: Path,
    features: Features,
    frames: protocols.Frames,
    settings: SvrSearch,
    method: str,
    test: np.ndarray,
) -> tuple[np.ndarray, dict[str, Any]]:
    search, choice, curve = _tune(features, frames, settings, method != "unselected")
    delay = smoothing = 0.0
    if method == "compensated":
        trained, its_choice = search, choice
        if np.isin(frames.fit, test).any():  # under either protocol, training subjects choose these
            trained, its_choice, _ = _tune(
                features, protocols.independent(features.rated), settings, True
            )
        delay, smoothing = trained.compensation(its_choice)
    regressor = search.fit(frames.fit, settings.fit_rows, choice, delay)
    with files.atomic(out.with_suffix(".safetensors")) as partial:
        partial.write_bytes(save(regressor.arrays()))
    predicted = smooth(
        search.predict(regressor, test, delay), test, features.owner(test), smoothing
    )
    return predicted, {
        "choice": choice,
        "delay": delay,
        "smoothing": smoothing,
        "validation_mae": search.error(choice, delay) if delay else curve[choice.features],
        "curve": list(curve.items()),
    }


def write_fit(
    out: Path,
    name: str,
    stores: list[Path],
    kinds: list[str],
    labels: Path,
    protocol: str,
    method: str,
    settings: SvrSearch,
    synthetic: bool,
) -> None:
    """Write a row's record, predictions and regressor into the folder `out`.

    `method` is selected, unselected, compensated or mean.
    """
    path = out / f"{name}.json"
    features = Features(stores, kinds, labels)
    frames = (protocols.paper if protocol == "paper" else protocols.independent)(features.rated)
    tested = [at for at, x in enumerate(features.rated) if x.split == "test"]
    test = np.concatenate([np.arange(*features.firsts[at : at + 2]) for at in tested])
    record: dict[str, Any] = {}
    if method == "mean":
        predicted = np.full(len(test), features.ratings[frames.fit].mean())
    else:
        predicted, record = _regress(path, features, frames, settings, method, test)

    ratings = features.ratings[test]
    owners = features.owner(test)
    scored = np.isin(test, frames.score)
    rows = zip(
        (features.rated[owner].name for owner in owners),
        ((test - features.firsts[owners]) * TICK).round(2).tolist(),
        (None if np.isnan(x) else x for x in ratings.tolist()),
        predicted.tolist(),
        scored.astype(int).tolist(),
        strict=True,
    )
    files.write_text(
        path.with_suffix(".csv"),
        to_csv(["track", "time", "rating", "predicted", "scored"], rows),
    )
    masks = {features.rated[at].name: scored & (owners == at) for at in tested}
    sums = {
        track: scores.moments(ratings[mask], predicted[mask])
        for track, mask in masks.items()
        if mask.any()
    }
    subject_of = {x.name: fold(x.subject) for x in features.rated}
    by_subject: dict[str, np.ndarray] = {}
    for track, own in sums.items():
        by_subject[subject_of[track]] = by_subject.get(subject_of[track], 0) + own
    record |= {
        "moments": by_subject,
        "synthetic": synthetic,
        "settings": settings,
        "pooled": scores.agreement(np.sum(list(sums.values()), axis=0)),
        "recordings": {track: scores.agreement(own) for track, own in sums.items()},
    }
    files.write_record(path, record)
