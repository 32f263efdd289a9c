"""The template that a model must be given its faces in."""

import itertools
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mood_pkg.config.settings import CROP_SIZE, Template
from mood_pkg.corpora.tracks import Source
from mood_pkg.errors import UserError
from mood_pkg.media.crops import list_crops
from mood_pkg.media.detector import SURE, Detector, model_file
from mood_pkg.media.images import read_image, resize
from mood_pkg.media.video import read_video
from mood_pkg.sampling import spread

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


@dataclass(frozen=True)
class Framing:
    """How a study's faces were framed: aligned onto its template, or as ready-made crops came."""

    template: Template
    crops: list[Source]  # the tracks that were used as they came, if all were
    # Measuring crops needs the detector, which cannot always be downloaded. It is part of the
    # export's key that the user has named a copy, so that doing so exports the model again.
    has_own_detector: bool

    @classmethod
    def of(cls, template: Template, crops: list[Source]) -> "Framing":
        return cls(template, crops, bool(crops and os.environ.get("MOOD_FACE_MODEL")))

    def describe(self) -> dict[str, Any]:
        """The template for `model.json`, and where it is from."""
        origin = "the study's data.template"
        if self.crops:
            try:
                measured = measure_template([x.path for x in self.crops], Detector(model_file()))
            except UserError as error:
                log.warning("%s", error)
                origin += ", as no detector could measure the crops"
                origin += "; set MOOD_FACE_MODEL and run again"
            else:
                if measured is not None:
                    origin = "measured on the training crops"
                    return {"template": measured, "template_source": origin}
                origin += ", as the crops show no real face"
        return {"template": self.template, "template_source": origin}
