"""Following faces from frame to frame, and telling which sightings are one person."""

from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from mood_pkg.config.settings import CROP_SIZE, Template
from mood_pkg.media.detector import SURE, Detector, Face
from mood_pkg.media.images import align, resize

SCAN_EVERY = 12  # frames; a face found by a scan is then followed back through them
# YuNet knows faces of 10 to 300 px, so near and far ones need scans of their own. The finest costs
# more than all else, so while somebody is followed it runs only now and then.
_SCAN_SIDES, _FINE_SIDE, _FINE_EVERY = (320, 640), 1280, 8 * SCAN_EVERY
_SAME_PLACE, _WITHIN_REACH = 0.4, 0.9  # in face sizes
_MIN_FRAMES = 3  # a face seen for less is a false alarm
_DIRECTIONS = np.stack([f(np.arange(8) * np.pi / 4) for f in (np.cos, np.sin)]).astype(np.float32)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-9)


@dataclass(frozen=True)
class Look:
    """A crop's edges and colours: enough to tell people apart within one recording."""

    shape: np.ndarray
    colour: np.ndarray

    @classmethod
    def of(cls, crop: np.ndarray) -> "Look":
        small = cv2.cvtColor(resize(crop, 56), cv2.COLOR_RGB2YCrCb)
        grey = small[..., 0]
        slope = np.dstack([cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)])
        along = np.maximum(slope.reshape(-1, 2) @ _DIRECTIONS, 0).reshape(56, 56, 8)
        shape = np.sqrt(resize(along * along, 7)).ravel() ** 0.5
        colour = cv2.calcHist([small], [0, 1, 2], None, [8, 16, 16], [0, 256, 64, 192, 64, 192])
        return cls(_unit(shape - shape.mean()), _unit(np.sqrt(colour.ravel())))

    def __add__(self, other: "Look") -> "Look":
        return Look(self.shape + other.shape, self.colour + other.colour)

    def likeness(self, other: "Look") -> tuple[float, float]:
        return (
            float(_unit(self.shape) @ _unit(other.shape)),
            float(_unit(self.colour) @ _unit(other.colour)),
        )

    def continues(self, before: "Look") -> bool:
        """A hand changes only the edges, and a flash only the colours; a cut changes both."""
        shape, colour = self.likeness(before)
        return shape > 0.88 or (shape > 0.65 and colour > 0.96)

    def match(self, other: "Look") -> float:
        """How alike two mean looks are; 0 if they are not one person's."""
        shape, colour = self.likeness(other)
        return shape if shape > 0.9 or (shape > 0.83 and colour > 0.95) else 0


@dataclass(eq=False)
class Trail:
    """An unbroken stretch of one face."""

    id: int
    total: Look
    frames: "array[int]" = field(default_factory=lambda: array("i"))
    presence: float = 0  # face size, summed over the frames


@dataclass(frozen=True)
class Sighting:
    trail: Trail
    frame: int
    face: Face
    crop: np.ndarray
    look: Look


@dataclass(frozen=True)
class Person:
    trails: tuple[int, ...]
    frames: int
    presence: float


class Tracker:
    """Give `see` every frame in order, then call `finish`. Sightings may come out of order."""

    def __init__(
        self,
        detector: Detector,
        template: Template,
        size: int = CROP_SIZE,
        *,
        look_back: bool = True,
    ) -> None:
        self._detector = detector
        self._align = partial(align, template=template, size=max(size, CROP_SIZE))
        self._recent: deque[tuple[int, np.ndarray, list[Face]]] = deque(
            maxlen=SCAN_EVERY if look_back else 1
        )
        self._latest: list[Sighting] = []
        self._trails: list[Trail] = []
        self._scanned, self._scanned_finely = -SCAN_EVERY, -_FINE_EVERY

    def see(self, frame: int, rgb: np.ndarray) -> Iterator[Sighting]:
        taken: list[Face] = []
        self._recent.append((frame, rgb, taken))
        followed = []
        for last in sorted(self._latest, key=lambda sighting: -sighting.frame):
            if now := self._follow(last, frame, rgb, taken):
                yield now
            if now or frame - last.frame < SCAN_EVERY:
                followed.append(now or last)
        self._latest = followed
        if frame - self._scanned >= SCAN_EVERY:
            yield from self._scan()

    def finish(self) -> Iterator[Sighting]:
        if self._recent and self._recent[-1][0] > self._scanned:
            yield from self._scan()

    def _scan(self) -> Iterator[Sighting]:
        frame, rgb, taken = self._recent[-1]
        self._scanned = frame
        wanted = _SCAN_SIDES
        if not self._latest or frame - self._scanned_finely >= _FINE_EVERY:
            wanted, self._scanned_finely = (_SCAN_SIDES[0], _FINE_SIDE), frame
        sides = sorted({min(side, max(rgb.shape)) for side in wanted})
        for rough in (face for side in sides for face in self._detector.scan(rgb, side)):
            if rough.score < SURE or _is_taken(rough, taken):
                continue
            # Landmarks always come from a region, so that crops do not jump at each scan.
            face = self._detector.near(rgb, rough)
            face = face if face and face.distance(rough) < _SAME_PLACE else rough
            crop = self._align(rgb, face.landmarks)
            look = Look.of(crop)
            self._trails.append(Trail(len(self._trails), look))
            last = _note(Sighting(self._trails[-1], frame, face, crop, look), taken)
            self._latest.append(last)
            yield last
            for earlier in reversed(list(self._recent)[:-1]):
                if before := self._follow(last, *earlier):
                    yield (last := before)

    def _follow(
        self, last: Sighting, frame: int, rgb: np.ndarray, taken: list[Face]
    ) -> Sighting | None:
        face = self._detector.near(rgb, last.face)
        if face is None or face.distance(last.face) > _WITHIN_REACH or _is_taken(face, taken):
            return None
        crop = self._align(rgb, face.landmarks)
        look = Look.of(crop)
        if not look.continues(last.look):
            return None
        last.trail.total += look
        return _note(Sighting(last.trail, frame, face, crop, look), taken)

    def people(self) -> list[Person]:
        """Everyone seen, the most present first."""
        return _group([trail for trail in self._trails if len(trail.frames) >= _MIN_FRAMES])


def _is_taken(face: Face, taken: list[Face]) -> bool:
    return any(face.distance(other) < _SAME_PLACE for other in taken)


def _note(sighting: Sighting, taken: list[Face]) -> Sighting:
    taken.append(sighting.face)
    sighting.trail.frames.append(sighting.frame)
    sighting.trail.presence += sighting.face.size
    return sighting


def _group(trails: Sequence[Trail]) -> list[Person]:
    """Join trails that look alike and never share a frame. Long ones, seen best, go first."""
    groups: list[list[Trail]] = []
    looks: list[Look] = []
    seen: list[np.ndarray] = []  # for each group, whether it is in each frame
    length = 1 + max((max(trail.frames) for trail in trails), default=0)
    for trail in sorted(trails, key=lambda trail: -len(trail.frames)):
        matches = sorted(((look.match(trail.total), at) for at, look in enumerate(looks)))
        for match, at in reversed(matches):
            if match and not seen[at][trail.frames].any():
                groups[at].append(trail)
                looks[at] += trail.total
                break
        else:
            groups.append([trail])
            looks.append(trail.total)
            seen.append(np.zeros(length, bool))
            at = -1
        seen[at][trail.frames] = True
    people = [
        Person(
            trails=tuple(trail.id for trail in group),
            frames=sum(len(trail.frames) for trail in group),
            presence=sum(trail.presence for trail in group),
        )
        for group in groups
    ]
    return sorted(people, key=lambda person: -person.presence)
