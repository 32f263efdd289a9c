"""What every corpus reader gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from mood_pkg.errors import Problem, Severity

MOODS = ("negative", "neutral", "positive")  # a mood's class is its place here
SYNTHETIC_MARK = "SYNTHETIC.txt"


@dataclass(frozen=True)
class Source:
    """Where a track's pixels are. The fingerprint changes whenever they do."""

    name: str
    path: Path
    kind: Literal["video", "crops"]
    fingerprint: str


@dataclass
class Track:
    """One person in one recording. Frames count from 0."""

    name: str
    path: Path
    where: str  # the place to show a user who must mend it
    subject: str
    recording: str  # tracks of one recording are never split up
    split: str | None = None
    mood: int | None = None
    valence: np.ndarray | None = None  # a rating a frame, NaN where there is no valid one
    expressions: np.ndarray | None = None  # a class a frame, -1 where there is none
    fps: float | None = None
    blank_rows: int = 0  # empty lines among the ratings
    rating_seconds: float | None = None  # the time from one rating to the next, if stated
    # Filled in once the pixels have been looked at:
    source: Source | None = None
    source_frames: int = 0
    faces: np.ndarray | None = None  # the frames with a face; None until a video is searched
    times: np.ndarray | None = None  # each frame's seconds, once a video is decoded

    @property
    def frames(self) -> int:
        return self.source_frames if self.valence is None else len(self.valence)


@dataclass
class Corpus:
    kind: str
    root: Path
    tracks: list[Track] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # printed under every table
    subjects_named: bool = False
    synthetic: bool = False

    def report(self, severity: Severity, where: object, what: str) -> None:
        self.problems.append(Problem(severity, str(where), what))


def is_synthetic(paths: list[Path]) -> bool:
    """Whether any of these lies in a corpus that we drew."""
    folders = {folder for path in paths for folder in (path, *path.parents)}
    return any((folder / SYNTHETIC_MARK).is_file() for folder in folders)
