"""Timing, and stores of random pixels. Needs only numpy and h5py."""

import json
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.labels.index import Index
from mood_pkg.store import hdf5

T = TypeVar("T")


def seconds(work: Callable[[], object], repeats: int = 1, warm_up: int = 0) -> float:
    """The median."""
    times = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm_up:])


def alone(work: Callable[..., T], *args: Any) -> T:
    """In a new process, so that no contender inherits another's allocator, caches or threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def memory_mb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or another line of Linux's account of it."""
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) / 1024


def random_store(folder: Path, tracks: int, frames: int, clips: Clips, size: int = 64) -> Path:
    """One shard and its index. Of five tracks, one validates and one tests."""
    rng, names = np.random.default_rng(0), [str(x) for x in range(tracks)]
    pixels = rng.integers(256, size=(frames, size, size, 3), dtype=np.uint8)
    with hdf5.writing(folder / "shard.h5") as file:
        for name in names:
            group = file.create_group(name)
            group.update(
                pixels=pixels, frames=np.arange(frames), times=np.zeros(0), landmarks=np.zeros(0)
            )
            group.attrs.update(name=json.dumps(name), people=1, unreadable="[]")
    starts = np.arange(0, frames - clips.t + 1, clips.s, dtype=np.int32)
    track = np.repeat(np.arange(tracks, dtype=np.int32), len(starts))
    start = np.tile(starts, tracks)
    rows = start[:, None] + np.array(clips.offsets, np.int32)
    mood, split, delta = (
        x.astype(np.int8) for x in (track % 3, (track % 5 - 2).clip(0), start % 2)
    )
    shards, classes = [folder / "shard.h5"], list(MOODS)
    index = Index(
        shards,
        classes,
        names,
        names,
        names,
        track,
        start,
        rows,
        np.zeros((0, 2)),
        mood,
        split,
        delta,
    )
    index.save(folder / "index.h5")
    return folder / "index.h5"
