"""Keeping a study's folder in step with its plan: nothing stale stays, and no training is lost."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mood_pkg import files
from mood_pkg.study.stages import STAGES, WORK, Job, Plan, attempt_folder, started_jobs

RESULTS = Path("results")
_RUN_FILES = files.WEIGHTS, files.LOGITS, files.PREDICTIONS, files.RECORD  # the record goes last
_ABANDONED_SECONDS = 24 * 3600


def copy_run(source: Path, target: Path) -> None:
    for name in _RUN_FILES:
        if (source / name).exists():
            with files.atomic(target / name) as partial:
                with suppress(OSError):  # a link spares the large file, on disks that have them
                    if name == files.WEIGHTS:
                        os.link(source / name, partial)
                if not partial.exists():
                    shutil.copyfile(source / name, partial)


def _is_incomplete(record: Path) -> bool:
    made = files.read_record(record)
    return not made or not all((record.parent / name).exists() for name in made.get("files", ()))


def discard_damaged(plan: Plan) -> None:
    """Remove what was cut short or has lost a file, so that it is made again."""
    from mood_pkg.store.hdf5 import is_damaged

    for output, job in plan.jobs.items():
        check = _is_incomplete if job.is_result else is_damaged
        if output.suffix in (".json", ".h5") and output.exists() and check(output):
            output.unlink()
    # Trainings reach the shards through an index, so Snakemake would not miss a lost one.
    lost = {
        job.output for job in plan.jobs.values() if job.stage == "shard" and not job.output.exists()
    }
    for job in plan.jobs.values():
        if job.stage == "index" and not lost.isdisjoint(job.inputs):
            job.output.unlink(missing_ok=True)


def write_spec(job: Job, plan: Plan, *, starting: bool) -> bool:
    """Describe the job in a file. True if its output is there, but was made from something else.

    Until a run starts, an existing spec is left alone: a running study may be about to read it.
    """
    made_from = files.read_record(job.output).get("key", job.key) if job.is_result else job.key
    stale = made_from != job.key
    if stale or starting or not job.spec.exists():
        spec = {
            **{"stage": job.stage, "key": job.key, "output": job.output, "args": job.args},
            "reads": {str(x): plan.jobs[x].key for x in job.inputs if plan.jobs[x].is_result},
            "resources": plan.resources,
            "replaces": made_from,  # Snakemake overlooks a newer input whose checksum it knows
        }
        text = files.to_json(spec)
        if not starting or not job.spec.exists() or job.spec.read_text("utf-8") != text:
            files.write_text(job.spec, text, durable=False)
    return stale


def _records() -> Iterator[Path]:
    yield from RESULTS.glob(f"runs/**/{files.RECORD}")
    for pattern in (
        "siamese/*.json",
        "tables/*.json",
        "data/*.json",
        "models/*/*.json",
        "valence/*/*.json",
        "*.json",
    ):
        yield from RESULTS.glob(pattern)


def retire_stale(plan: Plan) -> None:
    """Take out of results/ what the plan no longer holds. Trainings are kept under work/runs."""
    for record in list(_records()):
        if (key := files.read_record(record).get("key")) is None:
            continue
        is_run = record.name == files.RECORD
        if is_run and not (attempt_folder(key) / files.RECORD).exists():
            copy_run(record.parent, attempt_folder(key))
        planned = record in plan.jobs and plan.jobs[record].key == key
        if planned or record.parent.resolve() in plan.kept:
            continue
        for name in (*files.read_record(record).get("files", ()), record.name):
            (record.parent / name).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs(record.parent)


def remove_abandoned() -> None:
    """Partial files of jobs that were killed. A young one may belong to a job that still runs."""
    for folder in (WORK, RESULTS):
        for path in folder.rglob(f".*{files.PARTIAL}"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()


def unused(study: Path) -> list[Path]:
    """What lies in work/ that the study, as it was last started, does not use."""
    jobs = started_jobs(study)
    used = set(map(Path, jobs)) | {Path(job["spec"]) for job in jobs.values()}
    used |= {
        attempt_folder(x["key"]) for x in jobs.values() if STAGES[x["stage"]].kind == "training"
    }
    patterns = [
        f"{name}/*" for name in ("shards", "index", "delta", "faces", "runs", "specs", "valence")
    ]
    found = (
        path for pattern in (*patterns, "embeddings/*/*") for path in (study / WORK).glob(pattern)
    )
    return sorted(
        path for path in found if path.relative_to(study) not in used and path.name[0] != "."
    )
