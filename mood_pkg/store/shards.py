"""Reading shards. A shard has a group for each track, with its frames in one contiguous block."""

import json
import mmap
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mood_pkg import files
from mood_pkg.errors import Problem, Severity
from mood_pkg.store import hdf5


@dataclass(frozen=True)
class MappedFrames:
    pixels: np.ndarray  # uint8, rows × size × size × RGB, mapped
    offset: int  # of the pixels, in the file

    def expect(self, rows: np.ndarray) -> None:
        """Have the system start reading just these rows, all at once."""
        mapped, size = self.pixels.base, self.pixels.strides[0]
        assert isinstance(mapped, mmap.mmap)
        for row in rows.tolist():
            start = self.offset + row * size
            mapped.madvise(
                mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, size + start % mmap.PAGESIZE
            )


@dataclass(frozen=True)
class StoredTrack(MappedFrames):
    frames: np.ndarray  # each row's frame number, rising
    times: np.ndarray  # a video's: the seconds of every decoded frame, with a face or not
    landmarks: np.ndarray  # a video's: each row's five points
    people: int
    unreadable: list[str]
    first_frame: int = 0  # a segment's, in its video

    @classmethod
    def of(cls, group: hdf5.TrackGroup) -> "StoredTrack":
        return cls(
            pixels=group.arrays["pixels"],
            frames=group.arrays["frames"],
            times=group.arrays["times"],
            landmarks=group.arrays["landmarks"],
            people=int(group.attributes["people"]),
            unreadable=json.loads(group.attributes["unreadable"]),
            first_frame=int(group.attributes.get("first_frame", 0)),
            offset=group.offsets["pixels"],
        )

    def problems(self, name: str, declared_frames: int) -> list[Problem]:
        """What ingestion found amiss with the track."""
        found = [
            Problem(Severity.LEFT_OUT, f"{name}/{picture}", "is not a readable picture.")
            for picture in self.unreadable
        ]
        if self.people > 1:
            what = f"shows {self.people} people; the one seen longest and largest is its subject."
            found.append(Problem(Severity.NOTE, name, what))
        if 0 < len(self.times) < 0.95 * declared_frames:
            what = (
                f"is cut short: {len(self.times)} of its {declared_frames} frames can be decoded."
            )
            found.append(Problem(Severity.NOTE, name, what))
        return found


def open_shards(paths: Iterable[Path]) -> dict[str, StoredTrack]:
    return {name: StoredTrack.of(group) for name, group in hdf5.read_tracks(paths).items()}


def gather(
    stored: Sequence[MappedFrames], track: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Copy clips into `out` (clips × n × size × size × RGB); clip i is `rows[i]` of `track[i]`."""
    clips = [(stored[at], clip) for at, clip in zip(track.tolist(), rows, strict=True)]
    # Left to page faults, a store larger than memory reads far more than it uses, in turn.
    for source, clip in clips:
        source.expect(clip)
    for (source, clip), target in zip(clips, out, strict=True):
        source.pixels.take(clip, axis=0, out=target, mode="clip")  # "raise" would copy twice


def staged(path: Path, folder: Path | None) -> Path:
    """A copy of a store file on a node's own disk. It is named by its key, so runs share it."""
    if folder is None:
        return path
    copy = folder / f"mood-{os.getuid()}" / f"{path.parent.name}-{path.name}"
    if not copy.exists() or hdf5.is_damaged(copy):
        files.copy(path, copy)
    return copy
