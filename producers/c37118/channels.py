"""A configuration's phasors as buses. A PMU is one bus, or several if it measures several voltages."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from phasorwatch.producers.c37118.config import Phasor
from phasorwatch.producers.c37118.data import Decoder
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.identify import identify
from phasorwatch.producers.recording import Column, Recording
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.alignment.timing import Timing

# SEL writes VALPM for phase A of its L winding; BPA ends a name with VA, or VP for positive sequence.
_MAKERS = (re.compile(r"V(?P<phase>[ABC120])(?P<bus>[A-Z]?)PM"), re.compile(r"(?P<bus>.*[\d_])V(?P<phase>[ABCP])"))
_NUMBERED = re.compile(r"(?P<bus>|.*[\W_])V(?P<phase>[012])", re.IGNORECASE)
_SYMBOLS = {"+": "Vp", "1": "Vp", "0": "Vn", "2": "Vn"}


def recording_of(
    name: str,
    form: str,
    decoder: Decoder,
    head: Samples,
    stated: ChannelMap,
    read: Callable[[], Iterator[Samples]],
    rows: int,
) -> Recording:
    config = decoder.config
    timing = Timing.of(np.unique(head.times_ns), True, stated.rate_fps or config.rate_fps)
    columns = stated.apply(name, _columns(decoder, head))
    return Recording(name, form, columns, timing, head, read, rows, config.pmus[0].nominal_hz)


def _columns(decoder: Decoder, head: Samples) -> list[Column]:
    pmus, count = decoder.config.pmus, decoder.phasors
    stations = Counter(pmu.station for pmu in pmus)
    ids = Counter((pmu.station, pmu.idcode) for pmu in pmus)
    columns, first = [], 0
    for index, pmu in enumerate(pmus):
        number = pmu.idcode if ids[pmu.station, pmu.idcode] == 1 else f"#{index + 1}"
        station = pmu.station if pmu.station and stations[pmu.station] == 1 else f"{pmu.station or 'PMU'} {number}"
        positions = [first + offset + part for offset in range(len(pmu.phasors)) for part in (0, count)]
        voltages = {phasor.name.upper() for phasor in pmu.phasors if phasor.is_voltage}
        names = [f"{_plain_name(phasor, voltages)} {part}" for phasor in pmu.phasors for part in ("mag", "ang")]
        found = identify(names, "", lambda at, positions=positions: head.values[:, positions[at]])  # type: ignore[misc]
        parts = {column.bus for column in found if column.quantity}
        buses = {}
        for column in found:
            phasor, is_angle = pmu.phasors[column.position // 2], column.position % 2
            title, position = (
                f"{station} {phasor.name} {'angle' if is_angle else 'magnitude'}",
                positions[column.position],
            )
            if column.quantity and phasor.is_voltage:
                bus = buses[column.bus] = (
                    station if len(parts) == 1 or column.named_by_file else _at(station, column.bus)
                )
                columns.append(Column(title, position, bus, column.quantity, "rad" if is_angle else "V"))
            else:
                columns.append(Column(title, position, ignored=column.ignored if phasor.is_voltage else "a current"))
        for bus in dict.fromkeys(buses.values()) or [station]:
            columns.append(Column(f"{station} frequency", 2 * count + index, bus, "freq", "Hz"))
            columns.append(Column(f"{station} STAT", 2 * count + len(pmus) + index, bus, "stat"))
        first += len(pmu.phasors)
    return columns


def _at(station: str, bus: str) -> str:
    return bus if bus.startswith(station) else f"{station} {bus}"


def _plain_name(phasor: Phasor, voltages: set[str]) -> str:
    if not phasor.is_voltage:
        return "current"
    found = next(filter(None, (maker.fullmatch(phasor.name) for maker in _MAKERS)), None)
    # V1 and V2 are sequences beside a V0 or a VA. Values cannot tell: a PMU may be absent from the first frames.
    if not found and (numbered := _NUMBERED.fullmatch(phasor.name)):
        others = {mark for mark in "0A3" if phasor.name[:-1].upper() + mark in voltages}
        found = numbered if others and "3" not in others else None
    bus, phase = (found["bus"], found["phase"]) if found else (phasor.name, "")
    if phasor.component and not found:
        bus = re.sub(r"(?i)(?<![^\W_])([vu][abc120p+]?|(phase )?[abc]|pos\w*( seq\w*)?)(?![^\W_])", "", bus)
    phase = phasor.component or phase
    return f"{bus.strip('_ ')} {_SYMBOLS.get(phase, 'V' + phase.lower())}" if phase else f"{bus} voltage"
