"""What the Snakefile calls. Cluster jobs import this too, so planning is imported late."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.engine import paths
from mood_pkg.engine.driver import Driver, Schedule
from mood_pkg.engine.gpus import local_gpus
from mood_pkg.engine.plan import Job, require_started_plan
from mood_pkg.errors import UserError, exit_on_mistake

TARGETS = (
    "mood", "valence",
    "models", "delta_gt", "frames", "length", "backbone", "distillation", "controls", "inputs",
)  # fmt: skip


def _slots(workflow: Any, resources: dict[str, Any]) -> Callable[[Job], int]:
    """A function that tells how many jobs like a given one this machine runs at once."""
    if not workflow.local_exec:
        return lambda job: 1  # on a cluster, fewer submissions matter more
    cores = workflow.resource_settings.cores or 1
    gpus = len(local_gpus()) if resources["device"] != "cpu" else 0

    def slots(job: Job) -> int:
        if job.stage.kind == "plain":
            return max(1, cores // resources["cpu_jobs"]["threads"])
        return gpus * resources["runs_per_gpu"] or max(1, cores // resources["gpu_jobs"]["threads"])

    return slots


def _is_file(target: str) -> bool:
    return os.sep in target


def _check_options(workflow: Any) -> None:
    if workflow.touch:
        raise UserError(
            "--touch cannot mark a result as good, as its content decides. Leave it out."
        )
    if workflow.execution_settings and workflow.execution_settings.no_hooks:
        raise UserError("--no-hooks would skip the step that prepares each job. Leave it out.")


class StudyWorkflow:
    """The study in the current folder, for Snakemake's `workflow` object."""

    def __init__(self, workflow: Any, overrides: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._started_batches: list[list[Job]] | None = None
        with exit_on_mistake():
            if workflow.remote_exec:  # it must see neither the corpus nor a config edited since
                self.plan, self._started_batches = require_started_plan()
            else:
                from mood_pkg.experiments.study import make_plan

                self.plan = make_plan(overrides)
        self.resources = self.plan.resources

    @cached_property
    def schedule(self) -> Schedule:
        if self._started_batches is None:
            return self.driver
        return Schedule(self.plan, self._started_batches)

    @cached_property
    def driver(self) -> Driver:
        """Made when the first rule asks, as Snakemake reads its targets after the Snakefile."""
        from snakemake.settings.enums import RerunTrigger

        from mood_pkg.experiments.study import other_code_notice

        options = self._workflow.dag_settings
        named = {"all" if x == "publish" else x for x in options.targets} or {"all"}
        forced = set(options.forcerun)
        if options.forcetargets:
            forced |= named
        if options.forceall:
            forced.add("*")
        targets = named | set(filter(_is_file, forced | set(options.until)))
        with exit_on_mistake():
            _check_options(self._workflow)
            driver = Driver(self.plan, targets, forced, _slots(self._workflow, self.resources))
        # Keys cover parameters and inputs, and do so without Snakemake's own records.
        options.rerun_triggers = frozenset([RerunTrigger.MTIME])
        # Receipts say what is whole. If Snakemake reran a job that finished after its driver was
        # killed, it would skip the jobs that take that result as an `ancient` input.
        self._workflow.dag.ignore_incomplete = True
        self._workflow.dag.forcefiles.update(driver.outdated_flags())
        for line in [*driver.announcement(), *other_code_notice(driver.inventory)]:
            print(line, file=sys.stderr)
        return driver

    def start(self) -> None:
        jobs = self._workflow.dag.needrun_jobs()
        with exit_on_mistake():
            self.driver.start(filter(None, (job.wildcards.get("key") for job in jobs)))

    def finish(self, *, succeeded: bool) -> None:
        """Publish what is finished, whatever has failed, and say what to know of it."""
        from mood_pkg.evaluation.headline import HEADLINE, in_words, model_words

        with exit_on_mistake():
            failures = self.driver.finish()
        for name, reason in self.plan.left_out.items():
            print(f"Table {name} is left out, as {reason}.")
        for job in self.plan.jobs.values():
            if job.stage.name == "table":
                for warning in files.read_record(paths.RESULTS / job.name).get("warnings", ()):
                    print(f"Table {Path(job.name).stem}: {warning}")
        if headline := files.read_record(paths.RESULTS / HEADLINE):
            print(f"{model_words(headline)}: {in_words(headline)}.")
        print(f"The results are in {paths.RESULTS.absolute()}.", flush=True)
        for failure in failures:
            print(f"Error: {failure}", file=sys.stderr)
        if failures and succeeded:
            sys.exit(1)
