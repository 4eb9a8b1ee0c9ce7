"""Finds each meter's real and reactive columns by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies.meters.quantities import Column, meter_name, parse

_TOTAL = re.compile(r"[a-z]+s\d+to\d+|totals?|sum", re.IGNORECASE)  # such as MFRED's AGs01To26
_ADVICE = "choose them with --columns REAL,REACTIVE"


@dataclass(frozen=True)
class Meter:
    name: str
    real: tuple[Column, ...]
    reactive: tuple[Column, ...]
    """Several where each direction has a column of its own."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.real + self.reactive


def pair(names: Sequence[str], chosen: Sequence[str] = ()) -> tuple[list[Meter], list[str]]:
    """The meters, and notes. If names pair nothing, the chosen columns are taken as real, reactive, real, …"""
    columns = [parse(name) for name in names]
    meters, left = _by_name(columns)
    notes = []
    if not meters and len(chosen) % 2 == 0 and (ordered := _in_order(columns, chosen)):
        meters, left = ordered, []
    elif not meters and sorted(str(each.kind) for each in left if each.kind) == ["reactive", "real"]:
        real, reactive = (next(each for each in left if each.kind == kind) for kind in ("real", "reactive"))
        if not (real.key(loose=True) and reactive.key(loose=True)):  # otherwise they are of two meters
            meters, left = [_meter([real], [reactive])], []
    if not meters:
        raise InputError(_why_none(columns))
    totals = [meter.name for meter in meters if _TOTAL.fullmatch(meter.name)]
    if not chosen and 0 < len(totals) < len(meters):
        meters = [meter for meter in meters if meter.name not in totals]
        notes.append(f"left out as a total of other meters: {listing(totals)}")
    if unpaired := [column.name for column in left if column.kind]:
        notes.append(f"left out for want of a real or reactive partner: {listing(unpaired)}")
    uses = Counter(meter.name for meter in meters)
    meters = [replace(meter, name=meter.real[0].name) if uses[meter.name] > 1 else meter for meter in meters]
    return meters, notes + _assumptions(meters)


def _by_name(columns: list[Column]) -> tuple[list[Meter], list[Column]]:
    place = {column.name: index for index, column in enumerate(columns)}
    meters = []
    for loose in (False, True):
        groups = defaultdict(list)
        for column in columns:
            if column.kind:
                groups[column.key(loose)].append(column)
        taken = set()
        for group in groups.values():
            real, reactive = ([each for each in group if each.kind == kind] for kind in ("real", "reactive"))
            if real and reactive:
                meters.append(_meter(real, reactive))
                taken.update(group)
        columns = [column for column in columns if column not in taken]
    return sorted(meters, key=lambda meter: place[meter.real[0].name]), columns


def _meter(real: list[Column], reactive: list[Column]) -> Meter:
    """Power goes with power and energy with energy, where there is a choice."""
    for is_energy in (False, True, None):
        alike = [[each for each in side if each.is_energy is is_energy] for side in (real, reactive)]
        if all(alike):
            real, reactive = alike
            break
    sides = _one_quantity(real), _one_quantity(reactive)
    return Meter(meter_name(sides[0] + sides[1]), *sides)


def _one_quantity(columns: list[Column]) -> tuple[Column, ...]:
    directions = [column.direction for column in columns]
    # Beside "export" or "leading" alone, the plain column is the other direction. Beside both, it is their sum.
    if len(set(directions) - {None}) > 1:
        columns = [column for column in columns if column.direction]
        directions = [column.direction for column in columns]
    is_clear = len(columns) == 1 or set(directions) in (
        {"lagging", "leading"}, {"import", "export"}, {None, "leading"}, {None, "export"}
    )  # fmt: skip
    if not is_clear or len(set(directions)) < len(columns):
        names = listing([column.name for column in columns])
        raise InputError(f"each of {names} could be one meter's {columns[0].kind} power; {_ADVICE}")
    return tuple(columns)


def _in_order(columns: list[Column], chosen: Sequence[str]) -> list[Meter]:
    """A column of a long table is chosen by its own name, which follows its meter's and a point."""
    by_name = {column.name.lower(): column for column in columns}
    meters = []
    for first, second in zip(chosen[::2], chosen[1::2], strict=True):
        for real in (column for name, column in by_name.items() if f".{name}".endswith(f".{first.lower()}")):
            prefix = real.name[: -len(first)]
            reactive = by_name.get((prefix + second).lower())
            if reactive is None:
                continue
            if real is reactive or (real.kind and real.kind == reactive.kind):
                raise InputError(
                    f"{listing([first, second])} are both {real.kind or 'one column'}; "
                    "a power factor needs a real and a reactive column"
                )
            if real.kind == "reactive" or reactive.kind == "real":
                real, reactive = reactive, real
            meters.append(Meter(prefix[:-1] or meter_name([real, reactive]), (real,), (reactive,)))
    return meters


def _why_none(columns: list[Column]) -> str:
    names = {kind: [each.name for each in columns if each.kind == kind] for kind in ("real", "reactive")}
    for kind, example in (("reactive", "Q or kvar"), ("real", "P or kW")):
        if not names[kind]:
            return (
                f"no column is named as {kind} power or energy (such as {example}), and a power factor needs one. "
                f"There are {listing([each.name for each in columns])}; if two of them are meant, {_ADVICE}"
            )
    return f"the names do not say which of {listing(names['real'])} goes with {listing(names['reactive'])}; {_ADVICE}"


def _assumptions(meters: list[Meter]) -> list[str]:
    notes = []
    if unsure := [meter.name for meter in meters if len({each.scale is None for each in meter.columns}) > 1]:
        notes.append(f"only one column names its unit, and the other is taken to match it: {listing(unsure)}")
    if relative := [meter.real[0].name for meter in meters if meter.real[0].name.lower().endswith("pload")]:
        notes.append(
            f"{printable(relative[0])} and its like are taken as they stand; SimBench's own profiles are relative, "
            "so multiply them by a load's pLoad and qLoad for its true power factor"
        )
    return notes
