"""`mood predict`."""

import json
import os
import sys
from pathlib import Path

from rich.progress import Progress

from mood_pkg.api import load_model
from mood_pkg.cli.console import err
from mood_pkg.corpora.manifest import name_by_stem
from mood_pkg.errors import InputError, UserError
from mood_pkg.predict.base import Model


def _is_live(source: str) -> bool:
    return source == "-" or (source.startswith("camera:") and not os.path.exists(source))


def _run_live(model: Model, source: str) -> None:
    from mood_pkg.predict.valence import ValenceModel

    if not isinstance(model, ValenceModel):
        raise UserError("a live source needs a valence model, such as results/models/valence.")
    for record in model.live(source):
        print(json.dumps(record), flush=True)


def _folder_names(videos: list[Path]) -> list[str]:
    """Each video's stem; where stems collide, its path below their common folder."""
    common = Path(os.path.commonpath([video.parent for video in videos]))
    names: list[str] = []
    for name in name_by_stem(videos, common):
        name = name.replace(os.sep, "_")
        while name.casefold() in map(str.casefold, names) or not name.strip("."):
            name += "_"
        names.append(name)
    return names


def _run_files(model: Model, videos: list[Path], out: Path) -> int:
    failed = 0
    out.mkdir(parents=True, exist_ok=True)
    with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("")
        for place, (video, name) in enumerate(zip(videos, _folder_names(videos), strict=True), 1):
            count = f"{place} of {len(videos)}"
            bar.reset(task, description=f"Video {count}")
            try:
                prediction = model.predict(
                    video, lambda done, total: bar.update(task, completed=done, total=total or None)
                )
                prediction.save(out / name)
            except (InputError, OSError) as error:
                failed += 1
                print(f"{count}: Error: {error}", file=sys.stderr)
                continue
            dimension = model.about.get("dimension")
            answers = [
                str(face.get("why") or face[dimension or "mood"])
                for face in prediction.summary["faces"]
            ]
            print(f"{count}: {out / name}: {'; '.join(answers) or 'no face was found'}")
    return int(failed > 0)


def predict(
    sources: list[str], folder: Path, out: Path | None, device: str, precision: str | None
) -> int:
    live = any(map(_is_live, sources))
    if live and len(sources) > 1:
        raise UserError("a live source must be the only one.")
    if not live and out is None:
        raise UserError("name a folder for the results with --out DIR.")
    model = load_model(folder, device, precision)
    if model.warning:
        print(model.warning, file=sys.stderr)
    if live:
        _run_live(model, sources[0])
        return 0
    assert out is not None
    return _run_files(model, list(dict.fromkeys(Path(os.path.abspath(x)) for x in sources)), out)
