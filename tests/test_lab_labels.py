"""A lab's own labels in a manifest: classes, numbers, subjects, splits and workbooks."""

from datetime import date

import numpy as np
import openpyxl
import pytest

from mood_pkg.config.load import load
from mood_pkg.config.settings import Clips
from mood_pkg.errors import Problem, Severity, UserError, folded
from tests.helpers import Study, mood, reported, surveyed, write_crops


def listed(folder, frames=4, **columns):
    """A manifest with these columns, and a folder of crops for each row."""
    count = max(len(cells or ()) for cells in columns.values())
    columns = {"video": range(count), "subject": [f"s{x}" for x in range(count)]} | columns
    columns = {name: cells for name, cells in columns.items() if cells is not None}
    for row, length in enumerate(np.broadcast_to(frames, count)):
        write_crops(folder / str(row), range(1, length + 1))
    rows = [columns, *zip(*columns.values(), strict=True)]
    (folder / "list.csv").write_text("\n".join(";".join(map(str, row)) for row in rows))
    return folder / "list.csv"


def labels(found):
    tracks = sorted(found.corpus.tracks, key=lambda track: int(track.name))
    return [found.corpus.written(track.mood) for track in tracks]


@pytest.mark.parametrize(
    ("cells", "data", "classes", "expected"),
    [
        (["sad", "Anger", "SAD", "sad"], {}, ("sad", "Anger"), ["sad", "Anger", "sad", "sad"]),
        (["high", "low", "medium"], {}, ("low", "medium", "high"), ["high", "low", "medium"]),
        (["Mild", "None", "NA"], {}, ("None", "Mild"), ["Mild", "None", ""]),
        (["b", "None"], {"classes": ["None", "B", "c"]}, ("None", "B", "c"), ["B", "None"]),
        (["a", "?", "-", "#DIV/0!", "b"], {}, ("a", "b"), ["a", "", "", "", "b"]),
        (["+", "-"], {}, ("+", "-"), ["+", "-"]),
        (["1", "0", "1,0"], {}, ("0", "1"), ["1", "0", "1"]),
        (["3", "1.0", "2"], {"classes": [1, 2, 3]}, ("1", "2", "3"), ["3", "1", "2"]),
        (["12", "3,5", "", "\u22122", "none"], {}, (), [12, 3.5, "", -2, ""]),
        (
            [4, 5, 9.5, 10],
            {"cuts": [5, 10]},
            ("below 5", "5 to below 10", "10 or more"),
            ["below 5", "5 to below 10", "5 to below 10", "10 or more"],
        ),
        ([9, 10], {"cuts": 10, "classes": ["well", "ill"]}, ("well", "ill"), ["well", "ill"]),
    ],
)
def test_a_column_is_read_as_classes_or_as_a_number(tmp_path, cells, data, classes, expected):
    found = surveyed(listed(tmp_path, Answer=cells), label="answer", **data)
    assert (found.corpus.classes, labels(found), reported(found.corpus)) == (classes, expected, [])


@pytest.mark.parametrize(
    ("column", "cells", "classes"),
    [
        ("mood", ["positive", "-1", "Negative"], ("negative", "positive")),
        (
            "mood",
            ["very positive", "positive", "neutral", "negative", "very negative"],
            ("very negative", "negative", "neutral", "positive", "very positive"),
        ),
        ("mood", ["high", "low"], ("low", "high")),
        ("mood", [1, 2, 3, 4, 5], ()),
        ("valence", ["high", "low"], ("low", "high")),
        ("valence", ["NA", "NA", "NA", 1, 2, 4], ()),
        ("valence", [0.5, -0.25, 0.1], ()),
    ],
)
def test_the_default_columns_hold_other_labels_too(tmp_path, column, cells, classes):
    corpus = surveyed(listed(tmp_path, **{column: cells})).corpus
    assert (corpus.classes, reported(corpus)) == (classes, [])


@pytest.mark.parametrize(
    ("column", "cells", "data", "message"),
    [
        (
            "x",
            ["happy"] * 3 + ["sad"] * 3 + ["hapy"],
            {},
            "line 8: x is 'hapy', which may be a slip",
        ),
        ("mood", ["positive", "negative"] * 3 + ["postive"], {}, "line 8: mood is 'postive'"),
        ("mood", [1, 0, -1] * 4 + [11], {}, "line 14: mood is '11'"),
        ("x", [3, 12, 7, "high"], {}, "line 5: x is 'high' among numbers"),
        ("x", [3, 12, 7, -99], {}, "line 5: x is -99, which looks like a code"),
        ("x", [3, 12, 7, 888], {}, "line 5: x is 888, which looks like a code"),
        ("x", [0, 20, 7, -9], {}, "line 5: x is -9, which looks like a code"),
        ("x", [0, 1, 1, 9], {}, "line 5: x is 9, which looks like a code"),
        ("x", [950, 700, "1,200"], {}, "line 4: x is '1,200'. Write thousands"),
        ("x", [3, 12, 28], {"scale": [0, 27]}, "line 4: x is 28, which is outside data.scale"),
        ("x", ["a", "b", "c"], {"classes": ["a", "b"]}, "line 4: x is 'c'. Write one of a, b"),
    ],
)
def test_a_slip_never_becomes_a_label(tmp_path, column, cells, data, message):
    (found,) = reported(surveyed(listed(tmp_path, **{column: cells}), label=column, **data).corpus)
    assert message in found


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"cuts": [5, 5]}, "data.cuts must rise"),
        ({"scale": [1, 0]}, "data.scale must rise"),
        ({"cuts": [5], "classes": ["a", "b", "c"]}, "must name the 2 classes"),
        ({"classes": ["a", "A"]}, "names a class twice"),
        ({"split_by_time": "day", "folds": 3}, "beside data.folds"),
    ],
)
def test_settings_that_contradict_each_other(data, message):
    with pytest.raises(UserError, match=message):
        load(None, {"data": data})


def test_without_subjects_a_study_stops_until_one_line_settles_it(tmp_path):
    path = listed(tmp_path, 20, subject=None, pid=[x // 2 for x in range(12)], mood=[1, -1] * 6)
    assert "warning: unclear" in (warning := mood("inspect", path, "-t", "20").stderr)
    assert "It has pid. Set `data.subject: COLUMN`, or `data.subject: video`" in warning
    assert "data.subject" in mood("init", tmp_path / "a", "--corpus", path, ok=False).stderr
    study = Study.small(tmp_path / "study", data={"corpus": path})
    with pytest.raises(UserError, match="both trained and tested on"):
        study.plan()
    for column, people in (("PID", 6), ("video", 12)):
        assert study.set(data={"subject": column}).plan().jobs
        assert len({x.subject for x in surveyed(path, subject=column).tracks}) == people
    with pytest.raises(UserError, match="no column 'person'"):
        surveyed(path, subject="person")


def test_a_manifests_validation_subjects_are_kept(tmp_path):
    given = ["train"] * 6 + ["Dev", "validation", "test"]
    found = surveyed(listed(tmp_path, mood=[1, 0, -1] * 3, split=given))
    assert [x.split for x in found.tracks] == ["train"] * 6 + ["validation"] * 2 + ["test"]
    path = listed(tmp_path, mood=[1, 0], subject=["a", "a"], split=["dev", "test"])
    assert "in both validation and test" in reported(surveyed(path).corpus)[0]


@pytest.mark.parametrize("form", [str, "2025-01-{:02}".format, "2025/03/{:02} 09:00".format])
def test_by_time_each_persons_last_recordings_test(tmp_path, form):
    days = [10, 2, 30, 9, 4, 7, 7, 1, 5, 3]
    people = ["a"] * 5 + ["b"] * 3 + ["c"] * 2
    path = listed(tmp_path, mood=[1, 0] * 5, subject=people, day=list(map(form, days)))
    found = surveyed(path, split_by_time="day")
    assert (
        "".join(x.split[1] for x in found.tracks) == "arerreerer"
    )  # v(a)lidation, t(r)ain, t(e)st
    assert "Subject-dependent" in found.corpus.caveats[-1]


def test_a_date_that_could_be_two_is_refused(tmp_path):
    path = listed(tmp_path, mood=[1, 0], day=["01/02/2024", "2024-02-03"])
    assert "dates with the year first" in reported(surveyed(path, split_by_time="day").corpus)[0]
    for days in (["28.03", "02.04"], ["28032025", "2042025"]):
        with pytest.raises(UserError, match="dates with the day first"):
            surveyed(listed(tmp_path, mood=[1, 0], day=days), split_by_time="day")


def test_a_workbook_reads_as_its_table(tmp_path):
    listed(tmp_path, mood=[1, 0, 1])
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Visits")
    for row in (
        ["Spring study"],
        [],
        ["Video", "Subject", "PHQ-9", "Day", "Note"],
        [0, "007", 12, date(2025, 3, 14), "two\nlines"],
        [1, 7, 3.5, date(2025, 3, 15)],
        [2, "b", 20.0, date(2025, 3, 16), "=1+1"],
        ["gone.mp4", "c", 1],
    ):
        sheet.append(row)
    book.save(tmp_path / "list.XLSX")
    found = surveyed(tmp_path / "list.XLSX", label="PHQ-9")
    assert labels(found) == [12, 3.5, 20] and [x.subject for x in found.tracks] == ["007", "7", "b"]
    assert found.tracks[0].columns == {"day": "2025-03-14", "note": "two lines"}
    assert "line 7: video 'gone.mp4' is not there" in reported(found.corpus)[0]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "two.xlsx")
    (tmp_path / "text.xlsx").write_text("video,mood")
    for name, message in (("two", "'Visits' and 'Visits Copy'"), ("text", "is no .xlsx workbook")):
        with pytest.raises(UserError, match=message):
            surveyed(tmp_path / f"{name}.xlsx")


def test_crema_d_gives_its_six_emotions_without_its_bad_files(media, tmp_path):
    (folder := tmp_path / "VideoFlash").mkdir()
    for clip in sorted(media.glob("crema-d/VideoFlash/*")):
        (folder / clip.name).symlink_to(clip)
    for name in ("1064_IEO_DIS_MD", "1064_TIE_SAD_XX", "1076_MTI_NEU_XX", "1076_MTI_SAD_XX"):
        (folder / f"{name}.flv").symlink_to(clip)
    corpus = surveyed(tmp_path, label="emotion").corpus
    assert corpus.classes == ("anger", "disgust", "fear", "happy", "neutral", "sad")
    assert all(corpus.written(x.mood)[:3].upper() == x.name[9:12] for x in corpus.tracks)
    assert len(corpus.tracks) == 6 and len(reported(corpus, Severity.LEFT_OUT)) == 4
    assert not any("read as positive" in caveat for caveat in corpus.caveats)


def test_inspect_counts_what_a_study_would_use_and_names_a_length_that_works(tmp_path):
    path = listed(tmp_path, [30] + [12] * 11, mood=[1, 0, -1] * 4, site=["x"] * 12)
    done = mood("inspect", path, "-t", "20")
    assert "1 of 12 tracks are usable" in done.stdout and "not used: site." in done.stdout
    assert "longer than 11 of 12 tracks, which are lost. Set `clips.t: 12`" in done.stderr
    assert done.stderr.count("is too short") == 1 and "Likewise for 10 more" in done.stderr
    assert surveyed(path).counts(Clips(5, 12, 3)).all()


def test_a_length_that_unbalances_the_classes_is_told(tmp_path):
    found = surveyed(listed(tmp_path, [30, 10, 10] * 3, mood=[1, 0, -1] * 3))
    (note,) = (x.what for x in found.problems([Clips(2, 10, 1)]) if x.severity is Severity.NOTE)
    assert "negative 3 and 3; neutral 3 and 3; positive 3 and 63" in note
    assert not found.problems([Clips(2, 10, 1, whole=True)])


def test_one_mistake_in_many_rows_is_one_message():
    rows = [
        Problem(Severity.WRONG, f"a.csv, line {x}", f"video 'v/{x}.mp4' isn't there.")
        for x in range(200)
    ]
    assert folded([*rows, Problem(Severity.WRONG, "b", "is another.")]) == [
        f"{rows[0]} Likewise for 199 more: line 1, line 2, line 3, …",
        "error: b: is another.",
    ]
    (line,) = folded(Problem(Severity.NOTE, "a.csv", f"class {x!r} is rare.") for x in "abcd")
    assert line.endswith("class 'a' is rare. Likewise for 3 more: 'b', 'c', 'd'")
