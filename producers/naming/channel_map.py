"""The channel map: what a user states about their files, where names and values cannot tell."""

import re
import tomllib
import zoneinfo
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import tomli_w

from phasorwatch.producers.naming.conversion import READABLE, UNITS
from phasorwatch.producers.recording import Column, Recording
from phasorwatch.stream.block import MAX_RATE_FPS, MIN_RATE_FPS
from phasorwatch.stream.errors import InputError

VERSION = 1
_GUIDE = f"""\
# A phasorwatch channel map. Edit it, and pass it with --map. Any of these may be added here at the top:
#   rate_fps = 30                 time_zone = "Europe/Berlin"     date_order = "dmy"
#   time_column = "Timestamp"     nominal_hz = 50
# Under [nominal_kv], give a bus's line-to-line kV ("*" for all) to have its magnitudes in per unit.
# Under [files], a name may hold * and ?, and a column is either "ignore" or has:
#   quantity: {" ".join(READABLE)}
#   unit: {" ".join(UNITS)}

"""


@dataclass(frozen=True)
class ChannelMap:
    rate_fps: float | None = None
    time_zone: str | None = None
    """Of time stamps that do not state one. Without it they are UTC."""
    date_order: str | None = None
    time_column: str | None = None
    nominal_hz: float | None = None
    nominal_kv: Mapping[str, float] = field(default_factory=dict)
    files: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tables = all(isinstance(table, Mapping) for table in (self.nominal_kv, self.files))
        if not tables or not all(isinstance(columns, Mapping) for columns in self.files.values()):
            raise InputError("nominal_kv, files and each file under files must be tables")
        checks = {
            f"the rate must be a number of frames/s up to {MAX_RATE_FPS:,}": self.rate_fps is None
            or (isinstance(self.rate_fps, int | float) and MIN_RATE_FPS <= self.rate_fps <= MAX_RATE_FPS),
            f"unknown time zone {self.time_zone!r}; use a name such as Europe/Berlin": self.time_zone is None
            or (isinstance(self.time_zone, str) and self.time_zone in zoneinfo.available_timezones()),
            "the date order must be dmy or mdy": self.date_order in (None, "dmy", "mdy"),
            "time_column must be a name": isinstance(self.time_column, str | None),
            "nominal_hz must be 50 or 60": self.nominal_hz in (None, 50, 60),
            "each nominal_kv must be a number above 0": all(
                isinstance(kv, int | float) and kv > 0 for kv in self.nominal_kv.values()
            ),
        }
        for name, entry in ((name, entry) for columns in self.files.values() for name, entry in columns.items()):
            checks[f'column {name!r} must be "ignore", or have a bus, a known quantity and perhaps a known unit'] = (
                entry == "ignore"
                or (isinstance(entry, Mapping) and entry.keys() <= {"bus", "quantity", "unit"} and "bus" in entry
                    and entry.get("quantity") in READABLE and entry.get("unit", "") in ("", *UNITS))
            )  # fmt: skip
        if problems := [problem for problem, holds in checks.items() if not holds]:
            raise InputError("; ".join(problems))

    @classmethod
    def load(cls, path: str | Path) -> "ChannelMap":
        try:
            stated = tomllib.loads(Path(path).read_text("utf-8-sig"))
            if (version := stated.pop("version", VERSION)) != VERSION:
                raise InputError(f"channel map version {version!r} is unknown; this release reads version {VERSION}")
            if unknown := stated.keys() - {known.name for known in fields(cls)}:
                raise InputError(f"unknown key {min(unknown)!r}")
            return cls(**stated)
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error

    def apply(self, source: str, columns: list[Column]) -> list[Column]:
        """The columns, with whatever the map says of them."""
        stated: dict[str, Any] = {}
        for pattern, entries in self.files.items():
            if self._covers(pattern, source):
                stated |= {_spaced(name).lower(): entry for name, entry in entries.items()}
        if not stated:
            return columns
        applied = []
        for column, key in zip(columns, _keys(columns), strict=True):
            entry = stated.get(key.lower())
            if entry == "ignore":
                column = Column(column.name, column.position, ignored=column.ignored or "the channel map says so")
            elif entry:
                column = Column(
                    column.name, column.position, str(entry["bus"]), entry["quantity"], entry.get("unit", "")
                )
            applied.append(column)
        return list(dict.fromkeys(applied))

    def unmatched(self, recordings: Sequence[Recording]) -> list[str]:
        """What is stated and fits nothing, so perhaps is misspelt. A map may well name more files than are given."""
        buses = {column.bus for recording in recordings for column in recording.columns}
        found, fitting = [f"bus {bus!r}" for bus in self.nominal_kv if bus != "*" and bus not in buses], False
        for pattern, entries in self.files.items():
            if covered := [recording for recording in recordings if self._covers(pattern, recording.name)]:
                names = {_spaced(column.name).lower() for recording in covered for column in recording.columns}
                found += [f"column {name!r}" for name in entries if names.isdisjoint(_spellings(name))]
                fitting = True
        return found if fitting else found + [f"file {pattern!r}" for pattern in self.files]

    def to_toml(self, recordings: Sequence[Recording]) -> str:
        """This map with every column spelled out, for the user to edit."""
        files = {}
        for recording in recordings:
            files[recording.name] = {
                key: {"bus": column.bus, "quantity": column.quantity, **({"unit": column.unit} if column.unit else {})}
                if column.quantity
                else "ignore"
                for column, key in zip(recording.columns, _keys(recording.columns), strict=True)
            }
        stated = {name: value for name, value in vars(replace(self, files=files)).items() if value is not None}
        return _GUIDE + tomli_w.dumps({"version": VERSION, **stated})

    def _covers(self, pattern: str, source: str) -> bool:
        """A pattern fits the end of a path, so that a map holds whichever folder the command is run from."""
        if source in self.files and not re.search(r"[*?[]", pattern):
            return pattern == source  # and not x.csv for site/x.csv
        path, parts = Path(source).absolute(), Path(pattern).parts
        literally = pattern == source or path.parts[-len(parts) :] == parts
        return literally or fnmatch(source, pattern) or (bool(parts) and path.match(pattern))


def _spaced(name: str) -> str:
    return " ".join(name.split()) or "(no name)"


def _spellings(key: str) -> tuple[str, str]:
    """With and without the number that _keys may have added."""
    name = _spaced(key).lower()
    return name, re.sub(r" #\d+$", "", name)


def _keys(columns: list[Column]) -> list[str]:
    """A name for each entry that no other has in any letter case: blank and repeated names get a number."""
    seen: Counter[str] = Counter()
    keys = []
    for column in columns:
        name = _spaced(column.name)
        seen[name.lower()] += 1
        keys.append(name if seen[name.lower()] == 1 else f"{name} #{seen[name.lower()]}")
    return keys
