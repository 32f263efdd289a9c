"""The page about a whole study, made from its records alone."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from mood_pkg import __version__, files
from mood_pkg.config.settings import Siamese, SiameseRecipe
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.media.images import encode, spread
from mood_pkg.report.finding import about_delta, finding, gains_in
from mood_pkg.report.page import data_url, render
from mood_pkg.report.plots import STYLE, Plot, Plotter, Record
from mood_pkg.report.published import beside
from mood_pkg.store.shards import open_shards
from mood_pkg.study.render import SYNTHETIC, score
from mood_pkg.study.stages import STAGES, WORK, started_jobs
from mood_pkg.study.tables import SIGNS, shown, span

_DETAILS = {
    "Macro F1": "macro_f1",
    **{f"F1 {mood}": f"f1_{mood}" for mood in MOODS},
    "Track F1": "track_f1",
    "Validation F1": "validation_f1",
}


def _flat(tree: Record, above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield from (
            _flat(value, f"{above}{name}.") if isinstance(value, dict) else [(above + name, value)]
        )


def flat_settings(settings: Record, siamese: Record) -> Record:
    """Each setting by its dotted name, with the Siamese network's `auto`s as they were decided."""
    given = TypeAdapter(Siamese).validate_python(settings["siamese"])
    recipe = siamese.get("settings") or vars(SiameseRecipe.of(given))
    return dict(_flat(settings | {"siamese": settings["siamese"] | recipe}))


def _details(table: Record) -> tuple[list[str], list[list[str]]]:
    header = [
        *(SIGNS.get(x, x) for x in table["axes"]),
        "Model",
        "Weighted F1",
        "95% interval",
        "Gain's interval",
        *_DETAILS,
        "Test clips",
    ]
    return header, [
        [
            *(shown(cell[axis]) for axis in table["axes"]),
            *(cell["model"], score(cell["weighted_f1"]), span(cell), span(cell, "gain_")),
            *(score(cell[key]) for key in _DETAILS.values()),
            f"{cell['test_clips']:,}",
        ]
        for cell in table["cells"]
    ]


def _mood_plots(plotter: Plotter, tables: dict[str, Record]) -> dict[str, list[Plot]]:
    sweeps = [
        (plotter.students if table["axes"] == ["temperature", "alpha"] else plotter.sweep)(
            name, table
        )
        for name, table in tables.items()
    ]
    if "models" not in tables:
        return {"Sweeps": sweeps}
    table = tables["models"]
    models = [cell["model"] for cell in table["cells"]]
    runs = [
        (x, [files.read_json(Path(run) / files.RECORD) for run in own])
        for x, own in zip(models, table["runs"], strict=True)
    ]
    curves = {
        "loss": "Training loss",
        "validation_loss": "Validation mood loss",
        "validation_f1": "Validation weighted F1",
    }
    return {
        "Sweeps": sweeps,
        "Confusion": [
            plotter.confusion(at + 1, x, np.array(table["confusion"][at]))
            for at, x in enumerate(models)
        ],
        "Learning": [
            plotter.learning(f"learning-{name}", name, label, runs)
            for name, label in curves.items()
        ],
    }


def _valence_plots(plotter: Plotter, table: Record) -> Iterator[Plot]:
    for protocol in dict.fromkeys(cell["protocol"] for cell in table["cells"]):
        own = {
            x["features"]: Path(fit)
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
    if networks := [
        files.read_json(x) for x in sorted(Path("results/valence").glob("*-cnn/*.json"))
    ]:
        runs = [(record["model"], [record]) for record in networks]
        yield plotter.learning("valence-learning", "validation_loss", "Validation MSE", runs)


def _costs_and_versions() -> tuple[list[list[Any]], str]:
    seconds: dict[str, list[float]] = {}
    versions = dict.fromkeys([f"mood-workflow {__version__}"])
    for output, job in started_jobs(Path()).items():
        if STAGES[job["stage"]].kind == "training" and (record := files.read_record(Path(output))):
            seconds.setdefault(job["stage"], []).append(record["timings"]["training_seconds"])
            versions |= dict.fromkeys(
                f"{name} {number}" for name, number in record["versions"].items()
            )
            versions["{device}, {precision}, threads: {threads}".format(**record["hardware"])] = (
                None
            )
        elif cost := files.read_record(WORK / "costs" / f"{job['key']}.json"):
            seconds.setdefault(job["stage"], []).append(cost["seconds"])
    rows = [
        [
            stage.replace("_", " "),
            len(each),
            f"{sum(each):.1f} s" if sum(each) < 60 else timedelta(seconds=round(sum(each))),
        ]
        for stage in STAGES
        if (each := seconds.get(stage)) and stage != "report"
    ]
    return rows, "; ".join(versions) + "."


def _faces(shards: list[Path]) -> list[tuple[str, str]]:
    tracks = [(name, x.pixels) for name, x in sorted(open_shards(shards).items()) if len(x.pixels)]
    chosen = (tracks[at] for at in spread(len(tracks), 24))
    return [
        (name, data_url("jpeg", encode(pixels[len(pixels) // 2], ".jpg")))
        for name, pixels in chosen
    ]


def write_report(out: Path, records: list[Path], settings: Record, shards: list[Path]) -> Record:
    tables = {path.stem: files.read_json(path) for path in records if path.parent.name == "tables"}
    data = {path.stem: files.read_json(path) for path in records if path.parent.name == "data"}
    summary = data.get("summary", {})
    mood = {name: x for name, x in tables.items() if name != "valence"}
    synthetic = any(record["synthetic"] for record in (*tables.values(), *data.values()))
    siamese = files.read_record(
        Path(settings["siamese"]["trained"] or "results/siamese") / files.RECORD
    )
    flat = flat_settings(settings, siamese)

    plotter = Plotter(out.with_name("plots"), synthetic)
    with mpl.rc_context(STYLE):
        sections = _mood_plots(plotter, mood)
        sections["Valence"] = (
            list(_valence_plots(plotter, tables["valence"])) if "valence" in tables else []
        )
    made = [f"plots/{plot.name}.pdf" for plots in sections.values() for plot in plots]

    # What holds for every mood table is said once, above them.
    notes = [table["view"]["notes"] for table in mood.values()]
    shared = [x for x in (notes[0] if notes else ()) if all(x in other for other in notes)]
    views = [
        table["view"]
        | {
            "notes": [
                x
                for x in (*table["view"]["notes"], name in mood and gains_in(table))
                if x and x not in (*shared, SYNTHETIC)
            ],
            "details": _details(table) if name in mood else None,
            "published": beside(name, table, summary, flat),
        }
        for name, table in tables.items()
    ]
    corpora = [x["corpus"] for x in (summary, tables.get("valence", {})) if x]
    costs, versions = _costs_and_versions()
    page = render(
        "study.html",
        title="A study on " + " and ".join(dict.fromkeys(corpora)) + " (synthetic)" * synthetic,
        synthetic=synthetic and SYNTHETIC,
        finding=finding(tables),
        shared_notes=[note for note in shared if note != SYNTHETIC],
        tables=views,
        sections=[{"title": title, "plots": plots} for title, plots in sections.items() if plots],
        data_notes=about_delta(siamese if "agreement" in data else {}, data.get("agreement", {}))
        + ["The splits below are those of the first fold."] * bool(summary and flat["data.folds"]),
        balance=[[name, *row] for name, rows in summary.get("balance", {}).items() for row in rows],
        left_out=summary.get("left_out", []) + tables.get("valence", {}).get("left_out", []),
        valence_splits=tables.get("valence", {}).get("splits"),
        faces=_faces(shards),
        costs=costs,
        versions=versions,
        settings=[(name, "null" if value is None else value) for name, value in flat.items()],
    )
    files.write_text(out.with_suffix(".html"), page)
    return {"files": ["report.html", *made]}
