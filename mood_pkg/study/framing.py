"""The template that a model must be given its faces in."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg.config.settings import CROP_SIZE, Template
from mood_pkg.errors import UserError
from mood_pkg.media.crops import list_crops
from mood_pkg.media.detector import SURE, Detector, model_file
from mood_pkg.media.images import read_image, resize, spread
from mood_pkg.media.video import read_video

log = logging.getLogger(__name__)
_SAMPLED_TRACKS, _CROPS_EACH, _MARGIN = 50, 4, CROP_SIZE // 2


def _sample(track: Path) -> Iterator[np.ndarray | None]:
    if not track.is_dir():
        return (x.rgb for x in itertools.islice(read_video(track), 0, 25 * _CROPS_EACH, 25))
    names = list_crops(track).names
    return (read_image(track / names[at]) for at in spread(len(names), _CROPS_EACH))


def measure_template(tracks: list[Path], detector: Detector) -> np.ndarray | None:
    """The mean landmarks of ready-made crops, in folders or videos; None if most show no face."""
    chosen = (tracks[at] for at in spread(len(tracks), _SAMPLED_TRACKS))
    crops = [resize(x, CROP_SIZE) for track in chosen for x in _sample(track) if x is not None]
    found = []
    for crop in crops:
        framed = np.pad(crop, ((_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)))
        if faces := [x for x in detector.scan(framed, len(framed)) if x.score >= SURE]:
            found.append(max(faces, key=lambda face: face.size).landmarks - _MARGIN)
    return np.mean(found, axis=0) if 2 * len(found) > len(crops) else None


def framing(given: Template, crops: list[Path]) -> dict[str, Any]:
    """`crops` are the tracks that were used as they came, if all were."""
    source = "the study's data.template"
    if crops:
        try:
            measured = measure_template(crops, Detector(model_file()))
            if measured is not None:
                return {"template": measured, "template_source": "measured on the training crops"}
            source += ", as the crops show no real face"
        except UserError as error:
            log.warning("%s", error)
            source += ", as no detector could measure the crops; set MOOD_FACE_MODEL and run again"
    return {"template": given, "template_source": source}
