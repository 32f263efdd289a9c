"""Backbones that start from published weights and go on learning. The weights here are random."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from mood_pkg import files
from mood_pkg.config.settings import Clips, Network, Run
from mood_pkg.errors import Interrupted, UserError
from mood_pkg.labels.index import Index
from mood_pkg.models.face_encoder import create_timm_model, to_input
from mood_pkg.models.mood import MoodNet
from mood_pkg.models.published import Standardise
from mood_pkg.store import hdf5
from mood_pkg.training.device import choose
from mood_pkg.training.loop import Session, fit
from mood_pkg.training.runs import Stores, make_task, train_run
from tests.encoders import face_folder, fetched, video_file
from tests.helpers import DEFAULTS, signalled

pytestmark = pytest.mark.slow
TRACK = np.arange(72)
PERSON, MOOD, FACELESS = TRACK // 12, TRACK % 3, [2, 50, 62]
TRAINING = replace(DEFAULTS.training, epochs=6, batch_size=8, learning_rate=3e-3, precision="fp32")
RUN = Run(
    "ResMood", "none", Clips(2, 2, 1), Network("any", 1, 0, 32, tuned_blocks=2), TRAINING, None, 0
)


def backbone(name, frames, published, **more):
    network = Network(name, 1, 0, **more)
    return MoodNet(network, frames, 3, with_delta=False, published=published).backbone


@pytest.mark.parametrize(("depth", "frames"), [(18, 2), (18, 5), (34, 3), (50, 9)])
def test_an_inflated_resnet_starts_as_the_image_networks_mean_over_the_frames(
    tmp_path, depth, frames
):
    folder = fetched(face_folder(tmp_path / "given", f"resnet{depth}"), "face")
    weights = load_file(folder / "model.safetensors")
    for name, value in weights.items():  # or every block would start as the identity
        if value.ndim == 1 and not name.endswith("mean"):
            value.uniform_(0.5, 1)
    save_file(weights, folder / "model.safetensors")
    ours = backbone(f"resnet{depth}_inflated", frames, folder).eval()
    ours.project = nn.Identity()
    clips, image_network = (
        torch.rand(2, 3, frames, 64, 64),
        create_timm_model(str(folder), pretrained=True),
    )
    each = [image_network.eval()(Standardise(folder)(faces)) for faces in clips.unbind(2)]
    theirs = torch.stack(each).mean(0)
    torch.testing.assert_close(ours(clips), theirs, atol=1e-4 * theirs.abs().max().item(), rtol=0)


def test_weights_of_another_network_are_a_plain_error(tmp_path):
    folder = fetched(face_folder(tmp_path / "given", "resnet34"), "face")
    with pytest.raises(UserError, match="must hold timm's resnet18"):
        backbone("resnet18_inflated", 5, folder)
    (tmp_path / "text.pth").write_text("no weights")
    for path in (tmp_path / "text.pth", video_file(tmp_path / "other.pth", "mc3_18")):
        with pytest.raises(UserError, match=rf"{path.name} does not hold them.*r3d_18-.*\.pth"):
            fetched(path, "video", "r3d_18")


@pytest.mark.parametrize("name", ["r3d_18", "mc3_18", "r2plus1d_18", "swin3d_t"])
def test_a_video_network_is_torchvisions_and_keeps_its_gradient_under_bf16(tmp_path, name):
    from torchvision.models import get_model, get_model_weights

    ours = backbone(name, 3, fetched(video_file(tmp_path / "a.pth", name), "video", name)).eval()
    theirs, transform = get_model(name).eval(), get_model_weights(name).DEFAULT.transforms()
    theirs.load_state_dict(torch.load(tmp_path / "a.pth"))
    clips = torch.rand(2, 3, 3, 32, 32)
    mean, std = (torch.tensor(x).view(3, 1, 1, 1) for x in (transform.mean, transform.std))
    with choose("cpu", "bf16").autocast():
        features = ours(clips)
    found, expected = list(theirs.children())[-1](features), theirs((clips - mean) / std)
    torch.testing.assert_close(found, expected)
    gradients = [
        torch.autograd.grad(out.sum(), next(net.parameters()))
        for out, net in ((found, ours), (expected, theirs))
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("architecture", "learning"),
    [
        ("test_vit", {"blocks.4", "blocks.5", "norm.weight", "norm.bias"}),
        ("test_resnet", {"layer3.0", "layer4.0"}),
        ("test_convnext", {"stages.3", "head.norm"}),
    ],
)
def test_only_the_last_blocks_learn(tmp_path, architecture, learning):
    folder = fetched(face_folder(tmp_path / "given", architecture), "face")
    ours = backbone("any", 2, folder, size=32, tuned_blocks=2)
    names = [name for name, _ in ours.encoder.body.named_parameters()]
    assert {".".join(name.split(".")[:2]) for name in names} == learning
    still = torch.rand(2, 3, 1, 32, 32).expand(-1, -1, 2, -1, -1)
    features = ours.train()(still)
    features.sum().backward()
    assert all(x.grad.isfinite().all() for x in ours.parameters())
    torch.testing.assert_close(features, ours.eval()(still))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The face's brightness tells the first class from the others, and the voice the last."""
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    names, people, rows = list(map(str, TRACK)), list(map(str, PERSON)), np.tile([3, 7], (72, 1))
    rows[FACELESS] = -1
    seconds, split = np.tile([0, np.inf], (72, 1)), np.digitize(PERSON, [3, 4])
    facts = [], list("abc"), names, people, people, TRACK, 0 * TRACK, rows, seconds, MOOD, split
    Index(*facts, TRACK // 3 % 2).save(folder / "index.h5")
    with hdf5.writing(folder / "crops.h5") as crops, hdf5.writing(folder / "voice.h5") as voices:
        for track, name in enumerate(names):
            pixels = rng.integers(100, size=(3, 32, 32, 3), dtype=np.uint8)
            pixels[1:] += np.uint8(150 * (MOOD[track] == 0))
            kept = slice(0 if track in FACELESS else 3)
            group = hdf5.add_track(crops, name)
            group["rows"], group["vectors"] = np.array([0, 3, 7])[kept], pixels[kept]
            bins = rng.normal(size=(2, 2, 30))
            bins[:, 0] += 3 * (MOOD[track] == 2)
            hdf5.add_track(voices, name)["bins"] = bins
    published = fetched(face_folder(folder / "given"), "face")
    return folder / "index.h5", Stores(
        None, [folder / "voice.h5"], published, [folder / "crops.h5"]
    )


def task_of(corpus, folder, run):
    stores = corpus[1] if run.inputs == "both" else replace(corpus[1], voice_features=None)
    return make_task(Session(folder, "key"), run, Index.load(corpus[0]), None, None, stores)


@pytest.mark.parametrize(("given", "rate"), [(None, 3e-4), (1e-5, 1e-5)])
def test_pretrained_layers_learn_at_their_own_rate(corpus, tmp_path, given, rate):
    training = replace(TRAINING, epochs=1, batch_size=99, pretrained_rate=given)
    task = task_of(corpus, tmp_path, replace(RUN, training=training))
    before = {name: x.clone() for name, x in task.model.named_parameters()}
    fit(task, Session(tmp_path, "key"))
    # Adam's first step is as long as the rate.
    for part, expected in (("backbone", rate), ("mood", 3e-3)):
        moved = [
            (x - before[name]).abs().max().item()
            for name, x in task.model.named_parameters()
            if name.startswith(part)
        ]
        assert max(moved) == pytest.approx(expected, rel=0.02)


def test_a_voice_beside_pixels_adds_what_it_knows(corpus, tmp_path):
    def answers(inputs):
        task = task_of(corpus, tmp_path, replace(RUN, inputs=inputs))
        fit(task, Session(tmp_path, "key"))
        assert task.tracks_lacking()["face"] == 3
        return task.logits("test").argmax(1).numpy()

    face, both = answers("face"), answers("both")
    assert (both == MOOD[48:]).mean() > 0.9 and (face == MOOD[48:]).mean() < 0.8
    assert ((face == 0) == (MOOD[48:] == 0)).mean() > 0.9  # all that the face can tell
    faceless = np.array(FACELESS[1:]) - 48
    assert face[faceless].tolist() == [0, 0] and both[faceless].tolist() == [2, 2]


def test_resuming_a_run_with_a_voice_changes_nothing(corpus, tmp_path):
    run = replace(RUN, inputs="both", training=replace(TRAINING, epochs=2))
    with pytest.raises(Interrupted):
        fit(signalled(task_of(corpus, tmp_path, run), 5), Session(tmp_path / "broken", "key"))
    for name in ("broken", "whole"):
        train_run(Session(tmp_path / name, "key"), run, corpus[0], stores=corpus[1])
    assert files.read_json(tmp_path / "broken/metrics.json")["resumed"] == 1
    for name in (files.WEIGHTS, files.PREDICTIONS):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert not any("blocks.0" in name for name in load_file(tmp_path / "whole" / files.WEIGHTS))


def test_each_part_of_a_student_learns_from_its_teachers(corpus, tmp_path):
    teacher = replace(RUN, model="ResMoodEmo", delta="gt", inputs="both")
    train_run(Session(tmp_path, "key"), teacher, corpus[0], stores=corpus[1])
    student = replace(teacher, model="TS-Net", distillation=replace(DEFAULTS.distillation, alpha=0))
    unlabelled = replace(Index.load(corpus[0]), mood=np.where(PERSON < 3, PERSON, MOOD))
    session = Session(tmp_path / "student", "key")
    task = make_task(session, student, unlabelled, None, tmp_path, corpus[1])
    fit(task, session)
    assert (task.logits("test").argmax(1).numpy() == MOOD[48:]).mean() > 0.85
    augmented = replace(student, training=replace(TRAINING, augment=True))
    live = make_task(session, augmented, unlabelled, None, tmp_path, corpus[1]).teacher
    ids, pixels = next(task.batches(0, 0))
    torch.testing.assert_close(
        live(ids, to_input(pixels)), task.teacher(ids, None), atol=1e-4, rtol=0
    )
