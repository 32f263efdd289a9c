"""Every path that the engine uses. All are relative to the study's folder, where jobs run."""

from dataclasses import dataclass
from pathlib import Path

WORK = Path("work")
RESULTS = Path("results")
PLAN = WORK / "plan.json"  # as the study was last started
PUBLISHED = WORK / "published"  # the output of `rule publish`
PUBLISH_LOCK = WORK / ".publish-lock"
LEDGER = RESULTS / ".published.json"  # not under work/, so that it outlives a purge
LEDGER_COPY = WORK / "published.json"  # for when results/ is copied without its hidden files
SNAPSHOTS = WORK / "snapshots"
GPU_LOCKS = WORK / "gpus"
CACHES = WORK / "checked"
DIGESTS = CACHES / "digests.json"


@dataclass(frozen=True)
class Address:
    """The folder of one result, `work/<kind>/<key>`, and the engine's own files in it."""

    folder: Path

    @property
    def spec(self) -> Path:
        """The function to call, and its arguments."""
        return self.folder / ".spec.json"

    @property
    def receipt(self) -> Path:
        """Written last: the size and hash of each file of the result."""
        return self.folder / ".receipt.json"

    @property
    def redo(self) -> Path:
        """Present from when a result is called for again until it has been made again."""
        return self.folder / ".redo.json"

    def flag(self, rule: str) -> Path:
        """The rule's output.

        Snakemake deletes a job's outputs before it starts and when it fails, so the result's
        own files must not be among them.
        """
        return self.folder / f"{rule}.done"

    @property
    def lock(self) -> Path:
        return self.folder / ".lock"

    @property
    def failure(self) -> Path:
        return self.folder / ".failure.json"

    @property
    def submission(self) -> Path:
        """The SLURM job that submitit was last given this result in."""
        return self.folder / ".submission.json"

    @property
    def submit_lock(self) -> Path:
        return self.folder / ".submit-lock"

    @property
    def slurm_logs(self) -> Path:
        return self.folder / "slurm"

    def result_files(self) -> list[Path]:
        """What the job's function has written: all but hidden files, the flag and SLURM's."""
        return sorted(
            path
            for path in self.folder.rglob("*")
            if path.is_file()
            and path.suffix != ".done"
            and self.slurm_logs not in path.parents
            and not any(part.startswith(".") for part in path.relative_to(self.folder).parts)
        )


def log_file(rule: str, key: str) -> Path:
    return Path("logs") / rule / f"{key}.log"
