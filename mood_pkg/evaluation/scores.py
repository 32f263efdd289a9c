"""Scores, computed from sums that can be added over subjects, many at once.

For classes the sums are a confusion matrix (… × true × predicted); for ratings, six `moments`; for
a number of each recording, those and the absolute errors.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

ONE_SIDED_95 = 1.645  # the normal distribution's quantile
_ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


def confusion(true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    cells = true.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def class_f1(matrix: np.ndarray) -> np.ndarray:
    """0 for a class that neither occurs nor is predicted."""
    mentions = matrix.sum(-1) + matrix.sum(-2)
    return 2 * np.diagonal(matrix, 0, -2, -1) / np.where(mentions > 0, mentions, 1)


def weighted_f1(matrix: np.ndarray) -> np.ndarray:
    support = matrix.sum(-1)
    return (class_f1(matrix) * support).sum(-1) / support.sum(-1)


def macro_f1(matrix: np.ndarray) -> np.ndarray:
    """Over the classes that occur or are predicted, as in scikit-learn."""
    return class_f1(matrix).sum(-1) / np.count_nonzero(matrix.sum(-1) + matrix.sum(-2), axis=-1)


def majority_f1(matrix: np.ndarray) -> float:
    """The weighted F1 of always answering the commonest class."""
    share = matrix.sum(-1).max() / matrix.sum()
    return float(2 * share**2 / (1 + share))


def guessing_f1(matrix: np.ndarray) -> float:
    """The weighted F1 of answering at random, each class as often as it occurs."""
    return float(np.square(matrix.sum(-1) / matrix.sum()).sum())


def balanced_accuracy(matrix: np.ndarray) -> float:
    """The mean recall of the k classes that occur. No constant answer scores above 1/k."""
    support = matrix.sum(-1)
    return float(np.mean(np.diagonal(matrix)[support > 0] / support[support > 0]))


def chance_bound(tracks: np.ndarray) -> float:
    """The balanced accuracy that guessing exceeds once in twenty, given each class's tracks.

    It guesses once a track, since a track's clips are no independent evidence. With a single
    class the bound is 1, which nothing exceeds.
    """
    tracks = tracks[tracks > 0]
    chance = 1 / len(tracks)
    standard_error = np.sqrt(np.sum(chance * (1 - chance) / tracks)) / len(tracks)
    return float(chance + ONE_SIDED_95 * standard_error)


def kappa(matrix: np.ndarray) -> float | None:
    """Cohen's κ; None where both sides only ever give one answer, the same."""
    shares = matrix / matrix.sum()
    chance = shares.sum(0) @ shares.sum(1)
    return None if chance >= 1 else float((np.trace(shares) - chance) / (1 - chance))


def moments(rated: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """With ratings x and predictions y: the count, Σx, Σy, Σx², Σy² and Σxy."""
    x, y = rated.astype(np.float64), predicted.astype(np.float64)
    return np.array([len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y])


def central(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The difference of the means, the variances of ratings and predictions, their covariance."""
    _, x, y, xx, yy, xy = np.moveaxis(sums[..., :6] / sums[..., :1], -1, 0)
    variance_x = np.where(xx - x * x > _ROUNDING * xx, xx - x * x, 0)
    variance_y = np.where(yy - y * y > _ROUNDING * yy, yy - y * y, 0)
    covariance = np.where(variance_x * variance_y > 0, xy - x * y, 0)
    return x - y, variance_x, variance_y, covariance


def ccc(sums: np.ndarray) -> np.ndarray:
    """Lin's concordance. Any constant scores 0."""
    bias, variance_x, variance_y, covariance = central(sums)
    spread = variance_x + variance_y + bias**2
    return 2 * covariance / np.where(spread > 0, spread, 1)


def pearson(sums: np.ndarray) -> np.ndarray:
    """0 where either side is constant."""
    _, variance_x, variance_y, covariance = central(sums)
    return covariance / np.sqrt(np.where(covariance != 0, variance_x * variance_y, 1))


def agreement(sums: np.ndarray) -> dict[str, float | None]:
    """RMSE, Pearson's CC and the CCC. A constant has no CC, and two equal ones have no CCC."""
    bias, variance_x, variance_y, covariance = map(float, central(sums))
    spread = variance_x + variance_y + bias**2
    return {
        "rmse": max(0, spread - 2 * covariance) ** 0.5,
        "cc": covariance / (variance_x * variance_y) ** 0.5 if variance_x * variance_y else None,
        "ccc": float(ccc(sums)) if spread else None,
    }


@dataclass(frozen=True)
class Metric:
    """A score, as `intervals` needs it."""

    score: Callable[[np.ndarray], np.ndarray]
    count: Callable[[np.ndarray], np.ndarray]  # the clips or frames behind some sums
    lowest: float
    highest: float = 1
    is_correlation: bool = False  # then its interval is made on Fisher's z


WEIGHTED_F1 = Metric(weighted_f1, lambda matrix: matrix.sum((-2, -1)), lowest=0)
CCC = Metric(ccc, lambda sums: sums[..., 0], lowest=-1, is_correlation=True)
PEARSON = Metric(pearson, CCC.count, lowest=-1, is_correlation=True)
MAE = Metric(lambda sums: sums[..., 6] / sums[..., 0], CCC.count, lowest=0, highest=np.inf)
