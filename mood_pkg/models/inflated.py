"""The 3D ResNet, started from the weights of the image ResNet of the same depth."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from mood_pkg.config.settings import INFLATED, Network
from mood_pkg.errors import UserError
from mood_pkg.models.conv import ClipConv
from mood_pkg.models.face_encoder import create_timm_model
from mood_pkg.models.published import Standardise
from mood_pkg.models.resnet3d import ResNet3d

_IMAGE_WIDTH = 64


def _layers(network: nn.Module, *kinds: type) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, kinds)]


class InflatedResNet3d(ResNet3d):
    """Each image kernel becomes the centre tap, and the other taps start at zero.

    So it starts as the mean of the image network over the frames. For that it has no stride in
    time, with which it would start blind to all but the first two. Spreading a kernel over all
    taps would not do either, since in so short a clip most taps meet padding.
    """

    def __init__(self, network: Network, frames: int, published: Path) -> None:
        name = network.backbone.removesuffix(INFLATED)
        super().__init__(
            replace(network, backbone=name, width=_IMAGE_WIDTH), frames, keeps_frames=True
        )
        self.standardise = Standardise(published)
        image_network = create_timm_model(str(published.absolute()), pretrained=True)
        try:
            self._inflate(image_network)
        except (ValueError, RuntimeError):
            raise UserError(f"network.weights must hold timm's {name}, and does not.") from None

    @torch.no_grad()
    def _inflate(self, image_network: nn.Module) -> None:
        """Both networks list their layers in the same order."""
        norms = nn.BatchNorm2d, nn.BatchNorm3d
        ours, theirs = _layers(self, ClipConv, *norms), _layers(image_network, nn.Conv2d, *norms)
        for layer, source in zip(ours, theirs, strict=True):
            weights = source.state_dict()
            if isinstance(layer, ClipConv):
                taps = torch.zeros(len(layer.weight), *weights["weight"].movedim(1, -1).shape)
                taps[layer.centre] = weights["weight"].movedim(1, -1)
                weights["weight"] = taps
            layer.load_state_dict(weights)

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.stem.parameters()
        yield from self.blocks.parameters()

    def forward(self, clips: Tensor) -> Tensor:
        return super().forward(self.standardise(clips))
