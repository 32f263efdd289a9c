"""`mood predict` on 720p, at full width. Weights are random, which does not change the time."""

from argparse import Namespace
from collections import deque
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch

from benchmarks.common import alone, seconds
from benchmarks.ingest import TEMPLATE, plain_crops
from benchmarks.plain import PlainNet
from benchmarks.train import BASE
from benchmarks.workflow import command, write_video
from mood_pkg import files
from mood_pkg.api import load_model
from mood_pkg.config.settings import Network
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.models.mood import MoodNet
from mood_pkg.models.siamese import SiameseNet
from mood_pkg.training.records import save_tensors

_FRAMES = 1500
ABOUT = {"format": files.MODEL_FORMAT, "corpus": "nothing", "synthetic": True, "template": TEMPLATE}


def untrained_model(folder: Path, width: int = 64) -> Path:
    network, siamese = Network("resnet18", width, 0.5), {"encoder": "resnet18.a1_in1k", "size": 112}
    save_tensors(
        folder / "weights.safetensors",
        MoodNet(network, 5, len(MOODS), with_delta=False).state_dict(),
    )
    save_tensors(folder / "siamese.safetensors", SiameseNet("resnet18.a1_in1k").state_dict())
    about = {
        "kind": "mood",
        "encoders": {},
        "network": network,
        "classes": MOODS,
        "clips": BASE.clips,
        "offsets": BASE.clips.offsets,
        "size": 64,
        "siamese": siamese,
    }
    about |= {
        "fps": None,
        "rates": None,
        "precision": "auto",
        "calibration": {"temperature": 1, "bias": [0.0] * 3},
    }
    files.write_json(folder / "model.json", ABOUT | about)
    return folder


def ours(video: Path, folder: Path) -> float:
    model = load_model(folder)
    return _FRAMES / seconds(lambda: model.predict(video).save(folder / "out"), 3)


@torch.no_grad()
def plain(video: Path) -> float:
    net = PlainNet(BASE.network, with_delta=False).eval()

    def predict() -> None:
        crops = np.stack(plain_crops(video))
        for start in range(0, len(crops) - 99, 3):
            net(torch.from_numpy(crops[start : start + 100 : 24]).permute(3, 0, 1, 2)[None] / 255)

    return _FRAMES / seconds(predict)


def decoding(video: Path) -> float:
    def decode() -> None:
        with av.open(video) as container:
            deque(
                (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)), maxlen=0
            )

    return _FRAMES / seconds(decode, 3)


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    video, model = write_video(scratch / "video.mp4", _FRAMES), untrained_model(scratch / "model")
    paces = {
        "ours": alone(ours, video, model),
        "plain": alone(plain, video),
        "decoding": alone(decoding, video),
    }
    return {
        "ratios": {name: paces["ours"] / paces[name] for name in ("plain", "decoding")},
        "frames_per_second": paces,
        "the command on this minute of video": command(
            "predict", video, "--model", model, "--out", scratch
        ),
    }
