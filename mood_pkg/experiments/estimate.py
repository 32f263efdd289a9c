"""A study's device hours, from a few timed steps of each of its networks on random pixels."""

import tempfile
import time
from collections.abc import Callable
from functools import cache
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from mood_pkg.config.settings import Clips, Network, Run
from mood_pkg.experiments.mood_plan import probe_seconds
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.experiments.planning import hub_name
from mood_pkg.models.face_encoder import FaceEncoder, save_face_encoder, to_input
from mood_pkg.models.mood import MoodNet
from mood_pkg.models.published import own_size
from mood_pkg.models.registry import INPUTS, OBJECTIVES, backbone_of, is_frozen, learns_from_pixels
from mood_pkg.models.siamese import SiameseNet
from mood_pkg.models.video import save_video_network
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.encode import encode_faces
from mood_pkg.training.frame_pass import in_batches
from mood_pkg.training.mood import SETTLING_CLIPS


def _seconds(work: Callable[[], torch.Tensor | np.ndarray]) -> float:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 1 and len(times) < 50):
        started = time.perf_counter()
        work().sum().item()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def _pace(net: torch.nn.Module, shape: tuple[int, ...], compute: Compute) -> tuple[float, float]:
    """Seconds for a sample in training, and in evaluation."""
    pixels = torch.randint(256, shape, dtype=torch.uint8, device=compute.device)
    trained = [x for x in net.to(compute.device).parameters() if x.requires_grad]
    optimizer = torch.optim.Adam(trained, fused=True)

    def forward() -> torch.Tensor:
        with compute.autocast():
            out = net(to_input(pixels))
        return (out[0] if isinstance(out, tuple) else out).float()

    def step() -> torch.Tensor:
        (loss := F.log_softmax(forward(), 1)[:, 0].mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    training = _seconds(step)
    net.eval()
    return training / shape[0], _seconds(torch.no_grad()(forward)) / shape[0]


class _Estimate:
    def __init__(self, study: MoodStudy, scratch: Path) -> None:
        self.study = study
        self.scratch = scratch
        config = study.config
        has_gpu = config.resources.device != "cpu" and torch.cuda.is_available()
        self.device = "cuda" if has_gpu else "cpu"
        self.untrained = cache(self._untrained)
        self.pace = cache(self._pace)
        self.face_seconds = cache(self._face_seconds)

    def _untrained(self, kind: str, name: str) -> Path:
        """A published model's folder, with random weights, so that nothing is downloaded."""
        if (folder := Path(name).expanduser()).is_dir():
            return folder.absolute()
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        if kind == "video":
            save_video_network(folder, name, None, pretrained=False)
        else:
            save_face_encoder(folder, hub_name(name), pretrained=False)
        return folder

    def _pace(self, network: Network, n: int, batch: int, precision: str) -> tuple[float, float]:
        size, published = self.study.config.data.size, None
        if pretrained := backbone_of(network).pretrained:
            published = self.untrained(*pretrained)
            size = network.size or own_size(published)
            batch = batch if self.device == "cuda" else 2  # or it would take minutes
        classes = len(self.study.survey.corpus.classes) or 1
        net = MoodNet(network, n, classes, with_delta=False, published=published)
        return _pace(net, (batch, n, size, size, 3), choose(self.device, precision))

    def _face_seconds(self, name: str, size: int | None, precision: str) -> float:
        """For one face, through a frozen encoder."""
        compute = choose(self.device, precision)
        encoder = FaceEncoder(self.untrained("face", name), size).to(compute.device)
        blank = np.zeros((encoder.size, encoder.size, 3), np.uint8)
        batch = next(in_batches(repeat(blank), compute))
        return _seconds(lambda: encode_faces(encoder, compute, batch)) / len(batch)

    def training(self, run: Run) -> float:
        clips, settings = self.study.survey.clips_by_split(run), run.training
        if not learns_from_pixels(run):
            return probe_seconds(clips["train"])
        batch = min(settings.batch_size, max(2, clips["train"]))
        step, look = self.pace(run.network, run.clips.n, batch, settings.precision)
        looked = (settings.epochs + 1) * clips["validation"] + clips["test"]
        looked += settings.epochs * min(clips["train"], SETTLING_CLIPS)
        if OBJECTIVES[run.model].teacher:  # which runs at every step, or once for all students
            looked += clips["train"] * (settings.epochs if settings.augment else 1)
        return settings.epochs * clips["train"] * step + looked * look

    def face_features(self) -> list[float]:
        """For each frozen encoder; at most, as clips may share frames."""
        wanted: dict[tuple[str, int | None, str], set[Clips]] = {}
        recipe, precision = self.study.siamese_recipe, self.study.config.training.precision
        for run in self.study.runs:
            if is_frozen(run.network) and "face" in INPUTS[run.inputs]:
                own = run.network.backbone, run.network.size, run.training.precision
                wanted.setdefault(own, set()).add(run.clips)
            if run.needs_siamese and recipe.frozen:
                wanted.setdefault((recipe.encoder, recipe.size, precision), set()).add(run.clips)
        most_frames = self.study.survey.most_frames
        return [most_frames(clips) * self.face_seconds(*how) for how, clips in wanted.items()]

    def siamese(self, images: int) -> dict[str, list[float]]:
        recipe = self.study.siamese_recipe
        if recipe.frozen:
            precision = self.study.config.training.precision
            return {
                "face images": [images * self.face_seconds(recipe.encoder, recipe.size, precision)]
            }
        assert recipe.size
        published = None
        if recipe.encoder not in ("small", "emofan"):
            published = self.untrained("face", recipe.encoder)
        net = SiameseNet(recipe.encoder, recipe.size, published=published).encoder
        shape = recipe.batch_size if self.device == "cuda" else 8, recipe.size, recipe.size, 3
        step, look = _pace(net, shape, choose(self.device, recipe.precision))
        return {
            "Siamese network": [recipe.epochs * images * step],
            "embedding, at most": [sum(x.source_frames for x in self.study.survey.tracks) * look],
        }


def estimate_hours(study: MoodStudy) -> tuple[str, list[tuple[str, int, float]]]:
    """The device's name, and for each kind of job its count and hours."""
    torch.set_num_threads(min(torch.get_num_threads(), study.config.resources.gpu_jobs.threads))
    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        estimate = _Estimate(study, Path(scratch))
        for run in study.runs:
            seconds.setdefault(run.model, []).append(estimate.training(run))
        if features := estimate.face_features():
            seconds["face features, at most"] = features
        if study.faces:
            seconds |= estimate.siamese(study.faces.count)
    compute = choose(estimate.device, study.config.training.precision)
    name = "{device}, {precision}, threads: {threads}".format(**compute.describe())
    return name, [(what, len(each), sum(each) / 3600) for what, each in seconds.items()]
