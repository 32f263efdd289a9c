"""Running a study in the background, and watching its processes."""

import os
import signal
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.helpers import BIN, wait_for


def jobs(study, kind=""):
    """The processes that make this study's results under work/<kind>, with their folders."""
    found = {}
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_job = words[2:3] == ["mood_pkg.engine.job"] and words[3] != "submitit"
        if is_job and words[4].startswith(f"work/{kind}"):
            with suppress(psutil.Error):
                if Path(process.cwd()) == study.folder:
                    found[process] = words[4:]
    return found


def trainers(study):
    """Those that have got as far as mapping their data, each with the run that it is at."""
    found = {}
    for process, folders in jobs(study, "runs").items():
        unmade = [x for x in folders if not (study.folder / x / ".receipt.json").exists()]
        with suppress(OSError):
            if unmade and ".h5" in Path(f"/proc/{process.pid}/maps").read_text():
                found[process] = unmade[0]
    return found


@contextmanager
def never_twice_at_once(study):
    doubled, done = [], threading.Event()

    def watch():
        while not done.wait(0.3):
            doubled.extend(x for x, count in Counter(trainers(study).values()).items() if count > 1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
    assert not doubled


@contextmanager
def driver(study, *options):
    with (study.folder / "driver.log").open("a") as log:
        process = subprocess.Popen(
            [BIN / "mood", "run", *options], cwd=study.folder, env=os.environ | study.env,
            stdout=log, stderr=log, start_new_session=True,
            # A shell starts background commands with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )  # fmt: skip
    try:
        yield process
        process.wait(timeout=600)  # it must never hang
    finally:
        if process.poll() is None:
            os.killpg(process.pid, 9)


def checkpoint(study):
    return wait_for(lambda: next(study.folder.glob("work/runs/*/checkpoint.older.pt"), None))
