"""Laying out the mood tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mood_pkg.evaluation.cells import Evidence, figures, gain, gather_evidence, number_subjects
from mood_pkg.evaluation.choice import best_in_each_fold
from mood_pkg.evaluation.notes import comparison_notes, method_notes, repeated_note, run_warnings
from mood_pkg.evaluation.render import BLANK, View, score, span, write_table_files
from mood_pkg.evaluation.scoring import CLASSES, scoring_of

Figures = dict[str, Any]
Layout = tuple[list[str], list[list[str]]]
SIGNS = {"temperature": "T", "alpha": "α"}
STUDENT_AXES = ["temperature", "alpha"]


@dataclass(frozen=True)
class CellRuns:
    values: tuple[Any, ...]  # one for each axis
    label: str
    runs: tuple[str, ...]  # their folders in results/
    control_for: str | None = None  # the label of the cell that it is the control of


def shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _mean(cell: Figures) -> str:
    words = [score(cell[scoring_of(cell).score])]
    if cell["sd"] is not None:
        words.append(f"± {cell['sd']:.3f}")
    if cell["chosen"]:
        words.append("†")
    if cell["runs_at_chance"]:
        words.append("‡")
    return " ".join(words)


def _baseline(cell: Figures) -> str:
    return score(cell[scoring_of(cell).baseline])


def _gain(cell: Figures) -> str:
    words = [score(cell["gain"], signed=True)]
    if cell["gain_percent"] is not None:
        words.append(f"({cell['gain_percent']:+.1f}%)".replace("-", "−"))
    if cell["gain_low"] is not None:
        words.append(span(cell, "gain_"))
    return " ".join(words)


def _by_model(cells: list[Figures], baseline: str) -> Layout:
    first, scoring = cells[0], scoring_of(cells[0])
    others = {"Macro F1": "macro_f1", "Track F1": "track_f1"}
    title = "Majority class" if scoring is CLASSES else scoring.baseline_title
    last = [title, _baseline(first), BLANK, BLANK, BLANK, BLANK]
    if "mae" in first:
        others, last[-1] = {"r": "r", "MAE": "mae"}, score(first["baseline_mae"])
    header = ["Model", scoring.title, "95% interval", f"Gain over {baseline}", *others]
    rows = [
        [x["model"], _mean(x), span(x), _gain(x), *(score(x[key]) for key in others.values())]
        for x in cells
    ]
    return header, [*rows, last]


def _by_setting(cells: list[Figures], axes: list[str], baseline: str) -> Layout:
    header = [SIGNS.get(axis, axis) for axis in axes]
    for model in dict.fromkeys(cell["model"] for cell in cells):
        header += [model] if model == baseline else [model, "Gain"]
    by_values: dict[tuple[str, ...], list[Figures]] = {}
    for cell in cells:
        by_values.setdefault(tuple(shown(cell[axis]) for axis in axes), []).append(cell)
    rows = []
    for values, own_cells in by_values.items():
        row = list(values)
        for cell in own_cells:
            row += [_mean(cell)] if cell["model"] == baseline else [_mean(cell), _gain(cell)]
        rows.append([*row, _baseline(own_cells[0])])
    return [*header, scoring_of(cells[0]).baseline_title], rows


def _students_grid(cells: list[Figures], baseline: str) -> Layout:
    """A row for each temperature and a column for each α. The baseline depends on neither."""
    by_temperature: dict[float, list[Figures]] = {}
    for cell in cells:
        if cell["model"] != baseline:
            by_temperature.setdefault(cell["temperature"], []).append(cell)
    alphas = [f"α = {shown(cell['alpha'])}" for cell in next(iter(by_temperature.values()))]
    references = [_mean(cells[0]), _baseline(cells[0])]
    rows = [
        [shown(temperature), *map(_mean, students), *references]
        for temperature, students in by_temperature.items()
    ]
    return ["T", *alphas, baseline, scoring_of(cells[0]).baseline_title], rows


def _layout(cells: list[Figures], axes: list[str], baseline: str) -> Layout:
    if not axes:
        return _by_model(cells, baseline)
    if axes == STUDENT_AXES and len({cell["model"] for cell in cells}) == 2:
        return _students_grid(cells, baseline)
    return _by_setting(cells, axes, baseline)


def _rivals(cells: list[CellRuns]) -> dict[str, list[CellRuns]]:
    """The cells of each model that has more than one setting."""
    by_label: dict[str, dict[tuple[str, ...], CellRuns]] = {}
    for cell in cells:
        by_label.setdefault(cell.label, {})[cell.runs] = cell
    return {label: list(own.values()) for label, own in by_label.items() if len(own) > 1}


def _mark_chosen(labels: Iterable[str], columns: list[Figures]) -> None:
    for label in labels:
        rivals = (x for x in columns if x["model"] == label)
        max(rivals, key=lambda x: x[scoring_of(x).validation])["chosen"] = True


def write_table(
    out: Path,
    name: str,
    title: str,
    axes: list[str],
    cells: list[CellRuns],
    runs: dict[str, Path],
    baseline: str,
    labels: Path,
    synthetic: bool,
    caveats: list[str],
) -> None:
    """Write one table into the folder `out`. `runs` gives the folder of each run of the cells."""
    subject_of = number_subjects(labels)
    by_runs = {
        own: gather_evidence([runs[run] for run in own], subject_of)
        for own in dict.fromkeys(cell.runs for cell in cells)
    }
    evidence: dict[tuple[Any, str], Evidence] = {
        (cell.values, cell.label): by_runs[cell.runs] for cell in cells
    }
    settings = [axis.split(".")[1] for axis in axes]
    columns: list[Figures] = []
    more: dict[str, Any] = {}
    for cell in cells:
        own = evidence[cell.values, cell.label]
        reference = None if cell.label == baseline else evidence[cell.values, baseline]
        place = dict(zip(settings, cell.values, strict=True)) | {"model": cell.label}
        columns.append(place | figures(own, reference))
        if cell.control_for:
            controlled = evidence[cell.values, cell.control_for]
            more["over_shuffled"] = {"model": cell.control_for} | gain(controlled, own)
    records = [record for own in by_runs.values() for record in own.records]
    if records[0]["settings"]["fold"] is None:
        _mark_chosen(_rivals(cells), columns)
    else:
        more["chosen_in_each_fold"] = {}
        for label, rivals in _rivals(cells).items():
            chosen = best_in_each_fold([[runs[run] for run in cell.runs] for cell in rivals])
            more["chosen_in_each_fold"][label] = figures(gather_evidence(chosen, subject_of), None)
    if settings == ["inputs"]:
        both = evidence[("both",), baseline]
        more["added_by"] = {
            "face": gain(both, evidence[("voice",), baseline]),
            "voice": gain(both, evidence[("face",), baseline]),
        }

    if records[0]["classes"]:
        more["confusion"] = [by_runs[cell.runs].clips.sum((0, 1)) for cell in cells]
    warnings = run_warnings(records)
    notes = [
        *method_notes(columns, records),
        *(note for cell in columns if not axes for note in repeated_note(cell)),
        *comparison_notes(more, baseline),
        *warnings,
        *caveats,
    ]
    if not records[0]["classes"] and axes:
        notes[0] = f"Cells hold the CCC. {notes[0]}"
    if records[0].get("subject_dependent"):
        title += " (subject-dependent)"
    view = View(title, *_layout(columns, settings, baseline), notes)
    write_table_files(
        out / name,
        view,
        columns,
        synthetic,
        axes=settings,
        baseline=baseline,
        label=records[0].get("label", "mood"),
        classes=by_runs[cells[0].runs].classes,
        runs=[cell.runs for cell in cells],
        warnings=warnings,
        **more,
    )
