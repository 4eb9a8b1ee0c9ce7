"""The households' readings, and their means by time of the week. A gap counts in no mean."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.studies.meters.readings import Readings
from phasorwatch.studies.meters.registers import Total, use_of

# A reading a hundred times the peak of the third-highest day (in a year, the seventh) is an error code such as 9999.
_SPIKE_RATIO, _LEAST_SPIKE_DAYS, _SPIKE_DAY_SHARE = 100, 3, 0.02
_SUSPECT_RATIO = 30  # of the highest reading to the mean, which the spike itself raises
_BLOCK_CELLS = 1_000_000  # households are taken a few at a time, so that no copy of all readings is made


@dataclass(frozen=True, eq=False)
class Loads:
    values: Floats
    """series × days × intervals of a day. It is never copied or changed."""
    dates: Ints
    """Days since 1970."""
    rows: Ints
    """The series that are taken."""
    totals: Ints
    """For each series: whether it holds a register's running total."""
    at_ends: bool
    """Such totals were read as their intervals ended."""
    ceilings: Floats
    """For each series: readings of a greater magnitude are errors."""
    spikes: Ints
    """For each series: how many those are."""
    sums: Floats
    """households × 7 days from Monday × intervals."""
    counts: Floats
    sizes: Floats
    """The mean of the absolute readings, so that a roof's export does not cancel the house's use."""

    @classmethod
    def of(cls, readings: Readings) -> "Loads":
        flat, per_day = readings.frame.to_numpy().T, readings.per_day
        series, values = len(flat), flat.reshape(len(flat), -1, per_day)
        dates = readings.frame.index[::per_day].to_numpy().astype("M8[D]").astype(np.int64)
        sums, counts = np.zeros((2, series, 7, per_day))
        ceilings, spikes, sizes = np.full(series, np.inf), np.zeros(series, int), np.zeros(series)
        loads = cls(
            values, dates, np.arange(series), readings.totals, readings.at_ends, ceilings, spikes, sums, counts, sizes
        )
        on_weekday = ((dates + 3) % 7 == np.arange(7)[:, None]).astype(values.dtype)  # 1970 began on a Thursday
        for part, block in loads.blocks():
            missing = np.isnan(block)
            np.copyto(block, 0, where=missing)
            magnitudes = np.abs(block)
            for row in np.flatnonzero(magnitudes.max(axis=(1, 2)) > _SUSPECT_RATIO * magnitudes.mean(axis=(1, 2))):
                ceilings[part][row] = _ceiling(magnitudes[row])
                wrong = magnitudes[row] > ceilings[part][row]
                block[row, wrong] = magnitudes[row, wrong] = 0
                missing[row] |= wrong
                spikes[part][row] = wrong.sum()
            sums[part], counts[part] = on_weekday @ block, on_weekday @ (~missing).astype(values.dtype)
            sizes[part] = magnitudes.sum(axis=(1, 2)) / np.maximum(counts[part].sum(axis=(1, 2)), 1)
        return loads

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def per_day(self) -> int:
        return int(self.values.shape[2])

    @property
    def days_read(self) -> Floats:
        return np.asarray(self.counts.sum(axis=(1, 2)) / self.per_day)

    def take(self, which: Ints | Bools) -> "Loads":
        return replace(
            self, rows=self.rows[which], sums=self.sums[which], counts=self.counts[which], sizes=self.sizes[which]
        )

    def blocks(self, most_per_day: int = 86_400) -> Iterator[tuple[slice, Floats]]:
        """Some households × days × intervals, averaged to at most so many intervals a day."""
        step = max(1, _BLOCK_CELLS // self.values[0].size)
        for start in range(0, len(self), step):
            rows = self.rows[start : start + step]
            block = self.values[rows]
            if (counters := self.totals[rows] >= Total.RISING).any():
                used = use_of(block[counters].reshape(counters.sum(), -1), self.totals[rows][counters], self.at_ends)
                block[counters] = used.reshape(-1, *block.shape[1:])
            if self.spikes[rows].any():
                block[np.abs(block) > self.ceilings[rows, None, None]] = np.nan
            if most_per_day < self.per_day:
                present = ~np.isnan(block)
                block = mean_of(*(coarsened(each, most_per_day) for each in (np.where(present, block, 0), present)))
            yield slice(start, start + step), block

    def profile(self, weekdays: slice = slice(None), most_per_day: int = 86_400) -> Floats:
        """households × intervals: the mean day. Where these weekdays have no reading, the others stand in, and
        where none has, the times of day on either side."""
        sums, counts = (coarsened(each, most_per_day) for each in (self.sums, self.counts))
        overall = mean_of(sums.sum(axis=1), counts.sum(axis=1))
        for row in np.flatnonzero(np.isnan(overall).any(axis=1)):
            known = np.flatnonzero(~np.isnan(overall[row]))
            overall[row] = np.interp(np.arange(overall.shape[1]), known, overall[row, known], period=overall.shape[1])
        own = mean_of(sums[:, weekdays].sum(axis=1), counts[:, weekdays].sum(axis=1))
        return np.where(np.isnan(own), overall, own)


def intervals_within(per_day: int, most_per_day: int) -> int:
    """The most intervals a day, up to a limit, that whole readings fill."""
    return max(count for count in range(1, min(per_day, most_per_day) + 1) if per_day % count == 0)


def coarsened(values: Floats | Bools, most_per_day: int) -> Floats:
    """Sums along the last axis, which is a day's intervals."""
    per_day = values.shape[-1]
    each = per_day // intervals_within(per_day, most_per_day)
    return np.asarray(sum((values[..., start::each] for start in range(each)), np.float32(0)))


def mean_of(sums: Floats, counts: Floats) -> Floats:
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _ceiling(magnitudes: Floats) -> float:
    """magnitudes is days × intervals."""
    peaks = np.sort(magnitudes.max(axis=1))[::-1]
    rank = max(_LEAST_SPIKE_DAYS, int(_SPIKE_DAY_SHARE * len(peaks)))
    return _SPIKE_RATIO * float(peaks[rank - 1]) if len(peaks) >= rank and peaks[rank - 1] else np.inf
