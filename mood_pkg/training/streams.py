"""Training the face and sound CNNs, and reading their features off every frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from mood_pkg import files
from mood_pkg.config.settings import StreamCnn
from mood_pkg.errors import UserError
from mood_pkg.evaluation import scores
from mood_pkg.labels.rated import load_rated
from mood_pkg.models.streams import StreamNet
from mood_pkg.store import hdf5
from mood_pkg.store.recordings import StoredRecording, open_recordings
from mood_pkg.store.shards import staged
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.records import finish

STREAMS = "video", "sound"
_FEATURE_BATCH = 64
_SAMPLE = 4096  # frames that validate an epoch, or measure the sound's power


class StreamTask:
    criterion: str | None = "validation_ccc"  # a constant can have the lowest error, but scores 0
    chance = 0.0
    fallback: str | None = None

    def __init__(
        self,
        stream: str,
        settings: StreamCnn,
        stored: dict[str, StoredRecording],
        labels: Path,
        compute: Compute,
    ) -> None:
        self.stream = stream
        self.settings = settings
        self.compute = compute
        self.epochs = settings.epochs
        rated = load_rated(labels, {name: len(x.rows) for name, x in stored.items()})
        self.recordings = [stored[x.name] for x in rated]
        self.owner = np.concatenate([np.full(len(x.ratings), at) for at, x in enumerate(rated)])
        self.tick = np.concatenate([np.arange(len(x.ratings)) for x in rated])
        ratings = np.concatenate([x.ratings for x in rated])
        usable = np.isfinite(ratings)
        if stream == "video":
            usable &= np.concatenate([x.fresh for x in self.recordings])
        split = np.array([x.split for x in rated])[self.owner]
        self.train, validation = (
            np.flatnonzero(usable & (split == x)) for x in ("train", "validation")
        )
        if not len(self.train) or not len(validation) or not np.ptp(ratings[self.train]):
            raise UserError(
                "the training or validation subjects have no varying ratings beside a face."
            )
        self.validation = validation[:: 1 + len(validation) // _SAMPLE]
        mean, spread = ratings[self.train].mean(), ratings[self.train].std()
        self.targets = ((ratings - mean) / spread).astype(np.float32)
        self.batch_size = min(settings.batch_size, len(self.train))
        self.steps = len(self.train) // self.batch_size

        torch.manual_seed(settings.seed)
        net = StreamNet(stream, settings)
        if stream == "sound":
            sample = self._batch(self.train[:: 1 + len(self.train) // _SAMPLE])[0]
            net.gain.fill_(1 / max(1, sample.float().square().mean().sqrt().item()))
        self.model: nn.Module = net.to(compute.device)
        self.optimizer: torch.optim.Optimizer = torch.optim.SGD(
            net.parameters(), momentum=settings.momentum
        )
        # A wide layer's first steps can be large enough to kill every unit.
        self.optimizer.register_step_pre_hook(self._clip)

    def _clip(self, *_: object) -> None:
        nn.utils.clip_grad_norm_(self.model.parameters(), 1)

    def _batch(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        ids = np.sort(ids)
        parts = [
            self.recordings[owner].inputs(self.stream, self.tick[ids[self.owner[ids] == owner]])
            for owner in np.unique(self.owner[ids])
        ]
        return self.compute.send(np.concatenate(parts)), self.compute.send(self.targets[ids])

    def rate(self, step: int) -> float:
        return self.settings.learning_rate * 0.1 ** (
            step // self.steps // self.settings.decay_every
        )

    def batches(self, epoch: int, first_step: int) -> Iterator[tuple[Tensor, Tensor]]:
        order = np.random.default_rng([self.settings.seed, epoch]).permutation(self.train)
        return map(
            self._batch, order[: self.steps * self.batch_size].reshape(self.steps, -1)[first_step:]
        )

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return F.mse_loss(self.model(batch[0]), batch[1])

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        parts = np.array_split(self.validation, -(-len(self.validation) // self.batch_size))
        with self.compute.autocast():
            outputs = torch.cat([self.model(self._batch(ids)[0]) for ids in parts])
        targets, predicted = self.targets[self.validation], outputs.cpu().numpy()
        return {
            "validation_loss": float(np.mean((targets - predicted) ** 2)),
            "validation_ccc": float(scores.ccc(scores.moments(targets, predicted))),
        }


def train_stream(
    session: Session,
    stream: str,
    settings: StreamCnn,
    shards: list[Path],
    labels: Path,
    about: dict[str, Any],
) -> None:
    stored = open_recordings([staged(shard, session.stage_dir) for shard in shards])
    task = StreamTask(stream, settings, stored, labels, choose(session.device, settings.precision))
    finish(
        task, session, fit(task, session), {"model": f"{stream} CNN", "settings": settings, **about}
    )


def load_stream(weights: Path, stream: str, settings: StreamCnn) -> StreamNet:
    net = StreamNet(stream, settings)
    net.load_state_dict(load_file(weights))
    return net.eval().requires_grad_(False)


def write_features(
    out: Path, device: str, shard: Path, settings: StreamCnn, networks: list[Path]
) -> None:
    compute, recordings = choose(device, settings.precision), open_recordings([shard])
    nets = {
        stream: load_stream(folder / files.WEIGHTS, stream, settings).to(compute.device)
        for stream, folder in zip(STREAMS, networks, strict=True)
    }
    with hdf5.writing(out) as file, compute.autocast():
        for name, recording in recordings.items():
            group, ticks = hdf5.add_track(file, name), np.arange(len(recording.rows))
            for stream, net in nets.items():
                shape = len(ticks), 4 * settings.width
                features = group.create_dataset(stream, shape, np.float32)
                for start in range(0, len(ticks), _FEATURE_BATCH):
                    part = slice(start, start + _FEATURE_BATCH)
                    inputs = compute.send(recording.inputs(stream, ticks[part]))
                    features[part] = net.features(inputs).cpu().numpy()
