"""An option's value comes from its flag, then its PHASORWATCH_ variable, then the config file, then its default."""

import argparse
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from phasorwatch.cli import config_file
from phasorwatch.stream.errors import InputError

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Option:
    name: str
    help: str
    read: Callable[[str], Any] = str
    """From text. `flag` makes a switch."""
    default: Any = None
    metavar: str | None = None
    many: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "PHASORWATCH_" + self.name.upper()

    def add_to(self, group: Any) -> None:
        shown = (
            ""
            if (self.default in (None, False, ()) and self.default != 0.0) or self.read is flag
            else f" (default: {self.default})"
        )
        described = {"help": (self.help + shown).replace("%", "%%"), "default": None, "dest": self.name}
        if self.read is flag:
            group.add_argument(self.flag, action="store_const", const="true", **described)
        else:
            group.add_argument(
                self.flag, action="append" if self.many else "store", metavar=self.metavar or "X", **described
            )

    def convert(self, given: Any, origin: str) -> Any:
        if isinstance(given, list) and self.name == "kafka":
            given = ",".join(map(str, given))
        if isinstance(given, list) and not self.many:
            raise InputError(f"{origin}: {self.name} takes one value")
        try:
            values = [self.read(str(each).strip()) for each in (given if isinstance(given, list) else [given])]
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{origin}: {self.name} must be {error}, not {given!r}") from None
        return values if self.many else values[0]


@dataclass(frozen=True)
class Command:
    """Its code is run(arguments) in the module of its name. A name of two words is a command within a group."""

    help: str
    groups: dict[str, tuple[Option, ...]]
    positional: dict[str, str] = field(default_factory=dict)
    """The keywords of argparse's add_argument."""

    @property
    def options(self) -> list[Option]:
        return [option for group in self.groups.values() for option in group] + list(LOGGING)


def flag(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise ValueError("true or false")
    return _TRUTHS[text.lower()]


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def number(low: float = -math.inf, high: float = math.inf, whole: bool = False) -> Callable[[str], float]:
    limits = f" from {low:g} to {high:g}" if high < math.inf else f" of {low:g} or more" if low > -math.inf else ""

    def read(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (low <= value <= high and math.isfinite(value)) or (whole and value % 1):
            raise ValueError(f"a {'whole ' * whole}number{limits}")
        return int(value) if whole else value

    return read


def choice(*allowed: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if found := [each for each in allowed if each.lower() == text.lower()]:
            return found[0]
        raise ValueError(f"one of {', '.join(allowed)}")

    return read


LOGGING = (
    Option("log_level", "debug, info, warning or error", choice("debug", "info", "warning", "error"), "info", "LEVEL"),
    Option("log_format", "text, or json for one object a line", choice("text", "json"), "text", "FORMAT"),
)
SEED = Option("seed", "seed of all randomness", number(0, 2**31 - 1, whole=True), 0, "N")
JSON = Option("json", "print one JSON value and nothing else", flag, False)
TIMES = (
    Option("time_zone", "zone of time stamps that state none, such as Europe/Berlin; else UTC", metavar="ZONE"),
    Option("date_order", "for dates such as 01/02/2026", choice("dmy", "mdy"), metavar="dmy|mdy"),
)


def resolve(arguments: argparse.Namespace, commands: Mapping[str, Command]) -> dict[str, str]:
    """Fills in the arguments, and returns where each value came from."""
    path = arguments.config or os.environ.get("PHASORWATCH_CONFIG")
    config = config_file.load(path, arguments.command, _names_by_command(commands)) if path else {}
    origins = {}
    for option in commands[arguments.command].options:
        candidates = {
            option.flag: getattr(arguments, option.name),
            option.variable: os.environ.get(option.variable) or None,
            str(path): config.get(option.name),
        }
        origin = next((origin for origin, given in candidates.items() if given is not None), None)
        setattr(arguments, option.name, option.convert(candidates[origin], origin) if origin else option.default)
        origins[option.name] = origin or "default"
    return origins


def _names_by_command(commands: Mapping[str, Command]) -> dict[str, set[str]]:
    return {name: {option.name for option in command.options} for name, command in commands.items()}
