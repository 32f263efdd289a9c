"""Face images with expression classes: both AffectNet releases, and folders of images."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mood_pkg.corpora.layout import files, folders, plain
from mood_pkg.digests import digest, sha256, size_and_times
from mood_pkg.errors import Findings, InputError, Severity
from mood_pkg.media.images import SUFFIXES, five_of_68
from mood_pkg.text import Sheet, find_sheet, read_lines

AFFECTNET = ("neutral", "happy", "sad", "surprise", "fear", "disgust", "anger", "contempt")
_NO_EXPRESSION = (8, 9, 10)  # none, uncertain, non-face
_CSV_COLUMNS = [
    "subdirectory_filepath", "face_x", "face_y", "face_width", "face_height",
    "facial_landmarks", "expression", "valence", "arousal",
]  # fmt: skip
_SPLIT = re.compile(r"(train|test|val|dev)(?:ing|id|idation)?(?:set|class)?")
_BROKEN_SHARE = 0.2  # more than this is an archive that was not unpacked, not a broken row


@dataclass(frozen=True, slots=True)
class FaceImage:
    path: str
    expression: str
    test: bool
    landmarks: np.ndarray | None = None


@dataclass
class FaceSet(Findings):
    kind: str
    root: Path
    images: list[FaceImage] = field(default_factory=list)

    def add(self, path: Path, expression: str, test: bool, landmarks: np.ndarray | None) -> None:
        if path.is_file() and path.stat().st_size:
            self.images.append(FaceImage(str(path), expression, test, landmarks))
        else:
            self.report(Severity.LEFT_OUT, path, "is absent or empty.")

    def counts(self, test: bool) -> Counter[str]:
        return Counter(image.expression for image in self.images if image.test == test)


def _affectnet_class(value: object) -> str | None:
    number = float(str(value))
    if number not in (*range(len(AFFECTNET)), *_NO_EXPRESSION):
        raise ValueError(f"expression {value} is not 0 to 10")
    return None if number in _NO_EXPRESSION else AFFECTNET[int(number)]


def _five(points: object) -> np.ndarray:
    five = five_of_68(np.asarray(points, np.float32).reshape(68, 2))
    if not np.isfinite(five).all() or np.ptp(five, axis=0).min() < 1:
        raise ValueError("the landmarks show no face")
    return five


def _split_of(folder: Path) -> str | None:
    match = _SPLIT.fullmatch(plain(folder.name))
    return match[1] if match else None


def _read_csv_release(faces: FaceSet, lists: list[Path], pictures: list[Path]) -> None:
    by_name = {folder.name: folder for folder in pictures}
    for path in lists:
        lines = read_lines(path, max_bytes=2**31)
        sheet = find_sheet(path, lines, _CSV_COLUMNS[0], _CSV_COLUMNS)
        sheet = sheet or Sheet(path, _CSV_COLUMNS, 0, ",", lines)
        for line, row in sheet.records():
            try:
                if expression := _affectnet_class(row["expression"]):
                    folder, name = row[_CSV_COLUMNS[0]].split("/")[-2:]
                    image = by_name.get(folder, faces.root / folder) / name
                    landmarks = _five(row["facial_landmarks"].rstrip(";").split(";"))
                    faces.add(image, expression, path.stem.lower() == "validation", landmarks)
            except (ValueError, KeyError) as error:
                faces.report(Severity.LEFT_OUT, sheet.place(line), f"is a broken row ({error}).")


def _read_npy_release(faces: FaceSet, sets: list[Path]) -> None:
    for folder in sets:
        test = any(_split_of(x) in ("val", "test") for x in (folder, folder.parent))
        for image in files(folder / "images", SUFFIXES):
            labels, points = (
                folder / "annotations" / f"{image.stem}_{x}.npy" for x in ("exp", "lnd")
            )
            try:
                if expression := _affectnet_class(np.load(labels).item()):
                    faces.add(
                        image, expression, test, _five(np.load(points)) if points.exists() else None
                    )
            except (OSError, ValueError, EOFError) as error:
                faces.report(Severity.LEFT_OUT, image, f"has no readable annotation ({error}).")


def _read_folders(faces: FaceSet, classes: list[Path]) -> None:
    splits = {_split_of(folder.parent) for folder in classes}
    held_out = next((split for split in ("test", "val", "dev") if split in splits), None)
    for folder in classes:
        split = _split_of(folder.parent)
        if split in ("train", held_out):
            for image in files(folder, SUFFIXES):
                faces.add(image, folder.name.casefold(), split == held_out, None)
        else:
            faces.report(Severity.NOTE, folder, f"is not used, as the {held_out} folder tests.")


@dataclass(frozen=True)
class FaceCorpus:
    """A recognised folder. Reading AffectNet's labels is slow, so finding it is kept apart."""

    kind: str
    root: Path
    parts: list[Path]
    _fill: Callable[[FaceSet], None]

    def _describe(self, describe_file: Callable[[os.DirEntry[str]], object]) -> str:
        """A digest of every file that is read, each described by this function."""
        folder_digests = []
        for part in self.parts:
            with os.scandir(part) as entries:
                found = sorted(
                    (entry.name, describe_file(entry))
                    for entry in entries
                    if not entry.name.endswith(("_val.npy", "_aro.npy"))
                    and entry.name[0] != "."
                    and entry.is_file()
                )
            folder_digests.append(digest(part.relative_to(self.root), found))
        return digest(folder_digests)

    def stamp(self) -> str:
        """Changes whenever a file may have; reads none of them."""
        return self._describe(size_and_times)

    def fingerprint(self) -> str:
        """Changes just when a file's name or content does."""
        return self._describe(lambda entry: sha256(entry.path))

    def read(self) -> FaceSet:
        faces = FaceSet(self.kind, self.root)
        self._fill(faces)
        broken = sum(problem.severity is Severity.LEFT_OUT for problem in faces.problems)
        if broken > max(10, _BROKEN_SHARE * (broken + len(faces.images))):
            what = f"{broken} images are absent or broken. Unpack all of the archives here."
            faces.report(Severity.WRONG, self.root, what)
        check_classes(faces, faces.counts(False), faces.counts(True))
        return faces


def check_classes(faces: FaceSet, train: Counter[str], test: Counter[str]) -> None:
    for name, counts in (("training", train), ("test", test)):
        if sum(count > 1 for count in counts.values()) < 2:
            what = f"the {name} split needs two images each of at least two expressions."
            faces.report(Severity.TOO_FEW, faces.root, what)
    if train and (unseen := sorted(set(test) - set(train))):
        what = f"no training image shows {', '.join(unseen)}. Name the splits' folders alike."
        faces.report(Severity.WRONG, faces.root, what)


def find_faces(root: Path) -> FaceCorpus:
    if not root.is_dir():
        raise InputError(root, "is no folder. Name an unpacked AffectNet, or <split>/<emotion>/*.")
    found = folders(root)
    listed = [x for x in found if plain(x.name) == "manuallyannotatedfilelists"]
    lists = [x for folder in listed for x in files(folder, {".csv"})]
    if lists := [x for x in lists if x.stem.lower() in ("training", "validation")]:
        pictures = [x for x in found if plain(x.parent.name) == "manuallyannotatedimages"]
        parts = [*listed, *pictures]
        return FaceCorpus(
            "AffectNet (CSV)", root, parts, lambda x: _read_csv_release(x, lists, pictures)
        )
    if sets := [
        x.parent for x in found if x.name == "annotations" and (x.parent / "images").is_dir()
    ]:
        parts = [x / name for x in sets for name in ("images", "annotations")]
        return FaceCorpus("AffectNet (npy)", root, parts, lambda x: _read_npy_release(x, sets))
    if classes := [x for x in found[1:] if _split_of(x.parent) and any(files(x, SUFFIXES))]:
        return FaceCorpus("folders of images", root, classes, lambda x: _read_folders(x, classes))
    raise InputError(root, "holds neither AffectNet nor folders <split>/<emotion>/* of images.")
