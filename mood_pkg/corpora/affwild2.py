"""Aff-Wild2, in any edition."""

import re
from pathlib import Path

from mood_pkg.corpora.layout import files, plain
from mood_pkg.corpora.ratings import read_expressions, read_ratings
from mood_pkg.corpora.tracks import Corpus, Track
from mood_pkg.errors import InputError, Severity

_VA = {"vaestimationchallenge", "vaset"}
_EXPR = {"exprclassificationchallenge", "exprrecognitionchallenge", "exprset"}
# The official validation set is our test set.
_SPLITS = {"trainset": "train", "trainingset": "train", "validationset": "test"}
# As in 122-60-1920x1080-3 and video86_2; the group is the whole recording's name.
_NUMBERED_PART = re.compile(r"(\d+-\d+-\d+x\d+(?=-)|video\d+(?=_)).\d+")


def _split_folders(found: list[Path], task: set[str]) -> list[tuple[str, Path]]:
    return [
        (_SPLITS[plain(folder.name)], folder)
        for folder in found
        if plain(folder.name) in _SPLITS
        and any(plain(parent.name) in task for parent in folder.parents)
        and any(files(folder, {".txt"}))
    ]


def recognises(found: list[Path]) -> bool:
    return any(plain(folder.name) in _VA or _is_crop_root(folder) for folder in found)


def _is_crop_root(folder: Path) -> bool:
    return plain(folder.name).startswith("croppedaligned")


def _annotations(corpus: Corpus, found: list[Path], task: set[str]) -> list[tuple[str, Path]]:
    sets: dict[str, Path] = {}
    for split, folder in _split_folders(found, task):
        if not sets.setdefault(split, folder).samefile(folder):
            what = f"and {sets[split]} are two editions of one set. Move one out of {corpus.root}."
            corpus.report(Severity.WRONG, folder, what)
    return [(split, path) for split, folder in sets.items() for path in files(folder, {".txt"})]


def read(root: Path, found: list[Path]) -> Corpus:
    corpus = Corpus("Aff-Wild2", root)
    roots = {folder for folder in found if _is_crop_root(folder)}
    crops: dict[str, list[Path]] = {}
    for folder in found:
        if not roots.isdisjoint(folder.parents) and folder.name != folder.parent.name:
            crops.setdefault(folder.name, []).append(folder)
    expressions: dict[str, list[Path]] = {}
    for _, path in _annotations(corpus, found, _EXPR):
        expressions.setdefault(path.stem, []).append(path)

    rated = _annotations(corpus, found, _VA)
    if not rated:
        what = "has no VA_Estimation_Challenge/Train_Set. Unpack the annotations beside the crops."
        corpus.report(Severity.WRONG, root, what)
    for split, path in rated:
        name, places = path.stem, crops.get(path.stem, [])
        if other := next((x for x in places[1:] if not x.samefile(places[0])), None):
            corpus.report(Severity.WRONG, places[0], f"is also at {other}. Keep one of the two.")
        video = re.sub(r"_(left|right)$", "", name)
        folder = places[0] if places else root / "cropped_aligned" / name
        recording = part[1] if (part := _NUMBERED_PART.fullmatch(video)) else video
        track = Track(name, folder, str(path), subject=video, recording=recording, split=split)
        corpus.tracks.append(track)
        try:
            track.ratings = [read_ratings(path, scale=(-1, 1))]
            _add_expressions(corpus, track, expressions.get(name, []))
        except InputError as error:
            corpus.problems.append(error.problem)

    _join_parts(corpus)

    missing = [track for track in corpus.tracks if track.name not in crops]
    if not roots or len(missing) > 1:
        names = ", ".join(track.name for track in missing[:5])
        corpus.report(
            Severity.WRONG,
            root,
            f"a crop root is missing: {len(missing)} of {len(rated)} tracks have no crops "
            f"({names}). "
            "Unpack cropped_aligned here, and from ABAW 5 on also cropped_aligned_new_50_vids.",
        )
    elif missing:
        corpus.report(Severity.LEFT_OUT, missing[0].name, "has no folder of crops.")
    return corpus


def _join_parts(corpus: Corpus) -> None:
    """Count the parts of a recording as one subject, unless the official split divides them."""
    parts: dict[str, list[Track]] = {}
    for track in corpus.tracks:
        parts.setdefault(track.recording, []).append(track)
    divided = []
    for recording, tracks in parts.items():
        if len({track.subject for track in tracks}) == 1:
            continue
        if len({track.split for track in tracks}) > 1:
            divided.append(recording)
            continue
        for track in tracks:
            track.subject = recording
    if divided:
        corpus.caveats.append(
            f"The official split has parts of one recording on both sides ({', '.join(divided)}), "
            "which may show one person. Folds keep them together."
        )


def _add_expressions(corpus: Corpus, track: Track, paths: list[Path]) -> None:
    if not paths:
        return
    first, *others = map(read_expressions, paths)
    if any(other.tolist() != first.tolist() for other in others):
        raise InputError(paths[0], f"differs from {paths[1]}. Keep one of the two.")
    if abs(len(first) - (rows := track.ratings[0].values.shape[1])) > 3:
        what = f"has {len(first)} rows beside {rows} ratings; row k is read as frame k."
        corpus.report(Severity.NOTE, paths[0], what)
    track.expressions = first
