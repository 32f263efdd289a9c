"""The mood network as ONNX."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim

from mood_pkg import files
from mood_pkg.errors import UserError
from mood_pkg.predict.load import open_model
from mood_pkg.predict.mood import MoodModel
from mood_pkg.training.encode import BIN_SAMPLES

_MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def export_onnx(folder: Path, out: Path) -> MoodModel:
    """Write `WholeNetwork.forward`, for any number of clips and any length of sound."""
    model = open_model(folder, "cpu", "fp32")
    if not isinstance(model, MoodModel):
        raise UserError(f"{folder} is a valence model, and only a mood model exports to ONNX.")
    network = model.classifier.network
    if sum(x.nbytes for x in (*network.parameters(), *network.buffers())) >= _MAX_BYTES:
        raise UserError(f"{folder} has over 2 GB of weights, the most that an ONNX file holds.")
    shape = 2, model.clips.n, network.size, network.size, 3
    examples: dict[str, torch.Tensor] = {"clips": torch.zeros(shape, dtype=torch.uint8)}
    free: dict[str, dict[int, Any]] = {"clips": {0: Dim.DYNAMIC}}
    if model.hears:
        examples["sound"] = torch.zeros(2, 2, 5 * BIN_SAMPLES + 1, dtype=torch.int16)
        free["sound"] = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC, 2: Dim.DYNAMIC}
    if model.hears and not model.clips.whole:
        examples["seconds"], free["seconds"] = torch.zeros(2, 2).double(), {0: Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network,
            tuple(examples.values()),
            input_names=list(examples),
            output_names=["probabilities", "raw_probabilities"] if model.classes else ["value"],
            dynamic_shapes=tuple(free.values()),
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["model.json"] = files.to_json(model.about)
    program.model.doc_string = model.warning
    with files.atomic(out) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
    return model
