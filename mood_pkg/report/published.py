"""The papers' own figures, for studies on the papers' corpora."""

from typing import Any

_MODELS = "ResMood", "ResMoodEmo", "TS-Net"
_BASE = 0.65, 0.78, 0.78
# Narayana et al. (2023), Tables I to VI: a header, and the rows.
_MOOD: dict[str, tuple[tuple[str, ...], list[tuple[Any, ...]]]] = {
    "models": (_MODELS, [_BASE]),
    "delta_gt": (_MODELS, [(0.63, 0.73, 0.66)]),
    "frames": (
        ("n", *_MODELS),
        [(3, 0.67, 0.68, 0.67), (5, *_BASE), (7, 0.68, 0.72, 0.65), (9, 0.70, 0.63, 0.52)],
    ),
    "length": (
        ("t", *_MODELS),
        [(50, 0.67, 0.65, 0.66), (100, *_BASE), (150, 0.69, 0.65, 0.64), (200, 0.65, 0.64, 0.64)],
    ),
    "backbone": (
        ("backbone", *_MODELS),
        [("resnet18", *_BASE), ("resnet34", 0.66, 0.70, 0.66), ("resnet50", 0.68, 0.75, 0.75)],
    ),
    "distillation": (
        ("T", "α = 0.05", "α = 0.1", "α = 0.15", "α = 0.2"),
        [(3, 0.78, 0.72, 0.69, 0.72), (5, 0.64, 0.64, 0.68, 0.69), (7, 0.64, 0.66, 0.66, 0.71)],
    ),
}
# Basnet et al. (2017), Table I.
_VALENCE = [
    ("Audio (MFCC)", "0.0696", "0.5582", "0.0069"),
    ("Visual (LBP-TOP)", "0.0472", "0.8032", "0.1137"),
    ("Visual (Gabor energy)", "0.0481", "0.8440", "0.0431"),
    ("Audiovisual (MFCC with δ and δδ + LBP-TOP)", "0.0469", "0.7998", "0.2592"),
    ("Audiovisual (CNN)", "0.0364", "0.8924", "0.3668"),
]
# What the authors did, as far as it is known.
_THEIRS: dict[str, Any] = {
    **{
        "clips.n": 5,
        "clips.t": 100,
        "clips.s": 10,
        "clips.whole": False,
        "data.size": 64,
        "data.fps": None,
        "data.folds": None,
    },
    **{"network.backbone": "resnet18", "network.width": 64, "network.dropout": 0.5},
    **{"network.voice": None},
    **{"training.epochs": 30, "training.batch_size": 128, "training.learning_rate": 1e-4},
    **{"training.decay_every": 10, "training.class_weights": True},
    **{"distillation.temperature": 3, "distillation.alpha": 0.05, "distillation.scale": "authors"},
    **{"siamese.encoder": "emofan", "siamese.recipe": "paper", "siamese.epochs": 40},
    **{"valence.cnn.size": 128, "valence.cnn.width": 128, "valence.cropped": False},
}
_PAPER_TRACKS = 412


def _differences(settings: dict[str, Any], valence: bool) -> list[str]:
    ours = (name for name in _THEIRS if name.startswith("valence") == valence)
    return [f"{x} is {settings[x]}, theirs {_THEIRS[x]}" for x in ours if settings[x] != _THEIRS[x]]


def beside(
    name: str, table: dict[str, Any], summary: dict[str, Any], settings: dict[str, Any]
) -> dict[str, Any] | None:
    """The published table and how this study differs; None unless the corpus is the paper's."""
    if table["synthetic"]:
        return None
    if name == "valence" and (table["corpus"], settings["valence.dimension"]) == (
        "RECOLA",
        "valence",
    ):
        differs = [
            *_differences(settings, True),
            f"{sum(row[1] for row in table['splits'])} subjects are used, and they use 23",
            "their training and search settings are not known",
        ]
        text = "Basnet et al. (2017). Compare only with the paper protocol's means over recordings."
        header, rows = ("Features", "RMSE", "CC", "CCC"), _VALENCE
        return {
            "text": f"{text} Differences: {'; '.join(differs)}.",
            "header": header,
            "rows": rows,
        }
    if (
        name not in _MOOD
        or summary.get("corpus") != "Aff-Wild2"
        or settings["data.label"] != "mood"
    ):
        return None
    differs = _differences(settings, False)
    if summary["tracks"] != _PAPER_TRACKS:
        differs.append(
            f"{summary['tracks']} tracks are used, and their edition has {_PAPER_TRACKS}"
        )
    differs.append(
        "they weight each model's classes differently, and their augmentation is not known"
    )
    text = (
        "Narayana et al. (2023), from one seed, with T and α chosen on the test set. They state "
        "s = 3, "
        f"but their clip count is that of s = 10. Differences: {'; '.join(differs)}."
    )
    shown = [[f"{x:.2f}" if isinstance(x, float) else x for x in row] for row in _MOOD[name][1]]
    return {"text": text, "header": _MOOD[name][0], "rows": shown}
