"""One run, from its settings and inputs to its weights, predictions and record."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.corpora.layout import fold
from mood_pkg.labels.index import Index
from mood_pkg.models import registry
from mood_pkg.models.conv import dense_parameters
from mood_pkg.models.mood import MoodNet
from mood_pkg.store import hdf5
from mood_pkg.store.features import ClipFeatures
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.feed import open_feed
from mood_pkg.training.fused import FusedTask, fit_beside
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask, Teacher
from mood_pkg.training.predictions import write_predictions
from mood_pkg.training.probe import COPIES_LOGITS, ProbeTask
from mood_pkg.training.records import finish, save_tensors


@dataclass(frozen=True)
class Stores:
    """What a run reads beside its index, if it has anything pretrained."""

    face_features: list[Path] | None = None  # of a frozen backbone
    voice_features: list[Path] | None = None
    published: Path | None = None  # the weights that a backbone starts from, to learn further
    crops: list[Path] | None = None  # the faces at that backbone's size

    def features(self) -> dict[str, list[Path]]:
        by_input = {"face": self.face_features, "voice": self.voice_features}
        return {name: paths for name, paths in by_input.items() if paths}


def load_teacher(
    folder: Path, run: Run, index: Index, compute: Compute, published: Path | None = None
) -> Teacher:
    classes = len(index.classes) or 1
    if not run.training.augment:  # it would give each clip the same answer in every epoch
        table = torch.zeros(len(index.mood), classes)
        table[index.ids("train")] = load_file(folder / files.LOGITS)["train"]
        table = table.to(compute.device)
        return lambda ids, _: table[ids]
    model = MoodNet.from_weights(
        folder / files.WEIGHTS, run.network, run.clips.n, classes, published
    )
    model.to(compute.device)
    return lambda _, clips: model(clips)[0]


def delta_labels(run: Run, index: Index, delta_file: Path | None) -> np.ndarray | None:
    if not registry.OBJECTIVES[run.model].learns_delta:
        return None
    if delta_file is None:
        return index.true_delta
    with hdf5.reading(delta_file) as file:
        delta = file["delta"][:]
    if run.delta == "shuffled":
        has_probe = registry.is_frozen(run.network) or run.network.voice
        learns_from_all = has_probe and not index.own_validation
        train = index.outside_test() if learns_from_all else index.ids("train")
        train = train[delta[train] >= 0]
        delta[train] = np.random.default_rng(run.seed).permutation(delta[train])
    return delta


def _features(run: Run, index: Index, stores: dict[str, list[Path]]) -> ClipFeatures:
    features = ClipFeatures(stores, index.names, index.track, index.rows, index.seconds)
    if run.network.centre:
        features.centre(np.unique([fold(x) for x in index.subjects], return_inverse=True)[1])
    return features


def make_task(
    session: Session,
    run: Run,
    index: Index,
    delta_file: Path | None,
    teacher: Path | None,
    stores: Stores,
) -> MoodTask | ProbeTask:
    """A probe for the inputs that have stored features, and a network for a face that has none."""
    compute = choose(session.device, run.training.precision)
    delta, probe = delta_labels(run, index, delta_file), None
    if stores.features():
        logits = load_file(teacher / files.LOGITS)[COPIES_LOGITS] if teacher else None
        features = _features(run, index, stores.features())
        probe = ProbeTask(run, index, features, compute, delta, logits)
        if not registry.learns_from_pixels(run):
            return probe
        fit_beside(probe, session)
    feed = open_feed(index, compute, session.stage_dir, stores.crops)
    answer = load_teacher(teacher, run, index, compute, stores.published) if teacher else None
    arguments = run, index, feed, compute, delta, answer, stores.published
    return FusedTask(probe, *arguments) if probe else MoodTask(*arguments)


def teaching_logits(task: MoodTask | ProbeTask) -> dict[str, Tensor]:
    """What a student may want of this run, for its file of logits."""
    teachers = {objective.teacher for objective in registry.OBJECTIVES.values()}
    can_teach = task.run.model in teachers and task.run.delta != "shuffled"
    return task.for_students() if can_teach else {}


def train_run(
    session: Session,
    run: Run,
    index_file: Path,
    delta_file: Path | None = None,
    teacher: Path | None = None,
    stores: Stores | None = None,
    about: dict[str, Any] | None = None,
    other_settings: dict[str, Any] | None = None,
) -> None:
    """`about` and `other_settings` only go into the record."""
    index = Index.load(index_file)
    task = make_task(session, run, index, delta_file, teacher, stores or Stores())
    progress = fit(task, session)

    logits = {split: task.logits(split).cpu() for split in ("validation", "test")}
    write_predictions(session.folder / files.PREDICTIONS, index, task.target, logits["test"])
    scores = task.target.facts(logits, task.ids)
    # With these, an exported model can be calibrated from this file alone.
    logits["validation_mood"] = torch.from_numpy(index.mood[task.ids["validation"]])
    logits["validation_track"] = torch.from_numpy(index.track[task.ids["validation"]])
    save_tensors(session.folder / files.LOGITS, logits | teaching_logits(task))
    task.model = task.trained()
    facts = {
        "model": run.model,
        **scores,
        **(about or {}),
        "label": (about or {}).get("label") or "mood",
        "subject_dependent": bool(index.by_time),
        "classes": index.classes,
        "settings": vars(run) | (other_settings or {}),
        "offsets": None if run.clips.whole else run.clips.offsets,
        "clips": {split: len(ids) for split, ids in task.ids.items()},
        "files": [files.PREDICTIONS, files.LOGITS],
        "tracks_lacking": task.tracks_lacking(),
        "dense_parameters": dense_parameters(task.model),
    }
    if teacher:
        facts["teacher_code"] = files.read_json(teacher / files.RECORD)["code"]
    finish(task, session, progress, facts)
