"""Training through submitit: one SLURM job a batch, which outlives its driver and is requeued."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import submitit

from mood_pkg import files
from mood_pkg.digests import digest
from mood_pkg.engine import slurm
from mood_pkg.engine.job import INTERRUPTED, check_can_run
from mood_pkg.engine.lock import locked
from mood_pkg.engine.paths import Address
from mood_pkg.engine.receipts import is_made
from mood_pkg.errors import Blocked, Diverged, Interrupted, UserError

log = logging.getLogger(__name__)
_REQUEUES, _GRACE_SECONDS = 100, 30
_NO_ANSWER_SECONDS = 1800


class Training:
    """Runs the training as a child, so that submitit's signal handler cannot cut a step in two."""

    def __init__(self, folders: list[Path], threads: int) -> None:
        self.folders = folders
        self.threads = threads
        self.child: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        command = [sys.executable, "-m", "mood_pkg.engine.job", "node", *map(str, self.folders)]
        threads = {f"{name}_NUM_THREADS": str(self.threads) for name in ("OMP", "MKL", "OPENBLAS")}
        while True:
            self.child = subprocess.Popen(command, env=os.environ | threads)
            while (status := self.child.poll()) is None:  # wait() would lock the handler out
                time.sleep(0.2)
            if status not in (INTERRUPTED, -signal.SIGTERM, -signal.SIGUSR2):
                break
            # Ending now would forestall SLURM's requeue, so a long grace is spent training on.
            time.sleep(_GRACE_SECONDS)
        if status:
            sys.exit(1)

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        if self.child:
            self.child.terminate()
            try:
                os.waitpid(self.child.pid, 0)
            except ChildProcessError:
                log.info("the training had already ended")
        return submitit.helpers.DelayedSubmission(Training(self.folders, self.threads))


def _submit(folders: list[Path], name: str, logs: Path, resources: dict[str, Any]) -> str:
    jobs = resources["gpu_jobs"]
    executor = submitit.AutoExecutor(logs, cluster="slurm", slurm_max_num_timeout=_REQUEUES)
    optional = {
        "slurm_partition": jobs["partition"],
        "slurm_account": resources["account"],
        "slurm_gres": None if resources["device"] == "cpu" else jobs["gres"],
    }
    executor.update_parameters(
        name=name,
        timeout_min=jobs["minutes"],
        cpus_per_task=jobs["threads"],
        slurm_mem=f"{jobs['memory_mb']}M",
        stderr_to_stdout=True,
        # SLURM may signal up to a minute early, which must leave a short job time to train.
        slurm_signal_delay_s=min(90, 10 * jobs["minutes"]),
        slurm_additional_parameters={"requeue": True},
        **{key: value for key, value in optional.items() if value},
    )
    configuration = os.environ.get("SLURM_CONF")
    with submitit.helpers.clean_env():  # the driver may itself be a SLURM job
        if configuration:
            os.environ["SLURM_CONF"] = configuration
        try:
            return executor.submit(Training(folders, jobs["threads"])).job_id
        except submitit.core.utils.FailedJobError as error:
            raise UserError(
                f"SLURM refused the job; check `resources` in config.yaml. {error}"
            ) from None


def _queued(name: str) -> list[slurm.Queued]:
    """Asked by name: that finds a job whose id was never recorded, and never a reused id."""
    deadline = time.monotonic() + _NO_ANSWER_SECONDS
    while (found := slurm.queue("--me", f"--name={name}")) is None:
        if time.monotonic() > deadline:
            raise UserError("squeue does not answer. The job may still run; run the command again.")
        time.sleep(10)
    return found


def _wait(name: str, stopped: list[int]) -> None:
    """Until the job has left the queue; on a signal it is cancelled.

    submitit's own result calls a preempted job failed while SLURM runs it again.
    """
    pause = 1.0
    while jobs := _queued(name):
        pause = min(1.1 * pause, 60)
        until = time.monotonic() + pause
        while not stopped and time.monotonic() < until:
            time.sleep(0.2)
        if stopped:
            subprocess.run(["scancel", *(job.id for job in jobs)], check=False)
            raise Interrupted(f"job {jobs[0].id} is cancelled.")


def _launch(addresses: list[Address], resources: dict[str, Any]) -> str:
    """Submit one job for these results, unless another launcher has; gives the job's name."""
    first = addresses[0]
    name = f"mood-{digest([address.folder.resolve() for address in addresses])}"
    with locked(first.submit_lock):
        if _queued(name):
            return name
        for address in addresses:  # before the job exists, so that none is ever unknown
            files.write_json(address.submission, {"name": name})
            address.failure.unlink(missing_ok=True)
        job = _submit([address.folder for address in addresses], name, first.slurm_logs, resources)
        output = first.slurm_logs / f"{job}_0_log.out"
        for address in addresses:
            files.write_json(address.submission, {"name": name, "id": job, "log": output})
    log.info("job %s writes to %s", job, output)
    return name


def _failure_of(address: Address) -> Exception:
    """Why the job that was submitted has left no result here."""
    failure, job = files.read_record(address.failure), files.read_record(address.submission)
    if "diverged_in" in failure:
        return Diverged(failure["cause"])
    cause = failure.get("cause", "it was cancelled or killed.")
    error = UserError(f"job {job.get('id')} did not finish: {cause} Its log is {job.get('log')}")
    if not failure:
        files.write_json(address.failure, {"cause": str(error)})
    return error


def _unmade(addresses: list[Address]) -> list[Address]:
    for address in addresses:
        os.listdir(address.folder)  # NFS may still remember that the receipt was absent
    return [address for address in addresses if not is_made(address)]


def run_on_cluster(addresses: list[Address], resources: dict[str, Any]) -> dict[Address, Exception]:
    """Have SLURM make these results, and wait for it. Gives the error of each that failed."""
    stopped: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda got, _: stopped.append(got))
    # An earlier driver's jobs may still be at work on some, in batches of its own choosing.
    for name in {files.read_record(address.submission).get("name") for address in addresses}:
        if name:
            _wait(name, stopped)
    failures: dict[Address, Exception] = {}
    runnable = []
    for address in _unmade(addresses):
        try:
            check_can_run(address, files.read_json(address.spec))
            runnable.append(address)
        except (Blocked, Diverged) as error:
            failures[address] = error
    if not runnable:
        return failures
    try:
        name = _launch(runnable, resources)
    except UserError as error:
        for address in runnable:
            files.write_json(address.failure, {"cause": str(error)})
        raise
    _wait(name, stopped)
    return failures | {address: _failure_of(address) for address in _unmade(runnable)}
