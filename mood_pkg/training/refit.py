"""After cross-validation, training the best candidate once more, on everybody."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_high

import numpy as np

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.evaluation.choice import best_candidate
from mood_pkg.labels.index import Index
from mood_pkg.training.fused import FACTOR_NAMES, FusedTask
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.records import finish, save_tensors
from mood_pkg.training.runs import Stores, make_task, teaching_logits


@dataclass(frozen=True)
class Candidate:
    """The settings and inputs of its first run, and the folders of all its runs."""

    runs: list[Path]
    run: Run
    index_file: Path
    delta_file: Path | None
    stores: Stores
    teacher: int | None  # its place among the candidates


def _train(session: Session, candidate: Candidate, teacher: Path | None) -> None:
    index = Index.load(candidate.index_file)
    index = replace(index, split=np.zeros_like(index.split))
    task = make_task(session, candidate.run, index, candidate.delta_file, teacher, candidate.stores)
    if not len(task.ids["validation"]):  # nobody is left to choose the epoch, so the folds do
        records = [files.read_json(run / files.RECORD) for run in candidate.runs]
        task.criterion, task.epochs = None, median_high(x["chosen_epoch"] for x in records)
        if isinstance(task, FusedTask):
            kept = [x["history"][x["chosen_epoch"] - 1] for x in records]
            for place, name in enumerate(FACTOR_NAMES):
                task.factors[place] = median_high(epoch[name] for epoch in kept)
    progress = fit(task, session)
    if logits := teaching_logits(task):
        save_tensors(session.folder / files.LOGITS, logits)
    task.model = task.trained()
    facts = {"model": candidate.run.model, "settings": replace(candidate.run, fold=None)}
    finish(task, session, progress, facts | task.target.facts({}, {}))


def refit(session: Session, candidates: list[Candidate]) -> None:
    best = candidates[best_candidate([x.runs for x in candidates])]
    if best.teacher is None:
        _train(session, best, None)
        return
    teacher = session.folder / f".teacher-{session.attempt}"
    if not (teacher / files.RECORD).exists():
        _train(replace(session, folder=teacher), candidates[best.teacher], None)
    _train(session, best, teacher)
    shutil.rmtree(teacher)
