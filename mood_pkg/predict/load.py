"""Opening a model folder."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from mood_pkg import files
from mood_pkg.config.settings import whole_step_offsets
from mood_pkg.errors import UserError
from mood_pkg.predict.base import Model


def _migrated(about: dict[str, Any]) -> dict[str, Any]:
    """A `model.json` of an earlier format, in today's."""
    if about["format"] == 1:  # its mood model was trained on whole steps, at any n and t
        about = about | {"format": 2, "encoders": {}}
        if about["kind"] == "mood":
            about["offsets"] = whole_step_offsets(about["clips"]["n"], about["clips"]["t"])
    return about


def open_model(folder: Path, device: str, precision: str | None) -> Model:
    if not (folder / "model.json").is_file():
        raise UserError(
            f"{folder} holds no model.json. Name a study's results/models/mood or "
            "results/models/valence."
        )
    if device not in ("auto", "cpu", "cuda") or precision not in (None, "auto", "fp32", "bf16"):
        raise UserError(
            "the device must be auto, cpu or cuda, and the precision auto, fp32 or bf16."
        )
    try:
        about = _migrated(files.read_json(folder / "model.json"))
        files.check_format(folder, about["format"], files.MODEL_FORMAT)
        if about["kind"] == "valence":
            from mood_pkg.predict.valence import ValenceModel

            return ValenceModel(folder, about)
        from mood_pkg.predict.mood import MoodModel

        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        return MoodModel(folder, about, device, precision)
    except (
        json.JSONDecodeError,
        KeyError,
        TypeError,
        SafetensorError,
        RuntimeError,
        FileNotFoundError,
    ) as error:
        raise UserError(
            f"{folder} is damaged or incomplete ({str(error)[:200]}). Copy it again."
        ) from None
