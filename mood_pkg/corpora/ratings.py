"""The one reader of rating files, for both studies; and Aff-Wild2's files of expressions."""

import csv
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mood_pkg.corpora.tracks import Ratings
from mood_pkg.errors import InputError
from mood_pkg.media.video import MAX_FRAMES
from mood_pkg.text import Sheet, find_sheet, number, read_lines, seconds

UNUSABLE = -5  # Aff-Wild2's mark
_STRAY_SHARE, _STRAY_ROWS = 0.1, 3  # more out of range than both is another scale, not a slip
SUFFIXES = {".csv", ".txt", ".tsv", ".xlsx", ".annotation~"}
_NO_UNIT = "time", "timestamp"
_SECONDS = *_NO_UNIT, "seconds", "second", "sec", "time (s)", "time_s", "time_sec"
_MILLISECONDS = "time (ms)", "time_ms", "ms", "milliseconds"
_CLOCKS = *_SECONDS, *_MILLISECONDS, "frame"
_PLAIN_NAMES = "value", "rating", "score"
_DIMENSIONS = "valence", "arousal", "dominance", "liking"
# Beside raters, a column or a file with one of these words would be averaged in as one more.
_SUMMARIES = {"mean", "average", "avg", "median", "sd", "std", "gold", "ewe", "consensus"}
_NO_RATERS = {
    "segment", "subject", "participant", "session", "video", "clip", "trial", "id", "index",
    "time", "frame", "confidence", "conf", "button", "note", "notes", "comment", "comments",
    "remarks",
}  # fmt: skip
_TWO_DIMENSIONS = {"x", "y"}, {"v", "a"}, {"val", "aro"}
_MAX_RATERS = 1000

Scale = tuple[float, float]


def _time(cell: str) -> float:
    return seconds(cell) if ":" in cell else number(cell)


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
    readers = [_time if name in _SECONDS else number for name in names]
    for line, cells in sheet.rows():
        try:
            if not rows and not cells[places[0]].strip():  # units here would pass for a frame
                list(map(number, cells))
            rows.append([line, *(read(cells[x]) for read, x in zip(readers, places, strict=True))])
        except ValueError:
            shown = repr(sheet.separator.join(cells).strip()[:60])
            what = f"{' and '.join(names)} must be a number, not {shown}. Mend or remove the line."
            raise InputError(sheet.place(line), what) from None
    table = np.array(rows, np.float64).reshape(-1, len(names) + 1)
    return table[:, 0].astype(int), table[:, 1:]


def _headerless(path: Path, lines: list[str], name: str) -> Sheet:
    """One number a line, or as NOVA writes them, `score;confidence`."""
    filled = [line.strip() for line in lines if line.strip()]
    fix = "Add one above the rows; or beside a column for each rater, a column `time` or `frame`."
    refusal = InputError(path, f"has no header with a column {name!r}. {fix}")
    if filled and re.fullmatch(r"-?\d+[.,]\d+;[01][.,]\d+", filled[0]):
        sheet = Sheet(path, [name, "confidence"], 0, ";", lines)
        score, confidence = numbers(sheet, sheet.columns)[1].T
        # It could as well be times beside ratings, or two dimensions.
        if (np.diff(score) > 0).all() or (confidence < 0).any() or (confidence > 1).any():
            raise refusal
        return sheet
    commas = [line for line in filled if "," in line]
    # "0,25" is one number, but a file of only "0,1" and "1,0" could as well be two columns.
    one_number = not commas or any(re.fullmatch(r".?0,\d\d+", line) for line in commas)
    if filled and not (one_number and re.fullmatch(r"\W?\d*[.,]?\d+(e.?\d+)?", filled[0], re.I)):
        raise refusal
    return Sheet(path, [name], 0, ";", lines)


def _find_table(path: Path, text: list[str], dimension: str) -> Sheet:
    known = dimension, *_DIMENSIONS, *_CLOCKS, *_PLAIN_NAMES
    found = filter(None, (find_sheet(path, text, x, known) for x in (dimension, *_CLOCKS)))
    # Lines above the header may name the dimension too, as CARMA's labels of its scale do.
    sheet = max(found, key=lambda x: len(set(x.columns) & set(known)), default=None)
    if sheet is None:
        return _headerless(path, text, dimension)
    # CARMA and DARMA rule their header off with a row of percent signs.
    return replace(sheet, body=["\n" if "%%%" in x else x for x in sheet.body[:3]] + sheet.body[3:])


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))


def _of_raters(names: list[str], dimension: str) -> list[str]:
    """Of the names of columns or files, those that are no summary, and of no other dimension."""
    raters = [name for name in names if not _words(name) & _SUMMARIES]
    if any(other in name.casefold() for name in names for other in _DIMENSIONS):
        return [name for name in raters if dimension in name.casefold()]
    return raters


def raters_files(found: Iterable[Path], dimension: str) -> list[Path]:
    """Of the files in a folder, or of those that fit a pattern."""
    paths = list(found)
    kept = _of_raters([path.stem for path in paths], dimension)
    return paths if len(paths) == 1 else [path for path in paths if path.stem in kept]


def _rating_columns(sheet: Sheet, dimension: str) -> list[str]:
    """The dimension's column, or each rater's."""
    header = sheet.place(sheet.header_line)
    others = [name for name in sheet.columns if name and name not in _CLOCKS]
    for name in (dimension, *_PLAIN_NAMES):
        if name in others:
            numbered = {x.removeprefix(name).strip(" _.-") for x in others if x.startswith(name)}
            if "2" in numbered and "1" not in numbered:
                raise InputError(header, f"{name!r} may be the first rater's. Name it '{name}_1'.")
            return [name]
    # `subject_2` and `participant3` are raters in some labs, and their plain names are not.
    unnumbered = [x for x in others if x[-1].isdigit() or not _words(x) & _NO_RATERS]
    raters = _of_raters([x for x in unnumbered if "confidence" not in x], dimension)
    is_pair = any(pair <= set(raters) for pair in _TWO_DIMENSIONS)
    if is_pair or not 0 < len(set(raters)) == len(raters) <= _MAX_RATERS:
        what = f"name the ratings' column {dimension!r}, or give each rater a column of their own."
        raise InputError(header, what)
    return raters


def _stated_scale(sheet: Sheet, text: list[str]) -> Scale | None:
    """From the lines above the header: CARMA's two ends, or DARMA's magnitude."""
    stated = {}
    above = text[: max(0, sheet.header_line - 1)]
    for line, cells in enumerate(csv.reader(above, delimiter=sheet.separator), 1):
        name = "".join(cells[:1]).strip().casefold()
        if name in ("minimum value", "maximum value", "magnitude"):
            try:
                stated[name] = number(cells[1])
            except (ValueError, IndexError):
                raise InputError(sheet.place(line), f"{name} must be a number.") from None
    if "magnitude" in stated:
        stated = {"minimum value": -stated["magnitude"], "maximum value": stated["magnitude"]}
    if not stated:
        return None
    low, high = (stated.get(f"{end} value", np.nan) for end in ("minimum", "maximum"))
    if not low < high:
        raise InputError(sheet.path, "states a scale without a lower and a higher end. Mend it.")
    return low, high


def _rescaled(sheet: Sheet, lines: np.ndarray, values: np.ndarray, scale: Scale) -> np.ndarray:
    """From -1 to 1, with NaN for strays, unless so many are that the scale must be another."""
    low, high = scale
    within = (values >= low) & (values <= high)
    given = within | (~np.isnan(values) & (values != UNUSABLE))
    stray = given & ~within
    if (stray.sum(1) >= np.maximum(_STRAY_ROWS, _STRAY_SHARE * given.sum(1) + 1e-9)).any():
        raise InputError(
            sheet.place(lines[stray.any(0)][0]),
            f"ratings run from {values[given].min():g} to {values[given].max():g}, which is "
            f"another scale than {low:g} to {high:g}. For a manifest, set `data.scale: [LOW, HIGH]`"
            " (with `mood init`, --scale LOW HIGH).",
        )
    # Rounded, so that 65 of 100 is as neutral as 0.3.
    scaled = values if scale == (-1, 1) else ((2 * values - low - high) / (high - low)).round(12)
    return np.where(within, scaled, np.nan)


def check_clock(sheet: Sheet, lines: np.ndarray, at: np.ndarray, name: str) -> np.ndarray:
    """The order in which the rows' times or frames rise."""
    order = np.argsort(at, kind="stable")
    bad = ~np.isfinite(at[order]) | (at[order] < 0) | (np.diff(at[order], prepend=-1) == 0)
    if name == "frame":
        bad |= (at[order] % 1 != 0) | (at[order] > MAX_FRAMES)
    if bad.any():
        what = f"{name} is missing, repeated or out of range. Give each {name} one row."
        raise InputError(sheet.place(lines[order][bad][0]), what)
    return order


def _placed(ratings: Ratings, order: np.ndarray, frames: np.ndarray) -> Ratings:
    """With each row at its frame. They count from 1, or from 0 if there is a 0."""
    places = (frames[order] - min(frames.min(), 1)).astype(int)
    values = np.full((len(ratings.values), places[-1] + 1), np.nan)
    values[:, places] = ratings.values[:, order]
    return replace(ratings, values=values, numbered=True)


def read_ratings(path: Path, dimension: str = "valence", scale: Scale | None = None) -> Ratings:
    """`scale` holds for a file that states none."""
    text = read_lines(path)
    sheet = _find_table(path, text, dimension)
    time = next((name for name in _CLOCKS[:-1] if name in sheet.columns), None)
    clocks = [name for name in (time, "frame") if name and name in sheet.columns]
    raters, own_scale = _rating_columns(sheet, dimension), _stated_scale(sheet, text)
    lines, table = numbers(sheet, [*raters, *clocks])
    values = _rescaled(sheet, lines, table[:, : len(raters)].T, own_scale or scale or (-1, 1))
    ratings = Ratings(path, values, has_scale=bool(own_scale or scale), raters=tuple(raters))
    if not clocks or not len(lines):
        blank = int(lines[-1] - sheet.header_line - len(lines)) if len(lines) else 0
        return replace(ratings, blank_rows=blank)
    by_frame = None
    if "frame" in clocks:
        by_frame = _placed(ratings, check_clock(sheet, lines, table[:, -1], "frame"), table[:, -1])
    # Times go first: beside them, `frame` may only count the rows.
    if time is None:
        return by_frame or ratings
    order = check_clock(sheet, lines, table[:, len(raters)], time)
    values, at = values[:, order], table[order, len(raters)]
    if own_scale and at[0] > 0:
        # CARMA and DARMA write each stretch's mean under the time at which it ends.
        step = np.median(np.diff(at, prepend=0))
        at = np.r_[max(0, at[0] - step), np.maximum(at - step / 2, at / 2), at[-1]]
        values = np.pad(values, ((0, 0), (1, 1)), "edge")
    times = at / 1000 if time in _MILLISECONDS else at
    return replace(
        ratings, values=values, times=times, has_unit=time not in _NO_UNIT, by_frame=by_frame
    )


def read_expressions(path: Path) -> np.ndarray:
    """Aff-Wild2's classes: a legend of names above rows of one number, -1 where unusable."""
    text = read_lines(path)
    legend = next((at + 1 for at, line in enumerate(text[:50]) if "neutral" in line.lower()), 0)
    sheet = Sheet(path, ["expression"], legend, ",", text[legend:])
    lines, table = numbers(sheet, ["expression"])
    if (bad := ~np.isin(table[:, 0], range(-1, 8))).any():
        raise InputError(sheet.place(lines[bad][0]), "an expression must be -1, or 0 to 7.")
    return table[:, 0].astype(np.int8)
