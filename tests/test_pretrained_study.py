"""The paper's study on a frozen backbone, and refitting. Corpora and encoders are synthetic."""

import json
import shutil

import pandas as pd
import pytest

from mood_pkg.api import load_model, load_results
from mood_pkg.config.load import load
from mood_pkg.errors import UserError
from mood_pkg.experiments.grid import make_tables, run_name, runs_of
from mood_pkg.store import hdf5
from mood_pkg.training import refit
from tests.encoders import face_folder
from tests.helpers import Study, mood

TABLES = ["models", "delta_gt", "frames", "length", "backbone", "distillation", "controls"]


@pytest.fixture(scope="module")
def frozen(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    face_folder(folder / "My Models/ViT")
    sweep = {"tables": TABLES, "n": [2, 3], "t": [20], "temperature": [3], "alpha": [0.05, 0.5]}
    study = Study.small(
        folder, corpora, clips={"whole": True}, network={"backbone": "My Models/ViT", "size": 32},
        sweep=sweep | {"backbone": ["resnet18", "My Models/ViT"]},
    )  # fmt: skip
    study.run()
    return study


@pytest.mark.slow
def test_every_table_has_every_model(frozen):
    tables = load_results(frozen.folder).tables
    assert sorted(tables) == sorted(TABLES)
    for name in ("models", "delta_gt", "frames", "length", "backbone"):
        assert tables[name].model.unique().tolist() == ["ResMood", "ResMoodEmo", "TS-Net"]
    assert (tables["backbone"].test_clips == 4).all() and (tables["length"].test_clips > 30).all()
    headline = json.loads((frozen.results / "headline.json").read_text())
    assert (headline["unit"], headline["synthetic"]) == ("clip", True)
    assert headline["count"] == 4  # never a row of Table IV, which is tested on other clips
    assert frozen.pending() == {}


@pytest.mark.slow
def test_a_longer_sweep_encodes_only_new_frames_and_retrains_nothing(frozen, tmp_path):
    study = frozen.copy(tmp_path / "study").set(sweep={"n": [2, 3, 5]})
    expected = {"index": 1, "face_features": 2, "embed": 2, "delta": 1, "train": 2, "distil": 1}
    assert study.to_do() == expected
    rows, encoded = set(), 0
    for path in study.run_here().folder.glob("work/features/*/vectors.h5"):
        for name, track in hdf5.read_tracks([path]).items():
            rows |= {(name, row) for row in track.arrays["rows"]}
            encoded += track.attributes["embedded"]
    assert encoded == len(rows) > 0
    assert study.trainings().items() > frozen.trainings().items()


@pytest.mark.slow
def test_other_weights_in_the_folder_rerun_what_used_it(frozen, tmp_path):
    study = frozen.copy(tmp_path / "study").set(sweep={"tables": ["backbone"]})
    assert study.to_do() == {}
    face_folder(study.folder / "My Models/ViT", "test_vit2")
    assert study.to_do() == {"fetch_encoder": 1, "face_features": 2, "train": 2, "distil": 1}


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["resnet18", "My Models/ViT"])
def test_after_folds_the_model_is_refitted_on_everybody(frozen, tmp_path, monkeypatch, backbone):
    study = frozen.copy(tmp_path / "study").set(
        data={"folds": 2}, clips={"whole": False}, network={"backbone": backbone},
        sweep={"tables": ["distillation"]},
    )  # fmt: skip
    seen, fit = [], refit.fit
    monkeypatch.setattr(refit, "fit", lambda task, x: seen.append(task) or fit(task, x))
    monkeypatch.setattr(refit, "best_candidate", lambda runs: len(runs) - 1)  # a student
    study.run_here()
    assert [task.run.model for task in seen] == ["ResMoodEmo", "TS-Net"]
    assert all(len(task.ids["train"]) == len(task.index.track) for task in seen)
    weights = [study.results / x / "weights.safetensors" for x in ("refit", "models/mood")]
    assert weights[0].read_bytes() == weights[1].read_bytes()
    assert "refitted on everybody" in (study.results / "models/mood/README.md").read_text()
    assert not pd.read_csv(study.results / "tables/distillation.csv").chosen.any()
    assert "chosen inside each fold" in (study.results / "tables/distillation.md").read_text()
    shutil.rmtree(study.folder / "My Models")
    shutil.rmtree(study.folder / "work")
    assert load_model(study.results / "models/mood").about["run"] == "results/refit"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"centre": True}}, "needs a frozen backbone"),
        ({"network": {"backbone": "r3d_18", "tuned_blocks": 2}}, "is for a timm model"),
        ({"network": {"weights": "a.pth"}}, "resnet18 is neither"),
        (
            {"sweep": {"custom": {"x": {"training.pretrained_rate": [0.1]}}}},
            "varies training.pretrained_rate, which these runs do not use",
        ),
        ({"sweep": {"custom": {"x": {"network.voice": ["a"]}}}}, "Set network.voice too"),
        (
            {"network": {"backbone": "a"}, "sweep": {"custom": {"x": {"training.epochs": [1]}}}},
            "varies training.epochs, which these runs do not use",
        ),
    ],
)
def test_settings_that_would_do_nothing_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        make_tables(load(None, settings))


def test_runs_have_folders_of_their_own_whatever_the_encoders_are_called():
    voices = {"voices": {"network.voice": ["a/Small", "b/Small", "../..", None]}}
    network = {"backbone": "../Face", "voice": "a/Small"}
    config = load(None, {"network": network, "sweep": {"tables": ["inputs"], "custom": voices}})
    runs = runs_of(make_tables(config)[0])
    names = {run_name(run, config) for run in runs}
    assert len(names) == len(runs) == 5 * 3 and all(name.count("/") == 4 for name in names)


def test_ones_own_weights_and_the_published_ones_are_different_runs():
    sweep = {"tables": [], "seeds": [0], "custom": {"x": {"network.weights": [None, "a.pth"]}}}
    config = load(None, {"network": {"backbone": "r3d_18", "weights": "a.pth"}, "sweep": sweep})
    assert len({run_name(run, config) for run in runs_of(make_tables(config)[0])}) == 2


@pytest.mark.slow
def test_init_gives_the_papers_study_for_the_papers_corpora(corpora, recola, tmp_path):
    mood("init", tmp_path / "mood", "--corpus", corpora / "Aff-Wild2")
    config = load(tmp_path / "mood")
    assert (config.clips, config.network.backbone) == (load().clips, "resnet18")
    assert (
        config.sweep.backbone[:3] == load().sweep.backbone and "dinov2" in config.sweep.backbone[3]
    )
    mood("init", tmp_path / "valence", "--corpus", recola)
    assert load(tmp_path / "valence").valence.corpus == recola
    assert "is not there" in mood("init", tmp_path / "no", "--corpus", "nowhere", ok=False).stderr
    assert not (tmp_path / "no").exists()
