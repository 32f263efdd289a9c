"""Splits that keep each person, and each recording, on one side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mood_pkg.config.settings import Data
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.tracks import Track
from mood_pkg.files import digest


def groups(tracks: Sequence[Track]) -> dict[str, list[Track]]:
    """Tracks joined by a subject or a recording, under the first subject's name."""
    leader: dict[str, str] = {}

    def find(subject: str) -> str:
        while (above := leader.setdefault(subject, subject)) != subject:
            leader[subject] = leader[above]  # halving the path keeps this near linear
            subject = leader[above]
        return subject

    in_recording: dict[str, str] = {}
    for track in tracks:
        subject = fold(track.subject)
        first, second = sorted(
            (find(subject), find(in_recording.setdefault(track.recording, subject)))
        )
        leader[second] = first
    grouped: dict[str, list[Track]] = {}
    for track in tracks:
        grouped.setdefault(find(fold(track.subject)), []).append(track)
    return grouped


def strata(tracks: Sequence[Track], seed: int, purpose: str) -> list[list[list[Track]]]:
    """The groups of each commonest mood, in an order that the seed and their names decide."""
    by_mood: dict[int, list[list[Track]]] = {}
    grouped = groups(tracks)
    for name in sorted(grouped, key=lambda name: digest(seed, purpose, name)):
        moods = Counter(track.mood or 0 for track in grouped[name])
        by_mood.setdefault(max(sorted(moods), key=moods.__getitem__), []).append(grouped[name])
    return [by_mood[mood] for mood in sorted(by_mood)]


def hold_out(tracks: Sequence[Track], share: float, seed: int, split: str) -> None:
    """Move a share of the subjects into `split`, with each mood in proportion."""
    layers = strata(tracks, seed, split)
    total = sum(map(len, layers))
    taken = [0] * len(layers)

    def claim(at: int) -> tuple[bool, bool, float]:
        # Leave each mood someone to train on; then give each a first seat; then go by proportion.
        size = len(layers[at])
        return size - taken[at] > 1, taken[at] == 0, share * size - taken[at]

    for _ in range(min(max(1, round(share * total)), total - 1)):
        at = max((at for at, layer in enumerate(layers) if taken[at] < len(layer)), key=claim)
        for track in layers[at][taken[at]]:
            track.split = split
        taken[at] += 1


def assign(tracks: Sequence[Track], data: Data) -> dict[int | None, list[Track]]:
    """Copies of the tracks, each with its split: for every fold, or under None without folds."""
    folds: dict[int | None, list[Track]] = {}
    for fold_number in range(data.folds) if data.folds else (None,):
        copies = folds[fold_number] = [replace(track) for track in tracks]
        if data.folds:
            dealt = (group for layer in strata(copies, data.split_seed, "fold") for group in layer)
            for place, group in enumerate(dealt):
                for track in group:
                    track.split = "test" if place % data.folds == fold_number else "train"
        elif not any(track.split for track in copies):
            hold_out(copies, data.test_share, data.split_seed, "test")
        training = [track for track in copies if track.split != "test"]
        for track in training:
            track.split = "train"
        hold_out(training, data.validation_share, data.split_seed, "validation")
    return folds
