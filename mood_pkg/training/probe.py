"""Learning each clip's label from frozen features, with no subject set aside for validation.

Several copies of the probe train side by side. Each but the last is kept from a group of subjects,
whom it validates on; the last learns from all, and is the one that is tested. Every epoch weakens
the L2 penalty, so that choosing the epoch chooses the penalty. Where a corpus names its own
validation subjects, the only copy is kept from them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg.config.settings import Run
from mood_pkg.errors import UserError
from mood_pkg.labels.index import SPLITS, Index
from mood_pkg.models import registry
from mood_pkg.models.mood import DELTA_CLASSES
from mood_pkg.models.probe import FACTORS, HIDDEN, Branch, Probe, join_inputs
from mood_pkg.sampling import spread
from mood_pkg.store.features import ClipFeatures
from mood_pkg.training.device import Compute
from mood_pkg.training.objectives import Step
from mood_pkg.training.targets import ClassLabels, target_of, weigh_inputs

INNER_FOLDS = 5
COPIES_LOGITS = "train_copies"  # in a teacher's file of logits
# For each epoch, scikit-learn's C: for features of unit length, and one sample a track.
STRENGTHS = 1, 3, 10, 30, 100, 300
_STEPS, _BATCH, _RATE = 30, 2048, 0.03
_COMPONENTS, _SAMPLE, _CHUNK = 512, 2048, 4096


@dataclass(frozen=True)
class Whitening:
    """Standardised features onto their principal components, where few steps converge."""

    mean: Tensor
    matrix: Tensor  # features × components
    variances: Tensor  # of the components before whitening; they sum to at most 1

    @classmethod
    def fit(cls, sample: Tensor) -> "Whitening":
        mean, spread = sample.mean(0), sample.std(0, correction=0)
        scale = torch.where(spread > 1e-6, 1 / spread, 0) / math.sqrt(sample.shape[1])
        standard = ((sample - mean) * scale).double()
        variances, vectors = torch.linalg.eigh(standard @ standard.T / len(sample))
        count = min(_COMPONENTS, int((variances > 1e-8).sum()))
        variances, vectors = variances.flip(0)[:count], vectors.flip(1)[:, :count]
        directions = standard.T @ vectors / (variances * math.sqrt(len(sample)))
        return cls(mean, scale[:, None] * directions.float(), variances.float())

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.matrix


class Copies(nn.Module):
    """One branch's copies, on whitened features. Their outputs are the classes, and then Δ."""

    def __init__(self, count: int, components: int, outputs: int) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.zeros(count, components, HIDDEN))
        self.shared_bias = nn.Parameter(torch.zeros(count, 1, HIDDEN))
        self.directions = nn.Parameter(torch.randn(HIDDEN, outputs).repeat(count, 1, 1))
        self.bias = nn.Parameter(torch.zeros(count, 1, outputs))

    def heads(self) -> Tensor:
        """Of unit length, so that the penalty on the shared layer bounds the logits."""
        return F.normalize(self.directions, dim=1)

    def forward(self, whitened: Tensor) -> Tensor:
        return (whitened @ self.shared + self.shared_bias).tanh() @ self.heads() + self.bias


def inner_folds(index: Index, ids: np.ndarray, seed: int) -> np.ndarray:
    """For each of these clips, the copy that never learns from its subject."""
    group = np.asarray(index.groups)[index.track[ids]]
    names, first, place = np.unique(group, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(names))
    # Dealt class by class, for corpora in which a person has only one.
    order = order[np.argsort(index.mood[ids][first][order], kind="stable")]
    return (np.argsort(order) % INNER_FOLDS)[place]


class ProbeTask:
    fallback: str | None = "validation_loss"  # its last epoch is the most overfitted

    def __init__(
        self,
        run: Run,
        index: Index,
        features: ClipFeatures,
        compute: Compute,
        delta: np.ndarray | None = None,
        teacher: Tensor | None = None,
    ) -> None:
        """`teacher` is a run's `copies_logits` for the same clips and seed."""
        self.run = run
        self.index = index
        self.features = features
        self.compute = Compute(compute.device, "fp32")
        self.teacher = None if teacher is None else teacher.to(compute.device)
        seen = index.outside_test()
        self.ids = {"train": seen, "validation": seen, "test": index.ids("test")}
        folds = inner_folds(index, seen, run.seed)
        copies = folds.max() + 2
        if index.own_validation:
            self.ids = {split: index.ids(split) for split in SPLITS}
            folds, copies = np.isin(seen, self.ids["validation"]) - 1, 1
        train = self.ids["train"]
        self.epochs = len(STRENGTHS)
        self.batch_size = min(_BATCH, len(seen))
        self.steps = max(_STEPS, len(seen) // self.batch_size)
        self.objective = registry.load(registry.OBJECTIVES[run.model].loss)
        self._tracks = len(index.first_clips(train))
        self._seen = compute.send(seen)
        self.target = target_of(index, train, run, compute)
        self.criterion: str | None = self.target.criterion
        self.chance = self.target.chance(self.ids["validation"])
        self._label_outputs = self.target.outputs
        self.delta = (
            None if delta is None else ClassLabels(delta, DELTA_CLASSES, train, run, compute)
        )
        self._folds = compute.send(folds)
        self._copies = torch.arange(copies, device=compute.device)
        self._whitenings = {name: self._whitening(name) for name in features.names}
        whitened = [self._whitened(name, seen) for name in features.names]
        self._present = torch.stack([~x[:, 0].isnan() for x in whitened])
        self._inputs = [x.nan_to_num() for x in whitened]

        torch.manual_seed(run.seed)
        outputs = self._label_outputs + DELTA_CLASSES
        self.branches = [Copies(len(self._copies), x.shape[1], outputs) for x in self._inputs]
        self.model: nn.Module = nn.ModuleList(self.branches)
        # In the model, so that the kept epoch keeps its own.
        self.model.register_buffer(FACTORS, torch.ones(len(self.branches)))
        self._factors = self.model.to(compute.device).get_buffer(FACTORS)
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            self.model.parameters(), fused=True
        )

    def _chunks(self, name: str, ids: np.ndarray) -> Iterator[Tensor]:
        for start in range(0, len(ids), _CHUNK):
            yield self.compute.send(self.features.pooled(name, ids[start : start + _CHUNK]))

    def _whitening(self, name: str) -> Whitening:
        seen = self.ids["train"]
        sample = torch.cat(list(self._chunks(name, seen[spread(len(seen), _SAMPLE)])))
        sample = sample[~sample[:, 0].isnan()]
        if sample.eq(sample[:1]).all():
            fix = "Set network.voice: null." if name == "voice" else "See `mood inspect --deep`."
            raise UserError(f"fewer than two different training clips have a {name}. {fix}")
        return Whitening.fit(sample)

    def _whitened(self, name: str, ids: np.ndarray) -> Tensor:
        return torch.cat([self._whitenings[name](x) for x in self._chunks(name, ids)])

    def rate(self, step: int) -> float:
        return _RATE * (1 - step % self.steps / self.steps)

    def batches(self, epoch: int, first_step: int) -> Iterator[tuple[Tensor, float]]:
        """Places among the training clips, and the strength of this epoch."""
        for step in range(first_step, self.steps):
            rng = np.random.default_rng([self.run.seed, epoch, step])
            places = rng.choice(len(self._seen), self.batch_size, replace=False)
            yield self.compute.send(np.sort(places)), STRENGTHS[epoch] / self.target.penalty_factor

    def _outputs(self, places: Tensor) -> Tensor:
        """Branches × copies × clips × outputs."""
        pairs = zip(self.branches, self._inputs, strict=True)
        return torch.stack([branch(inputs[places]) for branch, inputs in pairs])

    def loss(self, batch: tuple[Tensor, float]) -> Tensor:
        """Each branch of each copy learns by itself, from its own clips."""
        places, strength = batch
        is_used = self._present[:, None, places] & (self._folds[places] != self._copies[:, None])
        outputs = self._outputs(places)[is_used]
        ids = self._seen[places].expand(is_used.shape)[is_used]
        step = Step(
            run=self.run,
            target=self.target.beside(outputs[:, : self._label_outputs], ids),
            delta=self.delta.beside(outputs[:, self._label_outputs :], ids) if self.delta else None,
            teacher_logits=None if self.teacher is None else self.teacher[:, :, places][is_used],
        )
        squares = [
            (branch.shared.square().sum(2) / whitening.variances).sum(1).mean()
            for branch, whitening in zip(self.branches, self._whitenings.values(), strict=True)
        ]
        return self.objective(step) + torch.stack(squares).mean() / (2 * strength * self._tracks)

    @torch.no_grad()
    def copies_logits(self) -> Tensor:
        """Each branch's and copy's logits for the training clips."""
        places = torch.arange(len(self._seen), device=self.compute.device)
        return torch.cat(
            [self._outputs(x)[..., : self._label_outputs] for x in places.split(_CHUNK)], 2
        )

    def tracks_lacking(self) -> dict[str, int]:
        return {name: self.features.lacking(name) for name in self.features.names}

    def for_students(self) -> dict[str, Tensor]:
        return {COPIES_LOGITS: self.copies_logits()}

    @torch.no_grad()
    def trained(self) -> Probe:
        """The copy that learned from everybody, with the whitening as part of its first layer."""
        probe = Probe()
        probe.register_buffer(FACTORS, self._factors.clone())
        for copies, (name, whitening) in zip(self.branches, self._whitenings.items(), strict=True):
            weight = whitening.matrix @ copies.shared[-1]
            probe[name] = Branch(len(weight), self._label_outputs).to(self.compute.device)
            probe[name].load_state_dict(
                {
                    "shared.weight": weight.T,
                    "shared.bias": copies.shared_bias[-1, 0] - whitening.mean @ weight,
                    "mood.weight": copies.heads()[-1, :, : self._label_outputs].T,
                    "mood.bias": copies.bias[-1, 0, : self._label_outputs],
                }
            )
        return probe

    def _held_out_logits(self) -> Tensor:
        """Branches × validation clips × classes, each by the copy that never saw the subject."""
        clips = (self._folds >= 0).nonzero()[:, 0]
        return self.copies_logits()[:, self._folds[clips], clips] * self._present[:, clips, None]

    @torch.no_grad()
    def summed_logits(self, split: str) -> Tensor:
        if split == "validation":
            return join_inputs(self._held_out_logits(), self._factors)
        parts = [
            torch.cat([branch(x) for x in self._chunks(name, self.ids[split])])
            for name, branch in self.trained().items()
        ]
        return join_inputs(torch.stack(parts), self._factors)

    def logits(self, split: str) -> Tensor:
        return self.target.or_prior(self.summed_logits(split))

    def validate(self) -> dict[str, float]:
        ids = self.ids["validation"]
        if len(self.branches) > 1:
            self._factors[:] = weigh_inputs(self._held_out_logits(), self.target, ids)
        return self.target.validation_scores(self.logits("validation"), ids)
