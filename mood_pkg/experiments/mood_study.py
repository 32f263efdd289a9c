"""Everything that is read and checked before the mood study's first job."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mood_pkg import files
from mood_pkg.config.schema import Config, Siamese
from mood_pkg.config.settings import Clips, Run, SiameseRecipe
from mood_pkg.corpora.faces import FaceCorpus, find_faces
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.read import read_corpus
from mood_pkg.corpora.tracks import Corpus
from mood_pkg.engine.paths import CACHES
from mood_pkg.errors import InputError, Problem, Severity, UserError
from mood_pkg.experiments.grid import NO_SIAMESE, Table, make_tables, runs_of
from mood_pkg.experiments.survey import Survey, survey
from mood_pkg.models.registry import is_timm


@dataclass(frozen=True)
class FaceImages:
    """What `siamese.images` holds."""

    corpus: FaceCorpus
    stamp: str
    count: int


@dataclass
class MoodStudy:
    config: Config
    survey: Survey
    tables: list[Table]
    left_out: dict[str, str]  # tables, with the reason
    runs: list[Run]
    faces: FaceImages | None = None

    @property
    def settings(self) -> list[Clips]:
        return list(dict.fromkeys(run.clips for run in self.runs))

    @cached_property
    def needs_siamese(self) -> bool:
        return any(run.needs_siamese for run in self.runs)

    @cached_property
    def siamese_recipe(self) -> SiameseRecipe:
        """How the Siamese network is trained, or was."""
        siamese, network = self.config.siamese, self.config.network
        own = siamese.decided(network if is_timm(network) else None)
        if not siamese.trained:
            return own
        trained = SiameseRecipe(**files.read_json(siamese.trained / files.RECORD)["settings"])
        # Its frozen encoder may lie elsewhere here. The Δ jobs check that the weights are the same.
        is_moved = trained.frozen and siamese.encoder != "auto"
        return replace(trained, encoder=own.encoder) if is_moved else trained

    def problems(self) -> list[Problem]:
        return self.survey.problems(self.settings)


def _check_trained(folder: Path) -> None:
    record = files.read_record(folder / files.RECORD)
    if record.get("model") != "Siamese" or not (folder / files.WEIGHTS).is_file():
        raise InputError(folder, "is not a study's results/siamese. Mend siamese.trained.")
    files.check_format(folder, record["format"], files.RECORD_FORMAT)


def _check_siamese(siamese: Siamese, corpus: Corpus, caches: Path) -> FaceImages | None:
    """Report the problems of the Siamese network's inputs to the corpus."""
    if siamese.weights and not siamese.weights.is_file():
        corpus.report(Severity.WRONG, siamese.weights, "is missing. Mend siamese.weights.")
    if siamese.trained:
        _check_trained(siamese.trained)
    if not siamese.images:
        return None
    found = find_faces(siamese.images)
    stamp = found.stamp()
    # AffectNet keeps each label in a file of its own, too slow to read at every dry run.
    cache = caches / f"{stamp}.json"
    checked = files.read_record(cache)
    if not checked:
        faces = found.read()
        checked = {"images": len(faces.images), "problems": [x.row() for x in faces.problems]}
        files.write_json(cache, checked)
    for severity, where, what in checked["problems"]:
        corpus.report(Severity(severity), where, what)
    return FaceImages(found, stamp, checked["images"])


def _listen(corpus: Corpus) -> None:
    for track in corpus.tracks:
        track.uses_voice = track.has_sound
    silent = [track for track in corpus.tracks if track.source and not track.has_sound]
    if not any(track.has_sound for track in corpus.tracks):
        corpus.report(Severity.WRONG, corpus.root, "has no sound. Set network.voice: null.")
        return
    for track in silent:
        corpus.report(Severity.NOTE, track.name, "has no sound, so only its face is used.")


def _check_can_centre(found: Survey) -> None:
    counts = Counter(fold(track.subject) for track in found.tracks)
    if alone := [subject for subject, count in counts.items() if count == 1]:
        what = (
            f"network.centre would leave nothing of a subject with one recording ({alone[0]}; "
            f"{len(alone):,} in all). Turn it off, or remove them."
        )
        found.corpus.report(Severity.WRONG, found.corpus.root, what)


def read_mood_study(config: Config, path: Path, folder: Path) -> MoodStudy:
    """The study in `folder` of the corpus at `path`."""
    tables, left_out = make_tables(config)  # a mistake in the sweep should not wait for the corpus
    corpus = read_corpus(path, config.data.reading, folder / CACHES / "probes.json")
    if not corpus.classes:
        tables, left_out = make_tables(config, "number")
    if any(run.network.voice for run in runs_of(tables)):
        _listen(corpus)
    found = survey(corpus, config.data, folder)
    if any(table.name == "delta_gt" for table in tables):
        if all(track.expressions is None for track in found.tracks):
            left_out["delta_gt"] = "the corpus has no expression labels"
        elif lack := found.shortage(config.clips, only_true_delta=True):
            left_out["delta_gt"] = f"among the clips with expression labels: {lack}"
    tables = [table for table in tables if table.name not in left_out]
    study = MoodStudy(config, found, tables, left_out, runs_of(tables))
    if any(run.network.centre for run in study.runs):
        _check_can_centre(found)
    if not config.siamese.is_given:
        corpus.caveats.append(f"Models that need Δ are left out, as {NO_SIAMESE}.")
    elif study.needs_siamese:
        if config.siamese.encoder == "backbone" and not is_timm(config.network):
            raise UserError(
                "config.yaml: siamese.encoder is backbone, and network.backbone is no timm model. "
                "Change one."
            )
        try:
            study.faces = _check_siamese(config.siamese, corpus, folder / CACHES)
        except InputError as error:
            corpus.problems.append(error.problem)
    return study
