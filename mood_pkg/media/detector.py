"""The YuNet face detector."""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mood_pkg.digests import sha256
from mood_pkg.errors import UserError
from mood_pkg.files import copy
from mood_pkg.media.images import resize, warp

_HUB_FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
_HUB_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
SURE = 0.85  # the score that starts a track
_FAINT = 0.6  # the score that continues one
_REGION, _REGION_FACES = 128, 2.2  # a search region's side, in pixels and in face sizes
_MAX_TILT = 1.2  # radians


def _local_model() -> Path | None:
    name = os.environ.get("MOOD_FACE_MODEL")
    if name and not Path(name).is_file():
        raise UserError(f"MOOD_FACE_MODEL names {name}, which is no file. Mend or unset it.")
    return Path(name) if name else None


def model_hash() -> str:
    """The hash of the file that `model_file` gives, without a download."""
    local = _local_model()
    return sha256(local) if local else _HUB_SHA256


def credit(model: Path) -> str:
    """For a model's card."""
    if sha256(model) != _HUB_SHA256:
        return "the study's own MOOD_FACE_MODEL. Its licence is not stated"
    return "YuNet (Wu, Peng and Yu, 2023). Its licence is Apache-2.0"


def model_file() -> Path:
    if local := _local_model():
        return local
    from huggingface_hub import hf_hub_download

    fix = f"Get {_HUB_FILE[1]} from {_HUB_FILE[0]} on huggingface.co and set MOOD_FACE_MODEL to it."
    try:
        path = Path(hf_hub_download(*_HUB_FILE))
    except OSError as error:
        raise UserError(f"the face detector could not be downloaded. {fix}") from error
    if sha256(path) != _HUB_SHA256:
        raise UserError(f"{path} is not the face detector that was expected. {fix}")
    return path


@dataclass(frozen=True)
class Face:
    centre: complex
    size: float
    landmarks: np.ndarray  # 5×2: the eyes, the nose, the mouth's corners, left to right in view
    score: float

    def distance(self, other: "Face") -> float:
        """How far apart two faces are in place and scale, in face sizes."""
        shift = abs(self.centre - other.centre) / max(self.size, other.size)
        return shift + abs(float(np.log(self.size / other.size))) / 2


class Detector:
    def __init__(self, model: Path) -> None:
        self._model = model
        # Changing a network's input size costs more than a detection, so each size keeps its own.
        self._networks: dict[tuple[int, int], cv2.FaceDetectorYN] = {}

    def _detect(self, rgb: np.ndarray, a: complex, b: complex) -> list[Face]:
        """The faces in a picture that shows the frame's point z at a·z + b."""
        size = rgb.shape[1], rgb.shape[0]
        if size not in self._networks:
            if len(self._networks) > 8:
                self._networks.clear()
            try:
                self._networks[size] = cv2.FaceDetectorYN.create(str(self._model), "", size, _FAINT)
            except cv2.error:
                raise UserError(f"{self._model} is not a YuNet model in ONNX form.") from None
        rows = self._networks[size].detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
        faces = []
        for row in () if rows is None else rows:
            if np.isfinite(row).all() and row[2:4].min() > 0:
                corner, extent, *points = row[:14].view(np.complex64)
                landmarks = ((np.array(points) - b) / a).astype(np.complex64)
                faces.append(
                    Face(
                        centre=complex((corner + extent / 2 - b) / a),
                        size=float(row[2:4].max()) / abs(a),
                        landmarks=landmarks.view(np.float32).reshape(5, 2),
                        score=float(row[14]),
                    )
                )
        return faces

    def scan(self, rgb: np.ndarray, side: int) -> list[Face]:
        """The faces in the whole picture, seen at no more than `side` pixels across."""
        height, width = rgb.shape[:2]
        scale = min(1, side / max(height, width))
        small = resize(rgb, max(1, round(width * scale)), max(1, round(height * scale)))
        return self._detect(small, scale, 0)

    def near(self, rgb: np.ndarray, face: Face) -> Face | None:
        """The face at about the place of an earlier one, at a small share of a scan's cost."""
        # The region is turned upright, as YuNet misplaces the landmarks of a tilted head.
        eye, other_eye, _, corner, other_corner = face.landmarks @ (1, 1j)
        down = corner + other_corner - eye - other_eye
        across = other_eye - eye + other_corner - corner
        tilt = np.clip(np.angle(across - 1j * down), -_MAX_TILT, _MAX_TILT)
        a = np.exp(-1j * tilt) * _REGION / (face.size * _REGION_FACES)
        b = (1 + 1j) * _REGION / 2 - a * face.centre
        found = self._detect(warp(rgb, a, b, _REGION, finest=2), a, b)
        return min(found, key=face.distance, default=None)


def fetch_detector(out: Path, checksum: str) -> None:
    """Copy the detector into the study, for compute nodes that are offline."""
    if model_hash() != checksum:
        raise UserError("the face detector changed while the study ran. Run it again.")
    copy(model_file(), out)
