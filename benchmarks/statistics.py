"""How often the 95% intervals cover the truth, and the cost of the tables at Aff-Wild2's size."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import alone, memory_mb, seconds
from mood_pkg import files
from mood_pkg.config.load import load
from mood_pkg.corpora.tracks import MOODS, Track
from mood_pkg.evaluation import scores
from mood_pkg.evaluation.intervals import interval
from mood_pkg.evaluation.tables import CellRuns, write_table
from mood_pkg.experiments.grid import make_tables, run_name, runs_of
from mood_pkg.labels.index import save_tracks
from mood_pkg.models.registry import BASELINE


def _simulate(rng: np.random.Generator, subjects: int, seeds: int, seed_noise: float) -> np.ndarray:
    """Two models × seeds × subjects × 3 × 3. Subjects differ in length, mood and difficulty."""
    clips = rng.lognormal(6.9, 1, subjects).clip(10, 16_000)
    mood = rng.choice(3, subjects, p=[0.12, 0.65, 0.23])
    skill = 0.7 + 1.3 * rng.normal(size=subjects) + np.array([0, 0.3])[:, None, None]
    skill = (
        skill
        + 0.5 * rng.normal(size=(2, 1, subjects))
        + 0.5 * rng.normal(size=(2, seeds, subjects))
    )
    right = clips * expit(skill + seed_noise * rng.normal(size=(2, seeds, 1)))
    matrices, everyone = np.zeros((2, seeds, subjects, 3, 3)), np.arange(subjects)
    matrices[:, :, everyone, mood, mood] = right
    matrices[:, :, everyone, mood, np.where(mood == 1, 2, 1)] = clips - right
    return matrices


def coverage(studies: int, seeds: int, seed_noise: float) -> dict[str, float]:
    """For a score and a paired gain, with 70 subjects. The truth is of endless ones and seeds."""
    rng = np.random.default_rng(0)
    truth = np.mean(
        [
            scores.weighted_f1(_simulate(rng, 2000, 40, seed_noise).sum(2)).mean(1)
            for _ in range(100)
        ],
        0,
    )
    hits = np.zeros(2)
    for _ in range(studies):
        base, other = _simulate(rng, 70, seeds, seed_noise)
        for at, (ends, true) in enumerate(
            [(interval(base), truth[0]), (interval(other, base), truth[1] - truth[0])]
        ):
            hits[at] += ends is not None and ends[0] <= true <= ends[1]
    return {"score": hits[0] / studies, "gain": hits[1] / studies}


def tables(scratch: Path, write: bool) -> dict[str, float]:
    config = load(None, {"siamese": {"images": "x"}})
    grid, rng = make_tables(config)[0], np.random.default_rng(0)
    if write:
        track = np.sort(rng.integers(71, size=110_000))
        probabilities = rng.dirichlet([1, 1, 1], 110_000).round(7)
        save_tracks(
            scratch / "labels.h5", [Track(str(x), scratch, "", str(x), "") for x in range(71)]
        )
        words = {
            "track": track,
            "start": track,
            "mood": np.take(MOODS, track % 3),
            "predicted": np.take(MOODS, probabilities.argmax(1)),
        }
        text = pd.DataFrame(
            words | {f"p_{x}": y for x, y in zip(MOODS, probabilities.T, strict=True)}
        ).to_csv(index=False)
        f1 = scores.weighted_f1(scores.confusion(track % 3, probabilities.argmax(1), 3))
        for each in runs_of(grid):
            record = {
                "format": 1,
                "settings": each,
                "clips": {"test": 110_000},
                "weighted_f1": f1,
                "validation_f1": 0.5,
                "classes": MOODS,
                "beats_chance": True,
                "code": [],
            }
            files.write_text(
                (folder := scratch / run_name(each, config)) / files.PREDICTIONS,
                text,
                durable=False,
            )
            files.write_json(folder / files.RECORD, record, durable=False)
        return {}

    def write_all() -> None:
        for table in grid:
            cells = [
                CellRuns(x.values, x.label, tuple(run_name(y, config) for y in x.runs))
                for x in table.cells
            ]
            runs = {name: scratch / name for cell in cells for name in cell.runs}
            about = table.name, table.title, list(table.axes)
            write_table(scratch, *about, cells, runs, BASELINE, scratch / "labels.h5", True, [])

    return {"runs": len(runs_of(grid)), "seconds": seconds(write_all), "peak_mb": memory_mb()}


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    tables(scratch, write=True)
    cost = alone(tables, scratch, False)
    cases = [(3, 0.05), (3, 0.25), (3, 0.6), (5, 0.25)]
    return {
        "ratios": {},
        "all tables, 110,000 clips a run": cost,
        "coverage": {
            f"{seeds} seeds, noise {noise}": coverage(1000, seeds, noise) for seeds, noise in cases
        },
    }
