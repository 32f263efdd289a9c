"""How a study on frozen encoders grows: with its tables, its corpus, and a recording's length."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import av
import pandas as pd

from benchmarks.common import alone
from benchmarks.scripts import download
from benchmarks.workflow import command, media, new_study, workflow, write_video
from mood_pkg import files
from mood_pkg.api import load_results
from mood_pkg.corpora.synthetic.write import write_affectnet
from mood_pkg.engine.paths import Address
from mood_pkg.engine.receipts import Receipt
from mood_pkg.experiments.advice import FACE_ENCODER, VOICE_ENCODER

_PAPER_TABLES = ["models", "frames", "length", "backbone", "distillation", "controls", "inputs"]


def _study(folder: Path, manifest: Path, **changes: Any) -> Path:
    """As `mood init` sets Java-SED up on two cores, but with four folds and at 112 px."""
    settings = {
        "data": {"corpus": manifest, "folds": 4, "shards": 2},
        "clips": {"whole": True, "n": 16},
        "network": {"backbone": FACE_ENCODER, "size": 112, "voice": VOICE_ENCODER},
        "sweep": {"tables": ["models", "inputs"]},
        "resources": {"gpu_jobs": {"threads": 1}, "cpu_jobs": {"threads": 1}},
    }
    return new_study(folder, **settings | changes)


def _copies(manifest: Path, folder: Path, count: int) -> Path:
    """Every recording that many times, each time as a file of its own and of another subject."""
    rows = []
    folder.mkdir()
    for row in pd.read_csv(manifest, dtype=str).itertuples():
        for copy in range(count):
            path = folder / f"{copy}-{Path(str(row.video)).name}"
            with av.open(manifest.parent / str(row.video)) as source, av.open(path, "w") as target:
                target.metadata["title"] = path.name
                streams = [target.add_stream_from_template(x) for x in source.streams]
                for packet in source.demux():
                    if packet.size:
                        packet.stream = streams[packet.stream.index]
                        target.mux(packet)
            rows.append({"video": path, "mood": row.mood, "subject": f"{copy}-{row.subject!s}"})
    pd.DataFrame(rows).to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


def _stage_seconds(study: Path) -> dict[str, float]:
    """Summed over the jobs' receipts, so that no fixed start-up hides how a stage grows."""
    seconds: dict[str, float] = {}
    for address in (Address(folder) for folder in study.glob("work/*/*/")):
        if receipt := Receipt.read(address):
            stage = files.read_json(address.spec)["stage"]["name"]
            seconds[stage] = seconds.get(stage, 0) + receipt.seconds
    return seconds


def _all_tables(study: Path, manifest: Path, faces: Path) -> dict[str, float]:
    """Δ is from synthetic face images, so this shows only the time. Features are stored first."""
    write_affectnet(faces, train=512, test=64)
    settings = {
        "siamese": {"images": faces},
        "clips": {"whole": True, "n": 16, "t": 30, "s": 6},
        "sweep": {"tables": _PAPER_TABLES, "n": [2, 4, 8, 16], "t": [20, 30, 40, 50]},
    }
    settings["sweep"]["backbone"] = [FACE_ENCODER, "resnet18.a1_in1k", "resnet50.a1_in1k"]  # type: ignore[index]
    _study(study, manifest, **settings)
    workflow(study, "--until", "face_features", "image_features")
    seconds = workflow(study)["seconds"]
    return {"runs": len(load_results(study).runs), "seconds": seconds}


def _long_recording(folder: Path, manifest: Path, minutes: int) -> dict[str, float]:
    """Peak memory of a study with one such recording among a few short ones, and of predicting."""
    folder.mkdir()
    video = write_video(folder / "long.mkv", minutes * 60 * 25, large=False, sound=True)
    table = pd.read_csv(manifest, dtype=str).query("sentence == '01' and subject < '04'")
    table["video"] = [manifest.parent / name for name in table["video"]]
    long = pd.DataFrame([{"video": video, "mood": "neutral", "subject": "long"}])
    pd.concat([table, long]).to_csv(folder / "list.csv", index=False)
    changes = {"clips": {"whole": True, "n": 64}, "sweep": {"tables": ["models"], "seeds": [0]}}
    study = workflow(_study(folder, folder / "list.csv", **changes))
    predicted = command(
        "predict", video, "--model", folder / "results/models/mood", "--out", folder
    )
    return {"study": study["peak_mb"], "predict": predicted["peak_mb"]}


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    manifest = media() / "java-sed/moods.csv"
    alone(download)
    once = workflow(_study(scratch / "once", manifest))
    stages_once = _stage_seconds(scratch / "once")
    tables = _all_tables(scratch / "once", manifest, scratch / "faces")
    tenfold = workflow(_study(scratch / "tenfold", _copies(manifest, scratch / "copies", 10)))
    short, long = (_long_recording(scratch / f"{x} minutes", manifest, x) for x in (5, 60))
    return {
        "ratios": {
            "time at ten times the corpus": tenfold["seconds"] / once["seconds"],
            **{
                f"memory of {name}, an hour to five minutes": long[name] / short[name]
                for name in long
            },
        },
        "the same for each stage": {
            stage: seconds / stages_once[stage]
            for stage, seconds in _stage_seconds(scratch / "tenfold").items()
        },
        "160 recordings": once,
        "1,600 recordings": tenfold,
        "all tables": tables,
        "peak_mb": {"5 minutes": short, "60 minutes": long},
    }
