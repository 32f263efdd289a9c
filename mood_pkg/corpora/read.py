"""Tell which corpus a path holds, and read it."""

from pathlib import Path

from mood_pkg.config.settings import Reading
from mood_pkg.corpora import affwild2, cremad, manifest
from mood_pkg.corpora.labelling import assign_labels
from mood_pkg.corpora.layout import folders
from mood_pkg.corpora.rated import conclude_ratings
from mood_pkg.corpora.sources import look_at_sources
from mood_pkg.corpora.track_table import annotate
from mood_pkg.corpora.tracks import Corpus
from mood_pkg.errors import InputError

# Each has recognises(folders) and read(root, folders).
READERS = [affwild2, cremad]


class UnknownLayout(InputError):
    """A folder that no reader recognises."""


def _relabel(corpus: Corpus, reading: Reading) -> None:
    """A known corpus, by another of its columns than its mood."""
    known = dict.fromkeys(name for track in corpus.tracks for name in track.columns)
    if reading.label not in known:
        what = f"has no label {reading.label!r}. Set data.label to {' or '.join(['mood', *known])}."
        raise InputError(corpus.root, what)
    corpus.label = reading.label
    corpus.caveats = [x for x in corpus.caveats if x != cremad.AS_MOOD]
    for track in corpus.tracks:
        track.mood, track.ratings = None, []
    rows = [(track, track.columns.get(reading.label, "")) for track in corpus.tracks]
    assign_labels(corpus, sorted(rows, key=lambda row: row[1]), reading)


def read_corpus(path: Path, reading: Reading | None = None, cache: Path | None = None) -> Corpus:
    """All tracks and all problems; only what leaves nothing to read is raised."""
    reading = reading or Reading()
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
        corpus = manifest.read(path, reading)
    if reading.tracks:
        annotate(corpus, reading.tracks, reading)
    if not path.is_dir():
        manifest.require_subjects(corpus, reading)
    elif reading.label != "mood":
        _relabel(corpus, reading)
    elif reading.classes or reading.cuts:
        raise InputError(path, "has the three moods. Set no data.classes or data.cuts.")
    rate = None if path.is_dir() else reading.ratings_per_second
    look_at_sources(corpus, cache, rate, strict=not path.is_dir())
    conclude_ratings(corpus)
    corpus.tracks.sort(key=lambda track: track.name)
    return corpus.concluded()
