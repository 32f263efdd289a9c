"""Frozen encoders' features in their stores, and pooling them over a clip.

A face store has a vector for each frame that some clip samples. A voice store has, for each
`BIN_SECONDS` from a video's first frame, the mean and the standard deviation of the encoder's
states. A clip's features are the mean and the standard deviation over its frames, or its time.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from mood_pkg.store import hdf5

BIN_SECONDS = 0.2
_FRAMES_AT_ONCE = 4096


def pool_faces(vectors: np.ndarray) -> np.ndarray:
    """Clips × frames × features, to clips × twice the features."""
    vectors = vectors.astype(np.float32)
    return np.hstack([vectors.mean(1), vectors.std(1)])


def pool_voice(bins: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Bins × 2 × features, and each clip's start and end. A clip without sound gets NaN."""
    pooled = np.full((len(seconds), 2, bins.shape[2]), np.nan, np.float32)
    for out, (start, end) in zip(pooled, seconds / BIN_SECONDS, strict=True):
        own = bins[int(start) : int(min(end, len(bins))) + 1]
        if len(own):
            mean = own[:, 0].mean(0, dtype=np.float64)
            square = np.einsum("bkf,bkf->f", own, own, dtype=np.float64) / len(own)
            out[:] = mean, np.sqrt((square - mean**2).clip(0))
    return pooled.reshape(len(seconds), -1)


def read_vectors(paths: Iterable[Path]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each track, the rows of its shard that are encoded, and their vectors."""
    tracks = hdf5.read_tracks(paths)
    return {name: (x.arrays["rows"], x.arrays["vectors"]) for name, x in tracks.items()}


def places_of(rows: np.ndarray, encoded_rows: np.ndarray) -> np.ndarray:
    places = np.searchsorted(encoded_rows, rows)
    assert (encoded_rows[places] == rows).all(), "needed_rows covers every clip"
    return places


class ClipFeatures:
    """Clip i is `rows[i]` and `seconds[i]` of the track named `tracks[track[i]]`."""

    def __init__(
        self,
        stores: Mapping[str, list[Path]],
        tracks: list[str],
        track: np.ndarray,
        rows: np.ndarray,
        seconds: np.ndarray,
    ) -> None:
        self.names = tuple(stores)
        self._track, self._rows, self._seconds = track, rows, seconds
        self._stored = {}
        for name, paths in stores.items():
            groups = hdf5.read_tracks(paths)
            self._stored[name] = [groups[x].arrays for x in tracks]
        self._centres: dict[str, np.ndarray] = {}

    def _of_track(self, name: str, track: int, ids: np.ndarray) -> np.ndarray:
        stored = self._stored[name][track]
        if name == "voice":
            return pool_voice(stored["bins"], self._seconds[ids])
        if self._rows[ids[0], 0] < 0:
            return np.full((len(ids), 2 * stored["vectors"].shape[1]), np.nan, np.float32)
        return pool_faces(stored["vectors"][places_of(self._rows[ids], stored["rows"])])

    def _by_track(self, ids: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for own in np.split(ids, np.flatnonzero(np.diff(self._track[ids])) + 1):
            size = max(1, _FRAMES_AT_ONCE // self._rows.shape[1])
            for start in range(0, len(own), size):
                yield int(self._track[own[0]]), own[start : start + size]

    def pooled(self, name: str, ids: np.ndarray) -> np.ndarray:
        """Clips × features, with NaN for a clip that lacks this input."""
        parts = []
        for track, own in self._by_track(ids):
            parts.append(self._of_track(name, track, own))
            if name in self._centres:
                parts[-1] -= self._centres[name][track]
        return np.concatenate(parts)

    def centre(self, person: np.ndarray) -> None:
        """From now on, subtract from each track the mean of all the tracks of its `person`."""
        for name in self.names:
            sums: dict[int, np.ndarray] = {}
            clips: Counter[int] = Counter()
            for track, own in self._by_track(np.arange(len(self._track))):
                features = self._of_track(name, track, own)
                sums[track] = sums.get(track, 0) + np.nansum(features, 0)
                clips[track] += int((~np.isnan(features[:, 0])).sum())
            centres = np.zeros((person.max() + 1, features.shape[1]), np.float32)
            tracks = [track for track, count in clips.items() if count]
            counts = np.bincount(person[tracks])
            for track in tracks:
                centres[person[track]] += sums[track] / clips[track] / counts[person[track]]
            self._centres[name] = centres[person]

    def lacking(self, name: str) -> int:
        """How many of the tracks with clips lack this input."""
        tracks, firsts = np.unique(self._track, return_index=True)
        if name == "face":
            return int((self._rows[firsts, 0] < 0).sum())
        return sum(not len(self._stored[name][track]["bins"]) for track in tracks)
