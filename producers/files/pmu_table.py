"""A table of PMU data as a recording: the native layout, JSIS-CSV, or anybody's export."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from phasorwatch.producers.files.table import Table
from phasorwatch.producers.files.timed_table import TimedTable
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.identify import identify
from phasorwatch.producers.naming.vocabulary import understand
from phasorwatch.producers.recording import Column, Notes, Part, Recording
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.alignment.timing import Spreader, Timing
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError

_KEPT_HEAD_ROWS = 64
_JSIS_TYPES = {
    "VPM": "V mag", "VMP": "V mag", "VPA": "V ang", "VAP": "V ang", "F": "freq", "P": "P", "Q": "Q",
    **{f"V{part[0].upper()}{phase}": f"V{phase} {part}" for phase in "ABC" for part in ("mag", "ang")},
}  # fmt: skip


def recording_of(table: Table, stated: ChannelMap, notes: Notes, part: Part) -> Recording:
    jsis = len(table.header[0]) >= 3 and table.header[0][1].lower() == "type"
    timed = TimedTable(table, stated, notes, "mdy" if jsis else None)
    head = next(timed.read(range(len(timed.names)), head=True), None)
    if head is None or not timed.names:
        raise InputError("it has no rows with a time and a value")
    head = head[np.argsort(head.times_ns[:4000], kind="stable")]
    names = [_jsis_name(*table.header[column][:3]) for column in timed.columns] if jsis else timed.names
    columns = identify(names, table.stem.partition("_")[0] if jsis else table.stem, lambda at: head.values[:, at])
    if jsis:
        columns = [replace(column, name=table.header[timed.columns[column.position]][0]) for column in columns]
    columns = stated.apply(table.name, columns)

    if part.magnitudes_only:
        unwanted = ("_ang", "freq", "p_mw", "q_mvar")
        columns = [Column(each.name, each.position) if each.quantity.endswith(unwanted) else each for each in columns]
    used = sorted({column.position for column in columns if column.quantity})
    place = {position: index for index, position in enumerate(used)}
    again = (np.diff(head.times_ns) == 0) & ~(np.abs(np.diff(head.values[:, used], axis=0)) > 0).any(axis=1)
    noisy = again.mean() < 0.7 if len(again) else True  # rows of a noise-free export are all alike
    timing = Timing.of(head.times_ns[np.append(True, ~(again & noisy))], timed.dated, stated.rate_fps)
    start_ns = _start_in_name(table.stem) if jsis and not timed.dated else 0
    if start_ns:
        timing = (
            Timing.of(head.times_ns + start_ns, True, timing.rate_fps)
            if not timing.uneven
            else replace(timing, dated=True)
        )

    def read() -> Iterator[Samples]:
        spreader = Spreader(timing.rate_fps)
        for samples in timed.read(used):
            times_ns = spreader.spread(samples.times_ns) if timing.coarse else samples.times_ns
            yield Samples(times_ns + start_ns, samples.values)

    return Recording(
        table.name,
        "JSIS-CSV" if jsis else table.format,
        columns
        if len(used) == len(names)
        else [replace(each, position=place.get(each.position, -1)) for each in columns],
        timing,
        Samples(head.times_ns[:_KEPT_HEAD_ROWS] + start_ns, head.values[:_KEPT_HEAD_ROWS, used]),
        read,
        table.rows * len(timed.columns) // len(timed.names),
    )


def _jsis_name(signal: str, type_code: str, unit: str) -> str:
    """A name that the vocabulary knows, from the signal's name and its type code."""
    words = _JSIS_TYPES.get(type_code.upper())
    if words is None:
        return f"{signal} {'current' if type_code.upper().startswith('I') else 'digital'}"
    bus = understand(re.sub(r"(?i)V[PABC](?=\.(MAG|ANG)$)", "", signal))
    return f"{bus.bus(without_possible_phase=not bus.possible_phase.isdigit())} {words} [{unit or '-'}]".removesuffix(
        " [-]"
    )


def _start_in_name(stem: str) -> int:
    found = re.search(r"_(\d{8}_\d{6})$", stem)
    try:
        return (
            int(datetime.strptime(found[1], "%Y%m%d_%H%M%S").replace(tzinfo=UTC).timestamp()) * NS_PER_S if found else 0
        )
    except ValueError:
        return 0
