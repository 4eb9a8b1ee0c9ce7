"""What each series of several tables is called, which decides whether tables continue each other."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from phasorwatch.stream.arrays import Bools, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.sheets import Name, Sheet

_PERIOD_SUFFIX = re.compile(r"[-_ .](19|20)\d\d([-_]?\d\d){0,2}$")


def name_series(
    sheets: list[Sheet], slots: list[Ints], wanted: Sequence[str]
) -> tuple[list[str], list[Ints], list[str]]:
    """The names of the wanted series; and for each sheet, where its series are among them, or -1; and the
    columns that stand after a meter in those names."""
    spans = [(int(each[each >= 0].min(initial=each.max())), int(each.max()) + 1) for each in slots]
    meters = _file_meters(sheets, spans)
    names = [
        [Name(meter, name.column) for name in sheet.names] if meter else sheet.names
        for sheet, meter in zip(sheets, meters, strict=True)
    ]
    distinct = list(
        dict.fromkeys(
            name
            for each, sheet, own in zip(names, sheets, slots, strict=True)
            for name in compress(each, _has_times(sheet, own))
        )
    )
    columns_of = defaultdict(set)
    for sheet, each in zip(sheets, names, strict=True):
        for name in each:
            columns_of[name.meter].add(name.column)
        if sheet.layout.values and not sheet.layout.across and len(sheet.layout.values) > 1:
            for name in each:  # a name must not depend on which of the columns were read
                columns_of[name.meter].add("")
    labels = {
        name: name.meter
        if name.meter and len(columns_of[name.meter]) == 1
        else ".".join(filter(None, (name.meter, name.column))) or sheets[0].stem
        for name in distinct
    }
    chosen = _chosen(labels, wanted)
    places = {label: at for at, label in enumerate(dict.fromkeys(labels[name] for name in chosen))}
    quantities = dict.fromkeys(name.column for name in chosen if name.meter and labels[name] != name.meter)
    return (
        list(places),
        [np.array([places.get(labels.get(name, ""), -1) for name in each]) for each in names],
        list(quantities),
    )


def _has_times(sheet: Sheet, slots: Ints) -> Bools:
    """For each series. In a long table, a footer such as Total stands where a meter's name would."""
    timed = np.full(len(sheet.names), slots.min() >= 0 or not sheet.layout.keys)
    for batch in sheet.batches if not timed.all() else ():
        series, slot = np.broadcast_arrays(batch.series, slots[batch.stamps])
        timed[series[slot >= 0]] = True
    return timed


def _file_meters(sheets: list[Sheet], spans: list[tuple[int, int]]) -> list[str]:
    """Tables that name no meter, and give the same column for the same time, are each a meter."""
    unnamed = [at for at, sheet in enumerate(sheets) if not sheet.names[0].meter]

    def clash(meters: list[str]) -> bool:
        covered = defaultdict(list)
        for at in unnamed:
            for name in sheets[at].names:
                covered[meters[at], name.column].append(spans[at])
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
        folders,
        [f"{folder}/{stem}" for folder, stem in zip(folders, stems, strict=True)],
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
