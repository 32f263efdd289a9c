"""Fetching a pretrained encoder into a folder, for nodes that are offline and for model folders."""

import tempfile
from pathlib import Path
from typing import Literal

from mood_pkg import files
from mood_pkg.models.face_encoder import save_face_encoder
from mood_pkg.models.voice_encoder import save_voice_encoder


def fetch_encoder(
    out: Path, kind: Literal["face", "voice"], name: str, folder: Path | None
) -> None:
    """From the hub by its `name`, or else from a copy of the user's `folder`."""
    save = save_face_encoder if kind == "face" else save_voice_encoder
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as draft:
        licence = save(Path(draft), str(folder.absolute()) if folder else name)
        for path in Path(draft).iterdir():
            files.copy(path, out / path.name)
    files.write_json(out / files.ENCODER_RECORD, {"name": name, "licence": licence})
