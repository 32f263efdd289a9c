"""Fetching a pretrained encoder into a folder, for nodes that are offline and for model folders."""

import tempfile
from pathlib import Path
from typing import Literal

from mood_pkg import files
from mood_pkg.models.face_encoder import save_face_encoder
from mood_pkg.models.video import save_video_network
from mood_pkg.models.voice_encoder import save_voice_encoder


def fetch_encoder(
    out: Path, kind: Literal["face", "voice", "video"], name: str, given: Path | None
) -> None:
    """By its `name`, or else from a copy of what the user has `given`: a folder, or one file."""
    source = str(given.absolute()) if given else name
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as folder:
        draft = Path(folder)
        if kind == "video":
            licence: str | None = save_video_network(draft, name, given)
        else:
            licence = (save_face_encoder if kind == "face" else save_voice_encoder)(draft, source)
        for path in draft.iterdir():
            files.copy(path, out / path.name)
    files.write_json(out / files.ENCODER_RECORD, {"name": name, "licence": licence})
