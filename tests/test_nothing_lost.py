"""No command loses a user's file or a training, and none shows a result that is out of date."""

import contextlib
import json
import shutil

import pytest

from mood_pkg.api import load_results
from mood_pkg.engine.publish import publish
from mood_pkg.errors import UserError
from mood_pkg.experiments.study import make_plan
from mood_pkg.store import ingest
from tests.helpers import ROOT, contents, edit, mood, run

TEACHER = "runs/ResMoodEmo/n3-t20-resnet18/delta-siamese/seed0"


def key_of(study, name):
    return json.loads((study.results / name / "metrics.json").read_text())["key"]


def purge(study):
    """As a scratch disk's purge does."""
    run("find", "work", "-type", "f", "-size", "+50k", "-delete", cwd=study.folder)
    assert not list(study.folder.glob("work/runs/*/weights.safetensors"))


def test_users_files_in_results_stay(study):
    shutil.copytree(study.results / "models/mood", study.results / "models/mood-paper")
    shutil.copytree(study.results / TEACHER, study.results / "runs/my copy")
    shutil.copy(study.results / "tables/length.json", study.results / "tables/mine.json")
    (study.results / "notes.json").write_text("[1]")
    before = contents(study.results)
    study.set(sweep={"tables": ["models"]}).run()
    after = contents(study.results)
    theirs = [x for x in before if any(y in x for y in ("-paper", "my copy", "mine", "notes"))]
    assert len(theirs) == 10 and all(after.get(name) == before[name] for name in theirs)
    assert {path.stem for path in study.results.glob("tables/*")} == {"models", "mine"}


def test_a_dry_run_changes_no_result_even_when_weights_are_gone(study):
    (study.folder / "work/runs" / key_of(study, TEACHER) / "weights.safetensors").unlink()
    (study.results / TEACHER / "weights.safetensors").unlink()
    study.set(sweep={"t": [20, 12]}, data={"split_seed": 0}, resources={"checkpoint_seconds": 1})

    def everything():
        found = contents(study.folder).items()
        return {x: y for x, y in found if not x.startswith((".snakemake", "work/checked"))}

    before = everything()
    assert f"{TEACHER} is made again, as weights.safetensors is lost" in study.run("-n").text
    status = study.status()
    assert everything() == before
    assert "weights.safetensors is lost or damaged" in status
    assert status.splitlines()[-1] == "5 done, 2 waiting"  # its student is out of date too


@pytest.mark.slow
def test_a_purge_of_work_costs_no_training(finished, study):
    purge(study)
    assert study.status().splitlines()[-1] == "7 done"
    study.run()
    assert study.trainings() == finished.trainings()
    assert contents(study.results / "runs") == contents(finished.results / "runs")
    study.set(sweep={"alpha": [0.05, 0.3]})  # this needs the frames, and the teacher
    assert study.to_do() == {"shard": 2, "index": 1, "distil": 1}
    assert study.run_here().trainings().items() > finished.trainings().items()
    assert study.to_do() == {}  # the frames have come out as before


def test_results_that_leave_after_a_purge_go_back_to_work_first(finished, study):
    shutil.rmtree(study.folder / "work")
    study.set(sweep={"tables": ["models"]}).run_here()
    assert len(study.records()) == 3
    shutil.copy(finished.folder / "config.yaml", study.folder)
    assert study.run_here().trainings() == finished.trainings()
    assert study.outcome() == finished.outcome()


@pytest.mark.slow
def test_what_is_lost_in_both_places_is_made_again(finished, study):
    purge(study)
    run("find", "results", "-name", "*.safetensors", "-delete", cwd=study.folder)
    assert study.status().splitlines()[-1] == "7 waiting"
    study.run()
    assert study.outcome() == finished.outcome()
    assert study.status().splitlines()[-1] == "7 done"


@pytest.mark.slow
def test_clean_lists_and_removes_only_what_nothing_asks_for(finished, study):
    study.set(distillation={"scale": "authors"}).run_here()
    trial = study.trainings().keys() - finished.trainings().keys()
    shutil.copy(finished.folder / "config.yaml", study.folder)
    study.run_here()
    (study.folder / "work/runs/notes.txt").write_text("mine")
    listed = mood("clean", study.folder).stdout
    assert len(trial) == 2 and {key for key in study.trainings() if key in listed} == trial
    mood("clean", study.folder, "--delete")
    assert study.trainings() == finished.trainings()
    assert (study.folder / "work/runs/notes.txt").exists()
    assert study.to_do() == {}


@pytest.mark.slow
def test_clean_after_a_trial_with_config_keeps_what_the_file_asks_for(finished, study):
    study.run("--config", "sweep={tables: [models]}", "distillation={alpha: 0.5}")
    assert len(study.records()) == 3
    mood("clean", study.folder, "--delete")
    assert study.trainings().items() > finished.trainings().items()
    assert "Trainings to do" not in study.run().text
    assert study.outcome() == finished.outcome()


@pytest.mark.slow
def test_an_edited_prediction_is_kept_and_never_reaches_a_table(finished, study):
    path = study.results / TEACHER / "predictions.csv"
    path.write_text(edited := "".join(path.read_text().splitlines(True)[:-1]))
    assert "kept as predictions.csv.kept" in study.run("--forcerun", "table").text
    assert path.with_suffix(".csv.kept").read_text() == edited
    assert study.outcome() == finished.outcome()


def test_a_damaged_result_in_work_is_mended_before_a_table_reads_it(finished, study):
    edit(study.folder / "work/runs" / key_of(study, TEACHER) / "predictions.csv", ",0,", ",1,")
    study.set(sweep={"custom": {"again": {"network.width": [2]}}}).run_here()
    assert study.trainings() == finished.trainings()
    tables = load_results(study.folder).tables
    assert tables["again"].weighted_f1.equals(tables["models"].weighted_f1)


@pytest.mark.slow
def test_forcerun_trains_again(finished, study):
    study.run("--forcerun", "train")
    kept = study.trainings().items() & finished.trainings().items()
    assert [key for key, _ in kept] == [key_of(study, "siamese")]
    for ours, theirs in zip(study.records().values(), finished.records().values(), strict=True):
        assert ours["timings"] != theirs["timings"] and ours["resumed"] == 0
    assert study.pending() == {}


@pytest.mark.slow
def test_runs_by_different_code_are_not_mixed_unnoticed(study, tmp_path):
    package = shutil.copytree(ROOT / "mood_pkg", tmp_path / "edited/mood_pkg")
    for name in ("Snakefile", "config.yaml", "rules", "profiles"):
        (package.parent / name).symlink_to(ROOT / name)
    study.env = {"PYTHONPATH": str(package.parent)}
    edit(package / "training/mood.py", "# a short last batch is dropped", "# only a comment")
    assert "different code" not in study.run("-n").text
    edit(package / "training/mood.py", "SETTLING_CLIPS = 512", "SETTLING_CLIPS = 16")
    printed = study.set(sweep={"alpha": [0.05, 0.3]}).run().text
    assert "Finished trainings by different code than is installed now" in printed
    assert "Table distillation: The runs were trained by different code" in printed
    assert "different code" in (study.results / "tables/distillation.tex").read_text()
    assert "different code" not in (study.results / "tables/models.tex").read_text()


def test_a_study_keeps_its_own_siamese_network_when_told_to_reuse_it(finished, study):
    study.set(siamese={"images": None, "trained": "results/siamese"}).run_here()
    assert contents(study.results / "siamese") == contents(finished.results / "siamese")
    assert study.to_do() == {}


def test_a_file_that_is_asked_for_is_never_stale_even_without_work(study):
    shutil.rmtree(study.folder / "work")
    listed = study.set(training={"epochs": 3}).run("-n", "results/tables/models.csv").text
    assert "Nothing to be done" not in listed and "rule train:" in listed


def test_touch_is_refused_and_changes_nothing(study):
    assert "--touch cannot" in study.run("--touch", "--forceall", ok=False).text
    assert study.to_do() == {}


def test_a_trial_never_removes_the_siamese_network_that_the_file_names(finished, study):
    study.set(siamese={"images": None, "trained": "results/siamese"})
    with contextlib.chdir(study.folder):
        publish(make_plan({"siamese": {"trained": None}}))
    assert contents(study.results / "siamese") == contents(finished.results / "siamese")


@pytest.mark.slow
def test_frames_that_come_out_differently_are_never_mixed_with_the_former(study, monkeypatch):
    for path in study.folder.glob("work/shards/*/frames.h5"):
        path.unlink()
    read = ingest.read_image
    monkeypatch.setattr(ingest, "read_image", lambda x: None if "00005" in x else read(x))
    study.set(sweep={"seeds": [0, 1]})
    with pytest.raises(UserError, match="have come out differently"):
        study.run_here()
    study.run_here()
    tested = [
        x["clips"]["test"] for x in study.records().values() if x["settings"]["delta"] != "gt"
    ]
    assert len(tested) == 6 and len(set(tested)) == 1
