"""What each series of several tables is called, which decides whether tables continue each other."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from phasorwatch.producers.files.times import NO_TIME
from phasorwatch.stream.arrays import Bools, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.intervals import Part
from phasorwatch.studies.meters.sheets import Name, Sheet

_PERIOD_SUFFIX = re.compile(r"[-_ .](19|20)\d\d([-_]?\d\d){0,2}$")


@dataclass(frozen=True)
class Series:
    """Those that are wanted."""

    labels: list[str]
    columns: list[str]
    """For each, the title of its column."""
    rows: list[Ints]
    """For each sheet, where its series are among them, or -1."""
    quantities: list[str]
    """The columns that stand after a meter in the labels."""


def name_series(sheets: list[Sheet], parts: list[Part], wanted: Sequence[str]) -> Series:
    """There is a part for each sheet."""
    meters = _file_meters(sheets, parts)
    names = [
        [Name(meter, name.column) for name in sheet.names] if meter else sheet.names
        for sheet, meter in zip(sheets, meters, strict=True)
    ]
    distinct = list(
        dict.fromkeys(
            name
            for each, sheet, part in zip(names, sheets, parts, strict=True)
            for name in compress(each, _has_times(sheet, part.clock_ns != NO_TIME))
        )
    )
    columns_of = defaultdict(set)
    for sheet, each in zip(sheets, names, strict=True):
        for name in each:
            columns_of[name.meter].add(name.column)
            if not sheet.layout.across and len(sheet.layout.values) > 1:
                columns_of[name.meter].add("")  # a name must not depend on which of the columns were read
    labels = {
        name: name.meter
        if name.meter and len(columns_of[name.meter]) == 1
        else ".".join(filter(None, (name.meter, name.column))) or sheets[0].stem
        for name in distinct
    }
    chosen = _chosen(labels, wanted)
    columns = {labels[name]: name.column for name in chosen}
    places = {label: at for at, label in enumerate(columns)}
    rows = [np.array([places.get(labels.get(name, ""), -1) for name in each]) for each in names]
    quantities = dict.fromkeys(name.column for name in chosen if name.meter and labels[name] != name.meter)
    return Series(list(columns), list(columns.values()), rows, list(quantities))


def _has_times(sheet: Sheet, timed: Bools) -> Bools:
    """For each series. In a long table, a footer such as Total stands where a meter's name would."""
    found = np.full(len(sheet.names), timed.all() or not sheet.layout.keys)
    for batch in sheet.batches if not found.all() else ():
        series, has_time = np.broadcast_arrays(batch.series, timed[batch.stamps])
        found[series[has_time]] = True
    return found


def _file_meters(sheets: list[Sheet], parts: list[Part]) -> list[str]:
    """Tables that name no meter, and give the same column for the same time, are each a meter."""
    spans = {
        at: (int(timed_ns.min()), int(timed_ns.max()) + part.step_ns)
        for at, (sheet, part) in enumerate(zip(sheets, parts, strict=True))
        if not sheet.names[0].meter and len(timed_ns := part.clock_ns[part.clock_ns != NO_TIME])
    }

    def clash(meters: list[str]) -> bool:
        covered = defaultdict(list)
        for at, span in spans.items():
            for name in sheets[at].names:
                covered[meters[at], name.column].append(span)
        # Exports that continue each other often share a few rows.
        return any(
            2 * (min(one[1], other[1]) - other[0]) > min(one[1] - one[0], other[1] - other[0])
            for each in covered.values()
            for one, other in pairwise(sorted(each))
        )

    stems = [sheet.stem for sheet in sheets]
    folders = [Path(sheet.source).parent.name for sheet in sheets]
    for meters in (
        [""] * len(sheets),
        [_PERIOD_SUFFIX.sub("", stem) for stem in stems],
        stems,
        [sheet.tab for sheet in sheets],
        folders,
        [f"{folder}/{stem}" for folder, stem in zip(folders, stems, strict=True)],
        [f"{sheet.stem} {sheet.tab}".strip() for sheet in sheets],
        [sheet.source for sheet in sheets],
    ):
        if not clash(meters):
            break
    return [meter if not sheet.names[0].meter else "" for sheet, meter in zip(sheets, meters, strict=True)]


def _chosen(labels: dict[Name, str], wanted: Sequence[str]) -> list[Name]:
    """Each wanted word is a series, a column or a meter."""
    if not wanted:
        return list(labels)
    known = defaultdict(list)
    for name, label in labels.items():
        for word in {label.casefold(), name.column.casefold(), name.meter.casefold()} - {""}:
            known[word].append(name)
    for word in wanted:
        if word.casefold() not in known:
            choices = list(filter(None, dict.fromkeys([*(name.column for name in labels), *labels.values()])))
            near = difflib.get_close_matches(word, choices[:1000], 1)
            hint = f"did you mean {listing(near)}? The" if near else "the"
            raise InputError(f"no column is named {word!r}; {hint} choices are {listing(choices, 40)}")
    return [name for word in wanted for name in known[word.casefold()]]
