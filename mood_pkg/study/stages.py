"""The kinds of job, and a job as the planner describes it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mood_pkg import files
from mood_pkg.config.settings import Resources
from mood_pkg.errors import UserError


@dataclass(frozen=True)
class Stage:
    function: str
    # Raise it when a change to the code changes the stage's results: studies then redo them.
    version: int
    kind: Literal["plain", "device", "training"] = "plain"


STAGES = {
    "fetch_detector": Stage("media.detector:fetch_detector", 1),
    "fetch_encoder": Stage("models.siamese:fetch_encoder", 1),
    "shard": Stage("store.ingest:write_shard", 1),
    "faces": Stage("store.faces:write_faces", 1),
    "index": Stage("labels.index:write_index", 1),
    "siamese": Stage("training.siamese:train_siamese", 1, "training"),
    "embed": Stage("training.delta:write_embeddings", 1, "device"),
    "delta": Stage("training.delta:write_delta", 1),
    "train": Stage("training.mood:train_mood", 1, "training"),
    "summary": Stage("study.summary:write_summary", 1),
    "agreement": Stage("study.summary:write_agreement", 1),
    "table": Stage("study.tables:write_table", 1),
    "export_mood": Stage("study.export:export_mood", 1),
    "recordings": Stage("store.recordings:write_recordings", 1),
    "descriptors": Stage("valence.descriptors:write_descriptors", 1),
    "stream": Stage("training.streams:train_stream", 1, "training"),
    "features": Stage("training.streams:write_features", 1, "device"),
    "fit": Stage("valence.fit:write_fit", 1),
    "valence_table": Stage("study.valence_table:write_valence_table", 1),
    "export_valence": Stage("study.export:export_valence", 1),
    "report": Stage("report.study:write_report", 1),
}

WORK = Path("work")
PLAN = WORK / "plan.json"


def key_of(stage: str, *parts: Any) -> str:
    """A name for all that decides a job's result."""
    return files.digest(stage, STAGES[stage].version, *parts)


def started_jobs(study: Path) -> dict[str, dict[str, Any]]:
    """The study's jobs by their outputs, as it was last started."""
    if not (plan := files.read_record(study / PLAN)):
        raise UserError(
            f"no study has been started in {study.absolute()}. Start it with `mood run`."
        )
    return dict(plan["jobs"])


def attempt_folder(key: str) -> Path:
    """A training's checkpoints, lock and finished files. Snakemake never deletes anything here."""
    return WORK / "runs" / key


@dataclass(frozen=True)
class Job:
    """An output under work/ has the key in its name; one under results/ is JSON that holds it."""

    stage: str
    key: str
    output: Path
    args: dict[str, Any]
    inputs: list[Path] = field(default_factory=list)

    @property
    def spec(self) -> Path:
        return WORK / "specs" / f"{self.stage}-{files.digest(self.output)[:6]}-{self.key}.json"

    @property
    def is_result(self) -> bool:
        return self.output.parts[0] == "results"


@dataclass
class Plan:
    resources: Resources
    kept: list[Path] = field(default_factory=list)  # folders that the settings name as inputs
    jobs: dict[Path, Job] = field(default_factory=dict)
    targets: dict[str, list[Path]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def results_for(self, outputs: list[Path]) -> list[Path]:
        """These outputs and every result behind them, lest Snakemake overlook a lost one."""
        found = dict.fromkeys(pending := list(outputs))
        for output in pending:
            for needed in self.jobs[output].inputs:
                if needed not in found and self.jobs[needed].is_result:
                    found[needed] = None
                    pending.append(needed)
        return list(found)

    def add(
        self, stage: str, key: str, output: Path | str, needs: list[Path], /, **args: Any
    ) -> Job:
        """`{key}` in the output's name stands for the key."""
        job = Job(stage, key, Path(str(output).replace("{key}", key)), args, needs)
        return self.jobs.setdefault(job.output, job)
