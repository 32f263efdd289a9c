from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mood_pkg.config.settings import Clips
from mood_pkg.corpora.tracks import Track
from mood_pkg.labels.clips import timeline, true_delta
from mood_pkg.labels.index import clips_of
from mood_pkg.labels.mood import mood_of
from mood_pkg.store.shards import StoredTrack
from mood_pkg.training.frame_pass import needed_rows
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
        frames = [start + offset for offset in clips.offsets]
        if start + clips.t <= len(x.valence) and all(
            f in x.faces and x.valence[f] == 0 for f in frames
        ):
            expected.append(frames)
    found = clips_of(x, clips, None)
    assert found.frames.tolist() == expected
    assert found.starts.tolist() == [frames[0] for frames in expected]


@given(cases(), st.sampled_from([None, 10, 25, 60]), st.booleans(), st.booleans())
def test_every_frame_that_a_clip_needs_is_encoded(case, fps, whole, only_ends):
    clips, x = replace(case[0], whole=whole), case[1]
    stored = StoredTrack(None, 0, x.faces, np.zeros(0), None, 1, [])
    encoded = x.faces[needed_rows(stored, [clips], x.fps, fps, only_ends=only_ends)]
    frames = clips_of(x, clips, fps).frames
    assert set((frames[:, [0, -1]] if only_ends else frames).ravel()) <= set(encoded)


@pytest.mark.parametrize(
    ("faces", "frames"),
    [
        (range(80), [10, 30, 50, 70]),
        (range(90_000), [11_250, 33_750, 56_250, 78_750]),
        ([3, 70], [3, 3, 70, 70]),
    ],
)
def test_a_whole_recording_is_one_clip_however_long(faces, frames):
    x = track(faces=np.array(faces), source_frames=90_000)
    assert clips_of(x, Clips(4, 100, 3, whole=True), None).frames.tolist() == [frames]


@pytest.mark.parametrize("whole", [False, True])
def test_a_track_without_a_face_has_clips_only_if_it_is_heard(whole):
    x, clips = track(faces=np.zeros(0, int), source_frames=12), Clips(2, 10, 5, whole)
    heard = clips_of(replace(x, uses_voice=True), clips, None)
    assert (len(clips_of(x, clips, None).starts), len(heard.starts), heard.show_face) == (
        0,
        1,
        False,
    )


def test_the_papers_offsets():
    found = clips_of(track(source_frames=106), DEFAULTS.clips, None)
    assert found.frames.tolist() == [
        [x + start for x in (0, 24, 48, 72, 96)] for start in (0, 3, 6)
    ]


@pytest.mark.parametrize(
    ("n", "t", "step"),
    [(3, 100, 49), (7, 100, 16), (9, 100, 12), (5, 50, 12), (5, 150, 37), (5, 200, 49)],
)
def test_the_papers_grid_keeps_its_whole_steps(n, t, step):
    assert Clips(n, t, 3).offsets == tuple(range(0, n * step, step))


@given(st.integers(9, 400).filter(lambda t: t != 100))
def test_elsewhere_every_n_spans_the_same_time_evenly(t):
    offsets = [Clips(n, t, 1).offsets for n in range(2, 10)]
    (last,) = {x[-1] for x in offsets}
    assert last == {50: 48, 150: 148, 200: 196}.get(t, t - 1)  # as the paper's n = 5 at its own t
    for own in offsets:
        assert own[0] == 0 and np.diff(own).min() >= 1 and np.ptp(np.diff(own)) <= 1


def test_resampling_takes_the_frame_on_screen():
    assert timeline(6, None, 30, 15).tolist() == [0, 2, 4]
    assert timeline(3, None, 10, 20).tolist() == [0, 0, 1, 1, 2, 2]
    assert timeline(4, np.array([0, 0.1, 0.4, 0.5]), 10, 10).tolist() == [0, 1, 1, 1, 2, 3]
    assert timeline(300, (np.arange(300) / 30).round(3), 30, 30).tolist() == list(range(300))


def test_true_delta():
    frames = np.array([[0, 9, 1], [0, 1, 2], [0, 1, 3], [1, 2, 7]])
    assert true_delta(np.array([4, 4, 5, -1]), frames).tolist() == [1, 0, -1, -1]
