"""A network that learns from the face's pixels, beside a probe on the voice's frozen features."""

import shutil
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mood_pkg.models.probe import FACTORS, join_inputs
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask
from mood_pkg.training.probe import ProbeTask
from mood_pkg.training.targets import weigh_inputs

FACTOR_NAMES = "face_factor", "voice_factor"  # in the history of a run


def fit_beside(probe: ProbeTask, session: Session) -> None:
    """It takes seconds, so a run that resumes fits it again."""
    folder = session.folder / ".probe"
    fit(probe, replace(session, folder=folder))
    shutil.rmtree(folder)


class FusedTask(MoodTask):
    """As in a probe, each input learns by itself, and validation weighs their logits."""

    def __init__(self, voice: ProbeTask, *arguments: Any) -> None:
        """`voice` is already fitted. The other arguments are a `MoodTask`'s."""
        super().__init__(*arguments)
        self.voice = voice
        # The face's and the voice's. In the model, so that the kept epoch keeps its own.
        self.model.register_buffer(FACTORS, torch.ones(2, device=self.compute.device))
        self.factors = self.model.get_buffer(FACTORS)

    def _summed(self, face: Tensor, voice: Tensor) -> Tensor:
        return join_inputs(torch.stack([face, voice]), self.factors)

    def _voice_logits(self, split: str) -> Tensor:
        # The probe validates on all that it learnt from, each by a copy that never saw the subject.
        places = np.searchsorted(self.voice.ids[split], self.ids[split])
        return self.voice.summed_logits(split)[places]

    def summed_logits(self, split: str) -> Tensor:
        return self._summed(super().summed_logits(split), self._voice_logits(split))

    def _validation_scores(self) -> dict[str, float]:
        ids = self.ids["validation"]
        face, voice = super().summed_logits("validation"), self._voice_logits("validation")
        self.factors[:] = weigh_inputs(torch.stack([face, voice]), self.target, ids)
        logits = self.target.or_prior(self._summed(face, voice))
        scores = self.target.validation_scores(logits, ids)
        return scores | dict(zip(FACTOR_NAMES, self.factors.tolist(), strict=True))

    def tracks_lacking(self) -> dict[str, int]:
        return super().tracks_lacking() | self.voice.tracks_lacking()

    def for_students(self) -> dict[str, Tensor]:
        return super().for_students() | self.voice.for_students()

    @torch.no_grad()
    def trained(self) -> nn.Module:
        voice = self.voice.trained()["voice"]
        joined = nn.ModuleDict({**dict(self.model.named_children()), "voice": voice})
        joined.register_buffer(FACTORS, self.factors.clone())
        return joined
