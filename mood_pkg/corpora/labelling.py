"""What a column of labels means: the three moods, a lab's own classes, or a number."""

import difflib
import math
import re
from bisect import bisect_right
from collections import Counter
from contextlib import suppress
from itertools import pairwise

from mood_pkg.config.settings import MAX_CLASSES, Reading
from mood_pkg.corpora.layout import fold, plain
from mood_pkg.corpora.tracks import MOODS, Corpus, Track
from mood_pkg.errors import InputError, Severity
from mood_pkg.text import NO_VALUE, number

# Classes that all lie on one of these take its order; others, the order in which they first occur.
_ORDERS = [
    "verynegative negative slightlynegative neutral slightlypositive positive verypositive",
    "verylow low medium mid middle moderate high veryhigh",
    "none minimal mild moderate moderatelysevere severe",
    "verybad bad ok okay neutral good verygood",
    "false no true yes",
]
# "None" can be a class, as the lowest degree of a symptom.
_MISSING = NO_VALUE - {"none"} | {"?", ".", "#div/0!", "#value!", "#ref!", "#num!", "#null!"}
_CODES = [int(digit * count) for digit in "789" for count in (2, 3, 4)]
_MISSING_CODES = {9, *_CODES, -1, -7, -8, -9, *(-code for code in _CODES)}
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_RARE = 0.1  # a value with so few rows, beside another's, may be a slip

Labelled = list[tuple[Track, str]]


def _as_number(cell: str) -> float | None:
    """None for a word; NaN for one that says that there is no number."""
    with suppress(ValueError):
        if not math.isinf(value := number(cell)):
            return value
    return None


def _as_mood(cell: str) -> str | None:
    value = _as_number(cell)
    name = MOODS[int(value or 0) + 1] if value in (-1, 0, 1) else cell.casefold()
    return name if name in MOODS else None


def _class_key(cell: str) -> str | float:
    """Equal for all spellings of one class."""
    value = _as_number(cell)
    return " ".join(fold(cell).split()) if value is None or math.isnan(value) else value


def _use_classes(corpus: Corpus, rows: Labelled, classes: tuple[str, ...]) -> None:
    places = {_class_key(name): place for place, name in enumerate(classes)}
    corpus.classes = classes
    for track, cell in rows:
        track.mood = places.get(_class_key(cell))
        if track.mood is None and corpus.label == "mood":
            track.mood = places.get(_as_mood(cell) or "")
        if track.mood is None:
            what = f"{corpus.label} is {cell!r}. Write one of {', '.join(classes)}, or add it to "
            corpus.report(Severity.WRONG, track.where, what + "data.classes.")


def _found_classes(corpus: Corpus, rows: Labelled) -> tuple[str, ...]:
    """Each class in its commonest spelling."""
    spellings: dict[str | float, Counter[str]] = {}
    for _, cell in rows:
        spellings.setdefault(_class_key(cell), Counter())[cell] += 1
    counts = {own.most_common(1)[0][0]: own.total() for own in spellings.values()}
    if len(counts) > MAX_CLASSES:
        what = (
            f"{corpus.label!r} has {len(counts):,} values, and {MAX_CLASSES} classes are the most."
        )
        raise InputError(corpus.root, f"{what} Name another column in data.label.")
    for track, cell in rows:
        if (count := counts.get(cell)) and count <= 2:
            common = [name for name, other in counts.items() if other > 2 * count]
            if near := difflib.get_close_matches(cell, common, 1, 0.75):
                what = f"{corpus.label} is {cell!r}, which may be a slip for {near[0]!r}. Mend it,"
                corpus.report(Severity.WRONG, track.where, f"{what} or list all in data.classes.")
    for order in map(str.split, _ORDERS):
        if all(plain(name) in order for name in counts):
            return tuple(sorted(counts, key=lambda name: order.index(plain(name))))
    return tuple(counts)


def _check_numbers(corpus: Corpus, rows: list[tuple[Track, float]], reading: Reading) -> None:
    usual = [value for _, value in rows if value not in _MISSING_CODES] or [0]
    low, high = min(usual), max(usual)
    margin = max(high - low, 1)
    # A score that runs from 0 well upwards has no negative values.
    lowest = 0 if low >= 0 and high >= 5 else low - margin
    for track, value in rows:
        if reading.scale and not reading.scale[0] <= value <= reading.scale[1]:
            what = "which is outside data.scale. Mend it, or empty the cell."
        elif not reading.scale and not lowest <= value <= high + margin:
            what = "which looks like a code for a missing value. Empty the cell, or set data.scale."
        else:
            continue
        corpus.report(Severity.WRONG, track.where, f"{corpus.label} is {value:g}, {what}")


def _check_grouping(corpus: Corpus, rows: Labelled) -> None:
    """Beside 950, "1,200" is more likely a thousand and two hundred than 1.2."""
    others = [cell for _, cell in rows if not _GROUPED.fullmatch(cell)]
    if all(x.lstrip("-").isdigit() for x in others) and any(len(x) > 2 for x in others):
        for track, cell in rows:
            if _GROUPED.fullmatch(cell):
                what = f"{corpus.label} is {cell!r}. Write thousands without a separator."
                corpus.report(Severity.WRONG, track.where, what)


def _use_numbers(corpus: Corpus, rows: list[tuple[Track, float]], reading: Reading) -> None:
    cuts, distinct = reading.cuts, sorted({value for _, value in rows})
    _check_numbers(corpus, rows, reading)
    corpus.classes = ()
    if cuts:
        between = (f"{low:g} to below {high:g}" for low, high in pairwise(cuts))
        corpus.classes = reading.classes or (
            f"below {cuts[0]:g}",
            *between,
            f"{cuts[-1]:g} or more",
        )
    elif len(distinct) == 2:  # a yes or a no
        corpus.classes, cuts = tuple(f"{value:g}" for value in distinct), (distinct[1],)
    for track, value in rows:
        track.mood = bisect_right(cuts, value) if cuts else value


def _are_moods(cells: list[str]) -> bool:
    """The three moods, but for any slips. Five moods, or a scale of 1 to 5, are something else."""
    moods = [_as_mood(cell) for cell in cells]
    others = {_class_key(cell) for cell, mood in zip(cells, moods, strict=True) if not mood}
    is_mixed = len({_as_number(cell) is None for cell in cells}) > 1 and len(others) <= 1
    return not others or is_mixed or moods.count(None) <= min(2, _RARE * len(cells))


def assign_labels(corpus: Corpus, rows: Labelled, reading: Reading) -> None:
    """Give the corpus its classes, if it has any, and each of these tracks its label."""
    listed = set(map(fold, reading.classes))
    missing = _MISSING if any(cell == "+" for _, cell in rows) else _MISSING | {"-"}
    words = [
        (x, cell) for x, cell in rows if _as_number(cell) is None and fold(cell) not in missing
    ]
    numbers = sum(isinstance(_class_key(cell), float) for _, cell in rows)
    is_numeric = bool(reading.cuts) or (not reading.classes and numbers > len(words))
    given = []
    for track, cell in rows:
        is_missing = fold(cell) in missing and fold(cell) not in listed
        if is_missing or (is_numeric and fold(cell) in NO_VALUE):
            corpus.report(Severity.LEFT_OUT, track.where, f"has no {corpus.label}.")
        else:
            given.append((track, cell))
    cells = [cell for _, cell in given]
    if reading.classes and not reading.cuts:
        _use_classes(corpus, given, reading.classes)
    elif corpus.label == "mood" and not reading.cuts and _are_moods(cells):
        _use_moods(corpus, given)
    elif is_numeric:
        for track, cell in words:
            what = f"{corpus.label} is {cell!r} among numbers. Write one, or empty the cell."
            corpus.report(Severity.WRONG, track.where, what)
        _check_grouping(corpus, given)
        values = ((track, _as_number(cell)) for track, cell in given)
        _use_numbers(corpus, [(x, value) for x, value in values if value is not None], reading)
    else:
        _use_classes(corpus, given, _found_classes(corpus, given))


def _use_moods(corpus: Corpus, rows: Labelled) -> None:
    named = {_as_mood(cell) for _, cell in rows}
    # Ratings may yet give the third.
    is_pair = len(named - {None}) == 2 and not any(track.ratings for track in corpus.tracks)
    corpus.classes = tuple(name for name in MOODS if name in named or not is_pair)
    for track, cell in rows:
        if mood := _as_mood(cell):
            track.mood = corpus.classes.index(mood)
        else:
            what = (
                f"mood is {cell!r}. Write positive, neutral or negative, or 1, 0 or -1; or list "
                "your own classes in data.classes."
            )
            corpus.report(Severity.WRONG, track.where, what)
