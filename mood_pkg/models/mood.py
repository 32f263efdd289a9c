"""A backbone with a head for the classes and, if its objective learns Δ, one for that."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from mood_pkg.config.settings import Network
from mood_pkg.models import registry
from mood_pkg.models.heads import Head
from mood_pkg.models.probe import FACTORS

DELTA_CLASSES = 2  # dissimilar, similar


class MoodNet(nn.Module):
    def __init__(
        self,
        network: Network,
        frames: int,
        classes: int,
        *,
        with_delta: bool,
        published: Path | None = None,
    ) -> None:
        """`published` is the folder of the weights that its backbone starts from, if it has any."""
        super().__init__()
        module = registry.load(registry.backbone_of(network).module)
        self.backbone = module(network, frames, published) if published else module(network, frames)
        features = self.backbone.features
        self.mood = Head(features, classes, network.dropout)
        self.delta = Head(features, DELTA_CLASSES, network.dropout) if with_delta else None

    @classmethod
    def from_weights(
        cls, path: Path, network: Network, frames: int, classes: int, published: Path | None = None
    ) -> "MoodNet":
        """A trained network for inference, without the file's head for Δ or probe for the voice."""
        net = cls(network, frames, classes, with_delta=False, published=published)
        weights = load_file(path)
        net.load_state_dict(
            {
                name: x
                for name, x in weights.items()
                if not name.startswith(("delta.", "voice.", FACTORS))
            }
        )
        return net.eval().requires_grad_(False)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor | None]:
        features = self.backbone(clips)
        return self.mood(features), None if self.delta is None else self.delta(features)
