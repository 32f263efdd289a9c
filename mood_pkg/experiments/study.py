"""A whole study: either paper or both, and the report."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mood_pkg.config.load import load
from mood_pkg.config.schema import Config
from mood_pkg.corpora.contents import add_fingerprints
from mood_pkg.digests import DigestCache
from mood_pkg.engine import paths
from mood_pkg.engine.plan import Job, Plan, Unkeyed
from mood_pkg.engine.receipts import Inventory
from mood_pkg.errors import Problem, UserError, stop_on
from mood_pkg.experiments import stages
from mood_pkg.experiments.mood_plan import MoodPlanner
from mood_pkg.experiments.mood_results import MoodResults
from mood_pkg.experiments.mood_study import MoodStudy, read_mood_study
from mood_pkg.experiments.planning import by_published_name
from mood_pkg.experiments.status import training_record
from mood_pkg.experiments.upgrade import plan_upgrade
from mood_pkg.experiments.valence_plan import ValencePlanner
from mood_pkg.experiments.valence_study import ValenceStudy, read_valence_study
from mood_pkg.labels.split_file import Split
from mood_pkg.training.code import training_code


@dataclass(frozen=True)
class Study:
    mood: MoodStudy | None
    valence: ValenceStudy | None

    def problems(self) -> list[Problem]:
        found = self.mood.problems() if self.mood else []
        return found + self.valence.corpus.problems if self.valence else found


def read_study(config: Config, folder: Path) -> Study:
    mood, valence = config.data.corpus, config.valence.corpus
    if not mood and not valence:
        raise UserError(
            f"{folder / 'config.yaml'}: data.corpus is not set. Name a corpus or a manifest."
        )
    return Study(
        read_mood_study(config, mood, folder) if mood else None,
        read_valence_study(config, valence, folder) if valence else None,
    )


def _adopt_split(plan: Plan, split: Split, cache: DigestCache) -> None:
    """Identify its tracks by their content, and have a real run save any newcomers."""
    add_fingerprints(next(iter(split.folds.values())), cache)
    if split.unsaved:
        plan.chores.append(split.save)


def _add_report(plan: Plan, config: Config, siamese: Job | Path | None) -> Job:
    def jobs_of(*wanted: object) -> list[Job]:
        return [job for job in plan.jobs.values() if job.stage in wanted]

    tables = jobs_of(stages.TABLE, stages.VALENCE_TABLE)
    details = jobs_of(stages.TRAIN, stages.DISTIL, stages.STREAM, stages.FIT)
    args = {
        "tables": tables,
        "data": jobs_of(stages.SUMMARY, stages.AGREEMENT, stages.HEADLINE, stages.VALENCE_HEADLINE),
        "details": by_published_name(details),
        "siamese": siamese,
        "shards": jobs_of(stages.SHARD) if config.report.faces else [],
        "settings": config.model_dump(exclude={"resources"}),
        "costs": Unkeyed([(job.stage.name, job.address.folder) for job in plan.jobs.values()]),
    }
    return plan.add(stages.REPORT, args).publish_as("", "report.html")


def _protect_trained_siamese(plan: Plan, folder: Path | None) -> None:
    """A study may go on using the Siamese network that it has published itself."""
    if folder and folder.resolve().is_relative_to(paths.RESULTS.resolve()):
        plan.protected.append(folder.resolve().relative_to(paths.RESULTS.resolve()).as_posix())


def make_plan(overrides: Mapping[str, Any] | None = None) -> Plan:
    """Read and check the study in the current folder. This writes nothing but caches."""
    config = load(Path(), overrides)
    study = read_study(config, Path())
    stop_on(study.problems())
    plan, cache = Plan(config.resources.model_dump()), DigestCache(paths.DIGESTS)
    _protect_trained_siamese(plan, config.siamese.trained)
    if overrides:  # a trial must not take away what config.yaml itself reads
        with suppress(UserError):
            _protect_trained_siamese(plan, load(Path()).siamese.trained)
    siamese = None
    if study.mood:
        _adopt_split(plan, study.mood.survey.split, cache)
        planner = MoodPlanner(study.mood, plan, cache)
        MoodResults(planner).add_all()
        siamese = planner.delta.siamese
    if study.valence:
        _adopt_split(plan, study.valence.split, cache)
        ValencePlanner(config, study.valence, plan).add_all()
    cache.save()
    results = [*plan.targets.get("mood", ()), *plan.targets.get("valence", ())]
    plan.targets["all"] = [*results, _add_report(plan, config, siamese)]
    plan_upgrade(plan)
    return plan


def other_code_notice(inventory: Inventory) -> list[str]:
    """A line for the user, if finished trainings are by other code than is installed."""
    others = [
        job
        for job in inventory.plan.jobs.values()
        if job.stage.kind == "training"
        and inventory.current(job)
        and training_record(job).get("code") != [training_code()]
    ]
    if not others:
        return []
    rules = " ".join(dict.fromkeys(job.stage.name for job in others))
    return [
        f"Finished trainings by different code than is installed now ({training_code()}): "
        f"{len(others):,}. A mood table that mixes the two says so. To train them again, add "
        f"--forcerun {rules}."
    ]
