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
from mood_pkg.evaluation.repeated import between_and_within
from mood_pkg.evaluation.scoring import scoring_of
from mood_pkg.labels.index import load_tracks
from mood_pkg.text import from_inert

Sums = dict[str, np.ndarray]  # by the name of a field of `Evidence`


@dataclass(frozen=True)
class Evidence:
    """What a cell's runs predicted, as seeds × tested subjects × sums; and the runs' records."""

    classes: list[str]  # none for a number
    clips: np.ndarray  # a number is scored by recording, so for one these are the `tracks`
    tracks: np.ndarray  # each track is answered by the mean over its clips
    records: list[dict[str, Any]]
    # The same of the baseline's answers, where the runs give any.
    baseline_clips: np.ndarray | None = None
    baseline_tracks: np.ndarray | None = None

    @property
    def metric(self) -> scores.Metric:
        return scores.WEIGHTED_F1 if self.classes else scores.CCC

    @property
    def folds(self) -> int:
        return len({record["settings"]["fold"] for record in self.records})


def _numbered(column: pd.Series, numbers: dict[str, int]) -> np.ndarray:
    codes, names = pd.factorize(column)
    return np.array([numbers[from_inert(name)] for name in names])[codes]


def _class_sums(
    table: pd.DataFrame, classes: list[str], subject: np.ndarray, subjects: int
) -> Sums:
    places = {name: at for at, name in enumerate(classes)}
    true, track = _numbered(table["mood"], places), pd.factorize(table["track"])[0]
    first_clips = np.unique(track, return_index=True)[1]

    def count(answers: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        matrices = np.zeros((subjects, len(classes), len(classes)), np.int64)
        np.add.at(matrices, (subject[rows], true[rows], answers), 1)
        return matrices

    by_track = np.argmax([np.bincount(track, table[f"p_{name}"]) for name in classes], axis=0)
    sums = {
        "clips": count(_numbered(table["predicted"], places), slice(None)),
        "tracks": count(by_track, first_clips),
    }
    if "baseline" in table:
        usual = _numbered(table["baseline"], places)
        sums["baseline_clips"] = count(usual, slice(None))
        sums["baseline_tracks"] = count(usual[first_clips], first_clips)
    return sums


def _number_sums(table: pd.DataFrame, subject: np.ndarray, subjects: int) -> Sums:
    tracks = table.assign(subject=subject).groupby("track").mean()
    x = tracks["mood"].to_numpy()
    sums: Sums = {}
    for prefix, column in {"": "predicted", "baseline_": "baseline"}.items():
        y, own = tracks[column].to_numpy(), np.zeros((subjects, 7))
        terms = np.column_stack([x**0, x, y, x * x, y * y, x * y, abs(x - y)])
        np.add.at(own, tracks["subject"].to_numpy(int), terms)
        sums |= {f"{prefix}clips": own, f"{prefix}tracks": own}
    return sums


def read_predictions(path: Path, classes: list[str]) -> pd.DataFrame:
    # Read as text first: as a category, a column of names such as 007 would become numbers.
    types = dict.fromkeys(("mood", "predicted", "baseline"), "str" if classes else "float64")
    types |= {"track": "str"} | {f"p_{name}": "float64" for name in classes}
    return pd.read_csv(path, dtype=types, usecols=types.__contains__, na_filter=False)


def _sums(path: Path, classes: list[str], subject_of: dict[str, int]) -> Sums:
    """A run's, for each subject."""
    table = read_predictions(path, classes)
    subjects = _numbered(table["track"], subject_of), max(subject_of.values()) + 1
    return _class_sums(table, classes, *subjects) if classes else _number_sums(table, *subjects)


def number_subjects(labels: Path) -> dict[str, int]:
    """For each track's name, a number for its subject."""
    numbers: dict[str, int] = {}
    return {x.name: numbers.setdefault(fold(x.subject), len(numbers)) for x in load_tracks(labels)}


def gather_evidence(folders: list[Path], subject_of: dict[str, int]) -> Evidence:
    """`subject_of` numbers each track's subject. A seed's folds are pooled, so each counts once."""
    records = [files.read_json(folder / files.RECORD) for folder in folders]
    classes = records[0]["classes"]
    by_seed: dict[int, Sums] = {}
    for folder, record in zip(folders, records, strict=True):
        pooled = by_seed.setdefault(record["settings"]["seed"], {})
        for name, own in _sums(folder / files.PREDICTIONS, classes, subject_of).items():
            pooled[name] = pooled.get(name, 0) + own
    tested = pooled["clips"].reshape(len(pooled["clips"]), -1).any(1)
    stacked = {name: np.stack([x[name][tested] for x in by_seed.values()]) for name in pooled}
    return Evidence(classes, records=records, **stacked)


def _mean(metric: scores.Metric, sums: np.ndarray) -> float:
    return float(metric.score(sums.sum(1)).mean())


def _with_interval(
    name: str, metric: scores.Metric, evidence: Evidence, baseline: np.ndarray | None = None
) -> dict[str, float | None]:
    sums = evidence.clips
    low, high = interval(sums, baseline, metric, evidence.folds) or (None, None)
    value = _mean(metric, sums) - (0 if baseline is None else _mean(metric, baseline))
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def gain(evidence: Evidence, baseline: Evidence | None) -> dict[str, float | None]:
    """In the score, over another model on the same clips, with its paired interval."""
    if baseline is None:
        return dict.fromkeys(("gain", "gain_low", "gain_high", "gain_percent"))
    found = _with_interval("gain", evidence.metric, evidence, baseline.clips)
    ours, theirs = (_mean(x.metric, x.clips) for x in (evidence, baseline))
    # A CCC may be near or below 0, where a share of it means nothing.
    percent = 100 * (ours - theirs) / theirs if theirs and evidence.classes else None
    return found | {"gain_percent": percent}


def baseline_score(evidence: Evidence, sums: np.ndarray, own: np.ndarray | None) -> float:
    """The best score on these `sums` without looking; `own` are those of the baseline's answers."""
    totals = sums[0].sum(0)
    blind = [scores.majority_f1(totals), scores.guessing_f1(totals)] if evidence.classes else [0.0]
    if own is not None and evidence.records[0].get("subject_dependent"):
        blind.append(_mean(evidence.metric, own))
    return max(blind)


def _class_figures(evidence: Evidence, gains: dict[str, float | None]) -> dict[str, Any]:
    totals = evidence.clips.sum(1)
    is_mentioned = (totals.sum((0, 1)) + totals.sum((0, 2))) > 0
    class_f1 = scores.class_f1(totals).mean(0).tolist()
    return {
        "majority_f1": scores.majority_f1(totals[0]),
        **gains,
        "macro_f1": float(scores.macro_f1(totals).mean()),
        **{
            f"f1_{name}": class_f1[at] if is_mentioned[at] else None
            for at, name in enumerate(evidence.classes)
        },
        "track_f1": _mean(scores.WEIGHTED_F1, evidence.tracks),
    }


def _number_figures(evidence: Evidence, gains: dict[str, float | None]) -> dict[str, Any]:
    baseline = evidence.baseline_tracks
    assert baseline is not None
    is_personal = evidence.records[0].get("subject_dependent")
    return {
        # Pooled over folds, the training means would seem to disagree with the labels.
        "baseline_ccc": _mean(scores.CCC, baseline) if is_personal else 0.0,
        **gains,
        **_with_interval("r", scores.PEARSON, evidence),
        **_with_interval("mae", scores.MAE, evidence),
        "baseline_mae": _mean(scores.MAE, baseline),
        **_with_interval("mae_change", scores.MAE, evidence, baseline),
    }


def figures(evidence: Evidence, baseline: Evidence | None) -> dict[str, Any]:
    """A cell's columns. Scores are means over seeds."""
    metric, records = evidence.metric, evidence.records
    scoring, by_seed = scoring_of(records[0]), metric.score(evidence.clips.sum(1))
    low, high = interval(evidence.clips, metric=metric, folds=evidence.folds) or (None, None)
    of_kind = _class_figures if evidence.classes else _number_figures
    cell = {
        scoring.score: float(by_seed.mean()),
        "sd": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
        "low": low,
        "high": high,
        **of_kind(evidence, gain(evidence, baseline)),
        scoring.validation: float(np.mean([record[scoring.validation] for record in records])),
        "seeds": len(by_seed),
        "test_subjects": evidence.clips.shape[1],
        "test_clips" if evidence.classes else "test_recordings": int(
            metric.count(evidence.clips[0]).sum()
        ),
        "chosen": False,
        "runs": len(records),
        "runs_at_chance": sum(not record["beats_chance"] for record in records),
        "best_baseline": baseline_score(evidence, evidence.clips, evidence.baseline_clips),
        **between_and_within(evidence.tracks, metric, evidence.folds),
    }
    if records[0].get("subject_dependent"):
        assert evidence.baseline_clips is not None
        cell |= {
            "subject_dependent": True,
            scoring.baseline: _mean(metric, evidence.baseline_clips),
        }
    return cell
