"""The jobs that make what the mood study's runs read: frames, clips, and encoders' features."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg.config.settings import Clips, Run
from mood_pkg.corpora.tracks import Source, Track
from mood_pkg.engine.plan import Job, Plan, Stage, Unkeyed
from mood_pkg.experiments import stages
from mood_pkg.experiments.frame_passes import FramePasses
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.experiments.planning import add_detector, add_encoder, by_shard, snapshot_labels
from mood_pkg.models.registry import INPUTS, backbone_of, is_frozen

# On one core, for each frame of a video: to encode the sampled faces, or the sound; to crop.
_FACE_SECONDS, _VOICE_SECONDS, _CROP_SECONDS = 0.01, 0.001, 0.002
_LABEL_SECONDS = 5e-5  # at most, to index a clip or to give it its Δ

Encoding = tuple[Job, int | None, str]  # a frozen encoder, its input's side, and its precision


class StorePlanner:
    def __init__(self, study: MoodStudy, plan: Plan) -> None:
        self.study = study
        self.plan = plan
        self.data = study.config.data
        self.members = by_shard(study.survey.tracks, self.data.shards)
        self.detector: Job | None = None
        self.shards = {number: self._shard(number) for number in self.members}
        # Each of these is asked for many times.
        self.labels = cache(self._labels)
        self.index = cache(self._index)
        self.encoder = cache(partial(add_encoder, plan))
        self.face_features = cache(self._face_features)
        self.voice_features = cache(self._voice_features)
        self.crops = cache(self._crops)

    def _sources(self, shard: int) -> list[Source]:
        return [track.source for track in self.members[shard] if track.source]

    def _shard(self, number: int) -> Job:
        sources = self._sources(number)
        args = {"sources": sources, "size": self.data.size}
        if any(source.kind == "video" for source in sources):
            self.detector = add_detector(self.plan)
            args |= {"template": self.data.template, "detector": self.detector}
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

    def labelling_seconds(self, clips: Clips) -> float:
        return _LABEL_SECONDS * int(self.study.survey.counts(clips).sum())

    def _index(self, clips: Clips, fold: int | None, only_true_delta: bool) -> Job:
        args = {
            "labels": self.labels(fold, only_true_delta),
            "shards": list(self.shards.values()),
            "classes": self.study.survey.corpus.classes,
            "clips": clips,
            "fps": self.data.fps,
            "only_true_delta": only_true_delta,
            "split_kind": self.study.survey.split.kind,
        }
        return self.plan.add(stages.INDEX, args, seconds=self.labelling_seconds(clips))

    def frame_passes(
        self, stage: Stage, encoder: dict[str, Any], runs: list[Run], seconds: float | None = None
    ) -> FramePasses:
        shards = [
            {
                "shard": job,
                "sources": self._sources(shard),
                "template": self.data.template,
                "fps": self.data.fps,
                "rates": [self._rate(track) for track in self.members[shard]],
            }
            for shard, job in self.shards.items()
        ]
        wanted = list(dict.fromkeys(run.clips for run in runs))
        return FramePasses(self.plan, stage, encoder, shards, wanted, seconds)

    def encoders(self, run: Run) -> dict[str, Job]:
        """For each of the run's inputs, its pretrained weights, if it has any."""
        found = {}
        if "face" in INPUTS[run.inputs] and (pretrained := backbone_of(run.network).pretrained):
            found["face"] = self.encoder(*pretrained, run.network.weights)
        if run.network.voice:
            found["voice"] = self.encoder("voice", run.network.voice)
        return found

    def _seconds_a_shard(self, seconds_a_frame: float) -> float:
        frames = sum(track.source_frames for track in self.study.survey.tracks)
        return seconds_a_frame * frames / len(self.shards)

    def encoding(self, run: Run) -> Encoding | None:
        """How the features of the run's faces are made, if its backbone is frozen."""
        encoder = self.encoders(run).get("face")
        if encoder is None or not is_frozen(run.network):
            return None
        return encoder, run.network.size, run.training.precision

    def delta_encoding(self) -> Encoding | None:
        """The same for the Siamese network. Where the two are equal, one pass serves both."""
        recipe = self.study.siamese_recipe
        if not recipe.frozen:
            return None
        precision = self.study.config.training.precision
        return self.encoder("face", recipe.encoder), recipe.size, precision

    def _face_features(self, encoding: Encoding) -> FramePasses:
        runs = [
            run
            for run in self.study.runs
            if self.encoding(run) == encoding
            or (run.needs_siamese and self.delta_encoding() == encoding)
        ]
        args = dict(zip(("encoder", "size", "precision"), encoding, strict=True))
        seconds = self._seconds_a_shard(_FACE_SECONDS)
        return self.frame_passes(stages.FACE_FEATURES, args, runs, seconds)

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

    def crop_size(self, run: Run) -> int | Job | None:
        """For a pretrained backbone that learns: its faces' side, or the weights that state it."""
        backbone = self.encoders(run).get("face")
        if backbone is None or is_frozen(run.network):
            return None
        return run.network.size or backbone

    def _crops(self, size: int | Job) -> FramePasses:
        runs = [run for run in self.study.runs if self.crop_size(run) == size]
        args = {"size": size, "backbone": None}
        if isinstance(size, Job):
            args = {"size": None, "backbone": size}
        return self.frame_passes(stages.CROPS, args, runs, self._seconds_a_shard(_CROP_SECONDS))
