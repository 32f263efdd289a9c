"""A mood for each person in a recording."""

from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mood_pkg.config.settings import CROP_SIZE, Clips, Network
from mood_pkg.labels.clips import timeline, usable_frames, windows
from mood_pkg.media.images import resize
from mood_pkg.media.tracking import Person, Tracker
from mood_pkg.media.video import Frame, Recording
from mood_pkg.models.mood import MoodNet, to_input
from mood_pkg.models.siamese import SiameseNet
from mood_pkg.predict.base import THUMBNAILS, Model, OnFrame, Prediction, counted
from mood_pkg.sampling import spread
from mood_pkg.store.ingest import Spool, follow, read_ahead, spooling
from mood_pkg.training.delta import embed_all, label_pairs
from mood_pkg.training.device import choose

_BATCH = 32


class Calibrated(nn.Module):
    """uint8 clips to calibrated and to raw probabilities."""

    bias: Tensor

    def __init__(self, about: dict[str, Any], weights: Path) -> None:
        super().__init__()
        network, classes = Network(**about["network"]), len(about["classes"])
        self.net = MoodNet.from_weights(weights, network, about["clips"]["n"], classes)
        self.temperature = about["calibration"]["temperature"]
        self.register_buffer("bias", torch.tensor(about["calibration"]["bias"]))
        self.eval().requires_grad_(False)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.net(to_input(clips))[0]
        return (logits / self.temperature + self.bias).softmax(1), logits.softmax(1)


class MoodModel(Model):
    def __init__(
        self, folder: Path, about: dict[str, Any], device: str, precision: str | None
    ) -> None:
        super().__init__(folder, about)
        self.compute = choose(device, precision or about["precision"])
        self.clips = Clips(**about["clips"])
        self.classes: list[str] = about["classes"]
        self._calibrated = [f"p_{name}" for name in self.classes]
        self._raw = [f"raw_{name}" for name in self.classes]
        self.network = Calibrated(about, folder / "weights.safetensors").to(self.compute.device)
        self.siamese = None
        if about["siamese"]:
            self.siamese = SiameseNet(about["siamese"]["encoder"]).eval()
            self.siamese.load_state_dict(load_file(folder / "siamese.safetensors"))
            self.siamese.encoder.to(self.compute.device)

    def _rate_to_use(self, fps: float) -> float | None:
        """A clip must last about as long as those that the model was trained on."""
        if self.about["fps"] or not self.about["rates"]:
            return cast(float | None, self.about["fps"])
        lowest, usual, highest = self.about["rates"]
        return None if lowest / 1.1 <= fps <= highest * 1.1 else usual

    def _changes(self, samples: Spool, rows: np.ndarray, times: np.ndarray) -> np.ndarray | None:
        """The moments at which the expression differs from that of a second before."""
        if self.siamese is None:
            return None
        size, seen = self.about["siamese"]["size"], times[np.asarray(samples.frames)[rows]]
        if not len(later := np.flatnonzero(np.diff(seen) < 2.5) + 1):
            return np.zeros(0)
        vectors = embed_all(
            self.siamese, (resize(samples.read(row), size) for row in rows), self.compute
        )
        similar = label_pairs(self.siamese.head, vectors, np.column_stack([later - 1, later]))
        return seen[later[~similar]]

    def _clips_of(
        self, spool: Spool, rows: np.ndarray, line: np.ndarray, times: np.ndarray
    ) -> pd.DataFrame:
        frames = np.asarray(spool.frames)[rows]
        found = windows(
            line, usable_frames(len(times), frames, None), self.clips, self.about["offsets"]
        )
        clips = rows[np.searchsorted(frames, found.frames)]
        probabilities = np.empty((len(found.starts), 2 * len(self.classes)))
        for start in range(0, len(clips), _BATCH):
            with self.compute.autocast():
                both = self.network(self.compute.send(spool.read(clips[start : start + _BATCH])))
            probabilities[start : start + _BATCH] = torch.cat(both, 1).cpu().numpy()
        table = pd.DataFrame(probabilities.round(7), columns=self._calibrated + self._raw)
        table["start"] = found.starts
        table["mood"] = np.array(self.classes)[probabilities[:, : len(self.classes)].argmax(1)]
        table["start_seconds"], table["end_seconds"] = times[found.frames[:, [0, -1]]].round(3).T
        return table

    def _describe(
        self, number: int, person: Person, table: pd.DataFrame, changes: np.ndarray | None
    ) -> dict[str, Any]:
        face: dict[str, Any] = {
            "id": number,
            "frames": person.frames,
            "mood": None,
            "clips": len(table),
        }
        if len(table):
            probabilities = table[self._calibrated].mean().to_numpy()
            face |= {
                "mood": self.classes[probabilities.argmax()],
                "probabilities": dict(
                    zip(self.classes, probabilities.round(6).tolist(), strict=True)
                ),
            }
        else:
            face["why"] = (
                "This face is not seen for long enough: the model needs a stretch of "
                f"{self.clips.t} frames."
            )
        return face | {"emotion_changes": None if changes is None else changes.round(3).tolist()}

    def predict(self, video: Path | str, on_frame: OnFrame | None = None) -> Prediction:
        size = self.about["size"]
        tracker = Tracker(self.detector, self.about["template"], self.about["size"])
        recording = Recording(Path(video))
        rate, every = self._rate_to_use(recording.fps), max(1, round(recording.fps))
        frames = (x for x in read_ahead(recording) if isinstance(x, Frame))
        faces, tables, thumbnails = [], [], {}
        with spooling(None, size) as spool, spooling(None, CROP_SIZE) as samples:
            for sighting in follow(
                counted(frames, recording.declared_frames, on_frame), spool, tracker
            ):
                if sighting.frame % every == 0:
                    samples.add(sighting.frame, sighting.crop, sighting.trail.id)
            times = np.asarray(spool.times)
            line = timeline(len(times), times, recording.fps, rate)
            for number, person in enumerate(tracker.people(), 1):
                rows = spool.rows_of(person.trails)
                sampled = samples.rows_of(person.trails)
                table = self._clips_of(spool, rows, line, times)
                changes = self._changes(samples, sampled, times)
                if changes is not None:
                    before, until = (
                        np.searchsorted(changes, table[x], "right")
                        for x in ("start_seconds", "end_seconds")
                    )
                    table["emotion_changes"] = until - before
                tables.append(table.assign(face=number))
                faces.append(self._describe(number, person, table, changes))
                source, shown = (samples, sampled) if len(sampled) else (spool, rows[:1])
                thumbnails[number] = [
                    (times[source.frames[x]], source.read(x))
                    for x in shown[spread(len(shown), THUMBNAILS)]
                ]
        notes = [f"Clips are cut at {rate:.3g} frames a second, the model's rate."] if rate else []
        if self.siamese is None:
            notes.append(
                "The study had no Siamese network, so moments of emotion change are not given."
            )
        columns = ["face", "start", "start_seconds", "end_seconds", "mood"]
        columns += [*self._calibrated, *self._raw, "emotion_changes"]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        table = table.reindex(columns=columns)
        return self._prediction(Path(video), times, recording, faces, table, thumbnails, notes)
