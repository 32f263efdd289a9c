"""A study's one score: that of choosing a model by validation, on people whom it never saw."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from mood_pkg import files
from mood_pkg.evaluation import scores
from mood_pkg.evaluation.cells import baseline_score, gather_evidence, number_subjects
from mood_pkg.evaluation.choice import best_in_each_fold
from mood_pkg.evaluation.intervals import interval
from mood_pkg.evaluation.render import score
from mood_pkg.evaluation.repeated import between_and_within
from mood_pkg.evaluation.scoring import scoring_of

HEADLINE = "headline.json"
_METRICS = {"weighted_f1": "weighted F1", "ccc": "CCC"}


def write_headline(
    out: Path,
    candidates: list[list[Path]],
    labels: Path,
    unit: Literal["recording", "clip"],
    synthetic: bool,
) -> None:
    evidence = gather_evidence(best_in_each_fold(candidates), number_subjects(labels))
    sums, baseline = evidence.tracks, evidence.baseline_tracks
    if unit == "clip":
        sums, baseline = evidence.clips, evidence.baseline_clips
    metric, first = evidence.metric, evidence.records[0]
    low, high = interval(sums, metric=metric, folds=evidence.folds) or (None, None)
    headline = {
        "model": " or ".join(sorted({record["model"] for record in evidence.records})),
        "backbones": sorted(
            {Path(x["settings"]["network"]["backbone"]).name for x in evidence.records}
        ),
        "unit": unit,
        "metric": scoring_of(first).score,
        "score": metric.score(sums.sum(1)).mean(),
        "low": low,
        "high": high,
        "baseline": baseline_score(evidence, sums, baseline),
        "subjects": sums.shape[1],
        "count": int(metric.count(sums[0]).sum()),
        "seeds": len(sums),
        "centred": first["settings"]["network"]["centre"],
        "synthetic": synthetic,
        "label": first.get("label", "mood"),
        "subject_dependent": first.get("subject_dependent", False),
        **between_and_within(evidence.tracks, metric, evidence.folds),
    }
    files.write_record(out / HEADLINE, headline)


def write_valence_headline(out: Path, fit: Path, model: str, synthetic: bool) -> None:
    """Of the exported regressor for face and voice, whose delay the training subjects chose."""
    record = files.read_json(next(fit.glob("[!.]*.json")))
    sums = np.array([list(record["moments"].values())])
    low, high = interval(sums, metric=scores.CCC) or (None, None)
    headline = {
        "model": model,
        "unit": "clip",
        "metric": "ccc",
        "score": record["pooled"]["ccc"],
        "low": low,
        "high": high,
        "baseline": 0,
        "subjects": sums.shape[1],
        "count": int(sums[..., 0].sum()),
        "seeds": 1,
        "centred": False,
        "synthetic": synthetic,
    }
    files.write_record(out / HEADLINE, headline)


def model_words(headline: dict[str, Any]) -> str:
    backbones = " or ".join(headline.get("backbones", ()))
    return f"{headline['model']} on {backbones}" if backbones else headline["model"]


def in_words(headline: dict[str, Any]) -> str:
    words = f"{_METRICS[headline['metric']]} of {score(headline['score'])}"
    if headline["low"] is not None:
        words += f" (95% interval {score(headline['low'])} to {score(headline['high'])})"
    unit = headline["unit"] if "backbones" in headline else "frame"  # as in the valence study
    whom = "unseen subjects"
    if headline.get("subject_dependent"):
        whom = "subjects whose earlier ones it learnt from (subject-dependent)"
    words += f" over {headline['count']:,} {unit}s of {headline['subjects']:,} {whom}"
    if headline["centred"]:
        words += ", each centred on their own mean"
    words += f"; without looking at them, {score(headline['baseline'])}"
    return f"{words} (synthetic)" if headline["synthetic"] else words
