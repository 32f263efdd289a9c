"""A study that release 0.1.0 really made: it opens whole, and running in it loses nothing."""

import json
import os
import shutil
import signal
import subprocess
import tarfile

import pandas as pd
import pytest

from mood_pkg.api import load_model, load_results
from mood_pkg.config.settings import Network
from mood_pkg.models.mood import MoodNet
from mood_pkg.store.shards import open_shards
from mood_pkg.training.checkpoint import Checkpoints
from tests.conftest import need
from tests.faults import checkpoint, driver
from tests.helpers import ROOT, Study, contents, mood

pytestmark = pytest.mark.slow
RELEASE = "1842dff"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The environment in which `mood` is that release."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", "-o", folder / "code.tar", RELEASE], cwd=ROOT)
    need(archive.returncode == 0, "the repository's history")
    with tarfile.open(folder / "code.tar") as file:
        file.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="module")
def earlier(release, corpora, recola, tmp_path_factory):
    valence = {
        "corpus": recola,
        "cropped": True,
        "protocols": "independent",
        "rows": ["cnn"],
        "cnn": {"size": 16, "width": 4, "epochs": 1},
        "svr": {"features": 8, "cost": 1, "delays": 0, "search_rows": 100, "fit_rows": 200},
    }
    # At n = 3 and t = 20, its clips' offsets differ from today's.
    study = Study.small(tmp_path_factory.mktemp("earlier"), corpora, release, valence=valence)
    study.run()
    assert {x["versions"]["mood-workflow"] for x in study.records().values()} == {"0.1.0"}
    return study


def test_its_results_and_shards_open(earlier):
    results = load_results(earlier.folder)
    assert list(results.tables) == ["models", "valence"]
    assert results.runs.weighted_f1.tolist() == pytest.approx(results.tables["models"].weighted_f1)
    assert len(results.predictions(results.runs.index[0])) == results.runs["clips.test"].iloc[0]
    stored = open_shards(earlier.folder.glob("work/shards/*.h5"))
    tracks = pd.read_csv(earlier.results / "data/tracks.csv")
    assert [len(stored[name].pixels) for name in tracks.track] == tracks.faces.tolist()


@pytest.mark.parametrize("kind", ["mood", "valence"])
def test_its_models_answer_as_they_did(earlier, release, media, tmp_path, kind):
    model, timelines = earlier.results / "models" / kind, []
    for name, env in {"then": release, "now": {}}.items():
        out = tmp_path / name
        mood("predict", media / "grid/bbaf2n.mpg", "--model", model, "--out", out, env=env)
        timelines.append(pd.read_csv(out / "bbaf2n/timeline.csv"))
    assert len(timelines[0]) > 10
    pd.testing.assert_frame_equal(*timelines)


def test_its_checkpoints_open(earlier, tmp_path):
    study = earlier.copy(tmp_path / "study")
    study.set(training={"epochs": 9999}, resources={"checkpoint_seconds": 0.1})
    with driver(study, "--cores", "1") as process:
        folder = checkpoint(study).parent
        os.killpg(process.pid, signal.SIGINT)
    state = Checkpoints(folder, folder.name).load()
    assert state["progress"]["step"] > 0 and state["optimizer"]["state"]
    net = MoodNet(Network("resnet18", 2, 0.5), 3, 3, with_delta="delta." in str(state["model"]))
    net.load_state_dict(state["model"])


def test_running_in_its_folder_says_what_is_redone_and_loses_nothing(earlier, tmp_path):
    study = earlier.copy(tmp_path / "study")
    study.env = {}
    shutil.copytree(study.results / "models/mood", study.results / "models/mood-paper")
    teacher = next(x for x in study.results.glob("runs/ResMoodEmo/*/*/*"))
    key = json.loads((teacher / "metrics.json").read_text())["key"]
    shutil.rmtree(teacher)  # so it lies only in work/, as a run of earlier settings does
    before, trained = contents(study.results), contents(study.folder / "work/runs")
    for words in ("Every job will be redone, because", "untrained epoch", "results-0.1.0/"):
        assert words in study.run("-n").text
    assert "Start `mood run` first" in mood("clean", study.folder, "--delete", ok=False).text
    assert contents(study.results) == before

    assert "Every job will be redone" in study.run().text
    copied = {name: x for name, x in before.items() if "mood-paper" in name}
    archived = contents(study.folder / "results-0.1.0")
    assert (archived | copied).items() >= before.items()
    weights = f"{key}/weights.safetensors"
    assert archived[f"other-runs/{weights}"] == trained[weights]
    assert contents(study.results).items() >= copied.items()
    assert contents(study.folder / "work/runs").items() >= trained.items()
    assert len(load_results(study.folder / "results-0.1.0").runs) == 2
    assert len(study.records()) == 3
    assert load_model(study.folder / "results-0.1.0/models/mood").about["offsets"] == (0, 9, 18)
    assert load_model(study.results / "models/mood").about["offsets"] == [0, 10, 19]
    then, now = (pd.read_csv(x.results / "data/tracks.csv").split for x in (earlier, study))
    assert now.equals(then)  # the same seed still draws the same split
    assert "Nothing to be done" in study.run().text


def test_its_siamese_network_can_be_kept_as_advised(earlier, tmp_path):
    study = earlier.copy(tmp_path / "study")
    study.set(siamese={"images": None, "trained": "results/siamese"}, valence={"corpus": None})
    assert "siamese" not in study.to_do()
    study.run_here()
    assert contents(study.results / "siamese") == contents(earlier.results / "siamese")
    assert len(study.records()) == 3
