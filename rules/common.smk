# How a rule finds its inputs and its resources in the study's plan.

from mood_pkg.study.driver import job_command
from mood_pkg.study.gpus import local_gpus

CPU, GPU = study.resources["cpu_jobs"], study.resources["gpu_jobs"]
WANTS_GPU = study.resources["device"] != "cpu"
# The slurm-submitit profile is the one that limits `launchers`.
SUBMITIT = "launchers" in workflow.global_resources.keys() and not workflow.remote_exec
JOB = job_command("node" if workflow.remote_exec else "local")
TRAIN = job_command("submitit") if SUBMITIT else JOB

GPU_SHARES = len(local_gpus()) * study.resources["runs_per_gpu"] if WANTS_GPU else 0
if GPU_SHARES and not workflow.remote_exec:
    workflow.register_resource("gpu_shares", GPU_SHARES)


wildcard_constraints:
    key="[0-9a-f]{16}",
    base="[0-9a-f]{16}",
    n=r"\d+",
    t=r"\d+",
    s=r"\d+",


def planned(output):
    """A job's inputs: its spec, which names all of its settings, and then the files it reads."""

    def inputs(wildcards):
        job = study.job(output.format(**wildcards))
        return [job["spec"] if job["stale"] else ancient(job["spec"]), *job["inputs"]]

    return inputs


def target(name):
    return lambda wildcards: study.target(name)


def slurm(jobs):
    wanted = {
        "mem_mb": jobs["memory_mb"],
        "runtime": jobs["minutes"],
        "slurm_partition": jobs["partition"],
        "slurm_account": study.resources["account"],
        "gres": WANTS_GPU and jobs.get("gres"),
    }
    return {name: value for name, value in wanted.items() if value}


ON_CPU = slurm(CPU)
ON_GPU = slurm(GPU) | {"gpu_shares": lambda wildcards: int(GPU_SHARES > 0 and workflow.local_exec)}
ON_TRAINER = {"launchers": 1} if SUBMITIT else ON_GPU
TRAINER_THREADS = 1 if SUBMITIT else GPU["threads"]
