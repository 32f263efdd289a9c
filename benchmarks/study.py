"""All 41 runs at full width, for 3 epochs. Ours really run; `plain` is summed from samples."""

import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.baselines import DEVICE, Plain, wait, write_jpegs
from benchmarks.common import alone, random_store, seconds
from benchmarks.train import BASE
from mood_pkg.config.settings import Clips, Distillation, Network, Run
from mood_pkg.labels.index import Index
from mood_pkg.training.loop import Session
from mood_pkg.training.runs import train_run

_TRAIN, _HELD, _EPOCHS = 1024, 256, 3  # clips to train on, and to validate and to test on


def _grid() -> list[tuple[str, Run]]:
    """Each run with its setting's name, teachers before students."""
    base = replace(BASE, delta="gt", training=replace(BASE.training, epochs=_EPOCHS))
    settings = {"base": base, "Table II": base}
    settings |= {f"n{n}": replace(base, clips=Clips(n, 100, 3)) for n in (3, 7, 9)}
    settings |= {f"t{t}": replace(base, clips=Clips(5, t, 3)) for t in (50, 150, 200)}
    settings |= {x: replace(base, network=Network(x, 64, 0.5)) for x in ("resnet34", "resnet50")}
    students = [Distillation(x, y, "hinton") for x in (3, 5, 7) for y in (0.05, 0.1, 0.15, 0.2)]
    runs = []
    for name, run in settings.items():
        runs += [(name, run), (name, replace(run, model="ResMoodEmo"))]
        runs += [
            (name, replace(run, model="TS-Net", distillation=x))
            for x in students[: 12 if name == "base" else 1]
        ]
    return runs


def ours(run: Run, index: Path, folder: Path, teacher: Path | None) -> float:
    import torch._dynamo  # noqa: F401  (the optimiser's first use imports it, which is start-up)

    return seconds(lambda: train_run(Session(folder, "key", DEVICE), run, index, None, teacher))


def plain(run: Run, paths: list[Path]) -> float:
    sample = Plain(run, paths, 64)
    sample.step()

    def finished_step() -> None:
        sample.step()
        wait()

    step = seconds(finished_step, 10 if DEVICE == "cuda" else 1)
    looked = (_EPOCHS + 1) * _HELD
    return (_EPOCHS * _TRAIN * step + looked * seconds(sample.evaluate)) / run.training.batch_size


def _index(folder: Path, clips: Clips) -> Path:
    index = Index.load(path := random_store(folder, 6, clips.t + clips.s * (_HELD - 1), clips))
    replace(index, split=(index.track - 3).clip(0)).save(path)
    return path


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    paths, inner, outer, baseline = write_jpegs(scratch / "crops", 500), 0.0, 0.0, 0.0
    samples: dict[tuple[object, ...], float] = {}
    for done, (name, each) in enumerate(runs := _grid(), 1):
        each = replace(each, training=replace(each.training, precision=options.precision))
        index = _index(scratch, each.clips)
        teacher = scratch / "ResMoodEmo" if each.distillation else None
        started = time.perf_counter()
        inner += alone(ours, each, index, scratch / each.model, teacher)
        outer += time.perf_counter() - started
        # ResMoodEmo's second head adds a thousandth to a step, so ResMood's sample serves both.
        kind = each.network, each.clips.n, bool(each.distillation)
        if kind not in samples:
            samples[kind] = alone(plain, each, paths)
        baseline += samples[kind]
        print(f"{done} of {len(runs)}: {name}, {each.model}", file=sys.stderr)
    return {
        "ratios": {"plain": baseline / inner},
        "with_start_ups": (baseline + outer - inner) / outer,
        "seconds": {"ours": inner, "start-ups": outer - inner, "plain": baseline},
        "method": (
            "plain is summed from timed steps of each kind of run, and is given our start-ups"
        ),
    }
