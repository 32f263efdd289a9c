"""Laying a track's rating files on its clock, and joining their raters."""

from pathlib import Path

import numpy as np

from mood_pkg.corpora.tracks import Corpus, Ratings, Track
from mood_pkg.errors import InputError, Problem, Severity

ROWS_SLACK = 2  # Aff-Wild2's own rows differ from its frames by this much
_OTHER_RATE = 1.5
_LONGEST_GAP = 5  # seconds between ratings that are still interpolated, unless all are so far apart


def seconds_of(ratings: Ratings, length: float, rate: float | None) -> np.ndarray | None:
    """The rows' times in a recording of this length, or None if each row is a frame.

    `rate` is that of a file with neither times nor frame numbers.
    """
    times, longest = ratings.times, 1.5 * length + 1
    if times is None:
        if rate is None or ratings.numbered:
            return None
        if ratings.blank_rows:
            what = "has empty lines among its ratings. Remove them, or write NaN in each."
            raise InputError(ratings.path, what)
        times = np.arange(ratings.values.shape[1]) / rate
    if len(times) < 2:
        raise InputError(ratings.path, "holds fewer than two ratings. Mend it, or remove its row.")
    if length / 10 <= times[-1] <= longest:
        return times
    if not ratings.has_unit and length / 2 <= times[-1] / 1000 <= longest:  # as MuSe's are
        return times / 1000
    what = f"has times up to {times[-1]:g} for a recording of {length:.0f} s"
    fix = "Give times in seconds from the video's start"
    if times[-1] < length:
        fix += "; if the rest is unrated, add a row of NaN at its end"
    raise InputError(ratings.path, f"{what}. {fix}.")


def compare_lengths(track: Track, rated: float, length: float) -> list[Problem]:
    """Whether the ratings end about when the recording does. Both are in seconds."""
    if abs(rated - length) <= 1 + 0.03 * length:
        return []
    what = f"is rated for {rated:.0f} s but lasts {length:.0f} s; check that the clocks agree."
    return [Problem(Severity.NOTE, track.where, what)]


def interpolate(times: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Raters × the wanted times; NaN before the first row, after the last, and in long gaps."""
    times, wanted = times.round(7), wanted.round(7)
    steps = np.diff(times, prepend=-np.inf, append=np.inf)
    longest = max(_LONGEST_GAP, 1.5 * np.median(steps[1:-1]) if len(times) > 3 else 0)
    is_unrated = (steps[np.searchsorted(times, wanted)] > longest) & ~np.isin(wanted, times)
    return np.where(is_unrated, np.nan, [np.interp(wanted, times, own) for own in values])


def compare_rows(
    track: Track, ratings: Ratings, *, strict: bool, cut_short: bool = False
) -> Problem | None:
    """Whether a file without times has a row for each frame. A manifest's must, if `strict`."""
    rows, frames = ratings.values.shape[1], track.source_frames
    if abs(rows + ratings.blank_rows - frames) < abs(rows - frames):
        what = "its ratings fit the frames only if their empty lines are frames. Write -5 in those."
        raise InputError(track.where, what)
    if abs(rows - frames) <= ROWS_SLACK or not rows or (ratings.numbered and rows < frames):
        return None
    what = f"has {rows} ratings for {frames} frames"
    fix = "Give one for each frame, and -5 where it is unrated."
    if strict and not ratings.numbered:
        fix = (
            "Give the file a column `time` or `frame`, or set `data.ratings_per_second: RATE` "
            "(with `mood init`, --ratings-per-second RATE)."
        )
    if max(rows, frames) > _OTHER_RATE * min(rows, frames) and not cut_short:
        raise InputError(track.where, f"{what}. {fix}")
    if strict and not ratings.numbered:
        return Problem(Severity.UNCLEAR, track.where, f"{what}. {fix}")
    return Problem(Severity.NOTE, track.where, f"{what}; row k is read as frame k.")


def _pair_sums(values: np.ndarray) -> np.ndarray:
    """Over each moment and ordered pair (x, y) of its raters: the count, Σx, Σx² and Σxy."""
    raters, sums, squares = (
        np.isfinite(values).sum(0),
        np.nansum(values, 0),
        np.nansum(values**2, 0),
    )
    others = (raters - 1).clip(0)
    return np.array([raters @ others, sums @ others, squares @ others, (sums**2 - squares).sum()])


def join_raters(track: Track, files: list[np.ndarray]) -> None:
    """Give the track the mean of these raters × moments, all on one clock."""
    length = max(values.shape[1] for values in files)
    values = np.vstack(
        [np.pad(x, ((0, 0), (0, length - x.shape[1])), constant_values=np.nan) for x in files]
    )
    track.valence = values[0]
    if len(values) > 1:
        raters = np.isfinite(values).sum(0)
        track.valence = np.nansum(values, 0) / np.where(raters, raters, np.nan)
        track.rater_sums = _pair_sums(values)


def _check_raters(corpus: Corpus) -> None:
    """Any column or file may be taken for a rater, so the user is told which were."""
    owners: dict[Path, Track] = {}
    for track in corpus.tracks:
        paths = [ratings.path for ratings in track.ratings]
        for path in paths:
            first = owners.setdefault(path, track)
            if first.path != track.path and {x.path for x in first.ratings} != set(paths):
                what = (
                    f"takes {path.name!r} for a rater, as {first.where} does. Narrow the pattern."
                )
                corpus.report(Severity.WRONG, track.where, what)
        names = [path.name for path in paths] if len(paths) > 1 else []
        names += [x for ratings in track.ratings if len(ratings.raters) > 1 for x in ratings.raters]
        if names:
            what = f"is rated by the mean of {', '.join(names)!r}."
            corpus.report(Severity.NOTE, track.where, what)


def conclude_ratings(corpus: Corpus) -> None:
    """Check the scale, tell how well the raters agree, and let go of the files' rows."""
    if corpus.root.is_file():
        _check_raters(corpus)
    read = [x for track in corpus.tracks for x in track.ratings if np.isfinite(x.values).any()]
    guessed = [ratings for ratings in read if not ratings.has_scale]
    are_used = any(track.mood is None for track in corpus.tracks if track.ratings)
    if guessed and are_used and min(np.nanmin(x.values) for x in guessed) >= 0:
        what = (
            "no rating is below 0, so the scale may be 0 to 1. Set `data.scale: [0, 1]` or "
            "`data.scale: [-1, 1]` (with `mood init`, --scale 0 1)."
        )
        corpus.report(Severity.UNCLEAR, corpus.root, what)
    sums = [track.rater_sums for track in corpus.tracks if track.rater_sums is not None]
    if sums and (total := np.sum(sums, 0))[0]:
        _, mean, square, product = total / total[0]
        if square - mean**2 > 1e-12:
            corpus.caveats.append(
                f"The raters of {len(sums):,} recordings are averaged. Over all their pairs and "
                f"moments, they agree at a CCC of {(product - mean**2) / (square - mean**2):.2f}."
            )
    for track in corpus.tracks:
        track.ratings = []
