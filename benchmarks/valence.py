"""mRMR and SVR at RECOLA's size, with the default search, and what thinning the frames costs.

The 1,024 features are synthetic: noisy, partly saturating views of a rating, with a bias a subject.
"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.ndimage import gaussian_filter1d

from benchmarks.common import alone, memory_mb, seconds
from mood_pkg import files
from mood_pkg.config.load import load
from mood_pkg.corpora.tracks import Track
from mood_pkg.evaluation import scores
from mood_pkg.labels.index import save_tracks
from mood_pkg.store import hdf5
from mood_pkg.valence import protocols
from mood_pkg.valence.fit import Features, Search, write_fit
from mood_pkg.valence.svr import Choice

_SPLITS = ["train"] * 7 + ["validation"] * 3 + ["test"] * 13
_FRAMES = 7501
_KINDS = ["video", "sound"]


def _write(scratch: Path) -> None:
    rng, tracks = np.random.default_rng(0), []
    mixing = rng.normal(size=(24, 1024)) / 3
    with hdf5.writing(scratch / "features.h5") as file:
        for number, split in enumerate(_SPLITS):
            slow = gaussian_filter1d(rng.normal(size=(_FRAMES, 25)), 25, axis=0) * 9.4
            features = np.tanh((slow[:, :24] + 0.5 * rng.normal(size=24)) @ mixing) + rng.normal(
                size=(_FRAMES, 1024)
            )
            name = str(number)
            group = hdf5.add_track(file, name)
            group.update(dict(zip(_KINDS, np.hsplit(features.astype(np.float32), 2), strict=True)))
            rating = 0.08 * (slow[:, 0] + np.abs(slow[:, 1]) + 0.7 * slow[:, 24])
            tracks.append(Track(name, scratch, "", name, name, split, valence=rating))
    save_tracks(scratch / "labels.h5", tracks)


def row(scratch: Path, protocol: str, method: str) -> dict[str, Any]:
    arguments = (
        [scratch / "features.h5"],
        _KINDS,
        scratch / "labels.h5",
        protocol,
        method,
        load().valence.svr,
        True,
    )
    took = seconds(lambda: write_fit(scratch, "row", *arguments))
    record = files.read_json(scratch / "row.json")
    return {
        "seconds": took,
        "peak_mb": memory_mb(),
        "ccc": record["pooled"]["ccc"],
        "choice": record["choice"],
    }


def thinned(scratch: Path, rows: int, choice: Choice) -> dict[str, Any]:
    features = Features([scratch / "features.h5"], _KINDS, scratch / "labels.h5")
    frames, fitted = protocols.independent(features.rated), []
    search = Search(
        features, frames, load().valence.svr, load_file(scratch / "row.safetensors")["columns"]
    )
    took = seconds(lambda: fitted.append(search.fit(frames.fit, rows, choice, 0)))
    agreement = scores.agreement(
        scores.moments(features.ratings[frames.score], search.predict(fitted[0], frames.score, 0))
    )
    return {"seconds": took, "peak_mb": memory_mb(), "ccc": agreement["ccc"]}


def run(scratch: Path, options: Namespace) -> dict[str, Any]:
    _write(scratch)
    rows = {
        "paper": alone(row, scratch, "paper", "selected"),
        "independent": alone(row, scratch, "independent", "selected"),
    }
    choice = Choice(**rows["independent"]["choice"])
    fits = {
        f"{count} frames": alone(thinned, scratch, count, choice) for count in (2000, 8000, 20_000)
    }
    return {
        "ratios": {
            "20000 frames": fits["20000 frames"]["seconds"] / fits["8000 frames"]["seconds"]
        },
        "one row of the table": rows,
        "the final fit": fits,
    }
