"""Model folders: all that `mood predict` needs, as safetensors and JSON."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import log_softmax

from mood_pkg import files
from mood_pkg.config.settings import Template
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.study.framing import framing
from mood_pkg.study.render import markdown, score

SYNTHETIC_MODEL = (
    "This model was trained on synthetic faces. What it says of real ones means nothing."
)
NOT_FOR = (
    "This is a research model. It is not for diagnosis, nor for decisions about people at work or "
    "school. It reads how a face looks to raters, not what a person feels."
)


def calibrate(logits: np.ndarray, moods: np.ndarray, tracks: int) -> dict[str, Any]:
    """The temperature and the biases that fit the validation clips best.

    Clips overlap, so the evidence is counted in tracks, against a unit prior on changing nothing.
    """

    def cost(values: np.ndarray) -> float:
        fitted = log_softmax(logits / np.exp(values[0]) + values[1:], axis=1)
        return float(-tracks * fitted[np.arange(len(moods)), moods].mean() + values @ values / 2)

    best = minimize(cost, np.zeros(1 + logits.shape[1])).x
    return {"temperature": float(np.exp(best[0])), "bias": best[1:].tolist()}


def _finish(
    out: Path, model: dict[str, Any], copies: dict[str, Path], facts: dict[str, str]
) -> dict[str, Any]:
    for name, source in copies.items():
        files.copy(source, out.with_name(name))
    facts = {"Training corpus": model["corpus"] + " (synthetic)" * model["synthetic"]} | facts
    facts["Alignment"] = model["template_source"]
    card = [
        f"# {model['kind'].capitalize()} model",
        *[f"**{SYNTHETIC_MODEL}**"] * model["synthetic"],
        "\n".join(f"- {name}: {markdown(text)}" for name, text in facts.items()),
        "Run it with `mood predict VIDEO --model THIS_FOLDER --out DIR`. Recordings never leave "
        "the machine.",
        f"## Limits\n\n{NOT_FOR} Its scores hold for people and recordings like the corpus's. The "
        "licences of the corpus and of any pretrained weights may forbid passing this folder on.",
    ]
    files.write_text(out.with_name("README.md"), "\n\n".join(card) + "\n")
    return model | {"format": files.MODEL_FORMAT, "files": [*copies, "README.md"]}


def export_mood(
    out: Path,
    runs: list[Path],
    siamese: Path | None,
    rates: list[float] | None,
    template: Template,
    crops: list[Path],
    synthetic: bool,
) -> dict[str, Any]:
    folder = max(runs, key=lambda run: files.read_json(run / files.RECORD)["validation_f1"])
    record, held = files.read_json(folder / files.RECORD), load_file(folder / files.LOGITS)
    settings, tracks = record["settings"], len(np.unique(held["validation_track"]))
    model = {
        "kind": "mood",
        "model": record["model"],
        "run": folder,
        "classes": MOODS,
        "corpus": record["corpus"],
        "synthetic": synthetic,
        "scores": {name: record[name] for name in ("validation_f1", "weighted_f1")},
        "network": settings["network"],
        "clips": settings["clips"],
        "size": settings["data"]["size"],
        "fps": settings["data"]["fps"],
        "rates": rates,
        "precision": settings["training"]["precision"],
        **framing(template, crops),
        "calibration": calibrate(held["validation"].astype(float), held["validation_mood"], tracks),
        "siamese": siamese and files.read_json(siamese / files.RECORD)["settings"],
        "versions": record["versions"],
    }
    copies = {files.WEIGHTS: folder / files.WEIGHTS}
    if siamese:
        copies["siamese.safetensors"] = siamese / files.WEIGHTS
    clips = settings["clips"]
    facts = {
        "Network": (
            f"{record['model']} with {settings['network']['backbone']}, the best of {len(runs)} "
            "runs by validation score"
        ),
        "Input": (
            f"{clips['n']} frames out of {clips['t']}, as aligned RGB faces of {model['size']} px"
        ),
        "Weighted F1": (
            f"{score(record['validation_f1'])} on validation subjects, "
            f"{score(record['weighted_f1'])} on test subjects"
        ),
        "Probabilities": f"calibrated on {tracks} validation tracks",
    }
    if settings["fold"] is not None:
        facts["Weighted F1"] += f", of fold {settings['fold']} alone; the tables pool all folds"
    return _finish(out, model, copies, facts)


def export_valence(
    out: Path,
    fits: list[Path],
    networks: list[Path],
    template: Template,
    crops: list[Path],
    about: dict[str, Any],
) -> dict[str, Any]:
    copies = {
        f"{x}.safetensors": folder / files.WEIGHTS
        for x, folder in zip(("video", "sound"), networks, strict=True)
    }
    regressors, facts = {}, {"Output": f"{about['dimension']} from -1 to 1, for every frame"}
    for name, path in zip(("face_and_voice", "face_only"), fits, strict=True):
        fit = files.read_json(path)
        regressors[name] = {
            key: fit[key] for key in ("choice", "delay", "smoothing", "validation_mae", "pooled")
        }
        copies[f"{name}.safetensors"] = path.with_suffix(".safetensors")
        pooled = ", ".join(f"{key.upper()} {score(value)}" for key, value in fit["pooled"].items())
        facts[name.replace("_", " ").capitalize()] = (
            f"{pooled}, pooled over test subjects, against ratings {fit['delay']:g} s later"
        )
    model = {"kind": "valence", **about, **framing(template, crops), "regressors": regressors}
    return _finish(out, model, copies, facts)
