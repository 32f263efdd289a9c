"""Running the real commands, and making videos from a real recording."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import av
import numpy as np

from mood_pkg import files
from mood_pkg.media.images import resize
from mood_pkg.media.video import read_video

# A small parent, since a process starts with its parent's peak memory.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def command(*arguments: object, cwd: Path | None = None) -> dict[str, float]:
    """Run `mood`; its seconds, and the peak memory of its largest process."""
    words = [str(Path(sys.executable).with_name("mood")), *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *words], cwd=cwd, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return {"seconds": time.perf_counter() - started, "peak_mb": float(done.stdout)}


def workflow(study: Path, *options: object) -> dict[str, float]:
    return command("run", *options, cwd=study)


def new_study(folder: Path, **settings: Any) -> Path:
    files.write_json(folder / "config.yaml", settings)
    return folder


def media() -> Path:
    folder = Path(os.environ.get("MOOD_TEST_MEDIA", "")).absolute()
    if not (folder / "grid").is_dir():
        sys.exit(
            "This benchmark needs real recordings: set MOOD_TEST_MEDIA (see docs/architecture.md)."
        )
    os.environ.setdefault(
        "MOOD_FACE_MODEL", str(folder / "yunet/face_detection_yunet_2023mar.onnx")
    )
    return folder


def write_video(
    path: Path, frames: int, *, large: bool = True, sound: bool = False, live: bool = False
) -> Path:
    """A speaker who sways before a textured wall, at 25 fps, in H.264; 720p if `large`."""
    speaker = [x.rgb for x in read_video(media() / "grid/bbaf2n.mpg") if x.rgb is not None]
    rng = np.random.default_rng(0)
    wall = resize(rng.integers(60, 200, (90, 160, 3), dtype=np.uint8), 1280, 720)
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(
            "libx264",
            25,
            {"preset": "veryfast" if large else "ultrafast"}
            | ({"tune": "zerolatency"} if live else {}),
        )
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = (1280, 720) if large else (180, 144)
        voice: Any = container.add_stream("pcm_s16le", 48000, layout="mono") if sound else None
        for number, picture in zip(range(frames), itertools.cycle(speaker + speaker[::-1])):
            scene = wall.copy() if large else resize(picture, 180, 144)
            left = int(370 + 200 * np.sin(number / 40))
            if large:
                scene[150:582, left : left + 540] = resize(picture, 540, 432)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene, "rgb24")))
            if voice:
                part = av.AudioFrame.from_ndarray(
                    rng.integers(-3000, 3000, (1, 1920), np.int16), "s16", "mono"
                )
                part.rate, part.pts = 48000, 1920 * number
                container.mux(voice.encode(part))
        container.mux(stream.encode())
    return path
