"""Which tables a study has, and which runs fill their cells."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mood_pkg.config.schema import SWEPT, Config
from mood_pkg.config.settings import RUN_SECTIONS, Clips, DeltaSource, Network, Run
from mood_pkg.digests import digest
from mood_pkg.errors import UserError
from mood_pkg.models.registry import BASELINE, INPUTS, OBJECTIVES, backbone_of, is_frozen, is_timm

MAX_RUNS = 20_000
NO_SIAMESE = "there is no Siamese network: set siamese.images or siamese.trained"
# Each of the paper's tables: its title, and the lists of `sweep` that it varies.
_PAPER_TABLES = {
    "models": ("Table I: the three models", ()),
    "delta_gt": ("Table II: Δ from expression labels", ()),
    "frames": ("Table III: frames in a clip", ("n",)),
    "length": ("Table IV: temporal length", ("t",)),
    "backbone": ("Table V: backbone", ("backbone",)),
    "distillation": ("Table VI: TS-Net by temperature and α", ("temperature", "alpha")),
    "controls": ("Control: Δ shuffled among the clips", ()),
}
_INPUTS = "run.inputs"  # the one axis that is no setting
_UNUSED_IF_FROZEN = {
    "network.width", "network.dropout", "training.epochs", "training.batch_size",
    "training.learning_rate", "training.decay_every", "training.augment",
    "training.pretrained_rate",
}  # fmt: skip
_ONLY_FOR_CLASSES = {"training.class_weights", "distillation.temperature", "distillation.scale"}

Axes = dict[str, tuple[Any, ...]]  # the values of each `section.setting`


@dataclass(frozen=True)
class Cell:
    values: tuple[Any, ...]  # one for each axis of its table
    runs: tuple[Run, ...]  # for each seed, each fold

    @property
    def is_control(self) -> bool:
        return self.runs[0].delta == "shuffled"

    @property
    def label(self) -> str:
        model = self.runs[0].model
        return f"{model}, Δ shuffled" if self.is_control else model


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    axes: tuple[str, ...]
    cells: tuple[Cell, ...]

    @property
    def runs(self) -> list[Run]:
        return list(dict.fromkeys(run for cell in self.cells for run in cell.runs))


def teacher_of(run: Run) -> Run | None:
    teacher = OBJECTIVES[run.model].teacher
    return replace(run, model=teacher, distillation=None) if teacher else None


def runs_of(tables: list[Table]) -> list[Run]:
    """Each distinct run once, by objective. Teachers count even where no table shows them."""
    listed = [run for table in tables for run in table.runs]
    teachers = [teacher for teacher in map(teacher_of, listed) if teacher]
    order = list(OBJECTIVES)
    return sorted(dict.fromkeys(listed + teachers), key=lambda run: order.index(run.model))


def _is_about_students(axes: Axes) -> bool:
    return bool(axes) and all(axis.startswith("distillation.") for axis in axes)


def _models(name: str, axes: Axes) -> list[tuple[str, DeltaSource]]:
    """The objectives that a table compares, each with where its Δ comes from."""
    if name == "delta_gt":
        return [(model, "gt") for model in OBJECTIVES]
    models: list[tuple[str, DeltaSource]] = [(BASELINE, "none")]
    for model, objective in OBJECTIVES.items():
        if name == "controls":
            if objective.learns_delta:
                models += [(model, "siamese"), (model, "shuffled")]
        # Without a teacher, a model would be the same in every row of a table about students.
        elif model != BASELINE and (objective.teacher or not _is_about_students(axes)):
            models.append((model, "siamese" if objective.needs_delta else "none"))
    return models


def base_inputs(config: Config) -> str:
    return "both" if config.network.voice else "face"


def _unused(network: Network) -> set[str]:
    """The settings that mean nothing to a run on this backbone."""
    if is_timm(network):
        return _UNUSED_IF_FROZEN if is_frozen(network) else {"network.width"}
    if backbone_of(network).pretrained:
        return {"network.width", "network.tuned_blocks"}
    return {"network.size", "network.tuned_blocks", "training.pretrained_rate"}


def _check(config: Config, name: str, axes: Axes, clips: Clips, network: Network) -> None:
    where = f"config.yaml: table {name}"
    if clips.n > clips.t and not clips.whole:
        raise UserError(f"{where} has n = {clips.n} and t = {clips.t}. Keep n at most t.")
    # With a voice, all of a study's runs keep the clips that show no face.
    if network.voice and not config.network.voice:
        raise UserError(f"{where} has a voice, and the study has none. Set network.voice too.")
    if network.centre and not is_frozen(network):
        raise UserError(
            f"{where} has {network.backbone} learning, and network.centre needs a frozen backbone. "
            "Name timm models in network.backbone and sweep.backbone, and tune no blocks."
        )
    if network.weights and (is_timm(network) or not backbone_of(network).pretrained):
        raise UserError(
            f"{where}: network.weights is for an inflated ResNet or a video network, and "
            f"{network.backbone} is neither. Name a timm model's folder in network.backbone."
        )
    unused = _unused(network)
    if idle := axes.keys() & (unused | {"clips.s"} if clips.whole else unused):
        raise UserError(f"{where} varies {min(idle)}, which these runs do not use. Remove it.")


def _cells(config: Config, name: str, axes: Axes, target: str) -> Iterator[Cell]:
    folds = range(config.data.folds) if config.data.folds else [None]
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        chosen_inputs = point.pop(_INPUTS, None)
        if "clips.t" in point:  # whole recordings have no length to vary
            point.setdefault("clips.whole", False)
        sections = {section: getattr(config, section) for section in RUN_SECTIONS}
        for axis, value in point.items():
            section, setting = axis.split(".")
            sections[section] = replace(sections[section], **{setting: value})
        network = sections["network"]
        if network.backbone != config.network.backbone and "network.weights" not in point:
            network = replace(network, weights=None)  # they are the base backbone's
        _check(config, name, axes, sections["clips"], network)
        inputs = chosen_inputs or ("both" if network.voice else "face")
        # What a run does not use must not make it another run.
        unused = _unused(network)
        if "training.pretrained_rate" in unused:
            sections["training"] = replace(sections["training"], pretrained_rate=None)
        sections["network"] = replace(
            network,
            size=None if "network.size" in unused else network.size,
            tuned_blocks=0 if "network.tuned_blocks" in unused else network.tuned_blocks,
            voice=network.voice if "voice" in INPUTS[inputs] else None,
        )
        for model, delta in _models(name, axes):
            own = sections if OBJECTIVES[model].teacher else sections | {"distillation": None}
            runs = tuple(
                Run(model, delta, seed=seed, fold=fold, target=target, inputs=inputs, **own)
                for seed in config.sweep.seeds
                for fold in folds
            )
            yield Cell(values, runs)


def _declared(config: Config) -> dict[str, tuple[str, Axes]]:
    """The title and axes of each table that the settings ask for."""
    sweep = config.sweep
    declared = {
        name: (title, {SWEPT[swept]: getattr(sweep, swept) for swept in lists})
        for name, (title, lists) in _PAPER_TABLES.items()
        if name in sweep.tables
    }
    if "inputs" in sweep.tables and config.network.voice:
        declared["inputs"] = "Inputs: face, voice and both", {_INPUTS: tuple(INPUTS)}
    return declared | {name: (f"Sweep: {name}", axes) for name, axes in sweep.custom.items()}


def _for_a_number(name: str, title: str, axes: Axes) -> tuple[str, Axes]:
    """A student learns its teacher's number by squared error, which has no temperature."""
    if name == "distillation":
        return "Table VI: TS-Net by α", {"distillation.alpha": axes["distillation.alpha"]}
    if idle := axes.keys() & _ONLY_FOR_CLASSES:
        raise UserError(f"config.yaml: table {name} varies {min(idle)}, which needs classes.")
    return title, axes


def make_tables(config: Config, target: str = "mood") -> tuple[list[Table], dict[str, str]]:
    """The tables that the settings allow, and for each of the others why not."""
    too_many = UserError(
        f"config.yaml: the sweep is over the limit of {MAX_RUNS:,} runs. Shorten it."
    )
    declared = _declared(config)
    points = sum(math.prod(map(len, axes.values())) for _, axes in declared.values())
    # Tables share runs, so this only refuses what is far too large to list.
    if points * len(config.sweep.seeds) * (config.data.folds or 1) > 3 * MAX_RUNS:
        raise too_many
    tables, left_out = [], {}
    for name, (title, axes) in declared.items():
        if target == "number":
            title, axes = _for_a_number(name, title, axes)
        cells = tuple(_cells(config, name, axes, target))
        if not cells:
            left_out[name] = "its list in the sweep is empty"
        elif config.siamese.is_given:
            tables.append(Table(name, title, tuple(axes), cells))
        elif name == "controls" or _is_about_students(axes):
            left_out[name] = NO_SIAMESE
        else:
            possible = tuple(cell for cell in cells if not cell.runs[0].needs_siamese)
            tables.append(Table(name, title, tuple(axes), possible))
    runs = runs_of(tables)
    if len(runs) > MAX_RUNS:
        raise too_many
    assert len({run_name(run, config) for run in runs}) == len(runs), "tables find runs by name"
    if config.network.tuned_blocks and runs and not any(is_timm(run.network) for run in runs):
        raise UserError(
            "config.yaml: network.tuned_blocks is for a timm model, and no table has one. All "
            "layers of the other backbones learn. Remove it."
        )
    return tables, left_out


def _as_folder_name(value: Any) -> str:
    """A model's name or folder may hold slashes, which a digest then stands in for."""
    text = str(value)
    if re.fullmatch(r"[\w.+-]{1,80}", text):
        return text
    return re.sub(r"[^\w.-]", "_", Path(text).name)[:60] + f"-{digest(text)[:6]}"


def run_name(run: Run, config: Config) -> str:
    """The run's folder in results/, which is readable and differs for each run of a study."""
    variant = f"delta-{run.delta}"
    if run.distillation:
        variant += f"-T{run.distillation.temperature:.15g}-alpha{run.distillation.alpha:.15g}"
    if run.inputs != base_inputs(config):
        variant += f"+inputs={run.inputs}"
    for section in RUN_SECTIONS:
        base = getattr(config, section)
        for setting, value in vars(getattr(run, section) or base).items():
            is_named_already = f"{section}.{setting}" in (*SWEPT.values(), "clips.whole")
            # Other inputs drop the voice, and another backbone the weights.
            is_dropped = value is None and (
                setting == "voice"
                or (setting == "weights" and run.network.backbone != config.network.backbone)
            )
            is_used = not is_dropped and f"{section}.{setting}" not in _unused(run.network)
            if value != getattr(base, setting) and is_used and not is_named_already:
                variant += f"+{setting}={_as_folder_name(value)}"
    length = "whole" if run.clips.whole else f"t{run.clips.t}"
    shape = f"n{run.clips.n}-{length}-{_as_folder_name(run.network.backbone)}"
    fold = "" if run.fold is None else f"-fold{run.fold}"
    return f"runs/{run.model}/{shape}/{variant}/seed{run.seed}{fold}"
