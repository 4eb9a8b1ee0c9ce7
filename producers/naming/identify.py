"""Gives each column of a table its bus and quantity, with all the columns and the first rows in view."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from phasorwatch.producers.naming.vocabulary import Name, understand
from phasorwatch.producers.recording import Column
from phasorwatch.stream.alignment.feed import FLAGS
from phasorwatch.stream.arrays import Floats, wrap_deg
from phasorwatch.stream.block import QUANTITIES

_NATIVE = re.compile(
    rf"\s*(?:'(?=[-+=@]))?(.+?)\s*\.\s*({'|'.join((*QUANTITIES, FLAGS)).replace('_', '[-_ ]')})"
    r"(?:\s+-|\s*[\[(]?([\w.°]+)[\])]|\s+([\w.°]+))?\s*",
    re.IGNORECASE | re.DOTALL,
)
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((19|20)\d\d[-_.]?\d\d[-_.]?\d\d|\d{10,19})([T_\- .]*\d\d([-_:.]?\d\d){1,2}([._]\d+)?Z?)?"
)
_FILLER = re.compile(r"(?<![^\W_])(raw|data|export|measurements?|results?|sheet\d*)(?![^\W_])", re.IGNORECASE)
_PHASE_SYSTEMS = ("a b c", "an bn cn", "ag bg cg", "r y b", "rn yn bn", "r s t", "rn sn tn", "l1 l2 l3", "1 2 3")
_LINE_SYSTEMS = ("ab bc ca", "rs st tr", "ry yb br", "l12 l23 l31")
_SYSTEMS = [
    dict(zip(system.split(), prefixes, strict=True))
    for systems, prefixes in ((_PHASE_SYSTEMS, ("va", "vb", "vc")), (_LINE_SYSTEMS, ("vab", "vbc", "vca")))
    for system in systems
]
_WHY_NOT = {"current": "a current", "other": "not a voltage, frequency or injection", "": "its name says no quantity"}


def identify(names: Sequence[str], stem: str, sample: Callable[[int], Floats]) -> list[Column]:
    """stem is the name of the file or sheet, and sample gives a column's first values."""
    native = {position: column for position, name in enumerate(names) if (column := _native(name, position))}
    others = [position for position in range(len(names)) if position not in native]
    by_words = _by_words([names[at] for at in others], stem, lambda index: sample(others[index]), bool(native))
    spelling: dict[str, str] = {}
    columns = [*native.values(), *(replace(column, position=others[column.position]) for column in by_words)]
    columns = [
        column
        if (bus := spelling.setdefault(column.bus.lower(), column.bus)) == column.bus
        else replace(column, bus=bus)
        for column in sorted(columns, key=lambda column: column.position)
    ]
    file_bus = _bus_of_file(stem)
    return [
        replace(column, bus=file_bus, named_by_file=True) if column.quantity and not column.bus else column
        for column in _share_device_columns(_without_twins(columns))
    ]


def _native(name: str, position: int) -> Column | None:
    """<bus>.<quantity>, perhaps with a unit. The bus's name is taken as it stands."""
    found = _NATIVE.fullmatch(name)
    if found is None:
        return None
    quantity, unit = re.sub("[- ]", "_", found[2].lower()), found[3] or found[4]
    unit = understand(f"[{unit}]").facts.get("unit") if unit else "deg" if quantity.endswith("ang") else ""
    return None if unit is None else Column(name, position, found[1], quantity, unit)


def _bus_of_file(stem: str) -> str:
    """A file's name less its date, and less any quantity, which only tells it from its sister files."""
    undated = _DATE_IN_NAME.sub(" ", stem)
    said = understand(undated)
    rest = said.bus() if said.facts.keys() & {"kind", "part"} else undated
    return " ".join(_FILLER.sub(" ", rest).split()).strip(" _-.") or "PMU"


def _by_words(names: Sequence[str], stem: str, sample: Callable[[int], Floats], has_native: bool) -> list[Column]:
    of_file = understand(_DATE_IN_NAME.sub(" ", stem))
    parsed = [understand(name) for name in names]
    if not has_native and not any(
        name.facts.get("kind") in ("voltage", "freq") or "part" in name.facts for name in parsed
    ):
        said = of_file.facts if of_file.facts.keys() & {"kind", "part"} else {}
        parsed = [name if "kind" in name.facts else Name(name.text, {**said, **name.facts}) for name in parsed]
    elif of_file.facts.get("kind") == "current":
        parsed = [replace(name, facts={"kind": "current", **name.facts}) for name in parsed]
    _settle_kinds(parsed)
    prefixes = _settle_phases(parsed, sample)

    spelling: dict[str, str] = {}
    columns = [_column(name, position, prefixes[position]) for position, name in enumerate(parsed)]
    return [
        replace(each, bus=spelling.setdefault(re.sub(r"[\W_]", "", each.bus.lower()), each.bus)) for each in columns
    ]


def _share_device_columns(columns: list[Column]) -> list[Column]:
    """A frequency or status that is named after a PMU serves all the buses that are named after it too."""
    with_voltage = list(dict.fromkeys(column.bus for column in columns if column.quantity.startswith("v")))
    known, shared = set(with_voltage), []
    for column in columns:
        if column.quantity in ("freq", "stat") and column.bus not in known and not _NATIVE.fullmatch(column.name):
            pattern = re.compile(re.escape(column.bus) + r"(?![^\W_])" * bool(column.bus))
            if buses := [bus for bus in with_voltage if pattern.match(bus)]:
                shared += [replace(column, bus=bus) for bus in buses]
                continue
        shared.append(column)
    return shared


def _settle_kinds(names: list[Name]) -> None:
    """An angle with no kind of its own has that of its magnitude: C1-Ang beside C1-Mag [Arms]."""
    kinds = {
        name.bus().lower(): name.facts["kind"] for name in names if name.facts.get("kind") in ("voltage", "current")
    }
    kinds |= {name.bus().lower(): "voltage" for name in names if name.facts.get("kind") == "voltage"}
    phases = {name.facts.get("phase") for name in names if name.facts.get("kind") == "voltage"}
    for name in names:
        if "kind" not in name.facts and name.facts.keys() & {"part", "unit"}:
            name.facts["kind"] = kinds.get(name.bus().lower(), "voltage")
        if name.facts.get("kind") != "voltage":
            continue
        # With no other phase in sight, Va is MATPOWER's angle, and Vr beside Vi is a real part.
        phase, part = name.facts.get("phase"), name.facts.get("part")
        lone_va = phase == "a" and "b" not in phases and ((part == "ang" and name.facts.get("unit")) or not part)
        if lone_va and None in phases:
            name.facts = {**name.facts, "part": "ang"}
            del name.facts["phase"]
        elif phase in ("r", "i") and "i" in phases and not part:
            name.facts = {**name.facts, "part": "re" if phase == "r" else "im"}
            del name.facts["phase"]


def _settle_phases(names: list[Name], sample: Callable[[int], Floats]) -> list[str]:
    """For each voltage column, v, va, vab, … or nothing for another sequence. Takes accepted phases out of the bus."""
    groups: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(names):
        if name.facts.get("kind") == "voltage":
            groups[re.sub(r"[\W_]", "", name.bus(without_possible_phase=True).lower())].append(position)
    prefixes = ["v"] * len(names)
    # V1, V2 and V3 beside a V4 are buses.
    numbered = any(re.fullmatch(r"[4-9]|\d\d+", name.bus()) for name in names if name.facts.get("kind") == "voltage")
    for bus, members in groups.items():
        stated = {names[member].facts.get("phase", "") for member in members}
        possible = {member: names[member].possible_phase for member in members if names[member].possible_phase}
        meaning = {"": "v", "+": "v", "0": ""}
        for system in sorted(_SYSTEMS, key=lambda system: len(stated & system.keys())):
            meaning |= {phase: prefix for phase, prefix in system.items() if phase in stated}
        accepted = _accepted_phases(possible, names, sample, named=bool(bus), many=not bus and numbered)
        for member in members:
            name = names[member]
            if possible.get(member) in accepted:
                name.spans.append(name.possible_span)
                prefixes[member] = accepted[possible[member]]
            else:
                prefixes[member] = meaning.get(name.facts.get("phase", ""), "")
    return prefixes


def _accepted_phases(
    possible: dict[int, str], names: list[Name], sample: Callable[[int], Floats], named: bool, many: bool
) -> dict[str, str]:
    """Which of a bus's possible phases are real: those that make a whole set."""
    found = set(possible.values())
    if many or not found:
        return {}
    part = {member: names[member].facts.get("part", "mag") for member in possible}
    angles = {phase: sample(member) for member, phase in possible.items() if part[member] == "ang"}
    levels = {phase: _median(sample(member)) for member, phase in possible.items() if part[member] == "mag"}
    if found <= {"0", "1", "2"} and "1" in found:
        if all(levels.get(other, 0) < 0.2 * levels.get("1", 0) for other in found - {"1"}) and (
            named or len(found) > 1
        ):
            return {"1": "v", "0": "", "2": ""}
        return {}
    accepted: dict[str, str] = {}
    for system in _SYSTEMS:
        if not system.keys() <= found:
            continue
        one, other, _ = system
        if one in angles and other in angles:
            apart = angles[one] - angles[other]
            in_degrees, in_radians = (_median(np.abs(wrap_deg(apart * scale))) for scale in (1, 180 / np.pi))
            is_set = abs(in_degrees - 120) < 25 or abs(in_radians - 120) < 10 or not (one == "1" or not named)
        else:
            is_set = named or one != "1" or levels.get("1", 1) > 2
        if is_set:
            accepted |= system | {"n": "", "0": ""}
    return accepted


def _column(name: Name, position: int, prefix: str) -> Column:
    kind, unit = name.facts.get("kind", ""), name.facts.get("unit", "")
    if kind == "voltage" and prefix:
        return Column(name.text, position, name.bus(), f"{prefix}_{name.facts.get('part', 'mag')}", unit)
    if kind in ("freq", "stat"):
        return Column(name.text, position, name.bus(), kind, unit)
    if kind in ("p", "q") and unit not in ("", "pu") and not (name.possible_phase or "phase" in name.facts):
        return Column(name.text, position, name.bus(), "p_mw" if kind == "p" else "q_mvar", unit)
    why = {"voltage": "a negative- or zero-sequence voltage", "p": "no net injection with a unit", **_WHY_NOT}
    return Column(name.text, position, ignored=why.get(kind, why["p"]))


def _without_twins(columns: list[Column]) -> list[Column]:
    """Columns with equal names are different buses, numbered in their order."""
    totals = Counter((column.bus, column.quantity) for column in columns if column.quantity)
    twinned, seen = {bus for (bus, _), count in totals.items() if count > 1}, Counter[tuple[str, str]]()
    numbered = []
    for column in columns:
        if column.quantity and column.bus in twinned:
            seen[column.bus, column.quantity] += 1
            column = replace(column, bus=f"{column.bus} #{seen[column.bus, column.quantity]}".strip())
        numbered.append(column)
    return numbered


def _median(values: Floats) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else 0.0
