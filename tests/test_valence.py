import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

from mood_pkg.config.load import load
from mood_pkg.corpora.ratings import read_ratings
from mood_pkg.corpora.synthetic.write import save
from mood_pkg.corpora.timed import on_ticks, read_recordings
from mood_pkg.errors import UserError
from mood_pkg.evaluation import scores
from mood_pkg.experiments.valence_study import read_valence_study
from mood_pkg.labels.rated import Rated
from mood_pkg.media.detector import model_file
from mood_pkg.store.recordings import RecordingSource, open_recordings, write_recordings
from mood_pkg.valence import MRMR, protocols
from mood_pkg.valence.descriptors import describe, lbp_top
from mood_pkg.valence.fit import smooth
from mood_pkg.valence.svr import Choice, Regressor
from tests.helpers import DEFAULTS, Study, mood, reported, write_video

RATINGS = "RECOLA-Annotation/emotional_behaviour"


def binned(values):
    return np.digitize(values, np.linspace(values.min(), values.max(), 11)[1:-1])


@given(st.integers(0, 10_000), st.integers(20, 200), st.booleans())
@settings(max_examples=15)
def test_mrmr_equals_brute_force(seed, rows, discrete):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=(rows, 10))
    x[:, 7], x[:, 8] = 1, x[:, 2]
    y = np.where(x[:, 0] > x[:, 2], "a", "b") if discrete else x[:, 0] - x[:, 2]
    codes, target, picked = [binned(column) for column in x.T], y if discrete else binned(y), []

    def merit(j):
        redundancy = (
            np.mean([mutual_info_score(codes[j], codes[i]) for i in picked]) if picked else 0
        )
        return round(mutual_info_score(codes[j], target) - redundancy, 11)

    for _ in range(6):
        picked.append(max((j for j in range(10) if j not in picked), key=merit))
    selector = MRMR(6).fit(x, y)
    assert selector.selected_.tolist() == picked
    np.testing.assert_array_equal(selector.transform(x), x[:, sorted(picked)])


def test_mrmr_is_a_scikit_learn_selector():
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(MRMR(1), on_fail=None)
    assert not [x["check_name"] for x in results if x["status"] == "failed"]
    with pytest.raises(ValueError, match="k must be from 1"):
        MRMR(5).fit(np.eye(3), [0, 1, 2])


def test_scores_by_hand():
    # Variances 2/3 and 8/3, covariance 4/3, means 2 apart: CCC = (8/3) / (10/3 + 4).
    found = scores.agreement(scores.moments(np.array([1.0, 2, 3]), np.array([2.0, 4, 6])))
    assert found == pytest.approx({"rmse": (14 / 3) ** 0.5, "cc": 1, "ccc": 4 / 11})
    constant = scores.agreement(scores.moments(np.array([1.0, 3]), np.array([2.0, 2])))
    assert constant == {"rmse": 1, "cc": None, "ccc": 0}


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_regressor_equals_scikit_learns(kernel):
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, (200, 6))
    y = 0.2 * np.sin(x[:, 4]) + 0.02 * x[:, 1]
    ours = Regressor.fit(x[:150], y[:150], np.array([4, 1, 0]), Choice(2, kernel, 1, 0.5), 0.1)
    cost = 0.5 if kernel == "linear" else 1  # our rows are scaled by 1/√2
    theirs = make_pipeline(
        StandardScaler(), SVR(kernel=kernel, C=cost, gamma=0.25, degree=2, coef0=1)
    )
    theirs.fit(x[:150, [4, 1]], (y[:150] - y[:150].mean()) / y[:150].std())
    expected = theirs.predict(x[150:, [4, 1]]) * y[:150].std() + y[:150].mean()
    np.testing.assert_allclose(ours.predict(x[150:]), expected, atol=1e-3)


@pytest.mark.parametrize("tuning", [1, 3, 7])
def test_folds_hold_out_only_subjects_that_nothing_was_fitted_on(tuning):
    splits = ["train"] * 3 + ["validation"] * tuning + ["test"] * 2
    frames = protocols.independent(
        [Rated(str(at), str(at), x, np.zeros(100)) for at, x in enumerate(splits)]
    )
    assert len(frames.folds) == 5
    for fit, held in frames.folds:
        assert {splits[x] for x in held // 100} == {"validation"}
        assert set(fit // 100).isdisjoint(held // 100)
    assert frames.fit.max() < frames.score.min() and frames.rank.max() < 300


def test_calibration_takes_steady_runs_of_every_level():
    ratings = np.repeat(np.r_[np.zeros(30), np.linspace(-1, 1, 10)], 50)
    ratings[:500] += np.tile([0.4, -0.4], 250)
    runs = protocols.calibration_runs(ratings)
    assert runs.shape == (10, 50) and runs.min() >= 500
    assert len(np.unique(ratings[runs])) == 10
    frames = protocols.paper(
        [
            Rated("a", "a", "train", ratings),
            Rated("b", "b", "validation", ratings),
            Rated("c", "c", "test", ratings),
        ]
    )
    assert sorted([*frames.fit, *frames.score]) == list(range(4000, 6000))


def test_smoothing_is_causal_and_stays_in_its_recording():
    half = 0.04 / np.log(2)
    found = smooth(np.array([0, 1, 1, 5, 5.0]), np.arange(5), np.array([0, 0, 0, 1, 1]), half)
    assert found == pytest.approx([0, 0.5, 0.75, 5, 5])


def test_lbp_top_sees_motion_only_in_its_time_planes():
    face = np.random.default_rng(0).integers(256, size=(18, 18), dtype=np.uint8)
    still, moving = lbp_top(np.stack([face] * 3)), lbp_top(np.stack([face.T, face, face[::-1]]))
    assert still.shape == (1, 708) and still.sum() == pytest.approx(12)
    assert (still == moving)[0, :236].all() and not (still == moving)[0, 236:].all()


def stored(folder, detector=None, size=16):
    (track,) = read_recordings(folder / "list.csv").tracks
    sources = [RecordingSource(track.source, track.sound, track.timing)]
    write_recordings(folder / "shard.h5", sources, size, DEFAULTS.data.template, detector)
    return open_recordings([folder / "shard.h5"])[track.name]


def listed(folder, video):
    save(folder / "ratings.csv", "time,valence\n0,0\n1.5,0.3\n")
    save(folder / "list.csv", f"video,valence\n{video},ratings.csv\n")
    return folder


@pytest.mark.parametrize(
    ("rate", "channels", "fps", "late"),
    [(48000, 2, 25, 0), (8000, 1, 30, 0), (96000, 6, 50, 0), (44100, 1, 25, 0.52)],
)
def test_a_flash_and_a_click_land_in_one_frame(tmp_path, rate, channels, fps, late):
    numbers = np.delete(np.arange(2 * fps), [3, 4, 9])  # dropped frames must not shift it
    frames = [np.full((32, 32, 3), 255 * (x == round(1.2 * fps)), np.uint8) for x in numbers]
    sound = np.zeros((channels, 3 * rate))
    sound[:, round((late + 1.205) * rate) :][:, : rate // 500] = 20000
    write_video(
        tmp_path / "v.mkv",
        frames,
        rate=fps,
        times=late + numbers / fps,
        sound=sound,
        sound_rate=rate,
    )
    recording = stored(listed(tmp_path, "v.mkv"))
    ticks = np.arange(len(recording.rows))
    assert np.flatnonzero(recording.inputs("video", ticks).mean((1, 2)) > 128).tolist() == [30]
    assert np.flatnonzero(np.abs(recording.inputs("sound", ticks)).max(1) > 5000).tolist() == [30]


def test_a_recording_without_sound_or_face_is_named(media, tmp_path):
    silent = listed(tmp_path, media / "intel/bird.mkv") / "list.csv"
    assert "has no sound" in reported(read_recordings(silent))[0]
    write_video(
        tmp_path / "v.mkv", [np.zeros((64, 64, 3), np.uint8)] * 40, sound=np.ones((1, 48000))
    )
    with pytest.raises(UserError, match=r"v\.mkv: shows no face"):
        stored(listed(tmp_path, "v.mkv"), model_file())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["grid/bbaf2n.mpg", "crema-d/VideoFlash/1001_DFA_HAP_XX.flv"])
def test_real_recordings_give_every_descriptor(media, tmp_path, name):
    recording = stored(listed(tmp_path, media / name), model_file(), 128)
    assert recording.fresh.all()
    found = describe(recording)
    assert {name: x.shape[1] for name, x in found.items()} == {
        "mfcc": 13,
        "mfcc_changes": 26,
        "lbp_top": 708,
        "gabor": 192,
    }
    assert all(
        len(x) == len(recording.rows) and np.isfinite(x).all() and x.std(0).max() > 0
        for x in found.values()
    )


@pytest.mark.parametrize(
    "text",
    [
        "time,valence\n0.04,0\n0.12,0.2\n",
        "Take 1\r\nValence;Seconds;x\r\n0,2;0,12;\r\n\r\n0;0,04;\r\n",
        "time;FM1 ;FF1\n0.04;-0.1;0.1\n0.12;0.3;0.1\n",
    ],
)
def test_timed_ratings_are_put_on_the_ticks(tmp_path, text):
    save(tmp_path / "r.csv", text)
    ratings = read_ratings(tmp_path / "r.csv")
    ticks = np.ma.masked_invalid(on_ticks(ratings.times, ratings.values)).mean(0).filled(np.nan)
    np.testing.assert_allclose(ticks, [np.nan, 0, 0.1, 0.2], atol=1e-12)


def test_the_original_release(recola):
    study = read_valence_study(DEFAULTS, recola)
    tracks = study.tracks
    assert not study.corpus.problems
    assert [x.name for x in tracks if x.split == "test"] == ["P36", "P38"]
    assert sum(x.split == "validation" for x in tracks) == 3
    raters = pd.read_csv(recola / RATINGS / "valence/P16.csv", sep=";").iloc[:, 1:]
    np.testing.assert_allclose(tracks[0].valence, raters.mean(axis=1), atol=1e-12)
    assert "RECOLA (synthetic): 12 recordings" in mood("inspect", recola).stdout


def test_the_avec_release(recola, tmp_path):
    for name, old in {"train_1": "P16", "train_2": "P18", "dev_1": "P20", "test_1": "P22"}.items():
        for folder, source in {
            "recordings_video": f"RECOLA-Video-recordings/{old}.mp4",
            "recordings_audio": f"RECOLA-Audio-recordings/{old}.wav",
            "recordings_video_frame_time": f"RECOLA-Video-timings/{old}.csv",
            **(
                {}
                if name == "test_1"
                else {"ratings_individual/arousal": f"{RATINGS}/arousal/{old}.csv"}
            ),
        }.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(recola / source, tmp_path / folder / f"{name}{source[-4:]}")
        if name != "test_1":
            header = "@relation GOLD\r\n\r\n@attribute Instance_name string\r\n\r\n@data\r\n\r\n"
            save(
                tmp_path / f"ratings_gold_standard/arousal/{name}.arff",
                f"{header}{name},0,0.013\r\n{name},0.04,4.2e-05\r\n{name},6,0\r\n",
            )
    gold, mean = (read_recordings(tmp_path, "arousal", x) for x in (True, False))
    assert [(x.name, x.split) for x in gold.tracks] == [
        ("dev_1", "test"),
        ("train_1", "train"),
        ("train_2", "train"),
    ]
    assert gold.tracks[0].valence[:2].tolist() == [0.013, 4.2e-05]
    assert len(mean.tracks[0].valence) == 151
    assert "gold standard" in gold.caveats[0] and "raters' mean" in mean.caveats[0]
    (tmp_path / "recordings_video_frame_time/dev_1.csv").unlink()
    assert "has no frame times" in reported(read_recordings(tmp_path, "arousal"))[0]
    shutil.copytree(recola / RATINGS, tmp_path / RATINGS)
    with pytest.raises(UserError, match="both releases"):
        read_valence_study(load(None, {"valence": {"dimension": "arousal"}}), tmp_path)


@pytest.mark.slow
def test_test_ratings_change_no_independent_prediction(recola, tmp_path):
    shutil.copytree(recola, tmp_path / "first/RECOLA")
    valence = {
        "corpus": "RECOLA",
        "dimension": "arousal",
        "cropped": True,
        "protocols": "independent",
        "rows": ["compensated", "mean"],
    }
    valence |= {
        "cnn": {"size": 16, "width": 4, "epochs": 1},
        "svr": {"features": [4, 8], "cost": 1, "search_rows": 100, "fit_rows": 200},
    }
    first = Study.small(tmp_path / "first", valence=valence)
    second = first.copy(tmp_path / "second")
    for name in ("P36", "P38"):
        save(second.folder / f"RECOLA/{RATINGS}/arousal/{name}.csv", "time;FM1\n0;0.9\n3;-0.9\n")
    for study in (first, second):
        study.run("results/tables/valence.csv", "results/headline.json")
    assert "arousal" in (first.results / "tables/valence.md").read_text()
    headline = json.loads((first.results / "headline.json").read_text())
    ccc = pd.read_csv(first.results / "tables/valence.csv").ccc_pooled.iloc[-1]
    assert (headline["metric"], headline["baseline"], headline["subjects"]) == ("ccc", 0, 2)
    assert headline["low"] <= headline["score"] == pytest.approx(ccc)
    for row in valence["rows"]:
        ours, theirs = (
            pd.read_csv(x.results / f"valence/independent/{row}.csv") for x in (first, second)
        )
        assert ours.predicted.equals(theirs.predicted) and not ours.rating.equals(theirs.rating)
