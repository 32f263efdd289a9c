"""A whole study: either paper or both, and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mood_pkg.config.load import load
from mood_pkg.config.settings import Config
from mood_pkg.corpora.tracks import Corpus, Track
from mood_pkg.errors import Problem, UserError, stop_on
from mood_pkg.study.plan import MoodPlanner
from mood_pkg.study.setup import Setup, set_up
from mood_pkg.study.stages import Plan, key_of
from mood_pkg.study.valence_plan import ValencePlanner, survey_recordings


@dataclass(frozen=True)
class Study:
    mood: Setup | None
    valence: tuple[Corpus, list[Track]] | None

    def problems(self) -> list[Problem]:
        return (self.mood.problems() if self.mood else []) + (
            self.valence[0].problems if self.valence else []
        )


def read_study(config: Config, folder: Path) -> Study:
    mood, valence = config.data.corpus, config.valence.corpus
    if not mood and not valence:
        raise UserError(
            f"{folder / 'config.yaml'}: data.corpus is not set. Name a corpus or a manifest."
        )
    return Study(
        set_up(config, mood, folder) if mood else None,
        survey_recordings(valence, config) if valence else None,
    )


def make_plan(overrides: Mapping[str, Any]) -> Plan:
    """Read and check the study in the current folder."""
    config = load(Path(), overrides)
    plan = Plan(
        config.resources, [config.siamese.trained.resolve()] if config.siamese.trained else []
    )
    study = read_study(config, Path())
    stop_on(study.problems())
    if study.mood:
        MoodPlanner(study.mood, plan).add_all()
    if study.valence:
        ValencePlanner(config, *study.valence, plan).add_all()
    results = [*plan.targets.get("mood", ()), *plan.targets.get("valence", ())]
    shown = [path for path in results if path.parts[1] in ("tables", "data")]
    shards = (
        [job.output for job in plan.jobs.values() if job.stage == "shard"]
        if config.report.faces
        else []
    )
    args = {
        "records": shown,
        "settings": {name: value for name, value in vars(config).items() if name != "resources"},
        "shards": shards,
    }
    key = key_of("report", args, [plan.jobs[path].key for path in shown])
    plan.targets["all"] = [
        *results,
        plan.add("report", key, "results/report.json", shown + shards, **args).output,
    ]
    return plan
