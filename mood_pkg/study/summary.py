"""What the study got from its corpus, and what it left out."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files, scores
from mood_pkg.config.settings import Clips, Data
from mood_pkg.corpora.tracks import MOODS, Corpus
from mood_pkg.errors import Problem, Severity
from mood_pkg.labels.clips import true_delta
from mood_pkg.labels.index import Index, load_tracks, take_stored
from mood_pkg.store import hdf5
from mood_pkg.store.shards import StoredTrack, open_shards
from mood_pkg.study.survey import Survey
from mood_pkg.text import to_csv


def ingest_problems(name: str, stored: StoredTrack, declared_frames: int) -> list[Problem]:
    found = [
        Problem(Severity.LEFT_OUT, f"{name}/{x}", "is not a readable picture.")
        for x in stored.unreadable
    ]
    if stored.people > 1:
        what = f"shows {stored.people} people; the one seen longest and largest is its subject."
        found.append(Problem(Severity.NOTE, name, what))
    if 0 < len(stored.times) < 0.95 * declared_frames:
        what = f"is cut short: {len(stored.times)} of its {declared_frames} frames can be decoded."
        found.append(Problem(Severity.NOTE, name, what))
    return found


def write_summary(
    out: Path,
    labels: Path,
    shards: list[Path],
    faces: Path | None,
    settings: list[Clips],
    kind: str,
    synthetic: bool,
    problems: list[tuple[Severity, str, str]],
    tables_left_out: dict[str, str],
    data: Data,
) -> dict[str, Any]:
    tracks, stored = load_tracks(labels), open_shards(shards)
    corpus = Corpus(kind, data.corpus or Path(), problems=[Problem(*x) for x in problems])
    for track in tracks:
        corpus.problems += ingest_problems(track.name, stored[track.name], track.source_frames)
        take_stored(track, stored[track.name])
    if faces:
        with hdf5.reading(faces) as file:
            corpus.problems += [
                Problem(Severity.LEFT_OUT, *x) for x in json.loads(file.attrs["left_out"])
            ]
    for name, reason in tables_left_out.items():
        corpus.report(Severity.LEFT_OUT, f"table {name}", f"{reason}.")
    survey = Survey(corpus, data, {None: tracks})
    found = [x.row() for x in dict.fromkeys(survey.problems(settings))]
    files.write_text(out.with_name("left_out.csv"), to_csv(["kind", "where", "why"], found))

    header = ["track", "subject", "split", "mood", "frames", "faces", *(x.name for x in settings)]
    rows = [
        [x.name, x.subject, x.split, MOODS[x.mood or 0], x.frames, len(stored[x.name].frames)]
        + [survey.counts(clips)[at] for clips in settings]
        for at, x in enumerate(tracks)
    ]
    files.write_text(out.with_name("tracks.csv"), to_csv(header, rows))
    return {
        "corpus": kind,
        "synthetic": synthetic,
        "tracks": len(tracks),
        "balance": {clips.name: survey.balance(clips) for clips in settings},
        "left_out": found,
        "files": ["tracks.csv", "left_out.csv"],
    }


def write_agreement(
    out: Path, labels: Path, index_file: Path, delta_file: Path, synthetic: bool
) -> dict[str, Any]:
    """The Siamese Δ against Δ_GT, on the clips that have both."""
    index, tracks = Index.load(index_file), load_tracks(labels)
    stored = open_shards(index.shards)
    with hdf5.reading(delta_file) as file:
        delta = file["delta"][:]
    rows = np.split(index.rows, np.searchsorted(index.track, np.arange(1, len(tracks))))
    truth = np.concatenate(
        [
            true_delta(x.expressions, stored[x.name].frames[own])
            for x, own in zip(tracks, rows, strict=True)
        ]
    )
    record = {"synthetic": synthetic, "clips": len(delta), "similar": delta.mean()}
    if (known := truth >= 0).any():
        matrix = scores.confusion(truth[known], delta[known], classes=2)
        record["labelled"] = {
            "clips": known.sum(),
            "kappa": scores.kappa(matrix),
            "similar": delta[known].mean(),
            "similar_gt": truth[known].mean(),
        }
    return record
