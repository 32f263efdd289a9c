"""Running in the folder of a study by release 0.1.0, without losing any of its results."""

import itertools
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from mood_pkg import files
from mood_pkg.engine import paths
from mood_pkg.engine.plan import Plan

# Where that release put a record, which lists the files beside it. Users' copies lie elsewhere.
_RECORDS = (
    "runs/*/n*/delta-*/seed*/metrics.json",
    "siamese/metrics.json",
    "valence/*/*.json",
    "data/summary.json",
    "data/agreement.json",
    "tables/*.json",
    "models/mood/model.json",
    "models/valence/model.json",
    "report.json",
)
_ARCHIVE = "results-0.1.0"


def earlier_results() -> list[list[Path]]:
    """The files of each result in results/ that release 0.1.0 wrote, with its record last."""
    if paths.LEDGER.exists():
        return []
    found = []
    for path in (path for pattern in _RECORDS for path in sorted(paths.RESULTS.glob(pattern))):
        record = files.read_record(path)
        listed = [path.parent / name for name in record.get("files", ())]
        # Today's records have no key, but for a training's, which names its code.
        is_earlier = "key" in record and "code" not in record
        is_renamed_table = path.parent.name == "tables" and path.with_suffix(".csv") not in listed
        if is_earlier and not is_renamed_table:
            found.append([*filter(Path.is_file, listed), path])
    return found


def _archive_for(results: list[list[Path]]) -> Path:
    """The first folder in which these would replace nothing."""
    names = itertools.chain([_ARCHIVE], (f"{_ARCHIVE}-{number}" for number in itertools.count(2)))
    records = [result[-1].relative_to(paths.RESULTS) for result in results]
    return next(x for x in map(Path, names) if not any((x / record).exists() for record in records))


def _copy_unpublished_trainings(results: list[list[Path]], archive: Path) -> None:
    """Those of earlier settings, which lie only in work/, where `mood clean` would remove them."""
    published = {files.read_record(result[-1]).get("key") for result in results}
    for path in paths.WORK.glob(f"runs/*/{files.RECORD}"):
        record = files.read_record(path)
        if "code" not in record and path.parent.name not in published:
            for file in (path, *(path.parent / name for name in record.get("files", ()))):
                if file.is_file():
                    files.mirror(file, archive / "other-runs" / path.parent.name / file.name)


def _move(results: list[list[Path]], archive: Path, protected: list[str]) -> None:
    _copy_unpublished_trainings(results, archive)
    for path in itertools.chain.from_iterable(results):
        inside = path.relative_to(paths.RESULTS)
        files.mirror(path, archive / inside)
        if inside.parent.as_posix() not in protected:
            path.unlink()
            with suppress(OSError):  # only empty folders go
                os.removedirs(path.parent)


def plan_upgrade(plan: Plan) -> None:
    """If the folder holds such results, say what will happen, and have a real run move them."""
    results = earlier_results()
    if not results:
        return
    archive = _archive_for(results)
    plan.chores.append(partial(_move, results, archive, plan.protected))
    plan.notices += [
        "This study was run by release 0.1.0. Every job will be redone, because:",
        "- that release could keep an untrained epoch: it validated before BatchNorm's statistics "
        "had settled, and chose by the loss;",
        "- clips outside the paper's grid now span the same time for every n;",
        "- the numbered parts of an Aff-Wild2 recording now stay on one side of a split;",
        "- stored frames are now keyed by the corpus's content, not by its files' times.",
        f"Its trainings, tables and models are kept: a real run first moves them to {archive}/, "
        "where load_results and `mood predict` open them.",
    ]
    if any(job.published_in == "siamese" for job in plan.jobs.values()):
        plan.notices.append(
            "Its Siamese network is not affected. To spare training it again, set siamese.images: "
            f"null and siamese.trained: results/siamese (once it has moved, {archive}/siamese)."
        )
