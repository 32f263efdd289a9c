"""The jobs that turn the mood study's runs into its tables, headline and model."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.engine.plan import Job, Unkeyed
from mood_pkg.evaluation.headline import HEADLINE
from mood_pkg.evaluation.tables import CellRuns
from mood_pkg.experiments import stages
from mood_pkg.experiments.grid import Table, base_inputs, teacher_of
from mood_pkg.experiments.mood_plan import MoodPlanner
from mood_pkg.experiments.planning import by_published_name, publish_table, published_name
from mood_pkg.export.folders import CARD, MODEL
from mood_pkg.export.framing import Framing
from mood_pkg.models.registry import BASELINE

_REFIT_INPUTS = "run", "index_file", "delta_file", "stores"


class MoodResults:
    def __init__(self, planner: MoodPlanner) -> None:
        self.planner = planner
        self.stores = planner.stores
        self.delta = planner.delta
        self.plan = planner.plan
        self.study = planner.study
        self.config = planner.config
        self.data = planner.data
        self.corpus = planner.corpus

    def table(self, table: Table) -> Job:
        train = self.planner.train
        cells = [
            CellRuns(
                cell.values,
                cell.label,
                runs=tuple(published_name(train(run)) for run in cell.runs),
                control_for=cell.runs[0].model if cell.is_control else None,
            )
            for cell in table.cells
        ]
        args = {
            "name": table.name,
            "title": table.title,
            "axes": table.axes,
            "cells": cells,
            "runs": by_published_name([train(run) for run in table.runs]),
            "baseline": BASELINE,
            "labels": self.stores.labels(table.runs[0].fold, False),
            "synthetic": self.planner.is_synthetic(table.runs),
            "caveats": self.corpus.caveats,
        }
        return publish_table(self.plan.add(stages.TABLE, args), table.name)

    def agreement(self) -> Job | None:
        """How well Δ agrees with Δ_GT on the base clips, if a run uses their Δ."""
        runs = [x for x in self.study.runs if x.needs_siamese and x.clips == self.config.clips]
        if not runs:
            return None
        clips, fold = runs[0].clips, runs[0].fold
        args = {
            "labels": self.stores.labels(fold, True),
            "index_file": self.stores.index(clips, fold, False),
            "delta_file": self.delta.labels(clips, fold),
            "synthetic": self.planner.is_synthetic(runs),
        }
        return self.plan.add(stages.AGREEMENT, args).publish_as("data", "agreement.json")

    def summary(self) -> Job:
        problems = [problem.row() for problem in self.corpus.problems]
        problems += [("left out", f"table {x}", f"{y}.") for x, y in self.study.left_out.items()]
        args = {
            "labels": self.stores.labels(next(iter(self.study.survey.folds)), False),
            "shards": list(self.stores.shards.values()),
            "faces": self.delta.faces,
            "settings": self.study.settings,
            "corpus": self.corpus.kind,
            "classes": self.corpus.classes,
            "synthetic": self.corpus.synthetic,
            "problems": problems,
            "fps": self.data.fps,
            "columns": [track.columns for track in self.study.survey.tracks],
        }
        job = self.plan.add(stages.SUMMARY, args)
        return job.publish_as("data", "summary.json", "tracks.csv", "left_out.csv")

    @cached_property
    def candidates(self) -> dict[Run, list[Job]]:
        """What the headline and the model are chosen from: the runs of each, by its first.

        They are all tested on the same clips: the study's own, if a table has those. Left out are
        Table II's runs, the control, and runs that lack an input or are centred otherwise.
        """
        base = base_inputs(self.config), self.config.network.centre
        runs = [
            run
            for run in self.study.runs
            if run.delta in ("none", "siamese") and (run.inputs, run.network.centre) == base
        ]
        settings = [run.clips for run in runs] or [self.config.clips]
        clips = self.config.clips if self.config.clips in settings else settings[0]
        firsts: dict[Run, Run] = {}
        candidates: dict[Run, list[Job]] = {}
        for run in runs:
            if run.clips == clips:
                first = firsts.setdefault(replace(run, seed=0, fold=None), run)
                candidates.setdefault(first, []).append(self.planner.train(run))
        return candidates

    def headline(self) -> Job:
        is_rated = any(track.valence is not None for track in self.study.survey.tracks)
        args = {
            "candidates": list(self.candidates.values()),
            "labels": self.stores.labels(next(iter(self.study.survey.folds)), False),
            "unit": "clip" if is_rated else "recording",
            "synthetic": self.planner.is_synthetic(list(self.candidates)),
        }
        return self.plan.add(stages.HEADLINE, args).publish_as("", HEADLINE)

    def refit(self) -> Job:
        places = {run: place for place, run in enumerate(self.candidates)}
        candidates: list[dict[str, Any]] = []
        for first, jobs in self.candidates.items():
            inputs = {name: jobs[0].args[name] for name in _REFIT_INPUTS}
            teacher = teacher_of(first)
            # The runs' keys cover their inputs.
            unkeyed = {name: Unkeyed(value) for name, value in inputs.items()}
            candidates.append({"runs": jobs, "teacher": teacher and places[teacher], **unkeyed})
        job = self.plan.add(stages.REFIT, {"candidates": candidates})
        return job.publish_as("refit", files.RECORD, files.WEIGHTS)

    def export(self, headline: Job) -> Job:
        tracks = self.study.survey.tracks
        rates = sorted(track.fps for track in tracks if track.fps)
        crops = [track.source for track in tracks if track.source and track.split != "test"]
        if self.corpus.synthetic or any(x.source and x.source.kind == "video" for x in tracks):
            crops = []
        args = {
            "candidates": [by_published_name(jobs) for jobs in self.candidates.values()],
            "encoders": [self.stores.encoders(run) for run in self.candidates],
            "refitted": self.refit() if self.data.folds else None,
            "headline": headline,
            "siamese": self.delta.siamese,
            "siamese_encoder": self.delta.encoder,
            "detector": self.stores.detector,
            "rates": [rates[0], rates[len(rates) // 2], rates[-1]] if rates else None,
            "framing": Framing.of(self.data.template, crops),
        }
        job = self.plan.add(stages.EXPORT, args)
        return job.publish_as("models/mood", MODEL, CARD, files.WEIGHTS)

    def add_all(self) -> None:
        summary = self.summary()
        tables = {table.name: self.table(table) for table in self.study.tables}
        others = [summary, self.agreement(), self.delta.siamese]
        if self.candidates:
            others.append(headline := self.headline())
            if self.config.network.centre:
                self.plan.notices.append(
                    "No model is exported: with network.centre, it would need a person's other "
                    "recordings."
                )
            else:
                others.append(self.export(headline))
        self.plan.targets |= {name: [table, summary] for name, table in tables.items()}
        self.plan.targets["mood"] = [*tables.values(), *(x for x in others if isinstance(x, Job))]
        self.plan.left_out |= self.study.left_out
