"""The small network that learns from frozen features: a branch each for face and voice."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

HIDDEN = 32
FACTORS = "factors"  # in a file of weights: those of `join_inputs`, for the face and the voice


class Branch(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.shared = nn.Linear(features, HIDDEN)
        self.mood = nn.Linear(HIDDEN, classes)

    def forward(self, features: Tensor) -> Tensor:
        """Logits. A clip that lacks this input has NaN for features, and gets 0 for each class."""
        logits = self.mood(self.shared(features.nan_to_num()).tanh())
        return torch.where(features[:, :1].isnan(), 0, logits)


def join_inputs(logits: Tensor, factors: Tensor) -> Tensor:
    """The weighted sum of inputs × clips × outputs, where an input that a clip lacks is all 0.

    An input that stands alone is not weighted: half of a number would be a wrong answer.
    """
    has_all = (logits.abs().amax(2, keepdim=True) > 0).all(0)
    return torch.where(has_all, (factors[:, None, None] * logits).sum(0), logits.sum(0))


class Probe(nn.ModuleDict):
    """The branches by name."""

    @classmethod
    def from_weights(cls, path: Path) -> "Probe":
        """The file may also hold a network that learnt from pixels."""
        weights = {x: y for x, y in load_file(path).items() if x.startswith(("face.", "voice."))}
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
