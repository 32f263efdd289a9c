"""torchvision's video networks, started from their Kinetics-400 weights."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.config.settings import Network
from mood_pkg.errors import UserError
from mood_pkg.models.published import CONFIG, WEIGHTS, Standardise


def save_video_network(out: Path, name: str, given: Path | None, *, pretrained: bool = True) -> str:
    """Write it into a folder, from torchvision's server or a `given` file. Gives its licence."""
    from torchvision.models import get_model, get_model_weights  # slow to import

    published, network = get_model_weights(name).DEFAULT, get_model(name)
    try:
        if given:
            network.load_state_dict(torch.load(given, map_location="cpu", weights_only=True))
        elif pretrained:
            network.load_state_dict(published.get_state_dict(check_hash=True, weights_only=True))
    except (OSError, RuntimeError, TypeError, EOFError, pickle.UnpicklingError) as error:
        cause = f"{given.name} does not hold them" if given else f"the download failed ({error})"
        raise UserError(
            f"{name} needs its weights, and {cause}. Get {published.url}, and name that file in "
            "network.weights."
        ) from None
    transform = published.transforms()
    facts = {"input_size": [3, *transform.crop_size], "mean": transform.mean, "std": transform.std}
    files.write_json(out / CONFIG, {"architecture": name, "pretrained_cfg": facts})
    save_file(network.state_dict(), out / WEIGHTS)
    return "not stated; torchvision's code is BSD-3-Clause, and Kinetics-400 has its own terms"


class VideoNetwork(nn.Module):
    def __init__(self, network: Network, frames: int, published: Path) -> None:
        from torchvision.models import get_model

        super().__init__()
        self.standardise = Standardise(published)
        self.body: Any = get_model(network.backbone)
        self.body.load_state_dict(load_file(published / WEIGHTS))
        classifier = "fc" if hasattr(self.body, "fc") else "head"
        self.features: int = getattr(self.body, classifier).in_features
        setattr(self.body, classifier, nn.Identity())

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        return self.parameters()

    def forward(self, clips: Tensor) -> Tensor:
        if clips.is_cuda:
            return self.body(self.standardise(clips))
        # On a CPU, the gradient of a bf16 3D convolution is wrong for short clips (see `conv`).
        with torch.autocast("cpu", enabled=False):
            return self.body(self.standardise(clips))
