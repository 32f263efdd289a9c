"""Checkpoints: whole or ignored, and only ever resumed by the run that made them."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import torch

from mood_pkg.files import atomic, check_format

log = logging.getLogger(__name__)
FORMAT = 1


class Checkpoints:
    """The newest two, so that a damaged one costs an interval and not the run."""

    def __init__(self, folder: Path, key: str) -> None:
        self._key = key
        self._newest, self._older = folder / "checkpoint.pt", folder / "checkpoint.older.pt"

    def save(self, state: dict[str, Any]) -> None:
        with atomic(self._newest) as partial:
            with partial.open("wb") as file:
                try:
                    torch.save({"format": FORMAT, "key": self._key, "state": state}, file)
                except RuntimeError as error:  # torch hides a full disk behind its own error
                    raise (error.__context__ or error) from None
            if self._newest.exists():
                self._newest.replace(self._older)

    def load(self) -> dict[str, Any] | None:
        for path in (self._newest, self._older):
            if not path.exists():
                continue
            if not _is_whole(path):
                log.warning("%s is damaged, and is dropped", path)
                path.unlink()
                continue
            saved = torch.load(path, map_location="cpu", weights_only=True)
            check_format(path, saved["format"], FORMAT)
            if saved["key"] == self._key:
                return dict(saved["state"])
            log.warning("%s was made with other settings or data, and is ignored", path)
        return None

    def clear(self) -> None:
        self._newest.unlink(missing_ok=True)
        self._older.unlink(missing_ok=True)


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None  # torch.load does not check the CRCs
    except zipfile.BadZipFile:
        return False
