"""A quick look at each track's pixels: how many frames, and whether they fit the ratings."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from joblib import Parallel, delayed

from mood_pkg import digests, files
from mood_pkg.corpora.tracks import Corpus, Source, Track
from mood_pkg.errors import InputError, Problem, Severity
from mood_pkg.media.crops import Crops, outline_crops
from mood_pkg.media.video import UnreadableVideo, VideoInfo, probe

_ROWS_SLACK = 2  # Aff-Wild2's own rows differ from its frames by this much
_OTHER_RATE = 1.5
_FEW_FOLDERS = 200


def _look_at_crops(track: Track, crops: Crops | Problem) -> Problem | None:
    if isinstance(crops, Problem):
        return crops
    if not len(crops.frames):
        return Problem(Severity.LEFT_OUT, track.name, f"{track.path} holds no numbered pictures.")
    track.source = Source(track.name, track.path, "crops", crops.stamp)
    track.faces, track.source_frames = crops.frames, int(crops.frames[-1]) + 1
    # Fewer crops than rows is usual, as the face may be lost before the end.
    return _compare_rows(track) if track.source_frames > track.frames else None


def _look_at_video(track: Track, probes: dict[str, dict[str, float]]) -> Problem | None:
    stamp = digests.stamp(track.path)
    known = f"{stamp} {track.path}"
    if known not in probes:
        probes[known] = vars(probe(track.path))
    info = VideoInfo(**probes[known])  # type: ignore[arg-type]
    track.source = Source(track.name, track.path, "video", stamp)
    track.source_frames, track.fps = info.frames, info.fps
    track.has_sound = info.has_sound
    if track.rating_seconds and abs(track.rating_seconds * info.fps - 1) > 0.1:
        step = f"{track.rating_seconds:.4g} s apart, but frames {1 / info.fps:.4g} s"
        raise InputError(track.where, f"its ratings are {step}. Give one rating for each frame.")
    cut_short = abs(track.frames - info.seconds * info.fps) < 0.05 * track.frames
    return _compare_rows(track, cut_short and track.frames > info.frames)


def _compare_rows(track: Track, cut_short: bool = False) -> Problem | None:
    rows, frames = track.frames, track.source_frames
    if abs(rows + track.blank_rows - frames) < abs(rows - frames):
        what = "its ratings fit the frames only if their empty lines are frames. Write -5 in those."
        raise InputError(track.where, what)
    if track.ratings_gap and rows < frames:
        what = (
            "its ratings' times start late or skip. Give a row for each frame, with -5 if unrated."
        )
        raise InputError(track.where, what)
    if abs(rows - frames) <= _ROWS_SLACK or not rows:
        return None
    what = f"has {rows} ratings for {frames} frames"
    if max(rows, frames) > _OTHER_RATE * min(rows, frames) and not cut_short:
        raise InputError(
            track.where, f"{what}. Give one for each frame, and -5 where it is unrated."
        )
    return Problem(Severity.NOTE, track.where, f"{what}; row k is read as frame k.")


def look_at_sources(corpus: Corpus, cache: Path | None) -> None:
    """Fill in each track's source. `cache` spares counting a video's frames again."""
    probes = files.read_record(cache) if cache else {}
    known, workers = len(probes), min(8, os.cpu_count() or 1)
    folders = [track.path for track in corpus.tracks if track.path.is_dir()]
    # Every crop is looked at, so that none changes unnoticed. For millions, that needs processes.
    listed = Parallel(workers if len(folders) > _FEW_FOLDERS else 1)(
        map(delayed(outline_crops), folders)
    )
    crops = dict(zip(folders, listed, strict=True))

    def look(track: Track) -> Problem | None:
        try:
            if track.path in crops:
                return _look_at_crops(track, crops[track.path])
            return _look_at_video(track, probes) if track.path.exists() else None
        except UnreadableVideo as error:
            return Problem(Severity.LEFT_OUT, track.name, str(error))
        except InputError as error:
            return error.problem

    # Threads hide a network disk's latency.
    with ThreadPoolExecutor(workers) as pool:
        corpus.problems += filter(None, pool.map(look, corpus.tracks))
    if cache and len(probes) > known:
        files.write_json(cache, probes)
