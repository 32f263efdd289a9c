import json
import zlib

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.plain import PlainNet, copy_weights, counterparts
from mood_pkg.config.settings import Distillation, Network
from mood_pkg.errors import UserError
from mood_pkg.models import conv
from mood_pkg.models.conv import ClipConv, StemConv, dense_parameters, to_frames
from mood_pkg.models.emofan import EmoFAN
from mood_pkg.models.fetch import fetch_encoder
from mood_pkg.models.mood import MoodNet
from mood_pkg.models.siamese import PairHead, SiameseNet
from mood_pkg.models.streams import ResponseNorm, StreamNet
from mood_pkg.training import objectives
from tests.conftest import need
from tests.helpers import DEFAULTS

COUNTS = {
    "resnet18": (34_387_651, 35_045_829),
    "resnet34": (64_697_283, 65_355_461),
    "resnet50": (48_955_587, 49_613_765),
}


@pytest.mark.parametrize("backbone", COUNTS)
@pytest.mark.parametrize("with_delta", [False, True])
def test_parameter_counts(backbone, with_delta):
    network = Network(backbone, 64, 0.5)
    with torch.device("meta"):
        fast = MoodNet(network, 5, 3, with_delta=with_delta)
        plain = PlainNet(network, with_delta=with_delta)
    assert dense_parameters(fast) == dense_parameters(plain) == COUNTS[backbone][with_delta]


@pytest.mark.parametrize("native", [False, True], ids=["cpu path", "gpu path"])
@pytest.mark.parametrize(
    ("backbone", "n", "size"),
    [
        pytest.param(x, n, 64, marks=() if n == 5 else pytest.mark.slow)
        for x in COUNTS
        for n in (3, 5, 7, 9)
    ]
    + [("resnet18", 2, 16), ("resnet18", 4, 50), ("resnet18", 5, 112), ("resnet18", 20, 32)],
)
def test_fast_network_equals_conv3d(monkeypatch, backbone, n, size, native):
    monkeypatch.setattr(conv, "is_native", lambda _: native)
    torch.manual_seed(0)
    network = Network(backbone, 3, 0)
    fast = MoodNet(network, n, 3, with_delta=True).double()
    plain = PlainNet(network, with_delta=True).double()
    for name, parameter in plain.named_parameters():
        if parameter.ndim == 1:  # so that no norm is the identity
            nn.init.normal_(parameter, 1 if name.endswith("weight") else 0, 0.5)
    copy_weights(fast, plain)
    clips = torch.rand(5, 3, n, size, size, dtype=torch.double)
    ours, theirs = (torch.cat(tuple(net(clips)), 1) for net in (fast, plain))
    torch.testing.assert_close(ours, theirs)
    ours.sin().sum().backward()
    theirs.sin().sum().backward()
    for layer, twin in counterparts(fast, plain):
        for name, parameter in layer.named_parameters():
            expected = getattr(twin, name).grad
            if isinstance(layer, ClipConv):  # the taps that it lacks get no gradient
                assert layer.from_dense(expected).count_nonzero() == expected.count_nonzero()
                expected = layer.from_dense(expected)
            torch.testing.assert_close(parameter.grad, expected, rtol=1e-6, atol=1e-6)
        torch.testing.assert_close(dict(layer.named_buffers()), dict(twin.named_buffers()))
    torch.testing.assert_close(fast.eval()(clips)[0], plain.eval()(clips)[0])


@pytest.mark.parametrize("frames", [1, 2, 3, 5])
@pytest.mark.parametrize("side", [1, 2, 4, 7, 16])
@pytest.mark.parametrize(("kernel", "stride"), [(1, 2), (3, 1), (3, 2), (7, 2)])
def test_bf16_gradients_are_sound(frames, side, kernel, stride):
    """oneDNN's bf16 kernels are wrong for some small shapes, which the layers must never reach."""
    torch.manual_seed(0)
    stem = kernel == 7
    layer = (
        StemConv(3, 16, 7, (1, 2), frames)
        if stem
        else ClipConv(16, 32, kernel, (stride,) * 2, frames)
    )
    x = (
        torch.randn(32, 3, frames, 4 * side, 4 * side)
        if stem
        else to_frames(torch.randn(32, 16, frames, side, side))
    )
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        inputs = x.to(dtype).requires_grad_(not stem)
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            y = layer(inputs)
        wanted = [layer.weight] if stem else [layer.weight, inputs]
        results.append([y, *torch.autograd.grad(y.float().square().sum(), wanted)])
    for exact, rounded in zip(*results, strict=True):
        assert (rounded - exact).norm() < 0.015 * exact.norm()


def test_emofan_matches_the_reference(media, tmp_path):
    reference, state = json.loads((media / "emofan-reference.json").read_text()), {}
    for name, shape in reference["shapes"].items():
        z = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if len(shape) > 1:
            value = 0.7 * z / np.sqrt(np.prod(shape[1:]))
        else:
            value = np.exp(0.1 * z) if name.endswith(("weight", "running_var")) else 0.1 * z
        state[f"module.{name}"] = torch.tensor(value if shape else 0)
    torch.save(state, tmp_path / "emonet_8.pth")
    net = SiameseNet("emofan", published=tmp_path / "emonet_8.pth").encoder.eval()
    images = np.random.RandomState(0).random_sample((2, 3, 8, 8)).repeat(32, 2).repeat(32, 3)
    with torch.no_grad():
        embedding = net(torch.tensor(images).float())
        for name, found in {"embedding": embedding, "outputs": net.emo_fc_2(embedding)}.items():
            expected = np.array(reference[name])
            assert np.abs(found.numpy() - expected).max() < 1e-4 * np.abs(expected).max()


def test_only_emofans_emotion_branch_trains():
    net = EmoFAN().train()
    before = {name: value.clone() for name, value in net.state_dict().items()}
    net(torch.rand(2, 3, 256, 256)).sum().backward()
    torch.optim.SGD(net.parameters(), 0.1).step()
    changed = {
        name.split(".")[0] for name, x in net.state_dict().items() if not x.equal(before[name])
    }
    assert changed == {"conv1x1_input_emo_2", "emo_net_2"}


@pytest.mark.parametrize("content", [b"not weights", None])
def test_other_weights_are_refused(tmp_path, content):
    path = tmp_path / "weights.pth"
    path.write_bytes(content) if content else torch.save({"conv1.weight": torch.zeros(1)}, path)
    with pytest.raises(UserError, match="is not EmoFAN's"):
        EmoFAN().load_published(path)


@pytest.mark.slow
def test_a_fetched_timm_encoder_equals_timms_own(tmp_path):
    import timm

    try:
        fetch_encoder(tmp_path, "face", "resnet18.a1_in1k", None)
    except UserError:
        need(False, "the model hub")
    encoder = SiameseNet("resnet18.a1_in1k", published=tmp_path).encoder.eval()
    theirs = timm.create_model("resnet18.a1_in1k", True, num_classes=0).eval()
    images = torch.rand(2, 3, 64, 64)
    mean, std = (
        torch.tensor(x).view(3, 1, 1) for x in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )
    torch.testing.assert_close(
        encoder(images), encoder.project(theirs((images - mean) / std)), atol=1e-4, rtol=0
    )


def test_delta_does_not_depend_on_the_order():
    torch.manual_seed(1)
    head, (a, b) = PairHead().eval(), 30 * torch.randn(2, 500, 256)
    assert head.similar(a, b).equal(head.similar(b, a))
    assert (head.both_orders(a, b) > 0.5).sum(0).eq(1).any()  # though each order alone does


def test_siamese_loss_by_hand():
    a, b = torch.tensor([[1.0, 0]] * 3), torch.tensor([[0.6, 0.8], [0.6, 0.8], [0, 1]])
    logits, similar = torch.tensor([[1.0, 3], [1, 1], [3, 1]]).log(), torch.tensor([1, 0, 0])
    # Contrastive: (0.4 + 0.35 + 0) / 3 = 0.25. Cross-entropy: -(2 ln 0.75 + ln 0.5) / 3 = 0.422837.
    assert objectives.siamese_loss(a, b, logits, similar, 0.25, 0.5) == pytest.approx(
        0.336419, abs=1e-6
    )
    assert objectives.siamese_loss(a, b, logits, similar, 0.25, 0) == pytest.approx(0.25)


@pytest.mark.parametrize(("scale", "expected"), [("hinton", 0.577018), ("authors", 0.117667)])
def test_distillation_loss_by_hand(scale, expected):
    # At T = 3 the teacher says (1/2, 1/4, 1/4) and the student a third each: KL = 0.0588915.
    student, teacher = torch.zeros(2, 3), 3 * torch.tensor([[2.0, 1, 1]] * 2).log()
    loss = objectives.distillation_loss(
        student, teacher, torch.tensor(1.0), Distillation(3, 0.1, scale)
    )
    assert loss == pytest.approx(expected, abs=1e-5)


def test_class_weights_by_hand():
    assert objectives.class_weights(np.array([0, 1, 1, 1]), 3) == pytest.approx([2, 2 / 3, 1])


def test_stream_networks_have_the_papers_sizes():
    video, sound = (StreamNet(x, DEFAULTS.valence.cnn) for x in ("video", "sound"))
    shapes = [
        [tuple(x.weight.shape) for x in net.modules() if isinstance(x, nn.Conv2d)]
        for net in (video, sound)
    ]
    assert shapes == [[(128, 1, 5, 5), (256, 128, 5, 5)], [(32, 1, 1, 20), (64, 32, 1, 20)]]
    assert (
        video.features(torch.zeros(1, 128, 128)).shape
        == sound.features(torch.zeros(1, 2646)).shape
        == (1, 512)
    )


def test_response_norm_equals_torchs():
    x = 40 * torch.randn(2, 9, 3, 4)
    torch.testing.assert_close(ResponseNorm(9)(x), nn.LocalResponseNorm(5)(x))
