"""Picking a few of many."""

import numpy as np


def spread(count: int, wanted: int) -> np.ndarray:
    """Up to `wanted` of the numbers below `count`, evenly apart."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int)
