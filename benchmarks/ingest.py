"""JPEG crops to a shard, and 720p video to a shard."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import h5py
import numpy as np

from benchmarks.baselines import read_jpeg, write_jpegs
from benchmarks.common import seconds
from benchmarks.workflow import media, write_video
from mood_pkg import digests
from mood_pkg.config.load import load
from mood_pkg.corpora.tracks import Source
from mood_pkg.media.crops import list_crops
from mood_pkg.media.detector import SURE, Detector, model_file
from mood_pkg.media.images import align
from mood_pkg.media.tracking import Tracker
from mood_pkg.media.video import read_video
from mood_pkg.store.ingest import write_shard

TEMPLATE = load().data.template


def whole_frames(video: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The baseline: each RGB frame, and YuNet's rows for all of it."""
    with av.open(video) as container:
        stream = container.streams.video[0]
        detector = cv2.FaceDetectorYN.create(
            str(model_file()), "", (stream.width, stream.height), SURE
        )
        for frame in container.decode(stream):
            rgb = frame.to_ndarray(format="rgb24")
            rows = detector.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
            yield rgb, np.zeros((0, 15)) if rows is None else rows


def plain_crops(video: Path) -> list[np.ndarray]:
    return [
        align(rgb, rows[0, 4:14].reshape(5, 2), TEMPLATE, 64)
        for rgb, rows in whole_frames(video)
        if len(rows)
    ]


def _found(video: Path) -> tuple[int, int]:
    """How many of the baseline's faces we find, and how many it has."""
    tracker = Tracker(Detector(model_file()), TEMPLATE)
    seen = [
        x
        for at, frame in enumerate(read_video(video))
        if frame.rgb is not None
        for x in tracker.see(at, frame.rgb)
    ]
    seen += tracker.finish()
    hits = [
        any(
            x.frame == at and abs(x.face.centre - complex(*(row[:2] + row[2:4] / 2))) < row[3] / 2
            for x in seen
        )
        for at, (_, rows) in enumerate(whole_frames(video))
        for row in rows
    ]
    return sum(hits), len(hits)


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    paths, video = write_jpegs(scratch / "crops", 10_000), write_video(scratch / "video.mp4", 600)
    crops = Source("crops", scratch / "crops", "crops", list_crops(scratch / "crops").stamp)
    filmed, out = Source("video", video, "video", digests.stamp(video)), scratch / "shard.h5"

    def pillow() -> None:
        with h5py.File(scratch / "plain.h5", "w") as file:
            file["pixels"] = np.stack([read_jpeg(path, 64) for path in paths])

    paces = {
        "crops": len(paths) / seconds(lambda: write_shard(out, [crops], 64, TEMPLATE, None), 3),
        "pillow": len(paths) / seconds(pillow, 3),
        "video": 600 / seconds(lambda: write_shard(out, [filmed], 64, TEMPLATE, model_file()), 3),
        "whole frames": 600 / seconds(lambda: plain_crops(video)),
    }
    real = np.sum(
        [
            _found(x)
            for folder in ("grid", "crema-d", "intel")
            for x in sorted((media() / folder).rglob("*"))
            if x.suffix in (".mkv", ".gif", ".mp4", ".mpg", ".flv")
        ],
        0,
    )
    return {
        "ratios": {
            "pillow": paces["crops"] / paces["pillow"],
            "whole frames": paces["video"] / paces["whole frames"],
        },
        "frames_per_second": paces,
        "faces_found": {
            "720p": "{} of {}".format(*_found(video)),
            "real recordings": "{} of {}".format(*real),
        },
    }
