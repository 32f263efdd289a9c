"""A network that learns from the face's pixels, beside a probe on the voice's frozen features."""

import shutil
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask
from mood_pkg.training.probe import ProbeTask


def fit_beside(probe: ProbeTask, session: Session) -> None:
    """It takes seconds, so a run that resumes fits it again."""
    folder = session.folder / ".probe"
    fit(probe, replace(session, folder=folder))
    shutil.rmtree(folder)


class FusedTask(MoodTask):
    """As in a probe, each input learns by itself and their logits are added."""

    def __init__(self, voice: ProbeTask, *arguments: Any) -> None:
        """`voice` is already fitted. The other arguments are a `MoodTask`'s."""
        super().__init__(*arguments)
        self.voice = voice

    def summed_logits(self, split: str) -> Tensor:
        # The probe validates on all that it learnt from, each by a copy that never saw the subject.
        places = np.searchsorted(self.voice.ids[split], self.ids[split])
        return super().summed_logits(split) + self.voice.summed_logits(split)[places]

    def tracks_lacking(self) -> dict[str, int]:
        return super().tracks_lacking() | self.voice.tracks_lacking()

    def for_students(self) -> dict[str, Tensor]:
        return super().for_students() | self.voice.for_students()

    def trained(self) -> nn.Module:
        return nn.ModuleDict(dict(self.model.named_children()) | dict(self.voice.trained().items()))
