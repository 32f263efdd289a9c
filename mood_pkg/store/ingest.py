"""Writing shards, in memory that does not grow with a video's length."""

import json
import logging
import os
import tempfile
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TypeVar, cast

import h5py
import numpy as np

from mood_pkg import digests
from mood_pkg.config.settings import CROP_SIZE, Template
from mood_pkg.corpora.contents import check_unchanged
from mood_pkg.corpora.tracks import Source
from mood_pkg.media.crops import list_crops
from mood_pkg.media.detector import Detector
from mood_pkg.media.images import align, grey_face, job_threads, read_image, resize
from mood_pkg.media.tracking import Sighting, Tracker
from mood_pkg.media.video import Frame, Sound, read_video
from mood_pkg.store import hdf5
from mood_pkg.store.shards import StoredTrack

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
_BLOCK = 256  # frames held at a time


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on the job's threads, a block at a time; decoders release the interpreter's lock."""
    threads = job_threads()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), _BLOCK * threads):
            parts = (
                items[at : at + _BLOCK] for at in range(start, start + _BLOCK * threads, _BLOCK)
            )
            for done in pool.map(lambda part: list(map(work, part)), parts):
                yield from done


@dataclass
class Spool:
    """Crops on disk, until it is known how many there are and whose."""

    file: IO[bytes]
    size: int
    grey: bool
    frames: "array[int]" = field(default_factory=lambda: array("i"))
    trails: "array[int]" = field(default_factory=lambda: array("i"))
    landmarks: "array[float]" = field(default_factory=lambda: array("f"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    unreadable: list[str] = field(default_factory=list)

    def add(self, frame: int, crop: np.ndarray, trail: int = 0) -> None:
        self.file.write((grey_face if self.grey else resize)(crop, self.size).data)
        self.frames.append(frame)
        self.trails.append(trail)

    def rows_of(self, trails: Sequence[int]) -> np.ndarray:
        """These trails' rows, in frame order."""
        rows = np.flatnonzero(np.isin(self.trails, trails))
        return rows[np.argsort(np.asarray(self.frames)[rows])]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """By reading, since a mapping would count towards the process's memory."""
        self.file.flush()
        out = np.empty((rows.size, self.size, self.size, 1 if self.grey else 3), np.uint8)
        for row, target in zip(rows.ravel().tolist(), out, strict=True):
            os.preadv(self.file.fileno(), [target.data], row * target.nbytes)
        return out.reshape(*rows.shape, *out.shape[1:])

    def store(self, group: h5py.Group, trails: Sequence[int], people: int) -> int:
        rows = self.rows_of(trails)
        pixels = group.create_dataset(
            "pixels", (len(rows), *self.read(rows[:0]).shape[1:]), np.uint8
        )
        for start in range(0, len(rows), _BLOCK):
            pixels[start : start + _BLOCK] = self.read(rows[start : start + _BLOCK])
        landmarks = np.asarray(self.landmarks).reshape(-1, 5, 2)
        group["landmarks"] = landmarks[rows] if len(landmarks) else landmarks
        group["frames"], group["times"] = np.asarray(self.frames)[rows], np.asarray(self.times)
        group.attrs.update(unreadable=json.dumps(self.unreadable), people=people)
        return len(rows)


def read_ahead(items: Iterable[T], depth: int = 4) -> Iterator[T]:
    """The same items, made in another thread, so that decoding runs beside the search for faces."""
    source, end = iter(items), object()
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, source, end) for _ in range(depth))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, source, end))
            yield cast(T, item)


def spool_sound(events: Iterable[Frame | Sound], file: IO[bytes], rate: int) -> Iterator[Frame]:
    """Write the sound where its time says, and pass the frames on."""
    for event in events:
        if isinstance(event, Frame):
            yield event
        else:
            start = round(event.time * rate)
            file.seek(2 * max(0, start))
            file.write(event.samples[max(0, -start) :].tobytes())


def follow(frames: Iterable[Frame], spool: Spool, tracker: Tracker) -> Iterator[Sighting]:
    """Spool every face of a video, and pass each on."""

    def sightings() -> Iterator[Sighting]:
        for number, frame in enumerate(frames):
            spool.times.append(frame.time)
            if frame.rgb is not None:
                yield from tracker.see(number, frame.rgb)
        yield from tracker.finish()

    for sighting in sightings():
        spool.add(sighting.frame, sighting.crop, sighting.trail.id)
        spool.landmarks.extend(sighting.face.landmarks.ravel())
        yield sighting


def follow_subject(
    frames: Iterable[Frame], spool: Spool, tracker: Tracker
) -> tuple[Sequence[int], int]:
    """The trails of the person seen longest and largest, and how many people there are."""
    deque(follow(frames, spool, tracker), maxlen=0)
    people = tracker.people()
    return people[0].trails if people else (), len(people)


@contextmanager
def spooling(folder: Path | None, size: int, *, grey: bool = False) -> Iterator[Spool]:
    with tempfile.TemporaryFile(dir=folder, buffering=2**20) as scratch:
        yield Spool(scratch, size, grey)


def _read_resized(folder: Path, size: int, name: str) -> np.ndarray | None:
    image = read_image(f"{folder}/{name}")
    return None if image is None else resize(image, size)


def _spool_crops(source: Source, spool: Spool) -> None:
    crops = list_crops(source.path)
    check_unchanged(source, crops.stamp)
    images = in_threads(partial(_read_resized, source.path, spool.size), crops.names)
    for frame, name, image in zip(crops.frames.tolist(), crops.names, images, strict=True):
        if image is None:
            spool.unreadable.append(name)
        else:
            spool.add(frame, image)


def write_shard(
    out: Path, sources: list[Source], size: int, template: Template, detector: Path | None
) -> None:
    finder = Detector(detector) if detector else None
    with hdf5.writing(out) as file:
        for source in sources:
            with spooling(out.parent, size) as spool:
                if source.kind == "video":
                    assert finder is not None
                    check_unchanged(source, digests.stamp(source.path))
                    frames = read_ahead(read_video(source.path))
                    trails, people = follow_subject(frames, spool, Tracker(finder, template, size))
                else:
                    _spool_crops(source, spool)
                    trails, people = (0,), 1
                rows = spool.store(hdf5.add_track(file, source.name), trails, people)
            log.info("%s: %d faces", source.name, rows)


def realign(
    video: Path, frames: np.ndarray, landmarks: np.ndarray, template: Template, size: int
) -> Iterator[np.ndarray]:
    """The face at each of these landmarks, in its frame. Frames may repeat, but never go back."""
    wanted = deque(zip(frames.tolist(), landmarks, strict=True))
    for number, frame in enumerate(read_video(video) if wanted else ()):
        while wanted and wanted[0][0] == number and frame.rgb is not None:
            # A small face is shrunk from the usual crop, as a shard's is.
            yield resize(
                align(frame.rgb, wanted.popleft()[1], template, max(size, CROP_SIZE)), size
            )
        if not wanted:
            break


def reread(
    source: Source, stored: StoredTrack, rows: np.ndarray, template: Template, size: int
) -> Iterator[np.ndarray]:
    """These rows of a stored track at another size, from the source, with no new search."""
    wanted = stored.frames[rows]
    if source.kind == "crops":
        crops = list_crops(source.path)
        check_unchanged(source, crops.stamp)
        names = [crops.names[at] for at in np.searchsorted(crops.frames, wanted)]
        for image in in_threads(partial(_read_resized, source.path, size), names):
            assert image is not None, "it was read for the shard, and has not changed"
            yield image
    elif len(rows):
        check_unchanged(source, digests.stamp(source.path))
        yield from realign(source.path, wanted, stored.landmarks[rows], template, size)
