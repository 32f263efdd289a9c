"""What a finished training leaves: its weights and its record."""

import platform
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from mood_pkg import __version__, files
from mood_pkg.errors import Diverged
from mood_pkg.training.loop import Progress, Session, Task, beats_chance


def save_tensors(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise Diverged(f"training diverged: {name} in {path.name} is not finite.")
    with files.atomic(path) as partial:
        partial.write_bytes(save({name: x.cpu().contiguous() for name, x in tensors.items()}))


def finish(task: Task, session: Session, progress: Progress, facts: dict[str, Any]) -> None:
    """Write the weights and the record, and remove what only served to resume."""
    session.check_lock()
    save_tensors(session.folder / files.WEIGHTS, task.model.state_dict())
    record = {
        "format": files.RECORD_FORMAT,
        **facts,
        "key": session.key,
        "files": [files.WEIGHTS, *facts.get("files", ())],
        "versions": {
            "mood-workflow": __version__,
            "python": platform.python_version(),
            "torch": torch.__version__,
            "numpy": np.__version__,
        },
        "hardware": task.compute.describe(),
        "timings": {
            "training_seconds": progress.seconds,
            "samples_per_second": progress.step * task.batch_size / progress.seconds,
        },
        "code": progress.code,
        "chosen_epoch": progress.best_epoch,
        "resumed": progress.resumed,
        "history": progress.history,
    }
    if task.criterion:
        record |= {"beats_chance": beats_chance(task, progress), "chance_bound": task.chance}
    files.write_json(session.folder / files.RECORD, record)
    session.checkpoints.clear()
    session.progress_file.unlink(missing_ok=True)
