"""A network that learns from the face's pixels, beside a probe on the voice's frozen features."""

import shutil
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask, or_prior, validation_scores, weigh_inputs
from mood_pkg.training.probe import ProbeTask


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
        # In the model, so that the kept epoch keeps its own. The face's factor is 1.
        self.model.register_buffer("voice_factor", torch.ones((), device=self.compute.device))
        self.voice_factor = self.model.get_buffer("voice_factor")

    def _voice_logits(self, split: str) -> Tensor:
        # The probe validates on all that it learnt from, each by a copy that never saw the subject.
        places = np.searchsorted(self.voice.ids[split], self.ids[split])
        return self.voice.summed_logits(split)[places]

    def summed_logits(self, split: str) -> Tensor:
        return super().summed_logits(split) + self.voice_factor * self._voice_logits(split)

    def _validation_scores(self) -> dict[str, float]:
        ids = self.ids["validation"]
        face, voice = super().summed_logits("validation"), self._voice_logits("validation")
        tracks = len(np.unique(self.index.track[ids]))
        factors = weigh_inputs(torch.stack([face, voice]), self.target, ids, tracks)
        self.voice_factor.fill_(factors[1] / factors[0])
        logits = or_prior(face + self.voice_factor * voice, self.index, self.ids["train"])
        scores = validation_scores(logits, self.target, ids)
        return scores | {"voice_factor": self.voice_factor.item()}

    def tracks_lacking(self) -> dict[str, int]:
        return super().tracks_lacking() | self.voice.tracks_lacking()

    def for_students(self) -> dict[str, Tensor]:
        return super().for_students() | self.voice.for_students()

    @torch.no_grad()
    def trained(self) -> nn.Module:
        voice = self.voice.trained()["voice"]
        for parameter in voice.get_submodule("mood").parameters():
            parameter.mul_(self.voice_factor)
        return nn.ModuleDict({**dict(self.model.named_children()), "voice": voice})
