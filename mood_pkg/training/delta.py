"""Δ labels from a trained Siamese network. Each frame is embedded once for the whole sweep."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from mood_pkg import files
from mood_pkg.config.settings import Clips, Template
from mood_pkg.corpora.tracks import Source
from mood_pkg.labels.clips import timeline
from mood_pkg.labels.index import Index
from mood_pkg.models.siamese import EMBEDDING, PairHead, SiameseNet
from mood_pkg.store import hdf5
from mood_pkg.store.shards import StoredTrack, open_shards
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.siamese import embed


def needed_rows(
    stored: StoredTrack, settings: list[Clips], rate: float | None, fps: float | None
) -> np.ndarray:
    """The rows that begin or end a clip. Ratings are ignored, so an edit embeds nothing anew."""
    if not len(stored.frames):
        return np.zeros(0, int)
    frames = int(stored.frames[-1]) + 1
    row_of = np.full(frames, -1)
    row_of[stored.frames] = np.arange(len(stored.frames))
    line = row_of[timeline(frames, stored.times, rate, fps)]
    needed = np.zeros(len(stored.frames), bool)
    for clips in settings:
        span = clips.offsets[-1]
        starts = np.arange(0, len(line) - span, clips.s)
        ends = np.stack([line[starts], line[starts + span]])
        needed[ends[:, (ends >= 0).all(0)]] = True
    return np.flatnonzero(needed)


def embed_all(net: SiameseNet, images: Iterable[np.ndarray], compute: Compute) -> np.ndarray:
    images, parts = iter(images), [torch.zeros(0, EMBEDDING, device=compute.device)]
    for first in images:
        # On a CPU, a batch is as many pixels as stay in the cache.
        size = 128 if compute.device.type == "cuda" else max(1, 2**18 // len(first) ** 2)
        parts.append(embed(net, np.stack([first, *itertools.islice(images, size - 1)]), compute))
    return torch.cat(parts).cpu().numpy()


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
    """The encoder sees each crop at its own resolution, read again from the corpus."""
    from mood_pkg.store.ingest import reread  # the rest of this module runs without PyAV

    recipe = files.read_json(siamese / files.RECORD)["settings"]
    compute, net = choose(device, "fp32"), SiameseNet(recipe["encoder"])
    net.load_state_dict(load_file(siamese / files.WEIGHTS))
    net.to(compute.device).eval()
    stored = open_shards([shard])
    known = [read_embeddings([path]) for path in earlier]
    with hdf5.writing(out) as file:
        file.attrs["settings"] = [(clips.n, clips.t, clips.s) for clips in settings]
        for source, rate in zip(sources, rates, strict=True):
            rows = needed_rows(stored[source.name], settings, rate, fps)
            vectors, new = np.empty((len(rows), EMBEDDING), np.float32), np.ones(len(rows), bool)
            for old_rows, old_vectors in (tracks[source.name] for tracks in known):
                _, here, there = np.intersect1d(rows, old_rows, return_indices=True)
                vectors[here], new[here] = old_vectors[there], False
            images = reread(source, stored[source.name], rows[new], template, recipe["size"])
            vectors[new] = embed_all(net, images, compute)
            group = hdf5.add_track(file, source.name)
            group["rows"], group["vectors"] = rows, vectors
            group.attrs["embedded"] = new.sum()


def read_embeddings(paths: list[Path]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each track, the rows that are embedded and their vectors."""
    tracks = hdf5.read_tracks(paths)
    return {name: (x.arrays["rows"], x.arrays["vectors"]) for name, x in tracks.items()}


@torch.no_grad()
def label_pairs(head: PairHead, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    parts = (pairs[start : start + 4096].T for start in range(0, len(pairs), 4096))
    return np.concatenate([head.similar(*torch.from_numpy(vectors[part])) for part in parts])


def write_delta(out: Path, index_file: Path, embeddings: list[Path], siamese: Path) -> None:
    index, embedded, head = Index.load(index_file), read_embeddings(embeddings), PairHead().eval()
    with safe_open(siamese / files.WEIGHTS, "pt") as weights:
        head.load_state_dict({key: weights.get_tensor(f"head.{key}") for key in head.state_dict()})
    delta = np.empty(len(index.track), np.int8)
    tracks, firsts, counts = np.unique(index.track, return_index=True, return_counts=True)
    for track, first, count in zip(tracks, firsts, counts, strict=True):
        rows, vectors = embedded[index.names[track]]
        ends = index.rows[first : first + count, [0, -1]]
        pairs = np.searchsorted(rows, ends)
        assert (rows[pairs] == ends).all(), "needed_rows covers every clip"
        delta[first : first + count] = label_pairs(head, vectors, pairs)
    with hdf5.writing(out) as file:
        file["delta"] = delta
