"""What each series of several tables is called, which decides whether tables continue each other."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from phasorwatch.stream.arrays import Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.sheets import Name, Sheet

_PERIOD_SUFFIX = re.compile(r"[-_ .](19|20)\d\d([-_]?\d\d){0,2}$")


def name_series(
    sheets: list[Sheet], spans: list[tuple[int, int]], wanted: Sequence[str]
) -> tuple[list[str], list[Ints]]:
    """The names of the wanted series; and for each sheet, where its series are among them, or -1."""
    meters = _file_meters(sheets, spans)
    names = [
        [Name(meter, name.column) for name in sheet.names] if meter else sheet.names
        for sheet, meter in zip(sheets, meters, strict=True)
    ]
    distinct = list(dict.fromkeys(name for each in names for name in each))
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
    places = {label: at for at, label in enumerate(dict.fromkeys(labels[name] for name in _chosen(labels, wanted)))}
    return list(places), [np.array([places.get(labels[name], -1) for name in each]) for each in names]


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
