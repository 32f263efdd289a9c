"""Minimum-redundancy, maximum-relevance selection."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

_TIE = 1e-12
_BLOCK_WORDS = 2**16  # what one pass holds, so that it stays in the cache


def _binned(columns: np.ndarray, bins: int) -> np.ndarray:
    low = columns.min(0).astype(float)
    span = columns.max(0) - low
    return ((columns - low) / np.where(span > 0, span, 1) * bins).clip(max=bins - 1).astype(np.intp)


def _bitsets(codes: np.ndarray, kinds: int) -> np.ndarray:
    """columns × kinds × words: a bit for each row, set where the column has that code."""
    padded = np.full((codes.shape[1], -(-len(codes) // 64) * 64), kinds, np.min_scalar_type(kinds))
    padded[:, : len(codes)] = codes.T
    return np.stack(
        [np.packbits(padded == kind, axis=1).view(np.uint64) for kind in range(kinds)], 1
    )


class _Information:
    """Mutual information by counting bits: a joint count is the size of two sets' intersection."""

    def __init__(self, sets: np.ndarray, rows: int) -> None:
        self._sets, self._rows = sets, rows
        self._sizes = np.bitwise_count(sets).sum(-1, dtype=np.int64)
        counts = np.arange(rows + 1)
        self._n_log_n = counts * np.log(counts.clip(1))

    def __call__(self, columns: np.ndarray, other: np.ndarray) -> np.ndarray:
        other = other[other.any(1)]
        sizes, other_sizes = self._sizes[columns], np.bitwise_count(other).sum(-1, dtype=np.int64)
        joint = np.empty((len(columns), len(other), sizes.shape[1]), np.int64)
        step = max(1, _BLOCK_WORDS // self._sets[0].size)
        for start in range(0, len(columns), step):
            part = slice(start, start + step)
            block = self._sets[columns[part], :-1]
            for at, members in enumerate(other[:-1]):
                joint[part, at, :-1] = np.bitwise_count(block & members).sum(-1, dtype=np.uint32)
        # The last row and column follow from the margins.
        joint[:, :-1, -1] = other_sizes[:-1] - joint[:, :-1, :-1].sum(2)
        joint[:, -1] = sizes - joint[:, :-1].sum(1)
        f = self._n_log_n
        return (f[joint].sum((1, 2)) - f[sizes].sum(1) - f[other_sizes].sum() + f[-1]) / self._rows


class MRMR(SelectorMixin, BaseEstimator):
    """Greedily pick `k` features by relevance to the target minus mean redundancy with the picked.

    Both are mutual information over `bins` equal-width bins. A float target with more than `bins`
    values is binned too; any other is a set of classes. After `fit`, `selected_` lists the
    features in the order picked, and `relevance_` holds every feature's, in nats.
    """

    selected_: np.ndarray
    relevance_: np.ndarray

    def __init__(self, k: int = 10, bins: int = 10) -> None:
        self.k, self.bins = k, bins

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        columns, target = validate_data(self, X, y)
        rows, count = columns.shape
        if not isinstance(self.k, Integral) or not 1 <= self.k <= count:
            raise ValueError(f"k must be from 1 to n_features={count}, not {self.k!r}.")
        if not isinstance(self.bins, Integral) or not 2 <= self.bins <= 1024:
            raise ValueError(f"bins must be from 2 to 1024, not {self.bins!r}.")
        values, codes = np.unique(target, return_inverse=True)
        if target.dtype.kind == "f" and len(values) > self.bins:
            codes = _binned(target, self.bins)
        parts = (columns[:, start : start + 64] for start in range(0, count, 64))
        sets = np.concatenate([_bitsets(_binned(part, self.bins), self.bins) for part in parts])
        information = _Information(sets, rows)
        self.relevance_ = information(
            np.arange(count), _bitsets(codes[:, None], codes.max() + 1)[0]
        )

        picked, left, redundancy = [], np.arange(count), np.zeros(count)
        while len(picked) < self.k:
            if picked:
                redundancy[left] += information(left, sets[picked[-1]])
            merit = self.relevance_[left] - redundancy[left] / max(1, len(picked))
            best = np.argmax(merit >= merit.max() - _TIE)  # the first, whatever the rounding
            picked.append(left[best])
            left = np.delete(left, best)
        self.selected_ = np.array(picked)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
