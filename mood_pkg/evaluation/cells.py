"""A table cell's figures, computed from its runs' predictions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mood_pkg import files
from mood_pkg.corpora.layout import fold
from mood_pkg.evaluation import scores
from mood_pkg.evaluation.intervals import interval
from mood_pkg.labels.index import load_tracks
from mood_pkg.text import from_inert


@dataclass(frozen=True)
class Evidence:
    """What a cell's runs predicted, as confusion counts, and the runs' records."""

    classes: list[str]
    clips: np.ndarray  # seeds × subjects with test clips × true × predicted
    tracks: np.ndarray  # the same of whole tracks, each classed by its mean probabilities
    records: list[dict[str, Any]]


def _count(
    path: Path, classes: list[str], subject_of: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """A run's confusion counts for each subject: of clips, and of whole tracks."""
    probabilities = [f"p_{name}" for name in classes]
    # Read as text first: as a category, a column of names such as 007 would become numbers.
    types = dict.fromkeys(("track", "mood", "predicted"), "str")
    types |= dict.fromkeys(probabilities, "float64")
    table = pd.read_csv(path, dtype=types, usecols=list(types), na_filter=False)

    def numbered(column: str, numbers: dict[str, int]) -> np.ndarray:
        codes, names = pd.factorize(table[column])
        return np.array([numbers[from_inert(name)] for name in names])[codes]

    class_numbers = {name: at for at, name in enumerate(classes)}
    true, predicted = numbered("mood", class_numbers), numbered("predicted", class_numbers)
    clips = np.zeros((max(subject_of.values()) + 1, len(classes), len(classes)), np.int64)
    subject = numbered("track", subject_of)
    np.add.at(clips, (subject, true, predicted), 1)

    track = pd.factorize(table["track"])[0]
    answers = np.argmax([np.bincount(track, table[name]) for name in probabilities], axis=0)
    first_clips = np.unique(track, return_index=True)[1]
    tracks = np.zeros_like(clips)
    np.add.at(tracks, (subject[first_clips], true[first_clips], answers), 1)
    return clips, tracks


def number_subjects(labels: Path) -> dict[str, int]:
    """For each track's name, a number for its subject."""
    numbers: dict[str, int] = {}
    return {x.name: numbers.setdefault(fold(x.subject), len(numbers)) for x in load_tracks(labels)}


def gather_evidence(folders: list[Path], subject_of: dict[str, int]) -> Evidence:
    """`subject_of` numbers each track's subject. A seed's folds are pooled, so each counts once."""
    records = [files.read_json(folder / files.RECORD) for folder in folders]
    classes = records[0]["classes"]
    clips: dict[int, np.ndarray] = {}
    tracks: dict[int, np.ndarray] = {}
    for folder, record in zip(folders, records, strict=True):
        seed = record["settings"]["seed"]
        own_clips, own_tracks = _count(folder / files.PREDICTIONS, classes, subject_of)
        clips[seed] = clips.get(seed, 0) + own_clips
        tracks[seed] = tracks.get(seed, 0) + own_tracks
    by_subject = np.stack(list(clips.values()))
    tested = by_subject[0].any((1, 2))
    return Evidence(
        classes, by_subject[:, tested], np.stack(list(tracks.values()))[:, tested], records
    )


def gain(evidence: Evidence, baseline: Evidence | None) -> dict[str, float | None]:
    """In weighted F1 over another model on the same clips, with its paired interval."""
    if baseline is None:
        return dict.fromkeys(("gain", "gain_low", "gain_high", "gain_percent"))
    ours, theirs = (float(scores.weighted_f1(x.clips.sum(1)).mean()) for x in (evidence, baseline))
    low, high = interval(evidence.clips, baseline.clips) or (None, None)
    return {
        "gain": ours - theirs,
        "gain_low": low,
        "gain_high": high,
        "gain_percent": 100 * (ours - theirs) / theirs if theirs else None,
    }


def figures(evidence: Evidence, baseline: Evidence | None) -> dict[str, Any]:
    """A cell's columns. Scores are means over seeds."""
    totals = evidence.clips.sum(1)
    by_seed = scores.weighted_f1(totals)
    low, high = interval(evidence.clips) or (None, None)
    is_mentioned = (totals.sum((0, 1)) + totals.sum((0, 2))) > 0
    class_f1 = scores.class_f1(totals).mean(0).tolist()
    return {
        "weighted_f1": float(by_seed.mean()),
        "sd": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
        "low": low,
        "high": high,
        "majority_f1": scores.majority_f1(totals[0]),
        **gain(evidence, baseline),
        "macro_f1": float(scores.macro_f1(totals).mean()),
        **{
            f"f1_{name}": class_f1[at] if is_mentioned[at] else None
            for at, name in enumerate(evidence.classes)
        },
        "track_f1": float(scores.weighted_f1(evidence.tracks.sum(1)).mean()),
        "validation_f1": float(np.mean([x["validation_f1"] for x in evidence.records])),
        "seeds": len(by_seed),
        "test_subjects": evidence.clips.shape[1],
        "test_clips": int(totals[0].sum()),
        "chosen": False,
        "runs": len(evidence.records),
        "runs_at_chance": sum(not x["beats_chance"] for x in evidence.records),
    }
