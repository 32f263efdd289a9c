"""Live valence at full width, on 720p with sound, piped in at 25 fps. Weights are random."""

import json
import subprocess
import sys
import threading
import time
from argparse import Namespace
from collections import deque
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch

from benchmarks.common import seconds
from benchmarks.predict import ABOUT
from benchmarks.workflow import write_video
from mood_pkg import files
from mood_pkg.api import load_model
from mood_pkg.config.load import load
from mood_pkg.models.streams import StreamNet
from mood_pkg.predict.valence import ValenceModel
from mood_pkg.training.records import save_tensors
from mood_pkg.valence.svr import Choice, Regressor

_FRAMES, _SETTLED = 750, 375  # it must first catch up with what came while it started


def _untrained_model(folder: Path) -> Path:
    settings, choice = load().valence, Choice(512, "rbf", 1, 1)
    for stream in ("video", "sound"):
        save_tensors(folder / f"{stream}.safetensors", StreamNet(stream, settings.cnn).state_dict())
    # The largest regressor that the defaults allow.
    support = np.random.default_rng(0).normal(size=(settings.svr.fit_rows, 512))
    regressor = Regressor(
        choice, np.arange(512), support[0], support[1], support, support[:, 0], np.zeros(1)
    )
    names = "face_and_voice", "face_only"
    for name in names:
        save_tensors(
            folder / f"{name}.safetensors",
            {k: torch.from_numpy(v) for k, v in regressor.arrays().items()},
        )
    about = {"kind": "valence", "dimension": "valence", "cnn": settings.cnn}
    files.write_json(
        folder / "model.json",
        ABOUT
        | about
        | {"regressors": {x: {"choice": choice, "smoothing": 0.5, "delay": 0} for x in names}},
    )
    return folder


def _latencies(video: Path, model: Path) -> np.ndarray:
    """Seconds from each frame's own time to its line."""
    with av.open(video) as container:
        packets = sorted(
            (x.pos, float(x.pts * x.time_base))
            for x in container.demux()
            if x.pos and x.pts is not None
        )
    words = [str(Path(sys.executable).with_name("mood")), "predict", "-", "--model", str(model)]
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0
    ) as live:
        started = time.perf_counter()

        def feed() -> None:
            data, sent = video.read_bytes(), 0
            assert live.stdin
            for (_, due), (end, _) in zip(packets, [*packets[1:], (len(data), 0)], strict=True):
                time.sleep(max(0, started + due - time.perf_counter()))
                while sent < end:
                    sent += live.stdin.write(data[sent:end])
            live.stdin.close()

        threading.Thread(target=feed).start()
        return np.array(
            [time.perf_counter() - started - json.loads(x)["seconds"] for x in live.stdout or ()]
        )


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    video = write_video(scratch / "video.nut", _FRAMES, sound=True, live=True)
    folder = _untrained_model(scratch / "model")
    model = load_model(folder)
    assert isinstance(model, ValenceModel)
    pace = _FRAMES / seconds(lambda: deque(model.live(video), maxlen=0))
    median, worst = 1000 * np.percentile(_latencies(video, folder)[_SETTLED:], [50, 99])
    return {
        "ratios": {"25 fps": pace / 25},
        "frames_per_second": pace,
        "latency_ms": {"median": median, "99th percentile": worst},
    }
