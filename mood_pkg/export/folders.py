"""Writing a study's best models, each with its card."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import log_softmax

from mood_pkg import files
from mood_pkg.evaluation.render import markdown, score
from mood_pkg.export.framing import Framing

MODEL = "model.json"
CARD = "README.md"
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


def _write_folder(
    out: Path, model: dict[str, Any], copies: dict[str, Path], facts: dict[str, str]
) -> None:
    """The weights under their new names, a card that lists the facts, and `model.json`."""
    for name, source in copies.items():
        files.copy(source, out / name)
    corpus = f"{model['corpus']} (synthetic)" if model["synthetic"] else model["corpus"]
    facts = {"Training corpus": corpus, **facts, "Alignment": model["template_source"]}
    card = [f"# {model['kind'].capitalize()} model"]
    if model["synthetic"]:
        card.append(f"**{SYNTHETIC_MODEL}**")
    card += [
        "\n".join(f"- {name}: {markdown(text)}" for name, text in facts.items()),
        "Run it with `mood predict VIDEO --model THIS_FOLDER --out DIR`. Recordings never leave "
        "the machine.",
        f"## Limits\n\n{NOT_FOR} Its scores hold for people and recordings like the corpus's. The "
        "licences of the corpus and of any pretrained weights may forbid passing this folder on.",
    ]
    files.write_text(out / CARD, "\n\n".join(card) + "\n")
    files.write_json(out / MODEL, {"format": files.MODEL_FORMAT, **model, "files": [*copies, CARD]})


def _mood_facts(record: dict[str, Any], candidates: int, tracks: int) -> dict[str, str]:
    settings = record["settings"]
    clips = settings["clips"]
    scores = (
        f"{score(record['validation_f1'])} on validation subjects, "
        f"{score(record['weighted_f1'])} on test subjects"
    )
    if settings["fold"] is not None:
        scores += f", of fold {settings['fold']} alone; the tables pool all folds"
    if not record["beats_chance"]:
        scores += ". It never clearly beat chance on the validation subjects"
    return {
        "Network": (
            f"{record['model']} with {settings['network']['backbone']}, the best of {candidates} "
            "runs by validation score"
        ),
        "Input": (
            f"{clips['n']} frames out of {clips['t']}, as aligned RGB faces of "
            f"{settings['data']['size']} px"
        ),
        "Weighted F1": scores,
        "Probabilities": f"calibrated on {tracks} validation tracks",
    }


def export_mood(
    out: Path,
    runs: dict[str, Path],
    siamese: Path | None,
    rates: list[float] | None,
    framing: Framing,
    synthetic: bool,
) -> None:
    """`runs` gives each candidate's folder, by its name in results/."""
    records = {name: files.read_json(folder / files.RECORD) for name, folder in runs.items()}
    best = max(records, key=lambda x: (records[x]["beats_chance"], records[x]["validation_f1"]))
    record, logits = records[best], load_file(runs[best] / files.LOGITS)
    settings, tracks = record["settings"], len(np.unique(logits["validation_track"]))
    model = {
        "kind": "mood",
        "model": record["model"],
        "run": best,
        "classes": record["classes"],
        "corpus": record["corpus"],
        "synthetic": synthetic,
        "scores": {name: record[name] for name in ("validation_f1", "weighted_f1")},
        "network": settings["network"],
        "clips": settings["clips"],
        "offsets": record["offsets"],
        "size": settings["data"]["size"],
        "fps": settings["data"]["fps"],
        "rates": rates,
        "precision": settings["training"]["precision"],
        **framing.describe(),
        "calibration": calibrate(
            logits["validation"].astype(float), logits["validation_mood"], tracks
        ),
        "siamese": None,
        "versions": record["versions"],
    }
    copies = {files.WEIGHTS: runs[best] / files.WEIGHTS}
    if siamese:
        model["siamese"] = files.read_json(siamese / files.RECORD)["settings"]
        copies["siamese.safetensors"] = siamese / files.WEIGHTS
    _write_folder(out, model, copies, _mood_facts(record, len(runs), tracks))


def export_valence(
    out: Path,
    fits: dict[str, Path],
    networks: dict[str, Path],
    framing: Framing,
    about: dict[str, Any],
) -> None:
    """`fits` gives the folder of each regressor, and `networks` that of each stream's CNN."""
    copies = {f"{stream}.safetensors": x / files.WEIGHTS for stream, x in networks.items()}
    facts = {"Output": f"{about['dimension']} from -1 to 1, for every frame"}
    regressors = {}
    for name, folder in fits.items():
        (copies[f"{name}.safetensors"],) = folder.glob("*.safetensors")
        fit = files.read_json(copies[f"{name}.safetensors"].with_suffix(".json"))
        regressors[name] = {
            key: fit[key] for key in ("choice", "delay", "smoothing", "validation_mae", "pooled")
        }
        pooled = ", ".join(f"{key.upper()} {score(value)}" for key, value in fit["pooled"].items())
        facts[name.replace("_", " ").capitalize()] = (
            f"{pooled}, pooled over test subjects, against ratings {fit['delay']:g} s later"
        )
    model = {"kind": "valence", **about, **framing.describe(), "regressors": regressors}
    _write_folder(out, model, copies, facts)
