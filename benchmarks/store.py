"""A store that is not in memory, and a run's own memory at ten times the corpus. Linux only."""

import itertools
import os
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import alone, memory_mb, random_store
from benchmarks.train import BASE
from mood_pkg.config.settings import Network
from mood_pkg.labels.index import Index
from mood_pkg.store.shards import gather, open_shards
from mood_pkg.training.device import choose
from mood_pkg.training.feed import open_feed
from mood_pkg.training.loop import train_step
from mood_pkg.training.mood import MoodTask


def uncached(index_file: Path, ours: bool) -> float:
    """Clips a second when the cache is emptied before each batch, as a huge store would do."""
    index, rng = Index.load(index_file), np.random.default_rng(0)
    out, elapsed, batches = np.empty((128, 5, 64, 64, 3), np.uint8), 0.0, 0
    while elapsed < 4 and batches < 100:
        with index.shards[0].open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        stored = list(map(open_shards(index.shards).__getitem__, index.names))
        ids, started = rng.integers(len(index.track), size=128), time.perf_counter()
        if ours:
            gather(stored, index.track[ids], index.rows[ids], out)
        else:
            out[:] = [stored[index.track[x]].pixels[index.rows[x]] for x in ids]
        elapsed, batches = elapsed + time.perf_counter() - started, batches + 1
        del stored  # mapped pages would stay in the cache
    return 128 * batches / elapsed


def own_memory(index_file: Path) -> float:
    """Memory that the system cannot drop, after 60 steps of a narrow network."""
    compute, index = choose("cpu", "auto"), Index.load(index_file)
    task = MoodTask(
        replace(BASE, network=Network("resnet18", 4, 0.5)),
        index,
        open_feed(index, compute),
        compute,
    )
    batches = (batch for epoch in itertools.count() for batch in task.batches(epoch, 0))
    for batch in itertools.islice(batches, 60):
        train_step(task, batch)
    return memory_mb("RssAnon")


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    small, large = (random_store(scratch / str(x), x, 5000, BASE.clips) for x in (10, 100))
    paces = {"ours": alone(uncached, large, True), "page faults": alone(uncached, large, False)}
    return {
        "ratios": {"page faults": paces["ours"] / paces["page faults"]},
        "uncached_clips_per_second": paces,
        "own_memory_mb": {
            "0.6 GB store": alone(own_memory, small),
            "6 GB store": alone(own_memory, large),
        },
    }
