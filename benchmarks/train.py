"""The workflow's own training step, from the store to the optimiser."""

import itertools
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.baselines import DEVICE, Plain, Tuned, wait, write_jpegs
from benchmarks.common import alone, random_store, seconds
from mood_pkg.config.settings import Clips, Network, Run, Training
from mood_pkg.labels.index import Index
from mood_pkg.training.device import choose, has_bf16, keep_freed_memory
from mood_pkg.training.feed import open_feed
from mood_pkg.training.loop import train_step
from mood_pkg.training.mood import MoodTask

BASE = Run(
    "ResMood", "none", Clips(5, 100, 3), Network("resnet18", 64, 0.5),
    Training(30, 128, 1e-4, 10, class_weights=True, augment=False, precision="auto"), None, seed=0,
)  # fmt: skip
OTHERS = {
    **{f"n = {n}": (replace(BASE, clips=Clips(n, 100, 3)), 64) for n in (3, 7, 9)},
    **{x: (replace(BASE, network=Network(x, 64, 0.5)), 64) for x in ("resnet34", "resnet50")},
    "112 px": (BASE, 112),
    "batch 32": (replace(BASE, training=replace(BASE.training, batch_size=32)), 64),
}
_NEEDED_GFLOP = 3.2  # a clip's products that touch no padding, at the base setting


def _pace(step: Callable[[], object], run: Run, repeats: int) -> float:
    """Clips a second. A GPU is timed over many steps, since it runs behind the host."""
    steps = 30 if DEVICE == "cuda" else 1

    def several() -> None:
        for _ in range(steps):
            step()
        wait()

    return steps * run.training.batch_size / seconds(several, repeats, warm_up=2)


def ours(run: Run, index_file: Path, precision: str, repeats: int) -> float:
    compute, index = choose(DEVICE, precision), Index.load(index_file)
    task = MoodTask(run, index, open_feed(index, compute), compute)
    batches = (batch for epoch in itertools.count() for batch in task.batches(epoch, 0))
    return _pace(lambda: train_step(task, next(batches)), run, repeats)


def plain(run: Run, paths: list[Path], size: int, repeats: int) -> float:
    return _pace(Plain(run, paths, size).step, run, repeats)


def tuned(
    run: Run, size: int, mix: tuple[bool, bool, bool], repeats: int, allocator: bool = False
) -> float:
    if allocator:
        keep_freed_memory()
    return _pace(Tuned(run, size, *mix).step, run, repeats)


def _tuned_alone(*arguments: Any) -> float:
    """oneDNN's bf16 Conv3d can crash on these shapes; a mix that does so three times gets 0."""
    for _ in range(3):
        with suppress(BrokenProcessPool):
            return alone(tuned, *arguments)
    return 0


def matrix_gflops() -> float:
    a = torch.randn(4096, 4096, device=DEVICE).bfloat16()
    return 2 * 4096**3 / 1e9 / seconds(lambda: (a @ a).sum().item(), 5, warm_up=1)


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    bf16 = options.precision == "bf16" or (options.precision == "auto" and has_bf16(DEVICE))
    compiling = (False, True) if options.compile or DEVICE == "cuda" else (False,)
    mixes = {
        mix: _tuned_alone(BASE, 64, mix, 5)
        for mix in itertools.product([bf16], (True, False), compiling)
    }
    best = max(mixes, key=mixes.__getitem__)
    paces = {
        "ours": alone(
            ours, BASE, random_store(scratch, 10, 1000, BASE.clips), options.precision, 9
        ),
        "plain": alone(plain, BASE, write_jpegs(scratch / "crops", 500), 64, 3),
        "tuned": mixes[best],
    }
    if DEVICE == "cpu":  # no part of PyTorch, but anyone could add it
        paces["tuned with our allocator setting"] = _tuned_alone(BASE, 64, best, 5, True)
    result: dict[str, Any] = {
        "device": DEVICE,
        "precision": "bf16" if bf16 else "fp32",
        "ratios": {
            name: paces["ours"] / pace for name, pace in paces.items() if name != "ours" and pace
        },
        "clips_per_second": paces,
        "tuned_mixes": {
            f"channels_last={x}, compiled={y}": pace for (_, x, y), pace in mixes.items()
        },
    }
    if bf16:  # in fp32, torch's matrix product can be slower than its convolution, and is no limit
        result["share_of_limit"] = paces["ours"] * _NEEDED_GFLOP / matrix_gflops()
    for name, (other, size) in OTHERS.items() if options.all else ():
        pace = alone(
            ours, other, random_store(scratch, 10, 1000, other.clips, size), options.precision, 3
        )
        # If the best mix only crashes here, fp32 is the fastest that works.
        theirs = _tuned_alone(other, size, best, 3)
        name += "" if theirs else ", tuned in fp32"
        theirs = theirs or _tuned_alone(other, size, (False, *best[1:]), 3)
        result[name] = {
            "clips_per_second": pace,
            "over_tuned": pace / theirs,
        }
    return result
