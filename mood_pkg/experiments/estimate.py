"""A study's device hours, from a few timed steps of each of its networks on random pixels."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch.nn import functional as F

from mood_pkg.config.settings import Network
from mood_pkg.experiments.mood_study import MoodStudy
from mood_pkg.models.mood import MoodNet, to_input
from mood_pkg.models.registry import OBJECTIVES, is_frozen
from mood_pkg.models.siamese import SiameseNet
from mood_pkg.training.device import Compute, choose
from mood_pkg.training.mood import SETTLING_CLIPS


def _seconds(work: Callable[[], torch.Tensor]) -> float:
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


def estimate_hours(study: MoodStudy) -> tuple[str, list[tuple[str, int, float]]]:
    """The device's name, and for each kind of job its count and hours."""
    config, found = study.config, study.survey
    device = "cuda" if config.resources.device != "cpu" and torch.cuda.is_available() else "cpu"
    torch.set_num_threads(min(torch.get_num_threads(), config.resources.gpu_jobs.threads))

    @cache
    def pace(network: Network, n: int, batch: int, precision: str) -> tuple[float, float]:
        shape = batch, n, config.data.size, config.data.size, 3
        net = MoodNet(network, n, len(found.corpus.classes), with_delta=False)
        return _pace(net, shape, choose(device, precision))

    hours: dict[str, list[float]] = {}
    for run in (run for run in study.runs if not is_frozen(run.network)):
        clips, settings = found.clips_by_split(run), run.training
        step, look = pace(run.network, run.clips.n, settings.batch_size, settings.precision)
        looked = (settings.epochs + 1) * clips["validation"] + clips["test"]
        looked += settings.epochs * min(clips["train"], SETTLING_CLIPS)
        if OBJECTIVES[run.model].teacher:  # which runs at every step, or once for all students
            looked += clips["train"] * (settings.epochs if settings.augment else 1)
        seconds = settings.epochs * clips["train"] * step + looked * look
        hours.setdefault(run.model, []).append(seconds / 3600)
    if study.faces:
        recipe = config.siamese.decided()
        shape = recipe.batch_size if device == "cuda" else 8, recipe.size, recipe.size, 3
        step, look = _pace(
            SiameseNet(recipe.encoder, recipe.size).encoder, shape, choose(device, recipe.precision)
        )
        hours["Siamese network"] = [recipe.epochs * study.faces.count * step / 3600]
        hours["embedding, at most"] = [sum(x.source_frames for x in found.tracks) * look / 3600]
    name = "{device}, {precision}, threads: {threads}".format(
        **choose(device, config.training.precision).describe()
    )
    return name, [(what, len(each), sum(each)) for what, each in hours.items()]
