"""A 3D convolution that does no work on the padding of a short clip."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ClipConv(nn.Module):
    """`Conv3d(kernel, stride, padding=kernel // 2, bias=False)` for inputs of `frames` frames.

    Temporal taps that could meet only padding get neither input nor gradient, so it has none.
    """

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: tuple[int, int], frames: int
    ) -> None:
        super().__init__()
        pad, (in_time, in_space) = kernel // 2, stride
        self.frames_out = (frames - 1) // in_time + 1
        first = max(0, pad - (self.frames_out - 1) * in_time)
        self.taps = slice(first, min(kernel, pad + frames))
        self.stride, self.padding = (in_time, in_space, in_space), (pad - first, pad, pad)
        self.dense_shape = outputs, inputs, kernel, kernel, kernel
        live = outputs, inputs, self.taps.stop - first, kernel, kernel
        weight = torch.empty(live, memory_format=torch.channels_last_3d)
        # Kaiming's start, by the dense kernel's fan-out.
        self.weight = nn.Parameter(weight.normal_(std=math.sqrt(2 / (outputs * kernel**3))))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv3d(x, self.weight, None, self.stride, self.padding)


def dense_parameters(model: nn.Module) -> int:
    """The count that the same network has with whole kernels."""
    convolutions = [module for module in model.modules() if isinstance(module, ClipConv)]
    absent = sum(math.prod(conv.dense_shape) - conv.weight.numel() for conv in convolutions)
    return absent + sum(parameter.numel() for parameter in model.parameters())
