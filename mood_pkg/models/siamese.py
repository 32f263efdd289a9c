"""The Siamese network, which tells whether two faces show a similar expression."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mood_pkg.config.settings import CROP_SIZE
from mood_pkg.models.emofan import EmoFAN
from mood_pkg.models.face_encoder import create_timm_model, to_input
from mood_pkg.models.heads import Head

EMBEDDING = 256


class TimmEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, size: int | None, published: Path | None, **arguments: Any
    ) -> None:
        super().__init__()
        source = str(published.absolute()) if published else name
        self.body = create_timm_model(source, size, pretrained=bool(published), **arguments)
        self.project = nn.Linear(self.body.head_hidden_size, EMBEDDING)
        for statistic in ("mean", "std"):
            values = self.body.pretrained_cfg[statistic]
            self.register_buffer(statistic, torch.tensor(values).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return self.project(self.body((images - self.mean) / self.std))


def _small_encoder() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        conv = nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(1024, EMBEDDING))


class PairHead(Head):
    """Logits for dissimilar (0) and similar (1), from two embeddings side by side."""

    def __init__(self, dropout: float = 0) -> None:
        super().__init__(2 * EMBEDDING, 2, dropout)

    def both_orders(self, a: Tensor, b: Tensor) -> Tensor:
        """The probability of "similar" for (a, b) and for (b, a)."""
        return torch.stack([self(torch.cat(pair, 1)).softmax(1)[:, 1] for pair in ((a, b), (b, a))])

    def similar(self, a: Tensor, b: Tensor) -> Tensor:
        """Δ. Averaging makes it independent of the order, which concatenation is not."""
        return self.both_orders(a, b).mean(0) > 0.5


class SiameseNet(nn.Module):
    """On faces or, if their number is given, on a frozen encoder's `features` of faces."""

    def __init__(
        self,
        encoder: str,
        size: int | None = CROP_SIZE,
        dropout: float = 0,
        published: Path | None = None,
        features: int | None = None,
        timm_arguments: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.features = features
        if features:
            standardise = nn.BatchNorm1d(features, affine=False)
            self.encoder: nn.Module = nn.Sequential(standardise, nn.Linear(features, EMBEDDING))
        elif encoder == "small":
            self.encoder = _small_encoder()
        elif encoder == "emofan":
            self.encoder = emofan = EmoFAN()
            if published:
                emofan.load_published(published)
        else:
            self.encoder = TimmEncoder(encoder, size, published, **timm_arguments or {})
        self.encoder.to(memory_format=torch.channels_last)
        self.head = PairHead(dropout)

    @classmethod
    def from_weights(cls, path: Path, recipe: dict[str, Any]) -> "SiameseNet":
        """`recipe` is the `settings` of its record."""
        weights = load_file(path)
        features = weights["encoder.1.weight"].shape[1] if recipe.get("frozen") else None
        name, arguments = recipe.get("architecture") or (recipe["encoder"], None)
        net = cls(name, recipe["size"], features=features, timm_arguments=arguments)
        net.load_state_dict(weights)
        return net.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        """The embeddings of uint8 faces, or of their features."""
        return self.encoder(inputs.float() if self.features else to_input(inputs))
