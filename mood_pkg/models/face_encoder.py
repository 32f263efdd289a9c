"""Any timm model as an encoder of aligned faces."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.config.settings import DEPTHS
from mood_pkg.errors import UserError
from mood_pkg.models.published import CONFIG, Standardise, own_size


def create_timm_model(
    name: str, size: int | None = None, *, pretrained: bool, **arguments: Any
) -> Any:
    """A timm model without its classifier, by name or folder, for faces of `size` pixels."""
    import timm  # slow to import, and the papers' networks do without

    try:
        if Path(name).is_absolute():
            source = f"local-dir:{name}"
            saved = files.read_json(Path(name) / CONFIG)
            is_fixed = saved["pretrained_cfg"].get("fixed_input_size")
            is_fixed = is_fixed or "img_size" in saved.get("model_args", ())
        else:
            source, config = name, timm.models.get_pretrained_cfg(name)
            is_fixed = (config and config.fixed_input_size) or "img_size" in arguments
        # Such a model, as most transformers are, resamples its position embeddings as it loads.
        arguments |= {"num_classes": 0} | ({"img_size": size} if size and is_fixed else {})
        return timm.create_model(source, pretrained=pretrained, **arguments)
    except (RuntimeError, OSError, ValueError, KeyError, AssertionError) as error:
        at_size = f" at {size} px" if size else ""
        raise UserError(f"timm could not load {name!r}{at_size}: {error}") from None


def save_face_encoder(out: Path, name: str, *, pretrained: bool = True) -> str | None:
    """Write the model into a folder that timm opens offline. Gives its licence, if it is stated."""
    from timm.models._hub import save_for_hf

    model = create_timm_model(name, pretrained=pretrained)
    save_for_hf(model, str(out), safe_serialization=True)
    return model.pretrained_cfg.get("license")


def to_input(pixels: Tensor) -> Tensor:
    """uint8 with RGB last, to [0, 1] with RGB second. The memory stays channels-last."""
    return torch.div(pixels, 255).movedim(-1, 1)


def _halves(rows: Tensor) -> list[Tensor]:
    """The means of the upper and of the lower rows. A middle row counts for both."""
    half = (rows.shape[1] + 1) // 2
    return [rows[:, :half].mean(1), rows[:, -half:].mean(1)]


class FaceEncoder(nn.Module):
    """uint8 faces to the model's own pooled vector, and the means of the upper and lower face.

    Those are taken at up to `depths` evenly spaced layers: the last tells what a picture shows,
    and earlier ones keep more of an expression.
    """

    def __init__(self, folder: Path, size: int | None, depths: int = DEPTHS) -> None:
        super().__init__()
        self.size = size or own_size(folder)
        self.standardise = Standardise(folder)
        self.body = create_timm_model(str(folder.absolute()), size, pretrained=True)
        self.eval().requires_grad_(False)
        blank, self._earlier = torch.zeros(1, 3, self.size, self.size), []
        if depths > 1:
            with suppress(
                AttributeError, AssertionError, RuntimeError
            ):  # a few give only their last
                layers = len(self.body.forward_intermediates(blank, norm=True)[1])
                self._earlier = sorted({layers * x // depths - 1 for x in range(1, depths)} - {-1})
        try:
            self.features: int = self.encode(blank).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"the backbone cannot take faces of {self.size} px ({error}). Set network.size to "
                f"its own, {own_size(folder)}."
            ) from None

    def _rows(self, output: Tensor) -> Tensor:
        """The last feature map as faces × rows × channels, whichever layout the model has."""
        if output.ndim == 3:
            patches = output[:, getattr(self.body, "num_prefix_tokens", 0) :]
            return patches.unflatten(1, (math.isqrt(patches.shape[1]), -1)).mean(2)
        if getattr(self.body, "output_fmt", "NCHW") == "NHWC":
            return output.mean(2)
        return output.mean(3).transpose(1, 2)

    def encode(self, faces: Tensor) -> Tensor:
        """Of faces × RGB × height × width, in [0, 1]."""
        faces = self.standardise(faces)
        if self._earlier:
            layers = [*self._earlier, -1]  # some models skip their final norm without the last
            output, maps = self.body.forward_intermediates(faces, indices=layers, norm=True)
        else:
            output, maps = self.body.forward_features(faces), []
        parts = [self.body.forward_head(output, pre_logits=True).float()]
        parts += _halves(self._rows(output.float()))
        for earlier in maps[:-1]:
            parts += _halves(earlier.float().mean(3).transpose(1, 2))
        return torch.cat(parts, 1)

    def forward(self, faces: Tensor) -> Tensor:
        return self.encode(to_input(faces))


def pool_frames(vectors: Tensor) -> Tensor:
    """Clips × frames × features, to each clip's means and then its standard deviations."""
    variance, mean = torch.var_mean(vectors, 1, correction=0)
    return torch.cat([mean, (variance + 1e-12).sqrt()], 1)  # at 0, the root has no gradient
