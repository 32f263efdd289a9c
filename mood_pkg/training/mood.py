"""Learning each clip's label from its pixels, with any backbone and objective of the registry."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mood_pkg.config.settings import Run, Training
from mood_pkg.errors import UserError
from mood_pkg.labels.index import SPLITS, Index
from mood_pkg.models import registry
from mood_pkg.models.face_encoder import to_input
from mood_pkg.models.mood import DELTA_CLASSES, MoodNet
from mood_pkg.training.batchnorm import settle_batch_norm
from mood_pkg.training.device import Compute
from mood_pkg.training.feed import ClipFeed, augment
from mood_pkg.training.objectives import Step
from mood_pkg.training.targets import ClassLabels, target_of

Batch = tuple[Tensor, Tensor]  # clips' ids, and their pixels
Teacher = Callable[[Tensor, Tensor], Tensor]  # clips' ids and inputs, to logits
SETTLING_CLIPS = 512  # a mean over so many is off by a twentieth of a standard deviation
_EFFICIENT_BATCH = 128


def _parameter_groups(net: MoodNet, training: Training) -> list[dict[str, Any]]:
    """New layers learn at the run's rate, and pretrained ones at their own."""
    pretrained = list(net.backbone.pretrained_parameters())
    known = set(pretrained)
    rate = training.pretrained_rate or training.learning_rate / 10
    return [
        {"params": [x for x in net.parameters() if x not in known]},
        {"params": pretrained, "rate_factor": rate / training.learning_rate},
    ]


class MoodTask:
    def __init__(
        self,
        run: Run,
        index: Index,
        feed: ClipFeed,
        compute: Compute,
        delta: np.ndarray | None = None,
        teacher: Teacher | None = None,
        published: Path | None = None,
    ) -> None:
        """`published` is the folder of the weights that the backbone starts from."""
        self.run = run
        self.index = index
        self.feed = feed
        self.compute = compute
        self.teacher = teacher
        self.ids = {split: index.ids(split) for split in SPLITS}
        # In a study with a voice, some clips may show no face.
        self._has_face = index.rows[:, 0] >= 0
        self._train = self.ids["train"][self._has_face[self.ids["train"]]]
        train = self._train
        if len(train) < 2:
            raise UserError("fewer than two training clips have a face. See `mood inspect --deep`.")
        self.epochs = run.training.epochs
        self.batch_size = min(run.training.batch_size, len(train))
        self.steps = len(train) // self.batch_size  # a short last batch is dropped
        # Without gradients, four times the clips fit in the memory of a training step.
        wanted = run.training.batch_size
        self.inference_batch_size = max(wanted, min(4 * wanted, _EFFICIENT_BATCH))
        self.objective = registry.load(registry.OBJECTIVES[run.model].loss)
        self.target = target_of(index, train, run, compute)
        self.criterion: str | None = self.target.criterion
        self.fallback: str | None = None  # an untrained network can have the lowest loss
        self.delta = (
            None if delta is None else ClassLabels(delta, DELTA_CLASSES, train, run, compute)
        )

        self.chance = (
            self.target.chance(self.ids["validation"]) if len(self.ids["validation"]) else 1
        )

        torch.manual_seed(run.seed)
        net = MoodNet(
            run.network,
            run.clips.n,
            self.target.outputs,
            with_delta=delta is not None,
            published=published,
        )
        self.model: nn.Module = net.to(compute.device)
        groups = _parameter_groups(net, run.training) if published else net.parameters()
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(groups, fused=True)

    def rate(self, step: int) -> float:
        training = self.run.training
        return training.learning_rate * 0.1 ** (step // self.steps // training.decay_every)

    def _shuffled(self, *seed: int) -> np.ndarray:
        return np.random.default_rng([self.run.seed, *seed]).permutation(self._train)

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        size = self.batch_size
        return self.feed.batches(self._shuffled(epoch)[first_step * size : self.steps * size], size)

    def loss(self, batch: Batch) -> Tensor:
        ids, pixels = batch
        clips = to_input(augment(pixels) if self.run.training.augment else pixels)
        logits, delta_logits = self.model(clips)
        step = Step(
            run=self.run,
            target=self.target.beside(logits, ids),
            delta=self.delta.beside(delta_logits, ids) if self.delta else None,
            teacher_logits=self.teacher(ids, clips) if self.teacher else None,
        )
        return self.objective(step)

    def settle(self) -> None:
        """Give BatchNorm the statistics of the present weights, on training clips."""
        ids = self._shuffled(self.epochs)  # no epoch has this order
        size = min(self.inference_batch_size, len(ids))
        count = max(1, min(SETTLING_CLIPS, len(ids)) // size)
        with self.compute.autocast():
            batches = self.feed.batches(ids[: count * size], size)
            settle_batch_norm(self.model, (to_input(pixels) for _, pixels in batches))

    @torch.no_grad()
    def _face_logits(self, split: str) -> Tensor:
        """0 for a clip without a face."""
        ids = self.ids[split]
        logits = torch.zeros(len(self._has_face), self.target.outputs)
        logits = logits.to(self.compute.device)
        with self.compute.autocast():
            batches = self.feed.batches(ids[self._has_face[ids]], self.inference_batch_size)
            for own_ids, pixels in batches:
                logits[own_ids] = self.model(to_input(pixels))[0]
        return logits[ids]

    def summed_logits(self, split: str) -> Tensor:
        return self._face_logits(split)

    def logits(self, split: str) -> Tensor:
        return self.target.or_prior(self.summed_logits(split))

    def for_students(self) -> dict[str, Tensor]:
        """For its file of logits. With augmentation, a student runs its teacher at every step."""
        return {} if self.run.training.augment else {"train": self._face_logits("train")}

    def tracks_lacking(self) -> dict[str, int]:
        """For each of its inputs, how many tracks have none."""
        return {"face": len(np.unique(self.index.track[~self._has_face]))}

    def trained(self) -> nn.Module:
        return self.model

    def validate(self) -> dict[str, float]:
        self.settle()
        if not len(self.ids["validation"]):  # it is being refitted on everybody
            return {}
        return self._validation_scores()

    def _validation_scores(self) -> dict[str, float]:
        return self.target.validation_scores(self.logits("validation"), self.ids["validation"])
