"""Safe writing, and digests of settings and sources."""

import dataclasses
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg.errors import UserError

PARTIAL = ".partial"
# A finished training's files.
RECORD, WEIGHTS, PREDICTIONS = "metrics.json", "weights.safetensors", "predictions.csv"
LOGITS = "logits.safetensors"
RECORD_FORMAT = MODEL_FORMAT = 1


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a name unique to this attempt, which becomes `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")
    try:
        yield partial
        if durable:  # or a node's crash could leave the new name on an empty file
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as partial:
        partial.write_text(text, encoding="utf-8")


def copy(source: Path, target: Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(source, partial)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def as_plain(value: Any) -> Any:
    return json.loads(to_json(value))


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    write_text(path, to_json(value, indent=2) + "\n", durable=durable)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_record(path: Path) -> dict[str, Any]:
    """A JSON object that may not have been written, or not whole; empty if so."""
    try:
        return dict(read_json(path))
    except (FileNotFoundError, json.JSONDecodeError):
        return {}


def check_format(path: Path, found: object, known: int) -> None:
    if found != known:
        raise UserError(f"{path} has format {found}, and this release reads {known}; upgrade it.")


def digest(*parts: Any) -> str:
    """A short name for some settings and arrays."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else to_json(part).encode()
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.hexdigest()[:16]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(file: Path | os.DirEntry[str]) -> tuple[int, int]:
    """What tells that a source file has changed, without reading it."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def fingerprint(*paths: Path) -> str:
    return digest(*((path.name, *stamp(path)) for path in paths))
