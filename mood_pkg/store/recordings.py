"""Shards of recordings: grey faces as in any shard, and each recording's sound beside them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mood_pkg import digests
from mood_pkg.config.settings import Template
from mood_pkg.corpora.contents import check_unchanged
from mood_pkg.corpora.timed import read_frame_times
from mood_pkg.corpora.tracks import TICK, Source
from mood_pkg.errors import InputError
from mood_pkg.media.detector import Detector
from mood_pkg.media.tracking import Person, Tracker
from mood_pkg.media.video import SAMPLE_RATE, Frame, Recording, read_sound
from mood_pkg.store import hdf5
from mood_pkg.store.ingest import Spool, follow_people, spool_sound, spooling
from mood_pkg.store.shards import StoredTrack

# A frame's sound is its own 40 ms and the 20 ms before.
WINDOW, LEAD = 2646, 882
_FRESH = 0.5  # seconds for which a face that was last seen may be trained on


@dataclass(frozen=True)
class RecordingSource:
    video: Source
    # The video's fingerprint covers both.
    sound: Path | None = field(compare=False)
    timing: Path | None = field(compare=False)


def sound_windows(samples: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The window of each frame that begins at one of these samples; silent beyond the ends."""
    windows = np.zeros((len(firsts), WINDOW), np.int16)
    for window, start in zip(windows, (firsts - LEAD).tolist(), strict=True):
        part = samples[max(0, start) : max(0, start + WINDOW)]
        window[max(0, -start) :][: len(part)] = part
    return windows


@dataclass(frozen=True)
class StoredRecording:
    """A recording as one face and one window of sound for every tick."""

    pixels: np.ndarray
    sound: np.ndarray
    rows: np.ndarray  # each tick's face: the last one seen
    fresh: np.ndarray  # whether that was seen lately

    def inputs(self, stream: str, ticks: np.ndarray) -> np.ndarray:
        if stream == "video":
            return self.pixels[self.rows[ticks], ..., 0]
        return sound_windows(self.sound, ticks * round(TICK * SAMPLE_RATE))


def open_recordings(paths: list[Path]) -> dict[str, StoredRecording]:
    recordings = {}
    for name, group in hdf5.read_tracks(paths).items():
        track = StoredTrack.of(group)
        # Containers round times to the millisecond, which must not make a frame late.
        ticks = np.arange(int(track.times[-1] / TICK + 0.05) + 2) * TICK + 0.002
        seen = track.times[track.frames]
        rows = (np.searchsorted(seen, ticks) - 1).clip(0)
        fresh = abs(ticks - seen[rows]) < _FRESH
        recordings[name] = StoredRecording(track.pixels, group.arrays["sound"], rows, fresh)
    return recordings


def _spool_whole(frames: Iterable[Frame], spool: Spool) -> list[Person]:
    for number, frame in enumerate(frames):
        spool.times.append(frame.time)
        if frame.rgb is not None:
            spool.add(number, frame.rgb)
    return [Person(trails=(0,), frames=len(spool.frames), presence=0)]


def _retime(spool: Spool, timing: Path) -> None:
    times = read_frame_times(timing)
    beyond = times[-1] + TICK * np.arange(1, len(spool.times) - len(times) + 1)
    np.asarray(spool.times)[:] = np.append(times, beyond)[: len(spool.times)]


def write_recordings(
    out: Path,
    sources: list[RecordingSource],
    size: int,
    template: Template,
    detector: Path | None,
) -> None:
    """Without a detector, each frame is taken to be an aligned face."""
    finder = Detector(detector) if detector else None
    with hdf5.writing(out) as file:
        for source in sources:
            video, group = source.video, hdf5.add_track(file, source.video.name)
            check_unchanged(video, digests.stamp(video.path, *video.companions))
            with spooling(out.parent, size, grey=True) as spool, spooling(out.parent, 0) as sound:
                frames = spool_sound(
                    Recording(video.path, sound=not source.sound), sound.file, SAMPLE_RATE
                )
                if finder:
                    people = follow_people(frames, spool, Tracker(finder, template, size))
                else:
                    people = _spool_whole(frames, spool)
                if source.sound:
                    list(spool_sound(read_sound(source.sound), sound.file, SAMPLE_RATE))
                if source.timing:
                    _retime(spool, source.timing)
                if not spool.store(group, people):
                    raise InputError(
                        video.path, "shows no face, which the valence study needs. Remove it."
                    )
                if (share := len(group["frames"]) / len(spool.times)) < 0.5:
                    what = (
                        f"shows its subject's face in only {share:.0%} of its frames. Cut or "
                        "remove it."
                    )
                    raise InputError(video.path, what)
                samples = group.create_dataset("sound", (sound.file.seek(0, 2) // 2,), np.int16)
                sound.file.seek(0)
                loudest = 0
                for start in range(0, len(samples), 2**20):
                    samples[start : start + 2**20] = block = np.frombuffer(
                        sound.file.read(2**21), np.int16
                    )
                    loudest = max(loudest, block.max())
                if not loudest:
                    what = "has no sound but silence, and the valence study needs it. Remove it."
                    raise InputError(source.sound or video.path, what)
