"""The parts of a plan that both papers use."""

import os
import zlib
from functools import partial
from pathlib import Path

from mood_pkg import digests, files
from mood_pkg.corpora.tracks import Track
from mood_pkg.engine.plan import Job, Plan
from mood_pkg.errors import InputError, SourceChanged
from mood_pkg.evaluation.render import SUFFIXES
from mood_pkg.experiments import stages
from mood_pkg.labels.index import labels_key, save_tracks
from mood_pkg.media.detector import model_hash

_ENCODER_FILES = "*config.json", "README.md", "model*.safetensors*"


def by_shard(tracks: list[Track], shards: int) -> dict[int, list[Track]]:
    """By name, so that a new video changes only its own shard. Its segments stay together."""
    members: dict[int, list[Track]] = {}
    for track in tracks:
        name = track.recording if track.segment else track.name
        members.setdefault(zlib.crc32(name.encode()) % shards, []).append(track)
    return dict(sorted(members.items()))


def add_detector(plan: Plan) -> Job:
    return plan.add(stages.FETCH_DETECTOR, {"checksum": model_hash()})


def snapshot_labels(plan: Plan, tracks: list[Track]) -> Path:
    """A file with the tracks' labels and splits. Its path is a digest of them."""
    return plan.snapshot(labels_key(tracks), "labels.h5", partial(save_tracks, tracks=tracks))


def snapshot_files(plan: Plan, *sources: Path) -> Path:
    """A folder with copies of a user's files. Its path is a digest of their content."""
    checksums = [digests.sha256(source) for source in sources]

    def copy(source: Path, checksum: str, target: Path) -> None:
        if not target.exists() or digests.sha256(target) != checksum:
            if digests.sha256(source) != checksum:
                raise SourceChanged(source)
            files.copy(source, target)

    for source, checksum in zip(sources, checksums, strict=True):
        path = plan.snapshot(
            digests.digest(checksums), source.name, partial(copy, source, checksum)
        )
    return path.parent


def hub_name(timm_model: str) -> str:
    return timm_model.casefold().removeprefix("timm/")


def _snapshot_model(plan: Plan, folder: Path) -> Path:
    parts = sorted(x for pattern in _ENCODER_FILES for x in folder.glob(pattern))
    if not (folder / "config.json").is_file() or not any(x.suffix == ".safetensors" for x in parts):
        raise InputError(folder, "needs a model's config.json and model.safetensors.")
    return snapshot_files(plan, *parts)


def add_encoder(plan: Plan, kind: str, name: str, weights: str | None = None) -> Job:
    """The job that fetches a pretrained model: by its name, or from the folder of that name.

    `weights` is the user's own copy of a built-in backbone's: a timm folder, or torchvision's file.
    """
    path, given = Path(weights or name).expanduser(), None
    if kind == "video":
        if weights and not path.is_file():
            raise InputError(path, f"is no file. Name {name}'s .pth file in network.weights.")
        given = snapshot_files(plan, path) / path.name if weights else None
    elif path.is_dir():
        name, given = path.resolve().name, _snapshot_model(plan, path)
    elif weights or name.startswith((".", "~", os.sep)):
        raise InputError(path, f"is no folder. Name the {kind} encoder's folder in config.yaml.")
    elif kind == "face":
        name = hub_name(name)
    return plan.add(stages.FETCH_ENCODER, {"kind": kind, "name": name, "given": given})


def publish_table(job: Job, name: str) -> Job:
    return job.publish_as("tables", *(name + suffix for suffix in SUFFIXES))


def by_published_name(jobs: list[Job]) -> dict[str, Job]:
    """The jobs by their paths in results/, which is how tables and models refer to them."""
    return {published_name(job): job for job in jobs}


def published_name(job: Job) -> str:
    return f"results/{job.name}"
