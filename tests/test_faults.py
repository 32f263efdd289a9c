"""The fault drill on one machine. After each fault the same command must give the same bytes."""

import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.conftest import need
from tests.faults import checkpoint, driver, jobs, never_twice_at_once, trainers
from tests.helpers import Study, run, wait_for

pytestmark = pytest.mark.slow
TARGET = "models"


def fresh(folder, corpora, whole=False, epochs=60):
    study = Study.small(
        folder,
        corpora,
        training={"epochs": epochs},
        siamese={"epochs": 2 * epochs},
        resources={"checkpoint_seconds": 0.2},
    )
    return study if whole else study.set(siamese={"images": None})


@pytest.fixture(scope="module")
def undisturbed(corpora, tmp_path_factory):
    study = fresh(tmp_path_factory.mktemp("undisturbed"), corpora)
    study.run(TARGET)
    return study.outcome()


@pytest.fixture
def study(corpora, tmp_path, undisturbed):
    study = fresh(tmp_path / "study", corpora)
    with never_twice_at_once(study):
        yield study
        study.run(TARGET)
    assert study.outcome() == undisturbed


def resumptions(study):
    """Finish the study. Equal bytes alone would not tell a resumed training from a new one."""
    study.run(TARGET)
    (record,) = study.records().values()
    return record["resumed"]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_killed_shard_jobs_and_a_killed_training(study):
    with driver(study, TARGET) as first:
        kill(wait_for(lambda: jobs(study, "shards")))
    with driver(study, TARGET) as second:
        checkpoint(study)
        assert "clips/s" in study.status()
        kill(trainers(study))
    assert first.returncode and second.returncode
    assert "failed" in study.status()
    assert resumptions(study) == 1


@pytest.mark.drill
def test_twenty_kills_at_random_moments(corpora, tmp_path):
    calm, study = (
        fresh(tmp_path / name, corpora, whole=True, epochs=200) for name in ("calm", "study")
    )
    calm.run(TARGET)
    rng, kills, last_kill = random.Random(0), Counter(), {}

    def victims():
        """Five kills for each of the four trainings, each once it has saved a checkpoint."""
        found = []
        for process, folder in trainers(study).items():
            with suppress(OSError, psutil.Error):
                saved = (study.folder / folder / "checkpoint.pt").stat().st_mtime
                if kills[folder] < 5 and saved > last_kill.get(folder, 0):
                    found.append((process, folder))
        return found

    with never_twice_at_once(study):
        with driver(study, TARGET, "--retries", "10"):
            for _ in range(20):
                victim, folder = rng.choice(wait_for(victims))
                time.sleep(rng.uniform(0, 2))
                victim.kill()
                kills[folder] += 1
                psutil.wait_procs([victim], 10)
                last_kill[folder] = time.time()
        study.run(TARGET)
    records = [json.loads((study.folder / x / "metrics.json").read_text()) for x in kills]
    assert [record["resumed"] for record in records] == [5] * 4
    assert study.outcome() == calm.outcome()


def test_ctrl_c(study):
    with driver(study, TARGET) as process:
        checkpoint(study)
        os.killpg(process.pid, signal.SIGINT)
    wait_for(lambda: not jobs(study), 20)
    assert "waiting" in study.status()
    assert resumptions(study) == 1


def test_a_killed_driver_whose_training_lives_on(study):
    with driver(study, TARGET) as process:
        checkpoint(study)
        (survivor,) = trainers(study)
        process.kill()
    survivor.suspend()
    study.run("--unlock")
    with driver(study, TARGET) as again:
        wait_for(lambda: len(jobs(study, "runs")) == 2)
        time.sleep(1)
        survivor.resume()
    assert again.returncode == 0
    assert resumptions(study) == 0


def test_a_training_that_finishes_without_its_driver(study, undisturbed):
    with driver(study, TARGET) as process:
        checkpoint(study)
        process.kill()
    wait_for(lambda: not jobs(study))
    study.run("--unlock")
    assert resumptions(study) == 0 and study.outcome() == undisturbed


def test_a_truncated_shard_and_a_truncated_checkpoint(study):
    with driver(study, TARGET):
        folder = checkpoint(study).parent
        kill(trainers(study))
    checkpoints = sorted(folder.glob("checkpoint*.pt"))  # one, if it died between two renames
    for path in (next(study.folder.glob("work/shards/*/*.h5")), *checkpoints[1:]):
        os.truncate(path, path.stat().st_size // 2)
    assert resumptions(study) == 1


def test_a_full_disk(study):
    (disk := study.folder / "work").mkdir()
    need(os.geteuid() == 0, "root, to mount a small disk")
    run("mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", disk)
    try:
        assert "No space left" in study.run(TARGET, ok=False).text  # while writing the shards
        run("mount", "-o", "remount,size=8m", disk)
        with driver(study, TARGET) as process:
            checkpoint(study)
            with (disk / "filler").open("wb", buffering=0) as filler:
                while trainers(study):
                    with suppress(OSError):
                        filler.write(bytes(2**23))
        assert process.returncode
        (disk / "filler").unlink()
        assert resumptions(study) == 1
    finally:
        run("umount", "--lazy", disk)
