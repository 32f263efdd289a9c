"""The four choices of a run, by name: its target, inputs, backbone and objective.

Entries name their code as `module:object`, so that planning a study does not import torch.
"""

import pkgutil
from dataclasses import dataclass
from typing import Any

from mood_pkg.config.settings import BACKBONES, Network


@dataclass(frozen=True)
class Target:
    """The `Task`s that learn one kind of label."""

    from_pixels: str
    from_features: str  # of a frozen backbone


TARGETS = {"mood": Target("mood_pkg.training.mood:MoodTask", "mood_pkg.training.probe:ProbeTask")}

# The encoders whose features each choice reads.
INPUTS = {"face": ("face",), "voice": ("voice",), "both": ("face", "voice")}


@dataclass(frozen=True)
class Backbone:
    # A module built from (network settings, frames). It takes batch × RGB × frames × height ×
    # width to batch × `features`, which is its attribute.
    module: str
    cost: float = 1  # of a step, against resnet18 of the same width; it only sizes jobs


def backbones() -> dict[str, Backbone]:
    return {
        name: Backbone("mood_pkg.models.resnet3d:ResNet3d", cost=sum(blocks) / 8)
        for name, (blocks, _) in BACKBONES.items()
    }


def is_frozen(network: Network) -> bool:
    """Any backbone that is not listed here is a pretrained timm model."""
    return network.backbone not in backbones()


@dataclass(frozen=True)
class Objective:
    loss: str  # a function of a `training.objectives.Step`
    learns_delta: bool = False  # with a second head
    teacher: str | None = None  # the objective of the run that it distils

    @property
    def needs_delta(self) -> bool:
        return self.learns_delta or bool(self.teacher and OBJECTIVES[self.teacher].needs_delta)


# Tables list them in this order. Gains are measured against the first.
OBJECTIVES = {
    "ResMood": Objective("mood_pkg.training.objectives:label_loss"),
    "ResMoodEmo": Objective("mood_pkg.training.objectives:joint_loss", learns_delta=True),
    "TS-Net": Objective("mood_pkg.training.objectives:student_loss", teacher="ResMoodEmo"),
}
BASELINE = next(iter(OBJECTIVES))


def load(name: str) -> Any:
    """The object that an entry names."""
    return pkgutil.resolve_name(name)
