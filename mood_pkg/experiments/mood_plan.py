"""The jobs of the mood study. Each is given what decides its result, and nothing else."""

from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Clips, Run
from mood_pkg.corpora.tracks import Source, Track, is_synthetic
from mood_pkg.digests import DigestCache, digest
from mood_pkg.engine.plan import Job, Plan, Unkeyed, key_of
from mood_pkg.engine.receipts import Inventory
from mood_pkg.evaluation.tables import CellRuns
from mood_pkg.experiments import stages
from mood_pkg.experiments.grid import Table, run_name, teacher_of
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.experiments.planning import (
    add_detector,
    by_published_name,
    by_shard,
    publish_table,
    published_name,
    snapshot_files,
    snapshot_labels,
)
from mood_pkg.export.folders import CARD, MODEL
from mood_pkg.export.framing import Framing
from mood_pkg.models.registry import BASELINE, OBJECTIVES, backbones
from mood_pkg.store import hdf5

_FOLDS = (
    "The folds are pooled. Each fold's validation subjects are tested in another, so the score of "
    "a setting that is marked best is a little optimistic."
)
# On one core: what any step of resnet18 costs, and what a clip of the paper's size adds.
_STEP_SECONDS, _PAPER_CLIP_SECONDS = 0.02, 0.01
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
            published = self.plan.add(stages.FETCH_ENCODER, {"name": recipe.encoder})
        about = {
            "corpus": self.study.faces.corpus.kind,
            "synthetic": self.siamese_facts["synthetic"],
        }
        args = {"recipe": recipe, "faces": self.faces, "published": published, "about": about}
        return self.plan.add(stages.SIAMESE, args).publish_as(
            "siamese", files.RECORD, files.WEIGHTS
        )

    def _embed_args(self, shard: int) -> dict[str, Any]:
        """All that decides the vector of any frame of a shard."""
        return {
            "shard": self.shards[shard],
            "sources": self._sources(shard),
            "siamese": self.siamese,
            "template": self.data.template,
            "fps": self.data.fps,
            "rates": [self._rate(track) for track in self.members[shard]],
        }

    @cached_property
    def _encoding_keys(self) -> dict[int, str]:
        return {shard: key_of(stages.EMBED, self._embed_args(shard)) for shard in self.shards}

    def _embed(self, shard: int, settings: list[Clips], earlier: list[Job]) -> Job:
        args = self._embed_args(shard) | {"settings": settings, "earlier": earlier}
        key = f"{self._encoding_keys[shard]}-{digest(settings)[:8]}"
        return self.plan.add(stages.EMBED, args, key=key)

    @cached_property
    def embeddings(self) -> dict[Clips, list[Job]]:
        """For each setting of clips, a job a shard that embeds the clips' ends.

        Stored embeddings go on serving their settings, and a new job copies what it can from them.
        """
        wanted = list(dict.fromkeys(run.clips for run in self.study.runs if run.needs_siamese))
        serving: dict[Clips, list[Job]] = {clips: [] for clips in wanted}
        inventory = Inventory(self.plan)
        for shard, encoding in self._encoding_keys.items():
            missing, earlier = wanted, []
            for address in stages.EMBED.addresses(f"{encoding}-*"):
                if inventory.whole(address):
                    settings = _embedded_settings(address.folder / stages.EMBED.file)
                    earlier.append(self._embed(shard, settings, []))
                    for clips in set(missing) & set(settings):
                        serving[clips].append(earlier[-1])
                    missing = [clips for clips in missing if clips not in settings]
            for clips in missing:
                serving[clips].append(self._embed(shard, missing, earlier))
        inventory.cache.save()
        return serving

    def _delta(self, clips: Clips, fold: int | None) -> Job:
        args = {"index_file": self.index(clips, fold, False), "siamese": self.siamese}
        # Which jobs embedded the frames does not matter, or a longer sweep would change all keys.
        key = key_of(stages.DELTA, args | {"encodings": list(self._encoding_keys.values())})
        inputs = args | {"embeddings": self.embeddings[clips]}
        return self.plan.add(stages.DELTA, inputs, key=key, seconds=self._labelling_seconds(clips))

    def _is_synthetic(self, runs: list[Run]) -> bool:
        uses_siamese = any(run.needs_siamese for run in runs)
        return self.corpus.synthetic or (uses_siamese and self.siamese_facts["synthetic"])

    def _seconds(self, run: Run) -> float:
        """About how long the run trains on one core."""
        clips = self.study.survey.clips_by_split(run)["train"]
        size = (run.clips.n / 5) * (self.data.size / 64) ** 2 * (run.network.width / 64) ** 2
        epoch = clips * (_STEP_SECONDS / run.training.batch_size + _PAPER_CLIP_SECONDS * size)
        return run.training.epochs * epoch * backbones()[run.network.backbone].cost

    def _train(self, run: Run) -> Job:
        teacher = teacher_of(run)
        learns_delta = run.needs_siamese and OBJECTIVES[run.model].learns_delta
        siamese_settings = self.siamese_facts["settings"] if run.needs_siamese else None
        args = {
            "run": run,
            "index_file": self.index(run.clips, run.fold, run.delta == "gt"),
            "delta_file": self.delta(run.clips, run.fold) if learns_delta else None,
            "teacher": self.train(teacher) if teacher else None,
            "about": {"corpus": self.corpus.kind, "synthetic": self._is_synthetic([run])},
            "other_settings": Unkeyed({"data": self.data, "siamese": siamese_settings}),
        }
        stage = stages.DISTIL if teacher else stages.TRAIN
        job = self.plan.add(stage, args, seconds=self._seconds(run))
        names = files.RECORD, files.PREDICTIONS, files.WEIGHTS, files.LOGITS
        return job.publish_as(run_name(run, self.config), *names)

    def table(self, table: Table) -> Job:
        cells = [
            CellRuns(
                cell.values,
                cell.label,
                runs=tuple(published_name(self.train(run)) for run in cell.runs),
                control_for=cell.runs[0].model if cell.is_control else None,
            )
            for cell in table.cells
        ]
        args = {
            "name": table.name,
            "title": table.title,
            "axes": table.axes,
            "cells": cells,
            "runs": by_published_name([self.train(run) for run in table.runs]),
            "baseline": BASELINE,
            "labels": self.labels(table.runs[0].fold, False),
            "synthetic": self._is_synthetic(table.runs),
            "caveats": [*self.corpus.caveats, _FOLDS] if self.data.folds else self.corpus.caveats,
        }
        return publish_table(self.plan.add(stages.TABLE, args), table.name)

    def agreement(self) -> Job | None:
        """How well Δ agrees with Δ_GT on the base clips, if a run uses their Δ."""
        runs = [x for x in self.study.runs if x.needs_siamese and x.clips == self.config.clips]
        if not runs:
            return None
        clips, fold = runs[0].clips, runs[0].fold
        args = {
            "labels": self.labels(fold, True),
            "index_file": self.index(clips, fold, False),
            "delta_file": self.delta(clips, fold),
            "synthetic": self._is_synthetic(runs),
        }
        return self.plan.add(stages.AGREEMENT, args).publish_as("data", "agreement.json")

    def summary(self) -> Job:
        problems = [problem.row() for problem in self.corpus.problems]
        problems += [("left out", f"table {x}", f"{y}.") for x, y in self.study.left_out.items()]
        args = {
            "labels": self.labels(next(iter(self.study.survey.folds)), False),
            "shards": list(self.shards.values()),
            "faces": self.faces,
            "settings": self.study.settings,
            "corpus": self.corpus.kind,
            "classes": self.corpus.classes,
            "synthetic": self.corpus.synthetic,
            "problems": problems,
            "fps": self.data.fps,
        }
        job = self.plan.add(stages.SUMMARY, args)
        return job.publish_as("data", "summary.json", "tracks.csv", "left_out.csv")

    def export(self) -> Job | None:
        """Not of Table II's runs, which are validated on other clips, nor of the control."""
        runs = [run for run in self.study.runs if run.delta in ("none", "siamese")]
        if not runs:
            return None
        tracks = self.study.survey.tracks
        rates = sorted(track.fps for track in tracks if track.fps)
        crops = [track.source for track in tracks if track.source and track.split != "test"]
        if self.corpus.synthetic or any(x.source and x.source.kind == "video" for x in tracks):
            crops = []
        args = {
            "runs": by_published_name([self.train(run) for run in runs]),
            "siamese": self.siamese,
            "rates": [rates[0], rates[len(rates) // 2], rates[-1]] if rates else None,
            "framing": Framing.of(self.data.template, crops),
            "synthetic": self._is_synthetic(runs),
        }
        return self.plan.add(stages.EXPORT, args).publish_as(
            "models/mood", MODEL, CARD, files.WEIGHTS
        )

    def add_all(self) -> None:
        summary = self.summary()
        tables = {table.name: self.table(table) for table in self.study.tables}
        others = summary, self.agreement(), self.siamese, self.export()
        self.plan.targets |= {name: [table, summary] for name, table in tables.items()}
        self.plan.targets["mood"] = [*tables.values(), *(x for x in others if isinstance(x, Job))]
        self.plan.left_out |= self.study.left_out


def _embedded_settings(path: Path) -> list[Clips]:
    with hdf5.reading(path) as file:
        return [Clips(*map(int, row)) for row in file.attrs["settings"]]
