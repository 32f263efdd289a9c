"""The package from Python: a model for new recordings, and a study's results as DataFrames."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from mood_pkg import files
from mood_pkg.errors import UserError
from mood_pkg.text import from_inert

if TYPE_CHECKING:
    from mood_pkg.predict.base import Model

__all__ = ["Results", "UserError", "load_model", "load_results"]


def load_model(folder: Path | str, device: str = "auto", precision: str | None = None) -> "Model":
    """Open a study's `results/models/mood` or `results/models/valence`.

    `device` (auto, cpu or cuda) and `precision` (fp32 or bf16; by default the study's) apply to
    mood models. A valence model rates one frame at a time, on the CPU in fp32.
    """
    from mood_pkg.predict.load import open_model  # reading results needs no torch

    return open_model(Path(folder), device, precision)


@dataclass(frozen=True)
class Results:
    """A study's `results` folder."""

    folder: Path

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table by name, with a row for each cell."""
        return {path.stem: pd.read_csv(path) for path in sorted(self.folder.glob("tables/*.csv"))}

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each mood training, with its scores and settings, indexed by its folder."""
        paths = sorted(self.folder.glob(f"runs/**/{files.RECORD}"))
        records = [files.read_json(path) for path in paths]
        for path, record in zip(paths, records, strict=True):
            files.check_format(path, record["format"], files.RECORD_FORMAT)
        names = [path.parent.relative_to(self.folder / "runs").as_posix() for path in paths]
        return pd.json_normalize(records).set_axis(pd.Index(names, name="run"))

    def predictions(self, run: str) -> pd.DataFrame:
        """A row for each test clip of one of the `runs`."""
        path = self.folder / "runs" / run / files.PREDICTIONS
        names = ["track", "subject"]
        if files.read_json(path.with_name(files.RECORD)).get("classes", True):
            names += ["mood", "predicted", "baseline"]
        table = pd.read_csv(path, dtype=dict.fromkeys(names, str), keep_default_na=False)
        return table.assign(**{x: table[x].map(from_inert) for x in names if x in table})


def load_results(study: Path | str) -> Results:
    """Open a study's folder, or its `results`."""
    for folder in (Path(study) / "results", Path(study)):
        if (folder / "tables").is_dir() or (folder / "runs").is_dir():
            return Results(folder)
    raise UserError(f"{study} holds no results. Run the study with `mood run`.")
