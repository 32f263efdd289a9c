"""Writing a study's best models, each with its card."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import log_softmax

from mood_pkg import files
from mood_pkg.config.settings import DEPTHS, Network
from mood_pkg.evaluation.choice import best_candidate
from mood_pkg.evaluation.headline import HEADLINE, in_words
from mood_pkg.evaluation.render import markdown, score
from mood_pkg.evaluation.scoring import scoring_of
from mood_pkg.export.framing import Framing
from mood_pkg.media.detector import credit
from mood_pkg.models.registry import backbone_of, is_frozen

MODEL = "model.json"
CARD = "README.md"
DETECTOR, SIAMESE = "detector.onnx", "siamese.safetensors"
SYNTHETIC_MODEL = (
    "This model was trained on synthetic faces. What it says of real ones means nothing."
)
NOT_FOR = (
    "This is a research model. It is not for diagnosis, nor for decisions about people at work or "
    "school. It reads how a face looks to raters, not what a person feels."
)


def calibrate(
    logits: np.ndarray, moods: np.ndarray, tracks: int, *, with_bias: bool = True
) -> dict[str, Any]:
    """The temperature and the biases that fit the validation clips best.

    Clips overlap, so the evidence is counted in tracks, against a unit prior on changing nothing.
    Without biases, a clip's answer stays the one that the tables scored.
    """

    def cost(values: np.ndarray) -> float:
        fitted = log_softmax(logits / np.exp(values[0]) + values[1:], axis=1)
        return float(-tracks * fitted[np.arange(len(moods)), moods].mean() + values @ values / 2)

    bounds = None if with_bias else [(None, None), *[(0, 0)] * logits.shape[1]]
    best = minimize(cost, np.zeros(1 + logits.shape[1]), bounds=bounds).x
    return {"temperature": float(np.exp(best[0])), "bias": best[1:].tolist()}


def _write_folder(
    out: Path,
    model: dict[str, Any],
    copies: dict[str, Path],
    facts: dict[str, str],
    detector: Path | None,
) -> None:
    """The weights under their new names, a card that lists the facts, and `model.json`."""
    about_detector = "not in this folder, as the study had ready-made crops; it is downloaded"
    if detector:
        copies, about_detector = copies | {DETECTOR: detector}, credit(detector)
    facts = facts | {"Face detector": about_detector}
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


def _input_words(settings: dict[str, Any]) -> str:
    clips, network = settings["clips"], settings["network"]
    among = "a whole recording" if clips["whole"] else clips["t"]
    is_pretrained = backbone_of(Network(**network)).pretrained
    size = network["size"] if is_pretrained else settings["data"]["size"]
    words = f"{clips['n']} frames out of {among}, as aligned RGB faces"
    if size:
        words += f" of {size} px"
    return f"{words}, and the sound" if network["voice"] else words


def _encoder_files(encoder: Path, subfolder: str) -> dict[str, Path]:
    patterns = "*config.json", "*.safetensors"
    return {f"{subfolder}/{x.name}": x for pattern in patterns for x in encoder.glob(pattern)}


def _pretrained_words(about: dict[str, Any], *, frozen: bool) -> str:
    state = "frozen" if frozen else "fine-tuned"
    return f"{about['name']}, {state}. Its licence is {about['licence'] or 'not stated'}"


def _siamese_words(record: dict[str, Any]) -> str:
    recipe, words = record["settings"], f"trained on {record['corpus']}"
    if recipe["encoder"] == "small":
        return words
    licence = "CC BY-NC-ND" if recipe["encoder"] == "emofan" else None
    about = record.get("pretrained", {"name": recipe["encoder"], "licence": licence})
    return f"{words}, with {_pretrained_words(about, frozen=recipe.get('frozen', False))}"


def _validation_logits(runs: list[Path]) -> dict[str, np.ndarray]:
    """Of one run, or of all its folds together."""
    parts = [load_file(run / files.LOGITS) for run in runs]
    names = "validation", "validation_mood", "validation_track"
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def export_mood(
    out: Path,
    candidates: list[dict[str, Path]],
    encoders: list[dict[str, Path]],
    refitted: Path | None,
    headline: Path,
    siamese: Path | None,
    siamese_encoder: Path | None,
    detector: Path | None,
    rates: list[float] | None,
    framing: Framing,
) -> None:
    """Each candidate has its runs' folders, by their names in results/, and its `encoders`.

    After cross-validation, the weights are those `refitted` on everybody.
    """
    best = best_candidate([list(runs.values()) for runs in candidates])
    runs, study = candidates[best], files.read_json(headline / HEADLINE)
    records = {name: files.read_json(folder / files.RECORD) for name, folder in runs.items()}
    scoring = scoring_of(next(iter(records.values())))
    if refitted:
        name, record = "results/refit", next(iter(records.values()))
        seed = record["settings"]["seed"]
        folds = {x: own for x, own in records.items() if own["settings"]["seed"] == seed}
        scores = {
            scoring.validation: fmean(x[scoring.validation] for x in folds.values()),
            scoring.score: study["score"],
        }
        score_words = (
            f"choosing a model in this way inside each fold gave a {in_words(study)}. This one was "
            "refitted on everybody, and so has no test score of its own"
        )
    else:
        name = list(runs)[best_candidate([[folder] for folder in runs.values()])]
        record, folds = records[name], {name: records[name]}
        scores = {key: record[key] for key in (scoring.validation, scoring.score)}
        score_words = (
            f"{scoring.name} over {'clips' if record['classes'] else 'recordings'} of "
            f"{score(record[scoring.validation])} in validation, and "
            f"{score(record[scoring.score])} in the test"
        )
    if study["subject_dependent"]:
        score_words += (
            ". That is subject-dependent: it was tested on the people whom it learnt from. The "
            f"best answer without looking scores {score(study['baseline'])} over {study['unit']}s"
        )
    if not any(x["beats_chance"] for x in folds.values()):
        score_words += ". It never clearly beat chance on the validation subjects"
    settings, logits = record["settings"], _validation_logits([runs[x] for x in folds])
    tracks = len(np.unique(logits["validation_track"]))
    if record["classes"]:
        validation = logits["validation"].astype(float), logits["validation_mood"]
        calibration = calibrate(*validation, tracks, with_bias=not encoders[best])
        classes = ", ".join(record["classes"])
        output = f"the probabilities of {classes}, calibrated on {tracks} validation tracks"
    else:  # the same arithmetic gives back the label's own unit
        own = files.read_json(refitted / files.RECORD) if refitted else record
        calibration = {"temperature": 1 / own["label_deviation"], "bias": [own["label_mean"]]}
        output = "a number"
    model = {
        "kind": "mood",
        "label": study["label"],
        "subject_dependent": study["subject_dependent"],
        "model": record["model"],
        "run": name,
        "classes": record["classes"],
        "corpus": record["corpus"],
        "synthetic": study["synthetic"],
        "scores": scores,
        "network": settings["network"],
        "encoders": {
            kind: files.read_json(x / files.ENCODER_RECORD) for kind, x in encoders[best].items()
        },
        "depths": DEPTHS,
        "clips": settings["clips"],
        "offsets": record["offsets"],
        "size": settings["data"]["size"],
        "fps": settings["data"]["fps"],
        "rates": rates,
        "precision": settings["training"]["precision"],
        **framing.describe(),
        "calibration": calibration,
        "siamese": None,
        "versions": record["versions"],
    }
    copies = {files.WEIGHTS: (refitted or runs[name]) / files.WEIGHTS}
    facts = {
        "Network": (
            f"{record['model']} with {Path(settings['network']['backbone']).name}, the best of "
            f"{len(candidates)} by validation score"
        ),
        "Input": _input_words(settings),
        "Score": score_words,
        "Output": f"{study['label']}, as {output}",
    }
    for kind, about in model["encoders"].items():
        copies |= _encoder_files(encoders[best][kind], kind)
        frozen = kind == "voice" or is_frozen(Network(**settings["network"]))
        facts[f"{kind.capitalize()} encoder"] = _pretrained_words(about, frozen=frozen)
    if siamese:
        siamese_record = files.read_json(siamese / files.RECORD)
        model["siamese"], copies[SIAMESE] = siamese_record["settings"], siamese / files.WEIGHTS
        facts["Siamese network"] = _siamese_words(siamese_record)
    if siamese_encoder:
        model["siamese_encoder"] = (
            "face" if siamese_encoder == encoders[best].get("face") else "siamese"
        )
        copies |= _encoder_files(siamese_encoder, model["siamese_encoder"])
    _write_folder(out, model, copies, facts, detector)


def export_valence(
    out: Path,
    fits: dict[str, Path],
    networks: dict[str, Path],
    detector: Path | None,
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
    _write_folder(out, model, copies, facts, detector)
