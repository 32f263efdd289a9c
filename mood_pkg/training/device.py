"""The device and precision that a job computes with."""

import ctypes
import platform
from dataclasses import dataclass

import numpy as np
import torch

from mood_pkg.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def send(self, array: np.ndarray) -> torch.Tensor:
        """To the device, without waiting for it."""
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)

    def describe(self) -> dict[str, object]:
        cuda = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name() if cuda else f"cpu ({platform.machine()})",
            "precision": self.precision,
            "threads": torch.get_num_threads(),
        }


def has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN also emulates bf16 on older processors, but slower than fp32.
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system, which then clears them again at every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def choose(device: str, precision: str) -> Compute:
    """Set the process up for `cpu` or `cuda`."""
    if device == "cuda":
        if not torch.cuda.is_available():
            raise UserError(
                "this job was promised a GPU, and PyTorch finds none. Check the partition and the "
                "driver, or set resources.device: cpu in config.yaml."
            )
        torch.backends.cudnn.benchmark = True
    else:
        keep_freed_memory()
    if precision == "auto":
        precision = "bf16" if has_bf16(device) else "fp32"
    return Compute(torch.device(device), precision)
