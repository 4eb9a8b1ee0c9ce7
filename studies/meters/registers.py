"""Series that hold a register's running total, and not the use in each interval."""

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats

_LEAST_RISES = 24
_MOST_FALLS = 0.002  # of the rises: a register falls only when it rolls over or the meter is changed


def are_running_totals(values: Floats) -> Bools:
    """For each row: it only rises. A few readings of each rule out nearly all that do not."""
    glance = np.diff(values[:, :: max(1, values.shape[1] // 101)])
    found = np.zeros(len(values), bool)
    for row in np.flatnonzero(20 * (glance < 0).sum(axis=1) <= (glance > 0).sum(axis=1)):
        steps = np.diff(values[row][~np.isnan(values[row])])
        rises = np.count_nonzero(steps > 0)
        found[row] = rises >= _LEAST_RISES and np.count_nonzero(steps < 0) <= _MOST_FALLS * rises
    return found


def use_of(totals: Floats, at_ends: bool) -> Floats:
    """What each interval adds, along the last axis. at_ends: the totals were read as their intervals ended."""
    return np.diff(totals, prepend=np.nan) if at_ends else np.diff(totals, append=np.nan)
