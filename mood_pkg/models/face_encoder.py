"""Any timm model as a frozen encoder of aligned faces."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.errors import UserError


def create_timm_model(name: str, size: int | None = None, *, pretrained: bool) -> Any:
    """A timm model without its classifier, by name or folder, for faces of `size` pixels."""
    import timm  # slow to import, and the papers' networks do without

    try:
        if Path(name).is_absolute():
            source = f"local-dir:{name}"
            saved = files.read_json(Path(name) / "config.json")
            is_fixed = saved["pretrained_cfg"].get("fixed_input_size")
            is_fixed = is_fixed or "img_size" in saved.get("model_args", ())
        else:
            source, config = name, timm.models.get_pretrained_cfg(name)
            is_fixed = config and config.fixed_input_size
        # Such a model, as most transformers are, resamples its position embeddings as it loads.
        sized: dict[str, Any] = {"img_size": size} if size and is_fixed else {}
        return timm.create_model(source, pretrained=pretrained, num_classes=0, **sized)
    except (RuntimeError, OSError, ValueError, KeyError, AssertionError) as error:
        at_size = f" at {size} px" if size else ""
        raise UserError(f"timm could not load {name!r}{at_size}: {error}") from None


def save_face_encoder(out: Path, name: str) -> str | None:
    """Write the model into a folder that timm opens offline. Gives its licence, if it is stated."""
    from timm.models._hub import save_for_hf

    model = create_timm_model(name, pretrained=True)
    save_for_hf(model, str(out), safe_serialization=True)
    return model.pretrained_cfg.get("license")


class FaceEncoder(nn.Module):
    """uint8 faces to the model's own pooled vector, and the means of the upper and lower face."""

    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path, size: int | None) -> None:
        super().__init__()
        published = files.read_json(folder / "config.json")["pretrained_cfg"]
        self.size: int = size or published["input_size"][-1]
        self.body = create_timm_model(str(folder.absolute()), size, pretrained=True)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(published[statistic]).view(-1, 1, 1))
        self.eval().requires_grad_(False)

    def _rows(self, output: Tensor) -> Tensor:
        """The last feature map as faces × rows × channels, whichever layout the model has."""
        if output.ndim == 3:
            patches = output[:, getattr(self.body, "num_prefix_tokens", 0) :]
            return patches.unflatten(1, (math.isqrt(patches.shape[1]), -1)).mean(2)
        if getattr(self.body, "output_fmt", "NCHW") == "NHWC":
            return output.mean(2)
        return output.mean(3).transpose(1, 2)

    def forward(self, faces: Tensor) -> Tensor:
        images = torch.div(faces, 255).movedim(-1, 1)
        output = self.body.forward_features((images - self.mean) / self.std)
        pooled, rows = self.body.forward_head(output, pre_logits=True), self._rows(output.float())
        half = (rows.shape[1] + 1) // 2  # a middle row counts for both
        return torch.cat([pooled.float(), rows[:, :half].mean(1), rows[:, -half:].mean(1)], 1)
