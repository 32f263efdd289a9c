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
from itertools import takewhile
from pathlib import Path
from typing import IO, TypeVar, cast

import h5py
import numpy as np

from mood_pkg import digests
from mood_pkg.config.settings import CROP_SIZE, Template
from mood_pkg.corpora.contents import check_unchanged
from mood_pkg.corpora.tracks import SEGMENT_SLACK, Segment, Source, segment_frames
from mood_pkg.media.crops import list_crops
from mood_pkg.media.detector import Detector
from mood_pkg.media.images import align, grey_face, job_threads, read_image, resize
from mood_pkg.media.tracking import Person, Sighting, Tracker
from mood_pkg.media.video import Frame, Sound, read_video
from mood_pkg.store import hdf5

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

    def store(self, group: h5py.Group, people: list[Person], segment: Segment | None = None) -> int:
        """The first person's faces. A `segment`'s are numbered and timed from its start."""
        rows = self.rows_of(people[0].trails if people else ())
        frames, times = np.asarray(self.frames), np.asarray(self.times)
        first = 0
        if segment:
            first, last = segment_frames(times, segment)
            rows = rows[(frames[rows] >= first) & (frames[rows] < last)]
            times = (times[first:last] - segment[0]).clip(0)
            group.attrs["first_frame"] = first
        pixels = group.create_dataset(
            "pixels", (len(rows), *self.read(rows[:0]).shape[1:]), np.uint8
        )
        for start in range(0, len(rows), _BLOCK):
            pixels[start : start + _BLOCK] = self.read(rows[start : start + _BLOCK])
        landmarks = np.asarray(self.landmarks).reshape(-1, 5, 2)
        group["landmarks"] = landmarks[rows] if len(landmarks) else landmarks
        group["frames"], group["times"] = frames[rows] - first, times
        group.attrs.update(unreadable=json.dumps(self.unreadable), people=len(people))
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


def follow_people(frames: Iterable[Frame], spool: Spool, tracker: Tracker) -> list[Person]:
    """Everybody in the frames, the one seen longest and largest first."""
    deque(follow(frames, spool, tracker), maxlen=0)
    return tracker.people()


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


def by_file(sources: Iterable[Source]) -> list[list[Source]]:
    """The segments of a video together, so that it is decoded only once."""
    together: dict[Path, list[Source]] = {}
    for source in sources:
        together.setdefault(source.path, []).append(source)
    return list(together.values())


def _within(frames: Iterable[Frame], sources: list[Source]) -> Iterator[Frame]:
    """The frames up to the last segment's end. Those in no segment only keep the clock."""
    segments = np.array([source.segment or (0, np.inf) for source in sources]) - SEGMENT_SLACK
    starts, ends = segments.T
    for frame in takewhile(lambda frame: frame.time < ends.max(), frames):
        is_wanted = ((starts <= frame.time) & (frame.time < ends)).any()
        yield frame if is_wanted else Frame(frame.time, None)


def _people_in(spool: Spool, people: list[Person], segment: Segment | None) -> list[Person]:
    """Those who are seen in the segment, the one seen longest and largest there first."""
    if segment is None:
        return people
    first, last = segment_frames(np.asarray(spool.times), segment)
    frames = np.asarray(spool.frames)
    rows = np.flatnonzero((frames >= first) & (frames < last))
    sizes = np.asarray(spool.landmarks).reshape(-1, 5, 2)[rows].std(1).sum(1)
    trails = np.asarray(spool.trails)[rows]
    presence = {person: sizes[np.isin(trails, person.trails)].sum() for person in people}
    return sorted(filter(presence.get, people), key=lambda person: -presence[person])


def write_shard(
    out: Path, sources: list[Source], size: int, template: Template, detector: Path | None
) -> None:
    finder = Detector(detector) if detector else None
    with hdf5.writing(out) as file:
        for parts in by_file(sources):
            whole = parts[0]
            with spooling(out.parent, size) as spool:
                if whole.kind == "video":
                    assert finder is not None
                    check_unchanged(whole, digests.stamp(whole.path))
                    frames = read_ahead(_within(read_video(whole.path), parts))
                    everybody = follow_people(frames, spool, Tracker(finder, template, size))
                else:
                    _spool_crops(whole, spool)
                    everybody = [Person(trails=(0,), frames=len(spool.frames), presence=0)]
                for source in parts:
                    people = _people_in(spool, everybody, source.segment)
                    rows = spool.store(hdf5.add_track(file, source.name), people, source.segment)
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
    source: Source, frames: np.ndarray, landmarks: np.ndarray, template: Template, size: int
) -> Iterator[np.ndarray]:
    """Stored faces at another size, with no new search. `frames` count in the whole source."""
    if source.kind == "crops":
        crops = list_crops(source.path)
        check_unchanged(source, crops.stamp)
        names = [crops.names[at] for at in np.searchsorted(crops.frames, frames)]
        for image in in_threads(partial(_read_resized, source.path, size), names):
            assert image is not None, "it was read for the shard, and has not changed"
            yield image
    elif len(frames):
        check_unchanged(source, digests.stamp(source.path))
        yield from realign(source.path, frames, landmarks, template, size)
