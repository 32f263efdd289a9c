"""Timed ratings in the forms that rating programs write, for both studies."""

import numpy as np
import pytest

from mood_pkg.config.load import load
from mood_pkg.corpora.timed import read_recordings
from mood_pkg.errors import Severity
from mood_pkg.evaluation import scores
from tests.helpers import Study, mood, reported, surveyed, write_video

RAMP = np.linspace(-0.6, 0.6, 7)  # every half second


def rows(*columns, separator=","):
    return "".join(
        separator.join(f"{x:g}" for x in row) + "\n" for row in zip(*columns, strict=True)
    )


HALVES = np.arange(7) / 2
CARMA = "Lower Label,low\nMinimum Value,0\nMaximum Value,100\nSecond,Rating\n%%%%%%,%%%%%%\n"
FORMS = {
    "seconds": "time,valence\n" + rows(HALVES, RAMP),
    "milliseconds": "Time,value\n" + rows(1000 * HALVES, RAMP),
    "named milliseconds": "time_ms;valence\n" + rows(1000 * HALVES, RAMP, separator=";"),
    "raters by number": "timestamp,1,2\n" + rows(HALVES, RAMP - 0.1, RAMP + 0.1),
    "raters by name": "time,Ana,Bo,mean,segment_id\n"
    + rows(HALVES, RAMP - 0.1, RAMP + 0.1, 0 * RAMP, 0 * RAMP + 1),
    "both dimensions": "time,valence_a,arousal_a,valence_b\n"
    + rows(HALVES, RAMP - 0.1, 0 * RAMP, RAMP + 0.1),
    "beside other columns": "time,valence_ana,valence_confidence,participant\n"
    + rows(HALVES, RAMP, 0 * RAMP + 1, 0 * RAMP + 1),
    "with rows counted as frames": "frame,time,valence\n" + rows(range(7), HALVES, RAMP),
    "minutes and seconds": "time,valence\n"
    + "".join(f"0:0{x},{y}\n" for x, y in zip(HALVES, RAMP, strict=True)),
    "CARMA": CARMA + rows(HALVES[1:], 50 + 50 * (RAMP[1:] - 0.1)),
    "DARMA": "Magnitude,1000,,\nSecond,Arousal,Valence,Button\n%%%%%%,%%%%%%,%%%%%%,%%%%%%\n"
    + rows(HALVES[1:], 0 * RAMP[1:], 1000 * (RAMP[1:] - 0.1), 0 * RAMP[1:]),
    "NOVA": "".join(f"{0.4 * min(x, 73) / 25 - 0.6:f};1.000000\n" for x in range(75)),
    "a row a frame": "valence\n" + rows(0.4 * np.arange(75) / 25 - 0.6),
}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Three seconds at 25 fps, with sound."""
    frames, sound = [np.zeros((16, 16, 3), np.uint8)] * 75, np.ones((1, 24000))
    return write_video(tmp_path_factory.mktemp("v") / "v.mkv", frames, sound=sound, sound_rate=8000)


def listed(folder, video, text, cell="r.csv"):
    (folder / "r.csv").write_text(text)
    (folder / "list.csv").write_text(f"video,subject,valence\n{video},a,{cell}\n")
    return folder / "list.csv"


def both_studies(path, **data):
    reading = load(None, {"data": data}).data.reading
    return surveyed(path, **data).corpus, read_recordings(path, reading=reading)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_both_studies_the_rating_of_each_moment(tmp_path, video, form):
    for corpus in both_studies(listed(tmp_path, video, FORMS[form])):
        assert all(x.what.startswith("is rated by the mean of") for x in corpus.problems)
        expected = 0.4 * np.arange(75) / 25 - 0.6
        np.testing.assert_allclose(corpus.tracks[0].valence[7:68], expected[7:68], atol=1e-5)
        assert np.isfinite(corpus.tracks[0].valence[:75]).all()


@pytest.mark.parametrize("name", ["timed", "carma", "darma", "muse-raters", "muse-ms", "nova"])
def test_the_programs_own_files(tmp_path, media, name):
    text = (media.parent / f"cases/ratings/{name}.csv").read_text()
    for corpus in (both := both_studies(listed(tmp_path, media / "grid/bbaf2n.mpg", text))):
        notes = ["is rated by the mean of '1, 2, 3'."] if name == "muse-raters" else []
        assert [x.what for x in corpus.problems] == notes
        assert np.nanmean(corpus.tracks[0].valence) == pytest.approx(-0.525, abs=0.03)
    assert both[0].written(both[0].tracks[0].mood) == "negative"


@pytest.mark.parametrize("cell", ["raters", "raters/*.csv", "raters/a.csv; raters/b.csv"])
def test_raters_in_a_file_each_are_averaged_and_their_agreement_is_told(tmp_path, video, cell):
    (tmp_path / "raters").mkdir()
    (tmp_path / "raters/a.csv").write_text(FORMS["seconds"])
    (tmp_path / "raters/b.csv").write_text("time,rating\n0,-0.2\n3,0.4\n")
    (tmp_path / "raters/mean.csv").write_text("time,rating\n0,1\n3,1\n")
    for corpus in both_studies(listed(tmp_path, video, "", cell)):
        seconds = np.arange(len(corpus.tracks[0].valence)) / 25
        a, b = 0.4 * seconds - 0.6, 0.2 * seconds - 0.2
        np.testing.assert_allclose(corpus.tracks[0].valence, (a + b) / 2, atol=1e-6)
        agreement = scores.ccc(scores.moments(np.r_[a, b], np.r_[b, a]))
        assert f"agree at a CCC of {agreement:.2f}" in corpus.caveats[0]
        assert "by the mean of 'a.csv, b.csv'" in reported(corpus, Severity.NOTE)[0]


def test_a_pattern_that_also_takes_another_videos_raters_is_refused(tmp_path, video):
    for name in ("s1", "s10"):
        (tmp_path / f"{name}.mkv").write_bytes(video.read_bytes())
        (tmp_path / f"{name}_a.csv").write_text(FORMS["seconds"])
    (tmp_path / "list.csv").write_text(
        "video,subject,valence\ns1.mkv,a,s1*.csv\ns10.mkv,b,s10*.csv"
    )
    for corpus in both_studies(tmp_path / "list.csv"):
        assert "takes 's10_a.csv' for a rater" in reported(corpus)[0]


@pytest.mark.parametrize("text", ["time,valence\n0,-1\n0.5,-1\n", "frame,valence\n1,-1\n7,-1\n"])
def test_ratings_that_end_early_are_told(tmp_path, video, text):
    for corpus in both_studies(listed(tmp_path, video, text)):
        assert "but lasts 3 s" in reported(corpus, Severity.NOTE)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("valence\n", "fewer than two"), ("valence\n-.5\n\n\n.5\n.5\n.5\n", "has empty lines")],
)
def test_a_stated_rate_needs_a_row_for_each_moment(tmp_path, video, text, message):
    assert (
        message in reported(surveyed(listed(tmp_path, video, text), ratings_per_second=2).corpus)[0]
    )


def test_ratings_follow_the_frames_own_times(tmp_path):
    times = np.r_[np.arange(50) / 50, 1 + np.arange(10) / 5]
    frames = [np.zeros((16, 16, 3), np.uint8)] * 60
    video = write_video(tmp_path / "v.mkv", frames, times=times, sound=np.ones((1, 144000)))
    (track,) = surveyed(listed(tmp_path, video, FORMS["seconds"])).corpus.tracks
    np.testing.assert_allclose(track.valence, 0.4 * times - 0.6, atol=1e-6)
    (track,) = read_recordings(listed(tmp_path, video, "valence\n" + rows(track.valence))).tracks
    np.testing.assert_allclose(track.valence, 0.4 * np.arange(71) / 25 - 0.6, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "line", "data", "expected"),
    [
        ("time,valence\n0,0.1\n3,0.1\n", "`data.scale: [0, 1]`", {"scale": [0, 1]}, -0.8),
        ("time,valence\n0,0.1\n3,0.1\n", "`data.scale: [-1, 1]`", {"scale": [-1, 1]}, 0.1),
        ("valence\n" + "-0.5\n" * 90, "`data.ratings_per_second", {"ratings_per_second": 30}, -0.5),
    ],
)
def test_what_is_unclear_stops_a_study_until_one_line_settles_it(
    tmp_path, video, text, line, data, expected
):
    path = listed(tmp_path, video, text)
    for unclear, settled in zip(both_studies(path), both_studies(path, **data), strict=True):
        assert line in reported(unclear, Severity.UNCLEAR)[0] and settled.problems == []
        assert settled.tracks[0].valence[:74] == pytest.approx(expected)
    assert line in Study.small(tmp_path, data={"corpus": path}).run("-n", ok=False).text


def test_a_stated_scale_holds_for_files_that_state_none(tmp_path, video):
    path = listed(tmp_path, video, "time,valence\n" + rows(HALVES, [-5, -5, 0, 5, 1.5, 5, 5]))
    assert "set `data.scale: [LOW, HIGH]`" in reported(surveyed(path).corpus)[0]
    assert surveyed(path, scale=[-5, 5]).tracks[0].valence[[0, 25, 50]].tolist() == [-1, 0, 0.3]
    path = listed(tmp_path, video, FORMS["CARMA"])
    assert surveyed(path, scale=[-5, 5]).tracks[0].valence[25] == pytest.approx(-0.2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,arousal\n0,0.1\n3,0.1\n", "name the ratings' column 'valence'"),
        ("Magnitude,100\nSecond,X,Y,B\n1,2,3,0\n2,2,3,0\n", "name the ratings' column"),
        ("time,valence\n0,-0.1\n75,0.1\n", "times up to 75 for a recording of 3 s"),
        ("seconds,valence\n0,-0.1\n3000,0.1\n", "times up to 3000"),
        ("time,val,aro\n0,-0.1,1\n3,0.1,1\n", "name the ratings' column 'valence'"),
        ("time,rating,rating2\n0,-0.1,1\n3,0.1,1\n", "may be the first rater's"),
        ("time,valence\n1,-0.1\n1,0.1\n", "line 3: time is missing, repeated"),
        ("0.00;0.5\n0.04;0.5\n0.08;0.4\n", "no header with a column 'valence'"),
    ],
)
def test_ambiguous_files_are_refused_by_both_studies(tmp_path, video, text, message):
    for corpus in both_studies(listed(tmp_path, video, text)):
        assert message in reported(corpus)[0]


def test_init_takes_timed_ratings_for_either_study(tmp_path, video):
    path = listed(tmp_path, video, FORMS["CARMA"])
    assert (
        mood("inspect", path, "--csv", "--quick").stdout.splitlines()[1].startswith("v,a,train,75,")
    )
    mood("init", tmp_path / "study", "--corpus", path)
    assert load(tmp_path / "study").valence.corpus == path
