"""The paper's Table 1: 28 features of three weeks. An "excess" is of reactive power, and so a low power factor."""

from typing import cast

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.meters.power_factor.weeks import Weeks
from phasorwatch.studies.meters.quantiles import quantiles

HISTORY_WEEKS = 3
EXCESS_DAYS = {"low": 1, "medium": 2, "high": 3}
_STATISTICS = ("mean", "std", "min", "max", "p25", "p75", "median")
FEATURES = (
    "month",
    "low_excess_weeks_1_3",
    *(f"{level}_excess_week_{week}" for level in (*EXCESS_DAYS, "share_of") for week in (1, 2, 3)),
    *(f"{statistic}_{period}" for period in ("weeks_1_3", "week_3") for statistic in _STATISTICS),
)
# A meter that has been silent for longer than this is not forecast: its state is no longer known.
MOST_SILENT_WEEKS = 1
# To get round a gap, a forecast may reach this far back for its three weeks.
MOST_WEEKS_BACK = 6


def histories(weeks: Weeks) -> Ints:
    """windows × 3: every run of three usable weeks that a usable week follows."""
    runs = np.arange(len(weeks.days) - HISTORY_WEEKS)[:, None] + np.arange(HISTORY_WEEKS + 1)
    return cast(Ints, runs[weeks.usable[runs].all(axis=1), :HISTORY_WEEKS])


def latest_history(weeks: Weeks) -> Ints:
    """1 × 3: the weeks to forecast from; 0 × 3 if there are none."""
    latest = np.flatnonzero(weeks.usable)[-HISTORY_WEEKS:]
    age = len(weeks.days) - 1 - latest
    is_fresh = len(latest) == HISTORY_WEEKS and age[-1] <= MOST_SILENT_WEEKS and age[0] < MOST_WEEKS_BACK
    return latest[None] if is_fresh else np.empty((0, HISTORY_WEEKS), dtype=int)


def low_days(weeks: Weeks, threshold: float) -> Ints:
    return cast(Ints, (weeks.days < threshold).sum(axis=1))


def paper_features(weeks: Weeks, history: Ints, month: Ints, threshold: float) -> Floats:
    """windows × 28, in the order of FEATURES. The month is that of the first day to be forecast."""
    days = low_days(weeks, threshold)[history]
    share = (weeks.intervals < threshold).sum(axis=1) / np.maximum(np.isfinite(weeks.intervals).sum(axis=1), 1)
    return np.column_stack(
        [
            month,
            days.any(axis=1),
            *(days >= least for least in EXCESS_DAYS.values()),
            share[history],
            _statistics(weeks.intervals[history].reshape(len(history), HISTORY_WEEKS * weeks.intervals.shape[1])),
            _statistics(weeks.intervals[history[:, -1]]),
        ]
    )


def _statistics(rows: Floats) -> Floats:
    known = np.isfinite(rows)
    mean, std = rows.mean(axis=1, where=known), rows.std(axis=1, where=known)
    return np.column_stack([mean, std, quantiles(rows, (0.0, 1.0, 0.25, 0.75, 0.5))])
