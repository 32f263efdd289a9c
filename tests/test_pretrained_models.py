"""Each kind of pretrained model, with random weights, from real videos to predictions and ONNX."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from mood_pkg.api import load_model, load_results
from mood_pkg.errors import UserError
from mood_pkg.labels.clips import whole_clip
from mood_pkg.media.video import Recording
from mood_pkg.predict.onnx import export_onnx
from mood_pkg.store import hdf5
from mood_pkg.store.ingest import realign, spool_sound
from mood_pkg.store.shards import open_shards
from tests.encoders import face_folder, video_file, voice_folder
from tests.faults import driver
from tests.helpers import DEFAULTS, Study, mood
from tests.test_cluster import on_cluster, options

pytestmark = pytest.mark.slow
TESTED = "01-01-03_01"
NETWORKS = {
    "frozen": {"backbone": "ViT", "size": 128, "voice": "Whisper"},
    "frozen, with wav2vec": {"backbone": "ViT", "size": 32, "voice": "wav2vec"},
    "tuned": {"backbone": "ViT", "size": None, "tuned_blocks": 1, "voice": "Whisper"},
    "inflated": {"backbone": "resnet18_inflated", "weights": "ResNet", "size": 32},
    "video": {"backbone": "MC3_18", "weights": "mc3.pth", "size": 32},
    "untrained, with a voice": {"backbone": "resnet18", "voice": "Whisper"},
}


@pytest.fixture(scope="module")
def base(media, corpora, tmp_path_factory):
    """Nine recordings of three people, with Δ from the frozen backbone's features."""
    folder = tmp_path_factory.mktemp("pretrained")
    manifest = pd.read_csv(media / "java-sed/moods.csv", dtype=str)
    manifest = manifest.query("sentence == '01' and subject < '04'")
    manifest = manifest.drop_duplicates(["subject", "mood"])
    manifest["video"] = [media / "java-sed" / path for path in manifest.video]
    manifest["split"] = np.where(manifest.subject == "01", "test", "train")
    manifest.to_csv(folder / "list.csv", index=False)
    face_folder(folder / "ViT")
    face_folder(folder / "ResNet", "resnet18")
    video_file(folder / "mc3.pth", "mc3_18")
    voice_folder(folder / "Whisper")
    voice_folder(folder / "wav2vec", "wav2vec2")
    study = Study.small(
        folder, data={"corpus": "list.csv", "shards": 1}, clips={"whole": True},
        network=NETWORKS["frozen"], training={"precision": "fp32", "epochs": 1},
        siamese={"images": corpora / "AffectNet", "encoder": "auto", "size": None},
    )  # fmt: skip
    study.run()
    return study


def onnx_inputs(study, video, size, scratch):
    stored = open_shards(study.folder.glob("work/shards/*/frames.h5"))[video.stem]
    frames = whole_clip(stored.frames, 3).frames[0]
    landmarks = stored.landmarks[np.searchsorted(stored.frames, frames)]
    clip = np.stack(list(realign(video, frames, landmarks, DEFAULTS.data.template, size)))
    with scratch.open("wb") as file:
        list(spool_sound(Recording(video, sound=True, rate=16_000), file, 16_000))
    return {"clips": clip[None], "sound": np.fromfile(scratch, np.int16)[None, None]}


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_study_predict_and_onnx_agree(base, media, tmp_path, monkeypatch, kind):
    study = base.copy(tmp_path / "study")
    if kind != "frozen":
        study.set(
            network={"voice": None} | NETWORKS[kind],
            siamese={"images": None, "trained": base.results / "siamese"},
        )
        study.run() if kind == "tuned" else study.run_here()
    results, folder = load_results(study.folder), tmp_path / "model"
    assert results.tables["models"].model.tolist() == ["ResMood", "ResMoodEmo", "TS-Net"]
    shutil.copytree(study.results / "models/mood", folder)
    monkeypatch.delenv("MOOD_FACE_MODEL")  # the folder holds all that it needs
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    model, video = load_model(folder), media / f"java-sed/videos/{TESTED}.mp4"
    clips = results.predictions(model.about["run"].removeprefix("results/runs/"))
    expected = clips[clips.track == TESTED].filter(like="p_").to_numpy()
    prediction = model.predict(video)
    np.testing.assert_allclose(prediction.timeline.filter(like="raw_"), expected, atol=1e-3)
    assert prediction.summary["faces"][0]["emotion_changes"] is not None
    assert (folder / "siamese").exists() == (NETWORKS[kind]["backbone"] != "ViT")

    export_onnx(folder, tmp_path / "mood.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "mood.onnx")
    both = onnx_inputs(study, video, model.classifier.network.size, tmp_path / "sound")
    inputs = {x.name: both[x.name] for x in session.get_inputs()}
    calibrated, raw = session.run(None, inputs)
    np.testing.assert_allclose(raw, expected, atol=2e-3)
    np.testing.assert_allclose(calibrated, prediction.timeline.filter(regex="^p_"), atol=2e-3)
    if model.hears:  # a batch of: the face alone, and the voice alone in two equal stretches
        sound = np.tile(both["sound"], (1, 2, 1))
        alone = {
            "clips": np.concatenate([both["clips"], 0 * both["clips"]]),
            "sound": np.concatenate([0 * sound, sound]),
        }
        factors = model.classifier.network.factors.numpy()[:, None]
        product = (session.run(None, alone)[1] ** factors).prod(0)
        np.testing.assert_allclose(product / product.sum(), raw[0], atol=1e-4)


def test_onnx_hears_a_clip_as_part_of_its_recording(base, media, tmp_path):
    study = base.copy(tmp_path / "study").set(
        clips={"whole": False, "n": 2, "t": 25, "s": 18}, network={"size": 32},
        siamese={"images": None},
    )  # fmt: skip
    results, video = load_results(study.run_here().folder), media / f"java-sed/videos/{TESTED}.mp4"
    clips = results.predictions(results.runs.index[0]).query("track == @TESTED")
    frames = clips.start.to_numpy()[:, None] + [0, 24]
    stored = open_shards(study.folder.glob("work/shards/*/frames.h5"))[TESTED]
    landmarks = stored.landmarks[np.searchsorted(stored.frames, frames)]
    template = DEFAULTS.data.template
    inputs = {
        "clips": np.array(
            [list(realign(video, *x, template, 32)) for x in zip(frames, landmarks, strict=True)]
        ),
        "sound": onnx_inputs(study, video, 32, tmp_path / "sound")["sound"].repeat(len(clips), 0),
        "seconds": stored.times[frames],
    }
    export_onnx(study.results / "models/mood", tmp_path / "mood.onnx")
    raw = onnxruntime.InferenceSession(tmp_path / "mood.onnx").run(None, inputs)[1]
    assert len(clips) > 2
    np.testing.assert_allclose(raw, clips.filter(like="p_"), atol=2e-3)


def test_one_pass_serves_the_runs_and_delta(base):
    stages = [job.stage.name for job in base.plan().jobs.values()]
    assert stages.count("face_features") == stages.count("image_features") == 1
    assert not {"embed", "faces"} & set(stages)
    (delta,) = base.folder.glob("work/delta/*/delta.h5")
    with hdf5.reading(delta) as file:
        assert len(file["delta"]) == 9 and set(file["delta"][:]) <= {0, 1}
    card = (base.results / "models/mood/README.md").read_text()
    for line in ("Face encoder: ViT, frozen", "Siamese network: trained on", "YuNet"):
        assert line in card


def test_a_siamese_network_refuses_features_of_other_weights(base, tmp_path):
    study = base.copy(tmp_path / "study")
    study.set(siamese={"images": None, "trained": base.results / "siamese"})
    assert "face_features" not in study.to_do()
    (study.folder / "ViT").rename(study.folder / "Moved")
    study.set(network={"backbone": "Moved"}, siamese={"encoder": "backbone"})
    assert study.to_do()["face_features"] == 1
    face_folder(study.folder / "Moved", "test_vit2")
    with pytest.raises(UserError, match="learnt from other weights of ViT"):
        study.run_here()


def test_a_siamese_encoder_is_fine_tuned_from_a_folder(base, media, tmp_path):
    study = base.copy(tmp_path / "study").set(siamese={"encoder": "Short", "size": 32})
    face_folder(study.folder / "Short", depth=2)
    shutil.rmtree(study.run_here().folder / "Short")
    prediction = load_model(study.results / "models/mood").predict(media / "grid/bbaf2n.mpg")
    assert prediction.summary["faces"][0]["emotion_changes"] is not None
    assert "with Short, fine-tuned" in (study.results / "models/mood/README.md").read_text()


def test_a_fine_tuned_model_is_refitted_on_everybody(base, tmp_path):
    study = base.copy(tmp_path / "study").set(
        data={"folds": 3}, network={"tuned_blocks": 1, "size": 32}, siamese={"images": None},
        sweep={"tables": ["inputs"], "custom": {"tuning": {"network.tuned_blocks": [1, 2]}}},
    )  # fmt: skip
    assert study.to_do()["crops"] == 1
    tables = load_results(study.run_here().folder).tables
    assert tables["inputs"].test_clips.tolist() == [9, 9, 9] and len(tables["tuning"]) == 2
    model = load_model(study.results / "models/mood")
    assert model.about["run"] == "results/refit" and model.hears


def test_the_estimate_counts_pretrained_work(base, tmp_path):
    study = base.copy(tmp_path / "study").set(
        sweep={"tables": ["backbone"], "backbone": ["ViT", "resnet18_inflated", "mc3_18"]},
        network={"size": 32},
    )
    text = mood("inspect", study.folder, "--estimate", env={"HF_HUB_OFFLINE": "1"}).stdout
    assert "face features, at most" in text and "face images" in text and "TS-Net" in text
    assert "Fine-tuning stores up to 82.9 kB more at 32 px" in text  # 9 clips of 3 faces


def test_it_gives_the_same_tables_on_a_cluster_that_is_offline(base, slurm, tmp_path):
    tuning = {"tables": ["models"], "custom": {"tuning": {"network.tuned_blocks": [0, 1]}}}
    local = base.copy(tmp_path / "local").set(sweep=tuning)
    cluster = on_cluster(local.copy(tmp_path / "cluster"), slurm)
    for made in ("work", "results", ".snakemake"):
        shutil.rmtree(cluster.folder / made)
    cluster.set(resources={"stage_dir": tmp_path / "node"})
    with driver(cluster, *options("slurm")[1:]) as process:
        local.run_here()
    assert process.returncode == 0, (cluster.folder / "driver.log").read_text()[-4000:]
    assert cluster.outcome() == local.outcome()
    assert list(tmp_path.glob("node/*/*crops.h5"))
