"""The valence study's ratings and splits, as they were when it was planned."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mood_pkg.corpora.layout import fold
from mood_pkg.labels.index import load_tracks


@dataclass(frozen=True)
class Rated:
    name: str
    subject: str
    split: str
    ratings: np.ndarray  # one for each tick of the recording; NaN where there is none


def load_rated(labels: Path, ticks: dict[str, int]) -> list[Rated]:
    """The recordings named in `ticks`, each with that many ratings."""
    rated = []
    for track in load_tracks(labels):
        if track.name in ticks and track.valence is not None:
            ratings = np.full(ticks[track.name], np.nan)
            ratings[: len(track.valence)] = track.valence[: len(ratings)]
            rated.append(Rated(track.name, fold(track.subject), str(track.split), ratings))
    return rated
