"""What a mood table's score and baseline are called, for each kind of target and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Scoring:
    # The keys of a cell; `score` and `validation` are also those of a run's record.
    score: str
    validation: str
    baseline: str
    name: str  # of the score, within a sentence
    baseline_title: str
    baseline_words: str
    repeated_name: str  # of the scores between and within people

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]


CLASSES = Scoring(
    score="weighted_f1",
    validation="validation_f1",
    baseline="majority_f1",
    name="weighted F1",
    baseline_title="Majority",
    baseline_words="always answering the commonest class",
    repeated_name="κ",
)
NUMBERS = Scoring(
    score="ccc",
    validation="validation_ccc",
    baseline="baseline_ccc",
    name="CCC",
    baseline_title="Training mean",
    baseline_words="always answering the training mean",
    repeated_name="r",
)


def scoring_of(figures: Mapping[str, Any]) -> Scoring:
    """Of a table's cell, or of a run's record."""
    scoring = NUMBERS if NUMBERS.validation in figures else CLASSES
    if not figures.get("subject_dependent"):
        return scoring
    return replace(
        scoring,
        baseline="usual_f1" if scoring is CLASSES else scoring.baseline,
        baseline_title="Person's usual",
        baseline_words="giving each person their usual answer",
    )
