"""The projection head of the mood models and the Siamese network."""

import torch
from torch import Tensor, nn


class Head(nn.Sequential):
    """Halves its input's width twice, then gives logits. Always fp32: it is small, and decides."""

    def __init__(self, inputs: int, classes: int, dropout: float) -> None:
        layers: list[nn.Module] = []
        for width in (inputs, inputs // 2):
            half = width // 2
            layers += [nn.Linear(width, half), nn.BatchNorm1d(half), nn.ReLU(), nn.Dropout(dropout)]
        super().__init__(*layers, nn.Linear(inputs // 4, classes))

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(next(self.parameters()).dtype))
