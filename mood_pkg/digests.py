"""Short names for contents, and a cache that spares reading unchanged files again."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg import files


def digest(*parts: Any) -> str:
    """16 hex digits for some arrays and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else files.to_json(part).encode()
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.hexdigest()[:16]


def sha256(path: Path | str) -> str:
    hasher = hashlib.sha256()
    # hashlib.file_digest clears a large buffer for every file, which is slow for small crops.
    with open(path, "rb", buffering=0) as file:
        while block := file.read(2**16):
            hasher.update(block)
    return hasher.hexdigest()


def size_and_times(file: Path | os.DirEntry[str]) -> tuple[int, int, int]:
    """If these are as before, so is the content. The change time cannot be set back."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp(*paths: Path) -> str:
    """Changes whenever one of the files may have; reads none of them."""
    return digest(*map(size_and_times, paths))


def fingerprint(*paths: Path) -> str:
    """Changes just when the content of one of the files does."""
    return digest(*map(sha256, paths))


class DigestCache:
    """The digest that each path had at a stamp, kept in a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries = files.read_record(path)
        self._has_changed = False

    def get(self, path: Path, stamp: str) -> str | None:
        known_stamp, known_digest = self._entries.get(str(path), (None, None))
        return known_digest if known_stamp == stamp else None

    def put(self, path: Path, stamp: str, found: str) -> None:
        self._entries[str(path)] = stamp, found
        self._has_changed = True

    def lookup(self, path: Path, stamp: str, compute: Callable[[], str]) -> str:
        """The cached digest, or else the computed one."""
        found = self.get(path, stamp)
        if found is None:
            found = compute()
            self.put(path, stamp, found)
        return found

    def save(self) -> None:
        if self._has_changed:
            files.write_text(self._path, files.to_json(self._entries), durable=False)
            self._has_changed = False
