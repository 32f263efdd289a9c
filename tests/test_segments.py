"""Many labelled segments of one video."""

import av
import numpy as np
import pandas as pd
import pytest

from mood_pkg.corpora.elan import read_elan
from mood_pkg.errors import UserError
from mood_pkg.media import video as decoding
from mood_pkg.store import hdf5
from mood_pkg.store.shards import open_shards
from mood_pkg.text import seconds
from tests.encoders import face_folder, voice_folder
from tests.helpers import Study, pictures, reported, surveyed, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Ten seconds at 10 fps."""
    frames = [np.zeros((16, 16, 3), np.uint8)] * 100
    return write_video(tmp_path_factory.mktemp("video") / "talk.mkv", frames, rate=10)


def listed(folder, video, header, *rows):
    lines = [f"video;subject;{header}", *(f"{video};ana;{row}" for row in rows)]
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


@pytest.mark.parametrize(
    ("cell", "value"),
    [("7", 7), ("2,5", 2.5), (".5", 0.5), ("1:30", 90), ("1:02:03.25", 3723.25), ("75:00", 4500)],
)
def test_times(cell, value):
    assert seconds(cell) == value


def test_each_segment_is_a_track_of_its_own_frames(tmp_path, video):
    rows = ";2;1", "0:00:02;4,5;0", "0:07;;-1"
    found = surveyed(listed(tmp_path, video, "start;end;mood", *rows))
    assert not found.corpus.problems
    assert [(x.name, x.frames, x.mood, x.recording) for x in found.tracks] == [
        ("talk@0-2", 20, 2, "talk"),
        ("talk@2-4.5", 25, 1, "talk"),
        ("talk@7-end", 30, 0, "talk"),
    ]


def test_a_segments_mood_comes_from_its_own_ratings(tmp_path, video):
    (tmp_path / "r.csv").write_text("time,valence\n0,-1\n4.9,-1\n5,1\n9.9,1\n")
    found = surveyed(listed(tmp_path, video, "start;end;valence", "0;5;r.csv", "5;8;r.csv"))
    assert [(x.mood, x.valence.tolist()) for x in found.tracks] == [(0, [-1] * 50), (2, [1] * 30)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["0;2000;1;train"], "runs from 0 to 2000 s, and its video lasts 10.0 s"),
        (["3;3;1;train"], "not after its start"),
        (["1:75;2:00;1;train"], "'1:75' is no time"),
        (["-1;2;1;train"], "'-1' is no time"),
        (["0;2;1;train", "0;2,0;0;train"], "lists the same segment"),
        (["0;2;1;train", "2;4;0;test"], "in both train and test"),
    ],
)
def test_segments_that_cannot_be_right(tmp_path, video, rows, message):
    corpus = surveyed(listed(tmp_path, video, "start;end;mood;split", *rows)).corpus
    assert message in reported(corpus)[0]


def test_two_peoples_segments_of_one_video_stay_on_one_side(tmp_path, video):
    rows = ["video,subject,start,end,mood"]
    for number in range(6):
        (tmp_path / f"{number}.mkv").write_bytes(video.read_bytes())
        rows += [f"{number}.mkv,a{number},0,5,1", f"{number}.mkv,b{number},5,10,0"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    for tracks in surveyed(tmp_path / "list.csv", folds=3).folds.values():
        assert (
            len({(x.recording, x.split) for x in tracks}) == 6 == 2 * len({x.split for x in tracks})
        )


ELAN = [
    # The default: no header, and each time in two forms.
    "Affect\t\t00:00:01.000\t1.0\t00:00:02.500\t2.5\t00:00:01.500\t1.5\t7\n"
    "Words\t01\t00:00:01.000\t1.0\t00:00:02.000\t2.0\t00:00:01.000\t1.0\thello\n"
    "Affect\t\t00:00:04.000\t4.0\t00:00:06.000\t6.0\t00:00:02.000\t2.0\t2.5\n",
    '"#file:///C:/talk.mkv -- offset: 0"\n\n'
    "Affect\t1.0\t2.5\t7\ttalk.eaf\nAffect\t4.0\t6.0\t2.5\ttalk.eaf\n",
    # With milliseconds, an empty annotation, and the vocabulary's descriptions.
    "Affect\t\t00:00:01.000\t1000\t00:00:02.500\t2500\t00:00:01.500\t1500\t7\thigh\n"
    "Affect\t\t00:00:03.000\t3000\t00:00:04.000\t4000\t00:00:01.000\t1000\n"
    "Affect\t\t00:00:04.000\t4000\t00:00:06.000\t6000\t00:00:02.000\t2000\t2.5\tlow\n",
    # A column for each tier.
    "Begin Time - ss.msec\tEnd Time - ss.msec\tDuration - ss.msec\tWords\tAffect\n"
    "1.0\t2.5\t1.5\t\t7\n1.0\t2.0\t1.0\thello\t\n4.0\t6.0\t2.0\t\t2.5\n",
]


@pytest.mark.parametrize("text", ELAN)
def test_elans_exports(tmp_path, video, text):
    (tmp_path / "talk.txt").write_text(text)
    found = surveyed(listed(tmp_path, video, "segments", "talk.txt"), label="affect")
    tracks = [(x.segment, found.corpus.written(x.mood), x.subject) for x in found.tracks]
    assert tracks == [((1, 2.5), "7", "ana"), ((4, 6), "2.5", "ana")]


def test_every_export_must_hold_the_same_tier(tmp_path, video):
    (tmp_path / "a.txt").write_text("Affect\t1.0\t2.5\tsad\n")
    (tmp_path / "b.txt").write_text("Words\t3.0\t4.5\thello\n")
    with pytest.raises(UserError, match=r"has the tier 'Words', and .* has 'Affect'"):
        surveyed(listed(tmp_path, video, "segments", "a.txt", "b.txt"))


def test_a_whole_video_and_its_segment_share_a_side(tmp_path, video):
    rows = f"video,subject,start,end,mood,split\n{video},a,,,1,test\n{video},b,2,4,0,train"
    (tmp_path / "list.csv").write_text(rows)
    assert "is in another split" in reported(surveyed(tmp_path / "list.csv").corpus)[0]


def test_an_elan_export_that_is_ambiguous_is_refused(tmp_path):
    for text, message in (
        (ELAN[0], "no tier 'mood', but 'Affect', 'Words'"),
        ("A\t1.0\t2.5\tsad\ta.eaf\nA\t1.0\t2.5\tsad\tb.eaf\n", "of several files"),
        ("Affect\t1\t1000\t2500\tsad\n", "line 1: has no begin and end time"),
    ):
        (tmp_path / "talk.txt").write_text(text)
        with pytest.raises(UserError, match=message):
            read_elan(tmp_path / "talk.txt", "mood")


@pytest.mark.slow
def test_segments_equal_files_of_their_own_and_are_decoded_together(media, tmp_path, monkeypatch):
    """Two people speak in turn. The second is seen for less long, and is her segments' subject."""
    first, second = (pictures(path) for path in sorted(media.glob("grid/*"))[1:3])
    sound = np.random.default_rng(0).normal(0, 2000, (1, 16_000 * 5))
    frames, rows = first + second[:50], ["video,subject,start,end,mood,split"]
    options = {"codec": "ffv1", "sound_rate": 16_000}
    for name, split in {"a": "train", "b": "dev", "c": "test"}.items():
        write_video(tmp_path / f"{name}.mkv", frames, sound=sound, **options)
        spans = "0.4,2,1", "1,3,0", "3.4,5,-1"
        rows += [f"{name}.mkv,{name},{span},{split}" for span in spans]
    write_video(tmp_path / "cut.mkv", frames[85:], sound=sound[:, 54_400:], **options)
    (tmp_path / "list.csv").write_text("\n".join([*rows, "cut.mkv,c,,,-1,test"]))
    network = {"backbone": face_folder(tmp_path / "ViT"), "voice": voice_folder(tmp_path / "W")}
    study = Study.small(
        tmp_path, data={"corpus": "list.csv", "shards": 3}, clips={"whole": True},
        network=network | {"size": 32}, training={"precision": "fp32"},
    )  # fmt: skip
    study.plan()
    opened, real_open = [], av.open
    monkeypatch.setattr(
        decoding.av, "open", lambda x, *y, **z: opened.append(x) or real_open(x, *y, **z)
    )
    study.run_here()
    assert (
        sum(name.endswith("a.mkv") for name in opened) == 3
    )  # to find faces, encode them, and hear
    stored = open_shards(tmp_path.glob("work/shards/*/frames.h5"))
    assert [len(stored[f"c@{x}"].times) for x in ("0.4-2", "1-3", "3.4-5")] == [40, 50, 40]
    segment, cut = stored["c@3.4-5"], stored["cut"]
    assert segment.frames.tolist() == cut.frames.tolist() and len(cut.frames) > 30
    np.testing.assert_allclose(segment.times, cut.times, atol=1e-6)
    assert np.abs(segment.pixels - cut.pixels.astype(int)).mean() < 3
    faces = hdf5.read_tracks(tmp_path.glob("work/features/*/vectors.h5"))
    gaps = [
        np.abs(faces[x].arrays["vectors"] - faces["cut"].arrays["vectors"]).mean()
        for x in ("c@3.4-5", "c@1-3")
    ]
    assert gaps[0] < gaps[1] / 3
    heard = hdf5.read_tracks(tmp_path.glob("work/features/*/bins.h5"))
    np.testing.assert_array_equal(heard["c@3.4-5"].arrays["bins"], heard["cut"].arrays["bins"])
    assert pd.read_csv(study.results / "tables/models.csv").test_clips[0] == 4
