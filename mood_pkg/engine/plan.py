"""A study as jobs, each with a key made from all that decides its result."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from mood_pkg import files
from mood_pkg.digests import digest
from mood_pkg.engine import paths
from mood_pkg.engine.paths import Address
from mood_pkg.errors import UserError

_FORMAT = 2


@dataclass(frozen=True)
class Stage:
    """A kind of job. The rule of the same name in `rules/` runs it."""

    name: str
    # As module:name. Its first argument is `file`, or else the result's folder; a training's is
    # its session. A training or a device job may be given a GPU.
    function: str
    folder: str  # under work/
    file: str = ""
    kind: Literal["plain", "device", "training"] = "plain"
    # Raise it when a change to the code changes the stage's results: studies then redo them.
    version: int = 1
    # The result holds the paths of its inputs, and is of no use once one of them is lost.
    refers_to_inputs: bool = False
    # What is made from it counts on the order and number of its rows. If it is lost, and comes out
    # differently when it is made again, then that is out of date.
    has_numbered_rows: bool = False

    def addresses(self, pattern: str) -> list[Address]:
        """The stored results whose keys match a glob pattern."""
        return [Address(folder) for folder in sorted((paths.WORK / self.folder).glob(pattern))]


@dataclass(frozen=True)
class Unkeyed:
    """An argument that does not decide the result, such as where the corpus lies today."""

    value: Any


@dataclass(eq=False)
class Job:
    stage: Stage
    key: str
    inputs: list["Job"]
    args: dict[str, Any] = field(default_factory=dict)
    seconds: float | None = None  # a rough estimate for one core; short jobs share a process
    # Its files are published in this folder of results/. Those named can be asked for as targets.
    published_in: str | None = None
    published_names: list[str] = field(default_factory=list)

    @cached_property
    def address(self) -> Address:
        return Address(paths.WORK / self.stage.folder / self.key)

    @cached_property
    def flag(self) -> Path:
        return self.address.flag(self.stage.name)

    @property
    def path(self) -> Path:
        """What its function writes, and what later jobs are given."""
        return self.address.folder / self.stage.file

    @property
    def name(self) -> str:
        """For messages."""
        if self.published_in is None:
            return f"{self.stage.name} {self.key}"
        if self.stage.kind == "training":
            return self.published_in
        return (Path(self.published_in) / self.published_names[0]).as_posix()

    def publish_as(self, folder: str, *names: str) -> "Job":
        self.published_in, self.published_names = folder, list(names)
        return self

    def plain_args(self) -> dict[str, Any]:
        """The arguments, with the path of its result in place of each job."""
        return dict(_with_paths(self.args))


def _with_paths(value: Any) -> Any:
    if isinstance(value, Job):
        return value.path
    if isinstance(value, Unkeyed):
        return _with_paths(value.value)
    if isinstance(value, dict):
        return {name: _with_paths(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_paths(item) for item in value]
    return value


def jobs_in(value: Any) -> Iterator[Job]:
    """The jobs in an argument, at any depth."""
    if isinstance(value, Job):
        yield value
    elif isinstance(value, Unkeyed):
        yield from jobs_in(value.value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from jobs_in(item)


def _keyed(value: Any) -> Any:
    """What a key takes from a value.

    It leaves out None, and fields that have their default or are not compared.
    So a new argument or setting changes no key until it is used, and neither does their order.
    """
    if isinstance(value, Job):
        return value.key
    if dataclasses.is_dataclass(value):
        fields = (x for x in dataclasses.fields(value) if x.compare)
        value = {x.name: own for x in fields if (own := getattr(value, x.name)) != x.default}
    elif hasattr(value, "model_dump"):  # a pydantic model
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        return {
            name: _keyed(value[name])
            for name in sorted(value)
            if value[name] is not None and not isinstance(value[name], Unkeyed)
        }
    if isinstance(value, list | tuple):
        return [_keyed(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)  # 3 and 3.0 are one setting
    return value


def key_of(stage: Stage, args: dict[str, Any]) -> str:
    return digest(stage.name, stage.version, _keyed(args))


@dataclass
class Plan:
    resources: dict[str, Any]
    jobs: dict[str, Job] = field(default_factory=dict)  # by key; a job follows its inputs
    targets: dict[str, list[Job]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # targets, each with the reason
    protected: list[str] = field(default_factory=list)  # folders of results/ that it reads
    # Planning changes nothing of the user's. These are done or said when a real run starts.
    snapshots: dict[Path, Callable[[Path], None] | None] = field(default_factory=dict)
    chores: list[Callable[[], None]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add(
        self, stage: Stage, args: dict[str, Any], *, key: str = "", seconds: float | None = None
    ) -> Job:
        """The job that calls the stage with these arguments. Jobs among them are its inputs."""
        key = key or key_of(stage, args)
        if key not in self.jobs:
            self.jobs[key] = Job(stage, key, list(dict.fromkeys(jobs_in(args))), args, seconds)
        return self.jobs[key]

    def snapshot(self, key: str, name: str, write: Callable[[Path], None]) -> Path:
        """A file with some input as it is now, for jobs that start days later.

        `key` must be a digest of its content.
        """
        path = paths.SNAPSHOTS / key / name
        self.snapshots[path] = write
        return path

    def target(self, name: str) -> list[Job]:
        """The jobs behind a target's name, a file in results/, or a rule's output."""
        if name in self.targets:
            return self.targets[name]
        path = Path(os.path.relpath(name))
        for job in self.jobs.values():
            published = (paths.RESULTS / str(job.published_in) / x for x in job.published_names)
            if path == job.flag or path in published:
                return [job]
        if path.stem in self.left_out:
            raise UserError(f"{name} is left out, as {self.left_out[path.stem]}.")
        raise UserError(
            f"{name} is left out of this study, or is not a target. Name a table that config.yaml "
            "asks for, a run's metrics.json, a model's model.json, or results/report.html."
        )

    def downstream(self, jobs: Iterable[Job]) -> set[Job]:
        """These jobs, and all that are made from them."""
        found = set(jobs)
        for job in self.jobs.values():
            if not found.isdisjoint(job.inputs):
                found.add(job)
        return found

    def save(self, batches: list[list[Job]]) -> None:
        """Write it without the arguments, which are in each job's spec."""
        stages = {job.stage.name: job.stage for job in self.jobs.values()}
        jobs = {
            job.key: {
                "stage": job.stage.name,
                "inputs": [x.key for x in job.inputs],
                "published_in": job.published_in,
                "published_names": job.published_names,
            }
            for job in self.jobs.values()
        }
        saved = {
            "format": _FORMAT,
            "resources": self.resources,
            "protected": self.protected,
            "snapshots": list(self.snapshots),
            "stages": stages,
            "jobs": jobs,
            "batches": [[job.key for job in batch] for batch in batches],
        }
        files.write_text(paths.PLAN, files.to_json(saved))


def started_plan() -> tuple[Plan, list[list[Job]]] | None:
    """The plan as the study was last started, and the batches that were to run; None if lost."""
    saved = files.read_record(paths.PLAN)
    if saved.get("format") != _FORMAT:
        return None
    plan = Plan(saved["resources"], protected=saved["protected"])
    plan.snapshots = dict.fromkeys(map(Path, saved["snapshots"]))
    stages = {name: Stage(**fields) for name, fields in saved["stages"].items()}
    for key, fields in saved["jobs"].items():
        inputs = [plan.jobs[x] for x in fields.pop("inputs")]
        plan.jobs[key] = Job(stages[fields.pop("stage")], key, inputs, **fields)
    return plan, [[plan.jobs[key] for key in batch] for batch in saved["batches"]]


def require_started_plan() -> tuple[Plan, list[list[Job]]]:
    started = started_plan()
    if started is None:
        raise UserError(f"{paths.PLAN.absolute()} is lost. Run the study again.")
    return started
