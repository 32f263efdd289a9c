"""The settings that a training reads. This module needs only the standard library.

Values and advice are in the root `config.yaml`, and the other sections in `schema`.

A new setting gets a default here: the value at which results are as they were without it. Keys
leave out a setting that has this default, so stored results stay valid. Never change it later;
to change what users get, edit `config.yaml`.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Precision = Literal["auto", "fp32", "bf16"]
DeltaSource = Literal["none", "siamese", "gt", "shuffled"]
Point = tuple[float, float]
Template = tuple[Point, Point, Point, Point, Point]

CROP_SIZE = 112  # the side of Aff-Wild2's crops, and the unit of a template
EMOFAN_SIZE = 256
MAX_CLASSES = 100
DEPTHS = 4  # the most layers of a frozen backbone that give features
# The 3D ResNets: the blocks in each stage, and whether they are bottlenecks.
BACKBONES = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
}
INFLATED = "_inflated"  # after one of those names: it starts from an image network's weights
# torchvision's video networks that take clips of any length.
VIDEO_NETWORKS = "r3d_18", "mc3_18", "r2plus1d_18", "swin3d_t", "swin3d_s", "swin3d_b"
# For each t of the mood paper, the values of n that it reports.
_PAPER_GRID = {50: (5,), 100: (3, 5, 7, 9), 150: (5,), 200: (5,)}
_PAPER_N = 5


def _range(**bounds: float) -> Any:
    """A required field with bounds, which pydantic reads from its metadata."""
    return field(metadata=bounds)


@dataclass(frozen=True)
class Reading:
    """The settings of `data` that say what a corpus's tables mean."""

    tracks: Path | None = None
    label: str = "mood"
    classes: tuple[str, ...] = ()
    cuts: tuple[float, ...] = ()
    scale: tuple[float, float] | None = None
    ratings_per_second: float | None = None
    subject: str = "subject"
    split_by_time: str | None = None


@dataclass(frozen=True)
class Clips:
    n: int = _range(ge=2, le=64)
    t: int = _range(ge=2, le=1_000_000)
    s: int = _range(ge=1, le=1_000_000)
    whole: bool = False  # then a recording is one clip of n frames, and t and s are not used

    @property
    def name(self) -> str:
        return f"n{self.n}-whole" if self.whole else f"n{self.n}-t{self.t}-s{self.s}"

    @property
    def offsets(self) -> tuple[int, ...]:
        """The sampled frames, counted from a clip's start.

        The paper's whole steps make the span depend on n, so they serve its own grid only.
        Elsewhere every n spans the whole clip or, at one of the paper's t, as much as its n = 5.
        """
        if self.n in _PAPER_GRID.get(self.t, ()):
            return whole_step_offsets(self.n, self.t)
        span = self.t - 1
        if self.t in _PAPER_GRID:
            span = max(whole_step_offsets(_PAPER_N, self.t)[-1], self.n - 1)
        return tuple(round(k * span / (self.n - 1)) for k in range(self.n))


def is_built_in(backbone: str) -> bool:
    """Whether the name is one of ours, and so of no timm model or folder."""
    return backbone.removesuffix(INFLATED) in BACKBONES or backbone in VIDEO_NETWORKS


def whole_step_offsets(n: int, t: int) -> tuple[int, ...]:
    """k·⌊(t − 1)/(n − 1)⌋, as in the mood paper."""
    return tuple(k * ((t - 1) // (n - 1)) for k in range(n))


@dataclass(frozen=True)
class Network:
    backbone: str
    width: int = _range(ge=1, le=256)
    dropout: float = _range(ge=0, lt=1)
    # For a pretrained backbone:
    size: int | None = field(default=None, metadata={"ge": 16, "le": 1024})
    voice: str | None = None
    centre: bool = False
    tuned_blocks: int = field(default=0, metadata={"ge": 0, "le": 1000})
    weights: str | None = None


@dataclass(frozen=True)
class Training:
    epochs: int = _range(ge=1, le=100_000)
    batch_size: int = _range(ge=2, le=65_536)
    learning_rate: float = _range(gt=0)
    decay_every: int = _range(ge=1)
    class_weights: bool
    augment: bool
    precision: Precision
    pretrained_rate: float | None = field(default=None, metadata={"gt": 0})


@dataclass(frozen=True)
class Distillation:
    temperature: float = _range(gt=0)
    alpha: float = _range(ge=0, le=1)
    scale: Literal["hinton", "authors"]


# The sections that a run carries, and that a table may therefore vary.
RUN_SECTIONS = {
    "clips": Clips,
    "network": Network,
    "training": Training,
    "distillation": Distillation,
}


@dataclass(frozen=True)
class Run:
    """All settings of one training.

    `target`, `inputs`, `network.backbone` and `model` (the objective) are names in
    `models.registry`. With `delta="gt"`, every objective uses only the clips that have Δ_GT.
    """

    model: str
    delta: DeltaSource
    clips: Clips
    network: Network
    training: Training
    distillation: Distillation | None
    seed: int
    fold: int | None = None
    target: str = "mood"
    inputs: str = "face"

    @property
    def needs_siamese(self) -> bool:
        return self.delta in ("siamese", "shuffled")


@dataclass(frozen=True)
class SiameseRecipe:
    """The `siamese` section without its paths, and with every `auto` decided."""

    encoder: str
    size: int | None  # None is a frozen encoder's own
    recipe: str
    epochs: int
    batch_size: int
    learning_rate: float
    dropout: float
    margin: float
    cross_entropy_weight: float
    test_pairs: int
    precision: Precision
    seed: int
    frozen: bool = False  # then it learns from the features of `encoder`, as a backbone gives them
    # Once trained: timm's name and arguments for `encoder`, which may have been a folder.
    architecture: tuple[str, dict[str, Any]] | None = None


@dataclass(frozen=True)
class StreamCnn:
    size: int = _range(ge=16, le=512)
    width: int = _range(ge=4, le=1024)
    epochs: int = _range(ge=1, le=100_000)
    batch_size: int = _range(ge=1, le=65_536)
    learning_rate: float = _range(gt=0)
    momentum: float = _range(ge=0, lt=1)
    decay_every: int = _range(ge=1)
    dropout: float = _range(ge=0, lt=1)
    precision: Precision
    seed: int = _range(ge=0, lt=2**32)
