"""Java-SED, from the video files to a model, with nothing but `mood init` and `mood run`."""

import json

import av
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from mood_pkg.api import load_model, load_results
from mood_pkg.config.load import load
from tests.helpers import Study, mood, pictures, write_video

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def java(media, tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("java") / "study")
    mood("init", study.folder, "--corpus", media / "java-sed/moods.csv")
    study.printed = study.run().text
    return study


def changed(java, media, folder, change=lambda manifest: manifest, **settings):
    """A copy of the study with one seed, whose manifest and settings may differ."""
    study = java.copy(folder)
    manifest = pd.read_csv(media / "java-sed/moods.csv", dtype=str)
    manifest["video"] = [media / "java-sed" / path for path in manifest.video]
    change(manifest).to_csv(folder / "list.csv", index=False)
    study.write(load(folder).model_dump())
    return study.set(data={"corpus": "list.csv"}, sweep={"seeds": [0]}).set(**settings)


def headline(study):
    return json.loads((study.results / "headline.json").read_text())


def test_it_clearly_beats_chance_on_unseen_people(java, open_page):
    found, results = headline(java), load_results(java.folder)
    assert (found["unit"], found["metric"], found["count"]) == ("recording", "weighted_f1", 160)
    assert found["score"] > 0.85 and found["low"] > found["baseline"] == pytest.approx(0.45)
    runs = results.runs.query("`settings.inputs` == 'both'").groupby("settings.seed")
    pooled = [pd.concat(map(results.predictions, own.index)) for _, own in runs]
    assert [x.track.nunique() for x in pooled] == [160] * 3
    by_seed = [f1_score(x.mood, x.predicted, average="weighted") for x in pooled]
    assert found["score"] == pytest.approx(np.mean(by_seed))
    face, voice, both = results.tables["inputs"].weighted_f1
    assert 0.65 < face < both and 0.7 < voice < both
    for text in (java.printed, open_page(java.results / "report.html").inner_text("body")):
        assert f"weighted F1 of {found['score']:.3f}" in text
    assert load_model(java.results / "models/mood").about["calibration"]["bias"] == [0, 0, 0]
    assert (java.results / "models/mood/README.md").read_text().lower().count("apache-2.0") == 3


def test_with_labels_shuffled_within_each_person_it_falls_to_chance(java, media, tmp_path):
    def shuffle(manifest):
        rng = np.random.default_rng(0)
        return manifest.assign(mood=manifest.groupby("subject").mood.transform(rng.permutation))

    study = changed(java, media, tmp_path / "study", shuffle, sweep={"tables": ["models"]})
    assert study.to_do().keys() == {"index", "train", "refit"}
    found = headline(study.run_here())
    assert found["low"] < found["baseline"] and found["score"] < 0.52


def test_centring_is_named_and_exports_nothing(java, media, tmp_path):
    study = changed(
        java, media, tmp_path / "study", network={"centre": True}, sweep={"tables": ["models"]}
    )
    found = headline(study.run_here())
    assert found["centred"] and found["score"] > 0.85
    assert "own mean is subtracted" in (study.results / "tables/models.tex").read_text()
    assert not (study.results / "models").exists()


def test_six_emotions_need_only_their_columns_name(java, media, tmp_path):
    study = Study(tmp_path / "study")
    mood("init", study.folder, "--corpus", media / "java-sed/emotions.csv", "--label", "emotion")
    study.write(load(study.folder).model_dump())
    found = headline(study.set(sweep={"tables": ["models"], "seeds": [0]}).run_here())
    classes = pd.read_csv(media / "java-sed/emotions.csv").emotion.unique().tolist()
    assert found["count"] == 192 and found["score"] > 0.62 and found["low"] > found["baseline"]
    assert load_model(study.results / "models/mood").classes == classes and len(classes) == 6


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_number_is_learnt_unless_it_is_shuffled(java, media, tmp_path, open_page, shuffled):
    def scored(manifest):
        rng = np.random.default_rng(0)
        score = manifest.mood.map({"negative": 20, "neutral": 50, "positive": 80})
        score += rng.normal(0, 5, len(score))
        return manifest.assign(score=rng.permutation(score) if shuffled else score)

    study = changed(
        java,
        media,
        tmp_path / "study",
        scored,
        data={"label": "score"},
        sweep={"tables": ["models"]},
    )
    found = headline(study.run_here())
    assert (found["metric"], found["count"], found["baseline"]) == ("ccc", 160, 0)
    if shuffled:
        assert found["low"] < 0 < found["high"] and abs(found["score"]) < 0.2
        return
    assert found["score"] > 0.7 and found["low"] > 0.4
    model = load_model(study.results / "models/mood")
    prediction = model.predict(media / "java-sed/videos/01-01-03_01.mp4")
    assert 60 < prediction.summary["faces"][0]["mood"] < 95
    prediction.save(tmp_path)
    page = open_page(tmp_path / "report.html", 375)
    assert "Person 1: score" in page.inner_text("body") and not page.locator("svg").count()


def sound_of(path):
    with av.open(path) as container:
        resampler = av.AudioResampler("s16", "mono", 48000)
        parts = (x for frame in container.decode(audio=0) for x in resampler.resample(frame))
        return np.hstack([part.to_ndarray() for part in parts])


@pytest.mark.parametrize("clips", [{"whole": True}, {"whole": False, "n": 2, "t": 31, "s": 30}])
def test_predict_gives_the_studys_probabilities_with_face_voice_or_both(
    java, media, tmp_path, open_page, clips
):
    video = media / "java-sed/videos/01-01-03_01.mp4"
    frames = pictures(video)
    videos = [
        video,
        write_video(tmp_path / "silent.mkv", frames, rate=30),
        write_video(tmp_path / "dark.mkv", [0 * x for x in frames], rate=30, sound=sound_of(video)),
    ]

    def few(manifest):
        added = pd.DataFrame({"video": videos[1:], "subject": "01", "mood": "positive"})
        both = pd.concat([manifest.query("sentence == '01'"), added])
        return both.assign(split=np.where(both.subject == "01", "test", "train"))

    study = changed(
        java, media, tmp_path / "study", few, data={"folds": None}, clips=clips,
        network={"size": 56}, training={"precision": "fp32"}, sweep={"tables": ["models"]},
    ).run_here()  # fmt: skip
    table = (study.results / "tables/models.md").read_text()
    assert "without a face: 1." in table and "without sound: 1." in table
    results, model = load_results(study.folder), load_model(study.results / "models/mood")
    expected = results.predictions(results.runs.index[0])
    for path, note in zip(
        videos, ("", "only faces are used", "only the voice is used"), strict=True
    ):
        prediction, theirs = model.predict(path), expected[expected.track == path.stem]
        assert prediction.timeline.start.tolist() == theirs.start.tolist() != []
        np.testing.assert_allclose(
            prediction.timeline.filter(like="raw_"), theirs.filter(like="p_"), atol=1e-3
        )
        prediction.save(tmp_path / path.stem)
        assert note in open_page(tmp_path / path.stem / "report.html", 375).inner_text("body")


def test_the_model_folder_needs_no_network(java, media, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    offline["MOOD_FACE_MODEL"] = ""
    videos = [
        media / "java-sed/videos/01-01-03_01.mp4",
        media / "intel/head-pose-face-detection-female-and-male.gif",
        media / "intel/bottle-detection.mp4",
    ]
    model = java.results / "models/mood"
    lines = mood("predict", *videos, "--model", model, "--out", tmp_path, env=offline).stdout
    happy, two, none = lines.splitlines()
    assert happy.endswith(": positive") and two.count(";") == 1 and "no face was found" in none
