"""A drawn split as a table in the study's folder, which people can read, edit and share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mood_pkg import files
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.tracks import Track
from mood_pkg.errors import InputError
from mood_pkg.labels.index import SPLITS
from mood_pkg.labels.splits import Draw, JoinedSides, Sides, apply_sides, draw_sides
from mood_pkg.text import from_inert, read_sheet, to_csv

Row = dict[str, str]


@dataclass(frozen=True)
class Split:
    folds: dict[int | None, list[Track]]  # the tracks, in one order, with their splits
    path: Path | None = None
    unsaved: str | None = None  # the file's text, if it lacks somebody
    kind: str | None = None  # BY_TIME or OWN_VALIDATION, if it is not drawn

    def save(self) -> None:
        if self.path and self.unsaved:
            files.write_text(self.path, self.unsaved)


def file_name(study: str, draw: Draw) -> str:
    """Each way to draw has its own file, so that trying another overwrites none."""
    test = "own-test"
    if draw.folds:
        test = f"{draw.folds}folds"
    elif draw.test_share:
        test = f"test{draw.test_share:g}"
    return f"{study}-{test}-validation{draw.validation_share:g}-seed{draw.seed}.csv"


def _side_columns(draw: Draw) -> list[str]:
    return [f"fold{number}" for number in range(draw.folds)] if draw.folds else ["split"]


def _check_sides(where: str, sides: tuple[str, ...], draw: Draw) -> None:
    allowed = SPLITS if draw.folds or draw.test_share else ("train", "validation")
    for side in sides:
        if side not in allowed:
            raise InputError(where, f"a side is {side!r}. Write one of {', '.join(allowed)}.")
    if draw.folds and sides.count("test") != 1:
        raise InputError(where, "each subject must be tested in exactly one fold. Mend the row.")


def _read(path: Path, draw: Draw) -> dict[str, Row]:
    """The file's rows, by the subject's folded name."""
    columns = _side_columns(draw)
    sheet = read_sheet(path, "subject", columns)
    for column in columns:
        if column not in sheet.columns:
            raise InputError(sheet.place(sheet.header_line), f"add the column {column!r}.")
    rows: dict[str, Row] = {}
    for line, cells in sheet.records():
        row = {name: from_inert(cell) for name, cell in cells.items() if name}
        row |= {column: row[column].casefold() for column in columns}
        if not row["subject"]:
            raise InputError(
                sheet.place(line), "the subject is empty. Name one, or delete the row."
            )
        _check_sides(sheet.place(line), tuple(row[column] for column in columns), draw)
        if rows.setdefault(fold(row["subject"]), row) != row:
            what = f"subject {row['subject']!r} is listed twice. Keep one row."
            raise InputError(sheet.place(line), what)
    return rows


def _check_leading_zeros(path: Path, listed: set[str], present: set[str]) -> None:
    """A spreadsheet saves 07 as 7. That person must not be drawn again as a newcomer."""
    absent = listed - present
    for name in sorted(present - listed):
        if name.isdecimal() and str(int(name)) in absent:
            what = f"lists subject {int(name)}, and the corpus {name}. Restore the leading zeros."
            raise InputError(path, what)


def split_tracks(tracks: Sequence[Track], draw: Draw, path: Path | None) -> Split:
    """The split that the file holds, with newcomers dealt in. Nothing is written yet.

    People who have left the corpus stay listed, so that they return to the same side.
    """
    columns = _side_columns(draw)
    rows = _read(path, draw) if path and path.exists() else {}
    names = {fold(track.subject): track.subject for track in tracks}
    earlier: Sides = {name: tuple(row[x] for x in columns) for name, row in rows.items()}
    if path:
        _check_leading_zeros(path, set(rows), set(names))
    try:
        sides = draw_sides(tracks, draw, earlier)
    except JoinedSides as subjects:
        what = f"has {subjects} on different sides, but they share a recording. Give them one side."
        raise InputError(path, what) from None
    newcomers = {
        name: {"subject": names[name], **dict(zip(columns, sides[name], strict=True))}
        for name in sorted(sides.keys() - rows.keys())
    }
    text = None
    if newcomers:
        table = [*rows.values(), *newcomers.values()]
        header = list(table[0])  # with any columns that the user has added
        text = to_csv(header, ([row.get(name, "") for name in header] for row in table))
    return Split(apply_sides(tracks, draw, sides), path, text)
