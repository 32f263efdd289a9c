"""Frozen encoders, and their features' stores."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mood_pkg import digests
from mood_pkg.corpora.tracks import Source
from mood_pkg.errors import UserError
from mood_pkg.media.video import read_sound
from mood_pkg.models.face_encoder import FaceEncoder
from mood_pkg.models.fetch import fetch_encoder
from mood_pkg.models.siamese import EMBEDDING, SiameseNet
from mood_pkg.models.voice_encoder import VoiceEncoder
from mood_pkg.store import hdf5
from mood_pkg.store.features import pool_voice
from mood_pkg.training.encode import write_voice_features
from tests.encoders import face_folder, fetched, voice_folder
from tests.helpers import write_video

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "architecture", ["test_vit", "test_resnet", "swin_tiny_patch4_window7_224"]
)
def test_any_layout_of_timm_model_encodes_faces_at_any_size(tmp_path, architecture):
    import timm

    folder = fetched(face_folder(tmp_path / "given", architecture), "face")
    theirs = timm.create_model(f"local-dir:{tmp_path}/given", True, num_classes=0).eval()
    encoder, config = FaceEncoder(folder, None), theirs.pretrained_cfg
    assert encoder.size == config["input_size"][-1]
    faces = torch.randint(256, (2, encoder.size, encoder.size, 3), dtype=torch.uint8)
    mean, std = (torch.tensor(config[x]).view(3, 1, 1) for x in ("mean", "std"))
    expected = theirs((faces.permute(0, 3, 1, 2) / 255 - mean) / std)
    torch.testing.assert_close(encoder(faces)[:, : expected.shape[1]], expected)

    encoder, faces = FaceEncoder(folder, 128), faces[:1, :128, :128].repeat(2, 1, 1, 1)
    faces[1, 104:] = 0  # the mouth
    change = encoder(faces).diff(dim=0)[0].abs()
    upper, lower = change[expected.shape[1] :][: 2 * theirs.num_features].chunk(2)
    assert lower.mean() > upper.mean()
    assert encoder.features > FaceEncoder(folder, 128, depths=1).features == 3 * theirs.num_features
    siamese = SiameseNet(architecture, 128, published=folder)
    assert siamese.encoder(torch.rand(2, 3, 128, 128)).shape == (2, EMBEDDING)
    SiameseNet(architecture, 128).load_state_dict(siamese.state_dict())


def test_a_name_that_is_no_model_is_a_plain_error(tmp_path):
    with pytest.raises(UserError, match="timm could not load 'resnet19'"):
        fetch_encoder(tmp_path, "face", "resnet19", None)
    with pytest.raises(UserError, match=r"network\.voice"):
        fetch_encoder(tmp_path, "voice", "a face", face_folder(tmp_path / "face"))


def test_unpadded_whisper_equals_the_librarys_on_thirty_seconds(tmp_path):
    from transformers import AutoFeatureExtractor, WhisperModel

    encoder = VoiceEncoder(fetched(voice_folder(tmp_path / "given"), "voice"))
    samples = np.random.default_rng(0).normal(0, 3000, 30 * 16_000).astype(np.int16)
    extractor = AutoFeatureExtractor.from_pretrained(tmp_path / "given")
    prepared = extractor(samples / 32768, sampling_rate=16_000, return_tensors="pt").input_features
    theirs = WhisperModel.from_pretrained(tmp_path / "given").encoder.eval()
    expected = theirs(prepared, output_hidden_states=True).hidden_states
    ours = torch.from_numpy(samples)[None]
    torch.testing.assert_close(encoder(ours), torch.cat(expected, 2))
    assert encoder(ours[:, :16_000]).shape == (1, 50, encoder.features)


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])
def test_real_speech_is_prepared_as_the_library_does(tmp_path, media, kind):
    from transformers import AutoFeatureExtractor

    encoder = VoiceEncoder(fetched(voice_folder(tmp_path / "given", kind), "voice"))
    speech = [x.samples for x in read_sound(media / "java-sed/videos/01-01-03_01.mp4")]
    wave = np.concatenate([*speech, np.zeros(8000)])[:96_000].astype(np.float32) / 32768
    extractor = AutoFeatureExtractor.from_pretrained(tmp_path / "given")
    theirs = extractor(wave, sampling_rate=16_000, padding="longest", return_tensors="pt")
    torch.testing.assert_close(
        encoder.prepare(torch.from_numpy(wave)[None]),
        theirs[extractor.model_input_names[0]],
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])
def test_sound_is_cut_on_the_frames_clock_however_long(tmp_path, kind):
    late, seconds = 1.5, 70  # the picture starts after the sound
    sound = np.random.default_rng(0).normal(0, 20, (1, 8000 * seconds))
    sound[:, round(8000 * (late + 41.05)) :][:, :800] *= 500
    frames, sources = [np.zeros((16, 16, 3), np.uint8)] * 60, []
    for name, own in {"click": sound, "silence": 0 * sound, "none": None}.items():
        options = {"rate": 1, "times": late + np.arange(60), "sound": own, "sound_rate": 8000}
        path = write_video(tmp_path / f"{name}.mkv", frames, **options)
        sources.append(Source(name, path, "video", digests.stamp(path)))
    encoder = fetched(voice_folder(tmp_path / "given", kind), "voice")
    write_voice_features(tmp_path / "bins.h5", "cpu", encoder, "fp32", sources)
    stored = {x: y.arrays["bins"] for x, y in hdf5.read_tracks([tmp_path / "bins.h5"]).items()}
    assert [len(x) for x in stored.values()] == [int((seconds - late) / 0.2), 0, 0]
    if kind == "whisper":  # its position embedding dominates, so compare with a calm twin
        sound[:, round(8000 * (late + 41.05)) :][:, :800] /= 500
        path = write_video(tmp_path / "calm.mkv", frames, **options | {"sound": sound})
        calm = [Source("calm", path, "video", digests.stamp(path))]
        write_voice_features(tmp_path / "calm.h5", "cpu", encoder, "fp32", calm)
        twin = hdf5.read_tracks([tmp_path / "calm.h5"])["calm"].arrays["bins"]
        assert np.abs(stored["click"] - twin).sum((1, 2)).argmax() == int(41.05 / 0.2)


@given(st.integers(0, 12), st.floats(0, 3), st.floats(0, 3) | st.just(np.inf))
def test_pooling_bins_equals_pooling_their_states(count, start, length):
    states = np.random.default_rng(count).normal(3, 2, (count, 10, 4))
    bins = np.stack([states.mean(1), states.std(1)], 1)
    (found,) = pool_voice(bins, np.array([[start, start + length]]))
    own = [
        x for at, x in enumerate(states) if at + 1 > start / 0.2 and at <= (start + length) / 0.2
    ]
    if own:
        np.testing.assert_allclose(found, [*np.vstack(own).mean(0), *np.vstack(own).std(0)], 1e-5)
    else:
        assert np.isnan(found).all()
