"""The jobs of the mood study. Each key covers what its job depends on, and nothing else."""

import os
import zlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.config.settings import Clips, Run, SiameseRecipe
from mood_pkg.corpora.tracks import Source, Track, is_synthetic
from mood_pkg.labels.index import expressions_key, labels_key, save_tracks
from mood_pkg.media.detector import model_hash
from mood_pkg.store import hdf5
from mood_pkg.study.grid import Table, clip_set, run_folder, teacher_of
from mood_pkg.study.setup import Setup
from mood_pkg.study.stages import WORK, Job, Plan, key_of

SIAMESE = Path("results/siamese")
_FOLDS = (
    "The folds are pooled. Each fold's validation subjects are tested in another, so the score of "
    "a setting that is marked best is a little optimistic."
)


def outputs(*jobs: Job | None) -> list[Path]:
    return [job.output for job in jobs if job]


def keys(*jobs: Job | None) -> list[str]:
    return [job.key for job in jobs if job]


def by_shard(tracks: list[Track], shards: int) -> dict[int, list[Track]]:
    """By name, so that a new video changes only its own shard."""
    members: dict[int, list[Track]] = {}
    for track in tracks:
        members.setdefault(zlib.crc32(track.name.encode()) % shards, []).append(track)
    return dict(sorted(members.items()))


def snapshot(tracks: list[Track], key: str) -> Path:
    """The labels as they are now, for jobs that start days later."""
    path = WORK / "labels" / f"{key}.h5"
    if not path.exists() or hdf5.is_damaged(path):
        save_tracks(path, tracks)
    return path


def framing_key(crops: list[Path]) -> tuple[bool, bool]:
    """Crops' framing is measured if a detector can be had, so naming one exports anew."""
    return bool(crops), bool(crops and os.environ.get("MOOD_FACE_MODEL"))


def plan_detector(plan: Plan) -> Job:
    return plan.add(
        "fetch_detector", key_of("fetch_detector", model_hash()), "work/weights/{key}.onnx", []
    )


class MoodPlanner:
    def __init__(self, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan, self.config, self.data = setup, plan, setup.config, setup.config.data
        self.corpus = setup.survey.corpus
        self.members = by_shard(setup.survey.tracks, self.data.shards)
        self.shards = {number: self.shard(number) for number in self.members}
        for name in ("labels", "index", "delta", "train"):  # each is asked for many times
            setattr(self, name, cache(getattr(self, name)))

    def sources(self, shard: int) -> list[Source]:
        return [track.source for track in self.members[shard] if track.source]

    def shard(self, number: int) -> Job:
        sources = self.sources(number)
        detector = plan_detector(self.plan) if any(x.kind == "video" for x in sources) else None
        pixels = [(source.name, source.fingerprint) for source in sources]
        return self.plan.add(
            "shard",
            key_of(
                "shard", pixels, self.data.size, detector and (detector.key, self.data.template)
            ),
            f"work/shards/{number}-{{key}}.h5",
            outputs(detector),
            sources=sources,
            size=self.data.size,
            template=self.data.template,
            face_model=detector and detector.output,
        )

    def rates(self, tracks: list[Track]) -> list[float | None]:
        return [track.fps if self.data.fps else None for track in tracks]

    def labels(self, fold: int | None) -> tuple[Path, str, str]:
        """The file of this fold's labels, the key of its moods and splits, and its expressions'."""
        tracks = self.setup.survey.folds[fold]
        shards = keys(*self.shards.values())
        moods = files.digest(labels_key(tracks), self.data.fps, self.rates(tracks), shards)
        expressions = expressions_key(tracks)
        return snapshot(tracks, files.digest(moods, expressions)), moods, expressions

    def index(self, clips: Clips, only_true_delta: bool, fold: int | None) -> Job:
        labels, moods, expressions = self.labels(fold)
        shards = outputs(*self.shards.values())
        return self.plan.add(
            "index",
            key_of("index", moods, clips, only_true_delta and expressions),
            f"work/index/{clips.name}-{{key}}.h5",
            shards,
            labels=labels,
            shards=shards,
            clips=clips,
            fps=self.data.fps,
            only_true_delta=only_true_delta,
        )

    @cached_property
    def faces(self) -> Job | None:
        if self.setup.faces is None:
            return None
        args = {
            "fingerprint": self.setup.faces_fingerprint,
            "size": SiameseRecipe.of(self.config.siamese).size,
            "template": self.data.template,
        }
        key = key_of("faces", args)
        return self.plan.add(
            "faces", key, "work/faces/{key}.h5", [], root=self.setup.faces.root, **args
        )

    @cached_property
    def siamese(self) -> tuple[Path, str, list[Path], dict[str, Any]]:
        """Its folder, its key, what to wait for, and its settings and source."""
        given = self.config.siamese
        if given.trained:
            record = files.read_json(given.trained / files.RECORD)
            key = files.digest(record["settings"], files.sha256(given.trained / files.WEIGHTS))
            return (
                given.trained,
                key,
                [],
                {name: record[name] for name in ("settings", "synthetic")},
            )
        assert self.faces and self.setup.faces
        recipe, fetch = SiameseRecipe.of(given), None
        if recipe.encoder not in ("emofan", "small"):
            key = key_of("fetch_encoder", recipe.encoder)
            fetch = self.plan.add(
                "fetch_encoder", key, "work/weights/{key}.safetensors", [], name=recipe.encoder
            )
        about = {
            "corpus": self.setup.faces.kind,
            "synthetic": is_synthetic([self.setup.faces.root]),
        }
        job = self.plan.add(
            "siamese",
            key_of(
                "siamese", self.faces.key, recipe, given.weights and files.sha256(given.weights)
            ),
            SIAMESE / files.RECORD,
            outputs(self.faces, fetch),
            recipe=recipe,
            faces=self.faces.output,
            published=fetch.output if fetch else given.weights,
            about=about,
        )
        return SIAMESE, job.key, [job.output], {"settings": recipe, "synthetic": about["synthetic"]}

    @cached_property
    def embeddings(self) -> dict[Clips, list[Path]]:
        """For each setting, a file a shard. Those that exist keep serving their settings."""
        folder, siamese_key, needs, _ = self.siamese
        wanted = dict.fromkeys(
            x.clips for x in self.setup.runs if x.delta in ("siamese", "shuffled")
        )
        chosen: dict[Clips, list[Path]] = {clips: [] for clips in wanted}
        for number, shard in self.shards.items():
            rates = self.rates(self.members[number])
            base = key_of("embed", shard.key, siamese_key, self.data.fps, rates)
            earlier = sorted((WORK / "embeddings" / base).glob("*.h5"))
            earlier = [path for path in earlier if not hdf5.is_damaged(path)]
            groups = [_settings_of(path) for path in earlier]
            missing = [clips for clips in wanted if not any(clips in group for group in groups)]
            for group in groups + [missing] * bool(missing):
                job = self.plan.add(
                    "embed",
                    files.digest(base, group),
                    f"work/embeddings/{base}/{{key}}.h5",
                    [shard.output, *needs],
                    shard=shard.output,
                    sources=self.sources(number),
                    rates=rates,
                    fps=self.data.fps,
                    template=self.data.template,
                    settings=group,
                    siamese=folder,
                    earlier=earlier if group is missing else [],
                )
                for clips in set(group) & set(wanted):
                    chosen[clips].append(job.output)
        return chosen

    def delta(self, clips: Clips, fold: int | None) -> Job:
        folder, siamese_key, needs, _ = self.siamese
        index = self.index(clips, False, fold)
        return self.plan.add(
            "delta",
            key_of("delta", index.key, key_of("embed", siamese_key)),
            f"work/delta/{clips.name}-{{key}}.h5",
            [index.output, *self.embeddings[clips], *needs],
            index_file=index.output,
            embeddings=self.embeddings[clips],
            siamese=folder,
        )

    def is_synthetic(self, runs: list[Run]) -> bool:
        taught = any(run.delta in ("siamese", "shuffled") for run in runs)
        return self.corpus.synthetic or (taught and self.siamese[3]["synthetic"])

    def train(self, run: Run) -> Job:
        index, taught = self.index(*clip_set(run), run.fold), run.delta in ("siamese", "shuffled")
        teacher = self.train(teacher_of(run)) if run.distillation else None
        delta = self.delta(run.clips, run.fold) if taught and not teacher else None
        settings = {"data": self.data, "siamese": self.siamese[3]["settings"] if taught else None}
        return self.plan.add(
            "train",
            key_of("train", run, keys(index, delta, teacher)),
            Path(run_folder(run, self.config)) / files.RECORD,
            outputs(index, delta, teacher),
            run=run,
            index_file=index.output,
            delta_file=delta and delta.output,
            teacher=teacher and teacher.output.parent,
            about={
                "corpus": self.corpus.kind,
                "synthetic": self.is_synthetic([run]),
                "settings": settings,
            },
        )

    def table(self, table: Table) -> Job:
        runs = [run for cell in table.cells for run in cell.runs]
        jobs = {run: self.train(run) for run in runs}
        args = {
            "title": table.title,
            "axes": table.axes,
            "cells": [
                {
                    "values": cell.values,
                    "label": cell.label,
                    "runs": [jobs[x].output.parent for x in cell.runs],
                }
                for cell in table.cells
            ],
            "synthetic": self.is_synthetic(runs),
            "caveats": self.corpus.caveats + [_FOLDS] * bool(self.data.folds),
        }
        key = key_of("table", args, keys(*jobs.values()))
        labels = self.labels(runs[0].fold)[0]
        needs = outputs(*jobs.values())
        return self.plan.add(
            "table", key, f"results/tables/{table.name}.json", needs, labels=labels, **args
        )

    def agreement(self) -> Job | None:
        """How well Δ agrees with Δ_GT on the base clips, where the study has both."""
        run = next(
            (x for x in self.setup.runs if x.delta == "siamese" and x.clips == self.config.clips),
            None,
        )
        if run is None:
            return None
        delta, index = self.delta(run.clips, run.fold), self.index(run.clips, False, run.fold)
        labels, _, expressions = self.labels(run.fold)
        return self.plan.add(
            "agreement",
            key_of("agreement", delta.key, expressions),
            "results/data/agreement.json",
            outputs(delta, index),
            labels=labels,
            index_file=index.output,
            delta_file=delta.output,
            synthetic=self.is_synthetic([run]),
        )

    def summary(self) -> Job:
        labels = self.labels(next(iter(self.setup.survey.folds)))[0]
        args = {
            "labels": labels,
            "shards": outputs(*self.shards.values()),
            "faces": self.faces and self.faces.output,
            "settings": self.setup.settings,
            "kind": self.corpus.kind,
            "synthetic": self.corpus.synthetic,
            "problems": [x.row() for x in self.corpus.problems],
            "tables_left_out": self.setup.left_out,
            "data": self.data,
        }
        needs = outputs(*self.shards.values(), self.faces)
        return self.plan.add(
            "summary", key_of("summary", args), "results/data/summary.json", needs, **args
        )

    def export(self) -> Job | None:
        """Not of Table II's runs, which are validated on other clips, nor of the control."""
        runs = [run for run in self.setup.runs if run.delta in ("none", "siamese")]
        if not runs:
            return None
        jobs, tracks = [self.train(run) for run in runs], self.setup.survey.tracks
        siamese = self.siamese[0] if any(run.delta == "siamese" for run in runs) else None
        rates = sorted(track.fps for track in tracks if track.fps)
        crops = all(x.kind == "crops" for number in self.shards for x in self.sources(number))
        args = {
            "runs": [job.output.parent for job in jobs],
            "siamese": siamese,
            "rates": [rates[0], rates[len(rates) // 2], rates[-1]] if rates else None,
            "synthetic": self.is_synthetic(runs),
            "template": self.data.template,
        }
        folders = [
            x.path for x in tracks if crops and not self.corpus.synthetic and x.split != "test"
        ]
        key = key_of("export_mood", args, keys(*jobs), framing_key(folders))
        return self.plan.add(
            "export_mood",
            key,
            "results/models/mood/model.json",
            outputs(*jobs),
            crops=folders,
            **args,
        )

    def add_all(self) -> None:
        data = outputs(self.summary(), self.agreement())
        if self.faces:
            data += self.siamese[2]
        for table in self.setup.tables:
            self.plan.targets[table.name] = [self.table(table).output, data[0]]
        self.plan.targets["mood"] = (
            [self.plan.targets[x.name][0] for x in self.setup.tables]
            + data
            + outputs(self.export())
        )
        self.plan.left_out |= self.setup.left_out


def _settings_of(embeddings: Path) -> list[Clips]:
    with hdf5.reading(embeddings) as file:
        return [Clips(*map(int, row)) for row in file.attrs["settings"]]
