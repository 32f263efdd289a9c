"""Choosing among candidates by validation score. A candidate is its runs: each seed and fold."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from mood_pkg import files
from mood_pkg.evaluation.scoring import scoring_of

Candidates = Sequence[Sequence[Path]]


def best_candidate(candidates: Candidates) -> int:
    """The place of the best. One whose runs mostly beat chance goes first."""

    def merit(place: int) -> tuple[bool, float]:
        records = [files.read_json(run / files.RECORD) for run in candidates[place]]
        beats_chance = fmean(x["beats_chance"] for x in records) >= 0.5
        return beats_chance, fmean(x[scoring_of(x).validation] for x in records)

    return max(range(len(candidates)), key=merit)


def best_in_each_fold(candidates: Candidates) -> list[Path]:
    """For each fold, the runs of the candidate that is best on that fold's own validation.

    A choice over all folds would have been made by subjects who are tested in another.
    """
    by_fold: dict[int | None, list[list[Path]]] = {}
    for place, runs in enumerate(candidates):
        for run in runs:
            fold = files.read_json(run / files.RECORD)["settings"]["fold"]
            by_fold.setdefault(fold, [[] for _ in candidates])[place].append(run)
    return [run for own in by_fold.values() for run in own[best_candidate(own)]]
