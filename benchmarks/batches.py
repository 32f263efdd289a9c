"""Shuffled clips from the store, on one core."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.baselines import JpegClips, write_jpegs
from benchmarks.common import random_store, seconds
from benchmarks.train import BASE
from mood_pkg.labels.index import Index
from mood_pkg.store.shards import gather, open_shards


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    torch.set_num_threads(1)
    index = Index.load(random_store(scratch, 40, 2500, BASE.clips))
    stored = list(map(open_shards(index.shards).__getitem__, index.names))
    rng = np.random.default_rng(0)
    out = np.empty((128, 5, 64, 64, 3), np.uint8)

    def batch() -> None:
        ids = rng.integers(len(index.track), size=128)
        gather(stored, index.track[ids], index.rows[ids], out)

    jpegs = iter(
        DataLoader(JpegClips(write_jpegs(scratch / "crops", 2000), 5, 64), 128, shuffle=True)
    )
    whole = stored[0].pixels[:640].reshape(out.shape)
    paces = {
        "ours": 128 / seconds(batch, 300, warm_up=300),
        "jpeg": 128 / seconds(lambda: next(jpegs), 10, warm_up=2),
        "bare copy": 128 / seconds(lambda: np.copyto(out, whole), 100),
    }
    return {
        "ratios": {"jpeg": paces["ours"] / paces["jpeg"]},
        "clips_per_second": paces,
        "share_of_limit": paces["ours"] / paces["bare copy"],
    }
