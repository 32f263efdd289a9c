"""Everything that is read and checked before a study's first job."""

from dataclasses import dataclass
from pathlib import Path

from mood_pkg import files
from mood_pkg.config.settings import Clips, Config, Run
from mood_pkg.corpora.faces import FaceCorpus, find_faces
from mood_pkg.corpora.read import read_corpus
from mood_pkg.errors import InputError, Problem, Severity
from mood_pkg.study.grid import NO_SIAMESE, Table, make_tables, runs_of
from mood_pkg.study.survey import Survey, survey


@dataclass
class Setup:
    config: Config
    survey: Survey
    tables: list[Table]
    left_out: dict[str, str]  # tables, with the reason
    runs: list[Run]
    faces: FaceCorpus | None = None
    faces_fingerprint: str = ""
    face_images: int = 0

    @property
    def settings(self) -> list[Clips]:
        return list(dict.fromkeys(run.clips for run in self.runs))

    def problems(self) -> list[Problem]:
        return self.survey.problems(self.settings)


def _check_siamese(setup: Setup, work: Path) -> None:
    siamese, corpus = setup.config.siamese, setup.survey.corpus
    if siamese.weights and not siamese.weights.is_file():
        corpus.report(Severity.WRONG, siamese.weights, "is missing. Mend siamese.weights.")
    if siamese.trained:
        record = files.read_record(siamese.trained / files.RECORD)
        if record.get("model") != "Siamese" or not (siamese.trained / files.WEIGHTS).is_file():
            raise InputError(
                siamese.trained, "is not a study's results/siamese. Mend siamese.trained."
            )
        files.check_format(siamese.trained, record["format"], files.RECORD_FORMAT)
    if siamese.images:
        setup.faces = find_faces(siamese.images)
        setup.faces_fingerprint = setup.faces.fingerprint()
        # AffectNet keeps each label in a file of its own, too slow to read at every dry run.
        cache = work / "checked" / f"{setup.faces_fingerprint}.json"
        if not (checked := files.read_record(cache)):
            faces = setup.faces.read()
            found = [x.row() for x in faces.problems]
            checked = {"images": len(faces.images), "problems": found}
            files.write_json(cache, checked)
        setup.face_images = checked["images"]
        for severity, where, what in checked["problems"]:
            corpus.report(Severity(severity), where, what)


def set_up(config: Config, path: Path, study: Path) -> Setup:
    tables, left_out = make_tables(config)
    work = study / "work"
    corpus = read_corpus(path, config.data.tracks, work / "checked" / "videos.json")
    found = survey(corpus, config.data)
    if any(table.name == "delta_gt" for table in tables):
        if all(track.expressions is None for track in found.tracks):
            left_out["delta_gt"] = "the corpus has no expression labels"
        elif lack := found.shortage(config.clips, only_true_delta=True):
            left_out["delta_gt"] = f"among the clips with expression labels: {lack}"
    tables = [table for table in tables if table.name not in left_out]
    setup = Setup(config, found, tables, left_out, runs_of(tables))
    if not (config.siamese.images or config.siamese.trained):
        corpus.caveats.append(f"Models that need Δ are left out, as {NO_SIAMESE}.")
    elif any(run.delta == "siamese" for run in setup.runs):
        try:
            _check_siamese(setup, work)
        except InputError as error:
            corpus.problems.append(error.problem)
    return setup
