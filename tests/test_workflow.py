"""What reruns, and what does not, through real Snakemake."""

import json
import os
import shutil
import sys

import pandas as pd
import pytest
from sklearn.metrics import f1_score

from mood_pkg.corpora.synthetic.write import write_affwild2
from mood_pkg.store import hdf5
from tests.helpers import BIN, ROOT, Study, mood, run

RATINGS = "corpora/Aff-Wild2/Third ABAW Annotations/VA_Estimation_Challenge/Train_Set"
CROPS = "corpora/Aff-Wild2/cropped_aligned"
TRACK = "4-30-640x360"
EVERY_TRAINING = {"train": 4, "distil": 2}


@pytest.fixture(scope="module")
def finished(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workflow") / "a study's $folder"
    shutil.copytree(corpora, folder / "corpora")
    sweep = {
        "tables": ["models", "delta_gt", "length", "distillation"],
        "t": [20],
        "temperature": [3],
        "alpha": [0.05],
    }
    study = Study.small(folder, folder.relative_to(folder) / "corpora", sweep=sweep)
    assert (
        study.heavy()
        == {"shard": 2, "index": 2, "faces": 1, "siamese": 1, "embed": 2, "delta": 1}
        | EVERY_TRAINING
    )
    run(BIN / "snakemake", "-d", folder, "--profile", "profiles/local", cwd=ROOT)
    return study


@pytest.fixture
def study(finished, tmp_path):
    return finished.copy(tmp_path / "study")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_a_second_run_has_nothing_to_do(finished, study):
    assert finished.pending() == {}
    assert study.heavy() == {}  # in another place, which only the report and the summary name
    study.run()
    shutil.rmtree(study.folder / ".snakemake")
    assert "Nothing to be done" in study.run().text
    assert (
        study.set(resources={"checkpoint_seconds": 5, "gpu_jobs": {"threads": 2}}).pending() == {}
    )


@pytest.mark.parametrize(
    ("change", "jobs"),
    [
        ({"sweep": {"alpha": [0.05, 0.3], "temperature": [3, 4]}}, {"distil": 3}),
        ({"sweep": {"alpha": [0.05, 0.3]}}, {"distil": 1}),
        ({"sweep": {"seeds": [0, 1]}}, EVERY_TRAINING),
        ({"distillation": {"scale": "authors"}}, {"distil": 2}),
        ({"training": {"epochs": 3}}, EVERY_TRAINING),
        (
            {"siamese": {"margin": 0.5}},
            {"siamese": 1, "embed": 2, "delta": 1, "train": 1, "distil": 1},
        ),
        ({"data": {"split_seed": 5}}, {"index": 2, "delta": 1} | EVERY_TRAINING),
        ({"valence": {"cnn": {"epochs": 3}}}, {}),
    ],
)
@pytest.mark.parametrize("metadata", [True, False])
def test_a_setting_reruns_what_depends_on_it(study, change, jobs, metadata):
    if not metadata:
        shutil.rmtree(study.folder / ".snakemake")
    assert study.set(**change).heavy() == jobs


def test_a_new_video_rebuilds_only_its_shard(study):
    shutil.copytree(study.folder / CROPS / TRACK, study.folder / CROPS / "new")
    shutil.copy(study.folder / RATINGS / f"{TRACK}.txt", study.folder / RATINGS / "new.txt")
    assert study.heavy() == {"shard": 1, "embed": 1, "index": 2, "delta": 1} | EVERY_TRAINING


def test_a_source_file_reruns_what_depends_on_it(study):
    os.utime(study.folder / RATINGS / f"{TRACK}.txt")
    assert study.heavy() == {}
    edit(next(study.folder.glob(f"corpora/*/*/EXPR*/*/{TRACK}.txt")), "\n4\n", "\n1\n")
    assert study.heavy() == {"index": 1, "train": 2, "distil": 1}
    edit(study.folder / RATINGS / f"{TRACK}.txt", "arousal\n", "arousal\n-5,-5\n")
    assert study.heavy() == {"index": 2, "delta": 1} | EVERY_TRAINING
    crop = min((study.folder / CROPS / TRACK).iterdir())
    crop.write_bytes(crop.read_bytes()[::-1])
    assert study.heavy()["shard"] == 1


def test_a_new_length_embeds_only_new_frames(study):
    study.set(sweep={"t": [20, 12]})
    assert study.heavy() == {"index": 1, "embed": 2, "delta": 1, "train": 2, "distil": 1}
    study.run()
    assert study.pending() == {}
    for folder in study.folder.glob("work/embeddings/*"):
        rows, embedded = set(), 0
        for path in folder.glob("*.h5"):
            with hdf5.reading(path) as file:
                rows |= {(name, row) for name in file for row in file[name]["rows"][:]}
                embedded += sum(group.attrs["embedded"] for group in file.values())
        assert embedded == len(rows)
    assert study.set(sweep={"t": [20]}).heavy() == {}


def test_nothing_stale_stays_and_no_training_is_lost(finished, study):
    shutil.rmtree(study.folder / "work/runs")
    study.set(distillation={"scale": "authors"}, sweep={"tables": ["models"]}).run()
    assert [x["model"] for x in study.records().values()] == ["ResMood", "ResMoodEmo", "TS-Net"]
    assert {path.stem for path in study.results.glob("tables/*")} == {"models"}
    assert "would be removed" in mood("clean", study.folder).stdout
    shutil.copy(finished.folder / "config.yaml", study.folder)
    shutil.rmtree(study.folder / ".snakemake")
    study.run()
    assert list(study.records().values()) == list(finished.records().values())  # timings and all
    assert study.outcome() == finished.outcome()
    mood("clean", study.folder, "--delete")
    assert len(list(study.folder.glob("work/runs/*"))) == 7
    assert study.pending() == {}


def test_an_edited_prediction_never_reaches_a_table(study):
    path = next(study.results.glob("runs/TS-Net/*/delta-siamese*/*/predictions.csv"))
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))
    assert "no longer matches its run" in study.run("--forcerun", "table", ok=False).text
    path.unlink()
    study.run()
    assert study.pending() == {}


def test_a_dry_run_leaves_a_running_studys_specs_alone(study):
    specs = {path: path.read_bytes() for path in study.folder.glob("work/specs/*")}
    shutil.rmtree(study.folder / "work/embeddings")
    study.set(sweep={"t": [20, 12]}, resources={"checkpoint_seconds": 1}).pending()
    assert all(path.read_bytes() == text for path, text in specs.items())


def test_a_result_of_other_settings_is_never_read(study):
    teacher = next(study.results.glob("runs/ResMoodEmo/*/delta-siamese/*/metrics.json"))
    edit(teacher, json.loads(teacher.read_text())["key"], "0" * 16)
    jobs = json.loads((study.folder / "work/plan.json").read_text())["jobs"]
    command = (
        sys.executable,
        "-m",
        "mood_pkg.engine.job",
        "local",
        jobs["results/tables/models.json"]["spec"],
    )
    assert "is not the one that was planned" in run(*command, cwd=study.folder, ok=False).text
    assert study.heavy() == {"train": 1, "distil": 1}


def test_a_study_keeps_its_own_siamese_network_when_told_to_reuse_it(study):
    study.set(siamese={"images": None, "trained": "results/siamese"}).run("--until", "embed")
    assert (study.results / "siamese/weights.safetensors").exists()


def test_each_table_is_a_target(corpora, tmp_path):
    study = Study.small(tmp_path, corpora, sweep={"tables": ["models", "frames", "delta_gt"]})
    listed = study.run("-n", "delta_gt").text
    assert "delta-gt" in listed and "siamese" not in listed
    assert "n9-t20" not in study.run("-n", "results/tables/models.tex").text
    assert "backbone is left out" in study.run("-n", "backbone", ok=False).text


def test_a_trained_siamese_network_can_be_reused(finished, corpora, tmp_path):
    study = Study.small(
        tmp_path,
        data={"corpus": corpora / "Aff-Wild2"},
        siamese={"trained": finished.results / "siamese"},
    )
    study.run("models")
    assert study.outcome().items() <= finished.outcome().items()


def test_cross_validation_and_a_users_own_table_without_face_images(tmp_path):
    write_affwild2(tmp_path / "corpus", train=10, test=2, frames=40)
    shutil.rmtree(next(tmp_path.glob("corpus/*/EXPR*")))
    broken = min((tmp_path / "corpus/cropped_aligned" / TRACK).iterdir())
    broken.write_bytes(b"broken")
    sweep = {
        "tables": ["models", "delta_gt", "distillation"],
        "custom": {"rates": {"training.learning_rate": [0.002, 0.01], "network.dropout": [0.5]}},
    }
    study = Study.small(
        tmp_path / "study", data={"corpus": tmp_path / "corpus", "folds": 2}, sweep=sweep
    )
    assert "hours" in mood("inspect", study.folder, "--estimate").stdout
    assert "delta_gt is left out, as the corpus has no expression labels" in study.run().text
    left_out = (study.results / "data/left_out.csv").read_text()
    assert f"{TRACK}/{broken.name}" in left_out and "table distillation" in left_out
    table = pd.read_csv(study.results / "tables/rates.csv")
    assert table[["learning_rate", "model", "test_subjects"]].values.tolist() == [
        [0.002, "ResMood", 11],
        [0.01, "ResMood", 11],
    ]
    folds = [
        pd.read_csv(x)
        for x in study.results.glob("runs/*/*/delta-none+learning_rate=0.01/*/predictions.csv")
    ]
    assert len(folds) == 2 and set(folds[0].track).isdisjoint(folds[1].track)
    pooled = pd.concat(folds)
    assert table.weighted_f1[1] == pytest.approx(
        f1_score(pooled.mood, pooled.predicted, average="weighted")
    )


def test_a_diverged_run_fails_alone(corpora, tmp_path):
    sweep = {"custom": {"rates": {"training.learning_rate": [1e30]}}}
    study = Study.small(tmp_path, data={"corpus": corpora / "Aff-Wild2"}, sweep=sweep)
    assert "training diverged" in study.run(ok=False).text
    assert {path.stem for path in study.results.glob("tables/*")} == {"models"}
    done, failed, total = mood("status", tmp_path).stdout.splitlines()
    assert done.startswith("done") and total == "1 done, 1 failed"
    assert failed.startswith("failed") and "diverged" in failed and failed.endswith("seed0.log")


def test_local_gpus_are_shared_out_and_a_promise_is_kept(corpora, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    (tools / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A'; echo 'GPU 1: B'\n")
    (tools / "nvidia-smi").chmod(0o755)
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "98,99"}
    study = Study.small(
        tmp_path / "study",
        env=env,
        data={"corpus": corpora / "Aff-Wild2"},
        resources={"device": "auto"},
    )
    text = study.run(ok=False).text
    assert '"gpu_shares", 2' in text and "promised a GPU" in text
    script = """
import os
from mood_pkg.engine.job import _device
resources = {"device": "auto", "runs_per_gpu": 2}
with _device(resources, "local"):
    first = os.environ["CUDA_VISIBLE_DEVICES"]
    os.environ["CUDA_VISIBLE_DEVICES"] = "98,99"
    with _device(resources, "local") as device:
        print(first, os.environ["CUDA_VISIBLE_DEVICES"], device)
"""
    assert run(sys.executable, "-c", script, cwd=study.folder, env=env).stdout == "98 99 cuda\n"


def test_weights_are_fetched_by_a_local_rule_and_jobs_run_offline(corpora, tmp_path):
    study = Study.small(tmp_path, corpora, siamese={"encoder": "auto", "size": 32, "epochs": 1})
    study.run("--until", "fetch_encoder")
    study.env = {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    study.run("results/data/agreement.json")
    assert (
        json.loads((study.results / "siamese/metrics.json").read_text())["settings"]["encoder"]
        == "resnet18.a1_in1k"
    )
