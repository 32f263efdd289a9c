"""Keys, batches, publishing and the lock, on jobs that only write text."""

import os
import shutil
import subprocess
import sys
from dataclasses import make_dataclass, replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mood_pkg import files
from mood_pkg.config.settings import Run, Training
from mood_pkg.engine import batches, lock
from mood_pkg.engine.plan import Plan, Stage, Unkeyed, key_of
from mood_pkg.errors import UserError
from mood_pkg.experiments import stages
from tests.helpers import DEFAULTS, Study, contents, run_plan, wait_for

TEXT = Stage("text", "tests.test_engine:write_text", "texts", "text.txt")
PAIR = Stage("pair", "tests.test_engine:write_pair", "pairs")


def write_text(out: Path, text: str, before: Path | None = None):
    out.write_text((before.read_text() if before else "") + text)


def write_pair(out: Path):
    for name in ("one", "two"):
        (out / name).write_text(name)


def chain(*texts):
    """A plan in which each job adds to the text of the one before, and the last is published."""
    plan, job = Plan({}), None
    for text in texts:
        job = plan.add(TEXT, {"text": text, "before": job})
    plan.targets["all"] = [job.publish_as("said", "text.txt")]
    return plan


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_keys_of_a_study_are_pinned(tmp_path):
    """If this fails, users' stored results would be redone. See mood_pkg/config/settings.py."""
    rows = ["video,mood,subject"]
    for number in range(8):
        (tmp_path / str(number)).mkdir()
        for frame in range(1, 25):  # planning reads no pixels, so these need be no pictures
            (tmp_path / f"{number}/{frame}.jpg").write_bytes(bytes([number, frame]))
        rows.append(f"{number},{number % 3 - 1},person{number}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    study = Study.small(tmp_path, data={"corpus": "list.csv", "shards": 1})
    keys = {job.stage.name: job.key for job in study.plan().jobs.values()}
    assert [keys[name] for name in ("shard", "index", "train")] == [
        "946b861a70dfb0c2",
        "5afecbbffc0bc69f",
        "0c7e0e3421160a23",
    ]


def test_the_keys_of_the_other_trainings_are_pinned():
    student = Run(
        "TS-Net", "siamese", DEFAULTS.clips, DEFAULTS.network, DEFAULTS.training,
        DEFAULTS.distillation, seed=0,
    )  # fmt: skip
    assert [
        key_of(stages.DISTIL, {"run": student}),
        key_of(stages.SIAMESE, {"recipe": DEFAULTS.siamese.decided()}),
        key_of(stages.STREAM, {"settings": DEFAULTS.valence.cnn}),
        key_of(stages.FIT, {"settings": DEFAULTS.valence.svr}),
    ] == ["8952a69031276866", "32dd80bd755dba30", "1c2e8baba155dcb3", "cd21653e0d2fa742"]


def test_a_new_setting_changes_no_key_until_it_is_used():
    later = make_dataclass("Later", [("warm_up", int, 0)], bases=(Training,), frozen=True)

    def key(training, **more):
        return key_of(stages.TRAIN, {"training": training, **more})

    assert key(later(**vars(DEFAULTS.training))) == key(DEFAULTS.training, voice=None)
    assert key(later(**vars(DEFAULTS.training), warm_up=1)) != key(DEFAULTS.training)


def test_a_key_takes_values_and_not_their_spelling():
    assert key_of(TEXT, {"a": 3, "b": [1], "c": Unkeyed(1)}) == key_of(TEXT, {"b": (1,), "a": 3.0})
    assert key_of(TEXT, {"a": 3}) != key_of(replace(TEXT, version=2), {"a": 3})


def test_a_job_writes_once_and_an_earlier_result_comes_back(folder):
    assert len(run_plan(chain("a", "b"))) == 2
    assert len(run_plan(chain("a", "c"))) == 1
    assert (folder / "results/said/text.txt").read_text() == "ac"
    assert run_plan(chain("a", "b")) == []
    assert (folder / "results/said/text.txt").read_text() == "ab"


def test_a_lost_input_is_made_again_only_when_it_is_needed(folder):
    first, _ = run_plan(chain("a", "b"))
    first.path.write_text("A")
    assert run_plan(chain("a", "b")) == []
    assert len(run_plan(chain("a", "c"))) == 2
    assert (folder / "results/said/text.txt").read_text() == "ac"


def test_publishing_never_overwrites_a_file_of_somebody_elses(folder):
    files.write_text(path := folder / "results/said/text.txt", "there before")
    run_plan(chain("a"))
    path.write_text("edited")
    run_plan(chain("b"))
    assert contents(path.parent) == {
        "text.txt": b"b",
        "text.txt.kept": b"there before",
        "text.txt.kept2": b"edited",
    }


def test_publishing_never_removes_a_last_copy(folder):
    plan = chain("a")
    plan.targets["all"] = [plan.add(PAIR, {}).publish_as("pair", "one")]
    run_plan(plan)
    shutil.rmtree(folder / "work")
    (folder / "results/pair/two").unlink()
    run_plan(chain("a"))
    assert contents(folder / "results/pair") == {"one.kept": b"one"}


def test_stale_results_leave_even_if_the_ledger_was_not_copied(folder):
    run_plan(chain("a"))
    (folder / "results/.published.json").unlink()
    run_plan(chain("b"))
    assert contents(folder / "results/said") == {"text.txt": b"b"}


def test_a_job_that_was_killed_is_next_tried_alone(folder):
    plan = Plan({})
    jobs = [plan.add(TEXT, {"text": number}, seconds=5) for number in range(3)]
    files.write_json(jobs[1].address.lock / "1/owner.json", {"host": "elsewhere", "job": None})
    os.utime(jobs[1].address.lock / "1/owner.json", (0, 0))
    assert batches.make_batches(jobs, lambda job: 1) == [[jobs[1]], [jobs[0], jobs[2]]]


def test_a_failed_job_leaves_nothing_stale_in_results(folder):
    run_plan(chain("a"))
    with pytest.raises(ValueError, match="valid string"):
        run_plan(chain(5))
    assert not (folder / "results/said").exists()


@given(st.lists(st.none() | st.floats(0, 200), max_size=60), st.integers(1, 8))
def test_every_job_is_in_one_batch_and_no_batch_is_long(seconds, slots):
    plan = Plan({})
    jobs = [plan.add(TEXT, {"text": at}, seconds=x) for at, x in enumerate(seconds)]
    made = batches.make_batches(jobs, lambda job: slots)
    assert sorted(job.key for batch in made for job in batch) == sorted(plan.jobs)
    assert len(made) >= min(slots, len(jobs)) and all(made)
    for batch in (batch for batch in made if len(batch) > 1):
        assert max(job.seconds for job in batch) <= batches.SHORT_SECONDS
        assert sum(job.seconds for job in batch) <= batches.BATCH_SECONDS + batches.SHORT_SECONDS


def test_five_hundred_runs_of_seconds_are_a_few_jobs():
    plan = Plan({})
    jobs = [plan.add(TEXT, {"text": number}, seconds=5) for number in range(500)]
    assert len(batches.make_batches(jobs, lambda job: 1)) == 3


@pytest.mark.slow
def test_a_lock_admits_one_at_a_time_and_outlives_no_owner(tmp_path):
    script = f"""
import os, time
from pathlib import Path
from mood_pkg.engine.lock import locked
with locked(Path({str(tmp_path)!r}) / "lock"):
    os.mkdir(inside := {str(tmp_path / "inside")!r})
    time.sleep(0.1)
    os.rmdir(inside)
    os._exit(0)  # without letting go
"""
    rivals = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(5)]
    wait_for(lambda: all(rival.poll() is not None for rival in rivals))
    assert [rival.returncode for rival in rivals] == [0] * 5
    assert lock.was_abandoned(tmp_path / "lock")


def test_an_owner_on_another_node_holds_the_lock_until_it_falls_silent(tmp_path):
    with lock.locked(tmp_path) as first:
        files.write_json(
            owner := tmp_path / "1/owner.json", {"host": "elsewhere", "pid": 1, "job": None}
        )
        assert lock.holder(tmp_path)["host"] == "elsewhere"
        os.utime(owner, (0, 0))
        with lock.locked(tmp_path), pytest.raises(UserError, match="taken this run over"):
            first.check()
