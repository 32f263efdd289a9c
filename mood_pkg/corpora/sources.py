"""A quick look at each track's pixels: how many frames, and whether they fit the ratings."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from mood_pkg import digests, files
from mood_pkg.corpora.rated import (
    ROWS_SLACK,
    compare_lengths,
    compare_rows,
    interpolate,
    join_raters,
    seconds_of,
)
from mood_pkg.corpora.tracks import Corpus, Ratings, Source, Track, segment_frames
from mood_pkg.errors import InputError, Problem, Severity
from mood_pkg.media.crops import Crops, outline_crops
from mood_pkg.media.video import UnreadableVideo, VideoInfo, frame_times, probe

_FEW_FOLDERS = 200
_END_SLACK = 1  # seconds by which a segment may outlast its video


@lru_cache(16)
def _clock(video: Path, stamp: str) -> np.ndarray:
    """Kept for the video's other segments and raters, as long as its stamp holds."""
    return frame_times(video)


def _on_frames(ratings: Ratings, times: np.ndarray, track: Track, fps: float) -> np.ndarray:
    """Raters × frames, for rows with these times."""
    rows, frames = len(times), track.source_frames
    one_a_frame = np.abs(times * fps - np.arange(rows)).max() <= ROWS_SLACK
    if one_a_frame and abs(rows - frames) <= ROWS_SLACK:
        return ratings.values
    if track.path.is_dir():
        return interpolate(times, ratings.values, np.arange(frames) / fps)
    return interpolate(times, ratings.values, _clock(track.path, digests.stamp(track.path)))


def _without_clock(ratings: Ratings, track: Track, rate: float | None) -> Ratings:
    """For crops of an unknown rate, which only a row for each frame can rate."""
    ratings = ratings.by_frame or ratings
    if ratings.times is not None:
        fits = abs(len(ratings.times) - track.source_frames) <= ROWS_SLACK
    else:
        fits = rate is None or ratings.numbered
    if not fits:
        what = "has timed ratings, and crops have no clock. Give their rate in a column `fps`."
        raise InputError(track.where, what)
    return ratings


def _lay_ratings(
    track: Track, rate: float | None, *, strict: bool, length: float = 0
) -> list[Problem]:
    """Give the track a rating for each frame. `length` is what a video says of itself."""
    files, problems = [], []
    fps, frames = track.fps, track.source_frames
    for ratings in track.ratings:
        if not fps:
            ratings = _without_clock(ratings, track, rate)
        elif (times := seconds_of(ratings, frames / fps, rate)) is not None:
            files.append(_on_frames(ratings, times, track, fps))
            problems += compare_lengths(track, times[-1], frames / fps)
            continue
        files.append(ratings.values)
        rows = ratings.values.shape[1]
        if fps and ratings.numbered and rows < frames:
            problems += compare_lengths(track, rows / fps, frames / fps)
        # Aff-Wild2 has fewer crops than rows wherever the face is lost before the end.
        if length or frames > rows or (strict and not ratings.numbered):
            cut_short = rows > frames and abs(rows - length * (fps or 0)) < 0.05 * rows
            if problem := compare_rows(track, ratings, strict=strict, cut_short=cut_short):
                problems.append(problem)
    if files:
        join_raters(track, files)
    return problems


def _cut_to_segment(track: Track, info: VideoInfo) -> None:
    """From here on the track has only its segment's frames. Decoding gives their exact count."""
    assert track.segment
    start, end = track.segment
    length = max(info.seconds, info.frames / info.fps)
    if start >= length or length + _END_SLACK < end < math.inf:
        what = f"runs from {start:g} to {end:g} s, and its video lasts {length:.1f} s"
        raise InputError(track.where, f"{what}. Write start and end as seconds, or as h:mm:ss.")
    times = (
        np.arange(info.frames) / info.fps
        if track.valence is None
        else _clock(track.path, digests.stamp(track.path))
    )
    first, last = segment_frames(times, track.segment)
    track.source_frames = last - first
    if track.valence is not None:
        track.valence = track.valence[first:last]


def _look_at_crops(track: Track, crops: Crops | Problem) -> Problem | None:
    if isinstance(crops, Problem):
        return crops
    if not len(crops.frames):
        return Problem(Severity.LEFT_OUT, track.name, f"{track.path} holds no numbered pictures.")
    if track.segment:
        what = "has a start or an end, which need a video. Give each segment's crops a folder."
        return Problem(Severity.WRONG, track.where, what)
    track.source = Source(track.name, track.path, "crops", crops.stamp)
    track.faces, track.source_frames = crops.frames, int(crops.frames[-1]) + 1
    return None


def _look_at_video(track: Track, probes: dict[str, dict[str, float]]) -> VideoInfo:
    stamp = digests.stamp(track.path)
    known = f"{stamp} {track.path}"
    if known not in probes:
        probes[known] = vars(probe(track.path))
    info = VideoInfo(**probes[known])  # type: ignore[arg-type]
    track.source = Source(track.name, track.path, "video", stamp, segment=track.segment)
    track.source_frames, track.fps = info.frames, info.fps
    track.has_sound = info.has_sound
    return info


def look_at_sources(
    corpus: Corpus, cache: Path | None, ratings_per_second: float | None, *, strict: bool
) -> None:
    """Fill in each track's source and valence. `cache` spares counting a video's frames again."""
    probes = files.read_record(cache) if cache else {}
    known, workers = len(probes), min(8, os.cpu_count() or 1)
    folders = [track.path for track in corpus.tracks if track.path.is_dir()]
    # Every crop is looked at, so that none changes unnoticed. For millions, that needs processes.
    listed = Parallel(workers if len(folders) > _FEW_FOLDERS else 1)(
        map(delayed(outline_crops), folders)
    )
    crops = dict(zip(folders, listed, strict=True))

    def look(track: Track) -> list[Problem]:
        try:
            if track.path in crops:
                if problem := _look_at_crops(track, crops[track.path]):
                    return [problem]
                return _lay_ratings(track, ratings_per_second, strict=strict)
            if not track.path.exists():
                return []
            info = _look_at_video(track, probes)
            problems = _lay_ratings(track, ratings_per_second, strict=strict, length=info.seconds)
            if track.segment:
                _cut_to_segment(track, info)
            return problems
        except UnreadableVideo as error:
            return [Problem(Severity.LEFT_OUT, track.name, str(error))]
        except InputError as error:
            return [error.problem]

    # Threads hide a network disk's latency.
    with ThreadPoolExecutor(workers) as pool:
        corpus.problems += chain.from_iterable(pool.map(look, corpus.tracks))
    for track in corpus.tracks:
        if track.ratings and track.valence is None:  # it has no pixels, and is still listed
            join_raters(track, [ratings.values for ratings in track.ratings])
    if cache and len(probes) > known:
        files.write_json(cache, probes)
