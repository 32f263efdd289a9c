"""Recordings with timed ratings: RECOLA in both releases, and manifests.

A track's `valence` holds its ratings, of either dimension, one for every 40 ms from 0.
"""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from mood_pkg import digests
from mood_pkg.corpora import layout, manifest
from mood_pkg.corpora.ratings import TIME_COLUMNS, check_scale, numbers, read_ratings
from mood_pkg.corpora.tracks import TICK, Corpus, Source, Track
from mood_pkg.errors import InputError, Severity
from mood_pkg.media.video import MAX_FRAMES, has_sound, probe
from mood_pkg.text import Sheet, find_sheet, read_lines

_ORIGINAL_TRAIN = 10  # subjects, as in the paper
_AVEC_SPLITS = {"train": "train", "dev": "test"}
_LONGEST_GAP = 5  # seconds between ratings that are still interpolated
# The folders of video, sound and frame times.
_ORIGINAL = "recolavideorecordings", "recolaaudiorecordings", "recolavideotimings"
_AVEC = "recordingsvideo", "recordingsaudio", "recordingsvideoframetime"


def _on_ticks(sheet: Sheet, lines: np.ndarray, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(times, kind="stable")
    lines, times, values = lines[order], times[order], values[order]
    if len(times) < 2:
        raise InputError(sheet.path, "holds fewer than two ratings.")
    bad = ~(times >= 0) | (times > MAX_FRAMES * TICK) | (np.diff(times, prepend=-1) == 0)
    if bad.any():
        what = "the time is missing, repeated or out of range. Give seconds from the video's start."
        raise InputError(sheet.place(lines[bad][0]), what)
    ticks, times = np.arange(int(times[-1] / TICK + 1e-6) + 1), (times / TICK).round(6)
    after = np.searchsorted(times, ticks)
    apart = np.diff(times, prepend=-np.inf)[after.clip(max=len(times) - 1)] * TICK > _LONGEST_GAP
    return np.where(apart & ~np.isin(ticks, times), np.nan, np.interp(ticks, times, values))


def timed_sheet(path: Path, dimension: str) -> Sheet | None:
    lines = read_lines(path)
    found = (find_sheet(path, lines, name, (dimension,)) for name in TIME_COLUMNS)
    return next(filter(None, found), None)


def read_timed(path: Path, dimension: str, *, raters: bool = False) -> np.ndarray:
    """The dimension's column, or the mean of RECOLA's raters."""
    sheet = timed_sheet(path, dimension)
    if sheet is None:
        raise InputError(path, f"has no header with a column 'time'. Add one: time,{dimension}.")
    clock = next(name for name in TIME_COLUMNS if name in sheet.columns)
    others = [name for name in sheet.columns if name and name != clock]
    if raters or (others and all(re.fullmatch(r"(f[mf]|rater)[ _]?\d+", name) for name in others)):
        columns = others
    elif dimension in others:
        columns = [dimension]
    else:
        what = f"name the ratings' column {dimension!r}, or the raters' rater1, rater2, …"
        raise InputError(sheet.place(sheet.header_line), what)
    lines, table = numbers(sheet, [clock, *columns])
    ratings = np.array([check_scale(sheet, lines, column) for column in table[:, 1:].T])
    given = np.isfinite(ratings).sum(0)
    mean = np.nansum(ratings, 0) / np.where(given, given, np.nan)
    return _on_ticks(sheet, lines, table[:, 0], mean)


def _read_gold_standard(path: Path) -> np.ndarray:
    text = read_lines(path)
    start = next((at + 1 for at, line in enumerate(text) if line.strip().lower() == "@data"), 0)
    sheet = Sheet(path, ["name", "time", "rating"], start, ",", text[start:])
    lines, table = numbers(sheet, ["time", "rating"])
    # The constant that is added to the mean may take it just past ±1.
    return _on_ticks(sheet, lines, table[:, 0], table[:, 1])


def read_frame_times(path: Path) -> np.ndarray:
    """Each frame's seconds, from the second column."""
    text = read_lines(path)
    header = next((at for at, line in enumerate(text) if re.match(r"\s*\d", line)), 0)
    separator = ";" if ";" in "".join(text[header : header + 1]) else ","
    width = max(2, "".join(text[header : header + 1]).count(separator) + 1)
    sheet = Sheet(path, ["frame", "seconds", *[""] * (width - 2)], header, separator, text[header:])
    lines, table = numbers(sheet, ["seconds"])
    if not len(lines) or (bad := ~(np.diff(table[:, 0], prepend=-1) >= 0)).any():
        where = sheet.place(lines[bad][0]) if len(lines) else path
        raise InputError(where, "frame times must be seconds that never fall. Restore the file.")
    return table[:, 0]


def timed_dimension(path: Path) -> str | None:
    """What a corpus or manifest of the valence study rates; None if `path` is not one."""
    if path.is_dir():
        names = {layout.plain(folder.name) for folder in layout.folders(path)}
        return "valence" if names & {*_ORIGINAL, *_AVEC, "recolaannotation"} else None
    sheet = find_sheet(path, read_lines(path), "video", ("mood", "valence", "arousal"))
    if sheet is None or "mood" in sheet.columns:
        return None
    with suppress(InputError):  # the reader that is chosen reports it
        row = next((row for _, row in sheet.records()), {})
        locate = layout.Locator(path.parent)
        video, ratings = (row.get(x) and locate(row[x]) for x in ("video", "valence"))
        if "valence" not in row:
            return "arousal" if "arousal" in row else None
        if video and ratings and video.is_file() and timed_sheet(ratings, "valence"):
            # A rating for each frame serves the mood study too, and is shown as that.
            with suppress(InputError):
                step = read_ratings(ratings).seconds
                if not row.get("audio") and (not step or abs(step * probe(video).fps - 1) <= 0.1):
                    return None
            return "valence"
    return None


def _by_stem(found: list[Path], name: str, suffixes: set[str], parent: str = "") -> dict[str, Path]:
    folders = (
        x
        for x in found
        if layout.plain(x.name) == name and layout.plain(x.parent.name).endswith(parent)
    )
    return {path.stem: path for folder in folders for path in layout.files(folder, suffixes)}


def _read_recola(root: Path, dimension: str, gold_standard: bool) -> Corpus:
    found = layout.folders(root)
    original = _by_stem(found, dimension, {".csv"}, "emotionalbehaviour")
    individual = _by_stem(found, dimension, {".csv"}, "ratingsindividual")
    gold = _by_stem(found, dimension, {".arff"}, "ratingsgoldstandard")
    if original and (individual or gold):
        raise InputError(
            root, "holds both releases of RECOLA, which show the same people. Name one."
        )
    use_gold = gold_standard and bool(individual or gold)
    rated = gold if use_gold else original or individual
    if not rated:
        wanted = "ratings_gold_standard" if use_gold else "RECOLA-Annotation or ratings_individual"
        raise InputError(root, f"holds no {dimension} ratings of RECOLA ({wanted}).")
    corpus = Corpus("RECOLA" if original else "RECOLA (AVEC)", root, subjects_named=True)
    corpus.caveats.append(
        "The target is " + ("AVEC's gold standard." if use_gold else "the raters' mean.")
    )
    kinds = {".mp4", ".avi", ".mkv", ".mov"}, {".wav"}, {".csv"}
    parts = [_by_stem(found, *x) for x in zip(_ORIGINAL if original else _AVEC, kinds, strict=True)]
    for place, name in enumerate(sorted(rated, key=lambda name: (len(name), name))):
        split = _AVEC_SPLITS.get(name.split("_")[0].lower())
        if original:
            split = "train" if place < _ORIGINAL_TRAIN else "test"
        if split is None:
            continue  # AVEC's test recordings have no ratings
        labels = ("video", "sound", "frame times")
        if lacking := [what for what, part in zip(labels, parts, strict=True) if name not in part]:
            corpus.report(
                Severity.WRONG,
                rated[name],
                f"has no {' and no '.join(lacking)}. Unpack all archives.",
            )
            continue
        video, sound, timing = (part[name] for part in parts)
        track = Track(name, video, str(rated[name]), name, name, split, sound=sound, timing=timing)
        try:
            path = rated[name]
            track.valence = (
                _read_gold_standard(path) if use_gold else read_timed(path, dimension, raters=True)
            )
            corpus.tracks.append(track)
        except InputError as error:
            corpus.problems.append(error.problem)
    return corpus


def _look_at(track: Track, corpus: Corpus) -> None:
    info = probe(track.path)
    if not has_sound(track.sound or track.path):
        what = (
            "has no sound, which the valence study needs. Name a file under `audio`, or remove it."
        )
        raise InputError(track.sound or track.path, what)
    seconds, track.source_frames, track.fps = info.seconds, info.frames, info.fps
    if track.timing:
        times = read_frame_times(track.timing)
        seconds = times[-1]
        if abs(len(times) - info.frames) > max(2, 0.001 * info.frames):
            what = (
                f"has {len(times)} times for the {info.frames} frames of {track.path}. Restore "
                "both."
            )
            raise InputError(track.timing, what)
    if track.valence is None or np.isnan(track.valence).all():
        corpus.report(Severity.LEFT_OUT, track.name, "has no valid rating.")
        return
    if (rated := len(track.valence) * TICK) > 1.5 * seconds + 1 or rated < seconds / 10:
        what = f"is rated for {rated:.0f} s but lasts {seconds:.0f} s. Give the times in seconds."
        raise InputError(track.where, what)
    if abs(rated - seconds) > 1 + 0.03 * seconds:
        what = f"is rated for {rated:.0f} s but lasts {seconds:.0f} s; check that the clocks agree."
        corpus.report(Severity.NOTE, track.where, what)
    companions = tuple(path for path in (track.sound, track.timing) if path)
    stamp = digests.stamp(track.path, *companions)
    track.source = Source(track.name, track.path, "video", stamp, companions)


def read_recordings(path: Path, dimension: str = "valence", gold_standard: bool = True) -> Corpus:
    def label(row: manifest.Row, track: Track) -> None:
        track.sound = row.file("audio")
        if not row.cells[dimension]:
            row.wrong(f"{dimension} is empty. Name a file of timed ratings in every row.")
        elif ratings := row.file(dimension):
            track.valence = read_timed(ratings, dimension)

    if path.is_dir():
        corpus = _read_recola(path, dimension, gold_standard)
    else:
        corpus = manifest.read(path, (dimension,), label)
        corpus.tracks.sort(key=lambda track: track.name)
    for track in corpus.tracks:
        try:
            _look_at(track, corpus)
        except InputError as error:
            corpus.problems.append(error.problem)
    return corpus.concluded()
