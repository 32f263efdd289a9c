"""Labelling, indexing and the dry run at Aff-Wild2's size, and at ten times that."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor

from benchmarks.common import alone, memory_mb, seconds
from benchmarks.workflow import new_study, workflow
from mood_pkg.config.load import load
from mood_pkg.corpora.read import read_corpus
from mood_pkg.corpora.synthetic.write import save, write_affectnet
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.experiments.survey import survey
from mood_pkg.labels.index import save_tracks, write_index
from mood_pkg.store import hdf5

_TRACKS, _ROWS = 412, 4850


def _write_corpus(root: Path, tracks: int) -> None:
    """Only the first 412 folders hold (empty) crops; later ones link to them, to spare the disk."""
    rng = np.random.default_rng(0)
    for number in range(tracks):
        split = "Validation_Set" if number % 6 == 5 else "Train_Set"
        folder = root / "cropped_aligned" / f"t{number}"
        valence = (number % 3 - 1) * 0.6 + rng.normal(0, 0.1, _ROWS).clip(-0.3, 0.3)
        save(
            root / "VA_Set" / split / f"t{number}.txt",
            "valence,arousal\n" + "".join(f"{x:.3f},0.25\n" for x in valence.tolist()),
        )
        save(
            root / "EXPR_Set" / split / f"t{number}.txt",
            "Neutral,Anger\n" + "0\n1\n" * (_ROWS // 2),
        )
        if number >= _TRACKS:
            folder.symlink_to(f"t{number % _TRACKS}")
        elif not folder.exists():
            folder.mkdir(parents=True)
            for frame in np.flatnonzero(rng.random(_ROWS) > 0.016).tolist():
                os.mknod(f"{folder}/{frame + 1:05d}.jpg")


def label_and_index(root: Path, scratch: Path) -> dict[str, float]:
    config, found = load(), []
    reading = seconds(lambda: found.extend(survey(read_corpus(root), config.data).tracks))
    get_reusable_executor(reuse=True).shutdown()  # or this child waits out its idle workers
    save_tracks(scratch / "labels.h5", found)
    with hdf5.writing(scratch / "shard.h5") as file:  # without pixels, which an index never reads
        for track in found:
            group = file.create_group(track.name)
            group.update(
                frames=track.faces, **dict.fromkeys(("pixels", "times", "landmarks"), np.zeros(0))
            )
            group.attrs.update(name=json.dumps(track.name), people=1, unreadable="[]")
    arguments = (
        scratch / "index.h5",
        scratch / "labels.h5",
        [scratch / "shard.h5"],
        list(MOODS),
        config.clips,
        None,
        False,
    )
    return {
        "labelling_seconds": reading,
        "indexing_seconds": seconds(lambda: write_index(*arguments)),
        "peak_mb": memory_mb(),
    }


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    write_affectnet(scratch / "faces", 48, 16)
    sizes = {}
    for tracks in (_TRACKS, 10 * _TRACKS):
        _write_corpus(root := scratch / "corpus", tracks)
        study = new_study(
            scratch / str(tracks), data={"corpus": root}, siamese={"images": scratch / "faces"}
        )
        # The first reads every crop, for its content; later ones only look at sizes and times.
        dry_run = {"first_dry_run_seconds": workflow(study, "-n")["seconds"]}
        dry_run |= {f"dry_run_{name}": value for name, value in workflow(study, "-n").items()}
        sizes[f"{tracks} tracks"] = dry_run | alone(label_and_index, root, scratch)
    small, large = sizes.values()
    return {
        "ratios": {"linear growth": min(10 * small[name] / large[name] for name in small)},
        **sizes,
    }
