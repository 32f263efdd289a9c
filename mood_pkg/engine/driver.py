"""A plan as the rules see it: each job's inputs and parameters, and the start and end of a run."""

import os
import shlex
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from mood_pkg import files
from mood_pkg.engine import paths, publish
from mood_pkg.engine.batches import make_batches, pending_jobs
from mood_pkg.engine.plan import Job, Plan
from mood_pkg.engine.receipts import Inventory, Receipt, is_made

_ABANDONED_SECONDS = 24 * 3600


class Flags(NamedTuple):
    awaited: list[str]  # of jobs that have to run
    finished: list[str]


class Schedule:
    """The plan's jobs as Snakemake's.

    Jobs that share a process are one job to Snakemake, under the key of the first.
    """

    def __init__(self, plan: Plan, batches: list[list[Job]]) -> None:
        self.plan = plan
        self.batches = batches
        self._batch_of = {job: batch for batch in batches for job in batch}

    def jobs(self, key: str) -> list[Job]:
        """The jobs that Snakemake's job of this key runs."""
        if key not in self.plan.jobs:
            sys.exit(f"Error: no job of this study has the key {key}. Run the study again.")
        job = self.plan.jobs[key]
        return self._batch_of.get(job, [job])

    def flags(self, jobs: Iterable[Job]) -> Flags:
        """The rules' outputs that stand for these results. A good result needs no flag."""
        flags = Flags([], [])
        for job in jobs:
            if job in self._batch_of:
                flags.awaited.append(str(self._batch_of[job][0].flag))
            elif job.flag.exists():
                flags.finished.append(str(job.flag))
        return Flags(list(dict.fromkeys(flags.awaited)), list(dict.fromkeys(flags.finished)))

    def inputs(self, key: str, stages: Iterable[str]) -> Flags:
        """The flags of a job's inputs from these stages."""
        jobs = self.jobs(key)
        flags = self.flags(x for job in jobs for x in job.inputs if x.stage.name in stages)
        # A good result is not made again just because an input that it no longer needs is.
        return flags if jobs[0] in self._batch_of else Flags([], flags.finished)

    def parameter(self, key: str, name: str) -> Any:
        """The argument of that name; for a batch, a list with each job's."""
        values = [job.args.get(name) for job in self.jobs(key)]
        return values[0] if len(values) == 1 else values

    def folders(self, key: str) -> list[str]:
        return [str(job.address.folder) for job in self.jobs(key)]


class Driver(Schedule):
    """The schedule of one `mood run`, and what happens before its first job and after its last."""

    def __init__(
        self,
        plan: Plan,
        targets: Iterable[str],
        forced: Iterable[str],
        slots: Callable[[Job], int],
    ) -> None:
        """`forced` names rules, targets or files to make again; "*" stands for everything."""
        self.requested = [job for name in targets for job in plan.target(name)]
        self.inventory = Inventory(plan, plan.downstream(_named_jobs(plan, set(forced))))
        self.pending = pending_jobs(self.requested, self.inventory)
        super().__init__(plan, make_batches(self.pending, slots))
        # What each pending job's address holds now, which is damaged or out of date.
        self._outdated = {
            job: Receipt.read(job.address) or self.inventory.whole(job.address)
            for job in self.pending
        }
        self._running: list[Job] = []
        self.must_publish = bool(self.pending or plan.chores) or publish.is_due(self.inventory)
        self.inventory.cache.save()

    def outdated_flags(self) -> set[str]:
        """Outputs that exist but whose jobs must run. Snakemake is told to force these."""
        flags = {str(batch[0].flag) for batch in self.batches if batch[0].flag.exists()}
        # Even if it is absent: Snakemake would not miss it while the file asked for exists.
        return flags | {str(paths.PUBLISHED)} if self.must_publish else flags

    def announcement(self) -> list[str]:
        """What this run will do that Snakemake's count of jobs does not tell."""
        lines = list(self.plan.notices)
        again = [job for job, receipt in self._outdated.items() if receipt]
        damaged = [job for job in again if self._lost_files(job)]
        for job in damaged[:10]:
            lost = ", ".join(self._lost_files(job))
            lines.append(f"{job.name} is made again, as {lost} is lost or damaged.")
        if len(damaged) > 10:
            lines.append(f"So are {len(damaged) - 10:,} more results.")
        redone = [job for job in again if job.stage.kind == "training" and job not in damaged]
        if redone:
            lines.append(
                f"Finished trainings that are done again, because they were forced or what they "
                f"were made from has changed: {len(redone):,}."
            )
        trainings = [batch for batch in self.batches if batch[0].stage.kind == "training"]
        if trainings:
            jobs = "one job" if len(trainings) == 1 else f"{len(trainings):,} jobs"
            lines.append(f"Trainings to do: {sum(map(len, trainings)):,}, in {jobs}.")
        return lines

    def _lost_files(self, job: Job) -> list[str]:
        receipt = self._outdated[job]
        if receipt is None or self.inventory.whole(job.address):
            return []
        return self.inventory.lost_files(job.address, receipt)

    def start(self, keys: Iterable[str]) -> None:
        """Prepare the jobs that Snakemake is about to run, while it holds the folder's lock."""
        _remove_abandoned_files()
        for chore in self.plan.chores:
            chore()
        self._running = [job for key in keys for job in self.jobs(key) if job in self._batch_of]
        if self._running:
            for path, write in self.plan.snapshots.items():
                assert write, "only a plan that was read back lacks it"
                write(path)
        publish.restore(self.inventory)
        for job in self._running:
            self._prepare(job)
        self.plan.save(self.batches)
        publish.publish(self.plan)

    def _prepare(self, job: Job) -> None:
        address = job.address
        spec = {
            "name": job.name,
            "stage": job.stage,
            "args": job.plain_args(),
            "inputs": [(x.name, x.address.folder, x.stage) for x in job.inputs],
            "resources": self.plan.resources,
            "log": paths.log_file(job.stage.name, self.jobs(job.key)[0].key),
        }
        files.write_text(address.spec, files.to_json(spec), durable=False)
        receipt = Receipt.read(address)
        # A job of a killed driver may have finished since the plan was made; then it stays.
        is_outdated = receipt is not None and receipt == self._outdated[job]
        if job in self.inventory.forced or (is_outdated and not address.redo.exists()):
            # The token keeps the new attempt from resuming a checkpoint of the former one.
            files.write_json(address.redo, {"token": uuid.uuid4().hex})

    def finish(self) -> list[str]:
        """Publish all that is finished. Gives the cause of each failure."""
        publish.publish(self.plan)
        failures = {
            job.name: files.read_record(job.address.failure).get("cause")
            for job in self._running
            if not is_made(job.address)
        }
        return [f"{name} failed: {cause}" for name, cause in failures.items() if cause]


def _named_jobs(plan: Plan, names: set[str]) -> list[Job]:
    by_rule = [job for job in plan.jobs.values() if "*" in names or job.stage.name in names]
    by_file = [job for name in names if os.sep in name for job in plan.target(name)]
    by_target = [job for name in names for job in plan.targets.get(name, ())]
    return by_rule + by_file + [job for job in by_target if job.stage.kind != "training"]


def _remove_abandoned_files() -> None:
    """Partial files of jobs that were killed. A young one may belong to a job that still runs."""
    for folder in (paths.WORK, paths.RESULTS):
        for path in folder.rglob(f".*.{'[0-9a-f]' * 12}{files.PARTIAL}"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_ctime > _ABANDONED_SECONDS:
                    path.unlink()


def python_command(module: str, *arguments: str) -> str:
    """For a rule's shell: this Python, running one of the engine's modules."""
    return shlex.join([sys.executable, "-m", f"mood_pkg.engine.{module}", *arguments])
