"""What the Snakefile asks of the package."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.errors import UserError
from mood_pkg.study import workspace
from mood_pkg.study.stages import PLAN, Plan


@dataclass
class Driver:
    """The plan as Snakemake needs it. Cluster jobs read it back, and never touch the corpus."""

    jobs: dict[str, dict[str, Any]]
    targets: dict[str, list[str]]
    left_out: dict[str, str]
    resources: dict[str, Any]
    plan: Plan | None = None

    @classmethod
    def open(cls, overrides: Mapping[str, Any], *, on_node: bool) -> "Driver":
        if on_node:
            return cls(**files.read_json(PLAN))
        # Not at the top, since every cluster job loads this module and needs none of that.
        from mood_pkg.study.whole import make_plan

        try:
            plan = make_plan(overrides)
            workspace.discard_damaged(plan)
            jobs = {
                str(output): {
                    "stage": job.stage,
                    "key": job.key,
                    "spec": str(job.spec),
                    "stale": workspace.write_spec(job, plan, starting=False),
                    "inputs": list(map(str, job.inputs)),
                }
                for output, job in plan.jobs.items()
            }
        except (UserError, OSError) as error:
            sys.exit(f"Error: {error}")
        targets = {name: list(map(str, plan.results_for(x))) for name, x in plan.targets.items()}
        return cls(jobs, targets, plan.left_out, files.as_plain(plan.resources), plan)

    def job(self, output: str) -> dict[str, Any]:
        if output not in self.jobs:
            reason = self.left_out.get(Path(output).stem, "config.yaml does not ask for it")
            sys.exit(f"Error: {output} is no part of this study, as {reason}.")
        return self.jobs[output]

    def target(self, name: str) -> list[str]:
        if name not in self.targets:
            reason = self.left_out.get(name, "config.yaml does not ask for it")
            sys.exit(f"Error: {name} is left out, as {reason}.")
        return self.targets[name]

    def start(self) -> None:
        """Before the first job of a real run, while Snakemake holds the folder's lock."""
        if self.plan is not None:
            workspace.remove_abandoned()
            for job in self.plan.jobs.values():
                workspace.write_spec(job, self.plan, starting=True)
            workspace.retire_stale(self.plan)
            files.write_json(PLAN, {k: v for k, v in vars(self).items() if k != "plan"})

    def closing_words(self) -> str:
        lines = [f"Table {name} is left out, as {why}." for name, why in self.left_out.items()]
        return "\n".join([*lines, f"The results are in {Path('results').absolute()}."])


def job_command(mode: str) -> str:
    return f"{shlex.quote(sys.executable)} -m mood_pkg.study.job {mode}"
