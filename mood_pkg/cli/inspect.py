"""`mood inspect`."""

import itertools
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.filesize import decimal
from rich.progress import track as with_progress

from mood_pkg.cli.console import err, print_table
from mood_pkg.config.load import load
from mood_pkg.config.schema import Config
from mood_pkg.config.settings import CROP_SIZE, Clips, Template
from mood_pkg.corpora.faces import find_faces
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.read import UnknownLayout, read_corpus
from mood_pkg.corpora.timed import timed_dimension
from mood_pkg.corpora.tracks import TICK, Track
from mood_pkg.errors import STOPS_A_STUDY, InputError, Problem, Severity, UserError, folded
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.experiments.study import read_study
from mood_pkg.experiments.survey import Survey, balance_columns, survey
from mood_pkg.experiments.valence_study import ValenceStudy, read_valence_study
from mood_pkg.labels.index import SPLITS, take_stored
from mood_pkg.media.detector import model_file
from mood_pkg.media.images import write_sheet
from mood_pkg.models.registry import backbone_of, learns_from_pixels
from mood_pkg.sampling import spread
from mood_pkg.store.faces import load_face
from mood_pkg.store.ingest import write_shard
from mood_pkg.store.shards import open_shards
from mood_pkg.text import to_csv

_DEEP_FRAMES = 10_000  # about half a minute of searching
_SHEET_ROWS, _SHEET_COLUMNS, _LISTED = 24, 10, 25


@dataclass(frozen=True)
class Options:
    csv: bool
    sheet: Path | None
    deep: bool | None
    estimate: bool


def _ingest(
    found: Survey, tracks: list[Track], size: int, template: Template
) -> list[tuple[str, list[np.ndarray]]]:
    """Read these tracks as a study would, and give a few crops of each."""
    model = model_file() if any(x.source and x.source.kind == "video" for x in tracks) else None
    rows = []
    by_path: dict[Path, list[Track]] = {}
    for track in tracks:
        by_path.setdefault(track.path, []).append(track)
    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch) / "shard.h5"
        for parts in with_progress(
            by_path.values(),
            "Looking at faces",
            console=err,
            transient=True,
            disable=not err.is_terminal,
        ):
            write_shard(shard, [x.source for x in parts if x.source], size, template, model)
            by_name = open_shards([shard])
            for track in parts:
                stored = by_name[track.name]
                found.corpus.problems += stored.problems(track.name, track.source_frames)
                take_stored(
                    track, replace(stored, frames=stored.frames.copy(), times=stored.times.copy())
                )
                rows.append(
                    (track.name, list(stored.pixels[spread(len(stored.frames), _SHEET_COLUMNS)]))
                )
    found.forget_counts()
    return rows


def _look_closer(found: Survey, template: Template, options: Options) -> None:
    tracks, deep, sheet = found.tracks, options.deep, options.sheet
    # A CSV is read by programs, which would not see a note that its counts are upper bounds.
    exact = options.csv and any(track.faces is None for track in tracks)
    shown = [tracks[at] for at in spread(len(tracks), _SHEET_ROWS)] if sheet else []
    if sheet:
        write_sheet(sheet, _ingest(found, shown, CROP_SIZE, template))
    if deep or (deep is None and (exact or sum(x.source_frames for x in tracks) <= _DEEP_FRAMES)):
        done = {track.name for track in shown}
        try:
            _ingest(found, [track for track in tracks if track.name not in done], 16, template)
        except UserError as error:
            if deep:
                raise
            found.corpus.report(Severity.NOTE, found.corpus.root, str(error))
    if any(track.faces is None for track in tracks):
        what = (
            "videos were not searched for faces, so clip counts are upper bounds; --deep searches."
        )
        found.corpus.report(Severity.NOTE, found.corpus.root, what)


def _print_csv(found: Survey, clips: Clips) -> None:
    used = {x.name: (x, n) for x, n in zip(found.tracks, found.counts(clips), strict=True)}
    sides = {fold(track.subject): track.split for track in found.tracks}
    rows = []
    for listed in found.corpus.tracks:
        track, count = used.get(listed.name, (listed, 0))
        side = track.split if listed.name in used else sides.get(fold(track.subject), track.split)
        # Validation subjects that are drawn for a study count as training ones.
        split = side if side == "test" or found.split.kind else "train"
        rows.append(
            [
                track.name,
                track.subject,
                split,
                track.frames,
                found.corpus.written(track.mood),
                count,
            ]
        )
    sys.stdout.write(to_csv(["track", "subject", "split", "frames", "mood", "clips"], rows))


def _print_survey(found: Survey, config: Config, settings: list[Clips]) -> None:
    corpus, tracks = found.corpus, found.tracks
    frames = sum(x.source_frames if x.faces is None else len(x.faces) for x in tracks)
    used = np.count_nonzero(found.counts(config.clips))
    print(
        f"{corpus.title}: {used:,} of {len(corpus.tracks):,} tracks are usable "
        f"at {config.clips.name}."
    )
    if unused := [x for x in corpus.unused_columns if x != config.data.split_by_time]:
        print(f"Columns that are kept, but not used: {', '.join(unused)}.")
    print(
        f"The store needs {decimal(frames * 3 * config.data.size**2)}: {frames:,} frames at "
        f"{config.data.size} px."
    )
    what = f"Clips of each {corpus.label}" if corpus.classes else f"{corpus.label}, a number,"
    print(f"\n{what} at {config.clips.name}{', in fold 0' if config.data.folds else ''}:")
    print_table(
        ["split", "subjects", "tracks", *balance_columns(corpus.classes)],
        found.balance(config.clips),
    )
    rates = [config.data.fps] if config.data.fps else [x.fps for x in tracks if x.fps]
    rows = []
    for clips in settings:
        ends = [f"{clips.t / pick(rates):.1f}" for pick in (max, min)] if rates else ["unknown"]
        ends = ["whole"] if clips.whole else ends
        counts, sides = found.counts(clips), np.array([track.split for track in tracks])
        by_split = [int(counts[sides == split].sum()) for split in SPLITS]
        rows.append([clips.name, " to ".join(dict.fromkeys(ends)), *by_split])
    print_table(["setting", "seconds", "train", "validation", "test"], rows)
    for caveat in corpus.caveats:
        print(caveat)


def _print_study(study: MoodStudy, folder: Path, estimate: bool) -> None:
    print(f"{len(study.runs)} runs fill the tables: {', '.join(x.name for x in study.tables)}.")
    for name, reason in study.left_out.items():
        print(f"Table {name} is left out, as {reason}.")
    learners = [run for run in study.runs if learns_from_pixels(run)]
    for size in {x.network.size for x in learners if backbone_of(x.network).pretrained}:
        own = {x.clips for x in learners if x.network.size == size}
        faces, side = study.survey.most_frames(own), size or 224
        guess = "" if size else ", if that is the backbone's own size"
        print(f"Fine-tuning stores up to {decimal(faces * 3 * side**2)} more at {side} px{guess}.")
    if study.faces:
        recipe = study.siamese_recipe
        images = f"{study.faces.corpus.kind}: {study.faces.count:,} images"
        if recipe.frozen or not recipe.size:
            print(f"{images}, each encoded once by {recipe.encoder}.")
        else:
            need = decimal(study.faces.count * 3 * recipe.size**2)
            print(f"{images}, which need {need} at {recipe.size} px.")
    if estimate:
        from mood_pkg.experiments.estimate import estimate_hours

        with chdir(folder):  # where the paths of its encoders start
            device, rows = estimate_hours(study)
        print(f"\nDevice hours on {device}, from a few timed steps of each network:")
        if study.config.network.voice:
            print("The speech encoder is not counted.")
        total = sum(hours for *_, hours in rows)
        print_table(
            ["what", "jobs", "hours"],
            [*((*x[:2], f"{x[2]:.3g}") for x in rows), ("all", "", f"{total:.3g}")],
        )


def _print_problems(problems: list[Problem], fatal: set[Severity]) -> int:
    sys.stdout.flush()
    for severity in Severity:
        alike = folded(problem for problem in problems if problem.severity is severity)
        listed = alike if severity in fatal else alike[:_LISTED]
        for problem in listed:
            warning = "warning: " if severity in STOPS_A_STUDY and severity not in fatal else ""
            print(f"{warning}{problem}", file=sys.stderr)
        if len(alike) > len(listed):
            print(
                f"{severity.value}: and more; a study lists each in results/data.",
                file=sys.stderr,
            )
    return int(any(problem.severity in fatal for problem in problems))


def _inspect_faces(path: Path, options: Options, unknown: UnknownLayout) -> list[Problem]:
    try:
        corpus = find_faces(path)
    except InputError:
        raise UserError(
            f"{unknown} It holds no face images, as AffectNet or <split>/<emotion>/*, either."
        ) from None
    faces = corpus.read()
    train, test = faces.counts(False), faces.counts(True)
    header = ["expression", "train", "test"]
    rows = [[x, train[x], test[x]] for x in sorted(train | test)]
    if options.csv:
        sys.stdout.write(to_csv(header, rows))
    else:
        print(f"{faces.kind}: {len(faces.images):,} images.")
        print_table(header, rows)
    if options.sheet:
        template, crops = load().data.template, []
        for name in sorted(train | test):
            loaded = (
                load_face(x, template, CROP_SIZE) for x in faces.images if x.expression == name
            )
            crops.append(
                (name, list(itertools.islice((x for x in loaded if x is not None), _SHEET_COLUMNS)))
            )
        write_sheet(options.sheet, crops)
    return faces.problems


def _print_recordings(study: ValenceStudy, csv: bool) -> None:
    corpus, tracks = study.corpus, study.tracks
    header = ["track", "subject", "split", "frames", "rated_seconds"]
    rated = (np.isfinite(np.asarray(track.valence)).sum() * TICK for track in tracks)
    rows = [
        [x.name, x.subject, x.split, x.source_frames, round(y, 2)]
        for x, y in zip(tracks, rated, strict=True)
    ]
    if csv:
        sys.stdout.write(to_csv(header, rows))
        return
    print(f"{corpus.title}: {len(tracks)} recordings for the valence study.")
    if corpus.unused_columns:
        print(f"Columns that are not used: {', '.join(corpus.unused_columns)}.")
    print_table(header, rows)
    print(*corpus.caveats, sep="\n")


def _inspect_tracks(
    found: Survey, config: Config, settings: list[Clips], options: Options
) -> list[Problem]:
    sound = not any(problem.severity is Severity.WRONG for problem in found.corpus.problems)
    if sound or options.sheet:
        _look_closer(found, config.data.template, options)
    if not options.csv:
        _print_survey(found, config, settings)
    elif sound:
        _print_csv(found, config.clips)
    return found.problems(settings)


def _inspect_study(folder: Path, config: Config, options: Options) -> list[Problem]:
    study, problems = read_study(config, folder), []
    if study.mood:
        problems += _inspect_tracks(study.mood.survey, config, study.mood.settings, options)
        if not options.csv:
            _print_study(study.mood, folder, options.estimate)
    if study.valence:
        problems += study.valence.corpus.problems
        if not (options.csv and study.mood):
            _print_recordings(study.valence, options.csv)
    return problems


def _inspect_corpus(path: Path, config: Config, options: Options) -> list[Problem]:
    if options.estimate:
        raise UserError("--estimate needs a study's folder. Start one with `mood init DIR`.")
    if config.clips.n > config.clips.t:
        raise UserError(f"-n {config.clips.n} frames do not fit in -t {config.clips.t}. Lower n.")
    if dimension := timed_dimension(path):
        valence = config.valence.model_copy(update={"dimension": dimension})
        study = read_valence_study(config.model_copy(update={"valence": valence}), path)
        _print_recordings(study, options.csv)
        return study.corpus.problems
    try:
        found = survey(read_corpus(path, config.data.reading), config.data)
    except UnknownLayout as unknown:
        return _inspect_faces(path, options, unknown)
    return _inspect_tracks(found, config, [config.clips], options)


def inspect_path(path: Path, overrides: dict[str, Any], options: Options) -> int:
    """Print the findings, and give the exit status."""
    if path.name == "config.yaml":
        path = path.parent
    if (path / "config.yaml").is_file():
        problems = _inspect_study(path, load(path, overrides), options)
        return _print_problems(problems, set(STOPS_A_STUDY))
    return _print_problems(_inspect_corpus(path, load(None, overrides), options), {Severity.WRONG})
