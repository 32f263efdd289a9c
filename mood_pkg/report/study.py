"""The page about a whole study, made from its records alone."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from mood_pkg import __version__, files
from mood_pkg.config.schema import Siamese
from mood_pkg.engine.paths import Address
from mood_pkg.engine.receipts import Receipt
from mood_pkg.evaluation.cells import read_predictions
from mood_pkg.evaluation.render import SYNTHETIC, score, span
from mood_pkg.evaluation.scoring import scoring_of
from mood_pkg.evaluation.tables import SIGNS, STUDENT_AXES, shown
from mood_pkg.media.images import encode
from mood_pkg.report.finding import about_delta, finding, gains_in
from mood_pkg.report.page import data_url, render
from mood_pkg.report.plots import STYLE, Plot, Plotter, Record
from mood_pkg.report.published import beside
from mood_pkg.sampling import spread
from mood_pkg.store.shards import open_shards


def _flat(tree: Record, above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield from (
            _flat(value, f"{above}{name}.") if isinstance(value, dict) else [(above + name, value)]
        )


def flat_settings(settings: Record, siamese: Record) -> Record:
    """Each setting by its dotted name, with the Siamese network's `auto`s as they were decided."""
    recipe = siamese.get("settings") or vars(Siamese(**settings["siamese"]).decided())
    return dict(_flat(settings | {"siamese": settings["siamese"] | recipe}))


def _details(table: Record) -> tuple[list[str], list[list[str]]]:
    columns = {
        "Macro F1": "macro_f1",
        **{f"F1 {name}": f"f1_{name}" for name in table["classes"]},
        "Track F1": "track_f1",
        "Validation F1": "validation_f1",
    }
    scoring, unit = scoring_of(table["cells"][0]), "clips"
    if not table["classes"]:
        columns = {"r": "r", "MAE": "mae", "Baseline's MAE": "baseline_mae"}
        columns["Validation CCC"], unit = "validation_ccc", "recordings"
    if any("within" in cell for cell in table["cells"]):
        name = scoring.repeated_name
        columns |= {f"{name} between people": "between", f"{name} within a person": "within"}
    header = [
        *(SIGNS.get(x, x) for x in table["axes"]),
        "Model",
        scoring.title,
        "95% interval",
        "Gain's interval",
        *columns,
        f"Test {unit}",
    ]
    return header, [
        [
            *(shown(cell[axis]) for axis in table["axes"]),
            *(cell["model"], score(cell[scoring.score]), span(cell), span(cell, "gain_")),
            *(score(cell.get(key)) for key in columns.values()),
            f"{cell[f'test_{unit}']:,}",
        ]
        for cell in table["cells"]
    ]


def _mood_plots(
    plotter: Plotter, tables: dict[str, Record], folders: dict[str, Path]
) -> dict[str, list[Plot]]:
    sweeps = [
        plotter.students(name, table)
        if table["axes"] == STUDENT_AXES
        else plotter.sweep(name, table)
        for name, table in tables.items()
    ]
    if "models" not in tables:
        return {"Sweeps": sweeps}
    table = tables["models"]
    models = [cell["model"] for cell in table["cells"]]
    runs = [
        (x, [files.read_json(folders[run] / files.RECORD) for run in own])
        for x, own in zip(models, table["runs"], strict=True)
    ]
    curves = {
        "loss": "Training loss",
        "validation_loss": "Validation loss",
        "validation_f1": "Validation weighted F1",
        "validation_balanced_accuracy": "Validation balanced accuracy",
        "validation_ccc": "Validation CCC",
    }
    answers = []
    for at, (model, own) in enumerate(zip(models, table["runs"], strict=True)):
        if table["classes"]:
            counts = np.array(table["confusion"][at])
            answers.append(plotter.confusion(at + 1, model, table["classes"], counts))
        else:
            clips = pd.concat(read_predictions(folders[run] / files.PREDICTIONS, []) for run in own)
            answers.append(
                plotter.scatter(at + 1, model, table["label"], clips.groupby("track").mean())
            )
    return {
        "Sweeps": sweeps,
        "Confusion" if table["classes"] else "Predictions": answers,
        "Learning": [
            plotter.learning(f"learning-{name}", name, label, runs)
            for name, label in curves.items()
            if name in runs[0][1][0]["history"][0]
        ],
    }


def _valence_plots(plotter: Plotter, table: Record, folders: dict[str, Path]) -> Iterator[Plot]:
    for protocol in dict.fromkeys(cell["protocol"] for cell in table["cells"]):
        own = {
            x["features"]: folders[fit] / Path(fit).name
            for x, fit in zip(table["cells"], table["fits"], strict=True)
            if x["protocol"] == protocol
        }
        title = next((x for x in own if own[x].stem == "cnn"), next(iter(own)))
        frames = pd.read_csv(
            own[title].with_suffix(".csv"),
            dtype={"track": str},
            keep_default_na=False,
            na_values={"rating": [""]},
        )
        # The first two by name, not the two that look best.
        for at, (name, recording) in enumerate(list(frames.groupby("track"))[:2], 1):
            caption = f"{name}, {protocol} protocol: {title}."
            yield plotter.rated(
                f"valence-{protocol}-{at}", caption, recording, table["cells"][0]["dimension"]
            )
        curves = {
            x: files.read_json(path).get("curve", ())
            for x, path in own.items()
            if path.stem != "compensated"
        }
        if curves := {x: curve for x, curve in curves.items() if len(curve) > 1}:
            yield plotter.selection(protocol, curves)
    networks = [files.read_json(x / files.RECORD) for name, x in folders.items() if "-cnn" in name]
    if networks:
        runs = [(record["model"], [record]) for record in networks]
        yield plotter.learning("valence-learning", "validation_ccc", "Validation CCC", runs)


def _costs_and_versions(jobs: list[tuple[str, Path]]) -> tuple[list[list[Any]], str]:
    """Each stage's count of jobs and their time; and the software and hardware that trained."""
    seconds: dict[str, list[float]] = {}
    versions = [f"mood-workflow {__version__}"]
    for stage, folder in jobs:
        if record := files.read_record(folder / files.RECORD):
            seconds.setdefault(stage, []).append(record["timings"]["training_seconds"])
            versions += [f"{name} {number}" for name, number in record["versions"].items()]
            versions.append(
                "{device}, {precision}, threads: {threads}".format(**record["hardware"])
            )
        elif receipt := Receipt.read(Address(folder)):
            seconds.setdefault(stage, []).append(receipt.seconds)
    rows = []
    for stage, each in seconds.items():
        total = sum(each)
        time = f"{total:.1f} s" if total < 60 else timedelta(seconds=round(total))
        rows.append([stage.replace("_", " "), len(each), time])
    return rows, "; ".join(dict.fromkeys(versions)) + "."


def _faces(shards: list[Path]) -> list[tuple[str, str]]:
    tracks = [(name, x.pixels) for name, x in sorted(open_shards(shards).items()) if len(x.pixels)]
    chosen = (tracks[at] for at in spread(len(tracks), 24))
    return [
        (name, data_url("jpeg", encode(pixels[len(pixels) // 2], ".jpg")))
        for name, pixels in chosen
    ]


def _records(folders: list[Path]) -> dict[str, Record]:
    """The JSON record in each of these results, by its name."""
    return {path.stem: files.read_json(path) for x in folders for path in x.glob("[!.]*.json")}


def _table_view(name: str, table: Record, said: list[str], summary: Record, flat: Record) -> Record:
    """A table for the template, without the notes that the page has `said` already."""
    view = table["view"] | {"details": None, "published": beside(name, table, summary, flat)}
    view["notes"] = [note for note in view["notes"] if note not in said]
    if name != "valence":
        view["details"] = _details(table)
        if gains := gains_in(table):
            view["notes"].append(gains)
    return dict(view)


def write_report(
    out: Path,
    tables: list[Path],
    data: list[Path],
    details: dict[str, Path],
    siamese: Path | None,
    shards: list[Path],
    settings: Record,
    costs: list[tuple[str, Path]],
) -> None:
    """Write the page and its plots into the folder `out`.

    `details` gives the folder of each run and fit, by the name that the tables have for it.
    """
    all_tables, about_data = _records(tables), _records(data)
    mood_tables = {name: table for name, table in all_tables.items() if name != "valence"}
    valence, summary = all_tables.get("valence", {}), about_data.get("summary", {})
    synthetic = any(x["synthetic"] for x in (*all_tables.values(), *about_data.values()))
    siamese_record = files.read_json(siamese / files.RECORD) if siamese else {}
    flat = flat_settings(settings, siamese_record)

    plotter = Plotter(out / "plots", synthetic)
    with mpl.rc_context(STYLE):
        sections = _mood_plots(plotter, mood_tables, details)
        if valence:
            sections["Valence"] = list(_valence_plots(plotter, valence, details))

    # What holds for every mood table is said once, above them.
    notes = [table["view"]["notes"] for table in mood_tables.values()]
    shared = [x for x in (notes[0] if notes else ()) if all(x in other for other in notes)]
    said = [SYNTHETIC, *shared]
    title = "A study on " + " and ".join(
        dict.fromkeys(x["corpus"] for x in (summary, valence) if x)
    )
    data_notes = about_delta(siamese_record, about_data.get("agreement", {}))
    if summary and flat["data.folds"]:
        data_notes.append("The splits below are those of the first fold.")
    cost_rows, versions = _costs_and_versions(costs)
    page = render(
        "study.html",
        title=f"{title} (synthetic)" if synthetic else title,
        synthetic=SYNTHETIC if synthetic else None,
        finding=finding(all_tables, about_data.get("headline")),
        shared_notes=[note for note in shared if note != SYNTHETIC],
        tables=[_table_view(name, x, said, summary, flat) for name, x in all_tables.items()],
        sections=[{"title": title, "plots": plots} for title, plots in sections.items() if plots],
        data_notes=data_notes,
        balance_header=["Setting", "Split", "Subjects", "Tracks"]
        + [
            f"Clips: {name}" if summary["classes"] else name.capitalize()
            for name in summary.get("balance_columns", ())
        ],
        balance=[[name, *row] for name, rows in summary.get("balance", {}).items() for row in rows],
        left_out=summary.get("left_out", []) + valence.get("left_out", []),
        valence_splits=valence.get("splits"),
        faces=_faces(shards),
        costs=cost_rows,
        versions=versions,
        settings=[(name, "null" if value is None else value) for name, value in flat.items()],
    )
    files.write_text(out / "report.html", page)
