"""Drawing a split, and keeping it in its file."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mood_pkg.corpora.tracks import Track
from mood_pkg.errors import UserError
from mood_pkg.labels.split_file import split_tracks
from mood_pkg.labels.splits import Draw, draw_sides

ONE_TEST, FOLDS = Draw(0, 0.2, test_share=0.2), Draw(0, 0.2, folds=5)


def track(subject, mood=0, recording=None, name=None):
    return Track(name or subject, Path(), "", subject, recording or subject, mood=mood)


def people(count):
    return [track(f"t{at}", [1, 1, 1, 2, 0][at % 5]) for at in range(count)]


def sides(tracks, draw, path=None):
    """Each track's side in every fold, as a real run would keep them."""
    split = split_tracks(tracks, draw, path)
    split.save()
    return {
        x.name: [fold[at].split for fold in split.folds.values()] for at, x in enumerate(tracks)
    }


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.integers(0, 30), st.integers(0, 4)),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from([ONE_TEST, FOLDS]),
)
def test_no_person_or_recording_is_on_two_sides(rows, draw):
    tracks = [
        track("sS"[at % 2] + str(subject), mood, f"r{recording}", f"t{at}")
        for at, (subject, recording, mood) in enumerate(rows)
    ]
    folds = split_tracks(tracks, draw, None).folds.values()
    for fold in folds:
        for key in (lambda x: x.subject.lower(), lambda x: x.recording):
            assert len({(key(x), x.split) for x in fold}) == len(set(map(key, fold)))
    if draw.folds:
        tested = [x.name for fold in folds for x in fold if x.split == "test"]
        assert sorted(tested) == sorted(x.name for x in tracks)


def test_splits_are_a_stratified_fifth_whatever_the_order():
    tracks = people(125)
    found = sides(tracks, ONE_TEST)
    expected = {"test": [5, 15, 5], "validation": [4, 12, 4], "train": [16, 48, 16]}
    for split, counts in expected.items():
        assert np.bincount([x.mood for x in tracks if found[x.name] == [split]]).tolist() == counts
    assert sides(tracks[::-1], ONE_TEST) == found != sides(tracks, Draw(1, 0.2, test_share=0.2))


@given(
    st.lists(st.integers(0, 2), min_size=2, max_size=40),
    st.randoms(),
    st.sampled_from([ONE_TEST, FOLDS]),
)
def test_nobody_moves_when_people_come_go_or_change_mood(moods, rng, draw):
    tracks = [track(f"t{at}", mood) for at, mood in enumerate(moods)]
    earlier = draw_sides(rng.sample(tracks, len(tracks) // 2), draw, {})
    later = [track(x.subject, rng.randrange(3)) for x in tracks if rng.random() < 0.8]
    found = draw_sides(later, draw, earlier)
    assert found.keys() == {x.subject for x in later}
    assert all(found[name] == earlier[name] for name in found.keys() & earlier.keys())


@pytest.mark.parametrize("draw", [ONE_TEST, FOLDS])
def test_a_corpus_that_grows_one_by_one_keeps_its_shares(tmp_path, draw):
    for count in range(5, 92):
        found = sides(people(count), draw, tmp_path / "split.csv")
    for fold in zip(*found.values(), strict=True):
        sizes = Counter(fold)
        assert 17 <= sizes["test"] <= 20 and 13 <= sizes["validation"] <= 16


def test_someone_who_returns_has_the_same_side(tmp_path):
    path, tracks = tmp_path / "split.csv", people(20)
    first = sides(tracks, ONE_TEST, path)
    sides([x for x in people(30) if first.get(x.name) != ["test"]], ONE_TEST, path)
    assert sides(people(30), ONE_TEST, path).items() >= first.items()


@pytest.mark.parametrize(
    "text",
    [
        "subject,split\nt0,test\nt1,validation\nt2,train\n",
        "\ufeffOurs\r\n\r\nSplit;Subject;Note\r\nTest;T0;x\r\n;;\r\nVALIDATION;t1;\r\ntrain;t2;",
    ],
)
def test_a_shared_file_decides_however_it_is_saved(tmp_path, text):
    (path := tmp_path / "split.csv").write_bytes(text.encode())
    expected = {"t0": ["test"], "t1": ["validation"], "t2": ["train"]}
    assert sides(people(3), ONE_TEST, path) == expected
    assert path.read_bytes() == text.encode()
    assert sides(people(9), ONE_TEST, path).items() >= expected.items()
    assert sides(people(3), ONE_TEST, path) == expected


@pytest.mark.parametrize(
    ("text", "draw", "message"),
    [
        ("subject,split\n07,dev", ONE_TEST, "line 2: a side is 'dev'"),
        ("subject,split\n07,test\n07,train", ONE_TEST, "line 3: subject '07' is listed twice"),
        ("subject,split\n,test", ONE_TEST, "line 2: the subject is empty"),
        ("subject,split\n7,test", ONE_TEST, "Restore the leading zeros"),
        ("subject,split\na,test\nb,train", ONE_TEST, "a and b on different sides"),
        ("subject,side\na,test", ONE_TEST, "add the column 'split'"),
        ("subject,fold0,fold1\na,test,test", Draw(0, 0.2, 2), "tested in exactly one fold"),
    ],
)
def test_a_file_that_could_mislead_is_refused(tmp_path, text, draw, message):
    (path := tmp_path / "split.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        sides([track("07"), track("a", recording="r"), track("b", recording="r")], draw, path)
    assert path.read_text() == text


def test_names_stay_text_in_the_file(tmp_path):
    tracks = [track(name) for name in ("=1+1", "007", "a,b", "# c", "-5", "é")]
    first = sides(tracks, ONE_TEST, path := tmp_path / "split.csv")
    assert "'=1+1," in path.read_text()
    assert split_tracks(tracks, ONE_TEST, path).unsaved is None
    assert sides(tracks, ONE_TEST, path) == first
