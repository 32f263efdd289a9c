"""With many recordings a person: what a model knows between people, and what within one.

A model that only recognises who is usually low scores well overall, and knows nothing of a day.
"""

from typing import Any

import numpy as np

from mood_pkg.evaluation import scores
from mood_pkg.evaluation.intervals import interval

Part = (
    tuple[np.ndarray, scores.Metric] | None
)  # seeds × subjects × sums; None if labels do not vary


def _of_numbers(sums: np.ndarray) -> tuple[Part, Part]:
    """Pearson's r of the people's means, and of each recording's distance from its person's."""
    count, x, y = np.moveaxis(sums[..., :3], -1, 0)
    mean_x, mean_y = x / count, y / count
    between = np.stack([count**0, mean_x, mean_y, mean_x**2, mean_y**2, mean_x * mean_y], -1)
    _, variance_x, variance_y, covariance = scores.central(sums)
    centred = np.stack([count**0, 0 * x, 0 * y, variance_x, variance_y, covariance], -1)
    within = (count[..., None] * centred)[:, count[0] > 1]
    return (
        (between, scores.PEARSON) if scores.central(between[0].sum(0))[1] else None,
        (within, scores.PEARSON) if variance_x.any() else None,
    )


def _kappa(agreed: np.ndarray, expected: np.ndarray, total: np.ndarray) -> np.ndarray:
    room = total - expected
    return (agreed - expected) / np.where(room > 1e-9, room, np.inf)


def _within_kappa(sums: np.ndarray) -> np.ndarray:
    total, agreed, expected = np.moveaxis(sums, -1, 0)
    return _kappa(agreed, expected, total)


def _between_kappa(sums: np.ndarray) -> np.ndarray:
    true, predicted = np.split(sums[..., 2:], 2, -1)
    return _kappa(sums[..., 1], (true * predicted).sum(-1) / sums[..., 0], sums[..., 0])


_BETWEEN_KAPPA = scores.Metric(_between_kappa, scores.CCC.count, lowest=-1)
_WITHIN_KAPPA = scores.Metric(_within_kappa, scores.CCC.count, lowest=-1)


def _of_classes(matrices: np.ndarray) -> tuple[Part, Part]:
    """Cohen's κ in two steps, through the agreement that answers shuffled within a person keep."""
    true, predicted = matrices.sum(-1), matrices.sum(-2)
    count = true.sum(-1)
    shuffled = (true * predicted).sum(-1) / count
    between = np.concatenate([np.stack([count, shuffled], -1), true, predicted], -1)
    within = np.stack([count, np.trace(matrices, 0, -2, -1), shuffled], -1)
    shares, varies = true[0] / count[0, :, None], np.count_nonzero(true[0], axis=-1) > 1
    return (
        (between, _BETWEEN_KAPPA) if np.ptp(shares, axis=0).max() > 1e-9 else None,
        (within[:, varies], _WITHIN_KAPPA) if varies.any() else None,
    )


def between_and_within(sums: np.ndarray, metric: scores.Metric, folds: int = 1) -> dict[str, Any]:
    """From seeds × subjects × the sums of recordings. Empty unless most people have several."""
    if sums.shape[1] < 2 or np.median(metric.count(sums[0])) < 2:
        return {}
    parts = _of_classes(sums) if metric is scores.WEIGHTED_F1 else _of_numbers(sums)
    found: dict[str, Any] = {}
    for name, part in zip(("between", "within"), parts, strict=True):
        value, ends = None, None
        if part:
            value = float(part[1].score(part[0].sum(1)).mean())
            ends = interval(part[0], metric=part[1], folds=folds)
        low, high = ends or (None, None)
        found |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return found
