"""A study's whole configuration as pydantic models: types, ranges, and checks across settings."""

import dataclasses
import difflib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mood_pkg.config.settings import (
    CROP_SIZE,
    EMOFAN_SIZE,
    MAX_CLASSES,
    RUN_SECTIONS,
    Clips,
    Distillation,
    Network,
    Precision,
    Reading,
    SiameseRecipe,
    StreamCnn,
    Template,
    Training,
)

TableName = Literal[
    "models", "delta_gt", "frames", "length", "backbone", "distillation", "controls", "inputs"
]
Protocol = Literal["independent", "paper"]
ValenceRow = Literal[
    "mfcc", "lbp_top", "gabor", "mfcc_lbp_top", "cnn",
    "sound", "video", "unselected", "mean", "compensated",
]  # fmt: skip
# The run's setting that each list of `sweep` varies.
SWEPT = {
    "n": "clips.n",
    "t": "clips.t",
    "backbone": "network.backbone",
    "temperature": "distillation.temperature",
    "alpha": "distillation.alpha",
}
_MAX_SWEPT_VALUES = 1000


class Conflict(ValueError):
    """A check of a whole section failed; `setting` is the one to point the user to."""

    def __init__(self, setting: str, what: str) -> None:
        super().__init__(what)
        self.setting = setting


def _in_study(path: Path, info: ValidationInfo) -> Path:
    study: Path = (info.context or {}).get("study", Path())
    return study.absolute() / os.path.expanduser(path)


def _distinct(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


StudyPath = Annotated[Path, AfterValidator(_in_study)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Data(Section):
    corpus: StudyPath | None
    tracks: StudyPath | None
    label: str
    classes: tuple[Annotated[str, Field(min_length=1)], ...] = Field(max_length=MAX_CLASSES)
    cuts: tuple[float, ...] = Field(max_length=MAX_CLASSES - 1)
    scale: tuple[float, float] | None
    ratings_per_second: float | None = Field(gt=0, le=10_000)
    subject: str
    split_by_time: str | None
    fps: float | None = Field(gt=0, le=1000)
    size: int = Field(ge=16, le=512)
    template: Template
    shards: int = Field(ge=1, le=4096)
    test_share: Share
    folds: int | None = Field(ge=2, le=1000)
    validation_share: Share
    split_seed: Seed

    @field_validator("template")
    @classmethod
    def _check_points(cls, template: Template) -> Template:
        if len(set(template)) < len(template):
            raise ValueError("must hold five different points.")
        return template

    @field_validator("cuts", "scale")
    @classmethod
    def _check_rising(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if values and list(values) != sorted(set(values)):
            raise ValueError("must rise from each number to the next.")
        return values

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise Conflict("classes", "names a class twice.")
        if self.cuts and self.classes and len(self.classes) != len(self.cuts) + 1:
            raise Conflict("classes", f"must name the {len(self.cuts) + 1} classes of data.cuts.")
        if self.split_by_time and self.folds:
            raise Conflict("split_by_time", "is given beside data.folds. Keep one.")
        return self

    @property
    def reading(self) -> Reading:
        return Reading(**{x.name: getattr(self, x.name) for x in dataclasses.fields(Reading)})


class Siamese(Section):
    images: StudyPath | None
    trained: StudyPath | None
    encoder: str
    weights: StudyPath | None
    size: int | None = Field(ge=16, le=512)
    recipe: Literal["auto", "paper", "balanced"]
    epochs: int = Field(ge=1, le=100_000)
    batch_size: int = Field(ge=8, le=65_536)
    learning_rate: PositiveFloat | None
    dropout: float = Field(ge=0, lt=1)
    margin: float = Field(ge=-1, le=1)
    cross_entropy_weight: float = Field(ge=0, le=1)
    test_pairs: int = Field(ge=2, le=10_000_000)
    precision: Precision
    seed: Seed

    @property
    def is_given(self) -> bool:
        return bool(self.images or self.trained)

    def decided(self, timm_network: Network | None = None) -> SiameseRecipe:
        """The settings of its training, with a value for every `auto` and null.

        `timm_network` is the study's `network`, if its backbone is a timm model.
        """
        encoder = self.encoder.removeprefix("timm/")
        if encoder == "auto":
            encoder = "backbone" if timm_network else "resnet18.a1_in1k"
            encoder = "emofan" if self.weights else encoder
        recipe = self.recipe
        if recipe == "auto":
            recipe = "paper" if encoder == "emofan" else "balanced"
        decisions: dict[str, Any] = {
            "encoder": encoder,
            "recipe": recipe,
            "size": self.size or (EMOFAN_SIZE if encoder == "emofan" else CROP_SIZE),
            "learning_rate": self.learning_rate or (1e-4 if recipe == "paper" else 2e-3),
        }
        if encoder == "backbone" and timm_network:
            size = self.size or timm_network.size
            decisions |= {"encoder": timm_network.backbone, "size": size, "frozen": True}
        return SiameseRecipe(
            **self.model_dump(exclude={"images", "trained", "weights"}) | decisions
        )

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        recipe = self.decided()
        if self.images and self.trained:
            raise Conflict("trained", "is given beside siamese.images. Keep one.")
        if (recipe.encoder == "emofan") != bool(self.weights):
            raise Conflict("encoder", "must be emofan if, and only if, it has weights.")
        if recipe.encoder == "emofan" and recipe.size != EMOFAN_SIZE:
            raise Conflict("size", f"must be {EMOFAN_SIZE} or null for emofan.")
        return self


@cache
def _values_of(setting: str) -> TypeAdapter[tuple[Any, ...]]:
    """Validates a list of values for a run's setting, such as `clips.n`."""
    section, name = setting.split(".")
    field = next(x for x in dataclasses.fields(RUN_SECTIONS[section]) if x.name == name)
    value: Any = Annotated[field.type, Field(**field.metadata)]
    return TypeAdapter(tuple[value, ...], config=ConfigDict(allow_inf_nan=False))


def _check_axis(setting: str, values: Any) -> tuple[Any, ...]:
    if setting not in set(_setting_names(Config)):
        raise ValueError(f"has an {unknown_setting(setting)}")
    is_list = isinstance(values, list | tuple) and 0 < len(values) <= _MAX_SWEPT_VALUES
    if setting.rpartition(".")[0] not in RUN_SECTIONS or not is_list:
        raise ValueError(
            f"needs a list of up to {_MAX_SWEPT_VALUES:,} values for a setting of "
            f"{', '.join(RUN_SECTIONS)}."
        )
    return _distinct(_values_of(setting).validate_python(values))


def _check_custom_tables(given: Any) -> dict[str, dict[str, tuple[Any, ...]]]:
    if given and not isinstance(given, dict):
        raise ValueError("must name tables, each with one or two settings and their values.")
    tables = {}
    for name, axes in (given or {}).items():
        is_taken = name in (*get_args(TableName), "valence")
        if is_taken or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise ValueError(f"names a table {name!r}. Use a new name of a-z, 0-9 and _.")
        if not isinstance(axes, dict) or not 1 <= len(axes) <= 2:
            raise ValueError(f"must give {name} one or two settings, each with its values.")
        tables[name] = {setting: _check_axis(setting, values) for setting, values in axes.items()}
    return tables


class Sweep(Section):
    tables: tuple[TableName, ...]
    n: tuple[int, ...]
    t: tuple[int, ...]
    backbone: tuple[str, ...]
    temperature: tuple[float, ...]
    alpha: tuple[float, ...]
    seeds: Annotated[tuple[Seed, ...], AfterValidator(_distinct)] = Field(min_length=1)
    # By table, then by `section.setting`.
    custom: Annotated[dict[str, dict[str, tuple[Any, ...]]], BeforeValidator(_check_custom_tables)]

    @field_validator(*SWEPT)
    @classmethod
    def _check_ranges(cls, values: tuple[Any, ...], info: ValidationInfo) -> tuple[Any, ...]:
        return _distinct(_values_of(SWEPT[str(info.field_name)]).validate_python(values))


class SvrSearch(Section):
    features: tuple[PositiveInt, ...] = Field(min_length=1, max_length=100)
    kernels: tuple[Literal["linear", "poly", "rbf"], ...] = Field(min_length=1)
    cost: tuple[PositiveFloat, ...] = Field(min_length=1, max_length=100)
    gamma: tuple[PositiveFloat, ...] = Field(min_length=1, max_length=100)
    epsilon: float = Field(ge=0, lt=1)
    search_rows: int = Field(ge=50, le=40_000)
    fit_rows: int = Field(ge=50, le=40_000)
    delays: tuple[NonNegativeFloat, ...] = Field(min_length=1, max_length=100)
    smoothing: tuple[NonNegativeFloat, ...] = Field(min_length=1, max_length=100)


class Valence(Section):
    corpus: StudyPath | None
    dimension: Literal["valence", "arousal"]
    gold_standard: bool
    cropped: bool
    protocols: Annotated[tuple[Protocol, ...], AfterValidator(_distinct)] = Field(min_length=1)
    rows: tuple[ValenceRow, ...] = Field(min_length=1)
    validation_share: Share
    cnn: StreamCnn
    svr: SvrSearch


class Report(Section):
    faces: bool


class CpuJobs(Section):
    partition: str | None
    threads: PositiveInt
    memory_mb: PositiveInt
    minutes: PositiveInt


class GpuJobs(CpuJobs):
    gres: str


class Resources(Section):
    device: Literal["auto", "cpu", "cuda"]
    runs_per_gpu: PositiveInt
    checkpoint_seconds: NonNegativeFloat
    stage_dir: str | None
    account: str | None
    gpu_jobs: GpuJobs
    cpu_jobs: CpuJobs


class Config(Section):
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


def _setting_names(section: Any, prefix: str = "") -> Iterator[str]:
    """The dotted name of every section and setting below this one."""
    if dataclasses.is_dataclass(section):
        types = {field.name: field.type for field in dataclasses.fields(section)}
    else:
        types = {name: x.annotation for name, x in getattr(section, "model_fields", {}).items()}
    for name, kind in types.items():
        yield prefix + name
        yield from _setting_names(kind, f"{prefix}{name}.")


def unknown_setting(dotted: str) -> str:
    """The message for a setting that does not exist, with the nearest one that does."""
    section, _, name = dotted.rpartition(".")
    if name == "T":
        name = "temperature"

    def likeness(other: str) -> float:
        other_section, _, other_name = other.rpartition(".")
        bonus = 0.15 if other_section == section else 0
        return difflib.SequenceMatcher(None, name, other_name).ratio() + bonus

    return f"unknown setting {dotted}. The nearest is {max(_setting_names(Config), key=likeness)}."
