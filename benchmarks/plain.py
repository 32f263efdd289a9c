"""The mood networks as a researcher writes them: the baselines' model, and the tests' reference."""

import torch
from torch import Tensor, nn

from mood_pkg.config.settings import Network
from mood_pkg.models.conv import ClipConv
from mood_pkg.models.mood import MoodNet


def _conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int | tuple[int, int, int]
) -> list[nn.Module]:
    conv = nn.Conv3d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return [conv, nn.BatchNorm3d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        relu = nn.ReLU(inplace=True)
        if outputs == width:
            layers = [*_conv_norm(inputs, width, 3, stride), relu, *_conv_norm(width, width, 3, 1)]
        else:
            layers = [*_conv_norm(inputs, width, 1, 1), relu, *_conv_norm(width, width, 3, stride)]
            layers += [relu, *_conv_norm(width, outputs, 1, 1)]
        self.path = nn.Sequential(*layers)
        projects = stride > 1 or inputs != outputs
        self.shortcut = nn.Sequential(*(_conv_norm(inputs, outputs, 1, stride) if projects else ()))

    def forward(self, x: Tensor) -> Tensor:
        return self.path(x).add_(self.shortcut(x)).relu_()


def _head(width: int, classes: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        *(
            nn.Linear(16 * width, 8 * width),
            nn.BatchNorm1d(8 * width),
            nn.ReLU(),
            nn.Dropout(dropout),
        ),
        *(
            nn.Linear(8 * width, 4 * width),
            nn.BatchNorm1d(4 * width),
            nn.ReLU(),
            nn.Dropout(dropout),
        ),
        nn.Linear(4 * width, classes),
    )


class PlainNet(nn.Module):
    def __init__(self, network: Network, *, with_delta: bool) -> None:
        super().__init__()
        width = channels = network.width
        layers = [*_conv_norm(3, width, 7, (1, 2, 2)), nn.ReLU(inplace=True), nn.MaxPool3d(3, 2, 1)]
        expansion = 4 if network.backbone == "resnet50" else 1
        for stage, count in enumerate(
            (2, 2, 2, 2) if network.backbone == "resnet18" else (3, 4, 6, 3)
        ):
            for place in range(count):
                outputs = expansion * width * 2**stage
                layers.append(
                    Block(channels, width * 2**stage, outputs, 2 if stage and not place else 1)
                )
                channels = outputs
        pool = nn.AdaptiveAvgPool3d(1), nn.Flatten()
        self.backbone = nn.Sequential(*layers, *pool, nn.Linear(channels, 16 * width))
        self.heads = nn.ModuleList(
            _head(width, x, network.dropout) for x in (3, 2)[: 1 + with_delta]
        )

    def forward(self, clips: Tensor) -> list[Tensor]:
        features = self.backbone(clips)
        return [head(features) for head in self.heads]


def counterparts(fast: MoodNet, plain: PlainNet) -> list[tuple[nn.Module, nn.Module]]:
    """Each layer with parameters, beside the plain network's."""
    ours, theirs = (
        [x for x in net.modules() if list(x.parameters(False))] for net in (fast, plain)
    )
    return list(zip(ours, theirs, strict=True))


@torch.no_grad()
def copy_weights(fast: MoodNet, plain: PlainNet) -> None:
    """Give the fast network the plain one's weights."""
    for ours, theirs in counterparts(fast, plain):
        state = theirs.state_dict()
        if isinstance(ours, ClipConv):
            state["weight"] = ours.from_dense(state["weight"])
        ours.load_state_dict(state)
