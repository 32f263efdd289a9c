"""How far each training has come."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.engine import lock, paths
from mood_pkg.engine.plan import Job, Plan
from mood_pkg.engine.receipts import Inventory, Receipt
from mood_pkg.experiments import stages


@dataclass(frozen=True)
class Status:
    name: str
    state: str
    detail: str
    log: Path | None


def training_record(job: Job) -> dict[str, Any]:
    """Of a finished training. After a purge of work/, only results/ may have it."""
    published = paths.RESULTS / job.name / files.RECORD
    return files.read_record(job.path / files.RECORD) or files.read_record(published)


def _scores(job: Job) -> str:
    record = training_record(job)
    words = [f"{x} {record[x]:.3f}" for x in ("weighted_f1", "ccc", "pair_accuracy") if x in record]
    if record.get("beats_chance") is False:
        words.append("never clearly beat chance on validation")
    return ", ".join(words)


def _state(job: Job, inventory: Inventory) -> tuple[str, str]:
    """done, running, failed or waiting; and what else there is to say."""
    address = job.address
    if inventory.current(job):
        return "done", _scores(job)
    progress = files.read_record(address.folder / files.PROGRESS)
    epoch = f"epoch {progress['epoch']} of {progress['epochs']}" if progress else ""
    if lock.holder(address.lock):
        if not progress:
            return "running", "starting"
        left = timedelta(seconds=round(progress["seconds_left"]))
        unit = "clips" if job.stage in (stages.TRAIN, stages.DISTIL) else "samples"
        return "running", f"{epoch}, {progress['per_second']:.0f} {unit}/s, {left} left"
    if failure := files.read_record(address.failure):
        return "failed", failure["cause"]
    if lock.was_abandoned(address.lock):
        return "failed", "it was killed, and resumes when it is run again"
    if progress:
        return "waiting", f"stopped in {epoch}"
    if receipt := Receipt.read(address):
        lost = inventory.lost_files(address, receipt)
        return "waiting", f"{', '.join(lost)} is lost or damaged" if lost else "out of date"
    return "waiting", ""


def _log(job: Job) -> Path | None:
    """SLURM's log if submitit ran it, else the rule's."""
    logs = (files.read_record(x).get("log") for x in (job.address.submission, job.address.spec))
    return next((Path(log).absolute() for log in logs if log and Path(log).exists()), None)


def statuses(plan: Plan) -> list[Status]:
    """Each training of the study in the current folder."""
    inventory = Inventory(plan)
    trainings = [job for job in plan.jobs.values() if job.stage.kind == "training"]
    return [Status(job.name, *_state(job, inventory), _log(job)) for job in trainings]
