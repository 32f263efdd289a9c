"""Δ labels from a trained Siamese network. Each frame is embedded once for the whole sweep."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from mood_pkg import files
from mood_pkg.errors import UserError
from mood_pkg.labels.index import Index
from mood_pkg.models.published import weights_digest
from mood_pkg.models.siamese import PairHead, SiameseNet
from mood_pkg.store import hdf5
from mood_pkg.store.features import places_of, read_vectors
from mood_pkg.training.device import choose
from mood_pkg.training.frame_pass import FramePass
from mood_pkg.training.siamese import embed


def _load(siamese: Path) -> tuple[SiameseNet, dict[str, Any]]:
    """The network in a folder, and its record."""
    record = files.read_json(siamese / files.RECORD)
    return SiameseNet.from_weights(siamese / files.WEIGHTS, record["settings"]), record


def write_embeddings(out: Path, device: str, frames: FramePass, siamese: Path) -> None:
    compute, (net, record) = choose(device, "fp32"), _load(siamese)
    net.to(compute.device)
    size = record["settings"]["size"]
    frames.write(out, lambda x: embed(net, x, compute).cpu().numpy(), size, compute, only_ends=True)


@torch.no_grad()
def label_pairs(
    head: PairHead,
    vectors: np.ndarray,
    pairs: np.ndarray,
    to_embeddings: Callable[[Tensor], Tensor] = lambda vectors: vectors,
) -> np.ndarray:
    labels = []
    for start in range(0, len(pairs), 4096):
        sides = torch.from_numpy(vectors[pairs[start : start + 4096].T])
        labels.append(head.similar(*map(to_embeddings, sides)))
    return np.concatenate(labels)


def write_delta(
    out: Path, index_file: Path, embeddings: list[Path], siamese: Path, encoder: Path | None
) -> None:
    """With a frozen `encoder`, the `embeddings` are its features, as the runs read them."""
    index, embedded = Index.load(index_file), read_vectors(embeddings)
    if encoder:
        net, record = _load(siamese)
        if weights_digest(encoder) != record["pretrained"]["digest"]:
            raise UserError(
                f"the Siamese network learnt from other weights of {record['settings']['encoder']}"
                " than this study has. Train it again, with siamese.images."
            )
        label = partial(label_pairs, net.head, to_embeddings=net)
    else:  # only the head is needed, and building the encoder takes seconds
        head = PairHead().eval()
        with safe_open(siamese / files.WEIGHTS, "pt") as weights:
            head.load_state_dict({x: weights.get_tensor(f"head.{x}") for x in head.state_dict()})
        label = partial(label_pairs, head)
    delta = np.full(len(index.track), -1, np.int8)  # a clip without a face has none
    tracks, firsts, counts = np.unique(index.track, return_index=True, return_counts=True)
    for track, first, count in zip(tracks, firsts, counts, strict=True):
        rows, vectors = embedded[index.names[track]]
        ends = index.rows[first : first + count, [0, -1]]
        if ends[0, 0] >= 0:
            delta[first : first + count] = label(vectors, places_of(ends, rows))
    with hdf5.writing(out) as file:
        file["delta"] = delta
