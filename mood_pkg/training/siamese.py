"""Training the Siamese network on face images, or on a frozen encoder's features of them."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg import files
from mood_pkg.config.settings import SiameseRecipe
from mood_pkg.models.published import CONFIG, weights_digest
from mood_pkg.models.siamese import EMBEDDING, SiameseNet
from mood_pkg.store import hdf5
from mood_pkg.store.shards import staged
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.objectives import siamese_loss
from mood_pkg.training.records import finish

_PAIRS_PER_IMAGE = 16  # 2,048 pairs from a batch of 128
_WARM_SHARE, _DECAY_EVERY = 0.3, 10


class ByClass:
    """Draws places in `labels` so that every class is equally likely."""

    def __init__(self, labels: np.ndarray) -> None:
        self._order = np.argsort(labels, kind="stable")
        _, firsts, counts = np.unique(labels[self._order], return_index=True, return_counts=True)
        self._firsts, self._counts = firsts[counts > 1], counts[counts > 1]

    def images(self, count: int, rng: np.random.Generator) -> np.ndarray:
        kinds = rng.permutation(len(self._counts))[: count // 2]  # at least two of each
        kind = np.resize(kinds, count)
        return self._order[self._firsts[kind] + rng.integers(self._counts[kind])]

    def pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """2 × count: every second pair is two different images of one class."""
        kinds = len(self._counts)
        kind = rng.integers(kinds, size=count)
        other = np.where(np.arange(count) % 2, kind + rng.integers(1, kinds, count), kind) % kinds
        first = rng.integers(self._counts[kind])
        apart = rng.integers(other == kind, self._counts[other])
        second = (first + apart) % self._counts[other]
        return self._order[np.stack([self._firsts[kind] + first, self._firsts[other] + second])]


@torch.no_grad()
def embed(net: SiameseNet, images: np.ndarray, compute: Compute) -> Tensor:
    """Always in fp32: bf16's rounding can flip a label in a hundred."""
    return net(compute.send(images))


class SiameseTask:
    criterion: str | None = None  # the last epoch is kept, so the test images choose nothing
    fallback: str | None = None
    chance = 0.5

    def __init__(
        self,
        recipe: SiameseRecipe,
        inputs: np.ndarray,
        labels: np.ndarray,
        train: np.ndarray,
        compute: Compute,
        published: Path | None,
    ) -> None:
        self.recipe, self.inputs, self.labels, self.train = recipe, inputs, labels, train
        self.compute, self.epochs, self.batch_size = compute, recipe.epochs, recipe.batch_size
        self.steps = max(1, len(train) // recipe.batch_size)
        self.draw, self.balanced = ByClass(labels[train]), recipe.recipe == "balanced"
        torch.manual_seed(recipe.seed)
        features = inputs.shape[1] if recipe.frozen else None
        self.net = SiameseNet(recipe.encoder, recipe.size, recipe.dropout, published, features)
        self.expression = nn.Linear(EMBEDDING, labels.max() + 1)
        parts = {"siamese": self.net, "expression": self.expression}
        self.model: nn.Module = nn.ModuleDict(parts).to(compute.device)
        trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(trained, fused=True)

    def rate(self, step: int) -> float:
        peak = self.recipe.learning_rate
        if not self.balanced:
            return peak * 0.1 ** (step // self.steps // _DECAY_EVERY)
        # One cycle: half a cosine up from a twenty-fifth of the peak, and half a cosine down.
        done = step / (self.steps * self.epochs)
        if done < _WARM_SHARE:
            return peak * (0.52 - 0.48 * math.cos(math.pi * done / _WARM_SHARE))
        return peak * (1 + math.cos(math.pi * (done - _WARM_SHARE) / (1 - _WARM_SHARE))) / 2

    def batches(self, epoch: int, first_step: int) -> Iterator[list[Tensor]]:
        for step in range(first_step, self.steps):
            rng = np.random.default_rng([self.recipe.seed, epoch, step])
            if self.balanced:
                rows = self.train[self.draw.images(self.batch_size, rng)]
                pairs = ByClass(self.labels[rows]).pairs(_PAIRS_PER_IMAGE * len(rows), rng)
            else:
                rows = self.train[self.draw.pairs(self.batch_size // 2, rng).ravel()]
                pairs = np.arange(len(rows)).reshape(2, -1)
            yield [self.compute.send(x) for x in (self.inputs[rows], self.labels[rows], pairs)]

    def loss(self, batch: list[Tensor]) -> Tensor:
        images, labels, pairs = batch
        embeddings = self.net(images).float()
        # index_select's gradient adds in a fixed order on a CPU; plain indexing's does not.
        a, b = (embeddings.index_select(0, side) for side in pairs)
        similar = (labels[pairs[0]] == labels[pairs[1]]).long()
        logits, recipe = self.net.head(torch.cat([a, b], 1)), self.recipe
        loss = siamese_loss(a, b, logits, similar, recipe.margin, recipe.cross_entropy_weight)
        return (
            loss + F.cross_entropy(self.expression(embeddings), labels) if self.balanced else loss
        )

    def validate(self) -> dict[str, float]:
        return {}

    @torch.no_grad()
    def test(self, rows: np.ndarray) -> dict[str, float]:
        size, right, flips = self.batch_size, 0, 0
        parts = (rows[start : start + size] for start in range(0, len(rows), size))
        embeddings = torch.cat([embed(self.net, self.inputs[part], self.compute) for part in parts])
        labels, count = self.labels[rows], self.recipe.test_pairs
        pairs = ByClass(labels).pairs(count, np.random.default_rng(0))
        for part in np.array_split(pairs, math.ceil(count / 8192), axis=1):
            a, b = embeddings[self.compute.send(part.copy())]
            similar = self.net.head.similar(a, b).cpu().numpy()
            right += (similar == (labels[part[0]] == labels[part[1]])).sum()
            flips += int((self.net.head.both_orders(a, b) > 0.5).sum(0).eq(1).sum())
        return {"pair_accuracy": right / count, "order_flips": flips / count}


def train_siamese(
    session: Session,
    recipe: SiameseRecipe,
    faces: Path,
    published: Path | None,
    about: dict[str, Any],
) -> None:
    compute, faces = choose(session.device, recipe.precision), staged(faces, session.stage_dir)
    with hdf5.reading(faces) as file:
        inputs = hdf5.view(hdf5.map_file(faces), file["inputs"])
        labels, test = file["labels"][:], file["test"][:]
        classes = json.loads(file.attrs["classes"])
        left_out = json.loads(file.attrs["left_out"])
    task = SiameseTask(recipe, inputs, labels, np.flatnonzero(~test), compute, published)
    progress = fit(task, session)
    facts = {
        "model": "Siamese",
        **task.test(np.flatnonzero(test)),
        "settings": recipe,
        **about,
        "classes": classes,
        "images": {"train": (~test).sum(), "test": test.sum()},
        "left_out": left_out,
    }
    if published and published.is_dir():  # a fetched encoder, and no file of the user's
        facts["pretrained"] = files.read_json(published / files.ENCODER_RECORD)
        if recipe.frozen:
            facts["pretrained"]["digest"] = weights_digest(published)
        else:
            config = files.read_json(published / CONFIG)
            architecture = config["architecture"], config.get("model_args", {})
            facts["settings"] = replace(recipe, architecture=architecture)
    task.model = task.net  # the expression layer only helped it train
    finish(task, session, progress, facts)
