"""The second paper's Table I, under each protocol."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from mood_pkg import files
from mood_pkg.errors import Problem, Severity
from mood_pkg.evaluation.render import View, score, write_table_files
from mood_pkg.labels.index import SPLITS, load_tracks
from mood_pkg.labels.rated import load_rated
from mood_pkg.store.recordings import open_recordings
from mood_pkg.store.shards import open_shards

_SCORES = "rmse", "cc", "ccc"
_PROTOCOLS = {
    "independent": "independent: nothing is fitted on the test subjects.",
    "paper": "paper: subject-dependent. It is calibrated on about a quarter of each test recording "
    "and scored on the rest, so it does not tell how a model does on new people.",
}


@dataclass(frozen=True)
class RowFit:
    protocol: str
    title: str
    fit: str  # its record in results/


def _figures(fit: dict[str, Any]) -> dict[str, Any]:
    each = {
        name: [x[name] for x in fit["recordings"].values() if x[name] is not None]
        for name in _SCORES
    }
    choice = fit.get("choice", {})
    return {
        **{name: fmean(values) if values else None for name, values in each.items()},
        **{f"{name}_pooled": fit["pooled"][name] for name in _SCORES},
        "selected": choice.get("features"),
        **{name: choice.get(name) for name in ("kernel", "cost", "gamma")},
        **{name: fit.get(name) for name in ("delay", "smoothing", "validation_mae")},
        "test_recordings": len(fit["recordings"]),
    }


def _account(
    labels: Path, shards: list[Path]
) -> tuple[list[list[Any]], list[tuple[str, str, str]]]:
    """Each split's size and its ratings' mean and spread; and what is amiss."""
    tracks, stored, recordings = load_tracks(labels), open_shards(shards), open_recordings(shards)
    rated, problems = load_rated(labels, {name: len(x.rows) for name, x in recordings.items()}), []
    for track, used in zip(tracks, rated, strict=True):
        problems += stored[track.name].problems(track.name, track.source_frames)
        known = np.isfinite(used.ratings)
        if held := (known & ~recordings[track.name].fresh).sum():
            what = f"{held} of {known.sum()} rated frames show no face, and use the last one seen."
            problems.append(Problem(Severity.NOTE, track.name, what))
        if (beyond := track.frames - len(known)) > 2:
            what = f"{beyond} ratings lie beyond the end of the video."
            problems.append(Problem(Severity.LEFT_OUT, track.name, what))
    rows = []
    for split in SPLITS:
        own = [x for x in rated if x.split == split]
        values = np.concatenate([x.ratings[np.isfinite(x.ratings)] for x in own])
        sizes = len({x.subject for x in own}), len(own), len(values)
        rows.append([split, *sizes, score(values.mean()), score(values.std())])
    return rows, [problem.row() for problem in problems]


def write_valence_table(
    out: Path,
    rows: list[RowFit],
    fits: dict[str, Path],
    dimension: str,
    corpus: str,
    caveats: list[str],
    problems: list[tuple[str, str, str]],
    labels: Path,
    shards: list[Path],
    synthetic: bool,
) -> None:
    """Write the table into the folder `out`. `fits` gives the folder of each row's fit."""
    records: list[dict[str, Any]] = [
        {"dimension": dimension, "protocol": row.protocol, "features": row.title}
        | _figures(files.read_json(fits[row.fit] / Path(row.fit).name))
        for row in rows
    ]
    columns = [*_SCORES, *(f"{name}_pooled" for name in _SCORES)]
    header = [
        "Protocol",
        "Features",
        *(name.upper().replace("_POOLED", " pooled") for name in columns),
    ]
    body = [
        [
            x["protocol"].replace("paper", "paper (subject-dependent)"),
            x["features"],
            *(score(x[y]) for y in columns),
        ]
        for x in records
    ]
    notes = [
        f"The first three scores are means over {records[0]['test_recordings']} test recordings; "
        "the pooled ones take all of their frames together. A constant has no CC, and counts in no "
        "mean of it. The networks have one seed, and there are no intervals.",
        " ".join(_PROTOCOLS[name] for name in dict.fromkeys(x["protocol"] for x in records)),
        *caveats,
    ]
    title = f"Frame-by-frame {dimension} from face and voice"
    splits, found = _account(labels, shards)
    write_table_files(
        out / "valence",
        View(title, header, body, notes),
        records,
        synthetic,
        corpus=corpus,
        fits=[row.fit for row in rows],
        splits=splits,
        left_out=problems + found,
    )
