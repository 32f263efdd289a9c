"""Reading shards. A shard has a group for each track, with its frames in one contiguous block."""

import json
import mmap
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mood_pkg import files
from mood_pkg.store import hdf5


@dataclass(frozen=True)
class StoredTrack:
    pixels: np.ndarray  # uint8, rows × size × size × RGB, mapped
    frames: np.ndarray  # each row's frame number, rising
    times: np.ndarray  # a video's: the seconds of every decoded frame, with a face or not
    landmarks: np.ndarray  # a video's: each row's five points
    people: int
    unreadable: list[str]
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


def open_shards(paths: Iterable[Path]) -> dict[str, StoredTrack]:
    tracks = {}
    for path in paths:
        with hdf5.reading(path) as file:
            mapped = hdf5.map_file(path)
            for group in file.values():
                arrays = {
                    name: hdf5.view(mapped, group[name])
                    for name in ("pixels", "frames", "times", "landmarks")
                }
                tracks[json.loads(group.attrs["name"])] = StoredTrack(
                    **arrays,
                    people=int(group.attrs["people"]),
                    unreadable=json.loads(group.attrs["unreadable"]),
                    offset=group["pixels"].id.get_offset() or 0,
                )
    return tracks


def gather(
    stored: Sequence[StoredTrack], track: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Copy clips into `out` (clips × n × size × size × RGB); clip i is `rows[i]` of `track[i]`."""
    clips = [(stored[at], clip) for at, clip in zip(track.tolist(), rows, strict=True)]
    # Left to page faults, a store larger than memory reads far more than it uses, in turn.
    for source, clip in clips:
        source.expect(clip)
    for (source, clip), target in zip(clips, out, strict=True):
        source.pixels.take(clip, axis=0, out=target, mode="clip")  # "raise" would copy twice


def staged(path: Path, folder: Path | None) -> Path:
    """A copy of a store file on a node's own disk. Its name is its key, so runs share it."""
    if folder is None:
        return path
    copy = folder / f"mood-{os.getuid()}" / path.name
    if not copy.exists() or hdf5.is_damaged(copy):
        files.copy(path, copy)
    return copy
