"""Decoding video in order, upright and with square pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from mood_pkg.errors import InputError

MAX_SIDE = 8192
MAX_FRAMES = 10_000_000
_WORKING_SIDE = 1920  # larger frames are shrunk as they are decoded; a crop is only 112 px


class UnreadableVideo(InputError):
    """A file that holds no video that can be decoded."""


@dataclass(frozen=True)
class VideoInfo:
    """What a file says of itself. One that is cut short decodes to fewer `frames`."""

    frames: int
    fps: float
    seconds: float


@contextmanager
def _opened(path: Path) -> Iterator[av.VideoStream]:
    try:
        # The prefix keeps FFmpeg from reading "10:30.mp4" as a protocol.
        container = av.open(f"file:{path}", metadata_errors="replace")
    except av.FFmpegError as error:
        raise UnreadableVideo(path, f"is not a readable video ({error.strerror}).") from None
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context or not stream.width:
            raise UnreadableVideo(path, "holds no video that can be decoded.")
        if max(stream.width, stream.height) > MAX_SIDE:
            size = f"{stream.width}×{stream.height}"
            raise InputError(path, f"is {size}; the limit is {MAX_SIDE} px a side. Scale it down.")
        if stream.frames > MAX_FRAMES:
            raise InputError(path, f"is over the limit of {MAX_FRAMES:,} frames. Split it.")
        yield stream


def _packets(stream: av.VideoStream) -> Iterator[av.Packet]:
    """The stream's packets, as far as the file is whole."""
    container = stream.container
    assert isinstance(container, av.container.InputContainer)
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except av.error.InvalidDataError:
        return


def _rate(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def probe(path: Path) -> VideoInfo:
    """Count a video's frames without decoding them."""
    with _opened(path) as stream:
        frames = stream.frames or sum(1 for _ in _packets(stream))
        if not frames:
            raise UnreadableVideo(path, "holds no frames.")
        seconds = (stream.container.duration or 0) / av.time_base  # type: ignore[union-attr]
        return VideoInfo(frames, _rate(stream), seconds or frames / _rate(stream))


def _decoded(stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
    """Each frame in order; None stands for a damaged one, so that the count stays true."""
    for packet in _packets(stream):
        try:
            yield from stream.decode(packet)
        except av.error.InvalidDataError:
            yield None
    try:
        yield from stream.decode(None)
    except av.error.InvalidDataError:
        return


def _upright(picture: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Apply the rotation or mirroring that the file asks players for."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return picture
    # FFmpeg's matrix takes the point (x, y) to (a·x + c·y, b·x + d·y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(b) > abs(a):
        picture, a, d = picture.swapaxes(0, 1), c, b
    return np.ascontiguousarray(picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def read_video(path: Path) -> Iterator[tuple[float, np.ndarray | None]]:
    """Each frame's time in seconds from the first, and its RGB picture (None if damaged)."""
    with _opened(path) as stream:
        converter, period = VideoReformatter(), 1 / _rate(stream)
        aspect = float(stream.sample_aspect_ratio or 1)
        # All frames take the first one's size, even if the stream changes its own.
        width, height = stream.width * max(aspect, 1), stream.height / min(aspect, 1)
        scale = min(1, _WORKING_SIDE / max(width, height))
        width, height = max(1, round(width * scale)), max(1, round(height * scale))
        origin, time = None, -period
        for frame in _decoded(stream):
            stated = None if frame is None else frame.time
            if stated is not None and (origin is None or stated - origin <= time):
                origin = stated - time - period  # the first frame, or a clock that went back
            time = time + period if stated is None or origin is None else stated - origin
            if frame is None:
                yield time, None
                continue
            rgb = converter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
            yield time, _upright(rgb.to_ndarray(), frame)
