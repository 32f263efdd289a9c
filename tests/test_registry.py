"""A run is data: other classes, objectives and backbones need no change to what uses them."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score

from mood_pkg.api import load_model, load_results
from mood_pkg.corpora import read
from mood_pkg.corpora.synthetic.write import save
from mood_pkg.corpora.tracks import Corpus, Track
from mood_pkg.labels.index import Index
from mood_pkg.models import registry
from mood_pkg.models.registry import Objective
from tests.helpers import Study


class Shades:
    """A reader of `shades/<subject>/<class>`, whose classes differ in brightness."""

    def __init__(self, classes):
        self.classes = classes

    def write(self, root):
        rng = np.random.default_rng(0)
        for subject in range(15):
            for label, name in enumerate(self.classes):
                for frame in range(1, 7):
                    picture = rng.integers(30, size=(16, 16, 3), dtype=np.uint8) + 50 * label
                    save(root / f"shades/{subject}/{name}/{frame}.jpg", picture)

    def recognises(self, found):
        return any(folder.name == "shades" for folder in found)

    def read(self, root, found):
        corpus = Corpus("Shades", root, subjects_named=True, classes=self.classes)
        for path in sorted(root.glob("shades/*/*")):
            name, label = f"{path.parent.name}/{path.name}", self.classes.index(path.name)
            corpus.tracks.append(Track(name, path, str(path), path.parent.name, name, mood=label))
        return corpus


def shades_study(folder, monkeypatch, classes):
    (reader := Shades(classes)).write(folder / "corpus")
    monkeypatch.setattr(read, "READERS", [*read.READERS, reader])
    return Study.small(
        folder, data={"corpus": "corpus"}, clips={"n": 2, "t": 2, "s": 1},
        network={"width": 4, "dropout": 0}, training={"epochs": 4, "learning_rate": 0.005},
    )  # fmt: skip


@pytest.mark.parametrize("classes", [("low", "high"), ("sad", "calm", "angry", "NA", "glad")])
def test_any_classes_keep_their_names_and_order(tmp_path, monkeypatch, classes):
    study = shades_study(tmp_path, monkeypatch, classes).run_here()
    results = load_results(tmp_path)
    (index,) = tmp_path.glob("work/index/*/clips.h5")
    assert Index.load(index).classes == list(classes)
    clips, table = results.predictions(results.runs.index[0]), results.tables["models"]
    assert list(clips)[4:] == [*(f"p_{name}" for name in classes), "subject"]
    assert [x for x in table if x.startswith("f1_")] == [f"f1_{name}" for name in classes]
    score = f1_score(clips.mood, clips.predicted, average="weighted")
    assert table.weighted_f1[0] == pytest.approx(score) and score > 1 / len(classes) + 0.3
    model = load_model(study.results / "models/mood")
    assert model.about["classes"] == list(classes)
    probabilities, _ = model.classifier.network(torch.zeros(1, 2, 16, 16, 3, dtype=torch.uint8))
    assert probabilities.shape == (1, len(classes))
    report = (study.results / "report.html").read_text()
    assert classes[-1] in report and "neutral" not in report


def idle_loss(step):
    return 0 * step.target.loss()


def test_an_objective_is_one_entry_and_a_run_that_learns_nothing_is_flagged(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.OBJECTIVES, "Idle", Objective("tests.test_registry:idle_loss"))
    study = shades_study(tmp_path, monkeypatch, ("low", "high")).run_here()
    table = pd.read_csv(study.results / "tables/models.csv")
    assert table[["model", "runs_at_chance"]].values.tolist() == [["ResMood", 0], ["Idle", 1]]
    idle = next(record for record in study.records().values() if record["model"] == "Idle")
    assert (idle["beats_chance"], idle["chosen_epoch"]) == (False, 4)
    for text in ((study.results / "tables/models.md").read_text(), study.status()):
        assert "never clearly beat chance" in text
    assert json.loads((study.results / "models/mood/model.json").read_text())["model"] == "ResMood"
