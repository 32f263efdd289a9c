"""Writing shards, in memory that does not grow with a video's length."""

import json
import logging
import os
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import cv2
import h5py
import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Template
from mood_pkg.corpora.tracks import Source
from mood_pkg.errors import UserError
from mood_pkg.media.crops import list_crops
from mood_pkg.media.detector import Detector
from mood_pkg.media.images import align, read_image, resize
from mood_pkg.media.tracking import Person, Sighting, Tracker
from mood_pkg.media.video import read_video
from mood_pkg.store import hdf5
from mood_pkg.store.shards import StoredTrack

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
_BLOCK = 256  # frames held at a time


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on the job's threads, a block at a time; decoders release the interpreter's lock."""
    threads = int(os.environ.get("OMP_NUM_THREADS", 1))
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), _BLOCK * threads):
            parts = (items[at : at + _BLOCK] for at in range(start, start + _BLOCK * threads, _BLOCK))
            for done in pool.map(lambda part: list(map(work, part)), parts):
                yield from done


@dataclass
class Spool:
    """Crops on disk, until it is known how many there are and whose."""

    file: IO[bytes]
    size: int
    frames: "array[int]" = field(default_factory=lambda: array("i"))
    trails: "array[int]" = field(default_factory=lambda: array("i"))
    landmarks: "array[float]" = field(default_factory=lambda: array("f"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    unreadable: list[str] = field(default_factory=list)

    def add(self, frame: int, crop: np.ndarray, trail: int = 0) -> None:
        self.file.write(resize(crop, self.size).data)
        self.frames.append(frame)
        self.trails.append(trail)

    def add_sightings(self, sightings: Iterable[Sighting]) -> None:
        for sighting in sightings:
            self.add(sighting.frame, sighting.crop, sighting.trail.id)
            self.landmarks.extend(sighting.face.landmarks.ravel())

    def store(self, group: h5py.Group, name: str, trails: Sequence[int], people: int) -> int:
        frames = np.asarray(self.frames)
        rows = np.flatnonzero(np.isin(self.trails, trails))
        rows = rows[np.argsort(frames[rows])]
        pixels = group.create_dataset("pixels", (len(rows), self.size, self.size, 3), np.uint8)
        block = np.empty((_BLOCK, *pixels.shape[1:]), np.uint8)
        self.file.flush()
        for start in range(0, len(rows), _BLOCK):
            part = rows[start : start + _BLOCK].tolist()
            for row, target in zip(part, block, strict=False):
                os.preadv(self.file.fileno(), [target.data], row * target.nbytes)
            pixels[start : start + len(part)] = block[: len(part)]
        landmarks = np.asarray(self.landmarks).reshape(-1, 5, 2)
        group["landmarks"] = landmarks[rows] if len(landmarks) else landmarks
        group["frames"], group["times"] = frames[rows], np.asarray(self.times)
        texts = {"name": json.dumps(name), "unreadable": json.dumps(self.unreadable)}
        group.attrs.update(texts, people=people)
        return len(rows)


def spool_video(
    frames: Iterable[tuple[float, np.ndarray | None]], spool: Spool, tracker: Tracker
) -> list[Person]:
    """Follow everyone through a video; the people come back with the most present first."""
    for number, (time, rgb) in enumerate(frames):
        spool.times.append(time)
        if rgb is not None:
            spool.add_sightings(tracker.see(number, rgb))
    spool.add_sightings(tracker.finish())
    return tracker.people()


def _read_resized(folder: Path, size: int, name: str) -> np.ndarray | None:
    image = read_image(f"{folder}/{name}")
    return None if image is None else resize(image, size)


def _check_unchanged(source: Source, fingerprint: str) -> None:
    if fingerprint != source.fingerprint:
        raise UserError(f"{source.path} changed while the study ran. Run the same command again.")


def write_shard(
    out: Path, sources: list[Source], size: int, template: Template, face_model: Path | None
) -> None:
    cv2.setNumThreads(int(os.environ.get("OMP_NUM_THREADS", 1)))
    detector = Detector(face_model) if face_model else None
    with hdf5.writing(out) as file:
        for place, source in enumerate(sources):
            with tempfile.TemporaryFile(dir=out.parent, buffering=2**20) as scratch:
                spool, trails, people = Spool(scratch, size), (0,), 1
                if source.kind == "video":
                    assert detector is not None
                    _check_unchanged(source, files.digest(files.stamp(source.path)))
                    found = spool_video(read_video(source.path), spool, Tracker(detector, template))
                    trails, people = (found[0].trails if found else ()), len(found)  # type: ignore[assignment]
                else:
                    crops = list_crops(source.path)
                    _check_unchanged(source, crops.fingerprint)
                    images = in_threads(partial(_read_resized, source.path, size), crops.names)
                    for frame, name, image in zip(crops.frames, crops.names, images, strict=True):
                        if image is None:
                            spool.unreadable.append(name)
                        else:
                            spool.add(frame, image)
                rows = spool.store(file.create_group(str(place)), source.name, trails, people)
            log.info("%s: %d faces", source.name, rows)


def reread(
    source: Source, stored: StoredTrack, rows: np.ndarray, template: Template, size: int
) -> Iterator[np.ndarray]:
    """These rows of a stored track at another size, from the source, with no new search."""
    wanted = stored.frames[rows]
    if source.kind == "crops":
        crops = list_crops(source.path)
        _check_unchanged(source, crops.fingerprint)
        names = [crops.names[at] for at in np.searchsorted(crops.frames, wanted)]
        for image in in_threads(partial(_read_resized, source.path, size), names):
            assert image is not None, "it was read for the shard, and has not changed"
            yield image
    elif len(rows):
        _check_unchanged(source, files.digest(files.stamp(source.path)))
        row_of = dict(zip(wanted.tolist(), rows.tolist(), strict=True))
        for number, (_, rgb) in enumerate(read_video(source.path)):
            if number in row_of and rgb is not None:
                yield resize(align(rgb, stored.landmarks[row_of[number]], template), size)
