"""Decoding recordings in order: pictures upright and with square pixels, sound at one rate."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from mood_pkg.errors import InputError

SAMPLE_RATE = 44_100
MAX_SIDE = 8192
_SOUND_SLACK = 0.02  # seconds by which sound may stray from its timestamps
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
    has_sound: bool


@dataclass(frozen=True)
class Frame:
    time: float  # seconds from the first frame
    rgb: np.ndarray | None  # None if it is damaged, so that the count stays true


@dataclass(frozen=True)
class Sound:
    time: float
    samples: np.ndarray  # int16, mono


def _open(source: Path | str) -> InputContainer:
    """A file; or as text, one of the live sources "-" and "camera:N"."""
    name, kind, options = f"file:{source}", None, {}  # or FFmpeg reads "10:30.mp4" as a protocol
    if source == "-":
        name, options = "pipe:0", {"analyzeduration": "500000"}
    elif isinstance(source, str) and source.startswith("camera:"):
        name, kind = source.removeprefix("camera:"), "avfoundation"
        if sys.platform != "darwin":
            name, kind = f"/dev/video{name}", "v4l2"
    # A playlist must not send us to the network.
    options["protocol_whitelist"] = "file,pipe"
    try:
        return av.open(name, "r", kind, options=options, metadata_errors="replace")
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UnreadableVideo(source, f"is not a readable recording ({cause}).") from None


def _video_stream(container: InputContainer, source: Path | str) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or not stream.codec_context or not stream.width:
        raise UnreadableVideo(source, "holds no video that can be decoded.")
    if max(stream.width, stream.height) > MAX_SIDE:
        size = f"{stream.width}×{stream.height}"
        raise InputError(source, f"is {size}; the limit is {MAX_SIDE} px a side. Scale it down.")
    if stream.frames > MAX_FRAMES:
        raise InputError(source, f"is over the limit of {MAX_FRAMES:,} frames. Split it.")
    return stream


def _sound_stream(container: InputContainer) -> av.AudioStream | None:
    return next((x for x in container.streams.audio if x.codec_context), None)


def _packets(container: InputContainer, streams: list[Any]) -> Iterator[av.Packet]:
    """These streams' packets, as far as the file is whole."""
    try:
        yield from (packet for packet in container.demux(streams) if packet.size)
    except av.FFmpegError as error:
        if isinstance(error, OSError):  # the disk's fault, which must not pass for a short file
            raise


def _decoded(container: InputContainer, streams: list[Any]) -> Iterator[Any]:
    """Frames of picture and of sound, in order; None stands for a damaged picture."""
    for packet in _packets(container, streams):
        try:
            yield from packet.decode()
        except av.FFmpegError:
            if packet.stream.type == "video":
                yield None
    for stream in streams:
        with suppress(av.FFmpegError):
            for frame in stream.decode(None):
                frame.time_base = stream.time_base
                yield frame


def _rate(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def probe(path: Path) -> VideoInfo:
    """Count a video's frames without decoding them."""
    with _open(path) as container:
        stream = _video_stream(container, path)
        frames = stream.frames or sum(1 for _ in _packets(container, [stream]))
        if not frames:
            raise UnreadableVideo(path, "holds no frames.")
        seconds = (container.duration or 0) / av.time_base
        has_sound = _sound_stream(container) is not None
        return VideoInfo(frames, _rate(stream), seconds or frames / _rate(stream), has_sound)


def frame_times(path: Path) -> np.ndarray:
    """Each frame's seconds from the first, without decoding; evenly spaced if none are stated."""
    with _open(path) as container:
        stream = _video_stream(container, path)
        stamps = [packet.pts for packet in _packets(container, [stream])]
        if None in stamps or not stream.time_base:
            return np.arange(len(stamps)) / _rate(stream)
        times = np.sort(np.array(stamps, float)) * float(stream.time_base)
        return times - times[:1]


def has_sound(path: Path) -> bool:
    with _open(path) as container:
        return _sound_stream(container) is not None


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


class _Resampler:
    """Sound of any rate and layout, as unbroken mono that stays in step with its timestamps."""

    def __init__(self, rate: int = SAMPLE_RATE) -> None:
        self._rate = rate
        self._form: object = None
        self._start, self._taken, self._given = 0.0, 0.0, 0

    def flush(self) -> Iterator[Sound]:
        if self._form:
            yield from self._convert(None)

    def _convert(self, frame: av.AudioFrame | None) -> Iterator[Sound]:
        for part in self._resampler.resample(frame):
            yield Sound(self._start + self._given / self._rate, part.to_ndarray()[0])
            self._given += part.samples

    def __call__(self, frame: av.AudioFrame) -> Iterator[Sound]:
        form = (frame.format.name, frame.layout.name, frame.rate)
        expected = self._start + self._taken
        time = expected if frame.time is None else frame.time
        if form != self._form or abs(time - expected) > _SOUND_SLACK:
            yield from self.flush()
            self._resampler = av.AudioResampler("s16", "mono", self._rate)
            self._form, self._start, self._taken, self._given = form, time, 0, 0
        self._taken += frame.samples / frame.rate
        frame.pts = None
        yield from self._convert(frame)


def read_sound(path: Path) -> Iterator[Sound]:
    """A sound file, timed from its start."""
    with _open(path) as container:
        resampler, origin = _Resampler(), (container.start_time or 0) / av.time_base
        parts = map(resampler, _decoded(container, [_sound_stream(container)]))
        for sound in chain(chain.from_iterable(parts), resampler.flush()):
            yield Sound(sound.time - origin, sound.samples)


class Recording:
    """A file or a live source. Iterating gives its frames, and its sound if asked for.

    `rate` is the sound's. Without `pictures`, frames only keep the clock, and have no pixels.
    """

    def __init__(
        self,
        source: Path | str,
        *,
        sound: bool = False,
        rate: int = SAMPLE_RATE,
        pictures: bool = True,
    ) -> None:
        self._sound_rate, self._pictures = rate, pictures
        self._container = _open(source)
        try:
            self._video = _video_stream(self._container, source)
        except InputError:
            self._container.close()
            raise
        self._sound = _sound_stream(self._container) if sound else None
        self.has_sound, self.fps = self._sound is not None, _rate(self._video)
        self.seconds = (self._container.duration or 0) / av.time_base
        self.declared_frames = self._video.frames or round(self.seconds * self.fps)

    def _size(self) -> tuple[int, int]:
        """All frames take the first one's size, even if the stream changes its own."""
        aspect = float(self._video.sample_aspect_ratio or 1)
        width, height = self._video.width * max(aspect, 1), self._video.height / min(aspect, 1)
        scale = min(1, _WORKING_SIDE / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def __iter__(self) -> Iterator[Frame | Sound]:
        converter = VideoReformatter()
        resampler = _Resampler(self._sound_rate)
        size = self._size()
        period = 1 / self.fps
        origin, time = None, -period
        waiting: list[Sound] = []  # sound that came before the first frame gave the origin
        with self._container:
            for frame in _decoded(self._container, [x for x in (self._video, self._sound) if x]):
                if isinstance(frame, av.AudioFrame):
                    waiting += resampler(frame)
                else:
                    stated = None if frame is None else frame.time
                    if stated is not None and (origin is None or stated - origin < time - 1):
                        origin = (
                            stated - time - period
                        )  # the first frame, or a clock that went back
                    known = None if stated is None or origin is None else stated - origin
                    time = time + period if known is None else max(known, time + 1e-4)
                    if frame is None or not self._pictures:
                        yield Frame(time, None)
                    else:
                        rgb = converter.reformat(
                            frame, *size, "rgb24", interpolation="AREA", threads=1
                        )
                        yield Frame(time, _upright(rgb.to_ndarray(), frame))
                while waiting and origin is not None:
                    sound = waiting.pop(0)
                    yield Sound(sound.time - origin, sound.samples)
            for sound in chain(waiting, resampler.flush()):
                yield Sound(sound.time - (origin or 0), sound.samples)


def read_video(path: Path) -> Iterator[Frame]:
    return (frame for frame in Recording(path) if isinstance(frame, Frame))
