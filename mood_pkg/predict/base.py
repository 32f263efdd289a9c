"""What both kinds of model share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mood_pkg import files
from mood_pkg.export.folders import DETECTOR, SYNTHETIC_MODEL
from mood_pkg.media.detector import Detector, model_file
from mood_pkg.media.video import Frame, Recording
from mood_pkg.report.recording import render_recording
from mood_pkg.text import to_csv

T = TypeVar("T")
OnFrame = Callable[[int, int], None]  # the frames done, and about how many there are
THUMBNAILS = 8


@dataclass(frozen=True)
class Prediction:
    """What a model made of one recording."""

    summary: dict[str, Any]
    timeline: pd.DataFrame  # a row for each clip of each face, or with a valence model each frame
    thumbnails: dict[int, list[tuple[float, np.ndarray]]]  # by face: seconds, and an RGB crop

    @property
    def faces(self) -> pd.DataFrame:
        """A row for each person."""
        faces = self.summary["faces"]
        return pd.json_normalize(faces) if faces else pd.DataFrame(columns=["id", "frames", "mood"])

    def save(self, folder: Path | str) -> None:
        """Write `summary.json`, `timeline.csv` and `report.html`."""
        folder, table = Path(folder), self.timeline
        rows = ([None if pd.isna(x) else x for x in row] for row in table.itertuples(index=False))
        files.write_text(folder / "timeline.csv", to_csv(list(table.columns), rows))
        files.write_text(
            folder / "report.html", render_recording(self.summary, table, self.thumbnails)
        )
        files.write_json(folder / "summary.json", self.summary)


class Model:
    """A model folder. `about` is its `model.json`."""

    def __init__(self, folder: Path, about: dict[str, Any]) -> None:
        self.folder, self.about = folder, about
        self.warning = SYNTHETIC_MODEL if about["synthetic"] else None

    @cached_property
    def detector(self) -> Detector:
        is_included = DETECTOR in self.about.get("files", ())
        return Detector(self.folder / DETECTOR if is_included else model_file())

    def predict(self, video: Path | str, on_frame: OnFrame | None = None) -> Prediction:
        raise NotImplementedError

    def _prediction(
        self,
        video: Path,
        times: np.ndarray,
        recording: Recording,
        faces: list[dict[str, Any]],
        timeline: pd.DataFrame,
        thumbnails: dict[int, list[tuple[float, np.ndarray]]],
        notes: list[str],
    ) -> Prediction:
        if len(times) and times[-1] + 1 < 0.9 * recording.seconds:
            notes = [*notes, f"The picture ends early; the file says {recording.seconds:.1f} s."]
        if not faces:
            notes = [*notes, "No face was found."]
        summary = {
            "video": str(video),
            "frames": len(times),
            "seconds": round(float(times[-1]) + 1 / recording.fps, 3) if len(times) else 0,
            "faces": faces,
            "notes": notes,
            "model": {
                name: self.about.get(name)
                for name in ("kind", "dimension", "corpus", "synthetic", "label")
            },
        }
        if self.warning:
            summary["warning"], timeline["warning"] = self.warning, self.warning
        return Prediction(summary, timeline, thumbnails)


def counted(events: Iterable[T], total: int, on_frame: OnFrame | None) -> Iterator[T]:
    done = 0
    for event in events:
        if on_frame and isinstance(event, Frame):
            on_frame(done := done + 1, total)
        yield event
