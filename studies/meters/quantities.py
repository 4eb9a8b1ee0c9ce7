"""What a column's name says of it: real or reactive, power or energy, its unit, its direction and its meter."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Kind = Literal["real", "reactive"]
Nature = Literal["register", "energy", "store", "level", "untold"]

_WORD = re.compile(r"[^\W\d_]+|\d+")
# Three small letters first, so that ActivePower splits and kWh and kVarh do not.
_CAMEL = re.compile(r"(?<=[a-z]{3})(?=[A-Z][a-z]|K[WV])")
_UNIT = re.compile(r"(k|kilo|m|mega|g|)(w|watts?|vars?)(h|hr|hours?|)")
_PREFIXES = {"": 1.0, "k": 1e3, "kilo": 1e3, "m": 1e6, "mega": 1e6, "g": 1e9}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys("active real activa attiva activepower wirkleistung wirkenergie wirkarbeit".split(), "real"),
    **dict.fromkeys(
        "reactive réactive reactiva reattiva reactivepower blindleistung blindenergie blindarbeit".split(), "reactive"
    ),
}
_LETTERS: dict[str, Kind] = {"p": "real", "pload": "real", "q": "reactive", "qload": "reactive"}
_DIRECTIONS = {
    **dict.fromkeys("lag lagging inductive ind induktiv".split(), "lagging"),
    **dict.fromkeys("lead leading capacitive cap kapazitiv".split(), "leading"),
    **dict.fromkeys("import imported imp delivered del bezug".split(), "import"),
    **dict.fromkeys("export exported exp received rec einspeisung".split(), "export"),
}
_POWER = frozenset("power activepower reactivepower wirkleistung blindleistung".split())
_ENERGY = frozenset("energy wirkenergie blindenergie wirkarbeit blindarbeit".split())
# Often written on one column of a pair only, as in Usage_kWh beside Lagging_Current_Reactive_Power_kVarh.
_FILLERS = frozenset("usage use consumption demand load current total net cumulative register reading hh".split())
_OTHER_QUANTITIES = frozenset("factor pf apparent va kva kvah mva voltage frequency price cost".split())
_OTHER_AMOUNTS = frozenset(("kvah", "cost"))
# These are levels even in kWh: 45 EUR/MWh, or 200 MWh installed.
_LEVEL = re.compile(r"\b(price|capacity|installed|soc|state of charge|stored|(eur|usd|gbp|per) [kmg]wh)\b")
_PRICE_UNIT = re.compile(r"([€$£¢]|\b(p|ct?)) ?/ ?[kmg]wh", re.IGNORECASE)
_NO_TOTALS = frozenset("temperature temp pressure interval".split())
# These may name what a store holds, or the meter of a battery or a floor.
_STORES = frozenset("battery storage reservoir tank level speicher füllstand".split())
_REGISTERS = frozenset("register cumulative cumulated accumulated counter totalizer zählerstand".split())


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind | None
    is_energy: bool | None
    scale: float | None
    """Watts, vars, watt-hours or var-hours in one of its units, where the name has a unit."""
    direction: str | None
    rest: tuple[tuple[str, int], ...]
    """The words that may name its meter, each with its place in the name."""

    def key(self, loose: bool) -> tuple[str, ...]:
        """What the columns of one meter have in common. Loosely, P1_kW and Q1_kvar are both of meter 1."""
        words = [word for word, _ in self.rest if word.lower() not in _DIRECTIONS]
        if not loose:
            return tuple(words)
        words = [word.lower() for word in words if word.lower() not in _FILLERS]
        letters = [index for index, word in enumerate(words) if _LETTERS.get(word) == self.kind]
        return tuple(word for index, word in enumerate(words) if index not in letters[-1:])


def parse(name: str) -> Column:
    """A unit outweighs a word, and a word a letter. The last of each counts, since the meter comes first.

    >>> column = parse("Flat 7.Lagging reactive energy (kvarh)")
    >>> column.kind, column.is_energy, column.scale, column.direction, column.key(loose=False)
    ('reactive', True, 1000.0, 'lagging', ('Flat', '7'))
    """
    words = _words(name)
    lowered = [word.lower() for word, _ in words]
    units = [(index, unit) for index, word in enumerate(lowered) if (unit := _UNIT.fullmatch(word))]
    stated = [index for index, word in enumerate(lowered) if word in _KINDS]
    letters = [index for index, word in enumerate(lowered) if word in _LETTERS]
    # In "Block W.q" and "W1.reactive", the W belongs to the meter.
    if units and lowered[units[-1][0]] == "w" and max(stated + letters, default=-1) > units[-1][0]:
        units.pop()
    kind: Kind | None = None
    is_energy = True if _ENERGY.intersection(lowered) else False if _POWER.intersection(lowered) else None
    scale, used = None, stated[-1:]
    if units:
        index, unit = units[-1]
        # Exports do label reactive power in kW.
        is_reactive = unit[2].startswith("var") or any(_KINDS[lowered[each]] == "reactive" for each in used)
        kind, is_energy, scale = "reactive" if is_reactive else "real", bool(unit[3]), _PREFIXES[unit[1]]
        used.append(index)
    elif stated:
        kind = _KINDS[lowered[stated[-1]]]
    elif letters:
        kind, used = _LETTERS[lowered[letters[-1]]], letters[-1:]
    elif is_energy is not None:
        kind = "real"
    judged_from = min(used, default=0) if scale else max(min(used, default=0) - 1, 0)
    if _OTHER_QUANTITIES.intersection(lowered[judged_from:]):
        kind = None
    direction = next((_DIRECTIONS[word] for word in reversed(lowered) if word in _DIRECTIONS), None)
    rest = [word for index, word in enumerate(words) if index not in used and lowered[index] not in _POWER | _ENERGY]
    return Column(name, kind, is_energy, scale, direction, tuple(rest))


def adds_up(name: str) -> bool | None:
    """Whether readings are amounts in their intervals, as energy is, or levels, as power is. None if it is not told.

    >>> [adds_up(name) for name in ("energy(kWh/hh)", "p_mw", "price per kWh", "Flat 7")]
    [True, False, False, None]
    """
    words, column = {word.lower() for word, _ in _words(name)}, parse(name)
    if _is_level(name) or (column.kind is None and words & _OTHER_QUANTITIES):
        return bool(words & _OTHER_AMOUNTS)
    return column.is_energy


@lru_cache(maxsize=64)  # in a long table, every meter has the same column
def nature(name: str) -> Nature:
    """What a name says of whether its column could be a running total. A level cannot, nor an interval's own amount.

    >>> [nature(name) for name in ("Cumulative kWh", "net kWh", "battery kWh", "EUR/MWh", "wind_MW", "Flat 7")]
    ['register', 'energy', 'store', 'level', 'level', 'untold']
    """
    words, column, is_amount = {word.lower() for word, _ in _words(name)}, parse(name), adds_up(name)
    # The word power, with no unit, is often written for energy.
    if words & _NO_TOTALS or _is_level(name) or (is_amount is False and (column.scale or not column.kind)):
        return "level"
    if words & _REGISTERS:
        return "register"
    return "store" if words & _STORES else "energy" if is_amount else "untold"


def _is_level(name: str) -> bool:
    return bool(_PRICE_UNIT.search(name) or _LEVEL.search(" ".join(word.lower() for word, _ in _words(name))))


def meter_name(columns: Sequence[Column]) -> str:
    """The part of the first name that all share, as it was written.

    >>> meter_name([parse("HLS_A_3.7_pload"), parse("HLS_A_3.7_qload")]), meter_name([parse("P"), parse("Q")])
    ('HLS_A_3.7', 'meter')
    """
    first = columns[0]
    # The reader writes <meter>.<column>, and that meter's name is kept whatever words are in it.
    head = first.name.rpartition(".")[0]
    if head and all(each.name.rpartition(".")[0] == head for each in columns):
        tails = [parse(each.name[len(head) + 1 :]) for each in columns]
        if all(tail.kind and not tail.key(loose=True) for tail in tails):
            return head
    shared = set.intersection(*({word.lower() for word, _ in each.rest} for each in columns))
    kept = [(place, place + len(word)) for word, place in first.rest if word.lower() in shared]
    if not kept:
        return "meter"
    name = first.name[kept[0][0] : kept[-1][1]]
    if len(_words(name)) > len(kept):
        return " ".join(first.name[start:end] for start, end in kept)
    is_leading = not _words(first.name[: kept[0][0]])
    return (first.name[: kept[0][0]] * is_leading + name + ")" * (name.count("(") > name.count(")"))).strip()


def _words(name: str) -> list[tuple[str, int]]:
    words = []
    for found in _WORD.finditer(name):
        place = found.start()
        for word in _CAMEL.split(found[0]):
            words.append((word, place))
            place += len(word)
    return words
