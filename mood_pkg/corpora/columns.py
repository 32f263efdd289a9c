"""A manifest's columns: which it may have, which would mislead, and which holds the label."""

import re
from itertools import product
from pathlib import Path

from mood_pkg.config.settings import Reading
from mood_pkg.corpora import elan, layout
from mood_pkg.corpora.layout import Locator
from mood_pkg.corpora.ratings import SUFFIXES
from mood_pkg.errors import InputError
from mood_pkg.text import Sheet, read_sheet, seconds

MAX_TRACKS = 200_000
STARTS, ENDS = ("start", *elan.BEGIN), ("end", *elan.END)
SHARED_COLUMNS = "video", "track", "split", *STARTS, *ENDS
_COLUMNS = *SHARED_COLUMNS, "mood", "valence", "arousal", "subject", "fps", "audio", "segments"
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Ignoring such a column would give the whole video the label of a part.
_LIKE_START = re.compile(r"(start|begin|onset)(time)?(s|sec|seconds|ms|frame)?")
_START_WORD = re.compile(r"start|begin|onset|^from$|^in$")
_END_WORD = re.compile(r"end|stop|offset|^to$|^out$")


def _are_spans(rows: list[dict[str, str]], start: str, end: str) -> bool:
    try:
        spans = [(seconds(x[start]), seconds(x[end])) for x in rows if x[start] and x[end]]
    except ValueError:
        return False
    return bool(spans) and all(first < last for first, last in spans)


def _check_columns(sheet: Sheet, extra: list[str]) -> None:
    """Refuse a manifest whose split or segments would be ignored for their columns' names."""
    header, rows = sheet.place(sheet.header_line), [row for _, row in sheet.records()]
    has_start, has_end = (any(x in sheet.columns for x in names) for names in (STARTS, ENDS))
    if has_start != has_end:
        lacking = "end" if has_start else "start"
        what = f"segments need a column {lacking!r} too. An empty cell there is the video's own."
        raise InputError(header, what)
    meant = {}
    for name in extra:
        if rows and all(row[name].casefold() in SPLITS for row in rows):
            meant[name] = "split"
        elif _LIKE_START.fullmatch(layout.plain(name)) and not has_start:
            meant[name] = "start"
    for start, end in product(filter(_START_WORD.search, extra), filter(_END_WORD.search, extra)):
        is_pair = _START_WORD.sub("", start) == _END_WORD.sub("", end)
        if is_pair and not has_start and _are_spans(rows, start, end):
            meant[start] = "start"
    for name, proper in meant.items():
        if proper not in sheet.columns:
            what = f"column {name!r} would be ignored. Name it {proper!r}, or remove it."
            raise InputError(header, what)


def open_sheet(path: Path, key: str, reading: Reading) -> Sheet:
    named = reading.label, reading.subject, *filter(None, [reading.split_by_time])
    sheet = read_sheet(path, key, (*_COLUMNS, *named))
    if sum(1 for line in sheet.body if line.strip(",;\t \n")) > MAX_TRACKS:
        raise InputError(path, f"is over the limit of {MAX_TRACKS:,} rows. Split the corpus.")
    if key == "video":
        _check_columns(sheet, [name for name in sheet.columns if name not in (*_COLUMNS, *named)])
    return sheet


def names_files(sheet: Sheet, column: str) -> bool:
    """Whether its cells name files of ratings, and are not labels themselves."""
    cells = {row[column] for _, row in sheet.records() if row[column]}
    locate = Locator(sheet.path.parent)
    paths = [x for x in cells if Path(x).suffix.lower() in SUFFIXES or "*" in x or locate(x)]
    # A score such as 3 may also be the name of a folder of crops.
    return any(not re.fullmatch(r"[\d.]+", x) for x in paths)


def label_column(sheet: Sheet, label: str) -> tuple[str, bool]:
    """The column of labels, which need not be there; and whether `valence` names rating files."""
    is_rated = "valence" in sheet.columns and names_files(sheet, "valence")
    if label == "valence" and is_rated:
        return "mood", True
    if label in sheet.columns or "segments" in sheet.columns:
        return label, is_rated and label == "mood"
    if label == "mood" and "valence" in sheet.columns:
        return "mood" if is_rated else "valence", is_rated
    others = ", ".join(name for name in sheet.columns if name and name not in _COLUMNS)
    wanted = "'mood' or 'valence'" if label == "mood" else repr(label)
    what = (
        f"add a column {wanted}, or name the one to learn in `data.label` (with `mood init` or "
        f"`mood inspect`, --label).{f' It has {others}.' if others else ''}"
    )
    raise InputError(sheet.place(sheet.header_line), what)
