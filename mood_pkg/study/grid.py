"""Which tables a study has, and which runs fill their cells."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mood_pkg.config.settings import Clips, Config, DeltaSource, Model, Run
from mood_pkg.errors import UserError

MAX_RUNS = 20_000
MODELS: tuple[Model, ...] = ("ResMood", "ResMoodEmo", "TS-Net")
SHUFFLED = "ResMoodEmo, Δ shuffled"
NO_SIAMESE = "there is no Siamese network: set siamese.images or siamese.trained"


@dataclass(frozen=True)
class Cell:
    values: tuple[Any, ...]  # one for each axis of its table
    label: str
    runs: tuple[Run, ...]  # for each seed, each fold


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    axes: tuple[str, ...]  # each as section.setting
    cells: tuple[Cell, ...]


def teacher_of(run: Run) -> Run:
    return replace(run, model="ResMoodEmo", distillation=None)


def clip_set(run: Run) -> tuple[Clips, bool]:
    """A run's clips, and whether it takes only those that have Δ_GT."""
    return run.clips, run.delta == "gt"


def runs_of(tables: list[Table]) -> list[Run]:
    """Each distinct run once, teachers before their students."""
    listed = [run for table in tables for cell in table.cells for run in cell.runs]
    teachers = [teacher_of(run) for run in listed if run.distillation]
    return sorted(dict.fromkeys(listed + teachers), key=lambda run: MODELS.index(run.model))


def _cell(config: Config, values: tuple[Any, ...], model: Model, delta: DeltaSource) -> Cell:
    if model == "ResMood" and delta != "gt":
        delta = "none"
    folds = range(config.data.folds) if config.data.folds else (None,)
    distillation = config.distillation if model == "TS-Net" else None
    settings = model, delta, config.clips, config.network, config.training, distillation
    runs = tuple(Run(*settings, seed, fold) for seed in config.sweep.seeds for fold in folds)
    return Cell(values, SHUFFLED if delta == "shuffled" else model, runs)


def _cells(config: Config, name: str, axes: dict[str, tuple[Any, ...]]) -> Iterator[Cell]:
    kinds: list[tuple[Model, DeltaSource]]
    kinds = [(model, "gt" if name == "delta_gt" else "siamese") for model in MODELS]
    if name == "controls":
        kinds[2] = "ResMoodEmo", "shuffled"
    if axes and all(axis.startswith("distillation.") for axis in axes):
        del kinds[1]  # it would be the same in every row; ResMood stays, to measure the gain
    for values in itertools.product(*axes.values()):
        varied = config
        for axis, value in zip(axes, values, strict=True):
            section, setting = axis.split(".")
            varied = replace(
                varied, **{section: replace(getattr(varied, section), **{setting: value})}
            )
        if varied.clips.n > varied.clips.t:
            raise UserError(f"config.yaml: table {name} has {varied.clips}. Keep n at most t.")
        yield from (_cell(varied, values, *kind) for kind in kinds)


def _declared(config: Config) -> dict[str, tuple[str, dict[str, tuple[Any, ...]]]]:
    sweep = config.sweep
    papers: dict[str, tuple[str, dict[str, tuple[Any, ...]]]] = {
        "models": ("Table I: the three models", {}),
        "delta_gt": ("Table II: Δ from expression labels", {}),
        "frames": ("Table III: frames in a clip", {"clips.n": sweep.n}),
        "length": ("Table IV: temporal length", {"clips.t": sweep.t}),
        "backbone": ("Table V: backbone", {"network.backbone": sweep.backbone}),
        "distillation": (
            "Table VI: TS-Net by temperature and α",
            {"distillation.temperature": sweep.temperature, "distillation.alpha": sweep.alpha},
        ),
        "controls": ("Control: Δ shuffled among the clips", {}),
    }
    own = {name: (f"Sweep: {name}", axes) for name, axes in sweep.custom.items()}
    return {name: papers[name] for name in papers if name in sweep.tables} | own


def make_tables(config: Config) -> tuple[list[Table], dict[str, str]]:
    """The tables that the settings allow, and for each of the others why not."""
    declared = _declared(config)
    points = sum(math.prod(map(len, axes.values())) for _, axes in declared.values())
    runs = points * len(config.sweep.seeds) * (config.data.folds or 1)
    tables, left_out = [], {}
    for name, (title, axes) in declared.items() if runs <= 3 * MAX_RUNS else ():
        cells = tuple(_cells(config, name, axes))
        if not cells:
            left_out[name] = "its list in the sweep is empty"
            continue
        if not (config.siamese.images or config.siamese.trained) and name != "delta_gt":
            cells = tuple(cell for cell in cells if cell.label == "ResMood")
            if name == "controls" or any(axis.startswith("distillation.") for axis in axes):
                left_out[name] = NO_SIAMESE
                continue
        tables.append(Table(name, title, tuple(axes), cells))
    if runs > 3 * MAX_RUNS or len(runs_of(tables)) > MAX_RUNS:
        raise UserError(
            f"config.yaml: the sweep is over the limit of {MAX_RUNS:,} runs. Shorten it."
        )
    return tables, left_out


def run_folder(run: Run, config: Config) -> str:
    """A readable place under results/runs, different for each run of a study."""
    name = f"delta-{run.delta}"
    if run.distillation:
        name += f"-T{run.distillation.temperature:.15g}-alpha{run.distillation.alpha:.15g}"
    for section in ("clips", "network", "training", "distillation"):
        base = vars(getattr(config, section))
        for setting, value in vars(getattr(run, section) or getattr(config, section)).items():
            if value != base[setting] and setting not in (
                "n",
                "t",
                "backbone",
                "temperature",
                "alpha",
            ):
                name += f"+{setting}={value}"
    fold = "" if run.fold is None else f"-fold{run.fold}"
    shape = f"n{run.clips.n}-t{run.clips.t}-{run.network.backbone}"
    return f"results/runs/{run.model}/{shape}/{name}/seed{run.seed}{fold}"
