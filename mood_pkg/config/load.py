"""Lay a study's `config.yaml` over the root one, and say on which line each mistake is."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from mood_pkg.config.schema import Config, Conflict, unknown_setting
from mood_pkg.config.settings import is_built_in
from mood_pkg.errors import InputError, UserError
from mood_pkg.text import read_text

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the workflow inside the package; a checkout has it one level up.
WORKFLOW = _PACKAGE / "workflow" if (_PACKAGE / "workflow").is_dir() else _PACKAGE.parent
PRESETS = _PACKAGE / "presets"

Key = tuple[str, ...]
# Names and paths, which keep their letter case.
_VERBATIM = {
    "corpus", "tracks", "images", "trained", "weights", "encoder", "backbone", "voice",
    "stage_dir", "account", "partition", "gres",
}  # fmt: skip
_MAX_DEPTH = 4  # that of sweep.custom.TABLE.SETTING; aliases could nest without end


def _name(spelt: Any) -> str:
    # T is the papers' temperature, so it must not pass for t.
    return "T" if spelt == "T" else str(spelt).casefold().replace("-", "_")


def _lines(node: Any, above: Key = ()) -> Iterator[tuple[Key, int]]:
    if node is not None and node.id == "mapping" and len(above) < _MAX_DEPTH:
        for name, value in node.value:
            key = (*above, _name(name.value))
            yield key, name.start_mark.line + 1
            yield from _lines(value, key)


def _parse(path: Path) -> tuple[Any, dict[Key, str]]:
    """The file with every scalar as text, so that `007` stays as typed; and each key's place."""
    text = read_text(path, max_bytes=2**20)
    yaml = YAML(typ="base")
    try:
        settings, lines = yaml.load(text), list(_lines(yaml.compose(text)))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or error
        raise InputError(
            where, f"is not valid YAML: {cause}. Indent with spaces, and give each key once."
        ) from None
    places: dict[Key, str] = {(): str(path)}
    for key, line in lines:
        if key in places:
            raise InputError(f"{path}, line {line}", f"{'.'.join(key)} is given twice. Keep one.")
        places[key] = f"{path}, line {line}"
    return settings, places


def _tidy(value: Any, key: Key = ()) -> Any:
    """The settings with names and values in lower case, and None for each way to write nothing."""
    if value is None or len(key) > _MAX_DEPTH + 1:
        return None
    if isinstance(value, Mapping):
        return {_name(name): _tidy(x, (*key, _name(name))) for name, x in value.items()}
    if isinstance(value, list | tuple):
        return [_tidy(item, (*key, "")) for item in value]
    text = str(value).strip()
    if key == ("data", "classes", ""):  # "None" may be a class
        return text
    if text.casefold() in ("", "null", "~", "none"):
        return None
    setting = ".".join(filter(None, key)).rpartition(".")[2]
    return text if setting in _VERBATIM and not is_built_in(text.casefold()) else text.casefold()


def _overlay(base: Any, given: Any, default: Any) -> Any:
    """`given` over `base`. The default tells sections and lists from plain settings."""
    if isinstance(default, list) and not isinstance(given, list):
        return [] if given is None else [given]
    if isinstance(default, dict) and given is None:
        return base
    if isinstance(default, dict) and isinstance(base, dict) and isinstance(given, dict):
        changed = {x: _overlay(base.get(x), given[x], default.get(x)) for x in given}
        return base | changed
    return given


def _is_in(tree: Any, key: Key) -> bool:
    return not key or (isinstance(tree, dict) and key[0] in tree and _is_in(tree[key[0]], key[1:]))


def _explain(error: ErrorDetails) -> tuple[Key, str]:
    """The setting at fault, and what is wrong with it."""
    key = tuple(part for part in error["loc"] if isinstance(part, str))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, Conflict):
        key = (*key, cause.setting)
    name = ".".join(key) or "the file"
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return key, unknown_setting(name)
    if error["type"] in ("model_type", "dataclass_type"):
        return key, f"{name} must hold settings, each as `name: value` on a line of its own."
    if error["type"] == "value_error":
        return key, f"{name} {cause}"
    given = "empty" if error["input"] is None else repr(error["input"])
    return key, f"{name} is {given}. {error['msg']}."


def load(study: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """The settings of the study in a folder; `overrides` are Snakemake's `--config`."""
    defaults = _tidy(_parse(WORKFLOW / "config.yaml")[0])
    settings = defaults
    places: dict[Key, str] = {(): "the defaults"}
    if study is not None:
        path = study / "config.yaml"
        if not path.is_file():
            raise UserError(f"{path.absolute()} is missing. Start a study with `mood init DIR`.")
        given, places = _parse(path)
        settings = _overlay(settings, _tidy(given), defaults)
    overrides = _tidy(overrides or {})
    try:
        return Config.model_validate(
            _overlay(settings, overrides, defaults), context={"study": study or Path()}
        )
    except ValidationError as failure:
        mistakes = []
        for key, what in map(_explain, failure.errors()):
            place = places.get(key, places[()])
            if key and _is_in(overrides, key):
                place = "the command line"
            mistakes.append(f"{place}: {what}")
        raise UserError("\n".join(dict.fromkeys(mistakes))) from None
