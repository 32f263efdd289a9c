"""A study of real recordings, and its models on new ones. The labels are only for plumbing."""

import csv
import json
import shutil
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score

from mood_pkg.api import UserError, load_model, load_results
from mood_pkg.corpora.synthetic.write import save
from mood_pkg.corpora.tracks import MOODS
from tests.helpers import BIN, Study, mood, pictures, write_video

pytestmark = pytest.mark.slow
ODD = "=1+1 <img src=x onerror=alert(1)> $x_1$ & \\LaTeX 'é\""


@pytest.fixture(scope="module")
def real(media, corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    videos = [*sorted(media.glob("grid/*")), *sorted(media.glob("crema-d/VideoFlash/*"))]
    save(folder / "ratings.csv", "time,valence\n0,-0.5\n0.9,0.5\n1.8,-0.2\n")
    for name, header, paths in (
        ("moods", "mood", [*videos, media / "intel/bird.mkv"]),
        ("rated", "valence", videos),
    ):
        with (folder / f"{name}.csv").open("w") as file:
            writer = csv.writer(file)
            writer.writerow(["video", header, "subject", "split", "track"])
            for at, path in enumerate(paths):
                label = MOODS[at % 3] if header == "mood" else "ratings.csv"
                writer.writerow(
                    [path, label, path.name[:4], "test" if at < 2 else "train", ODD * (at == 1)]
                )
    faceless = write_video(folder / "none.mp4", [np.zeros((64, 64, 3), np.uint8)] * 30)
    with (folder / "moods.csv").open("a") as file:
        csv.writer(file).writerow([faceless, "neutral", "nobody", "test", f"{ODD} 2"])
    valence = {"corpus": "rated.csv", "protocols": "independent", "rows": ["cnn", "mfcc_lbp_top"]}
    valence |= {
        "cnn": {"size": 32, "width": 8, "epochs": 3},
        "svr": {"features": 16, "cost": 1, "delays": 0, "smoothing": 0.2, "search_rows": 100},
    }
    study = Study.small(
        folder, corpora, data={"corpus": "moods.csv", "size": 32}, valence=valence,
        training={"precision": "fp32", "epochs": 4}, network={"width": 4}, report={"faces": True},
    )  # fmt: skip
    study.run()
    return study


@pytest.fixture(scope="module")
def mood_model(real):
    return load_model(real.results / "models/mood")


def test_the_study_reaches_table_one(real, open_page):
    table = pd.read_csv(real.results / "tables/models.csv")
    assert table.model.tolist() == ["ResMood", "ResMoodEmo", "TS-Net"]
    for cell, folder in zip(table.itertuples(), real.records(), strict=True):
        clips = pd.read_csv(folder / "predictions.csv")
        assert set(clips.track) == {"bbaf2n", f"'{ODD}"}
        assert (cell.test_subjects, cell.test_clips) == (2, len(clips)) == (2, 28)
        expected = f1_score(clips.mood, clips.predicted, average="weighted")
        assert cell.weighted_f1 == pytest.approx(expected)
        assert cell.runs_at_chance == 1  # these labels mean nothing
    tracks = pd.read_csv(real.results / "data/tracks.csv").set_index("track")
    assert (tracks.faces == tracks.frames).sum() == 15
    assert tracks.faces[f"'{ODD} 2"] == 0
    page = open_page(real.results / "report.html")
    assert f"{ODD} 2" in page.inner_text("body")
    assert page.locator("img[src^='data:image/jpeg']").count() == 15


def test_predict_equals_the_studys_own_predictions(real, media, mood_model):
    expected = load_results(real.folder).predictions(
        mood_model.about["run"].removeprefix("results/runs/")
    )
    for track, name in {"bbaf2n": "bbaf2n", ODD: "brbk7n"}.items():
        prediction = mood_model.predict(media / f"grid/{name}.mpg")
        theirs = expected[expected.track == track]
        ours = prediction.timeline
        assert ours.start.tolist() == theirs.start.tolist() != []
        np.testing.assert_allclose(ours.filter(like="raw_"), theirs.filter(like="p_"), atol=1e-5)
        assert prediction.faces.mood[0] == ours.filter(regex="^p_").mean().idxmax()[2:]


def test_a_batch_with_every_kind_of_file(real, media, tmp_path, open_page):
    pair = pictures(media / "intel/head-pose-face-detection-female-and-male.gif")
    uneven = np.cumsum([0] + [0.04, 0.12] * 28)
    for folder in "ab":
        (tmp_path / folder).mkdir()
    videos = {
        "face-demographics-walking-and-pause": (
            media / "intel/face-demographics-walking-and-pause.gif",
            [41] * 3,
        ),
        "turned": (
            write_video(
                tmp_path / "turned.mp4", [np.rot90(x, -1) for x in pair], rate=12, rotation=90
            ),
            [56] * 2,
        ),
        ODD: (write_video(tmp_path / f"{ODD}.mp4", pair, times=uneven), [56] * 2),
        "none": (real.folder / "none.mp4", []),
    }
    videos["brief"] = write_video(tmp_path / "brief.mp4", pair[:8]), [8] * 2
    (tmp_path / "broken.mp4").write_text("no video")
    paths = [
        tmp_path / "broken.mp4",
        tmp_path / "absent.mp4",
        *(path for path, _ in videos.values()),
    ]
    done = mood(
        "predict",
        *paths,
        "--model",
        real.results / "models/mood",
        "--out",
        tmp_path / "out",
        ok=False,
    )
    assert "broken.mp4: is not a readable" in done.stderr and "absent.mp4" in done.stderr
    for name, (_, frames) in videos.items():
        folder = tmp_path / "out" / name
        summary = json.loads((folder / "summary.json").read_text())
        assert [face["frames"] for face in summary["faces"]] == frames
        assert summary["frames"] == (frames[0] if frames else 30)
        for face in summary["faces"]:
            assert (
                face["mood"] in MOODS
                if name != "brief"
                else face["mood"] is None and "long enough" in face["why"]
            )
        assert set(pd.read_csv(folder / "timeline.csv").face) == {
            x["id"] for x in summary["faces"] if x["mood"]
        }
        text = open_page(folder / "report.html", 375).inner_text("body")
        assert name in text and "not for diagnosis" in text and text.count("Person ") == len(frames)


def test_a_synthetic_model_says_so_everywhere(demo, media, tmp_path):
    video = media / "grid/bbaf2n.mpg"
    for kind in ("mood", "valence"):
        model = demo.results / "models" / kind
        assert not list(model.glob("*.p*"))
        done = mood("predict", video, "--model", model, "--out", tmp_path / kind)
        texts = [done.stderr, (model / "README.md").read_text()]
        texts += [
            (tmp_path / kind / "bbaf2n" / name).read_text()
            for name in ("summary.json", "report.html")
        ]
        assert all("means nothing" in text for text in texts)
    assert (
        pd.read_csv(tmp_path / "valence/bbaf2n/timeline.csv")
        .warning.str.contains("means nothing")
        .all()
    )


def test_emotion_changes_are_where_the_siamese_network_disagrees(mood_model, media, monkeypatch):
    monkeypatch.setattr(
        mood_model.changes.net.head, "similar", lambda a, b: torch.arange(len(a)) != 1
    )
    prediction = mood_model.predict(media / "grid/bbaf2n.mpg")
    assert prediction.summary["faces"][0]["emotion_changes"] == [2.0]
    rows = prediction.timeline
    assert (
        rows.emotion_changes.tolist()
        == ((rows.start_seconds < 2) & (rows.end_seconds >= 2)).tolist()
    )


def test_onnx_equals_torch(real, mood_model, tmp_path):
    mood("export", real.results / "models/mood", "--out", tmp_path / "mood.onnx")
    clips = np.random.default_rng(0).integers(256, size=(5, 3, 32, 32, 3), dtype=np.uint8)
    session = onnxruntime.InferenceSession(tmp_path / "mood.onnx")
    for batch in (clips, clips[:1]):
        np.testing.assert_allclose(
            session.run(None, {"clips": batch}),
            torch.stack(mood_model.classifier.network(torch.from_numpy(batch))),
            atol=1e-4,
        )


@pytest.mark.parametrize(
    ("name", "inputs"), [("grid/bbaf2n.mpg", "face_and_voice"), ("intel/bird.mkv", "face_only")]
)
def test_a_pipe_gives_the_files_values_as_it_goes(real, media, tmp_path, open_page, name, inputs):
    model, data = real.results / "models/valence", (media / name).read_bytes()
    with subprocess.Popen(
        [BIN / "mood", "predict", "-", "--model", model],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as live:
        live.stdin.write(data[: len(data) * 3 // 4])
        live.stdin.flush()
        lines = [live.stdout.readline()]  # before the stream has ended
        live.stdin.write(data[len(data) * 3 // 4 :])
        live.stdin.close()
        lines += live.stdout
    streamed = pd.DataFrame(map(json.loads, lines))
    prediction = load_model(model).predict(media / name)
    assert live.returncode == 0 and streamed.valence.nunique() > 10
    assert streamed.valence.tolist() == prediction.timeline.valence.tolist()
    assert streamed.inputs.mode()[0] == inputs
    prediction.save(tmp_path)
    assert "mean valence" in open_page(tmp_path / "report.html").inner_text("body")


def test_valence_uses_only_the_past_and_never_guesses(real, media, tmp_path):
    frames = pictures(media / "grid/bbaf2n.mpg")[:50]
    model = load_model(real.results / "models/valence")
    sound = np.random.default_rng(0).normal(0, 2000, (1, 96000))
    whole = model.predict(
        write_video(tmp_path / "a.mkv", frames, codec="ffv1", sound=sound)
    ).timeline
    sound[:, 48000 + 200 :] *= -3
    other = frames[:25] + [frames[0] * 0] * 25
    changed = model.predict(
        write_video(tmp_path / "b.mkv", other, codec="ffv1", sound=sound)
    ).timeline
    assert changed.valence[:25].tolist() == whole.valence[:25].tolist()
    assert changed.valence[25:].isna().all()


def test_the_valence_model_follows_the_studys_predictions(real, media):
    theirs = pd.read_csv(real.results / "valence/independent/compensated.csv").query(
        "track == 'bbaf2n'"
    )
    ours = load_model(real.results / "models/valence").predict(media / "grid/bbaf2n.mpg").timeline
    np.testing.assert_allclose(ours.valence, theirs.predicted[:75], atol=0.01)


def test_a_damaged_or_newer_model_is_refused(real, tmp_path):
    folder = shutil.copytree(real.results / "models/mood", tmp_path / "model")
    (folder / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged or incomplete"):
        load_model(folder)
    (folder / "model.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="has format 99"):
        load_model(folder)
    assert (
        "needs a valence model"
        in mood("predict", "-", "--model", real.results / "models/mood", ok=False).stderr
    )
