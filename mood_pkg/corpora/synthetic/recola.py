"""A drawn corpus in RECOLA's original layout. Face and voice each show half of what is rated."""

import wave
from pathlib import Path

import av
import numpy as np

from mood_pkg.corpora.synthetic.draw import Identity, draw_face, expression_of
from mood_pkg.corpora.synthetic.write import mark, save
from mood_pkg.corpora.tracks import TICK
from mood_pkg.media.video import SAMPLE_RATE

_RATERS = "time;FM1 ;FM2 ;FM3 ;FF1 ;FF2 ;FF3"
_DELAY = 0.4  # seconds by which the raters lag
_SIDE = 96


def _wander(times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    periods, phases = rng.uniform(4, 14, (3, 1)), rng.uniform(0, 7, (3, 1))
    return np.sin(2 * np.pi * times / periods + phases).sum(0) / 3


def _write_video(path: Path, shown: np.ndarray, rng: np.random.Generator) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    who = Identity.random(rng)
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("mpeg4", rate=25, options={"b": "600k"})
        assert isinstance(stream, av.VideoStream)
        stream.width = stream.height = _SIDE
        for valence in shown:
            picture, _ = draw_face(who, expression_of(0.7 * valence), rng, _SIDE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())


def _write_voice(path: Path, heard: np.ndarray, rng: np.random.Generator) -> None:
    """A hum that grows higher, brighter and louder with valence."""
    at = np.arange(round((len(heard) - 1) * TICK * SAMPLE_RATE)) / SAMPLE_RATE
    level = np.interp(at, np.arange(len(heard)) * TICK, heard)
    phase = 2 * np.pi * np.cumsum(rng.uniform(200, 240) * 2 ** (0.7 * level)) / SAMPLE_RATE
    voice = np.sin(phase) + (0.6 + 0.5 * level) * np.sin(7 * phase)
    samples = 3000 * 2**level * rng.uniform(0.9, 1.1) * voice + rng.normal(0, 300, len(at))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def write_recola(root: Path, subjects: int, seconds: float, seed: int = 0) -> None:
    mark(root)
    times = np.arange(round(seconds / TICK) + 1) * TICK
    for number in range(subjects):
        name, rng = f"P{16 + 2 * number}", np.random.default_rng([seed, number])
        shown, heard = _wander(times, rng), _wander(times, rng)
        kept = np.flatnonzero(rng.random(len(times) - 1) > 0.03)  # the real videos drop frames too
        _write_video(root / "RECOLA-Video-recordings" / f"{name}.mp4", shown[kept], rng)
        _write_voice(root / "RECOLA-Audio-recordings" / f"{name}.wav", heard, rng)
        timings = [f"{frame + 1};{time:.3f}" for frame, time in enumerate(times[kept])]
        save(
            root / "RECOLA-Video-timings" / f"{name}.csv",
            "\n".join(["frame;time in seconds", *timings, ""]),
        )
        for dimension, felt in (
            ("valence", shown + heard),
            ("arousal", 1.6 * heard + 0.4 * abs(shown)),
        ):
            ratings = 0.3 * np.interp(times - _DELAY, times, felt)[:, None] + rng.normal(
                0, 0.04, (len(times), 6)
            )
            rows = [";".join(f"{x:.2f}" for x in row) for row in np.column_stack([times, ratings])]
            folder = root / "RECOLA-Annotation" / "emotional_behaviour" / dimension
            save(folder / f"{name}.csv", "\n".join([_RATERS, *rows, ""]))
