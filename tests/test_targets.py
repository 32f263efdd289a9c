"""Whole studies of a number and of a lab's classes, on synthetic diaries."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.metrics import cohen_kappa_score, f1_score

from mood_pkg.api import load_model, load_results
from mood_pkg.corpora.synthetic.write import save
from mood_pkg.evaluation import scores
from mood_pkg.evaluation.repeated import between_and_within
from mood_pkg.media.images import read_image
from mood_pkg.predict.onnx import export_onnx
from tests.encoders import face_folder
from tests.helpers import Study

PEOPLE, DAYS = 20, 8


def diary(folder, *, days_show):
    """A picture's brightness shows its person's usual score and, if `days_show`, the day's too."""
    rng, rows = np.random.default_rng(0), []
    for person, usual in enumerate(rng.permutation(np.linspace(6, 20, PEOPLE))):
        for day in range(DAYS):
            score = round(usual + rng.normal(0, 3.5))
            for frame in (1, 2):
                shade = 8 * (score if days_show else usual)
                picture = (rng.integers(24, size=(16, 16, 3)) + shade).clip(0, 255)
                save(folder / f"{person}-{day}/{frame}.png", picture.astype(np.uint8))
            rows.append(
                {"video": f"{person}-{day}", "subject": f"0{person}", "day": day, "phq": score}
            )
    pd.DataFrame(rows).to_csv(folder / "list.csv", index=False)
    return Study.small(
        folder, data={"corpus": "list.csv", "label": "phq", "shards": 1, "test_share": 0.35},
        clips={"n": 2, "whole": True}, network={"width": 4, "dropout": 0},
        training={"epochs": 12, "learning_rate": 0.005},
    )  # fmt: skip


def frozen(study, **data):
    return study.set(network={"backbone": face_folder(study.folder / "ViT"), "size": 16}, data=data)


def headline(study):
    return json.loads((study.results / "headline.json").read_text())


def pooled(study):
    results = load_results(study.folder)
    return pd.concat(map(results.predictions, results.runs.query("model == 'ResMood'").index))


def ccc(x, y):
    return 2 * np.cov(x, y, ddof=0)[0, 1] / (np.var(x) + np.var(y) + (np.mean(x) - np.mean(y)) ** 2)


@pytest.mark.slow
def test_a_number_is_learnt_scored_and_exported_in_its_own_unit(tmp_path, corpora, open_page):
    study = diary(tmp_path, days_show=True).set(
        training={"precision": "fp32"},
        siamese={"images": corpora / "AffectNet"},
        sweep={"tables": ["models", "distillation", "controls"], "alpha": [0.05, 0.5]},
    )
    study.run()
    clips, tables, found = pooled(study), load_results(tmp_path).tables, headline(study)
    cell = tables["models"].iloc[0]
    assert tables["models"].model.tolist() == ["ResMood", "ResMoodEmo", "TS-Net"]
    assert (tables["models"].ccc > 0.7).all() and "temperature" not in tables["distillation"]
    tracks = pd.read_csv(study.results / "data/tracks.csv", dtype={"subject": str})
    mean = tracks.query("split != 'test'").mood.mean()
    assert [cell.ccc, cell.r, cell.mae, cell.baseline_mae] == pytest.approx(
        [
            ccc(clips.mood, clips.predicted),
            np.corrcoef(clips.mood, clips.predicted)[0, 1],
            (clips.mood - clips.predicted).abs().mean(),
            (clips.mood - mean).abs().mean(),
        ]
    )
    assert set(clips.subject) == set(tracks.query("split == 'test'").subject) and "day" in tracks
    assert (found["metric"], found["unit"], found["baseline"]) == ("ccc", "recording", 0)
    text = open_page(study.results / "report.html", 375).inner_text("body")
    assert "Training mean" in text and "within a person" in text and "F1" not in text

    model = load_model(study.results / "models/mood")
    own = load_results(tmp_path).predictions(model.about["run"].removeprefix("results/runs/"))
    pixels = np.array([[read_image(tmp_path / f"{x}/{y}.png") for y in (1, 2)] for x in own.track])
    export_onnx(model.folder, tmp_path / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"clips": pixels})
    (values,) = model.classifier.network(torch.from_numpy(pixels))
    np.testing.assert_allclose(exported, values, atol=1e-3)
    np.testing.assert_allclose(values[:, 0], own.predicted, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("cuts", [[], [13]], ids=["number", "classes"])
@pytest.mark.parametrize("days_show", [True, False])
def test_a_diary_in_which_only_people_differ_shows_no_skill_within_them(tmp_path, days_show, cuts):
    study = frozen(diary(tmp_path, days_show=days_show), folds=4, cuts=cuts).run_here()
    found = headline(study)
    assert found["low"] > found["baseline"] and found["between_low"] > 0.1
    if days_show:
        assert found["within"] > 0.6 and found["within_low"] > 0
    else:
        assert found["within_low"] <= 0 <= found["within_high"] and abs(found["within"]) < 0.2
        assert "no clear skill" in (study.results / "report.html").read_text()
    if not cuts:
        clips = pooled(study).set_index("subject")[["mood", "predicted"]]
        means = clips.groupby("subject").mean()
        expected = means.corr().iloc[0, 1], (clips - means).corr().iloc[0, 1]
        assert (found["between"], found["within"]) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("cuts", [[], [13]], ids=["number", "classes"])
def test_by_time_the_baseline_is_each_persons_usual_answer(tmp_path, cuts):
    study = frozen(diary(tmp_path, days_show=False), split_by_time="day", cuts=cuts).run_here()
    clips, found = pooled(study), headline(study)
    earlier = pd.read_csv(study.results / "data/tracks.csv", dtype={"subject": str}).query(
        "day < 5"
    )
    assert len(clips) == 3 * PEOPLE and not set(earlier.track) & set(clips.track)
    labels = earlier.groupby("subject").mood
    usual = clips.subject.map(labels.agg(lambda x: x.mode()[0]) if cuts else labels.mean())
    expected = f1_score(clips.mood, usual, average="weighted") if cuts else ccc(clips.mood, usual)
    assert found["subject_dependent"] and found["baseline"] == pytest.approx(expected)
    assert found["low"] < found["baseline"]  # it knows the people, and nothing more
    for name in ("tables/models.md", "tables/models.tex", "report.html", "models/mood/README.md"):
        assert "subject-dependent" in (study.results / name).read_text()


@pytest.mark.slow
def test_a_probe_does_not_learn_from_a_manifests_validation_subjects(tmp_path):
    study = frozen(diary(tmp_path, days_show=True))
    table = pd.read_csv(tmp_path / "list.csv")
    table["split"] = np.array(["train", "train", "dev", "test"])[table.subject % 4]
    table.to_csv(tmp_path / "list.csv", index=False)
    (record,) = study.run_here().records().values()
    assert record["clips"] == {"train": 80, "validation": 40, "test": 40}
    first = [epoch["loss"] for epoch in record["history"]]
    table.loc[table.split == "dev", "phq"] += 5
    table.to_csv(tmp_path / "list.csv", index=False)
    (changed,) = study.run_here().records().values()
    assert [epoch["loss"] for epoch in changed["history"]] == first
    assert changed["validation_ccc"] < record["validation_ccc"]


def test_kappa_between_and_within_people_multiply_to_cohens():
    rng = np.random.default_rng(0)
    true = (rng.random((10, 1)) > rng.random((10, 30))) + 0
    predicted = np.where(rng.random(true.shape) < 0.7, true, rng.integers(2, size=true.shape))
    sums = np.array([[scores.confusion(x, y, 2) for x, y in zip(true, predicted, strict=True)]])
    found = between_and_within(sums, scores.WEIGHTED_F1)
    overall = cohen_kappa_score(true.ravel(), predicted.ravel())
    assert (1 - found["between"]) * (1 - found["within"]) == pytest.approx(1 - overall)
    assert between_and_within(np.array([[np.diag([1, 0])] * 5]), scores.WEIGHTED_F1) == {}
