"""Δ labels for the whole sweep with EmoFAN: each frame once, against two passes for every label.

EmoFAN's weights are not ours to ship, so it has random ones, and its head is trained on blocks
of colour. Labels near the head's boundary, which rounding can flip, then do occur.
"""

import copy
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.baselines import DEVICE
from benchmarks.common import seconds
from mood_pkg.config.settings import EMOFAN_SIZE, Clips
from mood_pkg.labels.clips import windows
from mood_pkg.models.face_encoder import to_input
from mood_pkg.models.siamese import SiameseNet
from mood_pkg.store.shards import StoredTrack
from mood_pkg.training import siamese
from mood_pkg.training.delta import label_pairs
from mood_pkg.training.device import choose
from mood_pkg.training.frame_pass import in_batches, needed_rows

SWEEP = [Clips(n, 100, 3) for n in (3, 5, 7, 9)] + [Clips(5, t, 3) for t in (50, 150, 200)]
_TRACK, _SAMPLE = 4800, 192  # Aff-Wild2's mean track, and the frames that are really embedded


def _faces() -> tuple[np.ndarray, np.ndarray]:
    """Blocks of colour in four classes, under noise; numpy alone, so that it runs anywhere."""
    rng, classes = np.random.default_rng(0), np.arange(_SAMPLE) % 4
    coarse = 0.5 * rng.random((4, 8, 8, 3))[classes] + 0.5 * rng.random((_SAMPLE, 8, 8, 3))
    return (255 * coarse).astype(np.uint8).repeat(EMOFAN_SIZE // 8, 1).repeat(
        EMOFAN_SIZE // 8, 2
    ), classes


def _network(images: np.ndarray) -> SiameseNet:
    torch.manual_seed(0)
    net = SiameseNet("emofan").to(DEVICE)
    for module in net.encoder.modules():  # statistics as after training, in place of 0 and 1
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum, module.training = None, True
    with torch.no_grad():
        net.encoder(to_input(torch.from_numpy(images[:16]).to(DEVICE)))
    net.head.cpu()
    return net.eval()


def _train_head(net: SiameseNet, vectors: np.ndarray, classes: np.ndarray) -> None:
    optimizer = torch.optim.Adam(net.head.train().parameters(), 1e-3)
    x = torch.from_numpy(vectors)
    y = torch.from_numpy(classes)
    for _ in range(300):
        a, b = torch.randint(len(x), (2, 256))
        F.cross_entropy(net.head(torch.cat([x[a], x[b]], 1)), (y[a] == y[b]).long()).backward()
        optimizer.step()
        optimizer.zero_grad()
    net.head.eval()


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    images, classes = _faces()
    net, frames, kept = _network(images), np.arange(_TRACK), {}
    labels = sum(len(windows(frames, np.ones(_TRACK, bool), clips).starts) for clips in SWEEP)
    needed = len(
        needed_rows(
            StoredTrack(frames, 0, frames, frames[:0], frames, 1, []),
            SWEEP,
            None,
            None,
            only_ends=True,
        )
    )

    def embed(name: str, work: Callable[[np.ndarray], np.ndarray]) -> float:
        work(images[:16])
        return seconds(lambda: kept.update({name: work(images)})) / _SAMPLE

    stock = copy.deepcopy(net.encoder).to(memory_format=torch.contiguous_format)

    @torch.no_grad()
    def plainly(pictures: np.ndarray) -> np.ndarray:
        batches = (
            to_input(torch.from_numpy(pictures)).contiguous().split(128 if DEVICE == "cuda" else 16)
        )
        return torch.cat([stock(batch.to(DEVICE)).cpu() for batch in batches]).numpy()

    plain = 2 * labels * embed("exact", plainly)
    compute = choose(DEVICE, "fp32")

    def as_a_study_does(pictures: np.ndarray) -> np.ndarray:
        batches = in_batches(pictures, compute)
        return torch.cat([siamese.embed(net, batch, compute) for batch in batches]).cpu().numpy()

    ours = needed * embed("ours", as_a_study_does)
    _train_head(net, kept["exact"][: _SAMPLE // 2], classes[: _SAMPLE // 2])
    pairs = np.random.default_rng(0).integers(_SAMPLE // 2, _SAMPLE, (labels, 2))
    ours += seconds(lambda: label_pairs(net.head, kept["ours"], pairs))
    found, exact = (label_pairs(net.head, kept[name], pairs) for name in ("ours", "exact"))
    return {
        "ratios": {"plain": plain / ours},
        "same_labels": float((found == exact).mean()),
        "similar": float(exact.mean()),
        "seconds_for_a_track": {"ours": ours, "plain": plain},
        "encoder_passes": {"ours": needed, "plain": 2 * labels},
        "method": f"passes are counted for a track of {_TRACK} frames, and timed on a sample",
    }
