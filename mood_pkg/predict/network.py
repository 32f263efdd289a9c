"""A mood model's whole network, from aligned faces and sound to probabilities."""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.config.settings import Network
from mood_pkg.models.face_encoder import FaceEncoder, pool_frames, to_input
from mood_pkg.models.mood import MoodNet
from mood_pkg.models.probe import FACTORS, Probe, join_inputs
from mood_pkg.models.published import own_size
from mood_pkg.models.registry import is_frozen
from mood_pkg.models.voice_encoder import VoiceEncoder
from mood_pkg.store.features import BIN_SECONDS
from mood_pkg.training.encode import BIN_SAMPLES, as_stored, bin_states


class WholeNetwork(nn.Module):
    """A face goes through `pixel_net`, or else through `face_encoder` and the `probe`.

    `forward` is for ONNX. `Classifier` calls the parts, so that it encodes each frame only once.
    """

    bias: Tensor
    factors: Tensor

    def __init__(self, folder: Path, about: dict[str, Any]) -> None:
        super().__init__()
        network, weights = Network(**about["network"]), folder / files.WEIGHTS
        published = folder / "face" if "face" in about["encoders"] else None
        self.size: int = (network.size or own_size(published)) if published else about["size"]
        self.pixel_net = self.face_encoder = self.voice_encoder = None
        if is_frozen(network):
            self.face_encoder = FaceEncoder(folder / "face", network.size, about.get("depths", 1))
        else:
            shape = about["clips"]["n"], len(about["classes"]) or 1
            self.pixel_net = MoodNet.from_weights(weights, network, *shape, published)
        if "voice" in about["encoders"]:
            self.voice_encoder = VoiceEncoder(folder / "voice")
        self.probe = Probe.from_weights(weights)
        with safe_open(weights, "pt") as file:
            factors = file.get_tensor(FACTORS) if FACTORS in set(file.keys()) else torch.ones(2)
        self.register_buffer("factors", factors)
        self.temperature = about["calibration"]["temperature"]
        self.register_buffer("bias", torch.tensor(about["calibration"]["bias"]))
        self.eval().requires_grad_(False)

    def answers(self, logits: Tensor) -> tuple[Tensor, ...]:
        """The calibrated probabilities and the raw ones; or else a number."""
        calibrated = logits / self.temperature + self.bias
        return (calibrated.softmax(1), logits.softmax(1)) if len(self.bias) > 1 else (calibrated,)

    def face_logits(self, clips: Tensor) -> Tensor:
        if self.pixel_net:
            return self.pixel_net(to_input(clips))[0]
        assert self.face_encoder
        vectors = as_stored(self.face_encoder(clips.flatten(0, 1))).float()
        return self.probe["face"](pool_frames(vectors.unflatten(0, (-1, clips.shape[1]))))

    def _voice_logits(self, sound: Tensor, seconds: Tensor | None) -> Tensor:
        assert self.voice_encoder
        whole_bins = sound[..., : sound.shape[2] // BIN_SAMPLES * BIN_SAMPLES]
        bins = bin_states(self.voice_encoder(whole_bins.flatten(0, 1)).flatten(0, 1)).float()
        means, spreads = bins.reshape(sound.shape[0], -1, *bins.shape[1:]).unbind(2)
        shares = torch.ones_like(means[..., :1])
        if seconds is not None:  # the bins that `pool_voice` takes
            first, last = (seconds / seconds.new_tensor(BIN_SECONDS)).floor()[:, None].split(1, 2)
            places = shares.cumsum(1) - 1
            shares = ((places >= first) & (places <= last)).float()
        count = shares.sum(1)
        mean = (shares * means).sum(1) / count.clamp(min=1)
        squares = (means - mean[:, None]).square() + spreads.square()
        spread = ((shares * squares).sum(1) / count.clamp(min=1)).sqrt()
        return (count > 0) * self.probe["voice"](torch.cat([mean, spread], 1))

    def forward(
        self, clips: Tensor, sound: Tensor | None = None, seconds: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Of uint8 clips, and int16 sound as clips × stretches × samples.

        `seconds` is when each clip begins and ends in its sound, unless it is all of it.
        For a model that hears, an input that is all zeros is one that the clip lacks.
        """
        logits = self.face_logits(clips)
        if self.voice_encoder is None or sound is None:
            return self.answers(logits)
        has_face, has_sound = (x.flatten(1).float().abs().amax(1, True) > 0 for x in (clips, sound))
        both = torch.stack([has_face * logits, has_sound * self._voice_logits(sound, seconds)])
        return self.answers(join_inputs(both, self.factors))
