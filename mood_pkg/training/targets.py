"""What a run learns, classes or a number: its loss, its validation, and how it answers."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mood_pkg.config.settings import Run
from mood_pkg.evaluation import scores
from mood_pkg.labels.index import Index
from mood_pkg.models import registry
from mood_pkg.models.probe import join_inputs
from mood_pkg.training.device import Compute
from mood_pkg.training.objectives import Answers, class_weights


class Labels:
    """Every clip's label on the device, with any loss weights."""

    values: Tensor
    weights: Tensor | None = None

    def beside(self, logits: Tensor, ids: Tensor) -> Answers:
        return Answers(logits, self.values[ids], self.weights)


class ClassLabels(Labels):
    """The training clips give the weights. A clip without a face has no Δ, written as -1."""

    def __init__(
        self, labels: np.ndarray, classes: int, train: np.ndarray, run: Run, compute: Compute
    ) -> None:
        self.values = compute.send(labels.astype(np.int64))
        if run.training.class_weights:
            self.weights = compute.send(class_weights(labels[train][labels[train] >= 0], classes))


class Classes(ClassLabels):
    criterion = "validation_balanced_accuracy"
    penalty_factor = 1.0

    def __init__(self, index: Index, train: np.ndarray, run: Run, compute: Compute) -> None:
        super().__init__(index.mood, len(index.classes), train, run, compute)
        self.index = index
        self.outputs = len(index.classes)
        counts = np.bincount(index.mood[train], minlength=self.outputs)
        self._prior = compute.send(np.log1p(counts).astype(np.float32))

    def chance(self, ids: np.ndarray) -> float:
        """The `criterion` that guessing rarely exceeds on these clips."""
        return scores.chance_bound(np.bincount(self.index.mood[self.index.first_clips(ids)]))

    def or_prior(self, logits: Tensor) -> Tensor:
        """A clip with none of the run's inputs gets the training clips' shares."""
        return torch.where(logits.eq(0).all(1, keepdim=True), self._prior, logits)

    def _confusion(self, logits: Tensor, ids: np.ndarray) -> np.ndarray:
        return scores.confusion(self.index.mood[ids], logits.argmax(1).cpu().numpy(), self.outputs)

    def validation_scores(self, logits: Tensor, ids: np.ndarray) -> dict[str, float]:
        matrix = self._confusion(logits, ids)
        return {
            "validation_loss": self.beside(logits, torch.from_numpy(ids)).loss().item(),
            "validation_f1": float(scores.weighted_f1(matrix)),
            self.criterion: scores.balanced_accuracy(matrix),
        }

    def facts(self, logits: dict[str, Tensor], ids: dict[str, np.ndarray]) -> dict[str, Any]:
        """For the run's record, from the logits of whichever splits it has."""
        names = {"test": "weighted_f1", "validation": "validation_f1"}
        return {names[x]: scores.weighted_f1(self._confusion(logits[x], ids[x])) for x in logits}

    def written(self, labels: np.ndarray) -> list[Any]:
        return [self.index.classes[label] for label in labels]

    def columns(self, logits: Tensor) -> dict[str, list[Any]]:
        """Those of `predictions.csv` that hold its answers."""
        probabilities = logits.double().softmax(1).numpy().round(7).T.tolist()
        names = (f"p_{name}" for name in self.index.classes)
        return {"predicted": self.written(logits.argmax(1).numpy())} | dict(
            zip(names, probabilities, strict=True)
        )

    @staticmethod
    def usual(labels: np.ndarray) -> float:
        """The best constant answer for these labels."""
        return int(np.bincount(labels).argmax())


class Numbers(Labels):
    """A network's one output is in standard deviations from the training recordings' mean."""

    criterion = "validation_ccc"
    # A squared error curves more than a cross-entropy does, and so needs a stronger penalty.
    penalty_factor = 10.0
    outputs = 1

    def __init__(self, index: Index, train: np.ndarray, run: Run, compute: Compute) -> None:
        self.index = index
        # The same for a network and the probe beside it, whatever else each learns from.
        known = index.mood[index.first_clips(index.ids("train"))]
        self.mean, self.deviation = float(known.mean()), float(known.std()) or 1
        self.values = compute.send(((index.mood - self.mean) / self.deviation).astype(np.float32))

    def chance(self, ids: np.ndarray) -> float:
        return scores.ONE_SIDED_95 / math.sqrt(len(self.index.first_clips(ids)))

    def or_prior(self, logits: Tensor) -> Tensor:
        return logits  # 0 is the mean

    def _values(self, logits: Tensor) -> np.ndarray:
        return self.mean + self.deviation * logits[:, 0].double().cpu().numpy()

    def _ccc(self, logits: Tensor, ids: np.ndarray) -> float:
        """Over recordings, each at the mean of its clips."""
        track = np.unique(self.index.track[ids], return_inverse=True)[1]
        means = np.bincount(track, self._values(logits)) / np.bincount(track)
        labels = self.index.mood[self.index.first_clips(ids)]
        return float(scores.ccc(scores.moments(labels, means)))

    def validation_scores(self, logits: Tensor, ids: np.ndarray) -> dict[str, float]:
        loss = self.beside(logits, torch.from_numpy(ids)).loss().item()
        return {"validation_loss": loss, self.criterion: self._ccc(logits, ids)}

    def facts(self, logits: dict[str, Tensor], ids: dict[str, np.ndarray]) -> dict[str, Any]:
        names = {"test": "ccc", "validation": "validation_ccc"}
        found = {names[split]: self._ccc(logits[split], ids[split]) for split in logits}
        return found | {"label_mean": self.mean, "label_deviation": self.deviation}

    def written(self, labels: np.ndarray) -> list[Any]:
        return [float(f"{value:.10g}") for value in labels]

    def columns(self, logits: Tensor) -> dict[str, list[Any]]:
        return {"predicted": self.written(self._values(logits))}

    @staticmethod
    def usual(labels: np.ndarray) -> float:
        return float(labels.mean())


Target = Classes | Numbers


def target_of(index: Index, train: np.ndarray, run: Run, compute: Compute) -> Target:
    return registry.load(registry.TARGETS[run.target])(index, train, run, compute)


def weigh_inputs(logits: Tensor, target: Target, ids: np.ndarray) -> Tensor:
    """For logits of inputs × clips × outputs, each input's factor in the sum that fits best.

    So an input that knows little, or is too sure, does not drown the other. The clips must be of
    subjects that neither has learnt from. A unit prior on the logarithms holds the factors near 1.
    """
    logarithms = torch.zeros(len(logits), device=logits.device, requires_grad=True)
    optimizer = torch.optim.LBFGS([logarithms], line_search_fn="strong_wolfe")
    tracks = len(target.index.first_clips(ids))

    def cost() -> Tensor:
        optimizer.zero_grad()
        summed = join_inputs(logits, logarithms.exp())
        total = tracks * target.beside(summed, torch.from_numpy(ids)).loss()
        (total := total + logarithms.square().sum() / 2).backward()
        return total

    optimizer.step(cost)
    return logarithms.detach().exp()
