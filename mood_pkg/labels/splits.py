"""Splits that keep each person, and each recording, on one side, and that stay as first drawn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from scipy.cluster.hierarchy import DisjointSet

from mood_pkg.corpora.layout import fold as caseless
from mood_pkg.corpora.tracks import Track
from mood_pkg.digests import digest

# Each subject's side in every fold, by the subject's caseless name. Without folds there is one.
Sides = dict[str, tuple[str, ...]]


class JoinedSides(ValueError):
    """Subjects who share a recording, and whom an earlier draw put on different sides."""


@dataclass(frozen=True)
class Draw:
    """All that decides a split, beside the subjects."""

    seed: int
    validation_share: float
    folds: int | None = None
    test_share: float | None = None  # None with folds, or where the corpus has its own test set


@dataclass
class Group:
    """Subjects who are joined by recordings, and so are never split up."""

    name: str  # the first subject's
    tracks: list[Track]
    known: tuple[str, ...] | None = None  # its sides from an earlier draw

    @property
    def subjects(self) -> set[str]:
        return {caseless(track.subject) for track in self.tracks}

    @property
    def mean_label(self) -> float:
        return fmean(track.mood or 0 for track in self.tracks)

    @property
    def commonest_class(self) -> float:
        counts = Counter(0 if track.mood is None else track.mood for track in self.tracks)
        return max(sorted(counts), key=counts.__getitem__)


def _groups(tracks: Sequence[Track], earlier: Sides) -> list[Group]:
    joined = DisjointSet(caseless(track.subject) for track in tracks)
    first_in_recording: dict[str, str] = {}
    for track in tracks:
        subject = caseless(track.subject)
        joined.merge(subject, first_in_recording.setdefault(track.recording, subject))
    members: dict[str, list[Track]] = {}
    for track in tracks:
        members.setdefault(joined[caseless(track.subject)], []).append(track)
    groups = []
    for root, own in members.items():
        subjects = sorted(joined.subset(root))
        known = {earlier[subject] for subject in subjects if subject in earlier}
        if len(known) > 1:
            raise JoinedSides(" and ".join(subjects))
        groups.append(Group(subjects[0], own, next(iter(known), None)))
    return groups


def group_names(tracks: Sequence[Track]) -> list[str]:
    """For each track, the name of the group that it is split with."""
    names = {subject: group.name for group in _groups(tracks, {}) for subject in group.subjects}
    return [names[caseless(track.subject)] for track in tracks]


def _strata(groups: Sequence[Group], seed: int, purpose: str) -> list[list[Group]]:
    """The groups of each commonest class, in an order that the seed and their names decide."""
    stratum = {group.name: group.commonest_class for group in groups}
    if any(isinstance(label, float) for label in stratum.values()):  # numbers go by thirds
        ranked = sorted(groups, key=lambda group: (group.mean_label, group.name))
        stratum = {group.name: 3 * rank // len(groups) for rank, group in enumerate(ranked)}
    by_class: dict[float, list[Group]] = {}
    for group in sorted(groups, key=lambda group: digest(seed, purpose, group.name)):
        by_class.setdefault(stratum[group.name], []).append(group)
    return [by_class[label] for label in sorted(by_class)]


def _hold_out(groups: Sequence[Group], share: float, seed: int, split: str, fold: int) -> set[str]:
    """The names of a share of the groups, with each class in proportion.

    Known groups stay where they were, and newcomers fill what is missing from the share.
    """
    strata = _strata(groups, seed, split)
    held = [[x for x in stratum if x.known and x.known[fold] == split] for stratum in strata]
    newcomers = [[x for x in reversed(stratum) if not x.known] for stratum in strata]

    def priority(stratum: int) -> tuple[bool, bool, float]:
        # Leave each class someone to train on; then give each a first seat; then go by proportion.
        size, taken = len(strata[stratum]), len(held[stratum])
        return size - taken > 1, taken == 0, share * size - taken

    wanted = min(max(1, round(share * len(groups))), len(groups) - 1)
    for _ in range(min(wanted - sum(map(len, held)), sum(map(len, newcomers)))):
        chosen = max((x for x in range(len(strata)) if newcomers[x]), key=priority)
        held[chosen].append(newcomers[chosen].pop())
    return {group.name for stratum in held for group in stratum}


def _deal_folds(groups: Sequence[Group], folds: int, seed: int) -> list[set[str]]:
    """The names that each fold tests. A newcomer joins the fold with the fewest of its class."""
    tested: list[set[str]] = [set() for _ in range(folds)]
    for group in groups:
        if group.known:
            tested[group.known.index("test")].add(group.name)
    for stratum in _strata(groups, seed, "fold"):
        alike = Counter(group.known.index("test") for group in stratum if group.known)
        for group in stratum:
            if not group.known:
                emptiest = min(range(folds), key=lambda at: (alike[at], len(tested[at])))
                tested[emptiest].add(group.name)
                alike[emptiest] += 1
    return tested


def draw_sides(tracks: Sequence[Track], draw: Draw, earlier: Sides) -> Sides:
    """Every subject's sides: as in `earlier` if listed there, and else dealt in beside those.

    The subjects of a corpus's own test set are not drawn, and are left out.
    """
    if draw.folds is None and draw.test_share is None:
        tracks = [track for track in tracks if track.split != "test"]
    groups = _groups(tracks, earlier)
    if draw.folds:
        tested = _deal_folds(groups, draw.folds, draw.seed)
    elif draw.test_share:
        tested = [_hold_out(groups, draw.test_share, draw.seed, "test", 0)]
    else:
        tested = [set()]
    by_fold = []
    for fold, test in enumerate(tested):
        others = [group for group in groups if group.name not in test]
        validation = _hold_out(others, draw.validation_share, draw.seed, "validation", fold)
        by_fold.append(dict.fromkeys(test, "test") | dict.fromkeys(validation, "validation"))
    return {
        subject: tuple(sides.get(group.name, "train") for sides in by_fold)
        for group in groups
        for subject in group.subjects
    }


def apply_sides(tracks: Sequence[Track], draw: Draw, sides: Sides) -> dict[int | None, list[Track]]:
    """Copies of the tracks, each with its split: for every fold, or under None without folds."""
    has_own_test = draw.folds is None and draw.test_share is None

    def with_split(track: Track, fold: int) -> Track:
        if has_own_test and track.split == "test":
            return replace(track)
        return replace(track, split=sides[caseless(track.subject)][fold])

    numbers = range(draw.folds) if draw.folds else [None]
    return {x: [with_split(track, x or 0) for track in tracks] for x in numbers}
