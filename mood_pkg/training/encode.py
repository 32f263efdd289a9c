"""Frozen encoders on faces and on sound, for a study and for a model's predictions alike."""

import itertools
import math
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from mood_pkg import digests
from mood_pkg.config.settings import Precision, Template
from mood_pkg.corpora.contents import check_unchanged
from mood_pkg.corpora.tracks import Segment, Source
from mood_pkg.media.video import Recording
from mood_pkg.models.face_encoder import FaceEncoder
from mood_pkg.models.voice_encoder import SAMPLE_RATE, STATE_SAMPLES, VoiceEncoder
from mood_pkg.store import hdf5
from mood_pkg.store.faces import store_faces
from mood_pkg.store.features import BIN_SECONDS
from mood_pkg.store.ingest import by_file, spool_sound
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.frame_pass import FramePass, in_batches

BIN_SAMPLES = round(BIN_SECONDS * SAMPLE_RATE)
_BINS_AT_ONCE = round(30 / BIN_SECONDS)  # the most that Whisper takes


def as_stored(values: torch.Tensor) -> torch.Tensor:
    largest = torch.finfo(torch.float16).max
    return values.clamp(-largest, largest).half()


@torch.no_grad()
def encode_faces(encoder: FaceEncoder, compute: Compute, faces: np.ndarray) -> np.ndarray:
    with compute.autocast():
        return as_stored(encoder(compute.send(faces))).cpu().numpy()


def sound_bins(sound: IO[bytes], segment: Segment | None = None) -> int:
    """How many whole bins a spooled sound has. Nothing but silence counts as no sound."""
    length = sound.seek(0, 2) // 2
    start, end = (round(min(x * SAMPLE_RATE, length)) for x in segment or (0, math.inf))
    sound.seek(2 * start)
    blocks = (sound.read(2 * min(2**19, end - at)) for at in range(start, end, 2**19))
    return (end - start) // BIN_SAMPLES if any(block.strip(b"\0") for block in blocks) else 0


def bin_states(states: torch.Tensor) -> torch.Tensor:
    """States × features, to bins × 2 × features, as a store has them."""
    by_bin = states.unflatten(0, (-1, BIN_SAMPLES // STATE_SAMPLES))
    return as_stored(torch.stack([by_bin.mean(1), by_bin.std(1, correction=0)], 1))


@torch.no_grad()
def encode_voice(
    encoder: VoiceEncoder, compute: Compute, sound: IO[bytes], out: Any, since: float = 0
) -> None:
    """Fill `out`, bins × 2 × features, from that second on, in equal stretches of up to 30 s."""
    stretches = math.ceil(len(out) / _BINS_AT_ONCE)
    bounds = np.linspace(0, len(out), stretches + 1).round().astype(int)
    sound.seek(2 * round(since * SAMPLE_RATE))
    for start, end in itertools.pairwise(bounds.tolist()):
        samples = np.frombuffer(sound.read(2 * BIN_SAMPLES * (end - start)), np.int16)
        with compute.autocast():
            states = encoder(compute.send(samples[None].copy()))[0]
        out[start:end] = bin_states(states).cpu().numpy()


def write_face_features(
    out: Path, device: str, frames: FramePass, encoder: Path, size: int | None, precision: Precision
) -> None:
    compute = choose(device, precision)
    net = FaceEncoder(encoder, size).to(compute.device)
    frames.write(out, partial(encode_faces, net, compute), net.size, compute, only_ends=False)


def write_image_features(
    out: Path,
    device: str,
    root: Path,
    stamp: str,
    fingerprint: str,
    size: int | None,
    template: Template,
    encoder: Path,
    precision: Precision,
) -> None:
    """The face images as `write_faces` stores them, with each one's features for its pixels."""
    compute = choose(device, precision)
    net = FaceEncoder(encoder, size).to(compute.device)

    def encode(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for batch in in_batches(images, compute):
            yield from encode_faces(net, compute, batch)

    store_faces(out, root, stamp, fingerprint, net.size, template, encode)


def write_voice_features(
    out: Path, device: str, encoder: Path, precision: Precision, sources: list[Source]
) -> None:
    compute = choose(device, precision)
    net = VoiceEncoder(encoder).to(compute.device)
    with hdf5.writing(out) as file:
        for parts in by_file(sources):
            with tempfile.TemporaryFile(dir=out.parent) as sound:
                if (whole := parts[0]).kind == "video":
                    check_unchanged(whole, digests.stamp(whole.path))
                    events = Recording(whole.path, sound=True, rate=SAMPLE_RATE, pictures=False)
                    deque(spool_sound(events, sound, SAMPLE_RATE), maxlen=0)
                for source in parts:  # each segment is heard by itself, as if it were a file
                    shape = sound_bins(sound, source.segment), 2, net.features
                    bins = hdf5.add_track(file, source.name).create_dataset(
                        "bins", shape, np.float16
                    )
                    encode_voice(
                        net, compute, sound, bins, source.segment[0] if source.segment else 0
                    )
