"""Reading, resizing and aligning RGB pictures."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mood_pkg.config.settings import CROP_SIZE, Template
from mood_pkg.errors import UserError
from mood_pkg.files import atomic

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_HALF = 0.5 + 0.5j  # pixels are scaled about their corner, not their centre

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # we report bad files ourselves


def job_threads() -> int:
    """The threads that Snakemake gave this job; outside a workflow, the machine's, up to 8."""
    return int(os.environ.get("OMP_NUM_THREADS") or min(8, os.cpu_count() or 1))


cv2.setNumThreads(job_threads())


def read_image(path: Path | str, *, upright: bool = True) -> np.ndarray | None:
    """The picture as 8-bit RGB, or None if it is absent, empty or corrupt."""
    flags = cv2.IMREAD_COLOR_RGB | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        with open(path, "rb", buffering=0) as file:
            # imread would fill the rest of a truncated JPEG with grey; imdecode refuses it.
            return cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    except (FileNotFoundError, cv2.error):
        return None


def resize(image: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    """The one antialiased resize, for training and prediction alike."""
    height = height or width
    if image.shape[:2] == (height, width):
        return image
    shrinks = width * height < image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def grey_face(crop: np.ndarray, size: int) -> np.ndarray:
    return cv2.cvtColor(resize(crop, size), cv2.COLOR_RGB2GRAY)


def five_of_68(landmarks: np.ndarray) -> np.ndarray:
    """The eyes, the nose and the mouth's corners of an iBUG 68-point face."""
    return np.stack([landmarks[36:42].mean(0), landmarks[42:48].mean(0), *landmarks[[30, 48, 54]]])


def align(
    image: np.ndarray, landmarks: np.ndarray, template: Template, size: int = CROP_SIZE
) -> np.ndarray:
    """The crop whose five landmarks lie closest to the template, by a similarity transform."""
    # As complex numbers, the least-squares similarity is the line target = a·source + b.
    source = landmarks.astype(np.float64) @ (1, 1j)
    target = (np.asarray(template) @ (1, 1j) + _HALF) * size / CROP_SIZE - _HALF
    centred = source - source.mean()
    a = np.vdot(centred, target) / np.vdot(centred, centred)
    return warp(image, a, target.mean() - a * source.mean(), size)


def warp(image: np.ndarray, a: complex, b: complex, size: int, finest: int = 8) -> np.ndarray:
    """The square in which the image's point z, as a complex number, lands on a·z + b."""
    # warpAffine does not antialias, so a large face is warped at its own scale and then shrunk.
    over = min(finest, math.ceil(1 / abs(a) - 0.25)) or 1
    a, b = a * over, (b + _HALF) * over - _HALF
    matrix = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
    return resize(cv2.warpAffine(image, matrix, (size * over, size * over)), size)


def encode(rgb: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, rgb[..., ::-1])[1].tobytes()


def write_sheet(path: Path, rows: Sequence[tuple[str, Sequence[np.ndarray]]]) -> None:
    """A contact sheet: each row's caption above its crops."""
    caption, columns = 18, max([3, *(len(crops) for _, crops in rows)])
    pitch = CROP_SIZE + caption
    sheet = np.full((pitch * max(1, len(rows)), CROP_SIZE * columns, 3), 255, np.uint8)
    for row, (name, crops) in enumerate(rows):
        top = row * pitch + caption
        cv2.putText(sheet, name, (2, top - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0))
        for column, crop in enumerate(crops):
            left = column * CROP_SIZE
            sheet[top : top + CROP_SIZE, left : left + CROP_SIZE] = resize(crop, CROP_SIZE)
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path}: name the sheet as a picture, such as sheet.png.")
    with atomic(path) as partial:
        partial.write_bytes(encode(sheet, path.suffix.lower()))
