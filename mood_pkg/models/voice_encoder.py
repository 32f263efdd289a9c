"""Whisper's encoder, or a model of the wav2vec 2.0 family, as a frozen encoder of speech."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import metadata_load, snapshot_download
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg.errors import UserError

SAMPLE_RATE = 16_000
STATE_SAMPLES = 320  # all these models give a state every 20 ms
_KINDS = "whisper", "wav2vec2", "hubert", "wavlm"
_WEIGHTS = "model.safetensors"


def _download(name: str) -> Path:
    """The model's folder. Weights in pickle files, which could run code, are never fetched."""
    if Path(name).is_absolute():
        return Path(name)
    return Path(
        snapshot_download(name, allow_patterns=["*.json", "README.md", "model*.safetensors"])
    )


def save_voice_encoder(out: Path, name: str) -> str | None:
    """Write the encoder, without any decoder, into a folder. Gives its licence, if it is stated."""
    from transformers import AutoConfig, AutoFeatureExtractor, AutoModel  # slow to import

    try:
        folder = _download(name)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type not in _KINDS:
            raise ValueError(f"it is a {config.model_type}. Choose one of {', '.join(_KINDS)}.")
        model = AutoModel.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
        AutoFeatureExtractor.from_pretrained(folder).save_pretrained(out)
    except (OSError, ValueError) as error:
        raise UserError(f"network.voice: {name!r} could not be loaded: {error}") from None
    config.save_pretrained(out)
    save_file(
        (model.encoder if config.model_type == "whisper" else model).state_dict(), out / _WEIGHTS
    )
    card = folder / "README.md"
    return (metadata_load(card) or {}).get("license") if card.exists() else None


class LogMel(nn.Module):
    """Whisper's spectrogram. The library's runs outside the network, so ONNX could not hold it."""

    basis: Tensor
    filters: Tensor

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.hop, length = extractor.hop_length, extractor.n_fft
        waves = torch.fft.rfft(torch.hann_window(length, dtype=torch.float64).diag()).T
        self.register_buffer("basis", torch.cat([waves.real, waves.imag])[:, None].float())
        self.register_buffer("filters", torch.from_numpy(extractor.mel_filters.T).float())

    def forward(self, wave: Tensor) -> Tensor:
        padded = F.pad(wave[:, None], [self.basis.shape[-1] // 2] * 2, "reflect")
        real, imaginary = F.conv1d(padded, self.basis, stride=self.hop)[..., :-1].chunk(2, 1)
        level = (self.filters @ (real * real + imaginary * imaginary)).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.amax((1, 2), keepdim=True) - 8) + 4) / 4


class Normalise(nn.Module):
    def forward(self, wave: Tensor) -> Tensor:
        variance, mean = torch.var_mean(wave, 1, keepdim=True, correction=0)
        return (wave - mean) / (variance + 1e-7).sqrt()


class VoiceEncoder(nn.Module):
    """Stretches of up to 30 s of int16 samples, to stretches × states × features.

    The features are every layer's state, side by side.
    """

    def __init__(self, folder: Path) -> None:
        from transformers import AutoConfig, AutoFeatureExtractor, AutoModel
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__()
        config: Any = AutoConfig.from_pretrained(folder)
        self.is_whisper = config.model_type == "whisper"
        extractor = AutoFeatureExtractor.from_pretrained(folder)
        if self.is_whisper:
            self.prepare: nn.Module = LogMel(extractor)
        else:
            self.prepare = Normalise() if extractor.do_normalize else nn.Identity()
        with torch.device("meta"):
            self.body: Any = (
                WhisperEncoder(config) if self.is_whisper else AutoModel.from_config(config)
            )
        self.body.load_state_dict(load_file(folder / _WEIGHTS), assign=True)
        self.features: int = (config.num_hidden_layers + 1) * config.hidden_size
        self.eval().requires_grad_(False)

    def _whisper_states(self, spectrogram: Tensor) -> list[Tensor]:
        """The encoder's own `forward` insists on 30 s, most of which would be padding."""
        body = self.body
        state = F.gelu(body.conv2(F.gelu(body.conv1(spectrogram)))).transpose(1, 2)
        states = [state + body.embed_positions.weight[: state.shape[1]]]
        for layer in body.layers:
            states.append(layer(states[-1], None))
        return [*states[:-1], body.layer_norm(states[-1])]

    def forward(self, samples: Tensor) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            prepared = self.prepare(samples.float() / 32768)
        if self.is_whisper:
            return torch.cat([state.float() for state in self._whisper_states(prepared)], 2)
        layers = self.body(prepared, output_hidden_states=True).hidden_states
        states = torch.cat([state.float() for state in layers], 2)
        # wav2vec 2.0 gives one state fewer than Whisper, so its last counts twice.
        return torch.cat([states, states[:, -1:]], 1)
