"""Laying out the mood tables."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mood_pkg.corpora.layout import fold
from mood_pkg.labels.index import load_tracks
from mood_pkg.study.cells import Evidence, figures, gather_evidence
from mood_pkg.study.intervals import interval
from mood_pkg.study.render import BLANK, publish, score
from mood_pkg.text import inert

Figures = dict[str, Any]
Layout = tuple[list[str], list[list[str]]]
SIGNS = {"temperature": "T", "alpha": "α"}


@dataclass(frozen=True)
class CellRuns:
    values: tuple[Any, ...]
    label: str
    runs: tuple[Path, ...]


def shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def span(cell: Figures, prefix: str = "") -> str:
    low, high = cell[f"{prefix}low"], cell[f"{prefix}high"]
    return BLANK if low is None else f"[{score(low, bool(prefix))}, {score(high, bool(prefix))}]"


def _mean(cell: Figures) -> str:
    spread = "" if cell["sd"] is None else f" ± {cell['sd']:.3f}"
    return score(cell["weighted_f1"]) + spread + " †" * cell["chosen"]


def _gain(cell: Figures) -> str:
    if cell["gain"] is None:
        return BLANK
    percent = (
        "" if cell["gain_percent"] is None else f" ({cell['gain_percent']:+.1f}%)".replace("-", "−")
    )
    return f"{score(cell['gain'], True)}{percent} {span(cell, 'gain_')}".removesuffix(f" {BLANK}")


def _by_model(cells: list[Figures]) -> Layout:
    header = ["Model", "Weighted F1", "95% interval", "Gain over ResMood", "Macro F1", "Track F1"]
    rows = [
        [x["model"], _mean(x), span(x), _gain(x), score(x["macro_f1"]), score(x["track_f1"])]
        for x in cells
    ]
    return header, [*rows, ["Majority class", score(cells[0]["majority_f1"]), *[BLANK] * 4]]


def _by_setting(cells: list[Figures], axes: list[str]) -> Layout:
    header = [SIGNS.get(axis, axis) for axis in axes]
    for model in dict.fromkeys(cell["model"] for cell in cells):
        header += [model] if model == "ResMood" else [model, "Gain"]
    rows: dict[tuple[str, ...], list[Figures]] = {}
    for cell in cells:
        rows.setdefault(tuple(shown(cell[axis]) for axis in axes), []).append(cell)
    return [*header, "Majority"], [
        [
            *values,
            *(
                text
                for x in row
                for text in ([_mean(x)] if x["model"] == "ResMood" else [_mean(x), _gain(x)])
            ),
            score(row[0]["majority_f1"]),
        ]
        for values, row in rows.items()
    ]


def _students_grid(cells: list[Figures]) -> Layout:
    rows: dict[float, list[Figures]] = {}
    for cell in cells[1::2]:
        rows.setdefault(cell["temperature"], []).append(cell)
    alphas = [f"α = {shown(cell['alpha'])}" for cell in next(iter(rows.values()))]
    rest = [_mean(cells[0]), score(cells[0]["majority_f1"])]
    body = [[shown(heat), *map(_mean, row), *rest] for heat, row in rows.items()]
    return ["T", *alphas, "ResMood", "Majority"], body


def _notes(cells: list[Figures]) -> list[str]:
    seeds, subjects = cells[0]["seeds"], max(cell["test_subjects"] for cell in cells)
    scores = f"means ± standard deviations of {seeds} seeds" if seeds > 1 else "from one seed"
    covers = " and of seeds." if seeds > 1 else "; training noise is not covered."
    notes = [
        f"Scores are over test clips, {scores}. Brackets hold 95% intervals, which cover the "
        f"choice of subjects{covers} Majority always answers the commonest test class.",
        f"{subjects} test subjects." + " With so few, intervals are rough." * (subjects < 10),
    ]
    if subjects == 1:
        notes[1] = "One test subject, which gives no interval."
    if any(cell["chosen"] for cell in cells):
        notes[1] += " † marks each model's best setting by validation score."
    return notes


def write_table(
    out: Path,
    title: str,
    axes: list[str],
    cells: list[CellRuns],
    labels: Path,
    synthetic: bool,
    caveats: list[str],
) -> dict[str, Any]:
    people: dict[str, int] = {}
    subject_of = {
        str(inert(x.name)): people.setdefault(fold(x.subject), len(people))
        for x in load_tracks(labels)
    }

    @cache
    def evidence(runs: tuple[Path, ...]) -> Evidence:
        return gather_evidence(list(runs), subject_of)

    names = [axis.split(".")[1] for axis in axes]
    baselines = {cell.values: evidence(cell.runs) for cell in cells if cell.label == "ResMood"}
    records: list[Figures] = [
        dict(zip(names, cell.values, strict=True))
        | {"model": cell.label}
        | figures(evidence(cell.runs), None if cell.label == "ResMood" else baselines[cell.values])
        | {"chosen": False}
        for cell in cells
    ]
    for label in {cell.label for cell in cells}:
        if len({cell.runs for cell in cells if cell.label == label}) > 1:
            rivals = (record for record in records if record["model"] == label)
            max(rivals, key=lambda record: record["validation_f1"])["chosen"] = True
    if names == ["temperature", "alpha"]:
        layout = _students_grid(records)
    else:
        layout = _by_setting(records, names) if names else _by_model(records)
    record = publish(out, records, title, *layout, _notes(records) + caveats, synthetic)
    record |= {
        "axes": names,
        "runs": [cell.runs for cell in cells],
        "confusion": [evidence(cell.runs).clips.sum((0, 1)) for cell in cells],
    }
    if out.stem == "controls":
        low, high = interval(evidence(cells[1].runs).clips, evidence(cells[2].runs).clips) or (
            None,
            None,
        )
        gain = records[1]["weighted_f1"] - records[2]["weighted_f1"]
        record["over_shuffled"] = {"gain": gain, "gain_low": low, "gain_high": high}
    return record
