"""The second paper's Table I, under each protocol."""

from pathlib import Path
from statistics import fmean
from typing import Any

from mood_pkg import files
from mood_pkg.study.render import publish, score

_SCORES = "rmse", "cc", "ccc"
_PROTOCOLS = {
    "independent": "independent: nothing is fitted on the test subjects.",
    "paper": "paper: subject-dependent. It is calibrated on about a quarter of each test recording "
    "and scored on the rest, so it does not tell how a model does on new people.",
}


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


def write_valence_table(
    out: Path,
    rows: list[tuple[str, str, Path]],
    dimension: str,
    corpus: str,
    caveats: list[str],
    left_out: list[tuple[str, str, str]],
    synthetic: bool,
) -> dict[str, Any]:
    records = [
        {"dimension": dimension, "protocol": protocol, "features": title}
        | _figures(files.read_json(path))
        for protocol, title, path in rows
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
        "the pooled ones take all of their frames together.",
        " ".join(_PROTOCOLS[name] for name in dict.fromkeys(x["protocol"] for x in records)),
        *caveats,
    ]
    title = f"Frame-by-frame {dimension} from face and voice"
    record = publish(out, records, title, header, body, notes, synthetic)
    return record | {"corpus": corpus, "fits": [path for *_, path in rows], "left_out": left_out}
