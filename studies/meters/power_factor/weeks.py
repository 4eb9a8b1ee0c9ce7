"""From one meter's flows to the power factor of its intervals and days, arranged in weeks."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats

DAYS_IN_WEEK = 7
DAY_RULES = ("energy", "mean", "lowest")
# Power factor follows the time of day, so a day that lacks more than a quarter of its readings is not judged.
MIN_SHARE_OF_DAY = 0.75
# With fewer days, "no low day" says more about the gap than about the meter.
MIN_DAYS_OF_WEEK = 5


@dataclass(frozen=True)
class Weeks:
    intervals: Floats
    """weeks × intervals of a week: power factor; NaN where a reading is missing or nothing flowed."""
    days: Floats
    """weeks × 7: power factor; NaN where the day is not judged or nothing flowed."""
    judged: Bools
    """weeks × 7: the day has enough readings."""

    @property
    def usable(self) -> Bools:
        return cast(Bools, (self.judged.sum(axis=1) >= MIN_DAYS_OF_WEEK) & np.isfinite(self.days).any(axis=1))

    @property
    def lowest_day(self) -> Floats:
        return cast(Floats, np.fmin.reduce(self.days, axis=1))


def power_factor(real: Floats, reactive: Floats) -> Floats:
    """|P| / √(P² + Q²); NaN where nothing flows.

    >>> power_factor(np.array([4.0, -4.0, 0.0, 0.0]), np.array([3.0, 3.0, 1.0, 0.0])).tolist()
    [0.8, 0.8, 0.0, nan]
    """
    with np.errstate(invalid="ignore"):
        return cast(Floats, np.abs(real) / np.sqrt(real * real + reactive * reactive))


def judged_days(real: Floats, per_day: int) -> Bools:
    return cast(Bools, np.isfinite(real).reshape(-1, per_day).mean(axis=1) >= MIN_SHARE_OF_DAY)


def weeks_of(real: Floats, reactive: Floats, per_day: int, day_rule: str) -> Weeks:
    """Weeks are counted back from the last day, so that the forecast starts where the readings end."""
    before = np.full(-len(real) % (DAYS_IN_WEEK * per_day), np.nan)
    real, reactive = (np.concatenate([before, each]).reshape(-1, per_day) for each in (real, reactive))
    intervals = power_factor(real, reactive)
    if day_rule == "energy":
        days = power_factor(np.nansum(real, axis=1), np.nansum(reactive, axis=1))
    elif day_rule == "mean":
        with np.errstate(invalid="ignore"):
            days = np.nansum(intervals, axis=1) / np.isfinite(intervals).sum(axis=1)
    else:
        days = np.fmin.reduce(intervals, axis=1)
    judged = judged_days(real, per_day)
    return Weeks(
        intervals.reshape(-1, DAYS_IN_WEEK * per_day),
        np.where(judged, days, np.nan).reshape(-1, DAYS_IN_WEEK),
        judged.reshape(-1, DAYS_IN_WEEK),
    )
