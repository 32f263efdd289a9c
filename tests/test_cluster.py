"""Both cluster profiles on a real SLURM, and its part of the fault drill."""

import os
import signal

import pytest

from tests.faults import checkpoint, driver, never_twice_at_once
from tests.helpers import Study, mood, run, wait_for

pytestmark = pytest.mark.slow
PROFILES = ["slurm", "slurm-submitit"]
drill = pytest.mark.drill


def options(profile):
    return [
        "models",
        "--profile",
        f"profiles/{profile}",
        "--slurm-init-seconds-before-status-checks",
        "7",
        "--latency-wait",
        "5",
    ]


def on_cluster(study, slurm):
    run("cp", "-r", os.path.dirname(__file__) + "/../profiles", study.folder)
    study.env = slurm | {"HF_HUB_OFFLINE": "1"}
    return study


def queue(study):
    return run("squeue", "-h", "-o", "%i", env=study.env).stdout.split()


@pytest.mark.parametrize("profile", PROFILES)
def test_a_study_gives_the_same_tables_as_a_local_run(corpora, slurm, tmp_path, profile):
    local, cluster = (
        Study.small(tmp_path / name, corpora, data={"shards": 1})
        for name in ("local", "on cluster")
    )
    on_cluster(cluster, slurm).set(
        resources={"stage_dir": tmp_path / "node", "gpu_jobs": {"partition": "gpu"}}
    )
    with driver(cluster, *options(profile)) as process:
        local.run("models")
    assert process.returncode == 0, (cluster.folder / "driver.log").read_text()[-4000:]
    assert cluster.outcome() == local.outcome()
    assert len(list(tmp_path.glob("node/*/*.h5"))) == 2
    assert len(list(cluster.folder.glob("work/runs/*/slurm"))) == (
        4 if "submitit" in profile else 0
    )
    assert "Nothing to be done" in cluster.run("models").text


@pytest.mark.parametrize("profile", PROFILES)
def test_only_trainings_ask_for_a_gpu_and_they_insist(corpora, slurm, tmp_path, profile):
    resources = {"device": "auto", "gpu_jobs": {"partition": "gpu", "minutes": 7}}
    study = on_cluster(
        Study.small(
            tmp_path, data={"corpus": corpora / "Aff-Wild2", "shards": 1}, resources=resources
        ),
        slurm,
    )
    assert "promised a GPU" in study.run(*options(profile), "--retries", "0", ok=False).text
    listing = run(
        "sacct", "-XnP", "-o", "WorkDir,Partition,Timelimit,ReqTRES", env=slurm
    ).stdout.splitlines()
    ours = [
        (*row[1:3], "gres/gpu=1" in row[3])
        for x in listing
        if (row := x.split("|"))[0] == str(tmp_path)
    ]
    assert ours == [("cpu", "04:00:00", False)] * 2 + [("gpu", "00:07:00", True)]


def test_a_refused_job_shows_as_failed(prepared, slurm, tmp_path):
    study = on_cluster(prepared(150)[0].copy(tmp_path / "study"), slurm)
    study.set(resources={"gpu_jobs": {"partition": "nowhere"}})
    study.run(*options("slurm-submitit"), "--retries", "0", ok=False)
    assert "SLURM refused the job" in mood("status", study.folder).stdout


@pytest.fixture(scope="module")
def prepared(corpora, tmp_path_factory):
    """For a number of epochs: a study with only its training left, and an undisturbed outcome."""
    made = {}

    def prepare(epochs):
        if epochs not in made:
            folder = tmp_path_factory.mktemp("prepared")
            study = Study.small(
                folder / "study",
                data={"corpus": corpora / "Aff-Wild2"},
                training={"epochs": epochs},
                resources={"checkpoint_seconds": 1},
            )
            study.run("--until", "index")
            (calm := study.copy(folder / "calm")).run("models")
            made[epochs] = study, calm.outcome()
        return made[epochs]

    return prepare


def preempt(study, process):
    run(
        "sbatch",
        "--wait",
        "-p",
        "urgent",
        "-c",
        "4",
        "-o",
        "/dev/null",
        "--wrap",
        "sleep 2",
        env=study.env,
    )


def cancel(study, process):
    run("scancel", *queue(study), env=study.env)


def ctrl_c(study, process):
    os.killpg(process.pid, signal.SIGINT)
    process.wait(timeout=120)
    wait_for(lambda: not queue(study), 30)


def kill_driver(study, process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    study.run("--unlock")


def kill_driver_and_let_the_job_finish(study, process):
    kill_driver(study, process)
    wait_for(lambda: not queue(study))


# The fault, the job's partition, and whether the driver should get through it by itself.
FAULTS = {
    "preempted without grace": (preempt, "cpu", True),
    "preempted with grace": (preempt, "gpu", True),
    "time limit": (lambda *_: None, "cpu", True),
    "scancel": (cancel, "cpu", True),
    "ctrl-c": (ctrl_c, "cpu", False),
    "killed driver": (kill_driver, "cpu", False),
    "job finished without a driver": (kill_driver_and_let_the_job_finish, "cpu", False),
}
QUICK = {
    ("scancel", "slurm"),
    ("preempted without grace", "slurm-submitit"),
    ("killed driver", "slurm-submitit"),
}


@pytest.mark.parametrize(
    ("fault", "profile"),
    [pytest.param(x, y, marks=() if (x, y) in QUICK else drill) for x in FAULTS for y in PROFILES],
)
def test_fault(prepared, slurm, tmp_path, fault, profile):
    strike, partition, survives = FAULTS[fault]
    base, undisturbed = prepared({"time limit": 1100, "preempted with grace": 300}.get(fault, 150))
    study = on_cluster(base.copy(tmp_path / "study"), slurm)
    study.set(
        resources={
            "gpu_jobs": {"partition": partition, "minutes": 1 if fault == "time limit" else 30}
        }
    )
    with never_twice_at_once(study):
        with driver(study, *options(profile)) as process:
            checkpoint(study)
            strike(study, process)
        assert (process.returncode == 0) == survives, (study.folder / "driver.log").read_text()[
            -4000:
        ]
        study.run(*options(profile))
    assert study.outcome() == undisturbed
    (record,) = study.records().values()
    assert (record["resumed"] > 0) == ("driver" not in fault)
    if "driver" in fault and "submitit" in profile:
        assert len(list(study.folder.glob("work/runs/*/slurm/*_log.out"))) == 1  # no second job
    wait_for(lambda: not queue(study), 60)
