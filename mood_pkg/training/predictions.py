"""A run's `predictions.csv`."""

from pathlib import Path

import numpy as np
from torch import Tensor

from mood_pkg import files
from mood_pkg.corpora.layout import fold
from mood_pkg.labels.index import Index
from mood_pkg.text import to_csv
from mood_pkg.training.targets import Target


def _baselines(index: Index, target: Target) -> np.ndarray:
    """For each track, the usual label outside the test: its subject's own, if it has any there."""
    known = index.first_clips(index.outside_test())
    by_subject: dict[str, list[float]] = {}
    for track, label in zip(index.track[known], index.mood[known], strict=True):
        by_subject.setdefault(fold(index.subjects[track]), []).append(label)
    usual = {subject: target.usual(np.array(own)) for subject, own in by_subject.items()}
    overall = target.usual(index.mood[known])
    return np.array([usual.get(fold(subject), overall) for subject in index.subjects])


def write_predictions(path: Path, index: Index, target: Target, logits: Tensor) -> None:
    ids = index.ids("test")
    tracks = index.track[ids]
    columns = {
        "track": [index.names[track] for track in tracks],
        "start": index.start[ids].tolist(),
        "mood": target.written(index.mood[ids]),
        **target.columns(logits),
        "subject": [index.subjects[track] for track in tracks],
    }
    if index.by_time or not index.classes:
        columns["baseline"] = target.written(_baselines(index, target)[tracks])
    files.write_text(path, to_csv(list(columns), zip(*columns.values(), strict=True)))
