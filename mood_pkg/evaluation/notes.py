"""What stands below a mood table."""

from typing import Any

from mood_pkg.evaluation.render import score, span
from mood_pkg.evaluation.scoring import scoring_of

Record = dict[str, Any]


def method_notes(cells: list[Record], records: list[Record]) -> list[str]:
    seeds, subjects = cells[0]["seeds"], max(cell["test_subjects"] for cell in cells)
    origin = f"means ± standard deviations of {seeds} seeds" if seeds > 1 else "from one seed"
    covers = " and of seeds." if seeds > 1 else "; training noise is not covered."
    is_number, scoring = not records[0]["classes"], scoring_of(cells[0])
    baseline = "Majority always answers the commonest test class."
    if is_number or cells[0].get("subject_dependent"):
        baseline = f"{scoring.baseline_title} is the score of {scoring.baseline_words}."
    method = (
        f"Scores are over test {'recordings' if is_number else 'clips'}, {origin}. Brackets hold "
        f"95% intervals, which cover the choice of subjects{covers} {baseline}"
    )
    size = f"{subjects} test subjects."
    if subjects == 1:
        size = "One test subject, which gives no interval."
    elif subjects < 10:
        size += " With so few, intervals are rough."
    if any(cell["chosen"] for cell in cells):
        size += " † marks each model's best setting by validation score."
    settings = [record["settings"] for record in records]
    if settings[0]["fold"] is not None:
        size += " The folds are pooled, and intervals allow for their shared training data."
    if all(x["clips"]["whole"] for x in settings):
        size += " A clip is a whole recording."
    if any(x["network"]["centre"] for x in settings):
        size += (
            " With network.centre, each person's own mean is subtracted from their features, which "
            "uses a test person's other recordings."
        )
    return [method, size]


def repeated_note(cell: Record) -> list[str]:
    """What a model knows between people and within one, where they have many recordings."""
    if "within" not in cell:
        return []
    name, parts = scoring_of(cell).repeated_name, []
    for key, where in {"between": "between people", "within": "within a person"}.items():
        if cell[key] is None:
            parts.append(f"{where}, the test labels do not vary")
        else:
            parts.append(
                f"{where}, {name} = {score(cell[key])} {span(cell, f'{key}_', signed=False)}"
            )
    return [f"{cell['model']} over recordings: {'; '.join(parts)}."]


def comparison_notes(more: Record, baseline: str) -> list[str]:
    notes = []
    if chosen := more.get("chosen_in_each_fold"):
        each = (f"{label} {score(x[scoring_of(x).score])} {span(x)}" for label, x in chosen.items())
        notes.append(f"With the row chosen inside each fold, by validation: {'; '.join(each)}.")
    if added := more.get("added_by"):
        each = (
            f"the {name} adds {score(x['gain'], True)} {span(x, 'gain_')}"
            for name, x in added.items()
        )
        notes.append(f"To {baseline} with the other input alone, {' and '.join(each)}.")
    return notes


def run_warnings(records: list[Record]) -> list[str]:
    """What a reader must know of a table's runs before trusting it."""
    warnings = []
    if at_chance := sum(not record["beats_chance"] for record in records):
        warnings.append(
            f"Runs that never clearly beat chance on their validation subjects: "
            f"{at_chance} of {len(records)}. ‡ marks the scores that they are in."
        )
    usual = "commonest training class" if records[0]["classes"] else "training mean"
    for name, words in {"face": "a face", "voice": "sound"}.items():
        if count := max(x.get("tracks_lacking", {}).get(name, 0) for x in records):
            warnings.append(
                f"Recordings without {words}: {count:,}. They are judged by their other input; "
                f"a row without that answers the {usual}."
            )
    codes = sorted({code for x in records for code in x["code"] + x.get("teacher_code", [])})
    if len(codes) > 1:
        warnings.append(
            f"The runs were trained by different code ({'; '.join(codes)}), which may account for "
            "differences between them."
        )
    return warnings
