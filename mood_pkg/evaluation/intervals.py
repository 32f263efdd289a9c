"""Confidence intervals that treat subjects and seeds, never clips, as the units of evidence."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mood_pkg.evaluation.scores import WEIGHTED_F1, Metric

DRAWS = 2000
_DRAWS_AT_ONCE = 100
_NEARLY_1 = 0.9999
_SIGN_TEST = 6  # fewer subjects agree on a gain's sign by chance more than once in twenty


def _resampled(sums: np.ndarray, metric: Metric) -> np.ndarray:
    """Scores, draws × seeds. The draws depend only on the number of subjects, so they pair."""
    seeds, subjects = sums.shape[:2]
    rng = np.random.default_rng(0)
    by_subject = sums.swapaxes(0, 1).reshape(subjects, -1).astype(float)
    probabilities = np.full(subjects, 1 / subjects)
    scores = []
    for _ in range(DRAWS // _DRAWS_AT_ONCE):
        totals = rng.multinomial(subjects, probabilities, _DRAWS_AT_ONCE) @ by_subject
        scores.append(metric.score(totals.reshape(-1, seeds, *sums.shape[2:])))
    return np.concatenate(scores)


def _welch_half_width(parts: list[tuple[float, float]]) -> float:
    """Of the 95% interval of a sum of variances, each given with its degrees of freedom."""
    variance = sum(part for part, _ in parts)
    if variance < 1e-20:
        return 0
    freedom = variance**2 / sum(part**2 / own_freedom for part, own_freedom in parts)
    return float(stdtrit(freedom, 0.975) * np.sqrt(variance))


def _fisher_z(correlation: Any) -> Any:
    """A scale on which a correlation's spread does not depend on its size."""
    return np.arctanh(np.clip(correlation, -_NEARLY_1, _NEARLY_1))


def interval(
    sums: np.ndarray,
    baseline: np.ndarray | None = None,
    metric: Metric = WEIGHTED_F1,
    folds: int = 1,
) -> tuple[float, float] | None:
    """The 95% interval of the mean score, or of its gain over `baseline` on the same data.

    `sums` is seeds × subjects × the metric's sums, pooled over `folds`. One subject gives none.
    """
    seeds, subjects = sums.shape[:2]
    if subjects < 2:
        return None
    by_seed = metric.score(sums.sum(1))
    draws = _resampled(sums, metric)
    if baseline is not None:
        by_seed = by_seed - metric.score(baseline.sum(1))
        draws = draws - _resampled(baseline, metric)
    mean, on_z = float(by_seed.mean()), metric.is_correlation and baseline is None
    if on_z:
        by_seed, draws, mean = _fisher_z(by_seed), _fisher_z(draws), _fisher_z(mean)
    # Resampling k units sees only (k − 1)/k of their variance, and percentiles of three seeds
    # cover far too little. So the two variances are corrected, and joined as in Welch's t.
    sizes = metric.count(sums[0]).astype(float)
    effective = max(2, sizes.sum() ** 2 / (sizes**2).sum())  # long tracks make subjects fewer
    variance = draws.mean(1).var() * effective / (effective - 1)
    if folds > 1:
        # Each fold's subjects trained the other folds, so their errors are not independent.
        variance *= 1 + folds / (folds - 1)  # Nadeau and Bengio's correction
    parts = [(variance, effective - 1)]
    if seeds > 1:
        parts.append((by_seed.var(ddof=1) / seeds, seeds - 1))  # exactly what resampling them gives
    half_width = _welch_half_width(parts)
    low, high = mean - half_width, mean + half_width
    if on_z:
        low, high = math.tanh(low), math.tanh(high)

    # Resampling cannot see subjects unlike those tested, so few or alike ones need bounds.
    if baseline is None:
        if metric.highest == 1:  # Clopper and Pearson's, for a score that is perfect on all of them
            low = min(low, 0.025 ** (1 / effective))
        return max(metric.lowest, low), min(metric.highest, high)
    widest = metric.highest - metric.lowest
    low, high = max(-widest, low), min(widest, high)
    return (low, high) if subjects >= _SIGN_TEST else (min(low, 0), max(high, 0))
