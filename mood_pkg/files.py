"""Writing files whole or not at all, and reading JSON records."""

import dataclasses
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg.errors import UserError

PARTIAL = ".partial"
# A finished training's files.
RECORD, WEIGHTS, PREDICTIONS = "metrics.json", "weights.safetensors", "predictions.csv"
LOGITS = "logits.safetensors"
ENCODER_RECORD = "about.json"  # beside a pretrained encoder: its name and licence
PROGRESS = "progress.json"  # while it trains
RECORD_FORMAT = 1
MODEL_FORMAT = 2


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


def mirror(source: Path, target: Path) -> None:
    """Copy a file with its modification time. Tensors, which are large, are linked if possible."""
    with atomic(target) as partial:
        if source.suffix == ".safetensors":
            with suppress(OSError):
                os.link(source, partial)
        if not partial.exists():
            shutil.copy2(source, partial)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if hasattr(value, "model_dump"):  # a pydantic model; training runs without that library
        return value.model_dump()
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
    """The JSON object in a file; empty if the file is absent, damaged or holds something else."""
    try:
        record = read_json(path)
    except (FileNotFoundError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write a result's JSON object, with its format version."""
    write_json(path, {"format": RECORD_FORMAT, **record})


def check_format(path: Path, found: object, known: int) -> None:
    if found != known:
        raise UserError(f"{path} has format {found}, and this release reads {known}; upgrade it.")
