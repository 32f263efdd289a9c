"""One pass of an encoder over the frames of a shard that clips need. Each is encoded only once."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Clips, Template
from mood_pkg.corpora.tracks import Source
from mood_pkg.labels.clips import timeline, whole_clip
from mood_pkg.models.published import own_size
from mood_pkg.store import hdf5
from mood_pkg.store.features import read_vectors
from mood_pkg.store.shards import StoredTrack, open_shards
from mood_pkg.training.device import Compute, choose

_COPIED_AT_ONCE = 256

Vectors = tuple[np.ndarray, np.ndarray]  # a track's encoded rows, and their vectors


def needed_rows(
    stored: StoredTrack,
    settings: list[Clips],
    rate: float | None,
    fps: float | None,
    *,
    only_ends: bool,
) -> np.ndarray:
    """The rows that clips sample. Ratings are ignored, so that an edit encodes nothing anew."""
    if not len(stored.frames):
        return np.zeros(0, int)
    frames = int(stored.frames[-1]) + 1
    row_of = np.full(frames, -1)
    row_of[stored.frames] = np.arange(len(stored.frames))
    line = row_of[timeline(frames, stored.times, rate, fps)]
    needed = np.zeros(len(stored.frames), bool)
    for clips in settings:
        if clips.whole:
            rows = row_of[whole_clip(stored.frames, clips.n).frames]
        else:
            starts = np.arange(0, len(line) - clips.offsets[-1], clips.s)
            rows = line[starts[:, None] + np.array(clips.offsets)]
        rows = rows[:, [0, -1]] if only_ends else rows
        needed[rows[(rows >= 0).all(1)]] = True
    return np.flatnonzero(needed)


def in_batches(images: Iterable[np.ndarray], compute: Compute) -> Iterator[np.ndarray]:
    images = iter(images)
    for first in images:
        # On a CPU, a batch is as many pixels as stay in the cache.
        size = 128 if compute.device.type == "cuda" else max(1, 2**18 // len(first) ** 2)
        yield np.stack([first, *itertools.islice(images, size - 1)])


@dataclass(frozen=True)
class FramePass:
    """The encoder sees each face at its own size, aligned again from the corpus."""

    shard: Path
    sources: list[Source]
    rates: list[float | None]
    fps: float | None
    template: Template
    settings: list[Clips]
    earlier: list[Path]  # stores of the same encoder and shard, whose vectors are copied

    def _start_track(
        self, group: h5py.Group, rows: np.ndarray, example: np.ndarray, known: list[Vectors]
    ) -> np.ndarray:
        """Copy what is `known` of these rows. Gives the places of those that are left to encode."""
        group["rows"], is_new = rows, np.ones(len(rows), bool)
        vectors = group.create_dataset("vectors", (len(rows), *example.shape), example.dtype)
        for old_rows, old_vectors in known:
            _, here, there = np.intersect1d(rows, old_rows, return_indices=True)
            is_new[here] = False
            for start in range(0, len(here), _COPIED_AT_ONCE):
                part = slice(start, start + _COPIED_AT_ONCE)
                vectors[here[part]] = old_vectors[there[part]]
        group.attrs["embedded"] = is_new.sum()
        return np.flatnonzero(is_new)

    def write(
        self,
        out: Path,
        encode: Callable[[np.ndarray], np.ndarray],
        size: int,
        compute: Compute,
        *,
        only_ends: bool,
    ) -> None:
        from mood_pkg.store.ingest import by_file, reread  # the rest of training runs without PyAV

        stored = open_shards([self.shard])
        rates = {x.name: rate for x, rate in zip(self.sources, self.rates, strict=True)}
        known = [read_vectors([path]) for path in self.earlier]
        example = encode(np.zeros((1, size, size, 3), np.uint8))[0]
        with hdf5.writing(out) as file:
            file.attrs["settings"] = files.to_json(self.settings)
            for parts in by_file(self.sources):
                stores, places, frames, landmarks = [], [], [], []
                for name in (source.name for source in parts):
                    track, group = stored[name], hdf5.add_track(file, name)
                    rows = needed_rows(
                        track, self.settings, rates[name], self.fps, only_ends=only_ends
                    )
                    new = self._start_track(group, rows, example, [x[name] for x in known])
                    stores += [group["vectors"]] * len(new)
                    places += new.tolist()
                    frames.append(track.frames[rows[new]] + track.first_frame)
                    landmarks.append(
                        track.landmarks[rows[new]]
                        if len(track.landmarks)
                        else np.zeros((len(new), 5, 2))
                    )
                in_time = np.argsort(np.concatenate(frames), kind="stable")
                wanted = np.concatenate(frames)[in_time], np.concatenate(landmarks)[in_time]
                images = reread(parts[0], *wanted, self.template, size)
                vectors = (x for batch in in_batches(images, compute) for x in encode(batch))
                for at, vector in zip(in_time, vectors, strict=True):
                    stores[at][places[at]] = vector


def write_crops(out: Path, frames: FramePass, size: int | None, backbone: Path | None) -> None:
    """The faces themselves, for a pretrained backbone that learns: at `size`, or else its own."""
    if size is None:
        assert backbone
        size = own_size(backbone)
    frames.write(out, lambda faces: faces, size, choose("cpu", "fp32"), only_ends=False)
