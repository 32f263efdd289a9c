"""A subject-dependent split: each person's earliest recordings train, and their last ones test."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from mood_pkg.corpora.tracks import Corpus, Track
from mood_pkg.errors import InputError, Severity
from mood_pkg.labels.splits import group_names
from mood_pkg.text import number

# These read as numbers, and would sort by the day: 28.03, and 28032025.
_DAY_FIRST = re.compile(r"\d\d?\.(0[1-9]|1[0-2])|\d{3,4}(19|20)\d\d")
_FORMS = "Write all as numbers, or all as dates with the year first, such as 2025-03-14."


def _moment(cell: str) -> tuple[bool, float] | None:
    """Whether it is a date, and its place in time."""
    with suppress(ValueError):
        return (False, value) if math.isfinite(value := number(cell)) else None
    with suppress(ValueError):
        date = datetime.fromisoformat(cell.replace("/", "-"))
        return True, date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None


def _recordings_times(corpus: Corpus, tracks: Sequence[Track], column: str) -> dict[str, float]:
    """The earliest of each recording's tracks, so that its segments stay on one side."""
    if tracks and not any(column in track.columns for track in tracks):
        what = f"has no column of dates or visits named {column!r}, as data.split_by_time says."
        raise InputError(corpus.root, what)
    if tracks and all(_DAY_FIRST.fullmatch(x.columns.get(column, "")) for x in tracks):
        raise InputError(corpus.root, f"{column} seems to hold dates with the day first. {_FORMS}")
    times: dict[str, float] = {}
    kinds = set()
    for track in tracks:
        is_date, time = (moment := _moment(cell := track.columns.get(column, ""))) or (False, 0)
        kinds |= {is_date} if moment else set()
        if moment is None or len(kinds) > 1:
            corpus.report(Severity.WRONG, track.where, f"{column} is {cell!r}. {_FORMS}")
        times[track.recording] = min(time, times.get(track.recording, math.inf))
    return times


def _sides(moments: int, test_share: float, validation_share: float) -> list[str]:
    """For one person's moments, in order. The first always trains."""
    test = min(moments - 1, max(1, round(test_share * moments)))
    earlier = moments - test
    validation = min(earlier - 1, max(1, round(validation_share * earlier)))
    return ["train"] * (earlier - validation) + ["validation"] * validation + ["test"] * test


def split_by_time(
    corpus: Corpus, tracks: Sequence[Track], column: str, test_share: float, validation_share: float
) -> list[Track]:
    """Copies of the tracks, each with its split. Recordings of one moment share a side."""
    if any(track.split for track in tracks):
        raise InputError(corpus.root, "has a split of its own. Remove it, or data.split_by_time.")
    times, groups = _recordings_times(corpus, tracks, column), group_names(tracks)
    moments: dict[str, set[float]] = {}
    for group, track in zip(groups, tracks, strict=True):
        moments.setdefault(group, set()).add(times[track.recording])
    if moments and max(map(len, moments.values())) < 3:
        what = f"to split by {column}, somebody needs three times: to train, validate and test."
        corpus.report(Severity.TOO_FEW, corpus.root, what)
    sides = {
        group: dict(zip(sorted(own), _sides(len(own), test_share, validation_share), strict=True))
        for group, own in moments.items()
    }
    return [
        replace(track, split=sides[group][times[track.recording]])
        for group, track in zip(groups, tracks, strict=True)
    ]
