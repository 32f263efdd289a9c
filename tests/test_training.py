"""The loop and its checkpoints, in this process."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from mood_pkg.config.load import load
from mood_pkg.config.settings import Run
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.errors import Diverged, Interrupted, UserError
from mood_pkg.labels.index import Index, save_tracks, write_index
from mood_pkg.models.face_encoder import to_input
from mood_pkg.store.ingest import write_shard
from mood_pkg.store.shards import open_shards, staged
from mood_pkg.training.checkpoint import Checkpoints
from mood_pkg.training.device import choose
from mood_pkg.training.feed import ClipFeed, augment, open_feed
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.mood import MoodTask
from mood_pkg.training.runs import load_teacher, train_run
from mood_pkg.training.siamese import ByClass, SiameseTask
from tests.helpers import SMALL, signalled, surveyed

CONFIG = load(None, SMALL)
RUN = Run(
    "ResMood", "none", CONFIG.clips, CONFIG.network, replace(CONFIG.training, epochs=3), None, 0
)
CPU = choose("cpu", "auto")


@pytest.fixture(scope="module")
def index_file(corpora, tmp_path_factory):
    folder, tracks = tmp_path_factory.mktemp("index"), surveyed(corpora / "Aff-Wild2").tracks
    write_shard(folder / "shard.h5", [x.source for x in tracks], 16, CONFIG.data.template, None)
    save_tracks(folder / "labels.h5", tracks)
    write_index(
        folder / "index.h5",
        folder / "labels.h5",
        [folder / "shard.h5"],
        MOODS,
        CONFIG.clips,
        None,
        True,
    )
    return folder / "index.h5"


@pytest.fixture
def index(index_file):
    return Index.load(index_file)


def mood_task(index, run=RUN):
    return MoodTask(run, index, open_feed(index, CPU), CPU)


def siamese_task(recipe):
    rng = np.random.default_rng(0)
    settings = replace(CONFIG.siamese.decided(), recipe=recipe)
    pixels = rng.integers(256, size=(64, 16, 16, 3), dtype=np.uint8)
    return SiameseTask(settings, pixels, np.arange(64) % 4, np.arange(64), CPU, None)


def weights(task, folder, key="key"):
    fit(task, Session(folder, key))
    return torch.cat([x.flatten().float() for x in task.model.state_dict().values()])


def test_a_seed_decides_the_result(index, tmp_path):
    first = weights(mood_task(index), tmp_path)
    assert first.equal(weights(mood_task(index), tmp_path))
    assert not first.equal(weights(mood_task(index, replace(RUN, seed=1)), tmp_path))


@pytest.mark.parametrize("kind", ["mood", "augmented", "paper", "balanced"])
def test_resuming_at_any_step_changes_nothing(index, tmp_path, kind):
    def make():
        run = replace(RUN, training=replace(RUN.training, augment=kind == "augmented"))
        return mood_task(index, run) if kind in ("mood", "augmented") else siamese_task(kind)

    for step in range(make().steps * make().epochs):
        with pytest.raises(Interrupted, match=f"SIGTERM at step {step + 1},"):
            weights(signalled(make(), step), tmp_path / "broken")
    assert weights(make(), tmp_path / "broken").equal(weights(make(), tmp_path / "whole"))


def test_damaged_and_foreign_checkpoints_are_not_resumed(tmp_path):
    ours = Checkpoints(tmp_path, "ours")
    for step in (1, 2):
        ours.save({"step": step, "weights": torch.ones(1000)})
    assert (ours.load()["step"], Checkpoints(tmp_path, "theirs").load()) == (2, None)
    newest = tmp_path / "checkpoint.pt"
    newest.write_bytes(newest.read_bytes().replace(b"\x00\x00\x80\x3f" * 2, b"\x00" * 8, 1))
    assert ours.load()["step"] == 1
    os.truncate(tmp_path / "checkpoint.older.pt", 500)
    assert ours.load() is None
    torch.save({"format": 99, "key": "ours"}, newest)
    with pytest.raises(UserError, match="has format 99"):
        ours.load()


@pytest.mark.parametrize(
    ("accuracies", "chosen", "beats_chance"),
    [
        ([0.7, 0.9, 0.8], 2, True),
        ([0.9, 0.9, 0.4], 2, True),
        ([0.55, 0.4, 0.3], 3, False),  # above a third, but not clearly
        ([1 / 3] * 3, 3, False),
    ],
)
def test_the_best_epoch_above_chance_is_kept_or_else_the_last(
    index, tmp_path, accuracies, chosen, beats_chance
):
    task, seen = mood_task(index), []
    task.chance = 0.6

    def validate():  # the loss is lowest at first, as that of flat logits is on real video
        seen.append(task.logits("test"))
        return {"validation_loss": len(seen), task.criterion: accuracies[len(seen) - 1]}

    task.validate = validate
    progress = fit(task, Session(tmp_path, "key"))
    assert (progress.best_epoch, bool(progress.best)) == (chosen, beats_chance)
    assert task.logits("test").equal(seen[chosen - 1])


@pytest.mark.parametrize("answer", range(3))
def test_flat_logits_never_beat_chance(index, answer):
    task = mood_task(index)
    task.logits = lambda split: 1e-3 * torch.eye(3)[answer].expand(len(task.ids[split]), 3)
    assert task.validate()[task.criterion] < task.chance


def test_validation_sees_the_statistics_of_the_present_weights(index):
    task = mood_task(index, replace(RUN, training=replace(RUN.training, precision="fp32")))
    task.inference_batch_size = len(task.ids["train"])
    task.model.eval()
    unsettled = task.logits("train")
    task.validate()
    settled = task.logits("train")
    assert settled.std(0).min() > 20 * unsettled.std(0).max()
    for module in task.model.modules():  # to the batch's own statistics, still without dropout
        module.training = "BatchNorm" in type(module).__name__
    # Not exactly: a batch is normalised by its biased variance, and the unbiased one is stored.
    assert np.corrcoef(settled.flatten(), task.logits("train").flatten())[0, 1] > 0.97


def test_settling_changes_no_training_step(index, tmp_path):
    settled, unsettled = mood_task(index), mood_task(index)
    unsettled.settle = lambda: None
    losses = []
    for task in (settled, unsettled):
        torch.manual_seed(0)
        losses.append([epoch["loss"] for epoch in fit(task, Session(tmp_path, "key")).history])
    assert losses[0] == losses[1]


def test_test_labels_change_nothing(index, tmp_path):
    other = replace(index, mood=np.where(index.split == 2, (index.mood + 1) % 3, index.mood))
    assert weights(mood_task(index), tmp_path).equal(weights(mood_task(other), tmp_path))


def test_the_rate_falls_tenfold_every_ten_epochs(index):
    task = mood_task(index)
    assert [task.rate(x * task.steps) for x in (0, 9, 10, 20)] == pytest.approx(
        [2e-3, 2e-3, 2e-4, 2e-5]
    )


def test_divergence_fails(index, tmp_path):
    with pytest.raises(Diverged, match="in epoch 1"):
        weights(
            mood_task(index, replace(RUN, training=replace(RUN.training, learning_rate=1e30))),
            tmp_path,
        )


def test_stored_teacher_logits_equal_the_teachers_own(index, index_file, tmp_path):
    run = replace(
        RUN, model="ResMoodEmo", delta="gt", training=replace(RUN.training, precision="fp32")
    )
    train_run(Session(tmp_path, "key"), run, index_file)
    augmented = replace(run, training=replace(run.training, augment=True))
    stored, live = (load_teacher(tmp_path, x, index, CPU) for x in (run, augmented))
    ids, pixels = next(mood_task(index).batches(0, 0))
    torch.testing.assert_close(stored(ids, None), live(ids, to_input(pixels)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("room", [None, 1, 1e9], ids=["streamed", "too large to stay", "resident"])
def test_every_feed_gives_the_stored_frames(index, room):
    stored = open_shards(index.shards)
    tracks = [stored[name] for name in index.names]
    ids = np.random.default_rng(0).permutation(len(index.track))
    feed = ClipFeed(tracks, index.track, index.rows, CPU, room)
    assert (feed._resident is not None) == (room == 1e9)
    found_ids, pixels = map(torch.cat, zip(*feed.batches(ids, 7), strict=True))
    assert found_ids.tolist() == ids.tolist()
    np.testing.assert_array_equal(
        pixels, [tracks[index.track[x]].pixels[index.rows[x]] for x in ids]
    )


def test_a_staged_shard_is_a_whole_copy(index, tmp_path):
    os.truncate(copy := staged(index.shards[0], tmp_path), 1000)
    assert staged(index.shards[0], tmp_path) == copy != index.shards[0]
    assert copy.read_bytes() == index.shards[0].read_bytes()


def test_augmentation_treats_a_clips_frames_alike():
    torch.manual_seed(0)
    ramp = (torch.arange(32) * 6).byte().view(1, 1, 1, 32, 1).expand(64, 3, 32, 32, 3)
    changed = augment(ramp)
    assert changed[:, 0].equal(changed[:, 2])
    assert 15 < (changed[:, 0, 0, 0, 0] > changed[:, 0, 0, -1, 0]).sum() < 49


def test_pairs_are_half_similar_with_uniform_classes():
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    first, second = ByClass(labels).pairs(6000, np.random.default_rng(0))
    assert (labels[first] == labels[second]).mean() == 0.5
    assert (first != second).all()
    assert np.bincount(labels[second]) == pytest.approx([2000] * 3, rel=0.07)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_promised_gpu_must_be_there():
    with pytest.raises(UserError, match="promised a GPU"):
        choose("cuda", "auto")
