"""Reading shards. A shard has a group for each track, with its frames in one contiguous block."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mood_pkg.store import hdf5


@dataclass(frozen=True)
class StoredTrack:
    pixels: np.ndarray  # uint8, rows × size × size × RGB, mapped
    frames: np.ndarray  # each row's frame number, rising
    times: np.ndarray  # a video's: the seconds of every decoded frame, with a face or not
    landmarks: np.ndarray  # a video's: each row's five points
    people: int
    unreadable: list[str]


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
                )
    return tracks


def gather(pixels: list[np.ndarray], tracks: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy clips into `out` (clips × n × size × size × RGB); clip i is `rows[i]` of `tracks[i]`."""
    for track, clip, target in zip(tracks.tolist(), rows, out, strict=True):
        pixels[track].take(clip, axis=0, out=target, mode="clip")  # "raise" would copy twice
