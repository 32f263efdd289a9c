"""The mood network as ONNX."""

import logging
import warnings
from pathlib import Path

import torch

from mood_pkg import files
from mood_pkg.errors import UserError
from mood_pkg.predict.classifiers import PixelClassifier
from mood_pkg.predict.load import open_model
from mood_pkg.predict.mood import MoodModel


def export_onnx(folder: Path, out: Path) -> MoodModel:
    """uint8 `clips` (any × n × size × size × RGB) to `probabilities` and `raw_probabilities`."""
    model = open_model(folder, "cpu", "fp32")
    if not isinstance(model, MoodModel):
        raise UserError(f"{folder} is a valence model, and only a mood model exports to ONNX.")
    if not isinstance(model.classifier, PixelClassifier):
        raise UserError(f"{folder} has a pretrained backbone, and those do not export to ONNX.")
    size = model.about["size"]
    example = torch.zeros(2, model.clips.n, size, size, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            model.classifier.network,
            (example,),
            input_names=["clips"],
            output_names=["probabilities", "raw_probabilities"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["model.json"] = files.to_json(model.about)
    program.model.doc_string = model.warning
    with files.atomic(out) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
    return model
