"""Videos as people record them, made from a real recording."""

from fractions import Fraction
from itertools import pairwise

import cv2
import numpy as np
import pytest

from mood_pkg.corpora.synthetic.write import save
from mood_pkg.errors import InputError
from mood_pkg.export.framing import measure_template
from mood_pkg.media.detector import Detector, model_file
from mood_pkg.media.images import align, resize
from mood_pkg.media.tracking import Tracker
from mood_pkg.media.video import probe, read_video
from mood_pkg.store.ingest import reread, write_shard
from mood_pkg.store.shards import open_shards
from tests.helpers import DEFAULTS, mood, pictures, surveyed, write_crops, write_video

TEMPLATE = DEFAULTS.data.template


@pytest.fixture(scope="module")
def speakers(media):
    return [pictures(path) for path in sorted((media / "grid").iterdir())]


def source_of(video):
    (listing := video.with_name("list.csv")).write_text(f"video,mood\n{video.name},1")
    return surveyed(listing).tracks[0].source


def ingested(video, size=64):
    source, out = source_of(video), video.with_suffix(".h5")
    write_shard(out, [source], size, TEMPLATE, model_file())
    return open_shards([out])[source.name]


@pytest.fixture(scope="module")
def upright(speakers, tmp_path_factory):
    return ingested(write_video(tmp_path_factory.mktemp("upright") / "v.mp4", speakers[0][:30]))


def distance(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize(
    ("name", "change", "options"),
    [
        ("90.mp4", lambda x: np.rot90(x, -1), {"rotation": 90}),
        ("180.mov", lambda x: np.rot90(x, 2), {"rotation": 180}),
        ("270.mp4", lambda x: np.rot90(x, 1), {"rotation": 270}),
        ("mirrored.mp4", lambda x: x[:, ::-1], {"mirrored": True}),
        ("wide pixels.mp4", lambda x: resize(x, 180, 288), {"aspect": Fraction(2)}),
        ("10:bit.mkv", lambda x: x, {"pixels": "yuv420p10le"}),
        ("odd.mkv", lambda x: x[:287, :359], {"codec": "ffv1", "pixels": "yuv444p"}),
        ("4k.mp4", lambda x: cv2.resize(np.pad(x, ((0, 0), (76, 76), (0, 0))), (3840, 2160)), {}),
    ],
)
def test_the_same_face_comes_out(speakers, upright, tmp_path, name, change, options):
    stored = ingested(
        write_video(tmp_path / name, [change(x) for x in speakers[0][:30]], **options)
    )
    assert (stored.frames.tolist(), stored.people) == (list(range(30)), 1)
    assert distance(stored.pixels, upright.pixels) < 7


def test_grey(speakers, upright, tmp_path):
    stored = ingested(
        write_video(tmp_path / "v.mkv", speakers[0][:30], codec="ffv1", pixels="gray")
    )
    assert distance(stored.pixels[..., 0], upright.pixels @ [0.299, 0.587, 0.114]) < 7


def test_a_variable_rate_keeps_every_frame_and_its_time(speakers, tmp_path):
    times = np.cumsum([0] + [0.02, 0.02, 0.15] * 9)
    stored = ingested(write_video(tmp_path / "v.mp4", speakers[0][:28], times=times))
    assert stored.frames.tolist() == list(range(28))
    np.testing.assert_allclose(stored.times, times, atol=1e-3)


@pytest.mark.parametrize(("name", "options"), [("v.mkv", {}), ("v.mp4", {"movflags": "faststart"})])
def test_a_file_cut_short_gives_what_it_has(speakers, tmp_path, name, options):
    video = write_video(tmp_path / name, speakers[0], options=options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    stored = ingested(video)
    assert 20 < len(stored.frames) < 60
    assert stored.frames.tolist() == list(range(len(stored.frames)))


def test_a_face_that_leaves_and_returns_is_one_track(speakers, tmp_path):
    away = [np.full_like(speakers[0][0], 90)] * 41
    back = [np.roll(x, 60, 1) for x in speakers[0][30:]]
    stored = ingested(write_video(tmp_path / "v.mp4", away[:5] + speakers[0][:30] + away + back))
    assert (stored.frames.tolist(), stored.people) == ([*range(5, 35), *range(76, 121)], 1)


def test_someone_else_in_the_subjects_place_is_not_the_subject(speakers, tmp_path):
    for first, second in pairwise(speakers):
        stored = ingested(write_video(tmp_path / "v.mp4", first[:30] + second[:20] + first[30:50]))
        assert (stored.frames.tolist(), stored.people) == ([*range(30), *range(50, 70)], 2)


def test_the_subject_is_seen_longest_and_largest(speakers, upright, tmp_path):
    small = [np.pad(resize(x, 180, 144), ((72, 72), (0, 0), (0, 0))) for x in speakers[1][:30]]
    frames = [np.hstack(pair) for pair in zip(small, speakers[0], strict=False)]
    stored = ingested(write_video(tmp_path / "v.mp4", frames))
    assert stored.people == 2
    assert distance(stored.pixels, upright.pixels) < 7


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("again.mkv", [77]),
        ("bird.mkv", [63]),
        ("book.mkv", [109]),
        ("brother.mkv", [65]),
        ("head-pose-face-detection-female-and-male.gif", [56, 56]),
        ("face-demographics-walking-and-pause.gif", [41, 41, 41]),
        ("bottle-detection.mp4", []),
    ],
)
def test_people_in_real_recordings(media, name, frames):
    tracker = Tracker(Detector(model_file()), TEMPLATE)
    for number, frame in enumerate(read_video(media / "intel" / name)):
        list(tracker.see(number, frame.rgb))
    list(tracker.finish())
    assert [person.frames for person in tracker.people()] == frames


def test_crops_are_read_again_without_a_search(speakers, tmp_path):
    video, rows = write_video(tmp_path / "v.mp4", speakers[0][:20]), np.array([0, 7, 19])
    stored = ingested(video, 112)
    np.testing.assert_array_equal(
        list(reread(source_of(video), rows, stored.landmarks[rows], TEMPLATE, 112)),
        stored.pixels[rows],
    )


def test_alignment_puts_the_landmarks_on_the_template():
    turn = 3 * np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
    landmarks, image = np.array(TEMPLATE) @ turn + (100, 300), np.zeros((800, 800, 3), np.uint8)
    for x, y in landmarks.round().astype(int):
        cv2.circle(image, (x, y), 6, (255, 255, 255), -1)
    centres = cv2.connectedComponentsWithStats(
        (align(image, landmarks, TEMPLATE)[..., 0] > 100).astype(np.uint8)
    )[3]
    assert all(np.abs(centres[1:] - point).sum(1).min() < 0.8 for point in TEMPLATE)


def test_the_template_of_ready_made_crops_is_measured(speakers, tmp_path):
    theirs, detector = np.array(TEMPLATE) * 0.8 + (11, 3), Detector(model_file())
    for number, frames in enumerate(speakers):
        save(
            tmp_path / f"real/{number}.jpg",
            align(frames[9], detector.scan(frames[9], 360)[0].landmarks, theirs),
        )
    assert np.abs(measure_template([tmp_path / "real"], detector) - theirs).max() < 2.5
    write_crops(tmp_path / "flat", range(1, 5))
    assert measure_template([tmp_path / "flat"], detector) is None


def test_inspect_counts_only_clips_with_a_face(media, speakers, tmp_path):
    write_video(tmp_path / "half.mp4", speakers[0][:30] + [speakers[0][0] * 0] * 30)
    write_video(tmp_path / "none.mp4", [speakers[0][0] * 0] * 30)
    (tmp_path / "list.csv").write_text("video,mood,split\nhalf.mp4,1,train\nnone.mp4,-1,test")
    done = mood(
        "inspect",
        tmp_path / "list.csv",
        "--csv",
        "-t",
        21,
        "-s",
        1,
        "--sheet",
        tmp_path / "sheet.jpg",
    )
    assert done.stdout.splitlines()[1:] == [
        "half,half,train,60,positive,10",
        "none,none,test,30,negative,0",
    ]
    assert "none: shows no face" in done.stderr
    assert cv2.imread(tmp_path / "sheet.jpg").shape == (260, 1120, 3)


def test_an_outsize_frame_is_refused(tmp_path):
    with pytest.raises(InputError, match="the limit is 8192 px"):
        probe(write_video(tmp_path / "v.mkv", [np.zeros((16, 8200, 3), np.uint8)], codec="ffv1"))
