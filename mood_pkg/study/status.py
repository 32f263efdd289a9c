"""How far each training has come."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from mood_pkg import files
from mood_pkg.study.job import FAILURE
from mood_pkg.study.stages import STAGES, attempt_folder, started_jobs
from mood_pkg.training import lock


@dataclass(frozen=True)
class Status:
    name: str
    state: str
    detail: str
    log: Path | None


def _state(result: Path, folder: Path, key: str) -> tuple[str, str]:
    for record in map(files.read_record, (result, folder / files.RECORD)):
        if record.get("key") == key:
            scores = (x for x in ("weighted_f1", "pair_accuracy") if x in record)
            return "done", ", ".join(f"{name} {record[name]:.3f}" for name in scores)
    progress = files.read_record(folder / "progress.json")
    epoch = f"epoch {progress['epoch']} of {progress['epochs']}" if progress else ""
    if lock.holder(folder / "lock"):
        if not progress:
            return "running", "starting"
        left = timedelta(seconds=round(progress["seconds_left"]))
        unit = "clips" if "runs" in result.parts[-6:] else "samples"
        return "running", f"{epoch}, {progress['per_second']:.0f} {unit}/s, {left} left"
    if failure := files.read_record(folder / FAILURE):
        return "failed", failure["cause"]
    if lock.was_abandoned(folder / "lock"):
        return "failed", "it was killed, and resumes when it is run again"
    return "waiting", f"stopped in {epoch}" if epoch else ""


def statuses(study: Path) -> list[Status]:
    """Each training of the study as it was last started."""
    found = []
    for output, job in started_jobs(study).items():
        if STAGES[job["stage"]].kind == "training":
            name = Path(output).parent.relative_to("results")
            folder = study / attempt_folder(job["key"])
            logs = (files.read_record(folder / "job.json").get("log"), f"logs/{name}.log")
            log = next((study / x for x in logs if x and (study / x).exists()), None)
            found.append(Status(str(name), *_state(study / output, folder, job["key"]), log))
    return found
