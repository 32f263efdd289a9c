"""The project as it is shipped and described."""

import ast
import re
import types

import pytest
import torch

from mood_pkg.config import settings
from mood_pkg.config.load import load
from mood_pkg.corpora import read
from mood_pkg.models.mood import MoodNet
from tests.helpers import ROOT, Study, install, run, surveyed, write_crops

# Each may import only those after it.
LAYERS = [
    "cli", "api", "predict", "experiments", "report", "export", "valence", "training", "evaluation",
    "models", "labels", "store", "corpora", "media", "config", "engine", "sampling", "digests",
    "text", "files", "errors",
]  # fmt: skip


def test_imports_point_one_way():
    for path in (ROOT / "mood_pkg").rglob("*.py"):
        layer = path.relative_to(ROOT / "mood_pkg").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mood_pkg"):
                for name in node.module.split(".")[1:2] or [x.name for x in node.names]:
                    assert name == "__version__" or LAYERS.index(name) >= LAYERS.index(layer), path


def example(number):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)[
        number
    ]


def test_the_documented_backbone(monkeypatch):
    exec(example(0), added := {})
    monkeypatch.setitem(settings.BACKBONES, "resnet10", added["BACKBONES"]["resnet10"])
    config = load(
        None, {"network": {"backbone": "resnet10", "width": 2}, "sweep": {"backbone": "resnet10"}}
    )
    net = MoodNet(config.network, 5, 3, with_delta=False)
    assert len(net.backbone.blocks) == 4
    assert net(torch.rand(2, 3, 5, 32, 32))[0].shape == (2, 3)


def test_the_documented_reader(monkeypatch, tmp_path):
    exec(example(1), (reader := types.ModuleType("diaries")).__dict__)
    monkeypatch.setattr(read, "READERS", [*read.READERS, reader])
    for name in ("ana/positive_1", "ana/neutral_2", "bo/negative_1"):
        write_crops(tmp_path / "x/diaries" / name, range(1, 4))
    found = [(x.name, x.subject, x.mood, x.frames) for x in surveyed(tmp_path).tracks]
    assert found == [
        ("ana/neutral_2", "ana", 1, 3),
        ("ana/positive_1", "ana", 2, 3),
        ("bo/negative_1", "bo", 0, 3),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_when_installed_elsewhere(corpora, tmp_path, source):
    mood = install(tmp_path / "env", source)
    run(mood, "init", "study", cwd=tmp_path)
    study = Study.small(tmp_path / "study", data={"corpus": corpora / "Aff-Wild2"})
    text = run(mood, "run", "--printshellcmds", cwd=study.folder).text
    assert "mood_pkg/workflow/Snakefile" in text and f"{ROOT}/Snakefile" not in text
    assert f"{mood.parent}/python" in text
    assert "Table I" in (study.results / "report.html").read_text()
