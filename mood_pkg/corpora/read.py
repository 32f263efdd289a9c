"""Tell which corpus a path holds, and read it."""

from pathlib import Path

from mood_pkg.corpora import affwild2, cremad, manifest
from mood_pkg.corpora.layout import folders
from mood_pkg.corpora.sources import look_at_sources
from mood_pkg.corpora.tracks import Corpus
from mood_pkg.errors import InputError

# Each has recognises(folders) and read(root, folders).
READERS = [affwild2, cremad]


class UnknownLayout(InputError):
    """A folder that no reader recognises."""


def read_corpus(path: Path, tracks: Path | None = None, cache: Path | None = None) -> Corpus:
    """All tracks and all problems; only what leaves nothing to read is raised."""
    if path.is_dir():
        found = folders(path)
        readers = [reader for reader in READERS if reader.recognises(found)]
        if len(readers) > 1:
            raise InputError(path, "holds more than one corpus. Name the folder of one.")
        if not readers:
            raise UnknownLayout(
                path,
                "holds neither Aff-Wild2 (VA_Estimation_Challenge, cropped_aligned) nor CREMA-D "
                "(VideoFlash). For your own videos, name a manifest: a CSV with `video` and "
                "`mood`.",
            )
        corpus: Corpus = readers[0].read(path, found)
    else:
        corpus = manifest.read(path)
    if tracks:
        manifest.annotate(corpus, tracks)
    look_at_sources(corpus, cache)
    corpus.tracks.sort(key=lambda track: track.name)
    return corpus.concluded()
