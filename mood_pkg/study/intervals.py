"""Confidence intervals that treat subjects and seeds, never clips, as the units of evidence."""

import numpy as np
from scipy.special import stdtrit

from mood_pkg.scores import weighted_f1

DRAWS = 2000
_SIGN_TEST = 6  # fewer subjects agree on a gain's sign by chance more than once in twenty


def _resampled(matrices: np.ndarray) -> np.ndarray:
    """Weighted F1, draws × seeds. The draws depend only on the number of subjects, so they pair."""
    seeds, subjects = matrices.shape[:2]
    rng = np.random.default_rng(0)
    flat = matrices.swapaxes(0, 1).reshape(subjects, -1).astype(float)
    chances, scores = np.full(subjects, 1 / subjects), []
    for _ in range(DRAWS // 100):
        totals = rng.multinomial(subjects, chances, 100) @ flat
        scores.append(weighted_f1(totals.reshape(-1, seeds, *matrices.shape[2:])))
    return np.concatenate(scores)


def interval(
    matrices: np.ndarray, baseline: np.ndarray | None = None
) -> tuple[float, float] | None:
    """The 95% interval of the mean weighted F1, or of its gain over `baseline` on the same clips.

    `matrices` is seeds × subjects × true × predicted. One subject gives no interval.
    """
    seeds, subjects = matrices.shape[:2]
    if subjects < 2:
        return None
    by_seed, draws = weighted_f1(matrices.sum(1)), _resampled(matrices)
    if baseline is not None:
        by_seed, draws = by_seed - weighted_f1(baseline.sum(1)), draws - _resampled(baseline)
    # Resampling k units sees only (k − 1)/k of their variance, and percentiles of three seeds
    # cover far too little. So the two variances are corrected, and joined as in Welch's t.
    sizes = matrices[0].sum((1, 2)).astype(float)
    effective = max(2, sizes.sum() ** 2 / (sizes**2).sum())  # long tracks make subjects fewer
    parts = [(draws.mean(1).var() * effective / (effective - 1), effective - 1)]
    if seeds > 1:
        parts.append((by_seed.var(ddof=1) / seeds, seeds - 1))  # exactly what resampling them gives
    variance = sum(part for part, _ in parts)
    mean, reach = float(by_seed.mean()), 0.0
    if variance > 1e-20:
        freedom = variance**2 / sum(part**2 / free for part, free in parts)
        reach = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    # Resampling cannot see subjects unlike those tested, so few or alike ones need bounds.
    if baseline is None:  # Clopper and Pearson's, for a score that is perfect on all of them
        return max(0, min(mean - reach, 0.025 ** (1 / effective))), min(1, mean + reach)
    low, high = max(-1, mean - reach), min(1, mean + reach)
    return (low, high) if subjects >= _SIGN_TEST else (min(low, 0), max(high, 0))
