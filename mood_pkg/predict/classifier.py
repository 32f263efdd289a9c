"""From each person's clips to their probabilities."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from mood_pkg.config.settings import Template
from mood_pkg.errors import InputError
from mood_pkg.labels.clips import Windows
from mood_pkg.models.probe import join_inputs
from mood_pkg.predict.network import WholeNetwork
from mood_pkg.store.features import pool_faces, pool_voice
from mood_pkg.store.ingest import Spool, realign
from mood_pkg.training.device import Compute
from mood_pkg.training.encode import encode_faces, encode_voice
from mood_pkg.training.frame_pass import in_batches

_BATCH = 32


@dataclass(frozen=True)
class Seen:
    """A recording, once its faces have been followed and its sound written out."""

    video: Path
    fps: float
    template: Template
    spool: Spool
    sound: IO[bytes]
    sound_bins: int


@dataclass(frozen=True)
class PersonClips:
    windows: Windows
    rows: np.ndarray | None  # clips × n, in the spool; None if they are only heard
    seconds: np.ndarray | None  # clips × 2; None unless the voice is this person's

    def batches(self) -> list[slice]:
        return [slice(x, x + _BATCH) for x in range(0, len(self.windows.starts), _BATCH)]


def _on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """For an array whose size grows with a recording's length."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def encode_again(
    seen: Seen,
    spool: Spool,
    rows: np.ndarray,
    size: int,
    encode: Callable[[np.ndarray], np.ndarray],
    compute: Compute,
) -> Callable[[np.ndarray], np.ndarray]:
    """Align these rows of a spool at another size, in one more reading, and encode each once.

    Gives a function from any of the rows to what they were encoded as.
    """
    rows = np.unique(rows)
    frames = np.asarray(spool.frames)[rows]
    in_time = np.argsort(frames, kind="stable")
    landmarks = np.asarray(spool.landmarks).reshape(-1, 5, 2)[rows[in_time]]
    crops = realign(seen.video, frames[in_time], landmarks, seen.template, size)
    example = encode(np.zeros((1, size, size, 3), np.uint8))
    encoded, done = _on_disk((len(rows) + 1, *example.shape[1:]), example.dtype), 0
    for batch in in_batches(crops, compute):
        encoded[in_time[done : done + len(batch)]] = encode(batch)
        done += len(batch)
    if done < len(rows):
        raise InputError(seen.video, "could not be read a second time. Name a plain file.")
    return lambda wanted: encoded[np.searchsorted(rows, wanted)]


class Classifier:
    def __init__(self, folder: Path, about: dict[str, Any], compute: Compute) -> None:
        self.compute = compute
        self.columns = 2 * len(about["classes"]) or 1
        self.is_pretrained = "face" in about["encoders"]
        self.network = WholeNetwork(folder, about).to(compute.device)

    def _faces(self, seen: Seen, people: list[PersonClips]) -> Callable[[np.ndarray], np.ndarray]:
        """A function from the spool's rows to their faces, or to their frozen features."""
        if not self.is_pretrained:
            return seen.spool.read
        encoder = self.network.face_encoder
        encode = partial(encode_faces, encoder, self.compute) if encoder else np.asarray
        rows = [np.zeros(0, int), *(x.rows.ravel() for x in people if x.rows is not None)]
        size = self.network.size
        return encode_again(seen, seen.spool, np.concatenate(rows), size, encode, self.compute)

    def _voice(self, seen: Seen) -> np.ndarray | None:
        encoder = self.network.voice_encoder
        if not encoder or not seen.sound_bins:
            return None
        bins = _on_disk((seen.sound_bins, 2, encoder.features), np.float16)
        encode_voice(encoder, self.compute, seen.sound, bins)
        return bins

    def _face_logits(self, faces: np.ndarray) -> Tensor:
        if self.network.face_encoder:
            return self.network.probe["face"](self.compute.send(pool_faces(faces)))
        with self.compute.autocast():
            return self.network.face_logits(self.compute.send(faces))

    def classify(self, seen: Seen, people: list[PersonClips]) -> list[np.ndarray]:
        """For each person, clips × the calibrated and then the raw probabilities, or one number."""
        faces, bins = self._faces(seen, people), self._voice(seen)
        answers = [np.empty((len(x.windows.starts), self.columns)) for x in people]
        for person, out in zip(people, answers, strict=True):
            for part in person.batches():
                logits = []
                if person.rows is not None:
                    logits.append(self._face_logits(faces(person.rows[part])))
                if person.seconds is not None and bins is not None:
                    features = self.compute.send(pool_voice(bins, person.seconds[part]))
                    logits.append(self.network.probe["voice"](features))
                if len(logits) > 1:
                    logits = [join_inputs(torch.stack(logits), self.network.factors)]
                out[part] = torch.cat(self.network.answers(logits[0]), 1).cpu().numpy()
        return answers
