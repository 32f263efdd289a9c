"""The type and range of every setting. Values and advice are in the root `config.yaml`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Precision = Literal["auto", "fp32", "bf16"]
TableName = Literal[
    "models", "delta_gt", "frames", "length", "backbone", "distillation", "controls"
]
Point = tuple[float, float]
Template = tuple[Point, Point, Point, Point, Point]

CROP_SIZE = 112  # the side of Aff-Wild2's crops, and the unit of a template
EMOFAN_SIZE = 256
# The blocks in each stage, and whether they are bottlenecks.
BACKBONES = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
}


def _range(**bounds: float) -> Any:
    return field(metadata=bounds)


@dataclass(frozen=True)
class Data:
    corpus: Path | None
    tracks: Path | None
    fps: float | None = _range(gt=0, le=1000)
    size: int = _range(ge=16, le=512)
    template: Template
    shards: int = _range(ge=1, le=4096)
    test_share: float = _range(gt=0, lt=1)
    folds: int | None = _range(ge=2, le=1000)
    validation_share: float = _range(gt=0, lt=1)
    split_seed: int = _range(ge=0, lt=2**32)


@dataclass(frozen=True)
class Clips:
    n: int = _range(ge=2, le=64)
    t: int = _range(ge=2, le=1_000_000)
    s: int = _range(ge=1, le=1_000_000)

    @property
    def name(self) -> str:
        return f"n{self.n}-t{self.t}-s{self.s}"

    @property
    def step(self) -> int:
        """Frames from one sampled frame to the next."""
        return (self.t - 1) // (self.n - 1)


@dataclass(frozen=True)
class Network:
    backbone: str
    width: int = _range(ge=1, le=256)
    dropout: float = _range(ge=0, lt=1)

    def __post_init__(self) -> None:
        if self.backbone not in BACKBONES:
            raise ValueError(f"the backbone must be one of {', '.join(BACKBONES)}")


@dataclass(frozen=True)
class Training:
    epochs: int = _range(ge=1, le=100_000)
    batch_size: int = _range(ge=2, le=65_536)
    learning_rate: float = _range(gt=0)
    decay_every: int = _range(ge=1)
    class_weights: bool
    augment: bool
    precision: Precision


@dataclass(frozen=True)
class Distillation:
    temperature: float = _range(gt=0)
    alpha: float = _range(ge=0, le=1)
    scale: Literal["hinton", "authors"]


@dataclass(frozen=True)
class Siamese:
    images: Path | None
    trained: Path | None
    encoder: str
    weights: Path | None
    size: int | None = _range(ge=16, le=512)
    recipe: Literal["auto", "paper", "balanced"]
    epochs: int = _range(ge=1, le=100_000)
    batch_size: int = _range(ge=8, le=65_536)
    learning_rate: float | None = _range(gt=0)
    dropout: float = _range(ge=0, lt=1)
    margin: float = _range(ge=-1, le=1)
    cross_entropy_weight: float = _range(ge=0, le=1)
    test_pairs: int = _range(ge=2, le=10_000_000)
    precision: Precision
    seed: int = _range(ge=0, lt=2**32)


@dataclass(frozen=True)
class SiameseRecipe:
    """`Siamese` without its paths, and with every `auto` decided."""

    encoder: str
    size: int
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

    @classmethod
    def of(cls, given: Siamese) -> "SiameseRecipe":
        encoder = given.encoder.removeprefix("timm/")
        if encoder == "auto":
            encoder = "emofan" if given.weights else "resnet18.a1_in1k"
        recipe = given.recipe
        if recipe == "auto":
            recipe = "paper" if encoder == "emofan" else "balanced"
        decided = {
            "encoder": encoder,
            "recipe": recipe,
            "size": given.size or (EMOFAN_SIZE if encoder == "emofan" else CROP_SIZE),
            "learning_rate": given.learning_rate or (1e-4 if recipe == "paper" else 2e-3),
        }
        values: dict[str, Any] = vars(given) | decided
        return cls(**{name: values[name] for name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class Sweep:
    tables: tuple[TableName, ...]
    n: tuple[int, ...]
    t: tuple[int, ...]
    backbone: tuple[str, ...]
    temperature: tuple[float, ...]
    alpha: tuple[float, ...]
    seeds: tuple[int, ...] = _range(min_length=1)
    custom: dict[str, dict[str, tuple[Any, ...]]]  # table, then section.setting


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


@dataclass(frozen=True)
class SvrSearch:
    features: tuple[int, ...] = _range(min_length=1, max_length=100)
    kernels: tuple[Literal["linear", "poly", "rbf"], ...] = _range(min_length=1)
    cost: tuple[float, ...] = _range(min_length=1, max_length=100)
    gamma: tuple[float, ...] = _range(min_length=1, max_length=100)
    epsilon: float = _range(ge=0, lt=1)
    search_rows: int = _range(ge=50, le=40_000)
    fit_rows: int = _range(ge=50, le=40_000)
    delays: tuple[float, ...] = _range(min_length=1, max_length=100)
    smoothing: tuple[float, ...] = _range(min_length=1, max_length=100)


Protocol = Literal["independent", "paper"]
ValenceRow = Literal[
    "mfcc", "lbp_top", "gabor", "mfcc_lbp_top", "cnn",
    "sound", "video", "unselected", "mean", "compensated",
]  # fmt: skip


@dataclass(frozen=True)
class Valence:
    corpus: Path | None
    dimension: Literal["valence", "arousal"]
    gold_standard: bool
    cropped: bool
    protocols: tuple[Protocol, ...] = _range(min_length=1)
    rows: tuple[ValenceRow, ...] = _range(min_length=1)
    validation_share: float = _range(gt=0, lt=1)
    cnn: StreamCnn
    svr: SvrSearch


@dataclass(frozen=True)
class Report:
    faces: bool


@dataclass(frozen=True)
class CpuJobs:
    partition: str | None
    threads: int = _range(ge=1)
    memory_mb: int = _range(ge=1)
    minutes: int = _range(ge=1)


@dataclass(frozen=True)
class GpuJobs(CpuJobs):
    gres: str


@dataclass(frozen=True)
class Resources:
    device: Literal["auto", "cpu", "cuda"]
    runs_per_gpu: int = _range(ge=1)
    checkpoint_seconds: float = _range(ge=0)
    stage_dir: str | None
    account: str | None
    gpu_jobs: GpuJobs
    cpu_jobs: CpuJobs


@dataclass(frozen=True)
class Config:
    data: Data
    clips: Clips
    network: Network
    training: Training
    distillation: Distillation
    siamese: Siamese
    sweep: Sweep
    valence: Valence
    report: Report
    resources: Resources


Model = Literal["ResMood", "ResMoodEmo", "TS-Net"]
DeltaSource = Literal["none", "siamese", "gt", "shuffled"]


@dataclass(frozen=True)
class Run:
    """All settings of one mood training. ResMood with `gt` uses just the clips that have Δ_GT."""

    model: Model
    delta: DeltaSource
    clips: Clips
    network: Network
    training: Training
    distillation: Distillation | None
    seed: int
    fold: int | None = None
