"""The Siamese network, which tells whether two faces show a similar expression."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mood_pkg.errors import UserError
from mood_pkg.files import atomic
from mood_pkg.models.emofan import EmoFAN
from mood_pkg.models.heads import Head

EMBEDDING = 256


def _timm_model(name: str, *, pretrained: bool) -> nn.Module:
    import timm  # slow to import, and the other encoders do without

    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0)
    except (RuntimeError, OSError) as error:
        raise UserError(f"siamese.encoder: timm could not load {name!r}: {error}") from None


def fetch_encoder(out: Path, name: str) -> None:
    """Download a timm model's weights, for compute nodes that are offline."""
    with atomic(out) as partial:
        save_file(_timm_model(name, pretrained=True).state_dict(), partial)


class TimmEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.body = _timm_model(name, pretrained=False)
        self.project = nn.Linear(self.body.head_hidden_size, EMBEDDING)  # type: ignore[arg-type]
        for statistic in ("mean", "std"):
            values = self.body.pretrained_cfg[statistic]  # type: ignore[index]
            self.register_buffer(statistic, torch.tensor(values).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return self.project(self.body((images - self.mean) / self.std))

    def load_published(self, path: Path) -> None:
        self.body.load_state_dict(load_file(path))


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
    def __init__(self, encoder: str, dropout: float = 0, published: Path | None = None) -> None:
        super().__init__()
        if encoder == "small":
            self.encoder = _small_encoder()
        else:
            pretrained = EmoFAN() if encoder == "emofan" else TimmEncoder(encoder)
            if published:
                pretrained.load_published(published)
            self.encoder = pretrained
        self.encoder.to(memory_format=torch.channels_last)
        self.head = PairHead(dropout)
