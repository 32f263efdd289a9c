"""Training through submitit: one SLURM job a run, which outlives its driver and is requeued."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import submitit

from mood_pkg import files, slurm
from mood_pkg.errors import Interrupted, UserError
from mood_pkg.study.job import FAILURE, INTERRUPTED
from mood_pkg.study.stages import attempt_folder
from mood_pkg.training.lock import locked

log = logging.getLogger(__name__)
_REQUEUES, _GRACE_SECONDS = 100, 30
_NO_ANSWER_SECONDS = 1800


class Training:
    """Runs the training as a child, so that submitit's signal handler cannot cut a step in two."""

    def __init__(self, spec_file: Path, threads: int) -> None:
        self.spec_file, self.threads = spec_file, threads
        self.child: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        command = [sys.executable, "-m", "mood_pkg.study.job", "launched", str(self.spec_file)]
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
        return submitit.helpers.DelayedSubmission(Training(self.spec_file, self.threads))


def _submit(spec_file: Path, name: str, folder: Path, resources: dict[str, Any]) -> str:
    jobs = resources["gpu_jobs"]
    executor = submitit.AutoExecutor(folder, cluster="slurm", slurm_max_num_timeout=_REQUEUES)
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
            return executor.submit(Training(spec_file, jobs["threads"])).job_id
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


def train_on_cluster(spec_file: Path, spec: dict[str, Any]) -> None:
    """Submit the run, or reattach to its job, and wait until that has left the queue."""
    folder = attempt_folder(spec["key"])
    try:
        _see_through(spec_file, spec, folder)
    except UserError as error:
        if not isinstance(error, Interrupted) and not (folder / FAILURE).exists():
            files.write_json(folder / FAILURE, {"cause": str(error)})
        raise


def _see_through(spec_file: Path, spec: dict[str, Any], folder: Path) -> None:
    name = f"mood-{files.digest(folder.resolve())}"
    if files.read_record(folder / files.RECORD):
        return
    stopped: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda got, _: stopped.append(got))
    with locked(folder / "submit-lock"):
        if found := _queued(name):
            job = found[0].id
            log.info("reattached to job %s", job)
        else:
            (folder / "job.json").unlink(missing_ok=True)
            if (failure := files.read_record(folder / FAILURE)).get("diverged"):
                raise UserError(failure["cause"])
            (folder / FAILURE).unlink(missing_ok=True)
            job = _submit(spec_file, name, folder / "slurm", spec["resources"])
        output = folder / "slurm" / f"{job}_0_log.out"
        files.write_json(folder / "job.json", {"id": job, "log": output})
    log.info("job %s writes to %s", job, output)
    # submitit's own result calls a preempted job failed while SLURM runs it again.
    pause = 1.0
    while not stopped and _queued(name):
        until = time.monotonic() + (pause := min(1.1 * pause, 60))
        while not stopped and time.monotonic() < until:
            time.sleep(0.2)
    if stopped:
        subprocess.run(["scancel", job], check=False)
        raise Interrupted(f"job {job} is cancelled.")
    os.listdir(folder)  # NFS may still remember that the record was absent
    if not files.read_record(folder / files.RECORD):
        cause = files.read_record(folder / FAILURE).get("cause", "it was cancelled or killed.")
        raise UserError(f"job {job} did not finish: {cause} Its log is {output}")
