"""What a researcher would write for Java-SED: pretrained features, then scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pandas as pd
import timm
import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import f1_score
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.baselines import DEVICE
from benchmarks.ingest import TEMPLATE
from mood_pkg.experiments.advice import FACE_ENCODER, VOICE_ENCODER
from mood_pkg.media.detector import SURE, model_file
from mood_pkg.media.images import align
from mood_pkg.training.device import has_bf16


@dataclass(frozen=True)
class Recipe:
    size: int
    every: int  # frames
    bf16: bool
    padded: bool  # the sound, to 30 s


def plain(size: int) -> Recipe:
    return Recipe(size, every=1, bf16=False, padded=True)


SCRIPT = Recipe(112, every=3, bf16=True, padded=False)


def download() -> None:
    """Into the hub's cache, so that it counts towards nobody's time."""
    from transformers import AutoFeatureExtractor, WhisperModel

    timm.create_model(FACE_ENCODER, pretrained=True)
    AutoFeatureExtractor.from_pretrained(VOICE_ENCODER)
    WhisperModel.from_pretrained(VOICE_ENCODER)


def _faces(video: Path, recipe: Recipe) -> Iterator[np.ndarray]:
    with av.open(video) as container:
        stream = container.streams.video[0]
        size = stream.width, stream.height
        detector = cv2.FaceDetectorYN.create(str(model_file()), "", size, SURE)
        for number, frame in enumerate(container.decode(stream)):
            if number % recipe.every == 0:
                rgb = frame.to_ndarray(format="rgb24")
                rows = detector.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
                if rows is not None:
                    yield align(rgb, rows[0, 4:14].reshape(5, 2), TEMPLATE, recipe.size)


def _sound(video: Path) -> np.ndarray:
    with av.open(video) as container:
        resampler = av.AudioResampler("flt", "mono", 16_000)
        parts = (x for frame in container.decode(audio=0) for x in resampler.resample(frame))
        return np.concatenate([part.to_ndarray()[0] for part in parts])


def _pooled(vectors: torch.Tensor) -> np.ndarray:
    return torch.cat([vectors.mean(0), vectors.std(0)]).cpu().numpy()


@torch.no_grad()
def face_features(videos: list[Path], recipe: Recipe) -> np.ndarray:
    model: Any = timm.create_model(FACE_ENCODER, pretrained=True, img_size=recipe.size)
    model.to(DEVICE).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[x], device=DEVICE) for x in ("mean", "std"))
    features = []
    for video in videos:
        faces = torch.from_numpy(np.stack(list(_faces(video, recipe)))).to(DEVICE)
        batches = ((faces / 255 - mean) / std).movedim(-1, 1).split(16)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=recipe.bf16 and has_bf16(DEVICE)):
            tokens = torch.cat([model.forward_features(batch) for batch in batches]).float()
        upper, lower = tokens[:, 1:].chunk(2, 1)
        features.append(_pooled(torch.cat([tokens[:, 0], upper.mean(1), lower.mean(1)], 1)))
    return np.stack(features)


@torch.no_grad()
def voice_features(videos: list[Path], recipe: Recipe) -> np.ndarray:
    from transformers import AutoFeatureExtractor, WhisperModel

    extractor = AutoFeatureExtractor.from_pretrained(VOICE_ENCODER)
    encoder: Any = WhisperModel.from_pretrained(VOICE_ENCODER).encoder.to(DEVICE).eval()
    positions, features = encoder.embed_positions.weight, []
    for video in videos:
        wave = _sound(video)
        states = len(wave) // 320
        mel = extractor(wave, sampling_rate=16_000, return_tensors="pt").input_features.to(DEVICE)
        if not recipe.padded:  # the encoder takes as many states as it has positions for
            mel, encoder.config.max_source_positions = mel[..., : 2 * states], states
            encoder.embed_positions = torch.nn.Embedding.from_pretrained(positions[:states])
        layers = encoder(mel, output_hidden_states=True).hidden_states
        features.append(_pooled(torch.cat(layers, 2)[0, :states]))
    return np.stack(features)


@threadpool_limits.wrap(1)  # on matrices this small, threads make it ten times slower
def _log_probabilities(features: np.ndarray, moods: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Of each person by a model of the others, among whom its strength is chosen too."""
    answers, leave_out = np.zeros((len(moods), len(set(moods)))), LeaveOneGroupOut()
    for train, test in leave_out.split(features, groups=people):
        scaled = StandardScaler().fit(features[train]).transform(features)
        model = LogisticRegressionCV(
            Cs=[1e-3, 1e-2, 1e-1, 1],
            cv=list(leave_out.split(train, groups=people[train])),
            class_weight="balanced",
            scoring="f1_weighted",
            max_iter=1000,
            l1_ratios=[0],
            use_legacy_attributes=False,
        )
        answers[test] = model.fit(scaled[train], moods[train]).predict_log_proba(scaled[test])
    return answers


def scores(manifest: Path, recipe: Recipe) -> dict[str, float]:
    """Weighted F1 over the recordings, leaving one person out at a time."""
    table = pd.read_csv(manifest, dtype=str)
    videos = [manifest.parent / name for name in table["video"]]
    moods, people = (pd.factorize(table[column])[0] for column in ("mood", "subject"))
    answers = {
        "face": _log_probabilities(face_features(videos, recipe), moods, people),
        "voice": _log_probabilities(voice_features(videos, recipe), moods, people),
    }
    answers["both"] = answers["face"] + answers["voice"]
    return {name: f1_score(moods, x.argmax(1), average="weighted") for name, x in answers.items()}
