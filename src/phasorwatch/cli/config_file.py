"""The TOML file of options. One may serve all commands."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from phasorwatch.stream.errors import InputError

_SHOWS = {"config": "monitor"}


def load(path: str, command: str, options: Mapping[str, Set[str]]) -> dict[str, Any]:
    """The values for one command. `options` names those of each.

    A section that is named for a command holds for it alone, and before the rest. Any other only groups keys:
    [kafka] user = … is kafka_user."""
    try:
        stated = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    everywhere = {name for names in options.values() for name in names}
    scopes: dict[str, dict[str, Any]] = {scope: {} for scope in ("", *options)}
    for sections, key, value in _entries(stated, ()):
        words = " ".join(sections).lower().replace("_", "-").split()
        scope = next((name for name in options if words[: len(name.split())] == name.split()), "")
        known, group = options.get(scope, everywhere), words[len(scope.split()) :]
        spellings = ["_".join(parts).lower().replace("-", "_") for parts in ([*group[-1:], key], [key])]
        name = next((spelling for spelling in spellings if spelling in known), None)
        if name is None:
            near = difflib.get_close_matches(spellings[0], known, 1)
            where, hint = f" for {scope}" * bool(scope), f"; did you mean {near[0]}?" if near else ""
            raise InputError(f"{path}: unknown setting {key!r}{where}{hint}")
        if scopes[scope].setdefault(name, value) != value:
            raise InputError(f"{path}: {name} is set twice")
    return scopes[""] | scopes[_SHOWS.get(command, command)]


def _entries(table: Mapping[str, Any], sections: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _entries(value, (*sections, key))
        else:
            yield sections, key, value
