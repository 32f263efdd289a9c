"""A lock that works on NFS, names its job, and passes on when its owner has died.

Each owner in turn adds a numbered folder, and the highest number holds the lock. Nothing is
ever removed, so two jobs that find the same dead owner cannot both take over.
"""

import logging
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from mood_pkg import files
from mood_pkg.engine import slurm
from mood_pkg.errors import UserError

log = logging.getLogger(__name__)
_BEAT, _SILENCE = 20, 300  # seconds between signs of life, and without one until an owner is dead


def _identity() -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "born": _birth(psutil.Process()),
        "job": os.environ.get("SLURM_JOB_ID"),
    }


def _birth(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()  # setting the clock does not move this


def _is_alive(turn: Path) -> bool:
    owner = files.read_record(turn / "owner.json")
    if not owner or (turn / "released").exists():
        return False
    if owner["host"] == socket.gethostname():
        try:
            process = psutil.Process(owner["pid"])
            return abs(_birth(process) - owner["born"]) < 2 and process.status() != "zombie"
        except psutil.NoSuchProcess:
            return False
    # An owner with our own job's id is this job before it was requeued on another node.
    job = owner["job"]
    if job and (job == os.environ.get("SLURM_JOB_ID") or slurm.is_running(job) is False):
        return False
    return time.time() - (turn / "owner.json").stat().st_mtime < _SILENCE


def _last_turn(folder: Path) -> int:
    return max((int(turn.name) for turn in folder.glob("[0-9]*")), default=0)


def holder(folder: Path) -> dict[str, Any] | None:
    """The live job that holds the lock."""
    turn = folder / str(_last_turn(folder))
    return files.read_record(turn / "owner.json") if _is_alive(turn) else None


def was_abandoned(folder: Path) -> bool:
    """Whether the last owner died without letting go."""
    turn = folder / str(_last_turn(folder))
    return turn.exists() and not (turn / "released").exists() and not _is_alive(turn)


def _take(folder: Path) -> Path | None:
    folder.mkdir(parents=True, exist_ok=True)
    last = _last_turn(folder)
    if _is_alive(folder / str(last)):
        return None
    draft = Path(tempfile.mkdtemp(prefix=".", dir=folder))
    try:
        draft.chmod(folder.stat().st_mode)
        files.write_json(draft / "owner.json", _identity())
        with suppress(OSError):  # renaming onto a folder with something in it fails
            return draft.rename(folder / str(last + 1))
        return None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


class Lock:
    def __init__(self, turn: Path) -> None:
        self.folder = turn.parent
        self._successor = turn.with_name(str(int(turn.name) + 1))

    def check(self) -> None:
        """Stop a job that was silent for so long that another has taken over."""
        if self._successor.exists():
            raise UserError("another job has taken this run over, so this one stops.")


@contextmanager
def locked(*folders: Path) -> Iterator[Lock]:
    """Wait for one of these locks, the first that is free, and hold it."""
    pause = 0.25
    while (turn := next(filter(None, map(_take, folders)), None)) is None:
        if pause == 0.25:
            log.info("waiting for %s, held by %s", folders[0], holder(folders[0]))
        time.sleep(pause := min(2 * pause, _BEAT))
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT):
            with suppress(OSError):
                os.utime(turn / "owner.json")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield Lock(turn)
    finally:
        done.set()
        with suppress(OSError):  # on a full disk, the end of this process releases it
            (turn / "released").touch()
