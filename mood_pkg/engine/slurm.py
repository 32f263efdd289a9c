"""What SLURM says of a job."""

import os
import subprocess
from dataclasses import dataclass

_ENDED = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
    "TIMEOUT",
}  # fmt: skip


@dataclass(frozen=True)
class Queued:
    id: str
    state: str


def queue(*selection: str) -> list[Queued] | None:
    """The selected jobs that have not ended; None if SLURM does not answer."""
    # A user's SQUEUE_* defaults could hide the job.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    command = ["squeue", "--noheader", "--all", "--format=%A %T", *selection]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, env=env)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if answer.returncode:
        return [] if "Invalid job id" in answer.stderr else None
    jobs = [Queued(*line.split()[:2]) for line in answer.stdout.splitlines()]
    return [job for job in jobs if job.state not in _ENDED]


def is_running(job: str) -> bool | None:
    found = queue(f"--jobs={job}")
    return None if found is None else any(entry.state != "PENDING" for entry in found)
