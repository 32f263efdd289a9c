"""The whole demo study: what it learns, and what it writes. All of it is synthetic."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.metrics import cohen_kappa_score, f1_score

from mood_pkg import files
from mood_pkg.api import load_results
from mood_pkg.config.settings import Run, SiameseRecipe
from mood_pkg.evaluation import scores
from mood_pkg.labels.index import Index
from mood_pkg.store import hdf5
from mood_pkg.training.device import choose
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.runs import train_run
from mood_pkg.training.siamese import SiameseTask
from tests.conftest import need
from tests.helpers import run

pytestmark = pytest.mark.slow
TABLES = ["models", "delta_gt", "frames", "length", "backbone", "distillation", "controls"]


def spec(study, record):
    key = files.read_json(record)["key"]
    return files.read_json(study.folder / f"work/runs/{key}/.spec.json")["args"]


def test_it_ends_with_table_one_marked_synthetic(demo):
    for words in (
        "Table I: the three models (synthetic)",
        "TS-Net",
        "SYNTHETIC",
        str(demo.results / "tables"),
    ):
        assert words in demo.printed
    for name in (*TABLES, "valence"):
        for suffix in ("csv", "md", "tex"):
            assert "synthetic" in (demo.results / f"tables/{name}.{suffix}").read_text()
    deltas = [record["settings"]["delta"] for record in demo.records().values()]
    assert (len(deltas), deltas.count("shuffled")) == (41 + 1, 1)
    assert demo.pending() == {}


@pytest.mark.parametrize("name", TABLES)
def test_cells_equal_scikit_learns_scores(demo, name):
    table = pd.read_csv(demo.results / f"tables/{name}.csv")
    folders = files.read_json(demo.results / f"tables/{name}.json")["runs"]
    for cell, (folder,) in zip(table.to_dict("records"), folders, strict=True):
        clips = pd.read_csv(demo.folder / folder / "predictions.csv")
        record = files.read_json(demo.folder / folder / "metrics.json")
        assert list(clips)[:4] == ["track", "start", "mood", "predicted"]
        settings = record["settings"]
        ran = settings["clips"] | settings["network"] | (settings["distillation"] or {})
        assert all(ran[x] == cell[x] for x in ran if x in cell) and cell["model"].startswith(
            record["model"]
        )
        expected = f1_score(clips.mood, clips.predicted, average="weighted")
        assert cell["weighted_f1"] == pytest.approx(expected) == record["weighted_f1"]
        assert f"{expected:.3f}" in (demo.results / f"tables/{name}.md").read_text()
        assert cell["macro_f1"] == pytest.approx(
            f1_score(clips.mood, clips.predicted, average="macro")
        )
        assert cell["f1_neutral"] == pytest.approx(
            f1_score(clips.mood == "neutral", clips.predicted == "neutral")
        )
        assert cell["majority_f1"] == pytest.approx(
            f1_score(clips.mood, [clips.mood.mode()[0]] * len(clips), average="weighted")
        )
        probabilities = list(clips.filter(regex="^p_"))
        tracks = clips.groupby(["track", "mood"])[probabilities].mean().idxmax(axis=1).str[2:]
        assert cell["track_f1"] == pytest.approx(
            f1_score(tracks.index.get_level_values("mood"), tracks, average="weighted")
        )
        assert np.isnan(cell["sd"])  # one seed shows no spread


def test_gains_are_computed_and_validation_chooses(demo):
    table = pd.read_csv(demo.results / "tables/frames.csv")
    base = table.groupby("n").weighted_f1.transform("first")
    assert table.gain_percent.fillna(0).tolist() == pytest.approx(
        (100 * (table.weighted_f1 / base - 1)).tolist()
    )
    assert table.index[table.chosen].tolist() == sorted(
        table.groupby("model").validation_f1.idxmax()
    )


def test_the_networks_beat_the_majority_on_unseen_subjects(demo):
    table = pd.read_csv(demo.results / "tables/models.csv")
    assert table.model.tolist() == ["ResMood", "ResMoodEmo", "TS-Net"]
    assert (table.low > table.majority_f1 + 0.3).all() and not table.runs_at_chance.any()
    assert files.read_json(demo.results / "siamese/metrics.json")["pair_accuracy"] > 0.85
    tracks = pd.read_csv(demo.results / "data/tracks.csv")
    assert tracks.groupby("subject").split.nunique().max() == 1


def test_with_shuffled_labels_the_mood_models_do_not(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(demo.folder)
    for (folder,) in files.read_json(Path("results/tables/models.json"))["runs"]:
        args = spec(demo, Path(folder, "metrics.json"))
        index = Index.load(Path(args["index_file"]))
        settings = TypeAdapter(Run).validate_python(args["run"])
        moods, seen = index.mood.copy(), index.split < 2
        moods[seen] = np.random.default_rng(0).permutation(moods[seen])
        replace(index, mood=moods).save(tmp_path / "index.h5")
        delta = args["delta_file"] and Path(args["delta_file"])
        teacher = args["teacher"] and tmp_path / "ResMoodEmo"
        train_run(
            Session(out := tmp_path / settings.model, "key"),
            settings,
            tmp_path / "index.h5",
            delta,
            teacher,
        )
        record = files.read_json(out / "metrics.json")
        assert record["weighted_f1"] < 0.55  # they reach 0.9 with true ones
        assert not record["beats_chance"]


def test_with_shuffled_labels_the_siamese_network_does_not(demo, tmp_path):
    args = spec(demo, demo.results / "siamese/metrics.json")
    with hdf5.reading(demo.folder / args["faces"]) as file:
        pixels, labels, test = (file[name][:] for name in ("inputs", "labels", "test"))
    labels[~test] = np.random.default_rng(0).permutation(labels[~test])
    task = SiameseTask(
        SiameseRecipe(**args["recipe"]),
        pixels,
        labels,
        np.flatnonzero(~test),
        choose("cpu", "auto"),
        None,
    )
    fit(task, Session(tmp_path, "key"))
    assert task.test(np.flatnonzero(test))["pair_accuracy"] < 0.6


def test_delta_agrees_with_the_expression_labels(demo):
    assert files.read_json(demo.results / "data/agreement.json")["labelled"]["kappa"] > 0.5
    a, b = np.random.default_rng(0).random((2, 99)) < [[0.3], [0.6]]
    assert scores.kappa(scores.confusion(a, a & b, 2)) == pytest.approx(cohen_kappa_score(a, a & b))


def test_face_and_voice_beat_either_alone_and_the_constant(demo):
    table = load_results(demo.folder).tables["valence"]
    assert len(table) == 20
    rows = table[table.protocol == "independent"].set_index("features")
    both = rows.loc["Audiovisual (CNN)"]
    assert both.ccc_pooled > max(
        0.6, 0.1 + rows.ccc_pooled[["CNN, sound only", "CNN, video only"]].max()
    )
    assert both.rmse < 0.75 * rows.rmse["Constant mean"]
    assert rows.delay["CNN, with delay and smoothing"] == 0.4  # as the raters were drawn
    frames = pd.read_csv(demo.results / "valence/independent/cnn.csv").query("scored == 1")
    assert both.cc_pooled == pytest.approx(frames.rating.corr(frames.predicted))
    assert both.cc == pytest.approx(
        np.mean([x.rating.corr(x.predicted) for _, x in frames.groupby("track")])
    )
    assert pd.read_csv(demo.results / "valence/paper/cnn.csv").scored.mean() == pytest.approx(
        0.75, abs=0.02
    )


def test_results_load_as_data_frames(demo):
    results = load_results(demo.folder)
    base = results.runs.query("`settings.clips.n` == 5 and `settings.clips.t` == 100")
    best = base.query("`settings.delta` in ['none', 'siamese']").validation_f1.max()
    assert (
        json.loads((demo.results / "models/mood/model.json").read_text())["scores"]["validation_f1"]
        == best
    )
    assert len(results.predictions(results.runs.index[0])) == results.runs["clips.test"].iloc[0]


@pytest.mark.parametrize("width", [1200, 375])
def test_the_report_opens_offline(demo, open_page, width):
    page = open_page(demo.results / "report.html", width)
    text = page.inner_text("body")
    assert text.startswith("SYNTHETIC")
    for words in (
        "Table VI",
        "Frame-by-frame valence",
        "The 95% interval",
        "training noise",
        "κ =",
        "torch 2",
    ):
        assert words in text
    assert "Published" not in text
    assert page.locator("img[src^='data:image/jpeg']").count() == 0
    assert page.locator("img").count() == len(list(demo.results.glob("plots/*.pdf"))) == 21


def test_the_latex_tables_compile(demo, tmp_path):
    need(shutil.which("pdflatex"), "pdflatex")
    tables = "\\clearpage\n".join(path.read_text() for path in demo.results.glob("tables/*.tex"))
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,adjustbox}}\begin{{document}}{tables}\end{{document}}"
    )
    assert "Overfull" not in run("pdflatex", "-halt-on-error", "all", cwd=tmp_path).stdout
