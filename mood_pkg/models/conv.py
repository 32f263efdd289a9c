"""3D convolutions over short clips that do no work on temporal padding.

Activations are 4D and channels-last, with the clips' frames along the batch. A GPU keeps each
clip's frames together and calls cuDNN's 3D convolution. A CPU keeps each moment's frames
together, so that a temporal tap is a 2D convolution of a slice. That also avoids oneDNN's bf16
3D convolution, whose weight gradient is garbage when a clip is shorter than the kernel.
"""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from operator import add

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Conv = Callable[[Tensor, Tensor], Tensor]
_SMALL_MAP = 4  # up to this side of the output, a matrix product beats oneDNN's convolution


def is_native(x: Tensor) -> bool:
    return x.is_cuda or torch.compiler.is_exporting()


def to_frames(clips: Tensor) -> Tensor:
    """batch × channels × time × height × width, to the 4D form."""
    last = clips.movedim(1, -1)
    # Unlike a transposed copy, this hands the gradient back channels-last.
    return (last.flatten(0, 1) if is_native(clips) else torch.cat(last.unbind(1))).movedim(-1, 1)


def to_clips(x: Tensor, frames: int) -> Tensor:
    if is_native(x):
        return x.unflatten(0, (-1, frames)).transpose(1, 2)
    return x.unflatten(0, (frames, -1)).permute(1, 2, 0, 3, 4)


@cache
def _patches(side: int, kernel: int, stride: int) -> Tensor:
    """For each output place and tap, the input place that it reads; side² stands for padding."""
    places = F.pad(torch.arange(side * side).view(side, side), [kernel // 2] * 4, value=side * side)
    return places.unfold(0, kernel, stride).unfold(1, kernel, stride).flatten(0, 1).flatten(1)


def _conv2d(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Channels come last in `x`, the result and `weight` (outputs × side × side × inputs)."""
    side, kernel = x.shape[1], weight.shape[1]
    out = (side - 1) // stride + 1
    if kernel == 1:
        return F.linear(
            x if stride == 1 else x[:, ::stride, ::stride].contiguous(), weight.flatten(1)
        )
    if out > _SMALL_MAP:
        y = F.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), None, stride, kernel // 2)
        return y.permute(0, 2, 3, 1)
    patches, places = _patches(side, kernel, stride), x.flatten(1, 2)
    if side <= 2:  # each output sees the whole map, so the taps are laid out as one matrix
        taps = (patches < side * side).nonzero()[:, 1]
        matrix = weight.flatten(1, 2).index_select(1, taps).view(len(weight) * out * out, -1)
        return (
            F.linear(places.flatten(1), matrix)
            .view(len(x), -1, out, out)
            .permute(0, 2, 3, 1)
            .contiguous()
        )
    columns = F.pad(places, (0, 0, 0, 1)).index_select(1, patches.flatten())
    return F.linear(columns.view(len(x), out, out, -1), weight.flatten(1))


def _two_frames(
    conv: Conv, x0: Tensor, x1: Tensor, w0: Tensor, w1: Tensor, w2: Tensor
) -> list[Tensor]:
    """Karatsuba's identity: three products in place of four."""
    shared = conv(x0 + x1, w1)
    return [shared + conv(x1, w2 - w1), shared + conv(x0, w0 - w1)]


def _three_frames(
    conv: Conv, x0: Tensor, x1: Tensor, x2: Tensor, w0: Tensor, w1: Tensor, w2: Tensor
) -> list[Tensor]:
    """A Fourier transform of length four, which only adds: five products in place of seven."""
    even, odd, skew = x0 + x2, x0 - x2, (w2 - w0) / 2
    plus, minus = conv(even + x1, (w1 + w0 + w2) / 4), conv(even - x1, (w1 - w0 - w2) / 4)
    shared = conv(odd + x1, skew)
    mean, half_gap = plus + minus, shared + conv(odd, w1 / 2 - skew)
    middle = (plus - minus) - shared + conv(x1, w1 / 2 + skew)
    return [mean + half_gap, middle, mean - half_gap]


_SHORTCUTS: dict[int, Callable[..., list[Tensor]]] = {2: _two_frames, 3: _three_frames}


class ClipConv(nn.Module):
    """`Conv3d(kernel, stride, padding=kernel // 2, bias=False)` for clips of `frames` frames.

    Temporal taps that could meet only padding get neither input nor gradient, so it has none.
    """

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: tuple[int, int], frames: int
    ) -> None:
        super().__init__()
        pad, (self.in_time, self.in_space) = kernel // 2, stride
        self.frames, self.frames_out = frames, (frames - 1) // self.in_time + 1
        first = max(0, pad - (self.frames_out - 1) * self.in_time)
        self.taps, self.centre = slice(first, min(kernel, pad + frames)), pad - first
        self.dense_shape = outputs, inputs, kernel, kernel, kernel
        weight = torch.empty(self.taps.stop - first, outputs, kernel, kernel, inputs)
        # Kaiming's start, by the dense kernel's fan-out.
        self.weight = nn.Parameter(weight.normal_(std=math.sqrt(2 / (outputs * kernel**3))))

    def from_dense(self, dense: Tensor) -> Tensor:
        """`Conv3d`'s weight, or its gradient, in this layer's form."""
        return dense[:, :, self.taps].permute(2, 0, 3, 4, 1)

    def native(self, clips: Tensor) -> Tensor:
        pad, stride = self.dense_shape[-1] // 2, (self.in_time, self.in_space, self.in_space)
        return F.conv3d(
            clips, self.weight.permute(1, 4, 0, 2, 3), None, stride, (self.centre, pad, pad)
        )

    def forward(self, x: Tensor) -> Tensor:
        if is_native(x):
            return to_frames(self.native(to_clips(x, self.frames)))
        x, conv = x.permute(0, 2, 3, 1), partial(_conv2d, stride=self.in_space)
        if self.frames == 1:
            return conv(x, self.weight.squeeze(0)).permute(0, 3, 1, 2)
        moments, taps = x.chunk(self.frames), self.weight.unbind()
        if (len(taps), self.in_time) == (3, 1) and self.frames in _SHORTCUTS:
            outputs = _SHORTCUTS[self.frames](conv, *moments, *taps)
        else:
            outputs = []
            for first in range(-self.centre, self.frames - self.centre, self.in_time):
                met = map(conv, moments[max(0, first) :], taps[max(0, -first) :])
                outputs.append(reduce(add, met))
        return torch.cat(outputs).permute(0, 3, 1, 2)


class StemConv(ClipConv):
    """The first layer, 5D in and out. Three channels fill no vector, so frames join them."""

    def forward(self, x: Tensor) -> Tensor:
        if is_native(x):
            return self.native(x)
        weight, outputs = self.weight, []
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        joined = x.to(dtype).permute(0, 3, 4, 2, 1).contiguous()
        for moment in range(self.frames):
            first = moment - self.centre
            low, high = max(0, first), min(self.frames, first + len(weight))
            seen = joined[..., low:high, :].flatten(3).contiguous()
            taps = weight[low - first : high - first].permute(1, 2, 3, 0, 4).flatten(3)
            outputs.append(_conv2d(seen, taps, self.in_space))
        return torch.stack(outputs, 1).permute(0, 4, 1, 2, 3)


def dense_parameters(model: nn.Module) -> int:
    """The count that the same network has with whole kernels."""
    convolutions = [module for module in model.modules() if isinstance(module, ClipConv)]
    absent = sum(math.prod(conv.dense_shape) - conv.weight.numel() for conv in convolutions)
    return absent + sum(parameter.numel() for parameter in model.parameters())
