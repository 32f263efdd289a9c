# How a rule finds its inputs, parameters and resources in the study's plan.

from mood_pkg.engine.driver import python_command
from mood_pkg.engine.gpus import local_gpus
from mood_pkg.experiments.workflow import StudyWorkflow

# Reads config.yaml and the corpus, and stops here on anything that would make the numbers wrong.
study = StudyWorkflow(workflow, config)


wildcard_constraints:
    key="[0-9a-f-]+",


def waiting_for(flags):
    # Keys and contents decide what is out of date, so the time of a finished input must not.
    return flags.awaited + [ancient(flag) for flag in flags.finished]


def made_by(*rule_names):
    """An input: those results of these rules that the job reads."""
    return lambda wildcards: waiting_for(study.schedule.inputs(wildcards.key, rule_names))


def planned(name):
    """A parameter: the argument of this name that the job's function is called with.

    The job reads it from the spec in its folder. To change it, edit config.yaml and not the rule.
    """
    return lambda wildcards: study.schedule.parameter(wildcards.key, name)


def job_folders(wildcards):
    """The job's own folder, and those of the short jobs that share its process."""
    return study.schedule.folders(wildcards.key)


CPU, GPU = study.resources["cpu_jobs"], study.resources["gpu_jobs"]
WANTS_GPU = study.resources["device"] != "cpu"
# The slurm-submitit profile is the one that limits `launchers`.
SUBMITIT = "launchers" in workflow.global_resources.keys() and not workflow.remote_exec
# Each calls the function that mood_pkg/experiments/stages.py names for the rule.
MAKE = python_command("job", "node" if workflow.remote_exec else "local")
TRAIN = python_command("job", "submitit") if SUBMITIT else MAKE
PUBLISH = python_command("publish")

GPU_SHARES = len(local_gpus()) * study.resources["runs_per_gpu"] if WANTS_GPU else 0
if GPU_SHARES and not workflow.remote_exec:
    workflow.register_resource("gpu_shares", GPU_SHARES)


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
