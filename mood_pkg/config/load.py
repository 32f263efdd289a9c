"""Lay a study's `config.yaml` over the root one, and check the result."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from mood_pkg.config.settings import EMOFAN_SIZE, Config, SiameseRecipe, TableName
from mood_pkg.errors import InputError, UserError
from mood_pkg.text import read_text

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the workflow inside the package; a checkout has it one level up.
WORKFLOW = _PACKAGE / "workflow" if (_PACKAGE / "workflow").is_dir() else _PACKAGE.parent
PRESETS = _PACKAGE / "presets"

Key = tuple[str, ...]
# Names and paths, which must keep their letter case and are never read as numbers.
_VERBATIM = {"corpus", "tracks", "images", "trained", "weights", "encoder"} | {
    "stage_dir", "account", "partition", "gres"
}  # fmt: skip
_SWEPT = {
    "n": ("clips", "n"),
    "t": ("clips", "t"),
    "temperature": ("distillation", "temperature"),
    "alpha": ("distillation", "alpha"),
    "backbone": ("network", "backbone"),
    "seeds": ("siamese", "seed"),
}
_CUSTOM = "sweep", "custom"
_RUN_SECTIONS = "clips", "network", "training", "distillation"
_RESERVED = {*get_args(TableName), "valence"}
_ADAPTER = TypeAdapter(tuple[Config], config=ConfigDict(allow_inf_nan=False))


def _parse(path: Path) -> tuple[Any, dict[Key, int]]:
    """The file with every scalar as text, so that `007` and `no` stay as typed; and keys' lines."""
    text = read_text(path, max_bytes=2**20)
    yaml = YAML(typ="base")
    try:
        return yaml.load(text) or {}, dict(_lines(yaml.compose(text), ()))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or error
        raise InputError(
            where, f"is not valid YAML: {cause}. Indent with spaces, and give each key once."
        ) from None


def _lines(node: Any, above: Key) -> Iterator[tuple[Key, int]]:
    if node is not None and node.id == "mapping" and len(above) < 3:
        for name, value in node.value:
            key = (*above, str(name.value))
            yield key, name.start_mark.line + 1
            yield from _lines(value, key)


def _keys(tree: Mapping[str, Any], above: Key = ()) -> Iterator[Key]:
    for name, value in tree.items():
        yield (*above, name)
        if isinstance(value, dict):
            yield from _keys(value, (*above, name))


def _scalar(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple):
        return [_scalar(item, name) for item in value]
    if value is None or isinstance(value, Mapping):
        return value
    text = str(value).strip()
    if text.casefold() in ("", "null", "~", "none"):
        return None
    return text if name in _VERBATIM else text.casefold()


class _Overlay:
    """Settings as text, and where each was given."""

    def __init__(self) -> None:
        self.defaults, _ = _parse(WORKFLOW / "config.yaml")
        self.values: dict[Key, Any] = {}
        self.places: dict[Key, str] = {}
        self.mistakes: list[str] = []
        self.add(self.defaults, "the defaults", {})

    def add(self, given: Any, source: str, lines: dict[Key, int]) -> None:
        self._add(given, self.defaults, (), (), source, lines, set())

    def _add(
        self, given: Any, known: Any, key: Key, typed: Key, source: str,
        lines: dict[Key, int], seen: set[Key],
    ) -> None:  # fmt: skip
        place = f"{source}, line {lines[typed]}" if typed in lines else source
        if key in seen:
            self.mistakes.append(f"{place}: {'.'.join(key)} is given twice. Keep one.")
        seen.add(key)
        if not isinstance(known, dict):
            value = _scalar(given, key[-1])
            if isinstance(known, list) and not isinstance(value, list):
                value = [] if value is None else [value]
            self.values[key], self.places[key] = value, place
        elif isinstance(given, Mapping):
            for spelt, value in given.items():
                # T is the papers' temperature, so it must not pass for t.
                name = "T" if spelt == "T" else str(spelt).casefold().replace("-", "_")
                if name in known:
                    below = (*key, name), (*typed, spelt)
                    self._add(value, known[name], *below, source, lines, seen)
                else:
                    line = lines.get((*typed, spelt))
                    where = f"{source}, line {line}" if line else source
                    self.mistakes.append(f"{where}: {self._unknown((*key, name))}")
        elif _scalar(given, "") is not None:
            what = ".".join(key) or "the file"
            self.mistakes.append(
                f"{place}: {what} must hold settings, as in `{next(iter(known))}: …`."
            )

    def _unknown(self, key: Key) -> str:
        name = "temperature" if key[-1] == "T" else key[-1]

        def likeness(other: Key) -> float:
            same_section = other[:-1] == key[:-1]
            spelt = ".".join(other) if "." in name else other[-1]
            return difflib.SequenceMatcher(None, name, spelt).ratio() + 0.15 * same_section

        nearest = max(_keys(self.defaults), key=likeness)
        return f"unknown setting {'.'.join(key)}. The nearest is {'.'.join(nearest)}."

    def validate(self, values: dict[Key, Any], blame: Key | None = None) -> Config | None:
        tree: dict[str, Any] = {}
        values = {**values, _CUSTOM: {}}  # those are checked one by one, later
        for key, value in values.items():
            section = tree
            for name in key[:-1]:
                section = section.setdefault(name, {})
            section[key[-1]] = value
        try:
            return _ADAPTER.validate_python([tree])[0]
        except ValidationError as error:
            for found in error.errors():
                key = blame or tuple(str(x) for x in found["loc"][1:] if isinstance(x, str))
                given = found["input"]
                if key == ("network",):  # its own check is of the backbone
                    key = (*key, "backbone")
                if found["type"] == "value_error":
                    given = given["backbone"]
                self.blame(key, f"is {given!r}. {found['msg']}.")
            return None

    def blame(self, key: Key, what: str) -> None:
        self.mistakes.append(f"{self.places[key]}: {'.'.join(key)} {what}")

    def check_together(self, config: Config) -> None:
        for name, base in _SWEPT.items():
            swept = getattr(config.sweep, name)
            extremes: set[Any] = {min(swept), max(swept)} if swept else set()
            for value in sorted({*swept} if name == "backbone" else extremes)[:10]:
                self.validate(self.values | {base: value}, blame=("sweep", name))
        siamese, recipe = config.siamese, SiameseRecipe.of(config.siamese)
        if siamese.images and siamese.trained:
            self.blame(("siamese", "trained"), "is given beside siamese.images. Keep one.")
        if (recipe.encoder == "emofan") != bool(siamese.weights):
            self.blame(("siamese", "encoder"), "must be emofan if, and only if, it has weights.")
        if recipe.encoder == "emofan" and recipe.size != EMOFAN_SIZE:
            self.blame(("siamese", "size"), f"must be {EMOFAN_SIZE} or null for emofan.")
        for name in ("features", "cost", "gamma", "delays", "smoothing"):
            lowest = min(getattr(config.valence.svr, name))
            if lowest < 0 or (lowest == 0 and name not in ("delays", "smoothing")):
                self.blame(("valence", "svr", name), f"holds {lowest}. Give positive numbers.")
        if len(set(config.data.template)) < 5:
            self.blame(("data", "template"), "must hold five different points.")

    def custom_tables(self) -> dict[str, dict[str, tuple[Any, ...]]]:
        """Each value is checked, and typed, as the setting that it stands for."""
        given, tables = self.values[_CUSTOM] or {}, {}
        if not isinstance(given, Mapping):
            given = {str(given): None}
        for name, axes in given.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or name in _RESERVED:
                self.blame(_CUSTOM, f"names a table {name!r}. Use a new name of a-z, 0-9 and _.")
            elif not isinstance(axes, Mapping) or not 1 <= len(axes) <= 2:
                self.blame(_CUSTOM, f"must give {name} one or two settings, each with its values.")
            else:
                tables[name] = {axis.casefold(): self._axis(axis, axes[axis]) for axis in axes}
        return tables

    def _axis(self, axis: str, values: Any) -> tuple[Any, ...]:
        key = tuple(axis.casefold().split("."))
        if key not in self.values:
            self.blame(_CUSTOM, f"has an {self._unknown(key)}")
        elif (
            key[0] not in _RUN_SECTIONS
            or not isinstance(values, list)
            or not 0 < len(values) <= 1000
        ):
            sections = ", ".join(_RUN_SECTIONS)
            self.blame(_CUSTOM, f"needs a list of up to 1,000 values for a setting of {sections}.")
        else:
            tried = (self.validate(self.values | {key: x}, _CUSTOM) for x in _scalar(values, ""))
            return tuple(dict.fromkeys(getattr(getattr(x, key[0]), key[1]) for x in tried if x))
        return ()


def load(study: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """The settings of the study in a folder; `overrides` are Snakemake's `--config`."""
    overlay = _Overlay()
    if study is not None:
        path = study / "config.yaml"
        if not path.is_file():
            raise UserError(f"{path.absolute()} is missing. Start a study with `mood init DIR`.")
        given, lines = _parse(path)
        overlay.add(given, str(path), lines)
    overlay.add(overrides or {}, "the command line", {})
    config = overlay.validate(overlay.values)
    if config:
        overlay.check_together(config)
        config.sweep.custom.update(overlay.custom_tables())
    if config is None or overlay.mistakes:
        raise UserError("\n".join(overlay.mistakes))
    return _anchored(config, study or Path())


def _anchored(config: Config, study: Path) -> Config:
    def anchor(section: Any) -> Any:
        paths = {k: v for k, v in vars(section).items() if isinstance(v, Path)}
        return replace(
            section, **{k: study.absolute() / os.path.expanduser(v) for k, v in paths.items()}
        )

    lists = {k: v for k, v in vars(config.sweep).items() if isinstance(v, tuple)}
    distinct: dict[str, Any] = {k: tuple(dict.fromkeys(v)) for k, v in lists.items()}
    return replace(
        config,
        data=anchor(config.data),
        siamese=anchor(config.siamese),
        valence=anchor(config.valence),
        sweep=replace(config.sweep, **distinct),
    )
