"""The moments at which a person's expression changes, by the study's Siamese network."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg.config.settings import CROP_SIZE
from mood_pkg.export.folders import SIAMESE
from mood_pkg.media.images import resize
from mood_pkg.models.face_encoder import FaceEncoder
from mood_pkg.models.siamese import SiameseNet
from mood_pkg.predict.classifier import Seen, encode_again
from mood_pkg.store.ingest import Spool
from mood_pkg.training.delta import label_pairs
from mood_pkg.training.device import Compute
from mood_pkg.training.encode import encode_faces
from mood_pkg.training.frame_pass import in_batches
from mood_pkg.training.siamese import embed

_LONGEST_GAP = 2.5  # seconds between two samples that are still compared


class ChangeFinder:
    def __init__(self, folder: Path, about: dict[str, Any], compute: Compute) -> None:
        self.compute = compute
        self.net = SiameseNet.from_weights(folder / SIAMESE, about["siamese"])
        self.net.encoder.to(compute.device)
        self.size, self.frozen = about["siamese"]["size"], None
        if subfolder := about.get("siamese_encoder"):
            self.frozen = FaceEncoder(folder / subfolder, self.size, about["depths"]).to(
                compute.device
            )
            self.size = self.frozen.size

    def _embed(self, faces: np.ndarray) -> np.ndarray:
        inputs = encode_faces(self.frozen, self.compute, faces) if self.frozen else faces
        return embed(self.net, inputs, self.compute).cpu().numpy()

    def _embeddings(self, seen: Seen, samples: Spool) -> Callable[[np.ndarray], np.ndarray]:
        """A function from the rows of `samples` to their embeddings."""
        if self.size > CROP_SIZE:  # the spool's crops are too small
            rows = np.arange(len(samples.frames))
            return encode_again(seen, samples, rows, self.size, self._embed, self.compute)

        def shrunk(rows: np.ndarray) -> np.ndarray:
            faces = (resize(samples.read(row), self.size) for row in rows)
            return np.concatenate([self._embed(x) for x in in_batches(faces, self.compute)])

        return shrunk

    def find(self, seen: Seen, samples: Spool, people: list[np.ndarray]) -> list[np.ndarray]:
        """For each person's rows of `samples`, the times at which one differs from the last."""
        embeddings, found = self._embeddings(seen, samples), []
        for rows in people:
            times = np.asarray(seen.spool.times)[np.asarray(samples.frames)[rows]]
            later = np.flatnonzero(np.diff(times) < _LONGEST_GAP) + 1
            if len(later):
                pairs = np.column_stack([later - 1, later])
                later = later[~label_pairs(self.net.head, embeddings(rows), pairs)]
            found.append(times[later])
        return found
