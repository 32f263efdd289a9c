"""One run, from its settings and inputs to its weights, predictions and record."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.evaluation import scores
from mood_pkg.labels.index import Index
from mood_pkg.models import registry
from mood_pkg.models.conv import dense_parameters
from mood_pkg.models.mood import MoodNet
from mood_pkg.store import hdf5
from mood_pkg.text import to_csv
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask, Teacher
from mood_pkg.training.records import finish, save_tensors


def load_teacher(folder: Path, run: Run, index: Index, compute: Compute) -> Teacher:
    classes = len(index.classes)
    if not run.training.augment:  # it would give each clip the same answer in every epoch
        table = torch.zeros(len(index.mood), classes)
        table[index.ids("train")] = load_file(folder / files.LOGITS)["train"]
        table = table.to(compute.device)
        return lambda ids, _: table[ids]
    model = MoodNet.from_weights(folder / files.WEIGHTS, run.network, run.clips.n, classes)
    model.to(compute.device)
    return lambda _, clips: model(clips)[0]


def _delta_labels(run: Run, index: Index, delta_file: Path | None) -> np.ndarray | None:
    if not registry.OBJECTIVES[run.model].learns_delta:
        return None
    if delta_file is None:
        return index.true_delta
    with hdf5.reading(delta_file) as file:
        delta = file["delta"][:]
    if run.delta == "shuffled":
        train = index.ids("train")
        delta[train] = np.random.default_rng(run.seed).permutation(delta[train])
    return delta


def _write_predictions(path: Path, index: Index, logits: Tensor) -> None:
    ids = index.ids("test")
    rows = zip(
        (index.names[track] for track in index.track[ids]),
        index.start[ids].tolist(),
        (index.classes[label] for label in index.mood[ids]),
        (index.classes[label] for label in logits.argmax(1).tolist()),
        *logits.double().softmax(1).numpy().round(7).T.tolist(),
        strict=True,
    )
    header = ["track", "start", "mood", "predicted", *(f"p_{name}" for name in index.classes)]
    files.write_text(path, to_csv(header, rows))


def _can_teach(run: Run) -> bool:
    """Whether a student may want this run's logits for the training clips."""
    teachers = {objective.teacher for objective in registry.OBJECTIVES.values()}
    return run.model in teachers and run.delta != "shuffled" and not run.training.augment


def train_run(
    session: Session,
    run: Run,
    index_file: Path,
    delta_file: Path | None = None,
    teacher: Path | None = None,
    about: dict[str, Any] | None = None,
    other_settings: dict[str, Any] | None = None,
) -> None:
    """`about` and `other_settings` only go into the record."""
    compute, index = choose(session.device, run.training.precision), Index.load(index_file)
    feed = registry.load(registry.INPUTS[run.inputs])(index, compute, session.stage_dir)
    task: MoodTask = registry.load(registry.TARGETS[run.target])(
        run,
        index,
        feed,
        compute,
        delta=_delta_labels(run, index, delta_file),
        teacher=load_teacher(teacher, run, index, compute) if teacher else None,
    )
    progress = fit(task, session)

    logits = {split: task.logits(split).cpu() for split in ("validation", "test")}
    f1 = {split: scores.weighted_f1(task.confusion(split, x)) for split, x in logits.items()}
    _write_predictions(session.folder / files.PREDICTIONS, index, logits["test"])
    if _can_teach(run):
        logits["train"] = task.logits("train")
    # With these, an exported model can be calibrated from this file alone.
    logits["validation_mood"] = torch.from_numpy(index.mood[task.ids["validation"]])
    logits["validation_track"] = torch.from_numpy(index.track[task.ids["validation"]])
    save_tensors(session.folder / files.LOGITS, logits)
    facts = {
        "model": run.model,
        "weighted_f1": f1["test"],
        "validation_f1": f1["validation"],
        **(about or {}),
        "classes": index.classes,
        "settings": vars(run) | (other_settings or {}),
        "offsets": run.clips.offsets,
        "clips": {split: len(ids) for split, ids in task.ids.items()},
        "files": [files.PREDICTIONS, files.LOGITS],
        "dense_parameters": dense_parameters(task.model),
    }
    if teacher:
        facts["teacher_code"] = files.read_json(teacher / files.RECORD)["code"]
    finish(task, session, progress, facts)
