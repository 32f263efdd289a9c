"""How every HDF5 file of a study is opened."""

import json
import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mood_pkg.files import atomic, check_format

FORMAT = 1


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    # Through a Python file, a full disk is an OSError; HDF5's own driver can crash on it.
    with atomic(path) as partial, partial.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs["format"] = FORMAT
        yield file


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    # NFS and Lustre refuse HDF5's locks, and a file never changes once it has its name.
    with h5py.File(path, "r", locking=False) as file:
        check_format(path, file.attrs.get("format"), FORMAT)
        yield file


def is_damaged(path: Path) -> bool:
    """Whether the file is there, but cut short or not HDF5."""
    try:
        with reading(path):
            return False
    except OSError as error:
        return error.errno is None  # the system's errors, such as a lost mount, carry a number


def map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def view(mapped: mmap.mmap, dataset: h5py.Dataset) -> np.ndarray:
    """A contiguous dataset as an array on the mapped file, which outlives HDF5's handle."""
    return np.ndarray(dataset.shape, dataset.dtype, mapped, dataset.id.get_offset() or 0)


@dataclass(frozen=True)
class TrackGroup:
    """What a store holds of one track."""

    arrays: dict[str, np.ndarray]  # mapped, so only what is used is read
    attributes: dict[str, Any]
    offsets: dict[str, int]  # of each array, in its file


def add_track(file: h5py.File, name: str) -> h5py.Group:
    """A new group for a track. It is numbered, since HDF5 would read a name's slash as a path."""
    group = file.create_group(str(len(file)))
    group.attrs["name"] = json.dumps(name)
    return group


def read_tracks(paths: Iterable[Path]) -> dict[str, TrackGroup]:
    """The tracks of any store by name: frames, sound, embeddings or features."""
    tracks = {}
    for path in paths:
        with reading(path) as file:
            mapped = map_file(path)
            for group in file.values():
                datasets = dict(group)
                tracks[json.loads(group.attrs["name"])] = TrackGroup(
                    arrays={name: view(mapped, x) for name, x in datasets.items()},
                    attributes=dict(group.attrs),
                    offsets={name: x.id.get_offset() or 0 for name, x in datasets.items()},
                )
    return tracks
