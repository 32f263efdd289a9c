"""A table of the user's own videos."""

import glob
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from mood_pkg.config.settings import Reading
from mood_pkg.corpora import elan, layout
from mood_pkg.corpora.columns import (
    ENDS,
    MAX_TRACKS,
    SHARED_COLUMNS,
    SPLITS,
    STARTS,
    label_column,
    open_sheet,
)
from mood_pkg.corpora.labelling import assign_labels
from mood_pkg.corpora.layout import Locator, fold
from mood_pkg.corpora.ratings import SUFFIXES, raters_files, read_ratings
from mood_pkg.corpora.tracks import MOODS, Corpus, Segment, Track
from mood_pkg.errors import InputError, Severity
from mood_pkg.text import Sheet, number, seconds


def read_fps(cell: str, where: str) -> float:
    with suppress(ValueError):
        if 0 < (value := number(cell)) <= 1000:
            return value
    raise InputError(where, f"fps is {cell!r}. Write a number of frames a second, such as 29.97.")


@dataclass(frozen=True)
class Row:
    """A manifest's row, and where to report what is wrong with it."""

    cells: dict[str, str]
    where: str
    locate: Locator
    corpus: Corpus

    def wrong(self, what: str) -> None:
        self.corpus.report(Severity.WRONG, self.where, what)

    def _missing(self, column: str, text: str) -> None:
        self.wrong(f"{column} {text!r} is not there. Give its path from the manifest's folder.")

    def file(self, column: str) -> Path | None:
        text = self.cells.get(column)
        path = self.locate(text) if text else None
        if text and path is None:
            self._missing(column, text)
        return path

    def rating_files(self, column: str) -> list[Path]:
        """One file; or one for each rater, as a folder, a pattern with `*`, or a list."""
        text, found = self.cells.get(column, ""), []
        base = self.corpus.root.parent
        for part in [text] if text and self.locate(text) else re.split(r"\s*[;|]\s*", text):
            path = self.locate(part) if part else None
            if path and path.is_dir():
                own = raters_files(layout.files(path, SUFFIXES), column)
            elif path:
                own = [path]
            else:
                pattern = glob.escape(part.replace("\\", "/")).replace("[*]", "*")
                matches = sorted(glob.glob(pattern, root_dir=base))
                own = raters_files((base / name for name in matches), column)
            if part and not own:
                self._missing(column, part)
            found += own
        return list(dict.fromkeys(found))


def _segment(start: str, end: str, where: str) -> Segment | None:
    try:
        segment = seconds(start) if start else 0, seconds(end) if end else math.inf
    except ValueError as cell:
        what = f"{str(cell)!r} is no time. Write start and end as seconds, or as h:mm:ss."
        raise InputError(where, what) from None
    if segment[0] >= segment[1]:
        raise InputError(where, f"ends at {end!r}, which is not after its start. Mend the times.")
    return None if segment == (0, math.inf) else segment


def _track(row: Row, reading: Reading) -> Track | None:
    cells = row.cells
    for column in dict.fromkeys(("video", reading.subject, "split")):
        if cells.get(column) == "":
            row.wrong(f"{column} is empty. Fill it in every row.")
    path = row.file("video")
    subject = "" if reading.subject == "video" else cells.get(reading.subject, "")
    track = Track(cells.get("track", ""), path or Path(), row.where, subject, "")
    track.columns = {name: cells[name] for name in cells if name in row.corpus.unused_columns}
    if split := cells.get("split"):
        track.split = SPLITS.get(split.casefold())
        if track.split is None:
            row.wrong(f"split is {split!r}. Write train, validation (or dev) or test.")
    return track if path else None


def name_by_stem(paths: list[Path], base: Path) -> list[str]:
    """Each file's stem, or its path from `base` where stems collide."""
    stems = [path.name if path.is_dir() else path.stem for path in paths]
    uses = Counter(stems)
    return [
        stem if uses[stem] == 1 else os.path.relpath(path, base)
        for stem, path in zip(stems, paths, strict=True)
    ]


def _name_tracks(corpus: Corpus) -> None:
    by_video: dict[Path, list[Track]] = {}
    for track in corpus.tracks:
        by_video.setdefault(track.path.resolve(), []).append(track)
    unnamed = [own for own in by_video.values() if own[0].segment or not own[0].name]
    stems = name_by_stem([own[0].path for own in unnamed], corpus.root.parent)
    stem_of = {own[0].path: stem for own, stem in zip(unnamed, stems, strict=True)}
    for own in by_video.values():
        video = stem_of.get(own[0].path, own[0].name)
        listed: dict[Segment | None, Track] = {}
        for track in own:
            if (first := listed.setdefault(track.segment, track)) is not track:
                same = "segment" if track.segment else "video"
                what = (
                    f"lists the same {same} as {first.where}: a duplicate. Remove one of the rows."
                )
                corpus.report(Severity.WRONG, track.where, what)
            span = "@{:.10g}-{:.10g}".format(*track.segment) if track.segment else ""
            track.name = track.name or video + span.replace("inf", "end")
            track.path, track.recording, track.subject = own[0].path, video, track.subject or video


def _check_subjects(corpus: Corpus, sheet: Sheet, reading: Reading) -> None:
    if reading.subject not in (*sheet.columns, "subject") and not reading.tracks:
        what = f"has no column {reading.subject!r}, which data.subject names."
        raise InputError(sheet.place(sheet.header_line), what)
    corpus.subjects_named = reading.subject in sheet.columns and reading.subject != "video"


def require_subjects(corpus: Corpus, reading: Reading) -> None:
    """For a manifest, once any table of `data.tracks` has been read too."""
    if not corpus.subjects_named and reading.subject != "video":
        others = f" It has {', '.join(corpus.unused_columns)}." if corpus.unused_columns else ""
        what = (
            f"has no column 'subject', so a person could be both trained and tested on.{others} "
            "Set `data.subject: COLUMN`, or `data.subject: video` if every video shows a different "
            "person (with `mood init`, --subject)."
        )
        corpus.report(Severity.UNCLEAR, corpus.root, what)


def read_rows(
    sheet: Sheet,
    reading: Reading,
    used: tuple[str, ...],
    tracks_of: Callable[[Row, Track], Iterator[Track]],
) -> Corpus:
    """`tracks_of` completes a row's track from the `used` columns, or divides it into several."""
    corpus, locate = Corpus("own recordings", sheet.path), Locator(sheet.path.parent)
    _check_subjects(corpus, sheet, reading)
    known = "", *SHARED_COLUMNS, *used, reading.subject
    corpus.unused_columns = [name for name in sheet.columns if name not in known]
    try:
        for line, cells in sheet.records():
            row = Row(cells, sheet.place(line), locate, corpus)
            try:
                if track := _track(row, reading):
                    start, end = (next(filter(None, map(cells.get, x)), "") for x in (STARTS, ENDS))
                    track.segment = _segment(start, end, row.where)
                    corpus.tracks += tracks_of(row, track)
            except InputError as error:
                corpus.problems.append(error.problem)
            if len(corpus.tracks) > MAX_TRACKS:
                raise InputError(sheet.path, f"is over the limit of {MAX_TRACKS:,} segments.")
    except InputError as error:
        corpus.problems.append(error.problem)
    _name_tracks(corpus)
    return corpus


def read(path: Path, reading: Reading) -> Corpus:
    """For the mood study."""
    sheet = open_sheet(path, "video", reading)
    label, is_rated = label_column(sheet, reading.label)
    labelled: list[tuple[Track, str]] = []
    tiers: dict[str, elan.Annotation] = {}
    ratings_in = cache(partial(read_ratings, scale=reading.scale))  # segments share their files

    def tracks_of(row: Row, track: Track) -> Iterator[Track]:
        cells = row.cells
        track.fps = read_fps(cells["fps"], row.where) if cells.get("fps") else None
        if export := row.file("segments"):
            if track.segment or cells.get(label) or (is_rated and cells["valence"]):
                row.wrong("has a file of segments, beside a label or times of its own. Keep one.")
            for each in elan.read_elan(export, label):
                tiers.setdefault(fold(each.tier), each)
                segment = _segment(each.start, each.end, each.where)
                own = replace(track, name="", where=each.where, segment=segment)
                labelled.append((own, each.label))
                yield own
            return
        yield track  # before its labels, so that the row's other faults are found too
        for ratings in row.rating_files("valence") if is_rated else ():
            track.ratings.append(ratings_in(ratings))
        if cells.get(label) or (label != "mood" and label in cells):
            labelled.append((track, cells[label]))
        elif not (is_rated and cells["valence"]) and not cells.get("segments"):
            lacks = f"neither a {label} nor a valence file" if is_rated else f"no {label}"
            row.wrong(f"has {lacks}. Give one, or remove the row.")

    used = label, "fps", "segments", *(["valence"] if is_rated else [])
    corpus = read_rows(sheet, reading, used, tracks_of)
    if len(tiers) > 1:
        first, other, *_ = tiers.values()
        what = f"has the tier {other.tier!r}, and {first.where} has {first.tier!r}."
        raise InputError(other.where, f"{what} Name the one to learn in data.label.")
    corpus.label = label
    assign_labels(corpus, labelled, reading)
    if is_rated and corpus.classes != MOODS:
        what = "has rating files, which give the three moods, and other labels besides"
        raise InputError(path, f"{what}. Remove the column `valence`, or those labels.")
    return corpus
