"""Does bf16 reach fp32's F1? ResMood on the demo's synthetic corpus, five seeds each."""

import statistics
from argparse import Namespace
from pathlib import Path
from typing import Any

from benchmarks.workflow import new_study, workflow
from mood_pkg import files
from mood_pkg.config.load import PRESETS, load
from mood_pkg.corpora.synthetic.write import write_affwild2


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    write_affwild2(scratch / "corpus", train=150, test=40, frames=240)
    files.copy(PRESETS / "demo.yaml", scratch / "config.yaml")
    demo = load(scratch)
    sweep = {
        "tables": [],
        "seeds": [0, 1, 2, 3, 4],
        "custom": {"types": {"training.precision": ["fp32", "bf16"]}},
    }
    kept = {name: getattr(demo, name) for name in ("clips", "network", "training", "resources")}
    workflow(
        new_study(
            scratch,
            data=demo.data.model_copy(update={"corpus": scratch / "corpus"}),
            sweep=sweep,
            **kept,
        ),
        "results/tables/types.csv",
    )
    found: dict[str, list[dict[str, Any]]] = {}
    for record in map(files.read_json, scratch.glob("results/runs/**/metrics.json")):
        found.setdefault(record["hardware"]["precision"], []).append(record)
    scores = {name: [x["weighted_f1"] for x in records] for name, records in found.items()}
    times = {
        name: sum(x["timings"]["training_seconds"] for x in records)
        for name, records in found.items()
    }
    return {
        "ratios": {"fp32": times["fp32"] / times["bf16"]},
        "synthetic_f1": {
            name: {"mean": statistics.mean(x), "sd": statistics.stdev(x)}
            for name, x in scores.items()
        },
    }
