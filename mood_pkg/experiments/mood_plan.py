"""The mood study's runs as jobs. Each is given what decides its result, and no more."""

from functools import cache
from typing import Any

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.digests import DigestCache
from mood_pkg.engine.plan import Job, Plan, Unkeyed, key_of
from mood_pkg.experiments import stages
from mood_pkg.experiments.delta_plan import DeltaPlanner
from mood_pkg.experiments.frame_passes import FramePasses
from mood_pkg.experiments.grid import run_name, teacher_of
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.experiments.store_plan import StorePlanner
from mood_pkg.models.registry import OBJECTIVES, backbone_of, learns_from_pixels

# On one core: what any step of resnet18 costs, and what a clip of the paper's size adds.
_STEP_SECONDS, _PAPER_CLIP_SECONDS = 0.02, 0.01
_PRETRAINED_FRAME_SECONDS = 0.1  # at 224 px, in each epoch


def probe_seconds(training_clips: int) -> float:
    """About how long a probe trains on one core."""
    return 1 + 0.002 * training_clips


class MoodPlanner:
    def __init__(self, study: MoodStudy, plan: Plan, digest_cache: DigestCache) -> None:
        self.study = study
        self.plan = plan
        self.config = study.config
        self.data = study.config.data
        self.corpus = study.survey.corpus
        self.stores = StorePlanner(study, plan)
        self.delta = DeltaPlanner(self.stores, digest_cache)
        self.train = cache(self._train)

    def is_synthetic(self, runs: list[Run]) -> bool:
        uses_siamese = any(run.needs_siamese for run in runs)
        return self.corpus.synthetic or (uses_siamese and self.delta.is_synthetic)

    def _seconds(self, run: Run) -> float:
        """About how long the run trains on one core."""
        clips, backbone = self.study.survey.clips_by_split(run)["train"], backbone_of(run.network)
        if not learns_from_pixels(run):
            return probe_seconds(clips)
        if backbone.pretrained:
            area = ((run.network.size or 224) / 224) ** 2
            return run.training.epochs * clips * run.clips.n * area * _PRETRAINED_FRAME_SECONDS
        size = (run.clips.n / 5) * (self.data.size / 64) ** 2 * (run.network.width / 64) ** 2
        epoch = clips * (_STEP_SECONDS / run.training.batch_size + _PAPER_CLIP_SECONDS * size)
        return run.training.epochs * epoch * backbone.cost

    def _stores_of(self, run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields of its `training.runs.Stores`, and the same as its key takes them."""
        encoders = self.stores.encoders(run)
        whole: dict[str, Any] = {}
        passes: dict[str, FramePasses] = {}
        if voice := encoders.get("voice"):
            whole["voice_features"] = self.stores.voice_features(voice, run.training.precision)
        if encoding := self.stores.encoding(run):
            passes["face_features"] = self.stores.face_features(encoding)
        if size := self.stores.crop_size(run):
            whole["published"], passes["crops"] = encoders["face"], self.stores.crops(size)
        return (
            whole | {name: x.jobs[run.clips] for name, x in passes.items()},
            whole | {name: x.keys for name, x in passes.items()},
        )

    def _train(self, run: Run) -> Job:
        teacher = teacher_of(run)
        learns_delta = run.needs_siamese and OBJECTIVES[run.model].learns_delta
        siamese_settings = self.study.siamese_recipe if run.needs_siamese else None
        label = None if self.corpus.label == "mood" else self.corpus.label
        stores, keyed_stores = self._stores_of(run)
        args: dict[str, Any] = {
            "run": run,
            "index_file": self.stores.index(run.clips, run.fold, run.delta == "gt"),
            "delta_file": self.delta.labels(run.clips, run.fold) if learns_delta else None,
            "teacher": self.train(teacher) if teacher else None,
            "stores": stores,
            "about": {
                "corpus": self.corpus.kind,
                "synthetic": self.is_synthetic([run]),
                "label": label,
            },
            "other_settings": Unkeyed({"data": self.data, "siamese": siamese_settings}),
        }
        stage = stages.DISTIL if teacher else stages.TRAIN
        key = key_of(stage, args | {"stores": keyed_stores or None})
        job = self.plan.add(stage, args, key=key, seconds=self._seconds(run))
        names = files.RECORD, files.PREDICTIONS, files.WEIGHTS, files.LOGITS
        return job.publish_as(run_name(run, self.config), *names)
