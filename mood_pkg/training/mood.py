"""Training ResMood, ResMoodEmo and TS-Net's student."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg import files, scores
from mood_pkg.config.settings import Run
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.labels.index import SPLITS, Index
from mood_pkg.models.conv import dense_parameters
from mood_pkg.models.mood import MoodNet, to_input
from mood_pkg.store import hdf5
from mood_pkg.store.shards import open_shards, staged
from mood_pkg.text import to_csv
from mood_pkg.training import objectives
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.feed import ClipFeed, augment
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.records import finish, save_tensors

Batch = tuple[Tensor, Tensor]
Teacher = Callable[[Tensor, Tensor], Tensor]  # clips' ids and inputs, to logits


class MoodTask:
    def __init__(
        self,
        run: Run,
        index: Index,
        feed: ClipFeed,
        compute: Compute,
        delta: np.ndarray | None = None,
        teacher: Teacher | None = None,
    ) -> None:
        self.run, self.index, self.feed, self.compute = run, index, feed, compute
        self.ids = {name: np.flatnonzero(index.split == at) for at, name in enumerate(SPLITS)}
        self.epochs = run.training.epochs
        self.batch_size = min(run.training.batch_size, len(self.ids["train"]))
        # A short last batch would leave BatchNorm's statistics noisy just before validation.
        self.steps = len(self.ids["train"]) // self.batch_size
        self.teacher = teacher
        self.mood = self._labels(index.mood, 3)
        self.delta = None if delta is None else self._labels(delta, 2)
        torch.manual_seed(run.seed)
        self.model: nn.Module = MoodNet(run.network, run.clips.n, with_delta=delta is not None)
        self.model.to(compute.device)
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            self.model.parameters(), fused=True
        )

    def _labels(self, labels: np.ndarray, classes: int) -> tuple[Tensor, Tensor | None]:
        weights = objectives.class_weights(labels[self.ids["train"]], classes)
        weighted = self.run.training.class_weights
        return self.compute.send(labels.astype(np.int64)), self.compute.send(
            weights
        ) if weighted else None

    def rate(self, step: int) -> float:
        training = self.run.training
        return training.learning_rate * 0.1 ** (step // self.steps // training.decay_every)

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        order = np.random.default_rng([self.run.seed, epoch]).permutation(self.ids["train"])
        size = self.batch_size
        return self.feed.batches(order[first_step * size : self.steps * size], size)

    def loss(self, batch: Batch) -> Tensor:
        ids, pixels = batch
        clips = to_input(augment(pixels) if self.run.training.augment else pixels)
        mood, delta = self.model(clips)
        loss = F.cross_entropy(mood, self.mood[0][ids], self.mood[1])
        if self.delta:
            loss = loss + F.cross_entropy(delta, self.delta[0][ids], self.delta[1])
        if self.teacher and self.run.distillation:
            taught = self.teacher(ids, clips)
            loss = objectives.distillation_loss(mood, taught, loss, self.run.distillation)
        return loss

    @torch.no_grad()
    def logits(self, split: str) -> Tensor:
        batches = self.feed.batches(self.ids[split], self.run.training.batch_size)
        with self.compute.autocast():
            return torch.cat([self.model(to_input(pixels))[0] for _, pixels in batches])

    def f1(self, split: str, predicted: np.ndarray) -> float:
        true = self.index.mood[self.ids[split]]
        return float(scores.weighted_f1(scores.confusion(true, predicted)))

    def validate(self) -> dict[str, float]:
        logits = self.logits("validation")
        labels = self.mood[0][self.compute.send(self.ids["validation"])]
        return {
            "validation_loss": F.cross_entropy(logits, labels, self.mood[1]).item(),
            "validation_f1": self.f1("validation", logits.argmax(1).cpu().numpy()),
        }


def load_teacher(folder: Path, run: Run, index: Index, compute: Compute) -> Teacher:
    if not run.training.augment:  # it would give each clip the same answer in every epoch
        table = torch.zeros(len(index.mood), 3)
        table[index.split == 0] = load_file(folder / files.LOGITS)["train"]
        table = table.to(compute.device)
        return lambda ids, _: table[ids]
    model = MoodNet(run.network, run.clips.n, with_delta=True)
    model.load_state_dict(load_file(folder / files.WEIGHTS))
    model.to(compute.device).eval().requires_grad_(False)
    return lambda _, clips: model(clips)[0]


def open_feed(index: Index, compute: Compute, stage_dir: Path | None = None) -> ClipFeed:
    stored = open_shards(staged(shard, stage_dir) for shard in index.shards)
    return ClipFeed([stored[name] for name in index.names], index.track, index.rows, compute)


def _write_predictions(path: Path, index: Index, ids: np.ndarray, logits: Tensor) -> None:
    rows = zip(
        (index.names[track] for track in index.track[ids]),
        index.start[ids].tolist(),
        (MOODS[mood] for mood in index.mood[ids]),
        (MOODS[mood] for mood in logits.argmax(1).tolist()),
        *logits.double().softmax(1).numpy().round(7).T.tolist(),
        strict=True,
    )
    header = ["track", "start", "mood", "predicted", *(f"p_{mood}" for mood in MOODS)]
    files.write_text(path, to_csv(header, rows))


def train_mood(
    session: Session,
    run: Run,
    index_file: Path,
    delta_file: Path | None,
    teacher: Path | None,
    about: dict[str, Any],
) -> None:
    compute, index = choose(session.device, run.training.precision), Index.load(index_file)
    delta = index.true_delta if (run.model, run.delta) == ("ResMoodEmo", "gt") else None
    if delta_file:
        with hdf5.reading(delta_file) as file:
            delta = file["delta"][:]
        if run.delta == "shuffled":
            train = index.split == 0
            delta[train] = np.random.default_rng(run.seed).permutation(delta[train])
    taught = load_teacher(teacher, run, index, compute) if teacher else None
    task = MoodTask(
        run, index, open_feed(index, compute, session.stage_dir), compute, delta, taught
    )
    progress = fit(task, session)

    teaches = run.model == "ResMoodEmo" and run.delta != "shuffled" and not run.training.augment
    logits = {split: task.logits(split).cpu() for split in SPLITS[0 if teaches else 1 :]}
    # With these, an exported model can be calibrated from this file alone.
    held = {
        f"validation_{x}": torch.from_numpy(getattr(index, x)[task.ids["validation"]])
        for x in ("mood", "track")
    }
    save_tensors(session.folder / files.LOGITS, logits | held)
    test = task.ids["test"]
    _write_predictions(session.folder / files.PREDICTIONS, index, test, logits["test"])
    facts = {
        "model": run.model,
        "weighted_f1": task.f1("test", logits["test"].argmax(1).numpy()),
        "validation_f1": task.f1("validation", logits["validation"].argmax(1).numpy()),
        **about,
        "settings": vars(run) | about["settings"],
        "clips": {split: len(ids) for split, ids in task.ids.items()},
        "files": [files.PREDICTIONS, files.LOGITS],
        "dense_parameters": dense_parameters(task.model),
    }
    finish(task, session, progress, facts)
