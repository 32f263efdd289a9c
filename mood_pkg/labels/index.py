"""The clip index: all that a training needs to know of the corpus, in one file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import Track
from mood_pkg.errors import UserError
from mood_pkg.labels.clips import Windows, timeline, true_delta, usable_frames, windows
from mood_pkg.store import hdf5
from mood_pkg.store.shards import StoredTrack, open_shards

SPLITS = ("train", "validation", "test")
_FACTS = ("name", "subject", "split", "mood")


def clips_of(track: Track, clips: Clips, fps: float | None) -> Windows:
    rated = None if track.valence is None else ~np.isnan(track.valence)
    line = timeline(track.frames, track.times, track.fps, fps)
    return windows(line, usable_frames(track.frames, track.faces, rated), clips)


def take_stored(track: Track, stored: StoredTrack) -> None:
    """Replace what a quick look suggested with what ingestion found."""
    track.faces = stored.frames
    if len(stored.times):
        track.times, track.source_frames = stored.times, len(stored.times)


def labels_key(tracks: list[Track]) -> str:
    """Changes just when the clips or their labels would."""
    rated = (np.zeros(0) if x.valence is None else np.isnan(x.valence) for x in tracks)
    return files.digest([[getattr(x, name) for name in _FACTS] for x in tracks], *rated)


def expressions_key(tracks: list[Track]) -> str:
    return files.digest(*(track.expressions for track in tracks))


def save_tracks(path: Path, tracks: list[Track]) -> None:
    with hdf5.writing(path) as file:
        facts = [
            {name: getattr(x, name) for name in (*_FACTS, "fps", "source_frames")} for x in tracks
        ]
        file["tracks"] = files.to_json(facts)
        for name in ("valence", "expressions"):
            arrays = [getattr(track, name) for track in tracks]
            file[f"{name}_rows"] = [-1 if array is None else len(array) for array in arrays]
            given = [array for array in arrays if array is not None]
            file[name] = np.concatenate(given) if given else np.zeros(0)


def load_tracks(path: Path) -> list[Track]:
    with hdf5.reading(path) as file:
        facts = json.loads(file["tracks"][()])
        tracks = [Track(path=Path(), where="", recording="", **fact) for fact in facts]
        for name in ("valence", "expressions"):
            lengths = file[f"{name}_rows"][:]
            arrays = np.split(file[name][:], np.cumsum(lengths.clip(0))[:-1])
            for track, length, array in zip(tracks, lengths, arrays, strict=True):
                setattr(track, name, None if length < 0 else array)
    return tracks


@dataclass(frozen=True)
class Index:
    """Lists have an entry for each track, and arrays one for each clip."""

    shards: list[Path]
    names: list[str]
    subjects: list[str]
    track: np.ndarray
    start: np.ndarray
    rows: np.ndarray  # clips × n, into the track's stored frames
    mood: np.ndarray
    split: np.ndarray  # a place in SPLITS
    true_delta: np.ndarray

    def save(self, path: Path) -> None:
        with hdf5.writing(path) as file:
            for name, value in vars(self).items():
                file[name] = files.to_json(value) if isinstance(value, list) else value

    @classmethod
    def load(cls, path: Path) -> "Index":
        with hdf5.reading(path) as file:
            raw = {name: dataset[()] for name, dataset in file.items()}
        values: dict[str, Any] = {
            k: json.loads(v) if isinstance(v, bytes) else v for k, v in raw.items()
        }
        values["shards"] = list(map(Path, values["shards"]))
        return cls(**values)


def write_index(
    out: Path,
    labels: Path,
    shards: list[Path],
    clips: Clips,
    fps: float | None,
    only_true_delta: bool,
) -> None:
    tracks, stored = load_tracks(labels), open_shards(shards)
    columns = []
    for place, track in enumerate(tracks):
        take_stored(track, stored[track.name])
        found = clips_of(track, clips, fps)
        delta = true_delta(track.expressions if only_true_delta else None, found.frames)
        keep = delta >= 0 if only_true_delta else slice(None)
        rows = np.searchsorted(stored[track.name].frames, found.frames[keep]).astype(np.int32)
        same = np.ones(len(rows), np.int8)
        split = SPLITS.index(str(track.split))
        mood = np.int8(track.mood or 0)
        columns.append(
            (
                same * np.int32(place),
                found.starts[keep],
                rows,
                same * mood,
                same * split,
                delta[keep],
            )
        )
    arrays = [np.concatenate(column) for column in zip(*columns, strict=True)]
    index = Index(shards, [x.name for x in tracks], [x.subject for x in tracks], *arrays)
    if lack := shortage(index.split, index.mood):
        raise UserError(
            f"{clips.name}: {lack} once frames without a face are dropped. "
            "Run `mood inspect` on the study to see which tracks lack faces."
        )
    index.save(out)


def shortage(split: np.ndarray, mood: np.ndarray) -> str | None:
    """Why these clips cannot train and score a model, if they cannot."""
    if empty := [name for at, name in enumerate(SPLITS) if not (split == at).any()]:
        return f"no clips in the {' or '.join(empty)} split"
    if np.ptp(mood[split == 0]) == 0:
        return "all training clips have one mood"
    return None
