"""How long each reading's interval is, and whether its stamp opens or closes it.

A sheet is first taken to have one interval, its commonest. Only series that then look uneven on the grid are
searched for stretches of another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from phasorwatch.producers.files.times import NO_TIME
from phasorwatch.stream.arrays import Bools, Ints
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.layout import NoSeriesError
from phasorwatch.studies.meters.sheets import Batch, Sheet
from phasorwatch.studies.meters.stamps import DAY_NS, HOUR_NS, Stamps

# Lost readings leave long gaps too, but not so many in a row, nor mostly of one length.
STRETCH_GAPS, _STEADY_SHARE, _JITTER = 23, 2 / 3, 0.15
_MINUTE_NS = 60 * NS_PER_S
_STEPS_NS = (np.flatnonzero(86_400 % np.arange(1, 86_401) == 0) + 1) * NS_PER_S
_USUAL_STEPS_NS = np.concatenate(
    [
        np.outer([NS_PER_S, _MINUTE_NS], [1, 2, 5, 10, 15, 20, 30]).ravel(),
        HOUR_NS * np.array([1, 2, 3, 4, 6, 8, 12, 24]),
    ]
)
_STRAY_GAP_NS, _MOST_STRAY = 3 * 365 * DAY_NS, 0.01  # a reset clock gives a few rows of 1970 or 2000
_STEP_SAMPLE = 2000


@dataclass(frozen=True)
class Part:
    """Readings of one sheet, at one interval."""

    batches: list[Batch]
    rows: Ints
    """For each of the sheet's series, its place among all, or -1."""
    clock_ns: Ints
    """For each of the sheet's stamps; NO_TIME if it has no place."""
    step_ns: int
    at_ends: bool
    """The sheet's stamps close their intervals."""

    def slots(self) -> Ints:
        """For each stamp, its interval, counted from 1970, or NO_TIME."""
        timed, step_ns = self.clock_ns != NO_TIME, self.step_ns
        if step_ns == DAY_NS:  # a date is never moved
            return np.where(timed, self.clock_ns // step_ns, NO_TIME)
        clock_ns = _rounded(self.clock_ns, step_ns)
        phase_ns = _commonest(clock_ns[timed][:_STEP_SAMPLE] % step_ns)
        # A stamp that is a little early still belongs to its interval.
        slots = (clock_ns + step_ns // 4 - phase_ns // 2) // step_ns - (self.at_ends and not phase_ns)
        return np.where(timed, slots, NO_TIME)

    def split(self, uneven: Ints) -> list["Part"]:
        """A part for each interval that the series of these rows show."""
        searched = np.isin(self.rows, uneven)
        if not searched.any():
            return [self]
        times_ns, ranks = np.unique(self.clock_ns, return_inverse=True)
        timed, count = self.clock_ns != NO_TIME, len(times_ns)

        def keys(batch: Batch) -> Ints:
            """They sort by series, and then by time."""
            return np.asarray(batch.series.astype(np.int64) * count + ranks[batch.stamps])

        read = [keys(b)[searched[b.series] & timed[b.stamps] & np.isfinite(b.values)] for b in self.batches]
        ordered = _distinct(np.concatenate(read))
        steps_from = dict.fromkeys(range(0, len(self.rows) * count, count), self.step_ns)
        for own in np.split(ordered, np.flatnonzero(np.diff(ordered // count)) + 1):
            for at, (first, step_ns) in enumerate(self._stretches(times_ns[own % count])):
                steps_from[int(own[first] if at else own[0] // count * count)] = step_ns
        starts, steps = np.array(sorted(steps_from.items())).T
        if (steps == self.step_ns).all():
            return [self]
        parts = (
            self._only([steps[starts.searchsorted(keys(b), "right") - 1] == step_ns for b in self.batches], step_ns)
            for step_ns in np.unique(steps).tolist()
        )
        return [part for part in parts if (part.clock_ns != NO_TIME).any()]

    def _stretches(self, times_ns: Ints) -> Iterator[tuple[int, int]]:
        """The first reading and the interval of each steady stretch of one series."""
        from scipy.ndimage import grey_opening

        gaps_ns, steps_ns = np.diff(times_ns), np.union1d(_USUAL_STEPS_NS, self.step_ns)
        if len(gaps_ns) < STRETCH_GAPS:
            return
        nearest = np.searchsorted((steps_ns[1:] + steps_ns[:-1]) // 2, gaps_ns)
        # An opening levels the long gaps of lost readings, and leaves a change of interval where it is.
        level_ns = steps_ns[grey_opening(nearest, STRETCH_GAPS)]
        steady, before_ns = np.abs(gaps_ns - level_ns) <= _JITTER * level_ns, 0
        edges = np.flatnonzero(np.diff(level_ns, prepend=0, append=0))
        for start, end in np.column_stack([edges[:-1], edges[1:]])[np.diff(edges) >= STRETCH_GAPS]:
            if steady[start:end].mean() >= _STEADY_SHARE and level_ns[start] != before_ns:
                first = int(start + steady[start:end].argmax())
                closes_the_last = self.at_ends and gaps_ns[first - 1] <= (1 + _JITTER) * before_ns
                before_ns = int(level_ns[start])
                yield first + int(closes_the_last), before_ns

    def _only(self, wanted: list[Bools], step_ns: int) -> "Part":
        has_series, has_stamp, batches = np.zeros(len(self.rows), bool), np.zeros(len(self.clock_ns), bool), []
        for batch, kept in zip(self.batches, wanted, strict=True):
            if (kept := kept & np.isfinite(batch.values) & (self.rows[batch.series] >= 0)).any():
                has_series[np.broadcast_to(batch.series, kept.shape)[kept]] = True
                has_stamp[np.broadcast_to(batch.stamps, kept.shape)[kept]] = True
                batches.append(replace(batch, values=np.where(kept, batch.values, np.nan)))
        rows, clock_ns = np.where(has_series, self.rows, -1), np.where(has_stamp, self.clock_ns, NO_TIME)
        return Part(batches, rows, clock_ns, step_ns, self.at_ends)


def commonest_step_ns(sheet: Sheet, clock_ns: Ints) -> int:
    """The commonest time between one series' readings; 0 if there is only one."""
    if sheet.layout.keys and not sheet.layout.across:  # two meters' clocks need not agree
        batch = sheet.batches[0]
        own = clock_ns[batch.stamps[0, batch.series[0] == np.bincount(batch.series[0]).argmax()]]
        clock_ns = own if len(_distinct(own)) > 10 else clock_ns
    gaps_ns = np.diff(_distinct(clock_ns))
    if not len(gaps_ns):
        return 0
    gaps_ns = gaps_ns[:: len(gaps_ns) // _STEP_SAMPLE + 1]
    usual_ns = np.median(gaps_ns)
    if usual_ns < NS_PER_S / 2:
        raise InputError("its rows are under a second apart; meter readings are a second to a day apart")
    if gaps_ns.min() > 1.5 * DAY_NS:
        raise NoSeriesError(f"its rows are {gaps_ns.min() / DAY_NS:.0f} days apart or more; the limit is one day")
    unit_ns = _MINUTE_NS if usual_ns > 4 * _MINUTE_NS else NS_PER_S
    gap_ns = _commonest(np.maximum((gaps_ns + unit_ns // 2) // unit_ns, 1)) * unit_ns
    return int(_STEPS_NS[np.abs(_STEPS_NS - gap_ns).argmin()])


def whole_sheets(sheets: list[Sheet], stamps: list[Stamps], steps_ns: list[int]) -> list[Part]:
    """Each as one part, whose rows are its own series."""
    if not any(steps_ns):
        raise InputError("too little data: every series has only one time stamp")
    every_ns = _without_strays([each.clock_ns for each in stamps])
    # Stamps that run from one interval past midnight up to midnight close their intervals.
    first, second, last = _rounded(every_ns[[0, min(1, len(every_ns) - 1), -1]], min(filter(None, steps_ns)))
    closing = bool(first % DAY_NS in {*steps_ns, second - first} - {0} and last % DAY_NS == 0)
    return [
        Part(
            sheet.batches,
            np.arange(len(sheet.names)),
            np.where((each.clock_ns >= every_ns[0]) & (each.clock_ns <= every_ns[-1]), each.clock_ns, NO_TIME),
            step_ns or max(steps_ns),
            (step_ns or max(steps_ns)) < DAY_NS and (closing if each.mark_ends is None else each.mark_ends),
        )
        for sheet, each, step_ns in zip(sheets, stamps, steps_ns, strict=True)
    ]


def _without_strays(clocks_ns: list[Ints]) -> Ints:
    """The distinct stamps, but for a few that lie years from the rest."""
    unlike = [each for at, each in enumerate(clocks_ns) if not at or not np.array_equal(each, clocks_ns[at - 1])]
    every = _distinct(np.concatenate(unlike))
    breaks = np.flatnonzero(np.diff(every) > _STRAY_GAP_NS) + 1
    few = max(1, _MOST_STRAY * len(every))
    first = max(breaks[breaks <= few], default=0)
    return every[first : min(breaks[(breaks >= len(every) - few) & (breaks > first)], default=len(every))]


def _rounded(clock_ns: Ints, step_ns: int) -> Ints:
    """Meters' clocks are seconds off."""
    return (clock_ns + _MINUTE_NS // 2) // _MINUTE_NS * _MINUTE_NS if step_ns >= 5 * _MINUTE_NS else clock_ns


def _distinct(numbers: Ints) -> Ints:
    """In order, and without NO_TIME. They are nearly in order already, so this is far quicker than numpy.unique."""
    ordered = np.sort(numbers, kind="stable")
    return np.asarray(ordered[np.diff(ordered, prepend=NO_TIME) != 0])


def _commonest(numbers: Ints) -> int:
    distinct, counts = np.unique(numbers, return_counts=True)
    return int(distinct[counts.argmax()]) if len(numbers) else 0
