"""Which jobs have to run, and which of them share a process."""

import math
from collections.abc import Callable, Iterable

from mood_pkg.engine.lock import was_abandoned
from mood_pkg.engine.plan import Job
from mood_pkg.engine.receipts import Inventory

# By a job's estimate for one core. Starting a process takes seconds, and a cluster job minutes.
SHORT_SECONDS = 120
BATCH_SECONDS = 900


def pending_jobs(targets: Iterable[Job], inventory: Inventory) -> list[Job]:
    """The jobs that the targets need and whose results are not good, in the plan's order."""
    needed = set(targets)
    for job in reversed(inventory.plan.jobs.values()):
        # A published result is wanted for itself, even where all that was made from it is good.
        if job in needed:
            is_good = inventory.current(job) is not None
            needed.update(x for x in job.inputs if not is_good or x.published_in is not None)
    return [x for x in inventory.plan.jobs.values() if x in needed and not inventory.current(x)]


def make_batches(pending: list[Job], slots: Callable[[Job], int]) -> list[list[Job]]:
    """Each pending job in one batch. `slots` says how many like it can run at once.

    A batch waits for the inputs of all its jobs. So its jobs wait for the same stages, and one
    that failed before, or needs one that did, stays alone.
    """
    waiting = set(pending)
    suspects: set[Job] = set()
    alone: list[list[Job]] = []
    groups: dict[object, list[Job]] = {}
    for job in pending:
        has_failed = job.address.failure.exists() or was_abandoned(job.address.lock)
        if has_failed or not suspects.isdisjoint(job.inputs):
            suspects.add(job)
        if job in suspects or job.seconds is None or job.seconds > SHORT_SECONDS:
            alone.append([job])
        else:
            awaited = frozenset(x.stage for x in job.inputs if x in waiting)
            groups.setdefault((job.stage, awaited), []).append(job)
    return alone + [batch for group in groups.values() for batch in _deal(group, slots(group[0]))]


def _deal(jobs: list[Job], slots: int) -> list[list[Job]]:
    """Batches of about equal length: the longest job goes first, each to the shortest batch."""
    total = sum(job.seconds or 0 for job in jobs)
    count = min(len(jobs), max(slots, math.ceil(total / BATCH_SECONDS)))
    batches: list[list[Job]] = [[] for _ in range(count)]
    lengths = [0.0] * count
    for job in sorted(jobs, key=lambda job: -(job.seconds or 0)):
        shortest = lengths.index(min(lengths))
        batches[shortest].append(job)
        lengths[shortest] += job.seconds or 1
    return batches
