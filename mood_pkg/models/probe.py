"""The small network that learns from frozen features: a branch each for face and voice."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

HIDDEN = 32


class Branch(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.shared = nn.Linear(features, HIDDEN)
        self.mood = nn.Linear(HIDDEN, classes)

    def forward(self, features: Tensor) -> Tensor:
        """Logits. A clip that lacks this input has NaN for features, and gets 0 for each class."""
        logits = self.mood(self.shared(features.nan_to_num()).tanh())
        return torch.where(features[:, :1].isnan(), 0, logits)


class Probe(nn.ModuleDict):
    """Adding the branches' logits multiplies their probabilities."""

    @classmethod
    def from_weights(cls, path: Path) -> "Probe":
        weights = load_file(path)
        names = dict.fromkeys(key.split(".")[0] for key in weights)
        probe = cls(
            {
                name: Branch(
                    weights[f"{name}.shared.weight"].shape[1], len(weights[f"{name}.mood.bias"])
                )
                for name in names
            }
        )
        probe.load_state_dict(weights)
        return probe.eval().requires_grad_(False)

    def inputs(self, name: str) -> int:
        return self.get_parameter(f"{name}.shared.weight").shape[1]

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        """From whichever of its inputs are given."""
        return torch.stack([self[name](own) for name, own in features.items()]).sum(0)
