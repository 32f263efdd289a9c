"""A backbone with a head for the classes and, if its objective learns Δ, one for that."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mood_pkg.config.settings import Network
from mood_pkg.models import registry
from mood_pkg.models.heads import Head

DELTA_CLASSES = 2  # dissimilar, similar


class MoodNet(nn.Module):
    def __init__(self, network: Network, frames: int, classes: int, *, with_delta: bool) -> None:
        super().__init__()
        self.backbone = registry.load(registry.backbones()[network.backbone].module)(
            network, frames
        )
        features = self.backbone.features
        self.mood = Head(features, classes, network.dropout)
        self.delta = Head(features, DELTA_CLASSES, network.dropout) if with_delta else None

    @classmethod
    def from_weights(cls, path: Path, network: Network, frames: int, classes: int) -> "MoodNet":
        """A trained network for inference. A head for Δ only helped it train, and is left out."""
        net = cls(network, frames, classes, with_delta=False)
        weights = load_file(path)
        net.load_state_dict(
            {name: x for name, x in weights.items() if not name.startswith("delta.")}
        )
        return net.eval().requires_grad_(False)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor | None]:
        features = self.backbone(clips)
        return self.mood(features), None if self.delta is None else self.delta(features)


def to_input(pixels: Tensor) -> Tensor:
    """uint8 with RGB last, to [0, 1] with RGB second. The memory stays channels-last."""
    return torch.div(pixels, 255).movedim(-1, 1)
