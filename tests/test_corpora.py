"""Aff-Wild2, CREMA-D and face images, as they are delivered."""

import shutil

import numpy as np
import pytest
from PIL import Image

from mood_pkg.config.settings import Clips
from mood_pkg.corpora.faces import find_faces
from mood_pkg.corpora.synthetic.draw import Identity, draw_face
from mood_pkg.corpora.synthetic.write import save, write_affectnet
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.errors import Severity, UserError
from mood_pkg.labels.index import Index, save_tracks, write_index
from mood_pkg.store import hdf5
from mood_pkg.store.faces import write_faces
from mood_pkg.store.ingest import write_shard
from mood_pkg.store.shards import open_shards
from tests.helpers import DEFAULTS, mood, reported, surveyed, write_crops

TEMPLATE = DEFAULTS.data.template
ABAW3 = (
    "Third ABAW Annotations/VA_Estimation_Challenge",
    "Third ABAW Annotations/EXPR_Classification_Challenge",
    "Train_Set",
    "cropped_aligned",
)
EDITIONS = [
    ABAW3,
    (
        "annotations/VA_Set",
        "annotations/EXPR_Set",
        "Training_Set",
        "x/cropped_aligned/cropped_aligned",
    ),
    (
        "a/5th_ABAW_Annotations/VA_Estimation_Challenge",
        "b/EXPR_Recognition_Challenge",
        "train_set",
        "Cropped_Aligned/batch1",
    ),
]
HEADER = "track,subject,split,frames,mood,clips"


def affwild2(root, edition=ABAW3):
    va, expr, train, crops = edition

    def rate(split, name, values):
        save(
            root / va / split / f"{name}.txt",
            "valence,arousal\n" + "".join(f"{x},0.1\n" for x in values),
        )

    rate(train, "007", [-1] * 5 + [-5] + [-1] * 6)
    write_crops(root / crops / "007", [1, 2, 3, 5, 6, 7, 8, 9, 10, 11])  # a gap, and a row too many
    rate(train, "video10_1_left", [0.5] * 8)
    rate(train, "video10_1", [0.3] * 8)
    rate("Validation_Set", "102-30-640x360", [0] * 8)
    rate("Validation_Set", "102", [0.9] * 3)
    rate("Validation_Set", "unrated", [-5] * 8)
    for name in ("video10_1_left", "video10_1", "102", "unrated", "no-annotation"):
        write_crops(root / crops / name, range(1, 4 if name == "102" else 9))
    write_crops(root / "cropped_aligned_new_50_vids/102-30-640x360", range(1, 9))
    legend = "Neutral,Anger,Disgust,Fear,Happiness,Sadness,Surprise\n"
    save(root / expr / train / "102-30-640x360.txt", legend + "0\n0\n0\n4\n0\n-1\n4\n4\n")
    for clutter in (
        f"{va}/{train}/._007.txt",
        f"{crops}/007/._00004.jpg",
        f"__MACOSX/{va}/{train}/x.txt",
        ".DS_Store",
    ):
        save(root / clutter, "clutter")
    return root


@pytest.mark.parametrize("edition", EDITIONS)
def test_affwild2_in_every_edition(tmp_path, edition):
    done = mood("inspect", affwild2(tmp_path, edition), "--csv", "-t", 5, "-n", 3, "-s", 1)
    assert done.stdout.splitlines() == [
        HEADER,
        "007,007,train,12,negative,4",
        "102,102,test,3,positive,0",
        "102-30-640x360,102-30-640x360,test,8,neutral,4",
        "unrated,unrated,test,8,,0",
        "video10_1,video10_1,train,8,neutral,4",
        "video10_1_left,video10_1,train,8,positive,4",
    ]
    assert "left out: unrated: has no valid rating" in done.stderr
    assert "left out: 102: is too short" in done.stderr


def test_row_k_meets_image_k_and_a_corrupt_image_is_a_gap(tmp_path):
    root = affwild2(tmp_path / "corpus")
    broken = root / "cropped_aligned/007/00009.jpg"
    broken.write_bytes(broken.read_bytes()[:-40])
    tracks = surveyed(root).tracks
    for x, split in zip(tracks, ("train", "test", "test", "validation", "train"), strict=True):
        x.split = split
    shard, labels, out = (tmp_path / f"{name}.h5" for name in ("shard", "labels", "index"))
    write_shard(shard, [x.source for x in tracks], 16, TEMPLATE, None)
    save_tracks(labels, tracks)
    write_index(out, labels, [shard], MOODS, Clips(3, 5, 1), None, False)
    index, stored = Index.load(out), open_shards([shard])["007"]
    shown = stored.pixels[index.rows[index.track == 0]].mean((2, 3, 4)) / 4
    assert shown.round().tolist() == [[1, 3, 5], [3, 5, 7]]
    assert stored.unreadable == ["00009.jpg"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = affwild2(tmp_path / "corpus")
    (root / "cropped_aligned").rename(tmp_path / "elsewhere")
    for name, target in {
        "cropped_aligned": tmp_path / "elsewhere",
        "again": root,
        "a": ABAW3[0].split("/")[0],
    }.items():
        (root / name).symlink_to(target)
    found = surveyed(root)
    assert (len(found.tracks), reported(found.corpus)) == (5, [])


def test_expressions_are_found_in_the_other_split(tmp_path):
    found = surveyed(affwild2(tmp_path))
    assert found.counts(Clips(3, 5, 1), only_true_delta=True).tolist() == [0, 0, 3, 0, 0]


def move(root, source, target):
    (root / target).parent.mkdir(parents=True, exist_ok=True)
    (root / source).rename(root / target)


VA = ABAW3[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: shutil.rmtree(x / "cropped_aligned"), "a crop root is missing: 5 of 6"),
        (lambda x: shutil.rmtree(x / VA), "has no VA_Estimation_Challenge"),
        (lambda x: shutil.copytree(x / VA, x / "ABAW5/VA_Set"), "two editions of one set"),
        (
            lambda x: shutil.copy(x / VA / "Train_Set/007.txt", x / VA / "Validation_Set"),
            "duplicate track name '007'",
        ),
        (
            lambda x: move(
                x, f"{VA}/Train_Set/video10_1.txt", f"{VA}/Validation_Set/video10_1.txt"
            ),
            "'video10_1' is in both train and test",
        ),
        (
            lambda x: save(x / VA / "Train_Set/007.txt", "valence,arousal\n" + "7,1\n5,1\n" * 6),
            "007.txt, line 2: ratings run from 5 to 7",
        ),
        (lambda x: write_crops(x / "cropped_aligned/007", [1], "{}.png"), "have one number"),
    ],
)
def test_what_would_make_the_numbers_wrong(tmp_path, damage, message):
    damage(affwild2(tmp_path))
    assert any(message in problem for problem in reported(surveyed(tmp_path).corpus))


def parts(root, sides):
    """Aff-Wild2 with these tracks, each in the named official set."""
    for number, (name, side) in enumerate(sides.items()):
        save(root / ABAW3[0] / side / f"{name}.txt", f"valence,arousal\n{number % 2},0\n")
        write_crops(root / "cropped_aligned" / name, [1])
    return root


@pytest.mark.parametrize("data", [{"validation_share": 0.5}, {"folds": 3}])
def test_the_numbered_parts_of_a_recording_stay_on_one_side(tmp_path, data):
    recordings = [
        ["122-60-1920x1080-1", "122-60-1920x1080-2", "122-60-1920x1080-5"],
        ["video86_1", "video86_2_left", "video86_3"],
        ["video8", "video8_2"],
        *([name] for name in ("122", "122-60-1280x720", "video861", "86")),
    ]
    sides = {name: "Train_Set" for names in recordings for name in names}
    parts(tmp_path, sides | {"7": "Validation_Set"})
    for seed in range(8):
        for tracks in surveyed(tmp_path, split_seed=seed, **data).folds.values():
            split = {track.name: track.split for track in tracks}
            assert all(len({split[name] for name in names}) == 1 for names in recordings)
            assert len({track.subject for track in tracks}) == len(recordings) + 1


def test_parts_that_the_official_split_divides_are_told(tmp_path):
    sides = {"video5_1": "Train_Set", "video5_2": "Validation_Set", "1": "Train_Set"}
    found = surveyed(parts(tmp_path, sides))
    assert not reported(found.corpus)
    assert "parts of one recording on both sides (video5)" in " ".join(found.corpus.caveats)
    for _, first, second in surveyed(tmp_path, folds=2).folds.values():
        assert first.split == second.split


def test_a_map_names_subjects_but_a_video_stays_whole(tmp_path):
    rows = [
        "track;subject",
        "007;a",
        "102;b",
        "102-30-640x360;b",
        "unrated;b",
        "video10_1;c",
        "video10_1_left;d",
    ]
    save(tmp_path / "people.csv", "\n".join(rows))
    found = surveyed(affwild2(tmp_path), tracks=tmp_path / "people.csv")
    assert [x.subject for x in found.tracks] == list("abbcd")
    assert found.tracks[3].split == found.tracks[4].split != found.tracks[0].split
    assert not found.corpus.caveats
    save(tmp_path / "people.csv", "\n".join(rows).replace("007;a", "007;B"))
    assert (
        "both train and test"
        in reported(surveyed(tmp_path, tracks=tmp_path / "people.csv").corpus)[0]
    )


def test_crema_d_is_split_by_actor(media, tmp_path):
    (folder := tmp_path / "CREMA-D-master/VideoFlash").mkdir(parents=True)
    for actor in range(1001, 1011):
        for clip in (media / "crema-d/VideoFlash").iterdir():
            (folder / clip.name.replace("1001", str(actor))).symlink_to(clip)
    found = surveyed(tmp_path)
    assert {x.name[9:12]: x.mood for x in found.tracks} == {
        "HAP": 2,
        "NEU": 1,
        "ANG": 0,
        "DIS": 0,
        "FEA": 0,
        "SAD": 0,
    }
    assert (
        sorted(split for _, split in {(x.subject, x.split) for x in found.tracks})
        == ["test"] * 2 + ["train"] * 6 + ["validation"] * 2
    )
    assert "emotion, not mood" in found.corpus.caveats[0]
    mood("init", tmp_path / "study", "--preset", "crema-d")
    config = tmp_path / "study/config.yaml"
    config.write_text(config.read_text().replace("corpus: null", "corpus: ../CREMA-D-master"))
    assert "shard" in mood("run", "-n", cwd=config.parent).text
    save(folder / "1011_DFA_HAP_XX.flv", "version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in reported(surveyed(tmp_path).corpus)[0]


def stored_faces(root, out, size=112):
    corpus = find_faces(root)
    write_faces(out, root, corpus.stamp(), corpus.fingerprint(), size, TEMPLATE)
    with hdf5.reading(out) as file:
        return file["inputs"][:], file["labels"][:], file["test"][:], file.attrs["left_out"]


@pytest.mark.parametrize(
    "header", ["subDirectory_filePath,{}\n", "#subDirectory_filePath,{}\r\n", ""]
)
def test_affectnet_csv_release(tmp_path, header):
    rng = np.random.default_rng(0)
    face, points = draw_face(Identity.random(rng), np.zeros(5), rng)
    scene = np.zeros((500, 400, 3), np.uint8)
    scene[100:436, 30:366] = face.repeat(3, 0).repeat(3, 1)
    marks = ";".join(map(str, (points * 3 + (31, 101)).ravel()))
    (images := tmp_path / "x/Manually_Annotated_Images/12").mkdir(parents=True)
    modes = {"a.jpg": "RGB", "b.JPEG": "CMYK", "c.png": "RGBA", "d.TIF": "RGB", "e.bmp": "L"}
    for name, mode in modes.items():
        Image.fromarray(scene).convert(mode).save(images / name)
    save(images / "empty.jpg", "")
    save(images / "corrupt.jpg", "not a picture")
    good = [
        f"12/{name},31,31,210,210,{marks},{6 * (at % 2)},0.6,-2" for at, name in enumerate(modes)
    ]
    bad = [f"12/{name}.jpg,1,1,2,2,{marks},1,0,0" for name in ("absent", "empty", "corrupt")]
    bad += ["12/a.jpg,NULL,NULL,NULL,NULL,NULL,1,0,0", f"12/a.jpg,1,1,2,2,{marks},10,-2,-2"]
    top = header.format(
        "face_x,face_y,face_width,face_height,facial_landmarks,expression,valence,arousal"
    )
    save(tmp_path / "Manually_Annotated_file_lists/training.csv", top + "\n".join(good + bad))
    shifted = ";".join(map(str, (points * 3 + (34, 101)).ravel()))  # or they would be repeats
    tested = [row.replace(marks, shifted) for row in good[:4]]
    save(tmp_path / "Manually_Annotated_file_lists/validation.csv", top + "\n".join(tested))
    faces = find_faces(tmp_path).read()
    assert faces.counts(False) == {"neutral": 3, "anger": 2, "happy": 1}
    assert len(reported(faces, Severity.LEFT_OUT)) == 3
    pixels, labels, test, left_out = stored_faces(tmp_path, tmp_path / "faces.h5")
    assert (len(labels), test.sum()) == (9, 4)
    assert "corrupt.jpg" in left_out
    assert np.abs(pixels[:4, 8:-8, 8:-8].astype(int) - face[8:-8, 8:-8]).mean((1, 2, 3)).max() < 12


def test_affectnet_npy_release(tmp_path):
    write_affectnet(tmp_path / "a/b", train=24, test=16)
    (tmp_path / "a/b/train_set/annotations/3_exp.npy").write_bytes(b"")
    faces = find_faces(tmp_path).read()
    assert (faces.counts(False)["happy"], set(faces.counts(True).values())) == (5, {2})
    assert "3.jpg: has no readable annotation" in reported(faces, Severity.LEFT_OUT)[0]
    assert (
        "happy,5,2" in mood("inspect", tmp_path, "--csv", "--sheet", tmp_path / "sheet.png").stdout
    )
    assert Image.open(tmp_path / "sheet.png").height == 8 * 130


def test_folders_of_images(tmp_path):
    for split, names in {"Train": ["Happy", "sad"], "test": ["happy", "SAD"]}.items():
        for name in names:
            numbers = range(3) if split == "Train" else range(3, 6)
            write_crops(tmp_path / "fer" / split / name, numbers, "im {}.PNG")
    _, labels, test, _ = stored_faces(tmp_path, tmp_path / "faces.h5", 16)
    assert np.bincount(2 * labels + test).tolist() == [3, 3, 3, 3]
    shutil.rmtree(tmp_path / "fer/test/SAD")
    with pytest.raises(UserError, match="test split needs two images each"):
        stored_faces(tmp_path, tmp_path / "faces.h5")


def test_test_images_that_repeat_training_ones_are_dropped(tmp_path):
    write_affectnet(tmp_path / "x", train=24, test=24)
    for source in (tmp_path / "x/train_set").glob("*/3[._]*"):
        shutil.copy(source, str(source).replace("train_set", "val_set"))
    _, _, test, left_out = stored_faces(tmp_path / "x", tmp_path / "faces.h5", 32)
    assert ((~test).sum(), test.sum()) == (24, 23) and "1 test images repeat" in left_out
