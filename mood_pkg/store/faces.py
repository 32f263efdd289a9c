"""Writing the face images that train the Siamese network into one file."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from mood_pkg.config.settings import Template
from mood_pkg.corpora.faces import FaceImage, FaceSet, check_classes, find_faces
from mood_pkg.digests import digest
from mood_pkg.errors import Severity, SourceChanged, stop_on
from mood_pkg.media.images import align, read_image, resize
from mood_pkg.store import hdf5
from mood_pkg.store.ingest import in_threads


def load_face(image: FaceImage, template: Template, size: int) -> np.ndarray | None:
    # Landmarks refer to the pixels as stored, whatever a camera's tag says.
    rgb = read_image(image.path, upright=image.landmarks is None)
    if rgb is None:
        return None
    return (
        resize(rgb, size)
        if image.landmarks is None
        else align(rgb, image.landmarks, template, size)
    )


def _usable(
    faces: FaceSet, template: Template, size: int, kept: list[FaceImage]
) -> Iterator[np.ndarray]:
    """The pictures that are readable and no repeats, training ones first. Each joins `kept`."""
    images = sorted(faces.images, key=lambda image: image.test)
    loaded = in_threads(lambda image: load_face(image, template, size), images)
    trained_on: set[str] = set()
    repeats = 0
    for image, rgb in zip(images, loaded, strict=True):
        if rgb is None:
            faces.report(Severity.LEFT_OUT, image.path, "is not a readable picture.")
        elif image.test and digest(rgb) in trained_on:
            repeats += 1
        else:
            kept.append(image)
            if not image.test:
                trained_on.add(digest(rgb))
            yield rgb
    if repeats:
        what = f"{repeats:,} test images repeat training ones, and would flatter the network."
        faces.report(Severity.LEFT_OUT, faces.root.name, what)


def write_faces(
    out: Path, root: Path, stamp: str, fingerprint: str, size: int, template: Template
) -> None:
    store_faces(out, root, stamp, fingerprint, size, template, iter)


def store_faces(
    out: Path,
    root: Path,
    stamp: str,
    fingerprint: str,
    size: int,
    template: Template,
    encode: Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]],
) -> None:
    """`encode` turns the pictures into what the Siamese network takes."""
    corpus = find_faces(root)
    if corpus.stamp() != stamp and corpus.fingerprint() != fingerprint:
        raise SourceChanged(root)
    faces = corpus.read()
    classes = sorted({image.expression for image in faces.images})
    kept: list[FaceImage] = []
    example = next(encode([np.zeros((size, size, 3), np.uint8)]))
    with hdf5.writing(out) as file:
        # Rows beyond the labels stay unused, one for each image that is left out.
        inputs = file.create_dataset("inputs", (len(faces.images), *example.shape), example.dtype)
        for row, encoded in enumerate(encode(_usable(faces, template, size, kept))):
            inputs[row] = encoded
        train, test = (Counter(x.expression for x in kept if x.test == side) for side in (0, 1))
        check_classes(faces, train, test)
        stop_on(faces.problems)
        file["labels"] = np.array([classes.index(image.expression) for image in kept])
        file["test"] = np.array([image.test for image in kept])
        left_out = [(x.where, x.what) for x in faces.problems if x.severity is Severity.LEFT_OUT]
        file.attrs.update(classes=json.dumps(classes), left_out=json.dumps(left_out))
