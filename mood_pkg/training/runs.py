"""One run, from its settings and inputs to its weights, predictions and record."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.corpora.layout import fold
from mood_pkg.evaluation import scores
from mood_pkg.labels.index import Index
from mood_pkg.models import registry
from mood_pkg.models.conv import dense_parameters
from mood_pkg.models.mood import MoodNet
from mood_pkg.store import hdf5
from mood_pkg.store.features import ClipFeatures
from mood_pkg.text import to_csv
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.feed import open_feed
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask, Teacher
from mood_pkg.training.probe import ProbeTask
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


def delta_labels(run: Run, index: Index, delta_file: Path | None) -> np.ndarray | None:
    if not registry.OBJECTIVES[run.model].learns_delta:
        return None
    if delta_file is None:
        return index.true_delta
    with hdf5.reading(delta_file) as file:
        delta = file["delta"][:]
    if run.delta == "shuffled":
        train = index.ids("train")
        if registry.is_frozen(run.network):  # a probe also learns from the validation subjects
            train = np.union1d(train, index.ids("validation"))
        train = train[delta[train] >= 0]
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
    stores: dict[str, list[Path]],
) -> MoodTask | ProbeTask:
    """`stores` holds the features of each of the run's inputs, if its backbone is frozen."""
    compute, target = choose(session.device, run.training.precision), registry.TARGETS[run.target]
    delta = delta_labels(run, index, delta_file)
    if stores:
        logits = load_file(teacher / files.LOGITS)["train"] if teacher else None
        features = _features(run, index, stores)
        return registry.load(target.from_features)(run, index, features, compute, delta, logits)
    feed = open_feed(index, compute, session.stage_dir)
    answer = load_teacher(teacher, run, index, compute) if teacher else None
    return registry.load(target.from_pixels)(run, index, feed, compute, delta, answer)


def teaching_logits(task: MoodTask | ProbeTask) -> dict[str, Tensor]:
    """What a student may want of this run, for its file of logits."""
    teachers = {objective.teacher for objective in registry.OBJECTIVES.values()}
    can_teach = task.run.model in teachers and task.run.delta != "shuffled"
    logits = task.for_students() if can_teach else None
    return {} if logits is None else {"train": logits}


def train_run(
    session: Session,
    run: Run,
    index_file: Path,
    delta_file: Path | None = None,
    teacher: Path | None = None,
    face_features: list[Path] | None = None,
    voice_features: list[Path] | None = None,
    about: dict[str, Any] | None = None,
    other_settings: dict[str, Any] | None = None,
) -> None:
    """`about` and `other_settings` only go into the record."""
    index = Index.load(index_file)
    task = make_task(
        session, run, index, delta_file, teacher, by_input(face_features, voice_features)
    )
    progress = fit(task, session)

    logits = {split: task.logits(split).cpu() for split in ("validation", "test")}
    f1 = {}
    for split, own in logits.items():
        true, predicted = index.mood[task.ids[split]], own.argmax(1).numpy()
        f1[split] = scores.weighted_f1(scores.confusion(true, predicted, len(index.classes)))
    _write_predictions(session.folder / files.PREDICTIONS, index, logits["test"])
    # With these, an exported model can be calibrated from this file alone.
    logits["validation_mood"] = torch.from_numpy(index.mood[task.ids["validation"]])
    logits["validation_track"] = torch.from_numpy(index.track[task.ids["validation"]])
    save_tensors(session.folder / files.LOGITS, logits | teaching_logits(task))
    task.model = task.trained()
    facts = {
        "model": run.model,
        "weighted_f1": f1["test"],
        "validation_f1": f1["validation"],
        **(about or {}),
        "classes": index.classes,
        "settings": vars(run) | (other_settings or {}),
        "offsets": None if run.clips.whole else run.clips.offsets,
        "clips": {split: len(ids) for split, ids in task.ids.items()},
        "files": [files.PREDICTIONS, files.LOGITS],
        "dense_parameters": dense_parameters(task.model),
    }
    if isinstance(task, ProbeTask):
        facts["tracks_lacking"] = {x: task.features.lacking(x) for x in task.features.names}
    if teacher:
        facts["teacher_code"] = files.read_json(teacher / files.RECORD)["code"]
    finish(task, session, progress, facts)


def by_input(face: list[Path] | None, voice: list[Path] | None) -> dict[str, list[Path]]:
    return {name: paths for name, paths in {"face": face, "voice": voice}.items() if paths}
