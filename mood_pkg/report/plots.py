"""The report's plots. Each is also saved as PDF."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mood_pkg import files
from mood_pkg.evaluation.scoring import scoring_of
from mood_pkg.evaluation.tables import SIGNS, shown
from mood_pkg.report.page import data_url

Record = dict[str, Any]
_COLOURS = (
    "#3b4252",
    "#1f7a8c",
    "#d98a00",
    "#c2472f",
    "#7b5ea7",
    "#5a9a4b",
    "#b0739a",
    "#8a8f98",
    "#4c78c9",
)
STYLE: dict[Any, Any] = {
    "figure.figsize": (3.7, 2.8),
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.w_pad": 0.08,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[x[1:] for x in _COLOURS]})",
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "text.parse_math": False,  # a $ in a name is only a $
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    url: str


@dataclass(frozen=True)
class Plotter:
    folder: Path
    synthetic: bool

    def _save(self, axes: Axes, name: str, caption: str, legend: int = 0) -> Plot:
        figure = axes.figure
        assert isinstance(figure, Figure)
        if legend:
            figure.legend(
                loc="outside upper center", ncols=legend, columnspacing=1, handlelength=1.4
            )
        if self.synthetic:
            axes.set_title("synthetic", loc="right", pad=2, fontsize=7, color="#a86a00")
        with files.atomic(self.folder / f"{name}.pdf") as partial:
            figure.savefig(partial, format="pdf")
        figure.savefig(svg := io.BytesIO(), format="svg")
        return Plot(name, caption, data_url("svg+xml", svg.getvalue()))

    def sweep(self, name: str, table: Record) -> Plot:
        """Each model against the table's settings; without settings, the models side by side."""
        axes, cells = Figure().subplots(), pd.DataFrame(table["cells"])
        scoring = scoring_of(table["cells"][0])
        labels = [", ".join(shown(x[axis]) for axis in table["axes"]) for x in table["cells"]]
        places, models = pd.factorize(np.array(labels))[0], list(dict.fromkeys(cells["model"]))
        for at, model in enumerate(models):
            own = (cells["model"] == model).to_numpy()
            x, mean = places[own] + 0.16 * (at - (len(models) - 1) / 2), cells[scoring.score][own]
            errors = (
                (cells.loc[own, ["low", "high"]].astype(float).sub(mean, axis=0)).abs().fillna(0)
            )
            axes.errorbar(
                x, mean, errors.T.to_numpy(), fmt="o", markersize=4, capsize=2, label=model
            )
        axes.hlines(
            cells[scoring.baseline],
            places - 0.42,
            places + 0.42,
            "#8a8f98",
            "dashed",
            lw=1,
            label=scoring.baseline_title,
        )
        axes.set_xticks(
            range(places.max() + 1), dict.fromkeys(labels), rotation=60 * (places.max() > 5)
        )
        axes.set(
            xlabel=", ".join(SIGNS.get(x, x) for x in table["axes"]),
            ylabel=scoring.title,
        )
        return self._save(
            axes,
            name,
            f"{table['view']['title']}. Bars are 95% intervals.",
            legend=4 if table["axes"] else 2,
        )

    def _heat_map(
        self, shade: np.ndarray, texts: Any, rows: list[str], columns: list[str], lowest: float = 0
    ) -> Axes:
        axes = Figure().subplots()
        axes.imshow(shade, cmap="Blues", aspect="auto", vmin=lowest, vmax=1)
        for (row, column), value in np.ndenumerate(shade):
            colour = "white" if value - lowest > 0.6 * (1 - lowest) else "black"
            axes.text(
                column, row, texts[row][column], ha="center", va="center", color=colour, size=8
            )
        axes.set_xticks(range(len(columns)), columns)
        axes.set_yticks(range(len(rows)), rows)
        return axes

    def students(self, name: str, table: Record) -> Plot:
        student = table["cells"][-1]["model"]
        cells = {(x["temperature"], x["alpha"]): x for x in table["cells"] if x["model"] == student}
        temperatures, alphas = (sorted(set(values)) for values in zip(*cells, strict=True))
        grid = [[cells[row, alpha] for alpha in alphas] for row in temperatures]
        texts = [[f"{x['weighted_f1']:.3f}" + " †" * x["chosen"] for x in row] for row in grid]
        shade = np.array([[x["weighted_f1"] for x in row] for row in grid])
        # A scale as wide as the uncertainty keeps differences within noise from looking large.
        lowest = min(cell["low"] or 0 for cell in cells.values())
        axes = self._heat_map(
            shade, texts, list(map(shown, temperatures)), list(map(shown, alphas)), lowest
        )
        axes.set(xlabel="α", ylabel="T")
        return self._save(
            axes, name, f"{student}'s weighted F1 by T and α. † is best by validation score."
        )

    def confusion(self, at: int, model: str, classes: list[str], counts: np.ndarray) -> Plot:
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        texts = [[f"{x:.0%}" if row.any() else "–" for x in row] for row in shares]
        axes = self._heat_map(shares, texts, classes, classes)
        axes.set(xlabel="Predicted", ylabel="Labelled")
        if sum(map(len, classes)) > 30:
            axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right")
        return self._save(
            axes, f"confusion-{at}", f"{model}: how the test clips of each class were classed."
        )

    def scatter(self, at: int, model: str, label: str, recordings: pd.DataFrame) -> Plot:
        axes = Figure().subplots()
        axes.plot(
            recordings["mood"], recordings["predicted"], ".", ms=4, alpha=0.6, color=_COLOURS[1]
        )
        middle = recordings["mood"].mean()
        axes.axline((middle, middle), slope=1, color="#8a8f98", ls="dashed", lw=1)
        axes.set(xlabel=f"Labelled {label}", ylabel=f"Predicted {label}")
        caption = f"{model}: each test recording, as the mean over seeds. The line is agreement."
        return self._save(axes, f"scatter-{at}", caption)

    def learning(
        self, name: str, score: str, label: str, runs: list[tuple[str, list[Record]]]
    ) -> Plot:
        axes = Figure().subplots()
        for (model, records), colour in zip(runs, _COLOURS, strict=False):
            for at, record in enumerate(records):
                values = np.array([epoch[score] for epoch in record["history"]])
                axes.plot(
                    np.arange(len(values)) + 1,
                    values,
                    color=colour,
                    lw=1.2,
                    label=None if at else model,
                )
                axes.plot(
                    record["chosen_epoch"],
                    values[record["chosen_epoch"] - 1],
                    "o",
                    color=colour,
                    ms=4,
                )
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return self._save(
            axes,
            name,
            f"{label}, a line for each run. Dots mark the epochs that were kept.",
            legend=3,
        )

    def rated(self, name: str, caption: str, frames: pd.DataFrame, dimension: str) -> Plot:
        axes = Figure().subplots()
        axes.plot(frames["time"], frames["predicted"], color=_COLOURS[1], lw=0.8, label="Predicted")
        axes.plot(frames["time"], frames["rating"], color=_COLOURS[0], lw=1.1, label="Rated")
        if (calibrated := (frames["scored"] == 0) & frames["rating"].notna()).any():
            band = axes.get_xaxis_transform()
            axes.fill_between(
                frames["time"],
                0,
                1,
                calibrated,
                color="#f3e3bd",
                lw=0,
                transform=band,
                label="Calibration",
            )
        axes.set(xlabel="Seconds", ylabel=dimension.capitalize())
        return self._save(axes, name, caption, legend=3)

    def selection(self, protocol: str, curves: dict[str, list[tuple[int, float]]]) -> Plot:
        axes = Figure(figsize=(3.7, 3.4)).subplots()
        for title, curve in curves.items():
            axes.plot(
                *zip(*curve, strict=True),
                "o-",
                ms=3,
                lw=1.1,
                label=title.replace(" with δ and δδ", ""),
            )
        counts = sorted({count for curve in curves.values() for count, _ in curve})
        axes.set(xscale="log", xlabel="Number of features", ylabel="Cross-validated MAE")
        axes.set_xticks(counts, map(str, counts), fontsize=7)
        axes.minorticks_off()
        caption = f"Error against the number of top-ranked features, {protocol} protocol."
        return self._save(axes, f"valence-features-{protocol}", caption, legend=2)
