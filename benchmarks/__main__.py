"""python -m benchmarks NAME [--json] [options]"""

import argparse
import importlib
import json
import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

NAMES = (
    "train", "precision", "batches", "store", "delta", "study", "ingest", "scale", "memory",
    "mrmr", "valence", "statistics", "predict", "live", "real", "pretrained",
)  # fmt: skip


def _show(value: Any, indent: str = "") -> None:
    for name, item in value.items():
        if isinstance(item, dict):
            print(f"{indent}{name}:")
            _show(item, indent + "  ")
        else:
            print(f"{indent}{name}: {f'{item:.4g}' if isinstance(item, float) else item}")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time one thing beside its baselines."
    )
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--all",
        action="store_true",
        help="train: the other settings too",
    )
    parser.add_argument("--precision", choices=("auto", "fp32", "bf16"), default="auto")
    parser.add_argument(
        "--compile", action="store_true", help="train: let tuned try torch.compile on a CPU too"
    )
    options = parser.parse_args()
    module = importlib.import_module(f"benchmarks.{options.name}")
    with tempfile.TemporaryDirectory() as scratch:
        result = {"benchmark": options.name, **module.run(Path(scratch), options)}
    result["machine"] = f"{platform.machine()}, {os.cpu_count()} cores"
    json.dump(result, sys.stdout, indent=2) if options.json else _show(result)


if __name__ == "__main__":
    main()
