"""The jobs from face images to each clip's Δ."""

from functools import cache, cached_property
from pathlib import Path

from mood_pkg import files
from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import is_synthetic
from mood_pkg.digests import DigestCache
from mood_pkg.engine.plan import Job, Unkeyed, key_of
from mood_pkg.experiments import stages
from mood_pkg.experiments.frame_passes import FramePasses
from mood_pkg.experiments.planning import snapshot_files
from mood_pkg.experiments.store_plan import StorePlanner


class DeltaPlanner:
    def __init__(self, stores: StorePlanner, digest_cache: DigestCache) -> None:
        self.stores = stores
        self.digest_cache = digest_cache
        self.plan = stores.plan
        self.study = stores.study
        self.given = self.study.config.siamese
        self.labels = cache(self._labels)

    @cached_property
    def encoder(self) -> Job | None:
        """The frozen encoder whose features the Siamese network learns from, if it does."""
        encoding = self.stores.delta_encoding() if self.study.needs_siamese else None
        return encoding[0] if encoding else None

    @cached_property
    def faces(self) -> Job | None:
        if self.study.faces is None:
            return None
        corpus, stamp = self.study.faces.corpus, self.study.faces.stamp
        args = {
            "root": Unkeyed(corpus.root),
            "stamp": Unkeyed(stamp),
            "fingerprint": self.digest_cache.lookup(corpus.root, stamp, corpus.fingerprint),
            "size": self.study.siamese_recipe.size,
            "template": self.study.config.data.template,
        }
        if self.encoder:
            args |= {"encoder": self.encoder, "precision": self.study.config.training.precision}
        return self.plan.add(stages.IMAGE_FEATURES if self.encoder else stages.FACES, args)

    @cached_property
    def is_synthetic(self) -> bool:
        if self.given.trained:
            return bool(files.read_json(self.given.trained / files.RECORD)["synthetic"])
        assert self.given.images
        return is_synthetic([self.given.images])

    @cached_property
    def siamese(self) -> Job | Path | None:
        """The job that trains it, or the folder of a trained one; None if no run needs it."""
        given = self.given
        if not self.study.needs_siamese:
            return None
        if given.trained:
            folder = given.trained
            return snapshot_files(self.plan, folder / files.RECORD, folder / files.WEIGHTS)
        assert self.study.faces
        recipe = self.study.siamese_recipe
        published: Job | Path | None = None
        if given.weights:
            published = snapshot_files(self.plan, given.weights) / given.weights.name
        elif recipe.encoder != "small":
            published = self.stores.encoder("face", recipe.encoder)
        about = {"corpus": self.study.faces.corpus.kind, "synthetic": self.is_synthetic}
        args = {"recipe": recipe, "faces": self.faces, "published": published, "about": about}
        return self.plan.add(stages.SIAMESE, args).publish_as(
            "siamese", files.RECORD, files.WEIGHTS
        )

    @cached_property
    def _vectors(self) -> FramePasses:
        """Of the clips' ends: the frozen encoder's features, or the network's own embeddings."""
        if encoding := self.stores.delta_encoding():
            return self.stores.face_features(encoding)
        runs = [run for run in self.study.runs if run.needs_siamese]
        return self.stores.frame_passes(stages.EMBED, {"siamese": self.siamese}, runs)

    def _labels(self, clips: Clips, fold: int | None) -> Job:
        index = self.stores.index(clips, fold, False)
        args = {"index_file": index, "siamese": self.siamese, "encoder": self.encoder}
        key = key_of(stages.DELTA, args | {"embeddings": self._vectors.keys})
        inputs = args | {"embeddings": self._vectors.jobs[clips]}
        seconds = self.stores.labelling_seconds(clips)
        return self.plan.add(stages.DELTA, inputs, key=key, seconds=seconds)
