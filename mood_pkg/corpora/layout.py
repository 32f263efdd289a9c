"""Finding things in a folder as archives unpack it, and as people spell its names."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mood_pkg.errors import InputError

MAX_FOLDERS = 200_000
_LEAF_FILES, _CROP = 200, re.compile(r"\d+(\.jpg|_\w+\.npy)")


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def plain(name: str) -> str:
    """A folder's name without the case and punctuation in which editions differ."""
    return re.sub(r"[\W_]", "", name.casefold())


def fold(name: str) -> str:
    """A name as a person reads it: case, and how accents and spaces are encoded, do not count."""
    return unicodedata.normalize("NFKC", name).casefold()


def _subfolders(folder: Path) -> list[Path]:
    found: list[str] = []
    crops = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                found.append(entry.name)
            elif not found and _CROP.fullmatch(entry.name) and (crops := crops + 1) > _LEAF_FILES:
                break  # listing millions of numbered files would take most of a dry run
    return [folder / name for name in sorted(found) if not is_clutter(name)]


def folders(root: Path) -> list[Path]:
    """`root` and every folder below it, through links too, except those that loop."""
    found = [root]
    for folder in found:
        try:
            below = _subfolders(folder)
        except PermissionError:
            if folder.name == "lost+found":
                continue
            raise
        found += (x for x in below if not (x.is_symlink() and any(map(x.samefile, x.parents))))
        if len(found) > MAX_FOLDERS:
            raise InputError(root, f"holds over {MAX_FOLDERS:,} folders. Name the corpus's own.")
    return found


def files(folder: Path, suffixes: set[str]) -> Iterator[Path]:
    for name in sorted(os.listdir(folder)):
        if not is_clutter(name) and os.path.splitext(name)[1].lower() in suffixes:
            yield folder / name


class Locator:
    """Finds the files that a table names, in any letter case and with either slash."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, text: str) -> Path | None:
        if os.path.exists(path := self._base / os.path.expanduser(text)):
            return path
        path = self._base
        for part in Path(text.replace("\\", "/")).parts:
            if not os.path.exists(path / part):
                alike = self._listing(path).get(fold(part), [])
                if len(alike) != 1:
                    return None
                part = alike[0]
            path = path / part
        return path

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for name in os.listdir(folder) if folder.is_dir() else ():
                self._listings[folder].setdefault(fold(name), []).append(name)
        return self._listings[folder]
