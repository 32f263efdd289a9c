"""Files with a row for each frame: ratings and expressions."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mood_pkg.errors import InputError
from mood_pkg.media.video import MAX_FRAMES
from mood_pkg.text import Sheet, find_sheet, number, read_lines

UNUSABLE = -5  # Aff-Wild2's mark
TIME_COLUMNS = ("time", "seconds", "timestamp")
_STRAY_SHARE, _STRAY_ROWS = 0.1, 3  # more out of range than both is another scale, not a slip


@dataclass(frozen=True)
class Ratings:
    values: np.ndarray  # float64, as 0.3 in float32 exceeds 0.3; NaN where there is no valid one
    blank_rows: int
    seconds: float | None
    has_gap: bool = False


def numbers(sheet: Sheet, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's line, and the named columns as an array of numbers."""
    if len(sheet.body) > MAX_FRAMES:
        raise InputError(sheet.path, f"is over the limit of {MAX_FRAMES:,} rows. Split the track.")
    places = [sheet.columns.index(name) for name in names]
    lines = np.arange(len(sheet.body)) + sheet.header_line + 1
    if lines.size and sheet.body[0].strip():
        try:  # a clean file, at several times the speed
            table = np.loadtxt(sheet.body, delimiter=sheet.separator, comments=None, ndmin=2)
            if table.shape == (len(lines), len(sheet.columns)):
                return lines, table[:, places]
        except ValueError:
            pass
    rows: list[list[float]] = []
    for line, cells in sheet.rows():
        try:
            if not rows and not cells[places[0]].strip():  # units here would pass for a frame
                list(map(number, cells))
            rows.append([line, *(number(cells[place]) for place in places)])
        except ValueError:
            shown = repr(sheet.separator.join(cells).strip()[:60])
            what = f"{' and '.join(names)} must be a number, not {shown}. Mend or remove the line."
            raise InputError(sheet.place(line), what) from None
    table = np.array(rows, np.float64).reshape(-1, len(names) + 1)
    return table[:, 0].astype(int), table[:, 1:]


def _bare_column(path: Path, lines: list[str], name: str) -> Sheet:
    """A file without a header must hold one number a line."""
    filled = [line.strip() for line in lines if line.strip()]
    commas = [line for line in filled if "," in line]
    # "0,25" is one number, but a file of only "0,1" and "1,0" could as well be two columns.
    one_number = not commas or any(re.fullmatch(r".?0,\d\d+", line) for line in commas)
    if filled and not (one_number and re.fullmatch(r"\W?\d*[.,]?\d+(e.?\d+)?", filled[0], re.I)):
        raise InputError(path, f"has no header with a column {name!r}. Add one above the rows.")
    return Sheet(path, [name], 0, ";", lines)


def check_scale(sheet: Sheet, lines: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values with NaN for those outside [-1, 1], unless so many are that the scale differs."""
    given = ~np.isnan(values) & (values != UNUSABLE)
    stray = given & (np.abs(values) > 1)
    if stray.sum() >= _STRAY_ROWS and stray.sum() > _STRAY_SHARE * given.sum():
        raise InputError(
            sheet.place(lines[stray][0]),
            f"ratings run from {values[given].min():g} to {values[given].max():g}, which is "
            f"another scale. Rescale them to [-1, 1], with {UNUSABLE} for unusable frames.",
        )
    return np.where(np.abs(values) <= 1, values, np.nan)


def read_ratings(path: Path) -> Ratings:
    text = read_lines(path)
    sheet = find_sheet(path, text, "valence", ("arousal", "frame", *TIME_COLUMNS))
    sheet = sheet or _bare_column(path, text, "valence")
    clock = [name for name in ("frame", *TIME_COLUMNS) if name in sheet.columns][:1]
    lines, table = numbers(sheet, ["valence", *clock])
    values = check_scale(sheet, lines, table[:, 0])
    if not clock or len(values) < 2:
        blank = int(lines[-1] - sheet.header_line - len(lines)) if len(lines) else 0
        return Ratings(values, blank, None)
    order = np.argsort(table[:, 1], kind="stable")
    lines, values, at = lines[order], values[order], table[order, 1]
    bad = ~np.isfinite(at) | (at < 0) | (np.diff(at, prepend=-1) == 0)
    if clock == ["frame"]:
        bad |= (at % 1 != 0) | (at > MAX_FRAMES)
    if bad.any():
        what = f"{clock[0]} is missing, repeated or out of range. Give each frame one row."
        raise InputError(sheet.place(lines[bad][0]), what)
    if clock != ["frame"]:
        steps = np.diff(at, prepend=0)
        return Ratings(
            values, 0, float(steps[1:].mean()), bool(steps.max() > 1.9 * np.median(steps))
        )
    frames = (at - min(at[0], 1)).astype(int)
    placed = np.full(frames[-1] + 1, np.nan)
    placed[frames] = values
    return Ratings(placed, 0, None)


def read_expressions(path: Path) -> np.ndarray:
    """Aff-Wild2's classes: a legend of names above rows of one number, -1 where unusable."""
    text = read_lines(path)
    legend = next((at + 1 for at, line in enumerate(text[:50]) if "neutral" in line.lower()), 0)
    sheet = Sheet(path, ["expression"], legend, ",", text[legend:])
    lines, table = numbers(sheet, ["expression"])
    if (bad := ~np.isin(table[:, 0], range(-1, 8))).any():
        raise InputError(sheet.place(lines[bad][0]), "an expression must be -1, or 0 to 7.")
    return table[:, 0].astype(np.int8)
