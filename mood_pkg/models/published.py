"""A fetched image or video model's folder: `config.json` as timm writes it, and its weights."""

from pathlib import Path
from typing import Any

import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.digests import digest

CONFIG, WEIGHTS = "config.json", "model.safetensors"


def _input_facts(folder: Path) -> dict[str, Any]:
    return dict(files.read_json(folder / CONFIG)["pretrained_cfg"])


def own_size(folder: Path) -> int:
    """The side of the pictures that the model was trained on."""
    return int(_input_facts(folder)["input_size"][-1])


def weights_digest(folder: Path) -> str:
    """Of the values, so that it outlasts a change in how timm lays out the file."""
    weights = load_file(folder / WEIGHTS)
    return digest(*(weights[name] for name in sorted(weights)))


class Standardise(nn.Module):
    """From [0, 1] with RGB second, to the colour statistics that the model was trained with."""

    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path) -> None:
        super().__init__()
        facts = _input_facts(folder)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(facts[statistic]), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        return ((pictures.movedim(1, -1) - self.mean) / self.std).movedim(-1, 1)
