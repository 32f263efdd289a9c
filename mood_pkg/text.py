"""Tables as people and spreadsheets save them, and tables that are safe to open in one."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from mood_pkg.errors import InputError

MAX_BYTES = 256 * 2**20
_HEADER_WITHIN = 50  # lines
_SEPARATORS = ",;\t|"
# How a formula or a comment begins. Earlier quotes count too, so that adding one can be undone.
_ACTIVE = r"'*([=+\-@\t\r]|# )"
_TIME = r"(\d+:([0-5]?\d:)?[0-5]\d|\d+|(?=[.,]\d))([.,]\d*)?|\d([.,]\d*)?[eE][-+]?\d\d?"
NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    import webencodings  # training only writes tables, and runs without it

    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                path, f"is over the limit of {max_bytes >> 20} MB. Is it the right file?"
            )
        return str(webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}", "is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8)."
        ) from None
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror}). Check the path.") from None


def number(cell: str) -> float:
    """A cell's value, with a decimal point or comma; NaN if it says there is none."""
    try:
        return float(cell)
    except ValueError:
        if cell.strip().casefold() in NO_VALUE:
            return math.nan
        return float(cell.replace(",", ".").replace("\u2212", "-"))


def _column_name(cell: str) -> str:
    return cell.strip(" \t\xa0#\ufeff").casefold()


@dataclass(frozen=True)
class Sheet:
    """A table's lower-case column names, and the lines below them."""

    path: Path
    columns: list[str]
    header_line: int
    separator: str
    body: list[str]

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds anything, with its line number, and a cell for every column."""
        reader = csv.reader(self.body, delimiter=self.separator, skipinitialspace=True)
        width, line = len(self.columns), self.header_line
        try:
            for cells in reader:
                line, first = self.header_line + reader.line_num, line + 1
                if line > first:
                    self._check_quotes(first, line)
                if len(cells) != width:
                    cells = self._fit(first, cells)
                if self._is_data(cells):
                    yield first, cells
        except csv.Error as error:
            raise InputError(
                self.place(line + 1), f"{error}. Look for an unclosed quote."
            ) from None

    def _check_quotes(self, first: int, last: int) -> None:
        """A cell may have several lines, but a stray quote would swallow the rows below."""
        below = self.body[first - self.header_line : last - self.header_line]
        if any(line.count(self.separator) >= len(self.columns) - 1 for line in below):
            what = "a quote opens here and is not closed in this row. Close or remove it."
            raise InputError(self.place(first), what)

    def _is_data(self, cells: list[str]) -> bool:
        """Not empty, no comment, and not the header again, as when files were joined."""
        if cells[0][:1].isdigit():
            return True
        names = list(map(_column_name, cells))
        return any(names) and names != self.columns and cells[0][:2] != "# "

    def _fit(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.columns)
        if any(cell.strip() for cell in cells[width:]) and cells[0][:2] != "# ":
            raise InputError(
                self.place(line),
                f"has {len(cells)} cells under {width} column names. Put quotes around any cell "
                f"that holds a {self.separator!r}, such as a number with a decimal comma.",
            )
        return [*cells, *[""] * width][:width]

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        for line, cells in self.rows():
            yield line, {name: cell.strip() for name, cell in zip(self.columns, cells, strict=True)}


def _workbook_cell(value: object) -> str:
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    text = "" if value is None else str(value)
    return " ".join(text.removesuffix(" 00:00:00").splitlines())  # so that a row is a line


def _worksheets(path: Path, max_bytes: int) -> dict[str, list[str]]:
    """Each visible sheet of an .xlsx file by its name, as the lines of a CSV file."""
    import openpyxl  # training runs without it

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > max_bytes:
                raise InputError(path, f"unpacks to over the limit of {max_bytes >> 20} MB.")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in (x for x in book.worksheets if x.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs misstate them
                csv.writer(out := io.StringIO(), lineterminator="\n").writerows(
                    map(_workbook_cell, row) for row in sheet.iter_rows(values_only=True)
                )
                sheets[sheet.title] = io.StringIO(out.getvalue()).readlines()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror or error}). Check it.") from None
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise InputError(path, "is no .xlsx workbook, or has a password. Save it again.") from None
    return sheets


def _is_workbook(path: Path) -> bool:
    return path.suffix.casefold() == ".xlsx"


def read_lines(path: Path, max_bytes: int = MAX_BYTES) -> list[str]:
    """Of a text file, or of a workbook's first sheet."""
    if _is_workbook(path):
        return next(iter(_worksheets(path, max_bytes).values()), [])
    return io.StringIO(read_text(path, max_bytes), newline=None).readlines()


def find_sheet(path: Path, lines: list[str], key: str, known: Collection[str] = ()) -> Sheet | None:
    """The table whose header names `key`, below any title; None if there is no such header."""
    found: list[tuple[tuple[int, int], Sheet]] = []
    for at, line in enumerate(lines[:_HEADER_WITHIN]):
        if key not in line.casefold():
            continue
        for separator in _SEPARATORS + " ":
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            names = list(map(_column_name, cells))
            named = [name for name in names if name == key or name in known]
            # A title such as "Valence ratings" must not pass for two columns.
            if key not in names or (separator == " " and len(named) < len(names)):
                continue
            if twice := [name for name in named if named.count(name) > 1]:
                where = f"{path}, line {at + 1}"
                raise InputError(where, f"two columns are named {twice[0]!r}. Rename one.")
            # In a single column a comma can only be a decimal one.
            separator = separator if len(names) > 1 else ";"
            rank = len(named), sum(map(bool, names))
            found.append((rank, Sheet(path, names, at + 1, separator, lines[at + 1 :])))
            break
    # A title may be the key alone; the header is the first line that names the most columns.
    return max(found, key=lambda pair: pair[0])[1] if found else None


def read_sheet(path: Path, key: str, known: Collection[str]) -> Sheet:
    """The table whose header names `key`; in a workbook, on whichever sheet it is."""
    pages = _worksheets(path, MAX_BYTES) if _is_workbook(path) else {"": read_lines(path)}
    found = {name: x for name, lines in pages.items() if (x := find_sheet(path, lines, key, known))}
    if not found:
        raise InputError(path, f"has no header with a column {key!r}. Add one above the rows.")
    if len(found) > 1:
        names = " and ".join(map(repr, found))
        raise InputError(path, f"has a column {key!r} on the sheets {names}. Hide all but one.")
    return next(iter(found.values()))


def seconds(cell: str) -> float:
    """A time as seconds, m:ss or h:mm:ss. Raises ValueError for anything else."""
    if not re.fullmatch(_TIME, cell.strip()):
        raise ValueError(cell)
    return sum(number(part) * 60**at for at, part in enumerate(reversed(cell.split(":"))))


def inert(cell: object) -> object:
    """Keep a spreadsheet from running a user's text as a formula, and us from skipping it."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_ACTIVE, cell) else cell


def from_inert(cell: str) -> str:
    """The text that `inert` was given."""
    return cell[1:] if re.match(f"'{_ACTIVE}", cell) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)
    return out.getvalue()
