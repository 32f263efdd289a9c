"""Which code trains, so that runs by different code are not compared unnoticed."""

import ast
from functools import cache
from importlib.metadata import version
from pathlib import Path

from mood_pkg.digests import digest

_PACKAGE = Path(__file__).resolve().parents[1]
_MODULES = (
    "training/*.py",
    "models/*.py",
    "store/shards.py",
    "store/features.py",
    "evaluation/scores.py",
)


def _statements(path: Path) -> str:
    """A module's source without comments, docstrings or formatting."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        can_have_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if can_have_docstring and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return ast.unparse(tree)


@cache
def training_code() -> str:
    """A digest of the modules that train, and torch's version, as in `1f3a9c0e, torch 2.14.1`."""
    paths = sorted(path for pattern in _MODULES for path in _PACKAGE.glob(pattern))
    return f"{digest(*map(_statements, paths))[:8]}, torch {version('torch')}"
