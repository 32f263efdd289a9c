"""CREMA-D as downloaded: acted emotion, as its six classes or read as mood."""

import re
from pathlib import Path

from mood_pkg.corpora.layout import files, plain
from mood_pkg.corpora.tracks import MOODS, Corpus, Track
from mood_pkg.errors import Severity

_NAME = re.compile(r"(\d{4})_[A-Z]{3}_(ANG|DIS|FEA|HAP|NEU|SAD)_\w+", re.IGNORECASE)
_EMOTIONS = {
    "ANG": "anger", "DIS": "disgust", "FEA": "fear", "HAP": "happy", "NEU": "neutral", "SAD": "sad",
}  # fmt: skip
_MOODS = {"happy": "positive", "neutral": "neutral"}
_BAD_FILES = {
    "1064_IEO_DIS_MD": "holds a minute of several emotions.",
    **dict.fromkeys(
        ("1064_TIE_SAD_XX", "1076_MTI_NEU_XX", "1076_MTI_SAD_XX"), "is known to be broken."
    ),
}
AS_MOOD = (
    "CREMA-D shows acted emotion, not mood: happy is read as positive, neutral as neutral and the "
    "other four as negative."
)
_LFS_POINTER = b"version https://git-lfs"


def _video_folders(found: list[Path]) -> list[Path]:
    return [folder for folder in found if plain(folder.name) == "videoflash"]


def recognises(found: list[Path]) -> bool:
    return bool(_video_folders(found))


def read(root: Path, found: list[Path]) -> Corpus:
    corpus = Corpus("CREMA-D", root, subjects_named=True)
    corpus.caveats.append(AS_MOOD)
    for path in (x for folder in _video_folders(found) for x in files(folder, {".flv", ".mp4"})):
        if flaw := _BAD_FILES.get(path.stem.upper()):
            corpus.report(Severity.LEFT_OUT, path.stem, flaw)
        elif match := _NAME.fullmatch(path.stem):
            emotion = _EMOTIONS[match[2].upper()]
            mood = MOODS.index(_MOODS.get(emotion, "negative"))
            track = Track(path.stem, path, str(path), match[1], recording=path.stem, mood=mood)
            track.columns["emotion"] = emotion
            corpus.tracks.append(track)
        else:
            what = "is not named <actor>_<sentence>_<emotion>_<level>."
            corpus.report(Severity.LEFT_OUT, path, what)
    small = [track.path for track in corpus.tracks if track.path.stat().st_size < 1024]
    if pointers := [path for path in small if path.read_bytes().startswith(_LFS_POINTER)]:
        what = f"is one of {len(pointers)} Git LFS pointers, not videos. Run `git lfs pull`."
        corpus.report(Severity.WRONG, pointers[0], what)
    return corpus
