"""What reruns, and what does not."""

import json
import os
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from mood_pkg.corpora.synthetic.write import write_affwild2
from mood_pkg.engine.plan import Job, Unkeyed, jobs_in
from mood_pkg.store import hdf5
from tests.helpers import ROOT, Study, edit, mood, run

RATINGS = "corpora/Aff-Wild2/Third ABAW Annotations/VA_Estimation_Challenge/Train_Set"
CROPS = "corpora/Aff-Wild2/cropped_aligned"
TRACK = "4-30-640x360"
EVERY_TRAINING = {"train": 4, "distil": 2}


@pytest.mark.slow
def test_a_second_run_has_nothing_to_do(finished, study):
    assert finished.pending() == {}
    shutil.rmtree(study.folder / ".snakemake")
    assert study.to_do() == {}  # in another place, which only the report names
    study.run()
    study.set(resources={"checkpoint_seconds": 5, "gpu_jobs": {"threads": 2}})
    assert "Nothing to be done" in study.run().text
    assert study.trainings() == finished.trainings()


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
def test_a_setting_reruns_what_depends_on_it(study, change, jobs):
    assert study.set(**change).to_do() == jobs


def test_snakemake_runs_just_what_is_out_of_date_without_its_own_records(study):
    shutil.rmtree(study.folder / ".snakemake")
    listed = study.set(sweep={"alpha": [0.05, 0.3]}).pending()
    assert listed == dict.fromkeys(
        ("distil", "table", "headline", "export", "html_report", "publish", "all"), 1
    )


def test_a_new_video_rebuilds_only_its_shard_and_moves_nobody(study):
    (split,) = study.folder.glob("splits/*.csv")
    before = split.read_text(), pd.read_csv(study.results / "data/tracks.csv")
    for name in ("new", "newer", "newest"):
        shutil.copytree(study.folder / CROPS / TRACK, study.folder / CROPS / name)
        shutil.copy(study.folder / RATINGS / f"{TRACK}.txt", study.folder / RATINGS / f"{name}.txt")
        if name == "new":
            assert (
                study.to_do() == {"shard": 1, "embed": 1, "index": 2, "delta": 1} | EVERY_TRAINING
            )
    study.run("results/data/tracks.csv")
    assert split.read_text().startswith(before[0]) and "newest," in split.read_text()
    sides = pd.read_csv(study.results / "data/tracks.csv").set_index("track").split
    assert sides[before[1].track].tolist() == before[1].split.tolist()


def test_a_copied_or_touched_corpus_retrains_nothing(study, tmp_path):
    for path in (study.folder / "corpora").rglob("*"):
        os.utime(path)
    assert study.to_do() == {}
    run("cp", "-r", study.folder / "corpora", tmp_path / "copy")
    shutil.rmtree(study.folder / "corpora")
    study.set(
        data={"corpus": tmp_path / "copy/Aff-Wild2"},
        siamese={"images": tmp_path / "copy/AffectNet"},
    )
    assert study.pending().keys() == {"html_report", "publish", "all"}


def test_a_source_file_reruns_what_depends_on_it(study):
    edit(next(study.folder.glob(f"corpora/*/*/EXPR*/*/{TRACK}.txt")), "\n4\n", "\n1\n")
    assert study.to_do() == {"index": 1, "train": 2, "distil": 1}
    edit(study.folder / RATINGS / f"{TRACK}.txt", "arousal\n", "arousal\n-5,-5\n")
    assert study.to_do() == {"index": 2, "delta": 1} | EVERY_TRAINING
    crop = min((study.folder / CROPS / TRACK).iterdir())
    times = crop.stat()
    crop.write_bytes(crop.read_bytes()[::-1])
    os.utime(crop, ns=(times.st_atime_ns, times.st_mtime_ns))  # its size and time are as before
    assert study.to_do()["shard"] == 1


@pytest.mark.slow
def test_a_new_length_embeds_only_new_frames(study):
    study.set(sweep={"t": [20, 12]})
    assert study.to_do() == {"index": 1, "embed": 2, "delta": 1, "train": 2, "distil": 1}
    assert study.run_here().to_do() == {}
    rows, embedded = set(), 0
    for path in study.folder.glob("work/embeddings/*/vectors.h5"):
        with hdf5.reading(path) as file:
            for group in file.values():
                rows |= {(group.attrs["name"], row) for row in group["rows"][:]}
                embedded += group.attrs["embedded"]
    assert embedded == len(rows) > 0
    assert study.set(sweep={"t": [20]}).to_do() == {}


@pytest.mark.slow
def test_short_runs_share_a_process_and_are_reused_one_by_one(study):
    before = study.trainings()
    printed = study.set(sweep={"alpha": [0.05, 0.3, 0.4, 0.5]}).run("--cores", "1").text
    assert "Trainings to do: 3, in one job." in printed
    new = study.trainings().keys() - before.keys()
    (log,) = (x for key in new if (x := study.folder / f"logs/distil/{key}.log").exists())
    assert len(new) == log.read_text().count("making runs/TS-Net") == 3
    assert study.set(sweep={"alpha": [0.4]}).to_do() == {}
    assert study.set(sweep={"alpha": [0.4, 0.6]}).to_do() == {"distil": 1}


def test_each_rule_names_its_jobs_inputs_and_parameters(study, recola):
    study.set(valence={"corpus": recola, "cropped": True}, siamese={"encoder": "auto"})
    study.set(data={"folds": 2}, sweep={"tables": ["backbone"], "backbone": ["resnet18", "a"]})
    text = "".join(path.read_text() for path in ROOT.glob("rules/*.smk"))
    rules = dict(re.findall(r"^rule (\w+):\n(.*?)shell:", text, re.M | re.S))
    for job in study.plan().jobs.values():
        rule = rules[job.stage.name]
        made_by = re.findall(r'"(\w+)"', "".join(re.findall(r"made_by\(.*\)", rule)))
        assert {x.stage.name for x in job.inputs} <= set(made_by), job.stage.name
        for name, value in job.args.items():
            if value and not isinstance(value, Job | Unkeyed) and not any(jobs_in(value)):
                assert f'{name}=planned("{name}")' in rule, job.stage.name


@pytest.mark.slow
def test_each_table_is_a_target(corpora, tmp_path):
    study = Study.small(tmp_path, corpora, sweep={"tables": ["models", "frames", "delta_gt"]})
    listed = study.run("-n", "delta_gt").text
    assert "Trainings to do: 3," in listed and "rule siamese" not in listed
    assert "Trainings to do: 4," in study.run("-n", "results/tables/models.tex").text
    assert "backbone is left out" in study.run("-n", "backbone", ok=False).text


def test_a_trained_siamese_network_can_be_reused(finished, corpora, tmp_path):
    study = Study.small(
        tmp_path,
        data={"corpus": corpora / "Aff-Wild2"},
        siamese={"trained": finished.results / "siamese"},
    )
    assert study.run_here().outcome().items() <= finished.outcome().items()


@pytest.mark.slow
def test_several_seeds_and_folds_in_a_users_own_table_without_face_images(tmp_path):
    write_affwild2(tmp_path / "corpus", train=10, test=2, frames=40)
    shutil.rmtree(next(tmp_path.glob("corpus/*/EXPR*")))
    broken = min((tmp_path / "corpus/cropped_aligned" / TRACK).iterdir())
    broken.write_bytes(b"broken")
    sweep = {
        "tables": ["models", "delta_gt", "distillation"],
        "custom": {"rates": {"training.learning_rate": [0.002, 0.01], "network.dropout": [0.5]}},
        "seeds": [0, 1, 2],
    }
    study = Study.small(
        tmp_path / "study", data={"corpus": tmp_path / "corpus", "folds": 2}, sweep=sweep
    )
    assert "hours" in mood("inspect", study.folder, "--estimate").stdout
    assert "delta_gt is left out, as the corpus has no expression labels" in study.run().text
    left_out = (study.results / "data/left_out.csv").read_text()
    assert f"{TRACK}/{broken.name}" in left_out and "table distillation" in left_out
    table = pd.read_csv(study.results / "tables/rates.csv")
    assert table[["learning_rate", "model", "test_subjects", "seeds", "runs"]].values.tolist() == [
        [0.002, "ResMood", 11, 3, 6],
        [0.01, "ResMood", 11, 3, 6],
    ]
    by_seed = []
    for seed in sweep["seeds"]:
        paths = study.results.glob(f"runs/*/*/*+learning_rate=0.01/seed{seed}-*/predictions.csv")
        first, second = map(pd.read_csv, paths)
        assert set(first.track).isdisjoint(second.track)
        pooled = pd.concat([first, second])
        by_seed.append(f1_score(pooled.mood, pooled.predicted, average="weighted"))
    assert len(set(by_seed)) == 3
    assert table.weighted_f1[1] == pytest.approx(np.mean(by_seed))
    assert table.sd[1] == pytest.approx(np.std(by_seed, ddof=1))
    assert "of 3 seeds" in (study.results / "tables/rates.md").read_text()


@pytest.mark.slow
def test_a_diverged_run_fails_alone(corpora, tmp_path):
    sweep = {"custom": {"rates": {"training.learning_rate": [1e30]}}}
    study = Study.small(tmp_path, data={"corpus": corpora / "Aff-Wild2"}, sweep=sweep)
    for _ in range(2):  # first in one process with the sound run, and then by itself
        assert "training diverged" in study.run("--cores", "1", ok=False).text
        assert {path.stem for path in study.results.glob("tables/*")} == {"models"}
        done, failed, total = study.status().splitlines()
        assert done.startswith("done") and total == "1 done, 1 failed"
        assert failed.startswith("failed") and "diverged" in failed and failed.endswith(".log")


@pytest.mark.slow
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


@pytest.mark.slow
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
