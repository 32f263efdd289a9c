"""The probe on frozen features, and choosing by validation. All features here are synthetic."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mood_pkg import files
from mood_pkg.config.settings import Run
from mood_pkg.errors import Interrupted
from mood_pkg.evaluation.choice import best_candidate, best_in_each_fold
from mood_pkg.labels.index import Index
from mood_pkg.models.probe import join_inputs
from mood_pkg.store import hdf5
from mood_pkg.store.features import ClipFeatures
from mood_pkg.training.device import choose
from mood_pkg.training.loop import Session, beats_chance, fit
from mood_pkg.training.probe import ProbeTask
from mood_pkg.training.runs import delta_labels
from mood_pkg.training.targets import weigh_inputs
from tests.helpers import DEFAULTS, signalled

RUN = Run("ResMood", "none", DEFAULTS.clips, DEFAULTS.network, DEFAULTS.training, None, seed=0)
CPU = choose("cpu", "fp32")
TRACK = np.arange(120)
PERSON, MOOD = TRACK // 12, TRACK % 3
NAMES = list(map(str, TRACK))
FACELESS, SILENT = [5, 100, 110], [6, 101, 111]


@pytest.fixture(scope="module")
def index():
    people, rows = list(map(str, PERSON)), np.tile([0, 1], (120, 1))
    rows[FACELESS] = -1
    split = np.digitize(PERSON, [6, 8])
    seconds = np.tile([0, np.inf], (120, 1))
    return Index(
        [],
        list("abc"),
        NAMES,
        people,
        people,
        TRACK,
        0 * TRACK,
        rows,
        seconds,
        MOOD,
        split,
        0 * TRACK,
    )


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """The face tells the first class from the others, and the voice the last."""
    folder, rng = tmp_path_factory.mktemp("stores"), np.random.default_rng(0)
    own = rng.normal(size=(10, 30))
    with hdf5.writing(folder / "face.h5") as faces, hdf5.writing(folder / "voice.h5") as voices:
        for track, name in enumerate(NAMES):
            noise = rng.normal(size=(3, 2, 30)) + own[PERSON[track]]
            group = hdf5.add_track(faces, name)
            group["rows"], group["vectors"] = [0, 1], noise[0] + 3 * (MOOD[track] == 0)
            noise[1:, 0] += 3 * (MOOD[track] == 2)
            hdf5.add_track(voices, name)["bins"] = noise[1:][: 0 if track in SILENT else 2]
    return {name: [folder / f"{name}.h5"] for name in ("face", "voice")}


def features(stores, index):
    return ClipFeatures(stores, index.names, index.track, index.rows, index.seconds)


def trained(stores, index, folder, run=RUN, **more):
    task = ProbeTask(run, index, features(stores, index), CPU, **more)
    task.progress = fit(task, Session(folder, "key"))
    return task


def test_face_and_voice_together_beat_either(stores, index, tmp_path):
    def accuracy(*names):
        task = trained({x: stores[x] for x in names}, index, tmp_path)
        return (task.logits("test").argmax(1).numpy() == MOOD[96:]).mean()

    assert accuracy("face", "voice") > 0.85 > 0.8 > max(accuracy("face"), accuracy("voice")) > 0.45


def test_an_input_that_knows_nothing_is_given_little_weight(stores, index):
    voice_knows = replace(index, mood=(MOOD == 2) + 0, classes=list("ab"))
    task = ProbeTask(RUN, voice_knows, features(stores, index), CPU)
    rng = torch.Generator().manual_seed(0)
    truth = torch.nn.functional.one_hot(torch.from_numpy(voice_knows.mood[:96])).float()
    logits = torch.stack([8 * torch.randn(96, 2, generator=rng), truth])
    face, voice = weigh_inputs(logits, task.target, np.arange(96))
    assert face < 0.3 and voice > 3
    assert (torch.tensordot(torch.stack([face, voice]), logits, 1).argmax(1) == truth[:, 1]).all()


def test_a_clip_is_classed_by_the_inputs_that_it_has(stores, index, tmp_path):
    task = trained(stores, index, tmp_path)
    assert [task.features.lacking(name) for name in stores] == [3, 3]
    for track, name in ((100, "voice"), (101, "face")):
        alone = torch.from_numpy(task.features.pooled(name, np.array([track])))
        torch.testing.assert_close(
            task.logits("test")[track - 96], task.trained()[name](alone)[0].detach()
        )


def test_a_clip_with_no_input_gets_the_commonest_training_class(stores, index, tmp_path):
    uneven = replace(index, mood=np.where(TRACK < 30, 1, MOOD))
    assert (
        trained({"face": stores["face"]}, uneven, tmp_path).logits("test")[100 - 96].argmax() == 1
    )


def test_the_control_shuffles_all_that_a_probe_learns_from(index, tmp_path):
    delta = np.where(index.rows[:, 0] < 0, -1, TRACK)
    with hdf5.writing(tmp_path / "delta.h5") as file:
        file["delta"] = delta
    network = replace(RUN.network, backbone="pretrained")
    run = replace(RUN, model="ResMoodEmo", delta="shuffled", network=network)
    moved = delta_labels(run, index, tmp_path / "delta.h5") != delta
    assert (
        moved[index.ids("validation")].mean() > 0.9
        and not moved[[*FACELESS, *range(96, 120)]].any()
    )


def test_the_saved_probe_is_the_copy_that_learned_from_everybody(stores, index, tmp_path):
    task = trained(stores, index, tmp_path)
    task.ids["test"] = np.arange(4)
    expected = torch.tensordot(task.model.factors, task.copies_logits()[:, -1, :4], 1)
    torch.testing.assert_close(task.logits("test"), expected, atol=1e-4, rtol=0)


def test_nothing_of_the_test_subjects_changes_the_probe(stores, index, tmp_path):
    other = replace(
        index,
        mood=np.where(PERSON >= 8, 0, MOOD),
        rows=np.where(PERSON[:, None] >= 8, -1, index.rows),
    )
    ours, theirs = (trained(stores, x, tmp_path).trained().state_dict() for x in (index, other))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


def test_a_subject_is_validated_by_a_copy_that_never_saw_their_labels(stores, index, tmp_path):
    """Labels that mean nothing are learnt by heart, and must still validate at chance."""
    shuffled = replace(index, mood=np.random.default_rng(0).permutation(MOOD))
    task = trained(stores, shuffled, tmp_path)
    history = task.progress.history
    assert history[-1]["loss"] < 0.3 and history[-1]["validation_balanced_accuracy"] < 0.45
    assert not beats_chance(task, task.progress)
    # Then it keeps the epoch that has learnt the least of them.
    assert task.progress.best_epoch == 1 == 1 + np.argmin([x["validation_loss"] for x in history])


def test_an_input_that_stands_alone_gives_its_whole_answer():
    face, voice = torch.tensor([[[2.0], [2], [0], [0]], [[4], [0], [4], [0]]])
    joined = join_inputs(torch.stack([face, voice]), torch.tensor([0.5, 0.25]))
    assert joined.ravel().tolist() == [2, 2, 4, 0]


def test_delta_and_a_teacher_change_what_is_learnt(stores, index, tmp_path):
    delta = np.where(index.rows[:, 0] < 0, -1, TRACK // 3 % 2)
    joint = trained(stores, index, tmp_path, replace(RUN, model="ResMoodEmo"), delta=delta)
    assert not joint.logits("test").allclose(
        trained(stores, index, tmp_path).logits("test"), atol=0.05
    )
    run = replace(RUN, model="TS-Net", distillation=replace(DEFAULTS.distillation, alpha=0))
    wrong = trained(stores, index, tmp_path, run, teacher=joint.copies_logits().roll(1, -1))
    assert (wrong.logits("test").argmax(1).numpy() == (MOOD[96:] + 1) % 3).mean() > 0.8


def test_resuming_changes_nothing(stores, index, tmp_path):
    for step in (7, 29, 100):
        with pytest.raises(Interrupted):
            task = ProbeTask(RUN, index, features(stores, index), CPU)
            fit(signalled(task, step), Session(tmp_path / "broken", "key"))
    resumed, whole = (trained(stores, index, tmp_path / x) for x in ("broken", "whole"))
    assert resumed.progress.resumed == 3 and resumed.logits("test").equal(whole.logits("test"))


def test_centring_leaves_each_person_a_mean_of_zero(stores, index):
    (centred := features(stores, index)).centre(PERSON)
    for name in stores:
        by_person = centred.pooled(name, TRACK).reshape(10, 12, -1)
        np.testing.assert_allclose(np.nanmean(by_person, 1), 0, atol=1e-5)
        assert np.nanstd(by_person) > 0.3


def test_each_fold_chooses_for_itself_and_chance_never_wins(tmp_path):
    def candidate(name, scores, beats_chance=True):
        for fold, score in enumerate(scores):
            record = {"validation_f1": score, "beats_chance": beats_chance}
            files.write_json(
                tmp_path / f"{name}{fold}/metrics.json", record | {"settings": {"fold": fold}}
            )
        return [tmp_path / f"{name}{fold}" for fold in range(len(scores))]

    candidates = [
        candidate("a", [0.6, 0.5]),
        candidate("b", [0.4, 0.8]),
        candidate("c", [0.9, 0.9], False),
    ]
    assert best_candidate(candidates) == 1
    assert [run.name for run in best_in_each_fold(candidates)] == ["a0", "b1"]
