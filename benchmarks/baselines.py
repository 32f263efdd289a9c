"""`plain` and `tuned`: the same study as stock PyTorch runs it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from benchmarks.plain import PlainNet
from mood_pkg.config.settings import CROP_SIZE, Run

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LOADER_WORKERS = 10 if DEVICE == "cuda" else 0  # a CPU's cores are busy with the network


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def write_jpegs(folder: Path, count: int) -> list[Path]:
    """Smooth noise, which compresses to about the size of a real crop."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, paths = np.random.default_rng(0), [folder / f"{x + 1:05d}.jpg" for x in range(count)]
    for path in paths:
        noise = Image.fromarray(rng.integers(256, size=(CROP_SIZE, CROP_SIZE, 3), dtype=np.uint8))
        noise.filter(ImageFilter.GaussianBlur(1.5)).save(path, quality=95)
    return paths


def read_jpeg(path: Path, size: int) -> np.ndarray:
    return np.asarray(
        Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
    )


class JpegClips(Dataset[tuple[Tensor, int]]):
    def __init__(self, paths: list[Path], frames: int, size: int, length: int = 100_000) -> None:
        self.paths, self.frames, self.size, self.length = paths, frames, size, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, at: int) -> tuple[Tensor, int]:
        paths = (self.paths[(at + 24 * k) % len(self.paths)] for k in range(self.frames))
        clip = np.stack([read_jpeg(path, self.size) for path in paths])
        return torch.from_numpy(clip).permute(3, 0, 1, 2) / 255, at % 3


class Plain:
    """`Conv3d` in fp32, a JPEG decode for each frame, and the teacher run at every step."""

    def __init__(self, run: Run, paths: list[Path], size: int) -> None:
        self.run = run
        self.model = PlainNet(run.network, with_delta=run.model == "ResMoodEmo").to(DEVICE)
        self.teacher = (
            PlainNet(run.network, with_delta=True).to(DEVICE).eval() if run.distillation else None
        )
        self.optimizer = torch.optim.Adam(self.model.parameters(), run.training.learning_rate)
        loader = DataLoader(
            JpegClips(paths, run.clips.n, size), run.training.batch_size, shuffle=True,
            num_workers=LOADER_WORKERS, pin_memory=DEVICE == "cuda",
        )  # fmt: skip
        self.batches: Iterator[list[Tensor]] = iter(loader)

    def step(self) -> None:
        clips, moods = (x.to(DEVICE) for x in next(self.batches))
        mood, *delta = self.model.train()(clips)
        loss = F.cross_entropy(mood, moods) + sum(F.cross_entropy(x, moods % 2) for x in delta)
        if self.teacher and (settings := self.run.distillation):
            with torch.no_grad():
                soft = (self.teacher(clips)[0] / settings.temperature).softmax(1)
            divergence = F.kl_div(
                (mood / settings.temperature).log_softmax(1), soft, reduction="batchmean"
            )
            loss = (
                settings.alpha * loss + (1 - settings.alpha) * settings.temperature**2 * divergence
            )
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    @torch.no_grad()
    def evaluate(self) -> None:
        self.model.eval()(next(self.batches)[0].to(DEVICE))[0].argmax(1).cpu()


class Tuned:
    """The same model with autocast, a chosen layout, fused Adam, and its batch in memory."""

    def __init__(
        self, run: Run, size: int, bf16: bool, channels_last: bool, compiled: bool
    ) -> None:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
        layout = torch.channels_last_3d if channels_last else torch.contiguous_format
        model = PlainNet(run.network, with_delta=False).to(DEVICE, memory_format=layout)  # type: ignore[call-overload]
        self.optimizer = torch.optim.Adam(
            model.parameters(), run.training.learning_rate, fused=True
        )
        self.model = (
            torch.compile(model, mode="max-autotune" if DEVICE == "cuda" else None)
            if compiled
            else model
        )
        self.bf16 = bf16
        self.clips = torch.rand(run.training.batch_size, 3, run.clips.n, size, size).to(
            DEVICE, memory_format=layout
        )
        self.moods = torch.randint(3, (len(self.clips),), device=DEVICE)

    def step(self) -> None:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.bf16):
            loss = F.cross_entropy(self.model(self.clips)[0], self.moods)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
