"""ELAN's export as tab-delimited text: the segments of one tier, with their labels."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mood_pkg.corpora.layout import fold
from mood_pkg.errors import InputError
from mood_pkg.text import find_sheet, read_lines, seconds

# The forms of time that can be read, as its header names them. Bare milliseconds look like any
# other number, and the rest count frames.
_FORMS = {"hh:mm:ss.ms": r"\d+:[0-5]\d:[0-5]\d([.,]\d+)?", "ss.msec": r"\d+[.,]\d+"}
BEGIN, END = (tuple(f"{end} time - {form}" for form in _FORMS) for end in ("begin", "end"))
_NO_TIER = re.compile(r"((begin|end) time|duration) - .*|file( path)?|participant|")


@dataclass(frozen=True)
class Annotation:
    where: str
    tier: str
    start: str
    end: str
    label: str


def _with_header(path: Path, lines: list[str]) -> Iterator[Annotation]:
    """A column for each tier; or one that names the tier, and one for its annotations."""
    for begin, end in zip(BEGIN, END, strict=True):
        sheet = find_sheet(path, lines, begin, (end,))
        if sheet and end in sheet.columns:
            tiers = [name for name in sheet.columns if not _NO_TIER.fullmatch(name)]
            for line, row in sheet.records():
                cells = {row["tier"]: row[tiers[-1]]} if "tier" in row else row
                for tier in cells if "tier" in row else tiers:
                    if cells[tier]:
                        yield Annotation(sheet.place(line), tier, row[begin], row[end], cells[tier])
            return


def _times_at(cells: list[str]) -> tuple[int, int] | None:
    """The places of a row's begin and end, in the first form that it has."""
    for pattern in _FORMS.values():
        places = [at for at, cell in enumerate(cells) if at and re.fullmatch(pattern, cell)]
        if len(places) >= 2:
            return places[0], places[1]
    return None


def _is_duration(start: str, end: str, cell: str) -> bool:
    pattern = next(x for x in _FORMS.values() if re.fullmatch(x, start))
    if not re.fullmatch(pattern, cell):
        return False
    return abs(seconds(end) - seconds(start) - seconds(cell)) < 0.002


def _without_header(path: Path, lines: list[str]) -> Iterator[Annotation]:
    """A row for each annotation: its tier, perhaps its participant, its times, and its text.

    The begin, the end and perhaps the duration each take a column for every form that was ticked.
    """
    rows = []
    for line, cells in enumerate(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE), 1):
        cells = [x.strip().strip('"') for x in cells if not x.strip().strip('"').endswith(".eaf")]
        if not any(cells) or cells[0].startswith("#"):  # such a line names the media file
            continue
        where = f"{path}, line {line}"
        if (places := _times_at(cells)) is None:
            what = "has no begin and end time. In ELAN, export both as hh:mm:ss.ms, with the tier."
            raise InputError(where, what)
        forms = places[1] - places[0]
        start, end, third, fourth = [*cells, *[""] * 3 * forms][places[0] :: forms][:4]
        rows.append((Annotation(where, cells[0], start, end, third), fourth))
    has_durations = all(_is_duration(x.start, x.end, x.label) for x, _ in rows)
    return (replace(row, label=fourth) if has_durations else row for row, fourth in rows)


def read_elan(path: Path, tier: str) -> list[Annotation]:
    """Those of the tier with this name. The default, `mood`, also takes a file's only tier."""
    lines = read_lines(path)
    if len({x for line in lines for x in re.findall(r'([^\t"/\\]+)\.eaf"?(?:\t|$)', line)}) > 1:
        raise InputError(path, "holds the annotations of several files. Export each by itself.")
    has_header = any("begin time" in line.casefold() for line in lines[:50])
    found = list((_with_header if has_header else _without_header)(path, lines))
    tiers = {fold(annotation.tier): annotation.tier for annotation in found}
    if not found:
        raise InputError(path, "holds no annotation with times as hh:mm:ss.ms or ss.msec.")
    if tier == "mood" and len(tiers) == 1:
        return found
    if fold(tier) not in tiers:
        listed = ", ".join(map(repr, tiers.values()))
        raise InputError(path, f"has no tier {tier!r}, but {listed}. Name one in data.label.")
    return [annotation for annotation in found if fold(annotation.tier) == fold(tier)]
