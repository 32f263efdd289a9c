"""Receipts, which say what a finished job wrote; and which results are still good."""

import uuid
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from mood_pkg import digests, files
from mood_pkg.engine import paths
from mood_pkg.engine.paths import Address
from mood_pkg.engine.plan import Job, Plan


@dataclass(frozen=True)
class FileFacts:
    size: int
    mtime_ns: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "FileFacts":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, digests.sha256(path))

    def describe(self, path: Path, known: digests.DigestCache) -> bool:
        """Whether the file has this content. It is read only if its time has changed."""
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        if status.st_size != self.size or not path.is_file():
            return False
        if status.st_mtime_ns == self.mtime_ns:
            return True
        return self.sha256 == known.lookup(path, digests.stamp(path), lambda: digests.sha256(path))


@dataclass(frozen=True)
class Receipt:
    id: str  # new each time that the result is made
    files: dict[str, FileFacts]
    # The id of each training behind the result, by key. A training that is done again may come
    # out differently, and what was made from the former one is then out of date.
    trainings: dict[str, str]
    numbered_inputs: dict[str, str]  # the content of each input that has numbered rows, by key
    seconds: float

    @property
    def content(self) -> str:
        return digests.digest({name: facts.sha256 for name, facts in self.files.items()})

    @classmethod
    def issue(
        cls,
        address: Address,
        trainings: dict[str, str],
        numbered_inputs: dict[str, str],
        seconds: float,
    ) -> "Receipt":
        written = {
            path.relative_to(address.folder).as_posix(): FileFacts.of(path)
            for path in address.result_files()
        }
        return cls(uuid.uuid4().hex, written, trainings, numbered_inputs, seconds)

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Receipt":
        written = {name: FileFacts(**facts) for name, facts in fields["files"].items()}
        return replace(cls(**fields), files=written)

    @classmethod
    def read(cls, address: Address) -> "Receipt | None":
        fields = files.read_record(address.receipt)
        return cls.parse(fields) if fields else None


def is_made(address: Address) -> bool:
    """Whether a job has nothing to do here. The driver has checked the files at its start."""
    return Receipt.read(address) is not None and not address.redo.exists()


@dataclass(frozen=True)
class Publication:
    """A result whose files have been copied to results/."""

    folder: str  # its address
    published_in: str
    receipt: Receipt

    def copy_of(self, name: str) -> Path:
        return paths.RESULTS / self.published_in / name


def read_ledger() -> list[Publication]:
    """All that publishing has put into results/."""
    ledger = files.read_record(paths.LEDGER) or files.read_record(paths.LEDGER_COPY)
    return [
        Publication(entry["folder"], entry["published_in"], Receipt.parse(entry["receipt"]))
        for entry in ledger.get("publications", ())
    ]


def write_ledger(publications: list[Publication]) -> None:
    text = files.to_json({"format": 1, "publications": publications})
    for path in (paths.LEDGER, paths.LEDGER_COPY):
        files.write_text(path, text)


class Inventory:
    """Which of a plan's results are good. Asking changes no file."""

    def __init__(self, plan: Plan, forced: set[Job] | None = None) -> None:
        self.plan = plan
        self.forced = forced or set()
        self.cache = digests.DigestCache(paths.DIGESTS)
        self.ledger = read_ledger()
        self._published = {Path(entry.folder): entry for entry in self.ledger}
        self._receipt_of = cache(lambda job: Receipt.read(job.address))
        self._current: dict[Job, Receipt | None] = {}

    def lost_files(self, address: Address, receipt: Receipt) -> list[str]:
        return [
            name
            for name, facts in receipt.files.items()
            if not facts.describe(address.folder / name, self.cache)
        ]

    def whole(self, address: Address) -> Receipt | None:
        """The result's receipt, if each of its files is in work/ or can be had from results/."""
        published = self._published.get(address.folder)
        receipt = Receipt.read(address) or (published.receipt if published else None)
        if receipt is None or address.redo.exists():
            return None
        for name in self.lost_files(address, receipt):
            if not published or not receipt.files[name].describe(
                published.copy_of(name), self.cache
            ):
                return None
        return receipt

    def current(self, job: Job) -> Receipt | None:
        """The job's receipt, unless its result has to be made (again)."""
        if job not in self._current:
            self._current[job] = None if job in self.forced else self._check(job)
        return self._current[job]

    def _check(self, job: Job) -> Receipt | None:
        receipt = self.whole(job.address)
        if receipt is None:
            return None
        if job.stage.refers_to_inputs and not all(map(self.current, job.inputs)):
            return None
        for key, used in receipt.numbered_inputs.items():
            present = self._receipt_of(self.plan.jobs[key])
            if present and present.content != used:
                return None
        for key, used in receipt.trainings.items():
            training = self.current(self.plan.jobs[key])
            if training is None or training.id != used:
                return None
        return receipt
