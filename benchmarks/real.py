"""Java-SED from the video files to the table, beside `plain` and `script`."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from benchmarks import scripts
from benchmarks.common import alone
from benchmarks.workflow import command, media, workflow
from mood_pkg import files
from mood_pkg.api import load_results
from mood_pkg.config.load import load


def _timed_script(manifest: Path, recipe: scripts.Recipe) -> tuple[float, dict[str, float]]:
    started = time.perf_counter()
    scores = alone(scripts.scores, manifest, recipe)
    return time.perf_counter() - started, scores


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    manifest, study = media() / "java-sed/moods.csv", scratch / "study"
    alone(scripts.download)
    ours = command("init", study, "--corpus", manifest)["seconds"] + workflow(study)["seconds"]
    table = load_results(study).tables["inputs"]
    seconds, scores = (
        {"ours": ours},
        {"ours": dict(zip(table.inputs, table.weighted_f1, strict=True))},
    )
    size = load(study).network.size
    assert size
    recipes = {"script": scripts.SCRIPT, "plain": scripts.plain(size)}
    recipes["plain at 112 px"] = scripts.plain(112)
    for name, recipe in recipes.items():
        seconds[name], scores[name] = _timed_script(manifest, recipe)
    return {
        "ratios": {name: seconds[name] / ours for name in recipes},
        "seconds": seconds,
        "scores": scores,
        "headline": files.read_json(study / "results/headline.json"),
        "method": f"plain takes faces at our {size} px, and script at 112",
    }
