"""This machine's GPUs, found without torch."""

import os
import shutil
import subprocess


def local_gpus() -> list[str]:
    """The values for CUDA_VISIBLE_DEVICES that each select one GPU."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True)
    count = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not count:
        return [str(number) for number in range(count)]
    return [name for name in visible.split(",") if name and name != "-1"]
