"""What a study would get from a corpus, and all that is wrong with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mood_pkg.config.schema import Data
from mood_pkg.config.settings import Clips, Run
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.tracks import MOODS, Corpus, Track
from mood_pkg.errors import Problem, Severity
from mood_pkg.labels.clips import true_delta
from mood_pkg.labels.index import BY_TIME, OWN_VALIDATION, SPLITS, clips_of, shortage
from mood_pkg.labels.mood import mood_of
from mood_pkg.labels.split_file import Split, file_name, split_tracks
from mood_pkg.labels.splits import Draw
from mood_pkg.labels.time_split import split_by_time

_MANY_LOST = 0.1  # of the tracks
_LOST_SHARE = 0.6  # a class whose share of the clips is below this much of its share of the tracks
_SHORTEST_ADVISED = 8  # frames


def check_names(corpus: Corpus, splits_count: bool) -> None:
    named: dict[str, Track] = {}
    sides: dict[str, Track] = {}
    videos: dict[Path, Track] = {}
    for track in corpus.tracks:
        if (first := named.setdefault(track.name, track)) is not track:
            what = (
                f"duplicate track name {track.name!r}, also at {first.where}. Rename or remove one."
            )
            corpus.report(Severity.WRONG, track.where, what)
        elif track.split and splits_count:
            first = sides.setdefault(fold(track.subject), track)
            if first.split != track.split:
                fix = "Put all of a person's tracks in one split."
                if not corpus.subjects_named:
                    fix += " If these are two people, name them in data.tracks."
                both = " and ".join(x for x in SPLITS if x in (first.split, track.split))
                what = f"subject {track.subject!r} is in both {both} ({first.where}). {fix}"
                corpus.report(Severity.WRONG, track.where, what)
            elif (first := videos.setdefault(track.path, track)).split != track.split:
                what = f"is in another split than {first.where}. Put a video's segments in one."
                corpus.report(Severity.WRONG, track.where, what)


def _check_rates(corpus: Corpus, tracks: list[Track], data: Data) -> None:
    rates = [track.fps for track in tracks if track.fps]
    if data.fps and (unknown := [track for track in tracks if not track.fps]):
        what = (
            f"data.fps needs each track's own rate, and {len(unknown)} folders of crops have none. "
            "Add an `fps` column to the manifest or to data.tracks."
        )
        corpus.report(Severity.WRONG, unknown[0].where, what)
    elif not data.fps and rates and max(rates) > 1.1 * min(rates):
        corpus.caveats.append(
            f"Frame rates run from {min(rates):.3g} to {max(rates):.3g} fps, so 100 frames last "
            f"{100 / max(rates):.3g} to {100 / min(rates):.3g} s; data.fps makes them alike."
        )


def _label(corpus: Corpus) -> None:
    for track in corpus.tracks:
        if track.valence is None:
            continue
        rated = mood_of(track.valence)
        if rated is None:
            corpus.report(Severity.LEFT_OUT, track.name, "has no valid rating.")
            track.source = None
            continue
        if track.mood is None:
            track.mood = rated
        elif track.mood != rated:
            what = f"its ratings say {MOODS[rated]}; the stated {MOODS[int(track.mood)]} is used."
            corpus.report(Severity.NOTE, track.where, what)


@dataclass
class Survey:
    corpus: Corpus
    fps: float | None
    split: Split  # of the usable tracks
    _counts: dict[tuple[Clips, bool], np.ndarray] = field(default_factory=dict)
    _sides: dict[int | None, np.ndarray] = field(default_factory=dict)

    @property
    def folds(self) -> dict[int | None, list[Track]]:
        return self.split.folds

    @property
    def tracks(self) -> list[Track]:
        return next(iter(self.folds.values()))

    def counts(self, clips: Clips, only_true_delta: bool = False) -> np.ndarray:
        """Each track's clips. A video not yet searched is taken to show a face throughout."""
        if (clips, only_true_delta) not in self._counts:
            counts = np.zeros(len(self.tracks), int)
            for at, track in enumerate(self.tracks):
                if track.fps or not self.fps:
                    frames = clips_of(track, clips, self.fps).frames
                    known = true_delta(track.expressions, frames) >= 0 if only_true_delta else None
                    counts[at] = len(frames) if known is None else known.sum()
            self._counts[clips, only_true_delta] = counts
        return self._counts[clips, only_true_delta]

    def clips_by_split(self, run: Run) -> dict[str, int]:
        """The clips that a run has in each split."""
        counts = self.counts(run.clips, only_true_delta=run.delta == "gt")
        if run.fold not in self._sides:
            self._sides[run.fold] = np.array([track.split for track in self.folds[run.fold]])
        return {split: int(counts[self._sides[run.fold] == split].sum()) for split in SPLITS}

    def most_frames(self, settings: set[Clips]) -> int:
        """At most how many different frames the clips of these settings sample."""
        sampled = sum(self.counts(clips) * clips.n for clips in settings)
        return int(np.minimum(sampled, [track.source_frames for track in self.tracks]).sum())

    def forget_counts(self) -> None:
        self._counts.clear()

    def shortage(self, clips: Clips, only_true_delta: bool = False) -> str | None:
        some = self.counts(clips, only_true_delta) > 0
        for number, tracks in self.folds.items():
            split = np.array([SPLITS.index(str(track.split)) for track in tracks], int)
            mood = np.array([track.mood for track in tracks], float)
            if lack := shortage(split[some], mood[some]):
                return lack if number is None else f"in fold {number}, {lack}"
        return None

    def _length(self, track: Track) -> int:
        """In the frames that t counts."""
        return int(track.frames * self.fps / track.fps) if self.fps and track.fps else track.frames

    def _length_advice(self) -> str:
        shortest = min(map(self._length, self.tracks))
        shorter = f"`clips.t: {shortest}` or less, or " if shortest >= _SHORTEST_ADVISED else ""
        return f"Set {shorter}`clips.whole: true`."

    def _lost_to_length(self, clips: Clips) -> Problem | None:
        short, count = sum(self._length(x) < clips.t for x in self.tracks), len(self.tracks)
        if short <= _MANY_LOST * count:
            return None
        what = f"t = {clips.t} is longer than {short:,} of {count:,} tracks, which are lost."
        return Problem(Severity.NOTE, str(self.corpus.root), f"{what} {self._length_advice()}")

    def _unbalanced_by_length(self, clips: Clips) -> Problem | None:
        """Whether t gives the classes other shares of the clips than they have of the tracks."""
        counts, classes, root = self.counts(clips), self.corpus.classes, str(self.corpus.root)
        if not classes:
            return None
        labels = np.array([track.mood for track in self.tracks], int)
        tracks, own = (np.bincount(labels, x, len(classes)) for x in (None, counts))
        if (own / own.sum() >= _LOST_SHARE * tracks / tracks.sum()).all():
            return None
        each = (
            f"{x} {int(y):,} and {int(z):,}" for x, y, z in zip(classes, tracks, own, strict=True)
        )
        what = (
            f"t = {clips.t} changes the classes' balance, as their tracks differ in length. Tracks "
            f"and clips: {'; '.join(each)}. With `clips.whole: true`, each track counts once."
        )
        return Problem(Severity.NOTE, root, what)

    def problems(self, settings: list[Clips]) -> list[Problem]:
        """The corpus's own problems, and those of these settings."""
        found, root = list(self.corpus.problems), str(self.corpus.root)
        sizes = Counter(track.split for tracks in self.folds.values() for track in tracks)
        if empty := [split for split in SPLITS if not sizes[split]]:
            what = (
                f"the {' and the '.join(empty)} split is empty. A study needs at least one "
                "subject to test, one to validate, and two labels to train on."
            )
            found.append(Problem(Severity.TOO_FEW, root, what))
        for clips in settings:
            if not self.counts(clips).any() and self.tracks:
                longest = max(track.frames for track in self.tracks)
                what = f"{clips.name} gives no clips; the longest track has {longest} frames."
                fix = f"{self._length_advice()} Table IV's are in sweep.t."
                found.append(Problem(Severity.TOO_FEW, root, f"{what} {fix}"))
            elif not empty and (lack := self.shortage(clips)):
                what = f"{clips.name}: {lack}. Add subjects{'' if clips.whole else ', or lower t'}."
                found.append(Problem(Severity.TOO_FEW, root, what))
        useful = [clips for clips in settings if self.counts(clips).any()]
        for clips in (x for x in useful if not x.whole):
            found += filter(None, (self._lost_to_length(clips), self._unbalanced_by_length(clips)))
        for at, track in enumerate(self.tracks):
            if without := [clips.name for clips in useful if not self.counts(clips)[at]]:
                cause = "is too short, or has too many gaps,"
                if track.faces is not None and not len(track.faces):
                    cause = "shows no face, and has nothing"
                what = f"{cause} for a clip at {', '.join(without)}."
                found.append(Problem(Severity.LEFT_OUT, track.name, what))
            elif track.uses_voice and track.faces is not None and not len(track.faces):
                what = "shows no face, so only its voice is used."
                found.append(Problem(Severity.NOTE, track.name, what))
        return found

    def balance(self, clips: Clips) -> list[list[object]]:
        """For each split: subjects and tracks that have clips, and then the `balance_columns`."""
        rows: list[list[object]] = []
        labels = range(len(self.corpus.classes))
        for split in SPLITS:
            ours = [
                pair
                for pair in zip(self.tracks, self.counts(clips), strict=True)
                if pair[0].split == split and pair[1]
            ]
            by_mood: list[object] = [sum(int(n) for x, n in ours if x.mood == k) for k in labels]
            if not labels:
                values = np.array([track.mood for track, _ in ours], float)
                spread = [f"{f(values):.3g}" if ours else "" for f in (np.mean, np.std)]
                by_mood = [sum(int(n) for _, n in ours), *spread]
            rows.append([split, len({fold(x.subject) for x, _ in ours}), len(ours), *by_mood])
        return rows


def balance_columns(classes: Sequence[str]) -> list[str]:
    return list(classes) or ["clips", "mean", "standard deviation"]


def _check_classes(corpus: Corpus, tracks: list[Track]) -> None:
    subjects: list[set[str]] = [set() for _ in corpus.classes]
    for track in tracks if corpus.classes else ():
        subjects[int(track.mood or 0)].add(fold(track.subject))
    if len(set().union(*subjects)) > 2:
        for name, own in zip(corpus.classes, subjects, strict=True):
            if len(own) < 2 and corpus.classes != MOODS:
                what = f"class {name!r} has {len(own)} subjects, too few to both train and test."
                corpus.report(Severity.NOTE, corpus.root, what)


def split_subjects(paper: str, tracks: list[Track], data: Data, study: Path | None) -> Split:
    """The split that the settings ask for, with everyone in it whom the study has drawn before."""
    if not data.folds and any(track.split == "validation" for track in tracks):
        return Split({None: [replace(track) for track in tracks]}, kind=OWN_VALIDATION)
    has_own_split = any(track.split for track in tracks)
    test_share = None if data.folds or has_own_split else data.test_share
    draw = Draw(data.split_seed, data.validation_share, data.folds, test_share)
    return split_tracks(tracks, draw, study / "splits" / file_name(paper, draw) if study else None)


def survey(corpus: Corpus, data: Data, study: Path | None = None) -> Survey:
    check_names(corpus, not data.folds)
    _label(corpus)
    usable = [track for track in corpus.tracks if track.source and track.mood is not None]
    _check_rates(corpus, usable, data)
    _check_classes(corpus, usable)
    if not data.split_by_time:
        return Survey(corpus, data.fps, split_subjects("mood", usable, data, study))
    corpus.caveats.append(
        f"Subject-dependent: each person's last recordings by {data.split_by_time} test a model "
        "that has learnt from their earlier ones, so the scores say nothing of new people."
    )
    tracks = split_by_time(
        corpus, usable, data.split_by_time, data.test_share, data.validation_share
    )
    return Survey(corpus, data.fps, Split({None: tracks}, kind=BY_TIME))
