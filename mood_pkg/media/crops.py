"""A folder of numbered face crops."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mood_pkg.digests import digest, sha256, size_and_times
from mood_pkg.errors import InputError, Problem
from mood_pkg.media.images import SUFFIXES
from mood_pkg.media.video import MAX_FRAMES

_NUMBERED = re.compile(
    rf"(?!\.)(?:.*[^0-9])??([0-9]+)(?:{'|'.join(map(re.escape, SUFFIXES))})", re.IGNORECASE
)


@dataclass(frozen=True)
class Crops:
    """File names in frame order, and each one's frame, from 0. Gaps stay gaps."""

    names: list[str]
    frames: np.ndarray
    stamp: str


def list_crops(folder: Path) -> Crops:
    handle = os.open(folder, os.O_RDONLY)  # stat by handle skips the path's lookup for each file
    try:
        with os.scandir(handle) as entries:
            found = sorted(
                (int(match[1]), entry.name, *size_and_times(entry))
                for entry in entries
                if (match := _NUMBERED.fullmatch(entry.name)) and entry.is_file()
            )
    finally:
        os.close(handle)
    if not found:
        return Crops([], np.zeros(0, np.int32), "")
    numbers, names, *sizes_and_times = zip(*found, strict=True)
    if numbers[-1] > MAX_FRAMES:
        what = f"is numbered beyond {MAX_FRAMES:,}. Name each crop by its frame number."
        raise InputError(folder / names[-1], what)
    frames = np.array(numbers, np.int32) - min(numbers[0], 1)
    if len(twice := np.flatnonzero(np.diff(frames) == 0)):
        both = " and ".join(names[twice[0] : twice[0] + 2])
        raise InputError(folder, f"{both} have one number. Keep one picture for each frame.")
    return Crops(list(names), frames, digest(frames, np.array(sizes_and_times)))


def fingerprint_crops(folder: Path) -> str:
    """Changes just when a crop's content or frame number does."""
    crops = list_crops(folder)
    return digest(crops.frames, [sha256(f"{folder}/{name}") for name in crops.names])


def outline_crops(folder: Path) -> Crops | Problem:
    """Without the names, which are slow to pass between processes."""
    try:
        return replace(list_crops(folder), names=[])
    except InputError as error:
        return error.problem
