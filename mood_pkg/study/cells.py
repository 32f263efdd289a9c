"""A table cell's figures, computed from its runs' predictions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mood_pkg import files, scores
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.errors import UserError
from mood_pkg.study.intervals import interval


@dataclass(frozen=True)
class Evidence:
    clips: np.ndarray  # seeds × subjects with test clips × true × predicted
    tracks: np.ndarray  # seeds × true × predicted, a track's answer being its mean probability
    validation_f1: float


def _tally(
    folder: Path, record: dict[str, Any], subject_of: dict[str, int], count: int
) -> tuple[np.ndarray, np.ndarray]:
    path, chances = folder / files.PREDICTIONS, [f"p_{mood}" for mood in MOODS]
    changed = UserError(f"{path} no longer matches its run. Delete it, and it is restored.")
    # As a category, a column of names such as 007 would be read as numbers.
    kinds = {"track": "str", "mood": "category", "predicted": "category"}
    kinds |= dict.fromkeys(chances, "float64")
    try:
        table = pd.read_csv(path, dtype=kinds, usecols=list(kinds), na_filter=False)
        true, predicted = (
            np.array([MOODS.index(x) for x in table[name].cat.categories])[table[name].cat.codes]
            for name in ("mood", "predicted")
        )
        track, names = pd.factorize(table["track"])
        subjects = np.array([subject_of[name] for name in names])
    except (ValueError, KeyError):
        raise changed from None
    clips = np.bincount(subjects[track] * 9 + true * 3 + predicted, minlength=count * 9).reshape(
        -1, 3, 3
    )
    if (
        len(table) != record["clips"]["test"]
        or abs(scores.weighted_f1(clips.sum(0)) - record["weighted_f1"]) > 1e-9
    ):
        raise changed
    answers = np.argmax([np.bincount(track, table[name]) for name in chances], axis=0)
    return clips, scores.confusion(true[np.unique(track, return_index=True)[1]], answers)


def gather_evidence(folders: list[Path], subject_of: dict[str, int]) -> Evidence:
    """The folds of a seed are pooled, so that each subject counts once."""
    clips: dict[int, np.ndarray] = {}
    tracks: dict[int, np.ndarray] = {}
    validation, count = [], max(subject_of.values()) + 1
    for folder in folders:
        record = files.read_json(folder / files.RECORD)
        files.check_format(folder / files.RECORD, record["format"], files.RECORD_FORMAT)
        seed = record["settings"]["seed"]
        for totals, tally in zip(
            (clips, tracks), _tally(folder, record, subject_of, count), strict=True
        ):
            totals[seed] = totals.get(seed, 0) + tally
        validation.append(record["validation_f1"])
    by_subject = np.stack(list(clips.values()))
    tested = by_subject[0].any((1, 2))
    return Evidence(
        by_subject[:, tested], np.stack(list(tracks.values())), float(np.mean(validation))
    )


def figures(evidence: Evidence, baseline: Evidence | None) -> dict[str, Any]:
    """Means over seeds. `baseline` is ResMood on the same clips."""
    totals = evidence.clips.sum(1)
    by_seed = scores.weighted_f1(totals)
    low, high = interval(evidence.clips) or (None, None)
    gain = gain_percent = gain_low = gain_high = None
    if baseline:
        reference = float(scores.weighted_f1(baseline.clips.sum(1)).mean())
        gain = float(by_seed.mean()) - reference
        gain_percent = 100 * gain / reference if reference else None
        gain_low, gain_high = interval(evidence.clips, baseline.clips) or (None, None)
    named = (totals.sum((0, 1)) + totals.sum((0, 2))) > 0
    by_class = zip(MOODS, scores.class_f1(totals).mean(0).tolist(), named, strict=True)
    return {
        "weighted_f1": float(by_seed.mean()),
        "sd": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
        "low": low,
        "high": high,
        "majority_f1": scores.majority_f1(totals[0]),
        "gain": gain,
        "gain_low": gain_low,
        "gain_high": gain_high,
        "gain_percent": gain_percent,
        "macro_f1": float(scores.macro_f1(totals).mean()),
        **{f"f1_{mood}": value if occurs else None for mood, value, occurs in by_class},
        "track_f1": float(scores.weighted_f1(evidence.tracks).mean()),
        "validation_f1": evidence.validation_f1,
        "seeds": len(by_seed),
        "test_subjects": evidence.clips.shape[1],
        "test_clips": int(totals[0].sum()),
    }
