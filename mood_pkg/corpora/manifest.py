"""A CSV of the user's own videos, and the CSV that adds subjects or rates to any corpus."""

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mood_pkg.corpora.layout import Locator, fold, plain
from mood_pkg.corpora.ratings import read_ratings
from mood_pkg.corpora.tracks import MOODS, Corpus, Track
from mood_pkg.errors import InputError, Severity
from mood_pkg.text import Sheet, number, read_sheet

MAX_TRACKS = 200_000
_COLUMNS = ("video", "mood", "valence", "track", "subject", "split", "fps", "arousal", "audio")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
# Ignoring such a column as an extra one would let a person into both splits unnoticed.
_LIKE_SUBJECT = re.compile(
    r"(subj|subject|participant|person|speaker|actor|patient)s?(id|name|no|number|code)?"
)
_LIKE_SPLIT = {*_SPLITS, "val", "validation", "dev"}


def _mood(cell: str, where: str) -> int:
    if cell.casefold() in MOODS:
        return MOODS.index(cell.casefold())
    with suppress(ValueError):
        if (value := number(cell)) in (-1, 0, 1):
            return int(value) + 1
    raise InputError(
        where, f"mood is {cell!r}. Write positive, neutral or negative, or 1, 0 or -1."
    )


def _fps(cell: str, where: str) -> float:
    with suppress(ValueError):
        if 0 < (value := number(cell)) <= 1000:
            return value
    raise InputError(where, f"fps is {cell!r}. Write a number of frames a second, such as 29.97.")


def _sheet(path: Path, key: str) -> Sheet:
    sheet = read_sheet(path, key, _COLUMNS)
    if sum(1 for line in sheet.body if line.strip(",;\t \n")) > MAX_TRACKS:
        raise InputError(path, f"is over the limit of {MAX_TRACKS:,} rows. Split the corpus.")
    extra = [name for name in sheet.columns if name not in _COLUMNS]
    meant = {x: "subject" for x in extra if _LIKE_SUBJECT.fullmatch(plain(x))}
    if extra and key == "video" and "split" not in sheet.columns:
        rows = [row for _, row in sheet.records()]
        meant |= {
            x: "split"
            for x in extra
            if rows and all(row[x].casefold() in _LIKE_SPLIT for row in rows)
        }
    for name, proper in meant.items():
        if proper not in sheet.columns:
            what = f"column {name!r} would be ignored. Name it {proper!r}, or remove it."
            raise InputError(sheet.place(sheet.header_line), what)
    return sheet


@dataclass(frozen=True)
class Row:
    """A manifest's row, and where to report what is wrong with it."""

    cells: dict[str, str]
    where: str
    locate: Locator
    corpus: Corpus

    def wrong(self, what: str) -> None:
        self.corpus.report(Severity.WRONG, self.where, what)

    def file(self, column: str) -> Path | None:
        text = self.cells.get(column)
        path = self.locate(text) if text else None
        if text and path is None:
            self.wrong(f"{column} {text!r} is not there. Give its path from the manifest's folder.")
        return path


def _mood_labels(row: Row, track: Track) -> None:
    cells = row.cells
    if not cells.get("mood") and not cells.get("valence"):
        row.wrong("has neither a mood nor a valence file. Give one, or remove the row.")
    if path := row.file("valence"):
        ratings = read_ratings(path)
        track.valence, track.blank_rows = ratings.values, ratings.blank_rows
        track.rating_seconds, track.ratings_gap = ratings.seconds, ratings.has_gap
    track.mood = _mood(cells["mood"], row.where) if cells.get("mood") else None
    track.fps = _fps(cells["fps"], row.where) if cells.get("fps") else None


def _track(row: Row, label: Callable[[Row, Track], None]) -> Track | None:
    cells = row.cells
    for column in ("video", "subject", "split"):
        if cells.get(column) == "":
            row.wrong(f"{column} is empty. Fill it in every row.")
    path = row.file("video")
    track = Track(cells.get("track", ""), path or Path(), row.where, cells.get("subject", ""), "")
    if split := cells.get("split"):
        track.split = _SPLITS.get(split.casefold())
        if track.split is None:
            row.wrong(
                f"split is {split!r}. Write train or test; validation subjects are drawn for you."
            )
    try:
        label(row, track)
    except InputError as error:
        row.corpus.problems.append(error.problem)
    return track if path else None


def name_by_stem(paths: list[Path], base: Path) -> list[str]:
    """Each file's stem, or its path from `base` where stems collide."""
    stems = [path.name if path.is_dir() else path.stem for path in paths]
    uses = Counter(stems)
    return [
        stem if uses[stem] == 1 else os.path.relpath(path, base)
        for stem, path in zip(stems, paths, strict=True)
    ]


def read(
    path: Path,
    columns: tuple[str, ...] = ("mood", "valence"),
    label: Callable[[Row, Track], None] = _mood_labels,
) -> Corpus:
    """`label` gives a track its labels, from one of the `columns`."""
    sheet = _sheet(path, "video")
    if not set(columns) & set(sheet.columns):
        wanted = " or ".join(map(repr, columns))
        raise InputError(sheet.place(sheet.header_line), f"add a column {wanted}.")
    corpus = Corpus("own recordings", path, subjects_named="subject" in sheet.columns)
    locate = Locator(path.parent)
    try:
        for line, row in sheet.records():
            if track := _track(Row(row, sheet.place(line), locate, corpus), label):
                corpus.tracks.append(track)
    except InputError as error:
        corpus.problems.append(error.problem)
    unnamed = [track for track in corpus.tracks if not track.name]
    for track, name in zip(
        unnamed, name_by_stem([x.path for x in unnamed], path.parent), strict=True
    ):
        track.name = name
    listed: dict[Path, Track] = {}
    for track in corpus.tracks:
        track.recording, track.subject = track.name, track.subject or track.name
        if (first := listed.setdefault(track.path.resolve(), track)) is not track:
            what = f"lists the same video as {first.where}: a duplicate. Remove one of the rows."
            corpus.report(Severity.WRONG, track.where, what)
    return corpus


def annotate(corpus: Corpus, path: Path) -> None:
    """Take subjects and frame rates from the table that `data.tracks` names."""
    sheet = _sheet(path, "track")
    if "subject" not in sheet.columns and "fps" not in sheet.columns:
        raise InputError(sheet.place(sheet.header_line), "add a column 'subject' or 'fps'.")
    rows: dict[str, tuple[int, dict[str, str]]] = {}
    for line, row in sheet.records():
        if rows.setdefault(fold(row["track"]), (line, row))[1] != row:
            what = f"track {row['track']!r} is listed twice. Keep one row."
            corpus.report(Severity.WRONG, sheet.place(line), what)
    for track in corpus.tracks:
        line, row = rows.get(fold(track.name), (0, {}))
        if row.get("fps"):
            track.fps = _fps(row["fps"], sheet.place(line))
        if row.get("subject"):
            track.subject = row["subject"]
        elif "subject" in sheet.columns:
            corpus.report(Severity.WRONG, path, f"gives track {track.name!r} no subject. Add it.")
    corpus.subjects_named |= "subject" in sheet.columns
