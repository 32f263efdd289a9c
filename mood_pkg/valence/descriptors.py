"""The hand-made features that the second paper compares its CNNs with."""

from pathlib import Path

import cv2
import librosa
import numpy as np
from scipy.ndimage import uniform_filter1d
from skimage.feature import local_binary_pattern

from mood_pkg.media.images import resize
from mood_pkg.media.video import SAMPLE_RATE
from mood_pkg.store import hdf5
from mood_pkg.store.recordings import WINDOW, StoredRecording, open_recordings

SIDE = 64  # at most; faces are shrunk to it
NEIGHBOURS = 5  # a texture is the mean of this frame's and the four before
_PATTERNS, _CHUNK = 59, 500


def mfcc(windows: np.ndarray) -> np.ndarray:
    """13 coefficients of 40 mel bands up to 8 kHz, for each window."""
    power = np.abs(np.fft.rfft(windows / 32768 * np.hamming(WINDOW))) ** 2
    bands = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=WINDOW, n_mels=40, fmax=8000) @ power.T
    return librosa.feature.mfcc(S=librosa.power_to_db(bands, top_db=None), n_mfcc=13).T


def lbp_top(faces: np.ndarray) -> np.ndarray:
    """Uniform patterns in the XY, XT and YT planes of 2×2 blocks, for all but the end frames."""
    count, side = len(faces) - 2, faces.shape[1] - 2
    half = (np.arange(side) >= side // 2).astype(int)
    first_bin = (np.arange(count)[:, None, None] * 4 + 2 * half[:, None] + half) * _PATTERNS
    histograms = []
    for order in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        # The planes lie one below another as one picture; their seams are on the dropped border.
        planes = np.ascontiguousarray(faces.transpose(order))
        codes = local_binary_pattern(planes.reshape(-1, planes.shape[2]), 8, 1, "nri_uniform")
        inner = codes.reshape(planes.shape).transpose(np.argsort(order))[1:-1, 1:-1, 1:-1]
        tally = np.bincount(
            (first_bin + inner.astype(int)).ravel(), minlength=count * 4 * _PATTERNS
        )
        histograms.append(tally.reshape(count, -1) * 4 / side**2)
    return np.hstack(histograms)


def gabor_energy(faces: np.ndarray) -> np.ndarray:
    """The energy of 3 wavelengths × 4 directions, in 4×4 blocks."""
    bank = []
    for wavelength in (3, 6, 12):
        for angle in np.arange(4) * np.pi / 4:
            shape = (2 * wavelength + 1,) * 2
            pair = [
                cv2.getGaborKernel(shape, 0.4 * wavelength, angle, wavelength, 1, x)
                for x in (0, np.pi / 2)
            ]
            bank.append([((x - x.mean()) / wavelength**2).astype(np.float32) for x in pair])
    energies = np.empty((len(faces), len(bank), 4, 4), np.float32)
    for face, out in zip(faces.astype(np.float32), energies, strict=True):
        face /= face.std() + 1
        for pair, blocks in zip(bank, out, strict=True):
            blocks[:] = resize(cv2.magnitude(*(cv2.filter2D(face, -1, x) for x in pair)), 4)
    return energies.reshape(len(faces), -1)


def describe(recording: StoredRecording) -> dict[str, np.ndarray]:
    count, side = len(recording.rows), min(SIDE, recording.pixels.shape[1])
    parts: dict[str, list[np.ndarray]] = {"mfcc": [], "lbp_top": [], "gabor": []}
    for start in range(0, count, _CHUNK):
        ticks = np.arange(start - 1, min(start + _CHUNK, count) + 1).clip(0, count - 1)
        faces = np.stack([resize(face, side) for face in recording.inputs("video", ticks)])
        parts["mfcc"].append(mfcc(recording.inputs("sound", ticks[1:-1])))
        parts["lbp_top"].append(lbp_top(faces))
        parts["gabor"].append(gabor_energy(faces[1:-1]))
    found = {name: np.concatenate(chunks).astype(np.float32) for name, chunks in parts.items()}
    for name in ("lbp_top", "gabor"):
        found[name] = uniform_filter1d(
            found[name], NEIGHBOURS, 0, mode="nearest", origin=NEIGHBOURS // 2
        )
    changes = [
        librosa.feature.delta(found["mfcc"], order=x, axis=0, mode="nearest") for x in (1, 2)
    ]
    return found | {"mfcc_changes": np.hstack(changes)}


def write_descriptors(out: Path, shard: Path) -> None:
    with hdf5.writing(out) as file:
        for name, recording in open_recordings([shard]).items():
            hdf5.add_track(file, name).update(describe(recording))
