"""Write drawn corpora as Aff-Wild2 and AffectNet are shipped, faults included."""

from pathlib import Path

import numpy as np

from mood_pkg.corpora.faces import AFFECTNET
from mood_pkg.corpora.ratings import UNUSABLE
from mood_pkg.corpora.synthetic.draw import EXPRESSIONS, Identity, draw_face, expression_of
from mood_pkg.corpora.tracks import SYNTHETIC_MARK
from mood_pkg.media.images import encode

_LEVELS = (0.0, 0.6, -0.6, 0.0, 0.6, 0.0, -0.6, 0.0, 0.6, 0.0)  # half of the tracks are neutral
_LEGEND = "Neutral,Anger,Disgust,Fear,Happiness,Sadness,Surprise,Other"
_HAPPY, _SAD = 4, 5  # in Aff-Wild2's numbering


def save(path: Path, content: str | np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        path.write_bytes(encode(content, ".jpg"))


def mark(root: Path) -> None:
    save(root / SYNTHETIC_MARK, "These faces are drawn. Results from them say nothing of people.\n")


def _valence_curve(level: float, frames: int, rng: np.random.Generator) -> np.ndarray:
    """A lasting level, with slow drift and a short episode of another emotion."""
    at = np.arange(frames)
    drift = 0.1 * np.sin(at / rng.uniform(8, 25) + rng.uniform(0, 7))
    episode = np.exp(-(((at - rng.uniform(0, frames)) / (frames / 14)) ** 2))
    other = rng.choice([x for x in (-0.7, 0.0, 0.7) if abs(x - level) > 0.3])
    return (level + drift + episode * (other - level)).clip(-1, 1).round(3)


def write_affwild2(root: Path, train: int, test: int, frames: int, seed: int = 0) -> None:
    mark(root)
    annotations = root / "Third ABAW Annotations"
    for number in range(train + test):
        rng = np.random.default_rng([seed, number])
        name = {0: "video1_left", 1: "video1_right"}.get(number, f"{number}-30-640x360")
        split = "Train_Set" if number < train else "Validation_Set"
        length = frames + int(rng.integers(frames // 5 + 1))
        valence = _valence_curve(_LEVELS[number % len(_LEVELS)], length, rng)
        who, lost = Identity.random(rng), rng.random(length) < 0.016
        for frame in np.flatnonzero(~lost):
            crop, _ = draw_face(who, expression_of(valence[frame]), rng)
            save(root / "cropped_aligned" / name / f"{frame + 1:05d}.jpg", crop)

        classes = np.select([valence > 0.3, valence < -0.3], [_HAPPY, _SAD], 0)
        classes[rng.random(length) < 0.1] = -1
        valence[rng.random(length) < 0.01] = UNUSABLE
        rows = [f"{value},{value if value == UNUSABLE else abs(value)}" for value in valence]
        ratings = "\n".join(["valence,arousal", *rows, ""])
        save(annotations / "VA_Estimation_Challenge" / split / f"{name}.txt", ratings)
        if number % 7 != 6:  # as in the real corpus, some have no file and some the other split's
            folder = (
                annotations
                / "EXPR_Classification_Challenge"
                / (split if number % 3 else "Train_Set")
            )
            save(folder / f"{name}.txt", "\n".join([_LEGEND, *map(str, classes), ""]))


def write_affectnet(root: Path, train: int, test: int, seed: int = 0) -> None:
    """The npy release: unbalanced for training, balanced for testing."""
    mark(root)
    rng = np.random.default_rng([seed, train, test])
    for split, count, cycle in (
        ("train_set", train, [*range(8), 0, 1, 1, 2]),
        ("val_set", test, range(8)),
    ):
        (root / split / "annotations").mkdir(parents=True, exist_ok=True)
        for number in range(count):
            label = cycle[number % len(cycle)]
            expression = np.array(EXPRESSIONS[AFFECTNET[label]]) * rng.uniform(0.7, 1.1)
            image, points = draw_face(Identity.random(rng), expression, rng, size=224)
            save(root / split / "images" / f"{3 * number}.jpg", image)
            values = {"exp": str(label), "val": expression[0], "aro": 0.0, "lnd": points.ravel()}
            for kind, value in values.items():
                np.save(root / split / "annotations" / f"{3 * number}_{kind}.npy", value)
