"""EmoFAN (Toisoul et al., 2021), with the parameter names of the published weights."""

import pickle
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg.errors import UserError

WIDTH, LANDMARKS, LEVELS = 256, 68, 4
_EMOTION_BRANCH = ("conv1x1_input_emo_2", "emo_net_2")


class Block(nn.Module):
    def __init__(self, inputs: int = WIDTH, outputs: int = WIDTH) -> None:
        super().__init__()
        widths = inputs, outputs // 2, outputs // 4, outputs // 4
        for step in (1, 2, 3):
            self.add_module(f"bn{step}", nn.BatchNorm2d(widths[step - 1]))
            conv = nn.Conv2d(widths[step - 1], widths[step], 3, padding=1, bias=False)
            self.add_module(f"conv{step}", conv)
        self.downsample: nn.Module = nn.Identity()
        if inputs != outputs:
            widen = nn.Conv2d(inputs, outputs, 1, bias=False)
            self.downsample = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(), widen)

    def forward(self, x: Tensor) -> Tensor:
        parts, layer = [x], self.get_submodule
        for step in (1, 2, 3):
            parts.append(layer(f"conv{step}")(layer(f"bn{step}")(parts[-1]).relu_()))
        return torch.cat(parts[1:], 1).add_(self.downsample(x))


class Hourglass(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        levels = range(1, LEVELS + 1)
        for name in ("b2_plus_1", *(f"b{arm}_{level}" for arm in (1, 2, 3) for level in levels)):
            self.add_module(name, Block())

    def forward(self, x: Tensor, level: int = LEVELS) -> Tensor:
        layer = self.get_submodule
        low = layer(f"b2_{level}")(F.max_pool2d(x, 2))
        low = self(low, level - 1) if level > 1 else layer("b2_plus_1")(low)
        return layer(f"b1_{level}")(x) + F.interpolate(layer(f"b3_{level}")(low), scale_factor=2)


class EmoFAN(nn.Module):
    """RGB 256×256 in [0, 1] to a 256-d embedding. Only the emotion branch trains."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3), nn.BatchNorm2d(64)
        self.conv2, self.conv3, self.conv4 = Block(64, 128), Block(128, 128), Block(128, WIDTH)
        for stack in (0, 1):
            self.add_module(f"m{stack}", Hourglass())
            self.add_module(f"top_m_{stack}", Block())
            self.add_module(f"conv_last{stack}", nn.Conv2d(WIDTH, WIDTH, 1))
            self.add_module(f"bn_end{stack}", nn.BatchNorm2d(WIDTH))
            self.add_module(f"l{stack}", nn.Conv2d(WIDTH, LANDMARKS, 1))
        self.bl0, self.al0 = nn.Conv2d(WIDTH, WIDTH, 1), nn.Conv2d(LANDMARKS, WIDTH, 1)
        self.conv1x1_input_emo_2 = nn.Conv2d(3 * WIDTH, WIDTH, 1)
        self.emo_net_2 = nn.Sequential(*(x for _ in range(4) for x in (Block(), nn.MaxPool2d(2))))
        # Eight expressions, valence and arousal. The Siamese network stops before it.
        self.emo_fc_2 = nn.Sequential(
            nn.Linear(WIDTH, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 10)
        )
        for name, child in self.named_children():
            child.requires_grad_(name in _EMOTION_BRANCH)

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for name, child in self.named_children():  # frozen layers keep their statistics too
            child.train(mode and name in _EMOTION_BRANCH)
        return self

    def _stack(self, stack: int, x: Tensor) -> tuple[Tensor, Tensor]:
        for name in ("m", "top_m_", "conv_last", "bn_end"):
            x = self.get_submodule(f"{name}{stack}")(x)
        return x.relu_(), self.get_submodule(f"l{stack}")(x)

    def forward(self, images: Tensor) -> Tensor:
        trunk = self.conv2(self.bn1(self.conv1(images)).relu_())
        trunk = self.conv4(self.conv3(F.max_pool2d(trunk, 2)))
        first, heatmaps = self._stack(0, trunk)
        first = self.bl0(first)
        second, heatmaps = self._stack(1, trunk + first + self.al0(heatmaps))
        attention = heatmaps.sum(1, keepdim=True)
        x = self.conv1x1_input_emo_2(torch.cat([trunk, first * attention, second * attention], 1))
        return self.emo_net_2(x).mean((2, 3))

    def load_published(self, path: Path) -> None:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            self.load_state_dict({k.removeprefix("module."): v for k, v in state.items()})
        except (RuntimeError, pickle.UnpicklingError, EOFError, AttributeError, KeyError) as error:
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"{path} is not EmoFAN's emonet_8.pth: {cause}") from None
