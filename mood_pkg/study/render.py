"""One table, written as CSV, Markdown and LaTeX, with users' text kept as text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mood_pkg import files
from mood_pkg.text import to_csv

SYNTHETIC = "SYNTHETIC data: these figures show that the workflow runs, and nothing about people."
BLANK = "–"
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"Δ": r"$\Delta$", "α": r"$\alpha$", "δ": r"$\delta$", "±": r"$\pm$", "×": r"$\times$"},
    **{"†": r"$^\dagger$", "−": "$-$", "–": "--", "*": "{*}", "\n": " "},
}


def score(value: float | None, signed: bool = False) -> str:
    return BLANK if value is None else f"{value:{'+' * signed}.3f}".replace("-", "−")


def latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in text)


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>&$~]|\](?=[(\[:]))", r"\\\1", text).replace("\n", " ")


def to_markdown(view: dict[str, Any]) -> str:
    rows = [list(map(markdown, row)) for row in (view["header"], *view["rows"])]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    notes = map(markdown, view["notes"])
    return "\n\n".join([f"**{markdown(view['title'])}**", "\n".join(lines), *notes]) + "\n"


def to_latex(view: dict[str, Any]) -> str:
    header, *rows = (
        " & ".join(map(latex, row)) + r" \\" for row in (view["header"], *view["rows"])
    )
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}.",
        r"\begin{table*}",
        rf"\caption{{{latex(' '.join([view['title'] + '.', *view['notes']]))}}}",
        r"\centering",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{'l' * len(view['header'])}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def publish(
    out: Path,
    records: list[dict[str, Any]],
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: list[str],
    synthetic: bool,
) -> dict[str, Any]:
    """The CSV has a row a cell, at full precision; the other two have the paper's layout."""
    view = {
        "title": title + " (synthetic)" * synthetic,
        "header": header,
        "rows": rows,
        "notes": [SYNTHETIC] * synthetic + notes,
    }
    data = "synthetic" if synthetic else "real"
    texts = {
        ".csv": to_csv([*records[0], "data"], ([*record.values(), data] for record in records)),
        ".md": to_markdown(view),
        ".tex": to_latex(view),
    }
    for suffix, text in texts.items():
        files.write_text(out.with_suffix(suffix), text)
    names = [out.with_suffix(suffix).name for suffix in texts]
    return {"synthetic": synthetic, "view": view, "cells": records, "files": names}
