"""Peak memory for five minutes of video and for an hour, in ingestion and in `mood predict`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from benchmarks.common import alone, memory_mb
from benchmarks.workflow import command, write_video
from mood_pkg import digests
from mood_pkg.config.load import load
from mood_pkg.corpora.tracks import Source
from mood_pkg.media.detector import model_file
from mood_pkg.store.ingest import write_shard


def ingest(video: Path) -> float:
    source = Source("video", video, "video", digests.stamp(video))
    write_shard(video.with_suffix(".h5"), [source], 64, load().data.template, model_file())
    return memory_mb()


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    from benchmarks.predict import untrained_model  # torch must not count towards ingestion

    model, peaks = alone(untrained_model, scratch / "model", 8), {}
    for minutes in (5, 60):
        video = write_video(scratch / "video.mp4", minutes * 60 * 25, large=False)
        predicted = command("predict", video, "--model", model, "--out", scratch)
        peaks[f"{minutes} minutes"] = {
            "ingest": alone(ingest, video),
            "predict": predicted["peak_mb"],
        }
    short, long = peaks.values()
    return {
        "ratios": {f"{name}, five minutes": short[name] / long[name] for name in short},
        "peak_mb": peaks,
    }
