"""A rating for every frame, from the past alone. Files and live sources take the same path."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import load_file
from threadpoolctl import ThreadpoolController

from mood_pkg.config.settings import CROP_SIZE, StreamCnn
from mood_pkg.media.images import grey_face
from mood_pkg.media.tracking import Sighting, Tracker
from mood_pkg.media.video import SAMPLE_RATE, Frame, Recording, Sound
from mood_pkg.predict.base import THUMBNAILS, Model, OnFrame, Prediction, counted
from mood_pkg.sampling import spread
from mood_pkg.store.ingest import read_ahead, spooling
from mood_pkg.store.recordings import LEAD, WINDOW, sound_windows
from mood_pkg.training.streams import STREAMS, load_stream
from mood_pkg.valence.svr import Choice, Regressor, smoothing_weight

_REGRESSORS = {True: "face_and_voice", False: "face_only"}  # by whether there is sound
_PATIENCE = 1.5  # seconds for which a frame waits for its sound


@dataclass(frozen=True)
class Rating:
    frame: int
    seconds: float
    value: float | None  # None where no face is seen
    inputs: str | None  # face_and_voice or face_only
    sighting: Sighting | None


class _Heard:
    """The sound that frames may still ask for."""

    def __init__(self) -> None:
        self._first, self._samples = -LEAD, np.zeros(0, np.int16)

    def add(self, sound: Sound) -> None:
        start = round(sound.time * SAMPLE_RATE) - self._first
        fresh, start = sound.samples[max(0, -start) :], max(0, start)
        if start < 60 * SAMPLE_RATE:  # beyond that, its timestamp is broken
            gap = np.zeros(max(0, start - len(self._samples)), np.int16)
            self._samples = np.concatenate([self._samples[:start], gap, fresh])

    def covers(self, time: float) -> bool:
        return self._first + len(self._samples) >= round(time * SAMPLE_RATE) - LEAD + WINDOW

    def window(self, time: float) -> np.ndarray:
        """This frame's sound; all before it is forgotten."""
        first = round(time * SAMPLE_RATE) - LEAD
        self._first, self._samples = first, self._samples[first - self._first :]
        return sound_windows(self._samples, np.array([LEAD]))


class ValenceModel(Model):
    def __init__(self, folder: Path, about: dict[str, Any]) -> None:
        super().__init__(folder, about)
        self.dimension, self._cnn = about["dimension"], StreamCnn(**about["cnn"])
        self._networks = [load_stream(folder / f"{x}.safetensors", x, self._cnn) for x in STREAMS]
        self._pools = ThreadpoolController()
        self._regressors = {
            name: Regressor(Choice(**fit["choice"]), **load_file(folder / f"{name}.safetensors"))
            for name, fit in about["regressors"].items()
        }

    def _tracker(self) -> Tracker:
        return Tracker(self.detector, self.about["template"], self._cnn.size, look_back=False)

    def _rate(
        self,
        frame: int,
        time: float,
        face: Sighting | None,
        window: np.ndarray | None,
        last: Rating | None,
    ) -> Rating:
        if face is None:
            return Rating(frame, time, None, None, None)
        inputs = [grey_face(face.crop, self._cnn.size)[None], window]
        pairs = zip(self._networks, inputs, strict=True)
        features = [net.features(torch.from_numpy(x)) for net, x in pairs if x is not None]
        name = _REGRESSORS[window is not None]
        # The idle threads of numpy's BLAS would spin against torch's.
        with self._pools.limit(limits=1, user_api="blas"):
            value = float(self._regressors[name].predict(torch.cat(features, 1).numpy())[0])
        if last and last.sighting and last.value is not None and last.sighting.trail is face.trail:
            weight = smoothing_weight(
                time - last.seconds, self.about["regressors"][name]["smoothing"]
            )
            value = last.value + weight * (value - last.value)
        return Rating(frame, time, value, name, face)

    def _ratings(
        self, events: Iterable[Frame | Sound], has_sound: bool, tracker: Tracker
    ) -> Iterator[Rating]:
        waiting: deque[tuple[int, float, Sighting | None]] = deque()
        heard, count, last = _Heard(), 0, None

        def answer() -> Rating:
            nonlocal last
            frame, time, face = waiting.popleft()
            rating = self._rate(frame, time, face, heard.window(time) if has_sound else None, last)
            last = rating if face else last
            return rating

        for event in events:
            if isinstance(event, Sound):
                heard.add(event)
            else:
                seen = () if event.rgb is None else tracker.see(count, event.rgb)
                waiting.append(
                    (count, event.time, max(seen, key=lambda x: x.trail.presence, default=None))
                )
                count += 1
            while waiting and (
                not has_sound
                or heard.covers(waiting[0][1])
                or waiting[-1][1] - waiting[0][1] > _PATIENCE
            ):
                yield answer()
        while waiting:
            yield answer()

    def live(self, source: Path | str) -> Iterator[dict[str, Any]]:
        """A record for each frame as soon as it can be given, from a file, "-" or "camera:N"."""
        tracker, recording = self._tracker(), Recording(source, sound=True)
        for rating in self._ratings(recording, recording.has_sound, tracker):
            yield self._record(rating) | ({"warning": self.warning} if self.warning else {})

    def _record(self, rating: Rating) -> dict[str, Any]:
        value = None if rating.value is None else round(rating.value, 6)
        return {
            "frame": rating.frame,
            "seconds": round(rating.seconds, 3),
            self.dimension: value,
            "inputs": rating.inputs,
        }

    def predict(self, video: Path | str, on_frame: OnFrame | None = None) -> Prediction:
        tracker, recording = self._tracker(), Recording(Path(video), sound=True)
        events, rows = counted(read_ahead(recording), recording.declared_frames, on_frame), []
        faces, thumbnails = [], {}
        with spooling(None, CROP_SIZE) as samples:
            for rating in self._ratings(events, recording.has_sound, tracker):
                seen = rating.sighting
                rows.append((*self._record(rating).values(), seen and seen.trail.id))
                if seen and (rating.frame % 25 == 0 or seen.trail.id not in samples.trails[-1:]):
                    samples.add(rating.frame, seen.crop, seen.trail.id)
            table = pd.DataFrame(
                rows, columns=["frame", "seconds", self.dimension, "inputs", "face"]
            )
            times, people = table["seconds"].to_numpy(), tracker.people()
            owners = {
                trail: number for number, person in enumerate(people, 1) for trail in person.trails
            }
            table["face"] = table["face"].map(owners).astype("Int64")
            table[self.dimension] = table[self.dimension].astype(float)
            for number, person in enumerate(people, 1):
                values = table.loc[table["face"] == number, self.dimension]
                shown = samples.rows_of(person.trails)
                face: dict[str, Any] = {"id": number, "frames": person.frames, "mood": None}
                face[self.dimension] = round(values.mean(), 6) if len(values) else None
                if values.empty:
                    face["why"] = "Only the most present face of each frame is rated."
                faces.append(face)
                thumbnails[number] = [
                    (times[samples.frames[x]], samples.read(x))
                    for x in shown[spread(len(shown), THUMBNAILS)]
                ]
        notes = []
        if not recording.has_sound:
            notes.append("The recording has no sound, so the face alone is used.")
        if delay := self.about["regressors"][_REGRESSORS[recording.has_sound]]["delay"]:
            notes.append(
                f"Each value is for its own frame; raters would give it {delay:g} s later."
            )
        return self._prediction(Path(video), times, recording, faces, table, thumbnails, notes)
