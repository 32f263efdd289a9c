"""The losses. `models.registry` names the one of each objective."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mood_pkg.config.settings import Distillation, Run


@dataclass(frozen=True)
class Answers:
    """One head's logits for a batch, beside the labels and the classes' loss weights."""

    logits: Tensor
    labels: Tensor
    weights: Tensor | None

    def loss(self) -> Tensor:
        """The cross-entropy of classes, or half the squared error of a number."""
        if self.labels.is_floating_point():
            return F.mse_loss(self.logits[:, 0], self.labels) / 2
        return F.cross_entropy(self.logits, self.labels, self.weights, ignore_index=-1)


@dataclass(frozen=True)
class Step:
    """All that an objective may use of one batch."""

    run: Run
    target: Answers
    delta: Answers | None
    teacher_logits: Tensor | None


def label_loss(step: Step) -> Tensor:
    return step.target.loss()


def joint_loss(step: Step) -> Tensor:
    assert step.delta is not None
    return step.target.loss() + step.delta.loss()


def student_loss(step: Step) -> Tensor:
    assert step.teacher_logits is not None and step.run.distillation is not None
    return distillation_loss(
        step.target.logits, step.teacher_logits, label_loss(step), step.run.distillation
    )


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """Inverse frequencies that average 1 over the labels; 1 for a class that never occurs."""
    counts = np.bincount(labels, minlength=classes)
    weights = len(labels) / np.count_nonzero(counts) / counts.clip(1)
    return np.where(counts > 0, weights, 1).astype(np.float32)


def distillation_loss(
    student: Tensor, teacher: Tensor, own_loss: Tensor, settings: Distillation
) -> Tensor:
    """α times the student's own loss, plus 1 − α times its divergence from the teacher."""
    if student.shape[1] == 1:  # a number
        return settings.alpha * own_loss + (1 - settings.alpha) * F.mse_loss(student, teacher) / 2
    temperature = settings.temperature
    soft = [F.log_softmax(logits / temperature, 1) for logits in (student, teacher)]
    divergence = F.kl_div(soft[0], soft[1], reduction="batchmean", log_target=True)
    scale = temperature**2 if settings.scale == "hinton" else 1 / student.shape[1]
    return settings.alpha * own_loss + (1 - settings.alpha) * scale * divergence


def siamese_loss(
    a: Tensor, b: Tensor, logits: Tensor, similar: Tensor, margin: float, weight: float
) -> Tensor:
    """The paper's Eq. 2, in whose Eq. 1 d is the cosine similarity."""
    contrastive = F.cosine_embedding_loss(a, b, torch.where(similar == 1, 1, -1), margin=margin)
    return weight * F.cross_entropy(logits, similar) + (1 - weight) * contrastive
