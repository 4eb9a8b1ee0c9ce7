"""A group's day: its centroid, or one that keeps each series' duration curve, peak, minimum and total.

k days of n readings are k × n slots, each standing for as many readings as its day weighs. The slots are ranked by
their centroid values, and each takes the mean of its own stretch of the duration curve: the best that these slots
can do for the curve, with every day's shape left in the order it had. One slot then takes the peak and one the
minimum, and the others give back what that added to the total.
"""

import numpy as np

from phasorwatch.stream.areas.kmeans import centroids
from phasorwatch.stream.arrays import Bools, Floats, Ints

_ROUNDING = 1e-12  # of a total, relative to the readings' count and size


def centroid_days(days: Floats, labels: Ints) -> Floats:
    """k × series × per_day, from days × series × per_day."""
    means = centroids(days.reshape(len(days), -1).T, labels, int(labels.max()) + 1).reshape(-1, *days.shape[1:])
    # Rounding must not move a constant.
    return np.asarray(np.clip(means, days.min(axis=(0, 2))[:, None], days.max(axis=(0, 2))[:, None]))


def duration_days(days: Floats, centres: Floats, labels: Ints, ordinary: Bools) -> Floats | None:
    """The centres, reshaped but for the days that are not ordinary. None if these weights cannot keep it all."""
    shaped, free, weights = centres.copy(), np.unique(labels[ordinary]), np.bincount(labels)
    for series in range(days.shape[1]):
        readings = days[:, series]
        peak, minimum = (end not in readings[~ordinary] for end in (readings.max(), readings.min()))
        profiles = _keep_duration(readings[ordinary], centres[free, series], weights[free], peak, minimum)
        if profiles is None:
            return None
        shaped[free, series] = profiles
    return shaped


def _keep_duration(readings: Floats, centres: Floats, weights: Ints, peak: bool, minimum: bool) -> Floats | None:
    """One series. readings is days × per_day; centres and the result are k × per_day; weights add up to the days.
    peak and minimum say which ends must be reached. None if even the lightest day is too heavy to carry them."""
    curve = np.sort(readings, axis=None)
    order = np.argsort(centres, axis=None, kind="stable")
    day_of = order // centres.shape[1]
    ranked, widths = centres.ravel()[order], weights[day_of]
    for lightest in (False, True):
        ranks = np.arange(len(order))
        if peak:
            slot = _carrier(curve[::-1], ranked[::-1], widths[::-1], lightest)
            ranks = np.append(np.delete(ranks, -1 - slot), ranks[-1 - slot])
        if minimum and len(ranks) > peak:
            others = ranks[: len(ranks) - peak]
            slot = _carrier(curve, ranked[others], widths[others], lightest)
            ranks = np.insert(np.delete(ranks, slot), 0, ranks[slot])
        values = _levels(curve, widths[ranks], peak, minimum)
        if values is not None:
            profile = np.empty(centres.size)
            profile[order[ranks]] = values
            return profile.reshape(centres.shape)
    return None


def _carrier(curve: Floats, centres: Floats, widths: Ints, lightest: bool) -> int:
    """The slot where curve[0] adds least to the reconstruction and duration-curve errors together. A heavy day
    would repeat it too often, and a slot that is far from it would put it at the wrong time."""
    on_curve = np.square(curve[: widths.max()] - curve[0]).cumsum()[widths - 1]
    cost = widths * np.square(centres - curve[0]) + on_curve
    return int(np.where(widths == widths.min(), cost, np.inf).argmin() if lightest else cost.argmin())


def _levels(curve: Floats, widths: Ints, peak: bool, minimum: bool) -> Floats | None:
    """Rising levels, one for each stretch of the rising curve, with the curve's total."""
    starts = widths.cumsum() - widths
    means = np.add.reduceat(curve, starts) / widths
    tolerance = _ROUNDING * len(curve) * np.abs(curve[[0, -1]]).max()
    own = curve[starts], curve[starts + widths - 1]
    # Within its own stretch if that is enough, so that a level such as a night's zero stays exact.
    for low, high in (own, (np.full(len(widths), curve[0]), np.full(len(widths), curve[-1]))):
        if peak:
            low[-1] = high[-1] = curve[-1]
        if minimum:
            low[0] = high[0] = curve[0]
        if widths @ low - tolerance <= curve.sum() <= widths @ high + tolerance and high[-1] == curve[-1]:
            return _shifted(means, low, high, widths, float(curve.sum()))
    return None


def _shifted(means: Floats, low: Floats, high: Floats, widths: Ints, total: float) -> Floats:
    """The means plus the one shift that, within their bounds, gives the total: the least-squares way to reach it."""
    bends = np.concatenate([low - means, high - means])
    order = np.argsort(bends, kind="stable")
    bends, slopes = bends[order], np.concatenate([widths, -widths])[order].cumsum()
    totals = widths @ low + np.concatenate([[0], (slopes[:-1] * np.diff(bends)).cumsum()])
    return np.asarray(np.clip(means + np.interp(total, totals, bends), low, high))
