"""The mood study's jobs, up to its runs. Each is given what decides its result, and no more."""

from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Clips, Run
from mood_pkg.corpora.tracks import Source, Track, is_synthetic
from mood_pkg.digests import DigestCache
from mood_pkg.engine.plan import Job, Plan, Stage, Unkeyed, key_of
from mood_pkg.experiments import stages
from mood_pkg.experiments.frame_passes import FramePasses
from mood_pkg.experiments.grid import run_name, teacher_of
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.experiments.planning import (
    add_detector,
    add_encoder,
    by_shard,
    snapshot_files,
    snapshot_labels,
)
from mood_pkg.models.registry import INPUTS, OBJECTIVES, backbones, is_frozen

# On one core: what any step of resnet18 costs, and what a clip of the paper's size adds.
_STEP_SECONDS, _PAPER_CLIP_SECONDS = 0.02, 0.01
# For each frame of a video, to encode the sampled faces or the sound; and for a probe's clip.
_FACE_SECONDS, _VOICE_SECONDS, _PROBE_SECONDS = 0.01, 0.001, 0.002
_LABEL_SECONDS = 5e-5  # at most, to index a clip or to give it its Δ


class MoodPlanner:
    def __init__(self, study: MoodStudy, plan: Plan, digest_cache: DigestCache) -> None:
        self.study = study
        self.plan = plan
        self.digest_cache = digest_cache
        self.config = study.config
        self.data = study.config.data
        self.corpus = study.survey.corpus
        self.members = by_shard(study.survey.tracks, self.data.shards)
        self.shards = {number: self._shard(number) for number in self.members}
        # Each of these is asked for many times.
        self.labels = cache(self._labels)
        self.index = cache(self._index)
        self.delta = cache(self._delta)
        self.train = cache(self._train)
        self.encoder = cache(partial(add_encoder, plan))
        self.face_features = cache(self._face_features)
        self.voice_features = cache(self._voice_features)

    def _sources(self, shard: int) -> list[Source]:
        return [track.source for track in self.members[shard] if track.source]

    def _shard(self, number: int) -> Job:
        sources = self._sources(number)
        args = {"sources": sources, "size": self.data.size}
        if any(source.kind == "video" for source in sources):
            args |= {"template": self.data.template, "detector": add_detector(self.plan)}
        else:  # ready-made crops are used as they are
            args |= {"template": Unkeyed(self.data.template), "detector": None}
        return self.plan.add(stages.SHARD, args)

    def _rate(self, track: Track) -> float | None:
        """A track's rate decides its clips only when they are resampled."""
        return track.fps if self.data.fps else None

    def _labels(self, fold: int | None, with_expressions: bool) -> Path:
        """Of the ratings it holds only which are valid, so that other edits rerun nothing."""
        tracks = [
            replace(
                track,
                valence=None
                if track.valence is None
                else np.where(np.isnan(track.valence), np.nan, 0),
                expressions=track.expressions if with_expressions else None,
                fps=self._rate(track),
            )
            for track in self.study.survey.folds[fold]
        ]
        return snapshot_labels(self.plan, tracks)

    def _labelling_seconds(self, clips: Clips) -> float:
        return _LABEL_SECONDS * int(self.study.survey.counts(clips).sum())

    def _index(self, clips: Clips, fold: int | None, only_true_delta: bool) -> Job:
        args = {
            "labels": self.labels(fold, only_true_delta),
            "shards": list(self.shards.values()),
            "classes": self.corpus.classes,
            "clips": clips,
            "fps": self.data.fps,
            "only_true_delta": only_true_delta,
        }
        return self.plan.add(stages.INDEX, args, seconds=self._labelling_seconds(clips))

    @cached_property
    def faces(self) -> Job | None:
        if self.study.faces is None:
            return None
        corpus, stamp = self.study.faces.corpus, self.study.faces.stamp
        args = {
            "root": Unkeyed(corpus.root),
            "stamp": Unkeyed(stamp),
            "fingerprint": self.digest_cache.lookup(corpus.root, stamp, corpus.fingerprint),
            "size": self.config.siamese.decided().size,
            "template": self.data.template,
        }
        return self.plan.add(stages.FACES, args)

    @cached_property
    def siamese_facts(self) -> dict[str, Any]:
        """Its `settings`, and whether it is `synthetic`, as its record has them."""
        given = self.config.siamese
        if given.trained:
            return dict(files.read_json(given.trained / files.RECORD))
        assert given.images
        return {"settings": given.decided(), "synthetic": is_synthetic([given.images])}

    @cached_property
    def siamese(self) -> Job | Path | None:
        """The job that trains it, or the folder of a trained one; None if no run needs it."""
        given = self.config.siamese
        if not any(run.needs_siamese for run in self.study.runs):
            return None
        if given.trained:
            folder = given.trained
            return snapshot_files(self.plan, folder / files.RECORD, folder / files.WEIGHTS)
        assert self.study.faces
        recipe = given.decided()
        published: Job | Path | None = None
        if given.weights:
            published = snapshot_files(self.plan, given.weights) / given.weights.name
        elif recipe.encoder != "small":
            published = self.encoder("face", recipe.encoder)
        about = {
            "corpus": self.study.faces.corpus.kind,
            "synthetic": self.siamese_facts["synthetic"],
        }
        args = {"recipe": recipe, "faces": self.faces, "published": published, "about": about}
        return self.plan.add(stages.SIAMESE, args).publish_as(
            "siamese", files.RECORD, files.WEIGHTS
        )

    def _frame_passes(
        self, stage: Stage, encoder: dict[str, Any], runs: list[Run], seconds: float | None = None
    ) -> FramePasses:
        shards = [
            {
                "shard": job,
                "sources": self._sources(shard),
                "template": self.data.template,
                "fps": self.data.fps,
                "rates": [self._rate(track) for track in self.members[shard]],
                **encoder,
            }
            for shard, job in self.shards.items()
        ]
        wanted = list(dict.fromkeys(run.clips for run in runs))
        return FramePasses(self.plan, stage, shards, wanted, seconds)

    @cached_property
    def embeddings(self) -> FramePasses:
        """The Siamese encoder's vectors of the clips' ends."""
        runs = [run for run in self.study.runs if run.needs_siamese]
        return self._frame_passes(stages.EMBED, {"siamese": self.siamese}, runs)

    def _delta(self, clips: Clips, fold: int | None) -> Job:
        args = {"index_file": self.index(clips, fold, False), "siamese": self.siamese}
        key = key_of(stages.DELTA, args | {"embeddings": self.embeddings.keys})
        inputs = args | {"embeddings": self.embeddings.jobs[clips]}
        return self.plan.add(stages.DELTA, inputs, key=key, seconds=self._labelling_seconds(clips))

    def encoders(self, run: Run) -> dict[str, Job]:
        """The pretrained encoder of each of the run's inputs; none if it learns from pixels."""
        if not is_frozen(run.network):
            return {}
        names = {"face": run.network.backbone, "voice": str(run.network.voice)}
        return {kind: self.encoder(kind, names[kind]) for kind in INPUTS[run.inputs]}

    def _seconds_a_shard(self, seconds_a_frame: float) -> float:
        frames = sum(track.source_frames for track in self.study.survey.tracks)
        return seconds_a_frame * frames / len(self.shards)

    def _face_features(self, encoder: Job, size: int | None, precision: str) -> FramePasses:
        runs = [
            run
            for run in self.study.runs
            if self.encoders(run).get("face") is encoder
            and (run.network.size, run.training.precision) == (size, precision)
        ]
        args = {"encoder": encoder, "size": size, "precision": precision}
        seconds = self._seconds_a_shard(_FACE_SECONDS)
        return self._frame_passes(stages.FACE_FEATURES, args, runs, seconds)

    def _voice_features(self, encoder: Job, precision: str) -> list[Job]:
        args, seconds = (
            {"encoder": encoder, "precision": precision},
            self._seconds_a_shard(_VOICE_SECONDS),
        )
        return [
            self.plan.add(
                stages.VOICE_FEATURES, args | {"sources": self._sources(x)}, seconds=seconds
            )
            for x in self.shards
        ]

    def is_synthetic(self, runs: list[Run]) -> bool:
        uses_siamese = any(run.needs_siamese for run in runs)
        return self.corpus.synthetic or (uses_siamese and self.siamese_facts["synthetic"])

    def _seconds(self, run: Run) -> float:
        """About how long the run trains on one core."""
        clips = self.study.survey.clips_by_split(run)["train"]
        if is_frozen(run.network):
            return 1 + _PROBE_SECONDS * clips
        size = (run.clips.n / 5) * (self.data.size / 64) ** 2 * (run.network.width / 64) ** 2
        epoch = clips * (_STEP_SECONDS / run.training.batch_size + _PAPER_CLIP_SECONDS * size)
        return run.training.epochs * epoch * backbones()[run.network.backbone].cost

    def _train(self, run: Run) -> Job:
        teacher = teacher_of(run)
        learns_delta = run.needs_siamese and OBJECTIVES[run.model].learns_delta
        siamese_settings = self.siamese_facts["settings"] if run.needs_siamese else None
        args: dict[str, Any] = {
            "run": run,
            "index_file": self.index(run.clips, run.fold, run.delta == "gt"),
            "delta_file": self.delta(run.clips, run.fold) if learns_delta else None,
            "teacher": self.train(teacher) if teacher else None,
            "face_features": None,
            "voice_features": None,
            "about": {"corpus": self.corpus.kind, "synthetic": self.is_synthetic([run])},
            "other_settings": Unkeyed({"data": self.data, "siamese": siamese_settings}),
        }
        stage = stages.DISTIL if teacher else stages.TRAIN
        encoders, precision, face_keys = self.encoders(run), run.training.precision, None
        if "voice" in encoders:
            args["voice_features"] = self.voice_features(encoders["voice"], precision)
        if "face" in encoders:
            passes = self.face_features(encoders["face"], run.network.size, precision)
            args["face_features"], face_keys = passes.jobs[run.clips], passes.keys
        key = key_of(stage, args | {"face_features": face_keys})
        job = self.plan.add(stage, args, key=key, seconds=self._seconds(run))
        names = files.RECORD, files.PREDICTIONS, files.WEIGHTS, files.LOGITS
        return job.publish_as(run_name(run, self.config), *names)
