"""The table that the models learn from: a row for each meter and week, holding the three weeks before it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.power_factor import features
from phasorwatch.studies.meters.power_factor.flows import Flows, flows_of
from phasorwatch.studies.meters.power_factor.pairing import Meter
from phasorwatch.studies.meters.power_factor.weeks import DAYS_IN_WEEK, Weeks, judged_days, weeks_of
from phasorwatch.studies.meters.readings import Readings


@dataclass(frozen=True)
class Windows:
    meter: Ints
    week: Ints
    """The week to be forecast."""
    features: Floats
    """windows × 28"""
    low_days: Ints
    """windows × 3"""
    attributes: Floats
    """windows × attributes; NaN is unknown."""
    is_low: Bools
    """The answer. It is False, and unused, for the week after the readings."""

    def __len__(self) -> int:
        return len(self.week)

    def __getitem__(self, rows: Ints | Bools) -> "Windows":
        return Windows(*(getattr(self, each.name)[rows] for each in fields(self)))

    def at_most(self, count: int, seed: int) -> "Windows":
        if len(self) <= count:
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False))]

    @staticmethod
    def joined(parts: Sequence["Windows"]) -> "Windows":
        return Windows(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Windows)))


@dataclass(frozen=True)
class History:
    past: Windows
    coming: Windows
    """One for each meter that can be forecast."""
    week_starts: Any
    """A DatetimeIndex, whose last is the week to come."""
    lowest_day: Floats
    """meters × weeks; NaN where the week is not usable."""
    totals: dict[str, int]
    """For each column, its registers.Total."""
    bridged: list[str]
    """Meters whose forecast reaches over a gap."""
    counts: dict[str, int]


def history_of(
    readings: Readings,
    meters: Sequence[Meter],
    attributes: Floats,
    threshold: float,
    day_rule: str,
    on_progress: Callable[[float], None],
) -> History:
    """A meter at a time, so that the memory beyond the readings is that of the windows."""
    per_day, first = readings.per_day, readings.frame.index[0]
    days = _days_until_last_judged(readings, meters)
    week_count = -(-days // DAYS_IN_WEEK)
    week_starts = pd.date_range(end=first + pd.Timedelta(days=days), periods=week_count + 1, freq="7D")
    months = week_starts.month.to_numpy()
    parts, lowest_day, totals, bridged = [], [], dict[str, int](), []
    counts: Counter[str] = Counter()
    for index, meter in enumerate(meters):
        flow = flows_of(meter, readings)
        weeks = weeks_of(flow.real[: days * per_day], flow.reactive[: days * per_day], per_day, day_rule)
        past, latest = features.histories(weeks), features.latest_history(weeks)
        history, week = np.vstack([past, latest]), np.append(past[:, -1] + 1, np.full(len(latest), week_count))
        low_days = np.append(features.low_days(weeks, threshold), 0)
        parts.append(
            Windows(
                np.full(len(week), index),
                week,
                features.paper_features(weeks, history, months[week], threshold),
                low_days[history],
                np.tile(attributes[index], (len(week), 1)),
                low_days[week] > 0,
            )
        )
        lowest_day.append(np.where(weeks.usable, weeks.lowest_day, np.nan))
        totals |= flow.totals
        bridged += [meter.name] * bool(len(latest) and latest[0, 0] < week_count - features.HISTORY_WEEKS)
        counts.update(_gaps(flow, weeks, per_day, len(past)))
        on_progress((index + 1) / len(meters))
    windows = Windows.joined(parts)
    is_past = windows.week < week_count
    return History(
        windows[is_past], windows[~is_past], week_starts, np.array(lowest_day), totals, bridged, dict(counts)
    )


def _days_until_last_judged(readings: Readings, meters: Sequence[Meter]) -> int:
    """An export that ends at breakfast must not push the forecast a day on."""
    days = 0
    for meter in meters:
        each = judged_days(flows_of(meter, readings).real, readings.per_day)
        days = max(days, int(np.flatnonzero(each).max(initial=-1)) + 1)
        if days == len(each):
            break
    if not days:
        raise InputError("too little data: no meter has a day with three quarters of its real and reactive readings")
    return days


def _gaps(flow: Flows, weeks: Weeks, per_day: int, windows: int) -> dict[str, int]:
    """Counted between the meter's own first and last reading."""

    def within_span(present: Any) -> slice:
        places = np.flatnonzero(present)
        return slice(places[0], places[-1] + 1) if len(places) else slice(0)

    read = np.isfinite(flow.real)
    usable = weeks.usable[within_span(weeks.judged.any(axis=1))]
    days = judged_days(flow.real, per_day)[within_span(read.reshape(-1, per_day).any(axis=1))]
    return {
        "zero_filled_intervals": flow.zero_filled,
        "intervals_without_flow": int(np.count_nonzero(flow.real + flow.reactive == 0)),
        "days_not_judged": int(np.count_nonzero(~days)),
        "weeks_left_out": int(np.count_nonzero(~usable)),
        "weeks_used_with_days_missing": int(np.count_nonzero(weeks.usable & ~weeks.judged.all(axis=1))),
        "meters_too_short_to_learn_from": int(windows == 0),
    }
