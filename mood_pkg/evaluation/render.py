"""The one table writer: CSV, Markdown and LaTeX, with users' text kept as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabulate import DataRow, Line, TableFormat, tabulate

from mood_pkg import files
from mood_pkg.text import to_csv

SYNTHETIC = "SYNTHETIC data: these figures show that the workflow runs, and nothing about people."
BLANK = "–"
SUFFIXES = ".json", ".csv", ".md", ".tex"
# tabulate's own escapes leave out brackets, stars and Greek, so cells are escaped before it.
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{
        "Δ": r"$\Delta$",
        "α": r"$\alpha$",
        "δ": r"$\delta$",
        "κ": r"$\kappa$",
        "±": r"$\pm$",
        "×": r"$\times$",
    },
    **{"†": r"$^\dagger$", "‡": r"$^\ddagger$", "−": "$-$", "–": "--", "*": "{*}", "\n": " "},
}
_BOOKTABS = TableFormat(
    lineabove=Line(r"\toprule", "", "", ""),
    linebelowheader=Line(r"\midrule", "", "", ""),
    linebetweenrows=None,
    linebelow=Line(r"\bottomrule", "", "", ""),
    headerrow=DataRow("", " & ", r" \\"),
    datarow=DataRow("", " & ", r" \\"),
    padding=0,
    with_header_hide=None,
)


@dataclass(frozen=True)
class View:
    """A table as it is printed."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]


def score(value: float | None, signed: bool = False) -> str:
    if value is None:
        return BLANK
    return format(value, "+.3f" if signed else ".3f").replace("-", "−")


def span(cell: dict[str, Any], prefix: str = "", *, signed: bool = True) -> str:
    """A score's interval, or with the prefix `gain_` a gain's."""
    low, high = cell[f"{prefix}low"], cell[f"{prefix}high"]
    signed = signed and bool(prefix)
    return BLANK if low is None else f"[{score(low, signed)}, {score(high, signed)}]"


def latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in text)


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>&$~]|\](?=[(\[:]))", r"\\\1", text).replace("\n", " ")


def to_markdown(view: View) -> str:
    header, *rows = ([markdown(cell) for cell in row] for row in (view.header, *view.rows))
    body = tabulate(rows, header, "github", disable_numparse=True)
    return "\n\n".join([f"**{markdown(view.title)}**", body, *map(markdown, view.notes)]) + "\n"


def to_latex(view: View) -> str:
    header, *rows = ([latex(cell) for cell in row] for row in (view.header, *view.rows))
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}.",
        r"\begin{table*}",
        rf"\caption{{{latex(' '.join([view.title + '.', *view.notes]))}}}",
        r"\centering",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{'l' * len(header)}}}",
        tabulate(rows, header, _BOOKTABS, disable_numparse=True),
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def write_table_files(
    stem: Path, view: View, cells: list[dict[str, Any]], synthetic: bool, **more: Any
) -> None:
    """The CSV has a row for each cell, at full precision. The JSON record also holds `more`."""
    if synthetic:
        view = replace(view, title=f"{view.title} (synthetic)", notes=[SYNTHETIC, *view.notes])
    data = "synthetic" if synthetic else "real"
    header = list(dict.fromkeys(name for cell in cells for name in cell))
    rows = ([*map(cell.get, header), data] for cell in cells)
    files.write_text(stem.with_suffix(".csv"), to_csv([*header, "data"], rows))
    files.write_text(stem.with_suffix(".md"), to_markdown(view))
    files.write_text(stem.with_suffix(".tex"), to_latex(view))
    record = {"synthetic": synthetic, "view": view, "cells": cells, **more}
    files.write_record(stem.with_suffix(".json"), record)
