"""Cartoon faces: each person has their own colours and build, and can show any expression."""

from dataclasses import dataclass

import cv2
import numpy as np

from mood_pkg.config.settings import CROP_SIZE

# Smile, open mouth, raised brows, brows' slant, wide eyes.
EXPRESSIONS = {
    "neutral": (0.0, 0.0, 0.0, 0.0, 0.0),
    "happy": (1.0, 0.4, 0.2, 0.0, -0.2),
    "sad": (-1.0, 0.0, 0.0, 1.0, -0.4),
    "surprise": (0.0, 1.0, 1.0, 0.0, 1.0),
    "fear": (-0.5, 0.7, 0.6, 1.0, 0.9),
    "disgust": (-0.7, 0.5, -0.7, 0.0, -1.0),
    "anger": (-0.8, 0.1, -0.6, -1.0, 0.3),
    "contempt": (0.45, 0.0, -0.6, -0.8, -0.5),
}
_SHIFT = 4  # OpenCV draws in sixteenths of a pixel


def expression_of(valence: float) -> np.ndarray:
    """The face of someone who feels this good or bad."""
    return np.array(EXPRESSIONS["happy" if valence > 0 else "sad"]) * min(1, abs(valence) * 1.4)


@dataclass(frozen=True)
class Identity:
    skin: np.ndarray
    hair: np.ndarray
    wall: np.ndarray
    build: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Identity":
        skin = np.array([225, 185, 160]) * rng.uniform(0.6, 1.1) + rng.normal(0, 7, 3)
        return cls(skin, rng.uniform(10, 110, 3), rng.uniform(60, 220, 3), rng.uniform(-1, 1, 4))


def draw_face(
    who: Identity, expression: np.ndarray, rng: np.random.Generator, size: int = CROP_SIZE
) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture framed like an aligned crop, and its 68 landmarks."""
    smile, gape, lift, slant, stare = expression + rng.normal(0, 0.08, 5)
    picture = np.empty((size, size, 3), np.uint8)
    picture[:] = who.wall
    wobble, turn = rng.normal(0, 0.8, 2), np.linspace(0, 2 * np.pi, 24, endpoint=False)

    def place(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (np.stack([x, y], axis=-1) + wobble) * size / CROP_SIZE

    def fill(x: np.ndarray, y: np.ndarray, colour: np.ndarray | tuple[int, int, int]) -> None:
        points = np.round(place(x, y) * 2**_SHIFT).astype(np.int32)
        cv2.fillPoly(picture, [points], [float(c) for c in colour], cv2.LINE_AA, _SHIFT)

    def oval(
        x: float, y: float, a: float, b: float, colour: np.ndarray | tuple[int, int, int]
    ) -> None:
        fill(x + a * np.cos(turn), y + b * np.sin(turn), colour)

    oval(56, 48, 50 + 4 * who.build[0], 50, who.hair)
    oval(56, 66 + 2 * who.build[1], 42 + 4 * who.build[0], 48, who.skin)
    eyes = 56 + np.array([-1, 1]) * (17.6 + 1.5 * who.build[2])
    for side, x in zip((-1, 1), eyes, strict=True):
        oval(x, 51.6, 8, 4.5 + 2.5 * stare, (245, 245, 245))
        oval(x, 51.6, 3, min(3.2, 4 + 2.5 * stare), who.hair * 0.5)
        across = np.array([-1, 1, 1, -1])
        brow = 39 - 5 * lift + 4.5 * slant * side * across + np.array([-2, -2, 2, 2])
        fill(x + 10 * across, brow, who.hair * 0.7)
    oval(56, 70, 5, 4, who.skin * 0.8)
    across, reach = np.cos(turn), 17 + 2 * who.build[3]
    line = 91 + 11 * smile * (0.6 - across**2)
    fill(56 + reach * across, line + (3 + 6 * max(gape, 0)) * np.sin(turn), (110, 25, 35))

    points = np.tile((56.0, 70.0), (68, 1))
    points[36:42], points[42:48], points[30] = (eyes[0], 51.6), (eyes[1], 51.6), (56, 71.7)
    points[48], points[54] = (41.5, 92.3), (70.7, 92.3)
    noise = rng.integers(-12, 13, picture.shape, np.int16)
    noisy = picture * np.float32(rng.normal(1, 0.04)) + noise
    return noisy.clip(0, 255).astype(np.uint8), place(*points.T)
