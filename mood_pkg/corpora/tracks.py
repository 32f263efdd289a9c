"""What every corpus reader gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from mood_pkg.errors import Findings

MOODS = ("negative", "neutral", "positive")
TICK = 0.04  # seconds from one timed rating to the next
SEGMENT_SLACK = 0.002
SYNTHETIC_MARK = "SYNTHETIC.txt"

Segment = tuple[float, float]  # from its start to before its end, in seconds of a video


@dataclass(frozen=True)
class Source:
    """Where a track's pixels are. Keys take only the fields that are compared."""

    name: str
    path: Path = field(compare=False)
    kind: Literal["video", "crops"]
    stamp: str = field(compare=False)  # of sizes and times: if it holds, so does the content
    companions: tuple[Path, ...] = field(default=(), compare=False)  # its sound, its frame times
    fingerprint: str = ""  # of the content, once a study has been planned
    segment: Segment | None = None


@dataclass(frozen=True)
class Ratings:
    """One file's ratings, from -1 to 1."""

    path: Path
    values: np.ndarray  # raters × rows; float64, as 0.3 in float32 exceeds 0.3; NaN where invalid
    times: np.ndarray | None = None  # each row's, rising; without them, row k is frame k
    numbered: bool = False  # the file gave each row's frame
    blank_rows: int = 0  # empty lines among the rows
    has_scale: bool = True  # it was stated, and not taken to be -1 to 1
    has_unit: bool = True  # the times are known to be seconds, and not milliseconds
    raters: tuple[str, ...] = ()  # their columns
    by_frame: "Ratings | None" = None  # of a file with both times and frames, for crops


@dataclass
class Track:
    """One person in one recording. Frames count from 0."""

    name: str
    path: Path
    where: str  # the place to show a user who must mend it
    subject: str
    recording: str  # tracks of one recording are never split up
    split: str | None = None
    mood: float | None = None  # its label: a place in the corpus's `classes`, or else a number
    valence: np.ndarray | None = None  # a rating a frame, NaN where there is no valid one
    expressions: np.ndarray | None = None  # a class a frame, -1 where there is none
    fps: float | None = None
    segment: Segment | None = None  # then its frames count from the segment's first
    ratings: list[Ratings] = field(default_factory=list)  # as read, until they become `valence`
    rater_sums: np.ndarray | None = None  # from which the raters' agreement is computed
    columns: dict[str, str] = field(default_factory=dict)  # the rest of its manifest's row
    sound: Path | None = None  # a file of its own
    timing: Path | None = None  # a file with each frame's time, which the video's own do not give
    # Filled in once the pixels have been looked at:
    source: Source | None = None
    source_frames: int = 0
    has_sound: bool = False
    uses_voice: bool = False  # the study hears it, so it has clips even without a face
    faces: np.ndarray | None = None  # the frames with a face; None until a video is searched
    times: np.ndarray | None = None  # each frame's seconds, once a video is decoded

    @property
    def frames(self) -> int:
        return self.source_frames if self.valence is None else len(self.valence)


@dataclass
class Corpus(Findings):
    kind: str
    root: Path
    tracks: list[Track] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # printed under every table
    subjects_named: bool = False
    synthetic: bool = False
    classes: tuple[str, ...] = MOODS  # none if the label is a number
    label: str = "mood"
    unused_columns: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.kind} (synthetic)" if self.synthetic else self.kind

    def written(self, label: float | None) -> str | float:
        """A track's label, for a table."""
        if label is None:
            return ""
        if self.classes:
            return self.classes[int(label)]
        return int(label) if label == int(label) else label

    def concluded(self) -> "Corpus":
        """Add what holds for any corpus, once its tracks are read."""
        self.synthetic = is_synthetic([self.root, *(track.path.parent for track in self.tracks)])
        if not self.subjects_named:
            self.caveats.append("The corpus names no subjects, so each video counts as one person.")
        return self


def segment_frames(times: np.ndarray, segment: Segment) -> tuple[int, int]:
    """Of frames with these times, the segment's first and the one after its last."""
    # Containers round times to the millisecond, which must not move a frame across an end.
    first, last = np.searchsorted(times, np.array(segment) - SEGMENT_SLACK)
    return int(first), int(last)


def is_synthetic(paths: list[Path]) -> bool:
    """Whether any of these lies in a corpus that we drew."""
    folders = {folder for path in paths for folder in (path, *path.parents)}
    return any((folder / SYNTHETIC_MARK).is_file() for folder in folders)
