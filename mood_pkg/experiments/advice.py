"""The config that `mood init --corpus` writes: settings for a corpus and this machine."""

import json
import os
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from mood_pkg import files
from mood_pkg.config.load import load
from mood_pkg.corpora.read import read_corpus
from mood_pkg.corpora.timed import timed_dimension
from mood_pkg.corpora.tracks import MOODS, Corpus, Track
from mood_pkg.engine.gpus import local_gpus
from mood_pkg.errors import Severity, UserError, stop_on
from mood_pkg.experiments.study import read_study
from mood_pkg.experiments.survey import survey
from mood_pkg.labels.splits import group_names

FACE_ENCODER = "vit_small_patch14_dinov2.lvd142m"
VOICE_ENCODER = "openai/whisper-tiny"
_FACES_A_CORE = 15_000  # a quarter of an hour at 224 px
Choice = tuple[str, Any, str]  # `section.setting`, its value, and the reason


def _folds(tracks: list[Track], has_own_split: bool) -> list[Choice]:
    people = len(set(group_names(tracks)))
    if has_own_split:
        return [("data.folds", None, "The corpus has its own test set.")]
    if people < 3:
        raise UserError(f"a study needs three subjects or more, and this corpus has {people}.")
    if people <= 10:
        return [("data.folds", people, f"With {people} subjects, each is tested in turn.")]
    return [("data.folds", 5, f"Each of the {people:,} subjects is tested once.")]


def _machine(tracks: list[Track]) -> list[Choice]:
    if local_gpus():
        frozen = "Frozen. This GPU could fine-tune the last blocks, given thousands of recordings."
        return [("network.tuned_blocks", 0, frozen)]
    cores = os.cpu_count() or 1
    jobs = "This machine has no GPU, and one job a core keeps its cores busiest."
    shards = min(32, len(tracks), max(cores, len(tracks) // 100))
    return [
        ("data.shards", shards, "A job for each core, or for each hundred recordings."),
        ("resources.gpu_jobs", {"threads": 1}, jobs),
        ("resources.cpu_jobs", {"threads": 1}, "The same for decoding."),
    ]


def _own_recordings(corpus: Corpus, tracks: list[Track]) -> list[Choice]:
    frames = median(track.source_frames for track in tracks)
    n = 16 if frames < 1000 else 64
    size, why = 224, "The usual size for such a model; 112 is four times as fast."
    if not local_gpus() and n * len(tracks) > _FACES_A_CORE * (os.cpu_count() or 1):
        size, why = 112, "224 px would take four times as long on this machine, for a little more."
    if all(track.path.is_dir() for track in tracks):
        size, why = 112, "The usual size of ready-made crops. Raise it only if yours are larger."
    heard = sum(track.has_sound for track in tracks)
    voice = VOICE_ENCODER if 2 * heard > len(tracks) else None
    sound = f"{heard:,} of {len(tracks):,} recordings have sound."
    if voice:
        sound += " A voice model also hears words, and may learn what is talked about."
    return [
        *_folds(tracks, has_own_split=any(track.split == "test" for track in corpus.tracks)),
        *_machine(tracks),
        ("clips.whole", True, "Each recording has one label, so each is one clip."),
        (
            "clips.n",
            n,
            f"Faces sampled from a recording, which typically has {frames:,.0f} frames.",
        ),
        ("network.backbone", FACE_ENCODER, "Pretrained and frozen, it learns from few recordings."),
        ("network.size", size, why),
        ("network.voice", voice, sound),
        ("siamese.images", None, "Name face images here, such as FER2013, to ask whether Δ helps."),
        ("sweep.tables", ["models", "inputs"], "The models; with a voice, what each input adds."),
    ]


def _mood_paper() -> list[Choice]:
    backbones = [*load().sweep.backbone, FACE_ENCODER]
    return [
        (
            "siamese.images",
            None,
            "Name AffectNet here. Without it, models that need Δ are left out.",
        ),
        (
            "sweep.backbone",
            backbones,
            "The paper's study, and a pretrained row beside it. It needs a GPU.",
        ),
        ("network.size", 112, "For that row: the size of the corpus's crops."),
    ]


def _labels(corpus: Corpus) -> list[Choice]:
    if not corpus.classes:
        return [
            ("data.cuts", [], f"{corpus.label} is learnt as a number. Cuts would make classes.")
        ]
    if corpus.classes == MOODS:
        return []
    return [("data.classes", corpus.classes, "Tables, plots and the model keep this order.")]


def _choices(path: Path, given: dict[str, Any]) -> list[Choice]:
    data = load(None, {"data": given}).data
    stated: list[Choice] = [(f"data.{x}", getattr(data, x), "As you said.") for x in given]
    if dimension := timed_dimension(path, by_preference="label" not in given):
        return [
            *stated,
            ("valence.corpus", str(path), "It has timed ratings, so the valence study runs."),
            ("valence.dimension", dimension, "What is rated."),
        ]
    corpus = read_corpus(path, data.reading)
    tracks = survey(corpus, data).tracks
    stop_on(corpus.problems)
    if not tracks:
        raise UserError(f"{path} has no usable recording. `mood inspect` on it says why.")
    named = ("data.corpus", str(path), f"{corpus.title}: {len(tracks):,} usable tracks.")
    return [
        named,
        *stated,
        *_labels(corpus),
        *(_mood_paper() if corpus.kind == "Aff-Wild2" else _own_recordings(corpus, tracks)),
    ]


def config_for(path: Path, data: dict[str, Any]) -> str:
    """The text of a config.yaml, with the reason above each setting. The user has given `data`."""
    if not path.exists():
        raise UserError(f"{path} is not there. Name a corpus's folder, or a manifest.")
    sections: dict[str, list[str]] = {}
    for name, value, reason in _choices(Path(os.path.abspath(path)), data):
        section, setting = name.split(".")
        lines = [
            f"  # {' '.join(reason.split())}",
            f"  {setting}: {json.dumps(value, ensure_ascii=False)}",
        ]
        sections.setdefault(section, [f"{section}:"]).extend(lines)
    header = "# Chosen for this corpus and machine. `mood settings` prints all the other settings."
    text = "\n".join([header, *(line for lines in sections.values() for line in lines), ""])
    with tempfile.TemporaryDirectory() as draft:  # so that `mood run` will need no edit
        files.write_text(Path(draft) / "config.yaml", text)
        config = load(Path(draft))
        problems = read_study(config, Path(draft)).problems()
    # A paper's own settings are kept even for too small a part of its corpus; the user mends them.
    stop_on([x for x in problems if config.clips.whole or x.severity is not Severity.TOO_FEW])
    return text
