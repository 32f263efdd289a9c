"""The one training loop."""

import copy
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from mood_pkg import files
from mood_pkg.errors import Diverged, Interrupted
from mood_pkg.training.checkpoint import Checkpoints
from mood_pkg.training.code import training_code
from mood_pkg.training.device import Compute

log = logging.getLogger(__name__)
_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2
_REPORT_SECONDS = 5


class Task(Protocol):
    """What a network trains on. `batches` must depend on nothing but its arguments."""

    model: nn.Module
    optimizer: torch.optim.Optimizer  # a group of it may have a `rate_factor`
    compute: Compute
    epochs: int
    steps: int  # in an epoch
    batch_size: int
    # The score of `validate` that chooses the epoch to keep, if it exceeds `chance`. Otherwise
    # the epoch with the lowest `fallback` is kept, or the last. A constant must not win the score.
    criterion: str | None
    chance: float
    fallback: str | None

    def rate(self, step: int) -> float: ...
    def batches(self, epoch: int, first_step: int) -> Iterator[Any]: ...
    def loss(self, batch: Any) -> Tensor: ...
    def validate(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Session:
    """Where an attempt at a run keeps its state, and what it was given to compute with."""

    folder: Path
    key: str
    device: str = "cpu"
    checkpoint_seconds: float = math.inf
    stage_dir: Path | None = None
    check_lock: Callable[[], None] = lambda: None
    attempt: str = ""  # only a checkpoint of the same attempt is resumed; by default, the key

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder, self.attempt or self.key)

    @property
    def progress_file(self) -> Path:
        return self.folder / files.PROGRESS


@dataclass
class Progress:
    step: int = 0  # over all epochs
    seconds: float = 0
    resumed: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)  # empty while the last epoch is kept
    loss_sum: Tensor = field(default_factory=lambda: torch.zeros(()))
    code: list[str] = field(default_factory=list)  # all that has trained it, as it was resumed


def beats_chance(task: Task, progress: Progress) -> bool:
    criterion = task.criterion
    return criterion is not None and any(x[criterion] > task.chance for x in progress.history)


def train_step(task: Task, batch: Any) -> Tensor:
    with task.compute.autocast():
        loss = task.loss(batch)
    loss.backward()
    task.optimizer.step()
    task.optimizer.zero_grad()
    return loss.detach()


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Signals are only noted, since a checkpoint in the middle of a step would be wrong."""
    seen: list[int] = []
    before = [signal.signal(number, lambda got, _: seen.append(got)) for number in _SIGNALS]
    try:
        yield seen
    finally:
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, handler)


class _Fit:
    def __init__(self, task: Task, session: Session) -> None:
        self.task, self.session, self.progress = task, session, Progress()
        self.checkpoints = session.checkpoints
        self.cuda = task.compute.device.type == "cuda"
        if state := self.checkpoints.load():
            task.model.load_state_dict(state["model"])
            task.optimizer.load_state_dict(state["optimizer"])
            torch.set_rng_state(state["random"])
            if self.cuda and state["cuda_random"] is not None:
                torch.cuda.set_rng_state(state["cuda_random"])
            self.progress = Progress(**state["progress"])
            self.progress.resumed += 1
            log.info("resumed at step %d of %d", self.progress.step, task.epochs * task.steps)
        if training_code() not in self.progress.code:
            self.progress.code.append(training_code())
        self.progress.loss_sum = self.progress.loss_sum.to(task.compute.device)
        self.saved = self.ticked = time.monotonic()
        self.reported = -math.inf

    def check_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            epoch = len(self.progress.history) + 1
            raise Diverged(f"training diverged: {what} is {value} in epoch {epoch}.")

    def save(self) -> None:
        self.check_finite(self.progress.loss_sum.item(), "the loss")
        self.session.check_lock()
        self.checkpoints.save(
            {
                "model": self.task.model.state_dict(),
                "optimizer": self.task.optimizer.state_dict(),
                "random": torch.get_rng_state(),
                "cuda_random": torch.cuda.get_rng_state() if self.cuda else None,
                "progress": vars(self.progress),
            }
        )
        self.saved = time.monotonic()

    def tick(self, signals: list[int]) -> None:
        """Between steps: keep time, report, and checkpoint when due. Only that waits for a GPU."""
        task, progress, now = self.task, self.progress, time.monotonic()
        progress.seconds += now - self.ticked
        self.ticked = now
        if now - self.reported > _REPORT_SECONDS:
            self.reported, pace = now, progress.step / progress.seconds
            self.session.check_lock()
            status = {
                "epoch": min(len(progress.history) + 1, task.epochs),
                "epochs": task.epochs,
                "per_second": pace * task.batch_size,
                "seconds_left": (task.epochs * task.steps - progress.step) / pace,
            }
            files.write_json(self.session.progress_file, status, durable=False)
        stop = bool(signals)
        if stop or now - self.saved >= self.session.checkpoint_seconds:
            self.save()
        if stop:
            name = signal.Signals(signals[0]).name
            raise Interrupted(f"stopped by {name} at step {progress.step}, with a checkpoint.")

    def is_best(self, scores: dict[str, float]) -> bool:
        """Whether the epoch is better than all before it. Of equals, the later one wins."""
        criterion, fallback, history = (
            self.task.criterion,
            self.task.fallback,
            self.progress.history,
        )
        if criterion and beats_chance(self.task, self.progress):
            return all(scores[criterion] >= epoch[criterion] for epoch in history)
        if criterion and fallback:
            return all(scores[fallback] <= epoch[fallback] for epoch in history)
        return False

    def end_epoch(self) -> None:
        task, progress = self.task, self.progress
        scores = {"loss": progress.loss_sum.item() / task.steps} | task.validate()
        for name, value in scores.items():
            self.check_finite(value, f"the {name.replace('_', ' ')}")
        progress.history.append(scores)
        progress.loss_sum.zero_()
        if self.is_best(scores):
            progress.best_epoch = len(progress.history)
            progress.best = copy.deepcopy(task.model.state_dict())
        elif not progress.best:
            progress.best_epoch = len(progress.history)
        shown = ", ".join(f"{name} {value:.4f}" for name, value in scores.items())
        log.info("epoch %d of %d: %s", len(progress.history), task.epochs, shown)


def fit(task: Task, session: Session) -> Progress:
    """Train or resume, and leave the chosen weights in the model, in eval mode."""
    state = _Fit(task, session)
    progress = state.progress
    with _noting_signals() as signals:
        for epoch in range(len(progress.history), task.epochs):
            task.model.train()
            for batch in task.batches(epoch, progress.step - epoch * task.steps):
                for group in task.optimizer.param_groups:
                    group["lr"] = task.rate(progress.step) * group.get("rate_factor", 1)
                progress.loss_sum += train_step(task, batch)
                progress.step += 1
                state.tick(signals)
            task.model.eval()
            state.end_epoch()
            state.tick(signals)
    if progress.best:
        task.model.load_state_dict(progress.best)
    task.model.eval()
    return progress
