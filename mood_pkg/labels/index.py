"""The clip index: all that a training needs to know of the corpus, in one file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import Track
from mood_pkg.digests import digest
from mood_pkg.errors import UserError
from mood_pkg.labels.clips import Windows, timeline, true_delta, usable_frames, whole_clip, windows
from mood_pkg.labels.splits import group_names
from mood_pkg.store import hdf5
from mood_pkg.store.shards import StoredTrack, open_shards

SPLITS = ("train", "validation", "test")
BY_TIME, OWN_VALIDATION = "by time", "own validation"  # the kinds of split that are not drawn
_FACTS = ("name", "subject", "recording", "split", "mood", "fps", "source_frames", "uses_voice")
_PER_FRAME = ("valence", "expressions")


def clips_of(
    track: Track, clips: Clips, fps: float | None, offsets: Sequence[int] | None = None
) -> Windows:
    """Clips that show the face; if there are none and the track is heard, clips of its sound."""

    def showing(faces: np.ndarray | None) -> Windows:
        if clips.whole:
            return whole_clip(np.arange(track.source_frames) if faces is None else faces, clips.n)
        rated = None if track.valence is None else ~np.isnan(track.valence)
        line = timeline(track.frames, track.times, track.fps, fps)
        return windows(line, usable_frames(track.frames, faces, rated), clips, offsets)

    found = showing(track.faces)
    if track.uses_voice and not len(found.starts):
        return replace(showing(None), show_face=False)
    return found


def seconds_of(found: Windows, clips: Clips, times: np.ndarray | None) -> np.ndarray:
    """Clips × 2: the times of their first and last frames, or all time for a whole recording."""
    if clips.whole or times is None:
        return np.tile([0, np.inf], (len(found.starts), 1))
    return times.take(found.frames[:, [0, -1]], mode="clip")


def take_stored(track: Track, stored: StoredTrack) -> None:
    """Replace what a quick look suggested with what ingestion found."""
    track.faces = stored.frames
    if len(stored.times):
        track.times, track.source_frames = stored.times, len(stored.times)


def _facts(tracks: list[Track]) -> list[dict[str, Any]]:
    return [{name: getattr(track, name) for name in _FACTS} for track in tracks]


def labels_key(tracks: list[Track]) -> str:
    """A digest of all that `save_tracks` writes."""
    return digest(_facts(tracks), *(getattr(x, name) for x in tracks for name in _PER_FRAME))


def save_tracks(path: Path, tracks: list[Track]) -> None:
    with hdf5.writing(path) as file:
        file["tracks"] = files.to_json(_facts(tracks))
        for name in _PER_FRAME:
            arrays = [getattr(track, name) for track in tracks]
            file[f"{name}_rows"] = [-1 if array is None else len(array) for array in arrays]
            given = [array for array in arrays if array is not None]
            file[name] = np.concatenate(given) if given else np.zeros(0)


def load_tracks(path: Path) -> list[Track]:
    with hdf5.reading(path) as file:
        facts = json.loads(file["tracks"][()])
        tracks = [Track(path=Path(), where="", **fact) for fact in facts]
        for name in _PER_FRAME:
            lengths = file[f"{name}_rows"][:]
            arrays = np.split(file[name][:], np.cumsum(lengths.clip(0))[:-1])
            for track, length, array in zip(tracks, lengths, arrays, strict=True):
                setattr(track, name, None if length < 0 else array)
    return tracks


@dataclass(frozen=True)
class Index:
    """`names`, `subjects` and `groups` have an entry a track, and the arrays one a clip."""

    shards: list[Path]
    classes: list[str]
    names: list[str]
    subjects: list[str]
    groups: list[
        str
    ]  # which are never split up: subjects who share recordings; by time, recordings
    track: np.ndarray
    start: np.ndarray
    rows: np.ndarray  # clips × n, into the track's stored frames; -1 without a face
    seconds: np.ndarray  # clips × 2: when each begins and ends, in a video
    mood: np.ndarray  # a place in `classes`; without any, a number
    split: np.ndarray  # a place in SPLITS
    true_delta: np.ndarray
    by_time: bool = False  # the test subjects' earlier recordings are learnt from
    own_validation: bool = False  # the corpus names the validation subjects, so none is learnt from

    def ids(self, split: str) -> np.ndarray:
        """The clips of one split."""
        return np.flatnonzero(self.split == SPLITS.index(split))

    def outside_test(self) -> np.ndarray:
        return np.flatnonzero(self.split != SPLITS.index("test"))

    def first_clips(self, ids: np.ndarray) -> np.ndarray:
        """Of these clips, one for each track."""
        return ids[np.unique(self.track[ids], return_index=True)[1]]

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
    classes: list[str],
    clips: Clips,
    fps: float | None,
    only_true_delta: bool,
    split_kind: str | None = None,
) -> None:
    tracks, stored = load_tracks(labels), open_shards(shards)
    starts, rows, seconds, deltas = [], [], [], []
    for track in tracks:
        take_stored(track, stored[track.name])
        found = clips_of(track, clips, fps)
        delta = true_delta(track.expressions, found.frames)
        keep = delta >= 0 if only_true_delta else slice(None)
        starts.append(found.starts[keep])
        places = np.searchsorted(stored[track.name].frames, found.frames[keep]).astype(np.int32)
        rows.append(places if found.show_face else np.full_like(places, -1))
        seconds.append(seconds_of(found, clips, track.times)[keep])
        deltas.append(delta[keep])
    owner = np.repeat(np.arange(len(tracks), dtype=np.int32), list(map(len, starts)))
    index = Index(
        shards=shards,
        classes=list(classes),
        names=[track.name for track in tracks],
        subjects=[track.subject for track in tracks],
        groups=[x.recording for x in tracks] if split_kind == BY_TIME else group_names(tracks),
        track=owner,
        start=np.concatenate(starts),
        rows=np.concatenate(rows),
        seconds=np.concatenate(seconds),
        mood=np.array([track.mood for track in tracks], np.int16 if classes else float)[owner],
        split=np.array([SPLITS.index(str(track.split)) for track in tracks], np.int8)[owner],
        true_delta=np.concatenate(deltas),
        by_time=split_kind == BY_TIME,
        own_validation=split_kind == OWN_VALIDATION,
    )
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
    if np.ptp(mood[split == SPLITS.index("train")]) == 0:
        return "all training clips have one label"
    return None
