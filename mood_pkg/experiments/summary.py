"""What the study got from its corpus, and what it left out."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import Corpus
from mood_pkg.errors import Problem, Severity
from mood_pkg.evaluation import scores
from mood_pkg.experiments.survey import Survey, balance_columns
from mood_pkg.labels.clips import true_delta
from mood_pkg.labels.index import Index, load_tracks, take_stored
from mood_pkg.labels.split_file import Split
from mood_pkg.store import hdf5
from mood_pkg.store.shards import open_shards
from mood_pkg.text import to_csv


def write_summary(
    out: Path,
    labels: Path,
    shards: list[Path],
    faces: Path | None,
    settings: list[Clips],
    corpus: str,
    classes: list[str],
    synthetic: bool,
    problems: list[tuple[Severity, str, str]],
    fps: float | None,
    columns: list[dict[str, str]],
) -> None:
    """Write `summary.json`, `tracks.csv` and `left_out.csv`. `columns` are a manifest's own."""
    tracks, stored = load_tracks(labels), open_shards(shards)
    found = [Problem(*row) for row in problems]
    for track in tracks:
        found += stored[track.name].problems(track.name, track.source_frames)
        take_stored(track, stored[track.name])
    if faces:
        with hdf5.reading(faces) as file:
            found += [Problem(Severity.LEFT_OUT, *x) for x in json.loads(file.attrs["left_out"])]
    whole = Corpus(corpus, Path(corpus), classes=tuple(classes), problems=found)
    survey = Survey(whole, fps, Split({None: tracks}))
    left_out = [problem.row() for problem in dict.fromkeys(survey.problems(settings))]
    files.write_text(out / "left_out.csv", to_csv(["kind", "where", "why"], left_out))

    header = ["track", "subject", "split", "mood", "frames", "faces", *(x.name for x in settings)]
    others = list(dict.fromkeys(name for own in columns for name in own))
    header += [f"manifest_{name}" if name in header else name for name in others]
    rows = [
        [x.name, x.subject, x.split, whole.written(x.mood), x.frames, len(stored[x.name].frames)]
        + [survey.counts(clips)[at] for clips in settings]
        + [columns[at].get(name, "") for name in others]
        for at, x in enumerate(tracks)
    ]
    files.write_text(out / "tracks.csv", to_csv(header, rows))
    record = {
        "corpus": corpus,
        "classes": classes,
        "synthetic": synthetic,
        "tracks": len(tracks),
        "balance_columns": balance_columns(classes),
        "balance": {clips.name: survey.balance(clips) for clips in settings},
        "left_out": left_out,
    }
    files.write_record(out / "summary.json", record)


def write_agreement(
    out: Path, labels: Path, index_file: Path, delta_file: Path, synthetic: bool
) -> None:
    """The Siamese Δ against Δ_GT, on the clips that have both."""
    index, tracks = Index.load(index_file), load_tracks(labels)
    stored = open_shards(index.shards)
    with hdf5.reading(delta_file) as file:
        delta = file["delta"][:]
    rows = np.split(index.rows, np.searchsorted(index.track, np.arange(1, len(tracks))))
    truth = np.concatenate(
        [
            true_delta(x.expressions, np.append(stored[x.name].frames, 0)[own])
            for x, own in zip(tracks, rows, strict=True)
        ]
    )
    truth, delta = truth[delta >= 0], delta[delta >= 0]  # a clip without a face has no Δ
    record: dict[str, Any] = {"synthetic": synthetic, "clips": len(delta), "similar": delta.mean()}
    if (known := truth >= 0).any():
        matrix = scores.confusion(truth[known], delta[known], classes=2)
        record["labelled"] = {
            "clips": known.sum(),
            "kappa": scores.kappa(matrix),
            "similar": delta[known].mean(),
            "similar_gt": truth[known].mean(),
        }
    files.write_record(out / "agreement.json", record)
