"""Telling sources by their content, so that a copied or touched corpus is the same corpus."""

import os
import sys
from dataclasses import replace

from joblib import Parallel, delayed

from mood_pkg import digests
from mood_pkg.corpora.tracks import Source, Track
from mood_pkg.errors import SourceChanged
from mood_pkg.media.crops import fingerprint_crops

_MANY_FRAMES = 200_000  # reading more takes long enough to say so, and to start processes


def _fingerprint(source: Source) -> str:
    if source.kind == "crops":
        return fingerprint_crops(source.path)
    return digests.fingerprint(source.path, *source.companions)


def add_fingerprints(tracks: list[Track], cache: digests.DigestCache) -> None:
    """Give each track's source its fingerprint. Only sources with a new stamp are read."""
    sourced = [(track, track.source) for track in tracks if track.source]
    by_path = {source.path: (track, source) for track, source in sourced}  # segments share a file
    unknown = [pair for pair in by_path.values() if not cache.get(pair[1].path, pair[1].stamp)]
    workers = 1
    if sum(track.source_frames for track, _ in unknown) > _MANY_FRAMES:
        print(f"Reading {len(unknown):,} new or touched tracks once.", file=sys.stderr)
        workers = min(8, os.cpu_count() or 1)
    found = Parallel(workers, return_as="generator")(delayed(_fingerprint)(x) for _, x in unknown)
    try:
        for (_, source), fingerprint in zip(unknown, found, strict=True):
            cache.put(source.path, source.stamp, fingerprint)
    finally:
        cache.save()  # an interrupted first reading goes on from here
    for track, source in sourced:
        track.source = replace(source, fingerprint=str(cache.get(source.path, source.stamp)))


def check_unchanged(source: Source, stamp_now: str) -> None:
    """Stop a job whose source no longer has the content that was planned."""
    if stamp_now != source.stamp and _fingerprint(source) != source.fingerprint:
        raise SourceChanged(source.path)
