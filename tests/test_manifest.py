"""Manifests and rating files, as people and spreadsheets save them."""

import csv
import io
import sys
import unicodedata

import numpy as np
import pytest

from mood_pkg.config.settings import Clips, Reading
from mood_pkg.corpora import columns, manifest
from mood_pkg.corpora.ratings import read_ratings
from mood_pkg.errors import Severity, UserError
from tests.helpers import Study, mood, reported, run, surveyed, write_crops

NAMES = ["007", 'Zoë\'s "take"; $(rm x), 2', "a b"]
ROWS = [
    ["video", "mood", "subject", "split"],
    *zip(NAMES, ["1", "neutral", "-1"], ["01", "1", "NA"], ["train", "train", "test"], strict=True),
]


def table(rows=ROWS, **dialect):
    csv.writer(out := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return out.getvalue()


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        write_crops(tmp_path / name, range(1, 9))
    return tmp_path


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(delimiter=";"),
        table(delimiter="\t").encode("utf-16"),
        table(delimiter="|"),
        "\ufeff" + table(lineterminator="\r\n", quoting=csv.QUOTE_ALL),
        table(lineterminator="\r"),
        "sep=;\n" + table(delimiter=";"),
        "Video\nMy video list, spring\n,,,\n" + table(lineterminator="\n\n,,,\n"),
        table([[f" {cell} " for cell in row] for row in ROWS]),
        table([["notes", *row[::-1], ""] for row in ROWS]),
        table(
            [
                [row[0].upper(), row[1].title(), row[2] if at else "Subject", row[3].upper()]
                for at, row in enumerate(ROWS)
            ]
        ),
        table(delimiter=";").replace("007;1;", ".\\007;+1,0;").replace("-1", "\u22121"),
        unicodedata.normalize("NFD", table()),
        table(ROWS[:3]) + "\ufeff" + table([ROWS[0], ROWS[3]]),
        table([[*row, "two\nlines" if at else "note"] for at, row in enumerate(ROWS)]),
    ],
)
def test_a_manifest_reads_alike_however_it_is_saved(folder, content):
    corpus = surveyed(written(folder / "list.csv", content)).corpus
    assert not corpus.problems
    found = [(x.name, x.mood, x.subject, x.split, x.frames) for x in corpus.tracks]
    assert found == [
        (NAMES[0], 2, "01", "train", 8),
        (NAMES[1], 1, "1", "train", 8),
        (NAMES[2], 0, "NA", "test", 8),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "valence,arousal\n0.25,0.1\n-1,0\n-5,-5\n0.3,1\n",
        "\ufeffArousal;Valence \r\n0,1;0,25\r\n0;-1\r\n;\r\n0;NaN\r\n1;0,3\r\n\r\n",
        "Valence ratings of P1\n\nvalence\n0,25\n-1\n1.7\n3e-1",
        'valence,note\n"0,25",a\n\u22121,\n,lost\n .3 ,"b, c"\n',
        "0.25\n-1\n-5\n0.3\n",
        "0,25\n-1\n-5\n0,3\n",
        "frame\tvalence\n4\t0.3\n1\t0.25\n2\t-1\n",
        "valence arousal\n0.25 0.1\n-1 0\n-5 -5\n0.3  1\n",
    ],
)
def test_ratings_read_alike_however_they_are_saved(tmp_path, content):
    (found,) = read_ratings(written(tmp_path / "r.txt", content)).values
    np.testing.assert_array_equal(found, [0.25, -1, np.nan, 0.3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("valence,arousal\n0.1,0\n0,25,0,1\n", "line 3: has 4 cells under 2 column names"),
        ("valence\n0.1\nhigh\n", "line 3: valence must be a number, not 'high'"),
        ("valence,arousal\n,(a.u.)\n0.1,0\n", "line 2: valence must be a number"),
        ("0.1,0.2\n0.1,0.2\n", "no header with a column 'valence'"),
        ("0,1\n1,0\n", "no header with a column 'valence'"),
        ("arousal\n0.1\n", "no header with a column 'valence'"),
        ("valence,Valence\n0.1,0.2\n", "two columns are named 'valence'"),
        ("valence\n" + "-5\n-3\n0\n2\n5\n", "another scale"),
        ("frame,valence\n1,0\n1,0.5\n", "line 3: frame is missing, repeated"),
        ("valence\n0.1\né\n".encode("cp1252"), "line 3: is not UTF-8"),
    ],
)
def test_ambiguous_ratings_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_ratings(written(tmp_path / "r.txt", content))


def test_inspect_reports_every_problem_at_once(folder):
    rows = [
        "video,mood,subject,split,track",
        "007,happy,a,train,x",
        "gone.mp4,1,b,train,y",
        "a b,1,A,test,x2",
    ]
    rows += ["007,,c,held out,x2", "a b,0,,test,z"]
    done = mood("inspect", written(folder / "list.csv", "\n".join(rows)), ok=False)
    for expected in (
        "line 2: mood is 'happy'. Write positive",
        "line 3: video 'gone.mp4' is not there",
        "subject 'A' is in both train and test",
        "line 5: split is 'held out'",
        "line 5: has no mood",
        "line 5: lists the same video as",
        "line 5: duplicate track name 'x2'",
        "line 6: subject is empty",
    ):
        assert expected in done.stderr
    assert mood("inspect", folder / "list.csv", "--csv", ok=False).stdout == ""
    study = Study.small(folder / "study", data={"corpus": folder / "list.csv"})
    assert "line 2: mood is 'happy'" in study.run("-n", ok=False).text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("video,mood,Start time\n007,1,3", "column 'start time' would be ignored"),
        ("video,mood,start,stop\n007,1,3,4", "segments need a column 'end' too"),
        ("video,mood,clip_start,clip_end\n007,1,3,4", "column 'clip_start' would be ignored"),
        ("video,mood,from,to\n007,1,0:03,0:04", "column 'from' would be ignored"),
        ("video,mood,set\n007,1,train", "column 'set' would be ignored"),
        ('video,mood,note\n007,1,"tall\na b,1,5 ft 11"\n', "line 2: a quote opens here"),
        ("video,label\n007,1", "add a column 'mood' or 'valence'"),
        ("file,mood\n007,1", "no header with a column 'video'"),
        ('video,mood,note\n007,1,"open\na b,1,x\n', "line 2: a quote opens here and is not closed"),
    ],
)
def test_a_manifest_that_could_mislead_is_refused(folder, content, message):
    assert message in mood("inspect", written(folder / "list.csv", content), ok=False).stderr


def test_too_few_data_warn_for_a_corpus_and_stop_a_study(folder):
    path = written(folder / "list.csv", table())
    done = mood("inspect", path, "--csv")
    assert "warning: too few data" in done.stderr
    assert done.stdout.splitlines()[1] == "007,01,train,8,positive,0"
    study = Study.small(folder / "study", data={"corpus": path})
    for text in (mood("inspect", study.folder, ok=False).stderr, study.run(ok=False).text):
        assert "n3-t20-s4 gives no clips; the longest track has 8 frames" in text
    written(path, table().replace("test", "train"))
    assert "the test split is empty" in study.run("-n", ok=False).text


def test_stems_that_collide_give_way_to_paths(folder):
    for name in ("x/take", "y/take"):
        write_crops(folder / name, range(8), "frame_{}.png")
    found = surveyed(written(folder / "list.csv", "video,mood\nx/take,1\ny/take,0\n007,0"))
    assert [(x.name, x.frames) for x in found.tracks] == [("007", 8), ("x/take", 8), ("y/take", 8)]
    assert "each video counts as one person" in found.corpus.caveats[0]


def test_ratings_must_fit_the_frames(folder):
    path = written(folder / "list.csv", "video,valence\n007,r.txt")
    written(folder / "r.txt", "valence\n0.5\n0.5\n")
    assert "has 2 ratings for 8 frames" in reported(surveyed(path).corpus)[0]
    written(folder / "r.txt", "valence\n" + "-0.5\n" * 11)
    assert "has 11 ratings for 8" in reported(surveyed(path).corpus, Severity.UNCLEAR)[-1]
    written(folder / "r.txt", "valence\n" + "0.5\n" * 3 + "\n" + "0.5\n" * 4)
    assert "only if their empty lines are frames" in reported(surveyed(path).corpus)[0]
    written(folder / "r.txt", "valence,arousal\n,\n,\n" + "0.5,0\n" * 6)
    assert "only if their empty lines are frames" in reported(surveyed(path).corpus)[0]
    written(folder / "r.txt", "time,valence\n0,0.5\n0.3,0.5\n")
    assert "crops have no clock" in reported(surveyed(path).corpus)[0]
    written(folder / "r.txt", "valence\n" + "0.5\n" * 9)
    found = surveyed(path, subject="video", scale=[-1, 1])
    assert (found.tracks[0].frames, found.counts(Clips(2, 4, 1))[0], found.corpus.problems) == (
        9,
        5,
        [],
    )


def test_differing_rates_are_told_and_can_be_resampled(folder):
    path = written(folder / "list.csv", "video,mood,fps\n007,1,10\na b,0,20")
    assert "100 frames last 5 to 10 s" in surveyed(path).corpus.caveats[1]
    assert surveyed(path, fps=10).counts(Clips(2, 4, 1)).tolist() == [5, 1]
    written(path, "video,mood\n007,1")
    assert "Add an `fps` column" in reported(surveyed(path, fps=10).corpus)[0]


def test_limits(folder, monkeypatch):
    with (folder / "huge.txt").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(UserError, match="over the limit of 256 MB"):
        read_ratings(folder / "huge.txt")
    write_crops(folder / "007", [1_700_000_000])
    assert (
        "numbered beyond 10,000,000"
        in reported(surveyed(written(folder / "list.csv", table())).corpus)[0]
    )
    monkeypatch.setattr(columns, "MAX_TRACKS", 2)
    with pytest.raises(UserError, match="over the limit of 2 rows"):
        manifest.read(folder / "list.csv", Reading())


def test_an_unreadable_video_is_left_out(folder):
    written(folder / "broken.mp4", "not a video")
    found = surveyed(written(folder / "list.csv", "video,mood\nbroken.mp4,1\n007,0"))
    assert [x.name for x in found.tracks] == ["007"]
    assert "broken.mp4: is not a readable recording" in reported(found.corpus, Severity.LEFT_OUT)[0]


def test_help_inspect_and_planning_do_not_import_torch(corpora, tmp_path):
    study = Study.small(tmp_path, corpora)
    for arguments in (["--help"], ["inspect"], ["run", "-n"]):
        imports = mood(*arguments, cwd=study.folder, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "mood_pkg" in imports
        assert "| torch" not in imports.replace("  ", "").replace("|torch", "| torch")


def test_the_training_code_imports_without_the_workflows_libraries():
    block = (
        "import sys; sys.modules.update(dict.fromkeys(['snakemake', 'pydantic', 'av', 'cv2', "
        "'webencodings', 'typer', 'psutil', 'rich']))"
    )
    assert (
        run(
            sys.executable,
            "-c",
            f"{block}; import benchmarks.train, benchmarks.__main__; print('ok')",
        ).stdout
        == "ok\n"
    )
