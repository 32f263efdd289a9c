from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mood_pkg.config.load import load
from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import Track
from mood_pkg.labels import splits
from mood_pkg.labels.clips import timeline, true_delta
from mood_pkg.labels.index import clips_of
from mood_pkg.labels.mood import mood_of
from mood_pkg.store.shards import StoredTrack
from mood_pkg.training.delta import needed_rows
from tests.helpers import DEFAULTS

NEGATIVE, NEUTRAL, POSITIVE = range(3)


def track(name="a", subject=None, recording=None, **more):
    return Track(name, Path(), "", subject or name, recording or name, **more)


@pytest.mark.parametrize(
    ("ratings", "mood"),
    [
        ([0.3, 0.3, 0.9], NEUTRAL),
        ([-0.3, -0.3, -1], NEUTRAL),
        ([-1, -1, 0], NEGATIVE),
        ([0.5, -5, 0.5, 1.2, 0.5, 0, 0], POSITIVE),  # dropped frames do not end a run
        ([0.5, 0.5, 0, 0, -0.5, 0], NEUTRAL),  # a tie goes to more frames in all
        ([-0.5, -0.5, 0.5, 0.5], NEGATIVE),  # and then to the earlier run
        ([0, 0.5, 0.5, 0, -0.5, 0], POSITIVE),  # the longest run, not the most frames
        ([-5, np.nan], None),
    ],
)
def test_mood_rule(ratings, mood):
    assert mood_of(np.array(ratings, float)) == mood


@given(st.lists(st.sampled_from([-5, -1, -0.31, -0.3, 0, 0.3, 0.31, 1, 1.5]), max_size=30))
def test_mood_rule_equals_brute_force(ratings):
    bands = [0 if x < -0.3 else 2 if x > 0.3 else 1 for x in ratings if -1 <= x <= 1]
    runs = [
        (len(list(run)), bands.count(band), -at, band)
        for at, (band, run) in enumerate(groupby(bands))
    ]
    assert mood_of(np.array(ratings, float)) == (max(runs)[3] if runs else None)


@st.composite
def cases(draw):
    n, rows = draw(st.integers(2, 6)), draw(st.integers(0, 60))
    clips = Clips(n, draw(st.integers(n, 25)), draw(st.integers(1, 7)))
    lost, unrated = (draw(st.sets(st.integers(0, 62), max_size=8)) for _ in range(2))
    faces = [frame for frame in range(max(0, rows + draw(st.integers(-2, 2)))) if frame not in lost]
    valence = np.array([np.nan if frame in unrated else 0 for frame in range(rows)])
    return clips, track(
        valence=valence, faces=np.array(faces, int), fps=draw(st.sampled_from([7.5, 25, 30]))
    )


@given(cases())
def test_clips_equal_brute_force(case):
    clips, x = case
    expected = []
    for start in range(0, 100, clips.s):
        frames = [start + k * ((clips.t - 1) // (clips.n - 1)) for k in range(clips.n)]
        if start + clips.t <= len(x.valence) and all(
            f in x.faces and x.valence[f] == 0 for f in frames
        ):
            expected.append(frames)
    found = clips_of(x, clips, None)
    assert found.frames.tolist() == expected
    assert found.starts.tolist() == [frames[0] for frames in expected]


@given(cases(), st.sampled_from([None, 10, 25, 60]))
def test_every_clips_ends_are_embedded(case, fps):
    clips, x = case
    stored = StoredTrack(None, x.faces, np.zeros(0), None, 1, [], 0)
    embedded = x.faces[needed_rows(stored, [clips], x.fps, fps)]
    assert set(clips_of(x, clips, fps).frames[:, [0, -1]].ravel()) <= set(embedded)


def test_the_papers_offsets():
    found = clips_of(track(source_frames=106), DEFAULTS.clips, None)
    assert found.frames.tolist() == [
        [x + start for x in (0, 24, 48, 72, 96)] for start in (0, 3, 6)
    ]


def test_resampling_takes_the_frame_on_screen():
    assert timeline(6, None, 30, 15).tolist() == [0, 2, 4]
    assert timeline(3, None, 10, 20).tolist() == [0, 0, 1, 1, 2, 2]
    assert timeline(4, np.array([0, 0.1, 0.4, 0.5]), 10, 10).tolist() == [0, 1, 1, 1, 2, 3]
    assert timeline(300, (np.arange(300) / 30).round(3), 30, 30).tolist() == list(range(300))


def test_true_delta():
    frames = np.array([[0, 9, 1], [0, 1, 2], [0, 1, 3], [1, 2, 7]])
    assert true_delta(np.array([4, 4, 5, -1]), frames).tolist() == [1, 0, -1, -1]


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.integers(0, 30), st.integers(0, 2)),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from([None, 3]),
)
def test_no_person_or_recording_is_on_two_sides(rows, folds):
    tracks = [
        track(f"t{at}", "sS"[at % 2] + str(x), f"r{y}", mood=z) for at, (x, y, z) in enumerate(rows)
    ]
    assigned = splits.assign(
        tracks, load(None, {"data": {"folds": folds}}).data if folds else DEFAULTS.data
    )
    for fold in assigned.values():
        for key in (lambda x: x.subject.lower(), lambda x: x.recording):
            assert len({(key(x), x.split) for x in fold}) == len(set(map(key, fold)))
    if folds:
        tested = [x.name for fold in assigned.values() for x in fold if x.split == "test"]
        assert sorted(tested) == sorted(x.name for x in tracks)


def test_splits_are_a_stratified_fifth_whatever_the_order():
    tracks = [track(f"t{at}", mood=[1, 1, 1, 2, 0][at % 5]) for at in range(125)]
    found = splits.assign(tracks, DEFAULTS.data)[None]
    for split, counts in {
        "test": [5, 15, 5],
        "validation": [4, 12, 4],
        "train": [16, 48, 16],
    }.items():
        assert np.bincount([x.mood for x in found if x.split == split]).tolist() == counts
    assert splits.assign(tracks[::-1], DEFAULTS.data)[None] == found[::-1]
    assert splits.assign(tracks, load(None, {"data": {"split_seed": 1}}).data)[None] != found
