"""Recordings with timed ratings: RECOLA in both releases, and manifests.

A track's `valence` holds its ratings, of either dimension, one for every 40 ms from 0.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from mood_pkg import digests
from mood_pkg.config.settings import Reading
from mood_pkg.corpora import layout, manifest
from mood_pkg.corpora.columns import names_files, open_sheet
from mood_pkg.corpora.rated import (
    ROWS_SLACK,
    compare_lengths,
    compare_rows,
    conclude_ratings,
    interpolate,
    join_raters,
    seconds_of,
)
from mood_pkg.corpora.ratings import check_clock, numbers, read_ratings
from mood_pkg.corpora.tracks import TICK, Corpus, Ratings, Source, Track
from mood_pkg.errors import InputError, Severity
from mood_pkg.media.video import frame_times, has_sound, probe
from mood_pkg.text import Sheet, read_lines

_ORIGINAL_TRAIN = 10  # subjects, as in the paper
_AVEC_SPLITS = {"train": "train", "dev": "test"}
# The folders of video, sound and frame times.
_ORIGINAL = "recolavideorecordings", "recolaaudiorecordings", "recolavideotimings"
_AVEC = "recordingsvideo", "recordingsaudio", "recordingsvideoframetime"


def _read_gold_standard(path: Path) -> Ratings:
    text = read_lines(path)
    start = next((at + 1 for at, line in enumerate(text) if line.strip().lower() == "@data"), 0)
    sheet = Sheet(path, ["name", "time", "rating"], start, ",", text[start:])
    lines, table = numbers(sheet, ["time", "rating"])
    times, values = table[check_clock(sheet, lines, table[:, 0], "time")].T
    # It is not rescaled: the constant that is added to the mean may take it just past ±1.
    return Ratings(path, values[None], times)


def on_ticks(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Raters × ticks, up to the last rating."""
    return interpolate(times, values, np.arange(int(times[-1] / TICK + 1e-6) + 1) * TICK)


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


def timed_dimension(path: Path, *, by_preference: bool = False) -> str | None:
    """What a corpus rates, if only the valence study can take it.

    Both take a manifest's files of valence. `by_preference`, they count as the valence study's if
    they have times that are not the frames', and the video has sound.
    """
    if path.is_dir():
        names = {layout.plain(folder.name) for folder in layout.folders(path)}
        return "valence" if names & {*_ORIGINAL, *_AVEC, "recolaannotation"} else None
    with suppress(InputError):  # the reader that is chosen reports it
        sheet = open_sheet(path, "video", Reading())
        rated = [x for x in ("valence", "arousal") if x in sheet.columns]
        if "mood" in sheet.columns or not rated or not names_files(sheet, rated[0]):
            return None
        cells = next((cells for _, cells in sheet.records()), {})
        if rated == ["arousal"] or cells.get("audio"):
            return rated[0]
        row = manifest.Row(cells, "", layout.Locator(path.parent), Corpus("", path))
        video, files = row.file("video"), row.rating_files("valence")
        if (
            by_preference
            and video
            and video.is_file()
            and files
            and (info := probe(video)).has_sound
        ):
            times = read_ratings(files[0], scale=(-1e9, 1e9)).times  # whatever its scale
            if times is not None and abs(len(times) - info.frames) > ROWS_SLACK:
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
            track.ratings = [
                _read_gold_standard(path) if use_gold else read_ratings(path, dimension, (-1, 1))
            ]
            corpus.tracks.append(track)
        except InputError as error:
            corpus.problems.append(error.problem)
    return corpus


def _times_of(
    ratings: Ratings, track: Track, length: float, rate: float | None, corpus: Corpus
) -> np.ndarray:
    """Each row's seconds."""
    rows = ratings.values.shape[1]
    if (stated := seconds_of(ratings, length, rate)) is not None:
        return stated
    if problem := compare_rows(track, ratings, strict=True):
        corpus.problems.append(problem)
    times = frame_times(track.path)
    beyond = times[-1] + np.arange(1, rows - len(times) + 1) / (track.fps or 1)
    return np.append(times, beyond)[:rows]


def _look_at(track: Track, corpus: Corpus, rate: float | None) -> None:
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
    if rated_files := [ratings for ratings in track.ratings if ratings.values.size]:
        join_raters(
            track,
            [on_ticks(_times_of(x, track, seconds, rate, corpus), x.values) for x in rated_files],
        )
    if track.valence is None or np.isnan(track.valence).all():
        corpus.report(Severity.LEFT_OUT, track.name, "has no valid rating.")
        return
    corpus.problems += compare_lengths(track, len(track.valence) * TICK, seconds)
    companions = tuple(path for path in (track.sound, track.timing) if path)
    stamp = digests.stamp(track.path, *companions)
    track.source = Source(track.name, track.path, "video", stamp, companions)


def _read_manifest(path: Path, dimension: str, reading: Reading) -> Corpus:
    def tracks_of(row: manifest.Row, track: Track) -> Iterator[Track]:
        track.sound = row.file("audio")
        if track.segment or row.cells.get("segments"):
            row.wrong("has a segment, and the valence study takes whole recordings.")
        if not row.cells[dimension]:
            row.wrong(f"{dimension} is empty. Name a file of ratings in every row.")
        track.ratings = [
            read_ratings(x, dimension, reading.scale) for x in row.rating_files(dimension)
        ]
        yield track

    sheet = open_sheet(path, "video", reading)
    if dimension not in sheet.columns:
        raise InputError(sheet.place(sheet.header_line), f"add a column {dimension!r}.")
    corpus = manifest.read_rows(sheet, reading, (dimension, "audio"), tracks_of)
    manifest.require_subjects(corpus, reading)
    corpus.tracks.sort(key=lambda track: track.name)
    return corpus


def read_recordings(
    path: Path,
    dimension: str = "valence",
    gold_standard: bool = True,
    reading: Reading | None = None,
) -> Corpus:
    reading = reading or Reading()
    if path.is_dir():
        corpus = _read_recola(path, dimension, gold_standard)
    else:
        corpus = _read_manifest(path, dimension, reading)
    for track in corpus.tracks:
        try:
            _look_at(track, corpus, reading.ratings_per_second)
        except InputError as error:
            corpus.problems.append(error.problem)
    conclude_ratings(corpus)
    return corpus.concluded()
