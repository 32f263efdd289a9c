"""128 of 1,024 features over 20,000 rows, beside fast-select."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from fast_select import mRMR

from benchmarks.common import seconds
from mood_pkg.valence import MRMR


def _codes(values: np.ndarray) -> np.ndarray:
    return np.digitize(values, np.linspace(values.min(), values.max(), 11)[1:-1])


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(20_000, 40))
    x = hidden @ rng.normal(size=(40, 1024)) + 3 * rng.normal(size=(20_000, 1024))
    y = hidden[:, :8].sum(1) + rng.normal(size=20_000)
    # It takes only codes, and is timed without the binning, and without its compilation.
    codes = np.column_stack([_codes(column) for column in x.T])
    ours = MRMR(128)
    theirs = mRMR(128, backend="cpu")
    mRMR(2, backend="cpu").fit(codes[:99, :5].copy(), _codes(y)[:99])
    times = {
        "ours": seconds(lambda: ours.fit(x, y), 3),
        "fast-select": seconds(lambda: theirs.fit(codes, _codes(y))),
    }
    return {
        "ratios": {"fast-select": times["fast-select"] / times["ours"]},
        "seconds": times,
        "same_picks": ours.selected_.tolist() == theirs.top_features_.tolist(),
    }
