"""The four choices of a run, by name: its target, inputs, backbone and objective.

Entries name their code as `module:object`, so that planning a study does not import torch.
"""

import pkgutil
from dataclasses import dataclass
from typing import Any

from mood_pkg.config.settings import BACKBONES, INFLATED, VIDEO_NETWORKS, Network, Run

# "mood" stands for any classes.
TARGETS = {
    "mood": "mood_pkg.training.targets:Classes",
    "number": "mood_pkg.training.targets:Numbers",
}
# What each choice reads.
INPUTS = {"face": ("face",), "voice": ("voice",), "both": ("face", "voice")}


@dataclass(frozen=True)
class Backbone:
    # A module built from (network settings, frames). It takes batch × RGB × frames × height ×
    # width to batch × `features`, which is its attribute.
    module: str
    cost: float = 1  # of a step, against resnet18 of the same width; it only sizes jobs
    # The kind and name of the published weights that it starts from, as `models.fetch` takes them.
    # Its module is then given their folder too, and lists its `pretrained_parameters()`.
    pretrained: tuple[str, str] | None = None


def backbones() -> dict[str, Backbone]:
    listed = {}
    for name, (blocks, _) in BACKBONES.items():
        listed[name] = Backbone("mood_pkg.models.resnet3d:ResNet3d", cost=sum(blocks) / 8)
        listed[name + INFLATED] = Backbone(
            "mood_pkg.models.inflated:InflatedResNet3d", pretrained=("face", f"{name}.a1_in1k")
        )
    for name in VIDEO_NETWORKS:
        listed[name] = Backbone("mood_pkg.models.video:VideoNetwork", pretrained=("video", name))
    return listed


def is_timm(network: Network) -> bool:
    """Any backbone that is not listed here is a timm model, by its name or its folder."""
    return network.backbone not in backbones()


def is_frozen(network: Network) -> bool:
    return is_timm(network) and not network.tuned_blocks


def learns_from_pixels(run: Run) -> bool:
    return "face" in INPUTS[run.inputs] and not is_frozen(run.network)


def backbone_of(network: Network) -> Backbone:
    if is_timm(network):
        return Backbone("mood_pkg.models.tuned:TunedEncoder", pretrained=("face", network.backbone))
    return backbones()[network.backbone]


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
