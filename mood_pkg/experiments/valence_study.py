"""Everything that is read and checked before the valence study's first job."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mood_pkg.config.schema import Config
from mood_pkg.corpora.timed import read_recordings
from mood_pkg.corpora.tracks import Corpus, Track
from mood_pkg.errors import Severity
from mood_pkg.experiments.survey import check_names, split_subjects
from mood_pkg.labels.index import SPLITS
from mood_pkg.labels.split_file import Split

# The paper protocol calibrates on a quarter of each test recording, in runs of 50 frames.
_CALIBRATION_RUN, _CALIBRATION_SHARE = 50, 0.25


@dataclass(frozen=True)
class ValenceStudy:
    corpus: Corpus  # with its problems
    split: Split

    @property
    def tracks(self) -> list[Track]:
        """The usable recordings, each with its split."""
        return self.split.folds[None]


def _calibration_runs(tracks: list[Track]) -> int:
    runs = [track.frames // _CALIBRATION_RUN for track in tracks if track.split == "test"]
    return sum(max(1, round(_CALIBRATION_SHARE * count)) for count in runs if count > 1)


def read_valence_study(config: Config, path: Path, folder: Path | None = None) -> ValenceStudy:
    """The study of the corpus at `path`. With its `folder`, an earlier split holds."""
    valence = config.valence
    corpus = read_recordings(path, valence.dimension, valence.gold_standard, config.data.reading)
    check_names(corpus, True)
    usable = [track for track in corpus.tracks if track.source]
    data = config.data.model_copy(
        update={"folds": None, "split_by_time": None, "validation_share": valence.validation_share}
    )
    study = ValenceStudy(corpus, split_subjects("valence", usable, data, folder))
    sizes = Counter(track.split for track in study.tracks)
    if empty := [split for split in SPLITS if not sizes[split]]:
        what = (
            f"the {' and the '.join(empty)} split is empty. The valence study needs three "
            "subjects or more."
        )
        corpus.report(Severity.TOO_FEW, path, what)
    if "paper" in valence.protocols and sizes["test"] and _calibration_runs(study.tracks) < 2:
        what = (
            "the test recordings are too short for the paper protocol. Set valence.protocols: "
            "[independent]."
        )
        corpus.report(Severity.TOO_FEW, path, what)
    return study
