"""A mood for each person in a recording."""

import tempfile
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from mood_pkg.config.settings import CROP_SIZE, Clips
from mood_pkg.corpora.tracks import Track
from mood_pkg.labels.clips import Windows
from mood_pkg.labels.index import clips_of, seconds_of
from mood_pkg.media.tracking import Person, Tracker
from mood_pkg.media.video import Recording
from mood_pkg.models.voice_encoder import SAMPLE_RATE
from mood_pkg.predict.base import THUMBNAILS, Model, OnFrame, Prediction, counted
from mood_pkg.predict.changes import ChangeFinder
from mood_pkg.predict.classifier import Classifier, PersonClips, Seen
from mood_pkg.sampling import spread
from mood_pkg.store.ingest import follow, read_ahead, spool_sound, spooling
from mood_pkg.training.device import choose
from mood_pkg.training.encode import sound_bins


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
        self.hears = "voice" in about["encoders"]
        self.classifier = Classifier(folder, about, self.compute)
        self.changes = ChangeFinder(folder, about, self.compute) if about["siamese"] else None

    def _rate_to_use(self, fps: float) -> float | None:
        """A clip must last about as long as those that the model was trained on."""
        if self.clips.whole:
            return None
        if self.about["fps"] or not self.about["rates"]:
            return cast(float | None, self.about["fps"])
        lowest, usual, highest = self.about["rates"]
        return None if lowest / 1.1 <= fps <= highest * 1.1 else usual

    def _clips_of(
        self, seen: Seen, rows: np.ndarray, rate: float | None, *, heard: bool
    ) -> PersonClips:
        """Cut as a study cuts a track's. `rows` are the person's, in the spool."""
        faces, times = np.asarray(seen.spool.frames)[rows], np.asarray(seen.spool.times)
        track = Track("", seen.video, "", "", "", fps=seen.fps, uses_voice=heard)
        track.faces, track.times, track.source_frames = faces, times, len(times)
        found = clips_of(track, self.clips, rate, self.about["offsets"])
        spooled = rows[np.searchsorted(faces, found.frames)] if found.show_face else None
        return PersonClips(found, spooled, seconds_of(found, self.clips, times) if heard else None)

    def _table(self, found: Windows, probabilities: np.ndarray, times: np.ndarray) -> pd.DataFrame:
        columns = self._calibrated + self._raw or ["mood"]
        table = pd.DataFrame(probabilities.round(7), columns=columns).assign(start=found.starts)
        if self.classes:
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
        if len(table) and not self.classes:
            face["mood"] = float(f"{table['mood'].mean():.6g}")
        elif len(table):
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

    def _notes(self, rate: float | None, people: list[Person], *, heard: bool) -> list[str]:
        notes = [f"Clips are cut at {rate:.3g} frames a second, the model's rate."] if rate else []
        if self.hears and not heard:
            notes.append("The recording has no sound, so only faces are used.")
        elif heard and len(people) > 1:
            notes.append(
                "The voice is taken to be person 1's; the others are judged by face alone."
            )
        elif heard and not people[0].frames:
            notes.append("No face was found, so only the voice is used.")
        if self.changes is None:
            notes.append(
                "The study had no Siamese network, so moments of emotion change are not given."
            )
        return notes

    def predict(self, video: Path | str, on_frame: OnFrame | None = None) -> Prediction:
        size, template = self.about["size"], self.about["template"]
        tracker = Tracker(self.detector, template, size)
        recording = Recording(Path(video), sound=self.hears, rate=SAMPLE_RATE)
        rate, every = self._rate_to_use(recording.fps), max(1, round(recording.fps))
        faces, tables, thumbnails = [], [], {}
        with (
            spooling(None, size) as spool,
            spooling(None, CROP_SIZE) as samples,
            tempfile.TemporaryFile() as sound,
        ):
            frames = spool_sound(read_ahead(recording), sound, SAMPLE_RATE)
            for sighting in follow(
                counted(frames, recording.declared_frames, on_frame), spool, tracker
            ):
                if sighting.frame % every == 0:
                    samples.add(sighting.frame, sighting.crop, sighting.trail.id)
                    samples.landmarks.extend(sighting.face.landmarks.ravel())
            seen = Seen(Path(video), recording.fps, template, spool, sound, sound_bins(sound))
            times, heard, people = np.asarray(spool.times), seen.sound_bins > 0, tracker.people()
            if heard and not people:
                people = [Person(trails=(), frames=0, presence=0)]
            # As in a study, the voice goes with the person who is seen longest and largest.
            clips = [
                self._clips_of(seen, spool.rows_of(x.trails), rate, heard=heard and x is people[0])
                for x in people
            ]
            probabilities = self.classifier.classify(seen, clips)
            sample_rows = [samples.rows_of(person.trails) for person in people]
            moments = self.changes.find(seen, samples, sample_rows) if self.changes else None
            for place, (person, sampled) in enumerate(zip(people, sample_rows, strict=True)):
                number, changes = place + 1, moments[place] if moments else None
                table = self._table(clips[place].windows, probabilities[place], times)
                if changes is not None:
                    before, until = (
                        np.searchsorted(changes, table[x], "right")
                        for x in ("start_seconds", "end_seconds")
                    )
                    table["emotion_changes"] = until - before
                tables.append(table.assign(face=number))
                faces.append(self._describe(number, person, table, changes))
                source, shown = samples, sampled
                if not len(sampled):
                    source, shown = spool, spool.rows_of(person.trails)[:1]
                thumbnails[number] = [
                    (times[source.frames[x]], source.read(x))
                    for x in shown[spread(len(shown), THUMBNAILS)]
                ]
        columns = ["face", "start", "start_seconds", "end_seconds", "mood"]
        columns += [*self._calibrated, *self._raw, "emotion_changes"]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        table, notes = table.reindex(columns=columns), self._notes(rate, people, heard=heard)
        return self._prediction(Path(video), times, recording, faces, table, thumbnails, notes)
