"""Make the results at some addresses, one after another in this process.

`python -m mood_pkg.engine.job MODE FOLDER...`, where the mode is `local`, `node` (in a cluster
job) or `submitit` (submit a job that does it, and wait).
"""

import logging
import os
import pkgutil
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.digests import digest
from mood_pkg.engine import paths
from mood_pkg.engine.gpus import local_gpus
from mood_pkg.engine.lock import Lock, locked, was_abandoned
from mood_pkg.engine.paths import Address
from mood_pkg.engine.receipts import Receipt, is_made
from mood_pkg.errors import Blocked, Diverged, Interrupted, UserError

log = logging.getLogger("mood_pkg.engine.job")
INTERRUPTED = 75  # EX_TEMPFAIL
Spec = dict[str, Any]


@contextmanager
def _device(resources: dict[str, Any], mode: str) -> Iterator[str]:
    """`cuda` if the job was promised a GPU; on this machine, after taking a share of one."""
    gpus = local_gpus() if mode == "local" and resources["device"] != "cpu" else []
    if not gpus:
        promised = resources["device"] == "cuda" or (resources["device"], mode) == ("auto", "node")
        yield "cuda" if promised else "cpu"
        return
    shares = {
        paths.GPU_LOCKS / f"{socket.gethostname()}-{digest(gpu)}-{share}": gpu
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


def _origins(spec: Spec) -> tuple[dict[str, str], dict[str, str]]:
    """For the job's receipt: the trainings behind its inputs, and its numbered inputs' contents."""
    trainings: dict[str, str] = {}
    numbered: dict[str, str] = {}
    expected: dict[str, str] = {}  # the contents that its inputs count on
    for name, folder, stage in spec["inputs"]:
        address = Address(Path(folder))
        receipt = Receipt.read(address)
        if receipt is None or address.redo.exists():
            raise Blocked(f"it needs {name}, which is not finished.")
        trainings |= receipt.trainings
        if stage["kind"] == "training":
            trainings[address.folder.name] = receipt.id
        own = {address.folder.name: receipt.content} if stage["has_numbered_rows"] else {}
        numbered |= own
        for key, content in (receipt.numbered_inputs | own).items():
            if expected.setdefault(key, content) != content:
                raise UserError(
                    "frames that were lost have come out differently this time, so what was made "
                    "from the former ones is out of date. Run the study again to redo it."
                )
    return trainings, numbered


def _attempt_of(address: Address, spec: Spec) -> str:
    """The same for all tries at a result that may resume each other's checkpoints."""
    token = files.read_record(address.redo).get("token")
    return digest(address.folder.name, token, [sorted(x.items()) for x in _origins(spec)])


def check_can_run(address: Address, spec: Spec) -> None:
    """Raise what the job is known to end in."""
    attempt, failure = _attempt_of(address, spec), files.read_record(address.failure)
    if failure.get("diverged_in") == attempt:
        raise Diverged(failure["cause"])


def _call(address: Address, spec: Spec, device: str, lock: Lock) -> None:
    from pydantic import validate_call

    stage, resources = spec["stage"], spec["resources"]
    # The function's own annotations turn the spec's JSON back into settings and paths.
    function = validate_call(pkgutil.resolve_name(stage["function"]))
    if stage["kind"] == "training":
        session = {
            "folder": address.folder,
            "key": address.folder.name,
            "attempt": _attempt_of(address, spec),
            "device": device,
            "checkpoint_seconds": resources["checkpoint_seconds"],
            "stage_dir": _stage_dir(resources["stage_dir"]),
            "check_lock": lock.check,
        }
        function(session, **spec["args"])
        return
    for leftover in address.result_files():
        leftover.unlink()
    on_device = {"device": device} if stage["kind"] == "device" else {}
    function(address.folder / stage["file"], **spec["args"], **on_device)


def _note_failure(address: Address, spec: Spec, error: Exception) -> None:
    failure = {"cause": str(error) or type(error).__name__}
    if isinstance(error, Diverged):
        fix = f"Lower the learning rate; to try again as it is, delete {address.folder}."
        failure = {"cause": f"{error} {fix}", "diverged_in": _attempt_of(address, spec)}
    with suppress(OSError):  # the cause may be a full disk
        files.write_json(address.failure, failure)


def make(address: Address, device: str) -> None:
    """Make one result, unless another job has."""
    with locked(address.lock) as lock:
        if is_made(address):
            return
        spec, started = files.read_json(address.spec), time.monotonic()
        check_can_run(address, spec)
        origins = _origins(spec)
        log.info("making %s", spec["name"])
        address.failure.unlink(missing_ok=True)
        for leftover in address.folder.glob(f".*{files.PARTIAL}"):
            leftover.unlink()
        try:
            _call(address, spec, device, lock)
            lock.check()
            receipt = Receipt.issue(address, *origins, time.monotonic() - started)
            files.write_json(address.receipt, receipt)
        except Interrupted:
            raise
        except Exception as error:
            _note_failure(address, spec, error)
            raise
        address.redo.unlink(missing_ok=True)
        address.flag(spec["stage"]["name"]).touch()


def report_failures(failures: dict[Address, Exception], jobs: int) -> None:
    """Print each failure, and end the process if trying again might help.

    A batch that fails holds up all that needs any of its results. So a run that has diverged,
    or lacks its teacher, fails only a job of its own; the driver reports it in either case.
    """
    for address, error in failures.items():
        if not isinstance(error, UserError | OSError):
            traceback.print_exception(error)
        name = files.read_record(address.spec).get("name", address.folder)
        print(f"Error: {name}: {error}", file=sys.stderr)
    if any(jobs == 1 or not isinstance(x, Diverged | Blocked) for x in failures.values()):
        sys.exit(1)


def run(mode: str, addresses: list[Address]) -> None:
    """A job that fails does not keep the next from running."""
    unmade = [address for address in addresses if not is_made(address)]
    if not unmade:
        return
    spec, failures = files.read_json(unmade[0].spec), {}
    if mode == "submitit":
        from mood_pkg.engine.launch import run_on_cluster

        report_failures(run_on_cluster(unmade, spec["resources"]), len(addresses))
        return
    resources = spec["resources"] if spec["stage"]["kind"] != "plain" else {"device": "cpu"}
    # The GPU is taken before any result's lock, so that two jobs never wait for each other.
    with _device(resources, mode) as device:
        # One that was killed, as for want of memory, must not keep the others from a next try.
        for address in sorted(unmade, key=lambda address: was_abandoned(address.lock)):
            try:
                make(address, device)
            except Interrupted:
                raise
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # which hold the run's memory
                failures[address] = error
    report_failures(failures, len(addresses))


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%F %T")
    logging.getLogger("mood_pkg").setLevel(logging.INFO)
    mode, *folders = sys.argv[1:]
    try:
        run(mode, [Address(Path(folder)) for folder in folders])
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(INTERRUPTED if isinstance(error, Interrupted) else 1)


if __name__ == "__main__":
    main()
