"""Which frames make each clip."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mood_pkg.config.settings import Clips


def timeline(
    frames: int, times: np.ndarray | None, rate: float | None, fps: float | None
) -> np.ndarray:
    """The frame on screen at each tick of `fps`; without `fps`, every frame once."""
    if fps is None or not frames:
        return np.arange(frames, dtype=np.int32)
    assert rate is not None, "resampling a track of unknown rate is refused when it is read"
    known = np.zeros(1) if times is None or not len(times) else times
    beyond = known[-1] + np.arange(1, frames - len(known) + 2) / rate
    edges = np.concatenate([known, beyond])[: frames + 1]
    # Containers round times to the millisecond, which must not make a frame late for its tick.
    ticks = np.arange(int(edges[-1] * fps) + 1) / fps + min(0.002, 0.25 / rate)
    return (np.searchsorted(edges, ticks[ticks < edges[-1]], "right") - 1).astype(np.int32)


@dataclass(frozen=True)
class Windows:
    starts: np.ndarray  # on the timeline
    frames: np.ndarray  # clips × n, in the source's own numbering
    show_face: bool = True  # or else they are only heard


def windows(
    line: np.ndarray, usable: np.ndarray, clips: Clips, offsets: Sequence[int] | None = None
) -> Windows:
    """The clips whose sampled frames are all `usable`. Gaps are never closed up.

    `offsets` replaces the clips' own, for a model that was trained with others.
    """
    starts = np.arange(0, len(line) - clips.t + 1, clips.s, dtype=np.int32)
    frames = line[starts[:, None] + np.array(offsets or clips.offsets)]
    whole = usable[frames].all(axis=1)
    return Windows(starts[whole], frames[whole])


def whole_clip(frames: np.ndarray, n: int) -> Windows:
    """One clip of the middle frames of n equal parts of these; none if there are none."""
    if not len(frames):
        return Windows(np.zeros(0, np.int32), np.zeros((0, n), np.int32))
    places = (2 * np.arange(n) + 1) * len(frames) // (2 * n)
    return Windows(np.zeros(1, np.int32), frames[places][None])


def usable_frames(frames: int, faces: np.ndarray | None, rated: np.ndarray | None) -> np.ndarray:
    usable = np.full(frames, faces is None)
    if faces is not None:
        usable[faces[faces < frames]] = True
    return usable if rated is None else usable & rated


def true_delta(expressions: np.ndarray | None, frames: np.ndarray) -> np.ndarray:
    """Δ_GT: 1 if a clip begins and ends with one expression, 0 if not, -1 if either is unknown."""
    if expressions is None:
        return np.full(len(frames), -1, np.int8)
    first, last = np.append(expressions, -1)[np.minimum(frames[:, [0, -1]], len(expressions))].T
    return np.where((first < 0) | (last < 0), -1, first == last).astype(np.int8)
