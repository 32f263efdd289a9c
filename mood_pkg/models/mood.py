"""ResMood, and with a second head ResMoodEmo. TS-Net's student is a ResMood."""

import torch
from torch import Tensor, nn

from mood_pkg.config.settings import Network
from mood_pkg.models.heads import Head
from mood_pkg.models.resnet3d import ResNet3d


class MoodNet(nn.Module):
    def __init__(self, network: Network, frames: int, *, with_delta: bool) -> None:
        super().__init__()
        self.backbone = ResNet3d(network.backbone, network.width, frames)
        self.mood = Head(16 * network.width, 3, network.dropout)
        self.delta = Head(16 * network.width, 2, network.dropout) if with_delta else None

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor | None]:
        features = self.backbone(clips)
        return self.mood(features), None if self.delta is None else self.delta(features)


def to_input(pixels: Tensor) -> Tensor:
    """uint8 with RGB last, to [0, 1] with RGB second. The memory stays channels-last."""
    return torch.div(pixels, 255).movedim(-1, 1)
