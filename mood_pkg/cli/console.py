"""Printing for people."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from tabulate import tabulate

# Names from a corpus are text, never rich's markup.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    print(f"\n{tabulate(cells, header, disable_numparse=True)}\n")
