"""From each person's clips to their probabilities: by pixels, or by frozen encoders' features."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.config.settings import Network
from mood_pkg.errors import InputError
from mood_pkg.labels.clips import Windows
from mood_pkg.models.face_encoder import FaceEncoder
from mood_pkg.models.mood import MoodNet, to_input
from mood_pkg.models.probe import Probe
from mood_pkg.models.voice_encoder import VoiceEncoder
from mood_pkg.store.features import pool_faces, pool_voice
from mood_pkg.store.ingest import Spool, realign
from mood_pkg.training.device import Compute
from mood_pkg.training.encode import encode_faces, encode_voice, sound_bins
from mood_pkg.training.frame_pass import in_batches

_BATCH = 32


@dataclass(frozen=True)
class Seen:
    """A recording, once its faces have been followed and its sound written out."""

    video: Path
    fps: float
    spool: Spool
    sound: IO[bytes]


@dataclass(frozen=True)
class PersonClips:
    windows: Windows
    rows: np.ndarray | None  # clips × n, in the spool; None if they are only heard
    seconds: np.ndarray | None  # clips × 2; None unless the voice is this person's

    def batches(self) -> list[slice]:
        return [slice(x, x + _BATCH) for x in range(0, len(self.windows.starts), _BATCH)]


class Calibration(nn.Module):
    """Logits to calibrated and to raw probabilities."""

    bias: Tensor

    def __init__(self, about: dict[str, Any]) -> None:
        super().__init__()
        self.temperature = about["calibration"]["temperature"]
        self.register_buffer("bias", torch.tensor(about["calibration"]["bias"]))

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return (logits / self.temperature + self.bias).softmax(1), logits.softmax(1)


class CalibratedNet(nn.Module):
    """uint8 clips to calibrated and to raw probabilities."""

    def __init__(self, about: dict[str, Any], weights: Path) -> None:
        super().__init__()
        network, classes = Network(**about["network"]), len(about["classes"])
        self.net = MoodNet.from_weights(weights, network, about["clips"]["n"], classes)
        self.calibration = Calibration(about)
        self.eval().requires_grad_(False)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        return self.calibration(self.net(to_input(clips))[0])


class PixelClassifier:
    def __init__(self, folder: Path, about: dict[str, Any], compute: Compute) -> None:
        self.compute = compute
        self.classes = len(about["classes"])
        self.network = CalibratedNet(about, folder / files.WEIGHTS).to(compute.device)

    def classify(self, seen: Seen, people: list[PersonClips]) -> list[np.ndarray]:
        """For each person, clips × the calibrated and then the raw probabilities."""
        answers = [np.empty((len(x.windows.starts), 2 * self.classes)) for x in people]
        for person, out in zip(people, answers, strict=True):
            assert person.rows is not None, "only a model that hears has clips without a face"
            for part in person.batches():
                with self.compute.autocast():
                    both = self.network(self.compute.send(seen.spool.read(person.rows[part])))
                out[part] = torch.cat(both, 1).cpu().numpy()
        return answers


def _on_disk(*shape: int) -> np.ndarray:
    """An array for features, whose size grows with a recording's length."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float16, "w+", shape=shape)


class FeatureClassifier:
    def __init__(self, folder: Path, about: dict[str, Any], compute: Compute) -> None:
        self.compute = compute
        self.classes = len(about["classes"])
        self.template = about["template"]
        self.face = FaceEncoder(folder / "face", about["network"]["size"]).to(compute.device)
        self.voice = None
        if "voice" in about["encoders"]:
            self.voice = VoiceEncoder(folder / "voice").to(compute.device)
        self.probe = Probe.from_weights(folder / files.WEIGHTS)
        self.calibration = Calibration(about)

    def _encode_faces(self, seen: Seen, people: list[PersonClips]) -> tuple[np.ndarray, np.ndarray]:
        """Everybody's sampled faces, in one more reading: each spooled row's place, and vectors."""
        frames = np.asarray(seen.spool.frames)
        is_needed = np.zeros(len(frames), bool)
        for person in people:
            if person.rows is not None:
                is_needed[person.rows] = True
        rows = np.flatnonzero(is_needed)
        rows = rows[np.argsort(frames[rows], kind="stable")]
        places = np.zeros(len(frames), int)
        places[rows] = np.arange(len(rows))
        landmarks = np.asarray(seen.spool.landmarks).reshape(-1, 5, 2)[rows]
        crops = realign(seen.video, frames[rows], landmarks, self.template, self.face.size)
        vectors, done = _on_disk(len(rows) + 1, self.probe.inputs("face") // 2), 0
        for batch in in_batches(crops, self.compute):
            vectors[done : done + len(batch)] = encode_faces(self.face, self.compute, batch)
            done += len(batch)
        if done < len(rows):
            raise InputError(seen.video, "could not be read a second time. Name a plain file.")
        return places, vectors

    def _encode_voice(self, seen: Seen) -> np.ndarray | None:
        count = sound_bins(seen.sound)
        if not self.voice or not count:
            return None
        bins = _on_disk(count, 2, self.voice.features)
        encode_voice(self.voice, self.compute, seen.sound, bins)
        return bins

    def classify(self, seen: Seen, people: list[PersonClips]) -> list[np.ndarray]:
        """For each person, clips × the calibrated and then the raw probabilities."""
        (places, vectors), bins = self._encode_faces(seen, people), self._encode_voice(seen)
        answers = [np.empty((len(x.windows.starts), 2 * self.classes)) for x in people]
        for person, out in zip(people, answers, strict=True):
            for part in person.batches():
                features = {}
                if person.rows is not None:
                    features["face"] = pool_faces(vectors[places[person.rows[part]]])
                if person.seconds is not None and bins is not None:
                    features["voice"] = pool_voice(bins, person.seconds[part])
                logits = self.probe({name: torch.from_numpy(x) for name, x in features.items()})
                out[part] = torch.cat(self.calibration(logits), 1).numpy()
        return answers
