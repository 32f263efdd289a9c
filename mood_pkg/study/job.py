"""Run one job from its spec: `python -m mood_pkg.study.job local|node|submitit SPEC`."""

import logging
import os
import pkgutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.errors import Diverged, Interrupted, UserError
from mood_pkg.study import workspace
from mood_pkg.study.gpus import local_gpus
from mood_pkg.study.stages import STAGES, WORK, attempt_folder, started_jobs
from mood_pkg.training.lock import locked

FAILURE = "failure.json"
INTERRUPTED = 75  # EX_TEMPFAIL


def _call(spec: dict[str, Any], first: Any, **more: Any) -> Any:
    from pydantic import validate_call

    function = pkgutil.resolve_name(f"mood_pkg.{STAGES[spec['stage']].function}")
    # The function's own annotations turn the spec's JSON back into settings and paths.
    return validate_call(function)(first, **spec["args"], **more)


@contextmanager
def _device(resources: dict[str, Any], mode: str) -> Iterator[str]:
    """`cuda` if the job was promised a GPU; on this machine, after taking a share of one."""
    gpus = local_gpus() if mode == "local" and resources["device"] != "cpu" else []
    if not gpus:
        promised = resources["device"] == "cuda" or (resources["device"], mode) == ("auto", "node")
        yield "cuda" if promised else "cpu"
        return
    shares = {
        WORK / "gpus" / f"{socket.gethostname()}-{files.digest(gpu)}-{share}": gpu
        for share in range(resources["runs_per_gpu"])
        for gpu in gpus
    }
    with locked(*shares) as lock:
        os.environ["CUDA_VISIBLE_DEVICES"] = shares[lock.folder]
        yield "cuda"


def _stage_dir(given: str | None) -> Path | None:
    folder = os.path.expanduser(os.path.expandvars(given or ""))
    if "$" in folder:
        raise UserError(f"resources.stage_dir is {given}, which is not set on this node.")
    return Path(folder) if folder else None


def _attempt(spec: dict[str, Any], mode: str) -> None:
    """Finish the training in its own folder, unless another job has."""
    folder, resources = attempt_folder(spec["key"]), spec["resources"]
    with locked(folder / "lock") as lock:
        if files.read_record(folder / files.RECORD):
            return
        if (failure := files.read_record(folder / FAILURE)).get("diverged"):
            raise UserError(failure["cause"])
        (folder / FAILURE).unlink(missing_ok=True)
        for leftover in folder.glob(f".*{files.PARTIAL}"):
            leftover.unlink()
        try:
            with _device(resources, mode) as device:
                from mood_pkg.training.loop import Session

                seconds, stage = resources["checkpoint_seconds"], _stage_dir(resources["stage_dir"])
                _call(spec, Session(folder, spec["key"], device, seconds, stage, lock.check))
        except Interrupted:
            raise
        except Exception as error:
            cause = str(error) or type(error).__name__
            if diverged := isinstance(error, Diverged):
                cause += f" Lower the learning rate; to try again as it is, delete {folder}."
            with suppress(OSError):
                files.write_json(folder / FAILURE, {"cause": cause, "diverged": diverged})
            if diverged:
                raise UserError(cause) from None
            raise


def run(mode: str, spec_file: Path) -> None:
    spec = files.read_json(spec_file)
    kind, output, started = STAGES[spec["stage"]].kind, Path(spec["output"]), time.monotonic()
    # A job that outlived its driver may have left a result of other settings.
    for path, key in spec["reads"].items():
        if files.read_record(Path(path)).get("key") != key:
            raise UserError(f"{path} is not the one that was planned. Run the same command again.")
    if kind == "training":
        if mode == "submitit":
            from mood_pkg.study.launch import train_on_cluster

            train_on_cluster(spec_file, spec)
        else:
            _attempt(spec, "node" if mode == "launched" else mode)
        # results/ is Snakemake's: only its own jobs write there, and only what is still wanted.
        if (
            mode != "launched"
            and started_jobs(Path()).get(str(output), {}).get("key") == spec["key"]
        ):
            workspace.copy_run(attempt_folder(spec["key"]), output.parent)
        return
    if kind == "device":
        with _device(spec["resources"], mode) as device:
            record = _call(spec, output, device=device)
    else:
        record = _call(spec, output)
    if record is not None:
        files.write_json(output, {"format": files.RECORD_FORMAT, **record, "key": spec["key"]})
    cost = {"stage": spec["stage"], "seconds": time.monotonic() - started}
    files.write_json(WORK / "costs" / f"{spec['key']}.json", cost, durable=False)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%F %T")
    logging.getLogger("mood_pkg").setLevel(logging.INFO)
    try:
        run(sys.argv[1], Path(sys.argv[2]))
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(INTERRUPTED if isinstance(error, Interrupted) else 1)


if __name__ == "__main__":
    main()
