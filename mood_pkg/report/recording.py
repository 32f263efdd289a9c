"""The page about one recording."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mood_pkg.export.folders import NOT_FOR
from mood_pkg.media.images import encode
from mood_pkg.report.page import CLASS_COLOURS, MOOD_COLOURS, RATING_COLOUR, data_url, render

_POINTS = 600  # a longer timeline is averaged down to this


def _path(seconds: np.ndarray, heights: np.ndarray, length: float) -> str:
    """An SVG path in a box of 1000 × 100, broken where the face was not seen."""
    bins = (
        pd.DataFrame({"x": seconds, "y": heights})
        .groupby((seconds / length * _POINTS).astype(int))
        .mean()
    )
    steps = np.diff(bins["x"], prepend=-np.inf)
    breaks = steps > max(1, 3 * np.median(steps[1:]) if len(steps) > 1 else 0)
    return " ".join(
        f"{'M' if fresh else 'L'}{1000 * x / length:.1f} {100 - 100 * y:.1f}" + " h0.1" * fresh
        for x, y, fresh in zip(bins["x"], bins["y"], breaks.tolist(), strict=True)
    )


def _range(rows: pd.DataFrame) -> tuple[float, float]:
    """Whole numbers around a model's answers."""
    low = np.floor(rows["mood"].min())
    return low, max(low + 1, np.ceil(rows["mood"].max()))


def _marks(rows: pd.DataFrame, dimension: str | None) -> list[str]:
    """Those of the vertical axis, from the top."""
    if dimension:
        return ["+1", "0", "−1"]
    if rows.empty or any(name.startswith("p_") for name in rows.columns):
        return ["100%", "50%", "0%"]
    return [f"{mark:g}" for mark in np.linspace(*_range(rows), 3)[::-1]]


def _curves(
    rows: pd.DataFrame, dimension: str | None, label: str, length: float
) -> list[tuple[str, str, str]]:
    if len(rows) < 2:  # a whole recording is one clip, which makes no curve
        return []
    if dimension:
        path = _path(rows["seconds"].to_numpy(), (rows[dimension].to_numpy() + 1) / 2, length)
        return [(dimension, RATING_COLOUR, path)]
    middles = (rows["start_seconds"] + rows["end_seconds"]).to_numpy() / 2
    classes = [name.removeprefix("p_") for name in rows.columns if name.startswith("p_")]
    if not classes:
        low, high = _range(rows)
        return [
            (
                label,
                RATING_COLOUR,
                _path(middles, (rows["mood"].to_numpy() - low) / (high - low), length),
            )
        ]
    return [
        (name, MOOD_COLOURS.get(name, colour), _path(middles, rows[f"p_{name}"].to_numpy(), length))
        for name, colour in zip(classes, itertools.cycle(CLASS_COLOURS))
    ]


def render_recording(
    summary: dict[str, Any],
    timeline: pd.DataFrame,
    thumbnails: dict[int, list[tuple[float, np.ndarray]]],
) -> str:
    dimension, people = summary["model"]["dimension"], []
    label = summary["model"]["label"] or "mood"
    for face in summary["faces"]:
        rows = timeline[timeline["face"] == face["id"]]
        curves = _curves(rows, dimension, label, summary["seconds"])
        pictures = [
            (time, data_url("jpeg", encode(crop, ".jpg"))) for time, crop in thumbnails[face["id"]]
        ]
        people.append(
            {"face": face, "curves": curves, "marks": _marks(rows, dimension), "pictures": pictures}
        )
    name = Path(summary["video"]).name
    return render(
        "recording.html",
        title=name,
        summary=summary,
        people=people,
        dimension=dimension,
        label=label,
        not_for=NOT_FOR,
    )
