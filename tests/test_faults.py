"""The fault drill on one machine. After each fault the same command must give the same bytes."""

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
from tests.helpers import Study, mood, run, wait_for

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


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_killed_shard_jobs_and_a_killed_training(study):
    with driver(study, TARGET) as first:
        kill(wait_for(lambda: jobs(study, "shard")))
    with driver(study, TARGET) as second:
        checkpoint(study)
        assert "clips/s" in mood("status", study.folder).stdout
        kill(trainers(study))
    assert first.returncode and second.returncode
    assert "failed" in mood("status", study.folder).stdout
    study.run(TARGET)
    assert [record["resumed"] for record in study.records().values()] == [1]


@pytest.mark.drill
def test_twenty_kills_at_random_moments(corpora, tmp_path):
    calm, study = (
        fresh(tmp_path / name, corpora, whole=True, epochs=200) for name in ("calm", "study")
    )
    calm.run(TARGET)
    rng, kills = random.Random(0), Counter()

    def victims():  # five kills for each of the four trainings
        return [pair for pair in trainers(study).items() if kills[pair[1]] < 5]

    with never_twice_at_once(study):
        with driver(study, TARGET, "--retries", "10"):
            for _ in range(20):
                victim, spec = rng.choice(wait_for(victims))
                time.sleep(rng.uniform(0, 3))
                victim.kill()
                kills[spec] += 1
                psutil.wait_procs([victim], 10)
        study.run(TARGET)
    assert list(kills.values()) == [5] * 4
    assert study.outcome() == calm.outcome()


def test_ctrl_c(study):
    with driver(study, TARGET) as process:
        checkpoint(study)
        os.killpg(process.pid, signal.SIGINT)
    wait_for(lambda: not jobs(study), 20)
    assert "waiting" in mood("status", study.folder).stdout


def test_a_killed_driver_whose_training_lives_on(study):
    with driver(study, TARGET) as process:
        checkpoint(study)
        (survivor,) = trainers(study)
        process.kill()
    survivor.suspend()
    study.run("--unlock")
    with driver(study, TARGET) as again:
        wait_for(lambda: len(jobs(study, "train")) == 2)
        time.sleep(1)
        survivor.resume()
    assert again.returncode == 0
    assert [record["resumed"] for record in study.records().values()] == [0]


def test_a_truncated_shard_and_truncated_checkpoints(study):
    with driver(study, TARGET):
        folder = checkpoint(study).parent
        kill(trainers(study))
    for path in (next(study.folder.glob("work/shards/*.h5")), max(folder.glob("checkpoint*.pt"))):
        os.truncate(path, path.stat().st_size // 2)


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
        study.run(TARGET)
    finally:
        run("umount", "--lazy", disk)
