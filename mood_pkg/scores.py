"""Scores. Those of classes take confusion matrices (… × true × predicted), many at once."""

import numpy as np


def confusion(true: np.ndarray, predicted: np.ndarray, classes: int = 3) -> np.ndarray:
    cells = true.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def class_f1(matrix: np.ndarray) -> np.ndarray:
    """0 for a class that neither occurs nor is predicted."""
    named = matrix.sum(-1) + matrix.sum(-2)
    return 2 * np.diagonal(matrix, 0, -2, -1) / np.where(named > 0, named, 1)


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


def kappa(matrix: np.ndarray) -> float | None:
    """Cohen's κ; None where both sides only ever give one answer, the same."""
    shares = matrix / matrix.sum()
    chance = shares.sum(0) @ shares.sum(1)
    return None if chance >= 1 else float((np.trace(shares) - chance) / (1 - chance))


def agreement(rated: np.ndarray, predicted: np.ndarray) -> dict[str, float | None]:
    """RMSE, Pearson's CC and Lin's CCC. A constant has no CC."""
    varies = np.ptp(rated) > 0 and np.ptp(predicted) > 0
    covariance = np.mean((rated - rated.mean()) * (predicted - predicted.mean())) if varies else 0
    spread = rated.var() + predicted.var() + (rated.mean() - predicted.mean()) ** 2
    return {
        "rmse": float(np.sqrt(np.mean((rated - predicted) ** 2))),
        "cc": float(covariance / (rated.std() * predicted.std())) if varies else None,
        "ccc": float(2 * covariance / spread) if spread else None,
    }
