"""Δ labels from a trained Siamese network. Each frame is embedded once for the whole sweep."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from mood_pkg import files
from mood_pkg.config.settings import Clips, Template
from mood_pkg.corpora.tracks import Source
from mood_pkg.labels.index import Index
from mood_pkg.models.siamese import EMBEDDING, PairHead, SiameseNet
from mood_pkg.store import hdf5
from mood_pkg.store.features import places_of, read_vectors
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.frame_pass import FramePass, in_batches
from mood_pkg.training.siamese import embed


def embed_all(net: SiameseNet, images: Iterable[np.ndarray], compute: Compute) -> np.ndarray:
    parts = [embed(net, batch, compute) for batch in in_batches(images, compute)]
    return torch.cat([torch.zeros(0, EMBEDDING, device=compute.device), *parts]).cpu().numpy()


def write_embeddings(
    out: Path,
    device: str,
    shard: Path,
    sources: list[Source],
    rates: list[float | None],
    fps: float | None,
    template: Template,
    settings: list[Clips],
    siamese: Path,
    earlier: list[Path],
) -> None:
    recipe = files.read_json(siamese / files.RECORD)["settings"]
    compute, net = choose(device, "fp32"), SiameseNet(recipe["encoder"], recipe["size"])
    net.load_state_dict(load_file(siamese / files.WEIGHTS))
    net.to(compute.device).eval()
    frames = FramePass(shard, sources, rates, fps, template, settings, earlier)
    frames.write(
        out, lambda x: embed(net, x, compute).cpu().numpy(), recipe["size"], compute, only_ends=True
    )


@torch.no_grad()
def label_pairs(head: PairHead, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    parts = (pairs[start : start + 4096].T for start in range(0, len(pairs), 4096))
    return np.concatenate([head.similar(*torch.from_numpy(vectors[part])) for part in parts])


def write_delta(out: Path, index_file: Path, embeddings: list[Path], siamese: Path) -> None:
    index, embedded, head = Index.load(index_file), read_vectors(embeddings), PairHead().eval()
    with safe_open(siamese / files.WEIGHTS, "pt") as weights:
        head.load_state_dict({key: weights.get_tensor(f"head.{key}") for key in head.state_dict()})
    delta = np.full(len(index.track), -1, np.int8)  # a clip without a face has none
    tracks, firsts, counts = np.unique(index.track, return_index=True, return_counts=True)
    for track, first, count in zip(tracks, firsts, counts, strict=True):
        rows, vectors = embedded[index.names[track]]
        ends = index.rows[first : first + count, [0, -1]]
        if ends[0, 0] >= 0:
            delta[first : first + count] = label_pairs(head, vectors, places_of(ends, rows))
    with hdf5.writing(out) as file:
        file["delta"] = delta
