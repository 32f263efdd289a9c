"""A timm model whose last blocks learn, as a backbone for clips."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mood_pkg.config.settings import Network
from mood_pkg.errors import UserError
from mood_pkg.models.face_encoder import FaceEncoder, pool_frames


def _blocks(model: Any) -> list[list[str]]:
    """The names of each block's parameters, as timm groups them. The stem is the first."""
    from timm.models import group_parameters

    if not hasattr(model, "group_matcher"):
        raise UserError("timm lists no blocks for this backbone. Set network.tuned_blocks: 0.")
    blocks: list[list[str]] = []
    for names in group_parameters(model, model.group_matcher(coarse=False)).values():
        if blocks and all(model.get_parameter(name).ndim == 1 for name in names):
            blocks[-1] += names  # a final norm is no block of its own
        else:
            blocks.append(names)
    return blocks


def _make_constant(model: nn.Module, name: str) -> None:
    """Turn a parameter into a buffer that no checkpoint or weights file repeats."""
    path, _, attribute = name.rpartition(".")
    owner, value = model.get_submodule(path), model.get_parameter(name).detach()
    delattr(owner, attribute)
    owner.register_buffer(attribute, value, persistent=False)


class TunedEncoder(nn.Module):
    """A clip's features are the mean and the spread, over its frames, of the last layer's."""

    def __init__(self, network: Network, frames: int, published: Path) -> None:
        from timm.layers import freeze_batch_norm_2d

        super().__init__()
        self.encoder = FaceEncoder(published, network.size, depths=1)
        self.features = 2 * self.encoder.features
        # A batch holds few people, so BatchNorm keeps the statistics that it came with.
        body = self.encoder.body = freeze_batch_norm_2d(self.encoder.body)
        for block in _blocks(body)[: -network.tuned_blocks]:
            for name in block:
                _make_constant(body, name)
        self.requires_grad_().train()

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        return self.parameters()

    def forward(self, clips: Tensor) -> Tensor:
        faces = clips.transpose(1, 2)
        return pool_frames(self.encoder.encode(faces.flatten(0, 1)).unflatten(0, faces.shape[:2]))
