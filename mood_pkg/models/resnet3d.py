"""Hara's 3D ResNet, built for one clip length."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg.config.settings import BACKBONES, Network
from mood_pkg.models.conv import ClipConv, StemConv, to_clips, to_frames

_NO_STRIDE = 1, 1


class ConvNorm(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: tuple[int, int], frames: int
    ) -> None:
        super().__init__()
        self.conv = ClipConv(inputs, outputs, kernel, stride, frames)
        self.norm = nn.BatchNorm2d(outputs)  # frames lie along the batch, so this is BatchNorm3d

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class Block(nn.Module):
    def __init__(
        self, inputs: int, width: int, bottleneck: bool, stride: tuple[int, int], frames: int
    ) -> None:
        """`stride` is in time, and in space."""
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        plan = [(width, 3, stride), (width, 3, _NO_STRIDE)]
        if bottleneck:
            plan = [(width, 1, _NO_STRIDE), (width, 3, stride), (self.outputs, 1, _NO_STRIDE)]
        steps, channels, self.frames_out = [], inputs, frames
        for outputs, kernel, step in plan:
            steps.append(ConvNorm(channels, outputs, kernel, step, self.frames_out))
            channels, self.frames_out = outputs, steps[-1].conv.frames_out
        self.steps = nn.ModuleList(steps)
        self.shortcut: nn.Module = nn.Identity()
        if stride != _NO_STRIDE or inputs != self.outputs:
            self.shortcut = ConvNorm(inputs, self.outputs, 1, stride, frames)

    def forward(self, x: Tensor) -> Tensor:
        *inner, last = self.steps
        y = x
        for step in inner:
            y = step(y).relu_()
        return last(y).add_(self.shortcut(x)).relu_()


class ResNet3d(nn.Module):
    """Clips (batch × RGB × frames × height × width) to `16 · width` features."""

    def __init__(self, network: Network, frames: int, *, keeps_frames: bool = False) -> None:
        """With `keeps_frames`, nothing strides or pools in time until the final mean."""
        super().__init__()
        counts, bottleneck = BACKBONES[network.backbone]
        width = network.width
        self.features = 16 * width
        self.stem = nn.Sequential(StemConv(3, width, 7, (1, 2), frames), nn.BatchNorm3d(width))
        in_time = 1 if keeps_frames else 2
        self.pooling = ((1, 3, 3), (1, 2, 2), (0, 1, 1)) if keeps_frames else (3, 2, 1)
        blocks, channels, frames = [], width, (frames - 1) // in_time + 1
        for stage, count in enumerate(counts):
            for place in range(count):
                stride = (in_time, 2) if stage and not place else _NO_STRIDE
                blocks.append(Block(channels, width << stage, bottleneck, stride, frames))
                channels, frames = blocks[-1].outputs, blocks[-1].frames_out
        self.blocks, self.frames_out = nn.Sequential(*blocks), frames
        self.project = nn.Linear(channels, self.features)

    def forward(self, clips: Tensor) -> Tensor:
        x = self.stem(clips)
        with torch.autocast(x.device.type, enabled=False):  # which would pool a copy in fp32
            x = F.max_pool3d(x, *self.pooling)
        x = F.relu(to_frames(x))  # it commutes with pooling, which leaves a seventh to rectify
        return self.project(
            to_clips(self.blocks(x), self.frames_out).movedim(1, -1).mean((1, 2, 3))
        )
