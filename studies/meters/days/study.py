"""From series to representative days: clean, set the extreme days aside, group the rest, and represent each group."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from phasorwatch.stream.areas.kmeans import nearest_members
from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.checks import check_choice, check_count
from phasorwatch.studies.meters.days import grouping
from phasorwatch.studies.meters.days.cleaning import whole_days
from phasorwatch.studies.meters.days.extremes import extreme_days
from phasorwatch.studies.meters.days.profiles import centroid_days, duration_days
from phasorwatch.studies.meters.days.result import RepresentativeDays
from phasorwatch.studies.meters.readings import Readings

MOST_K = 500  # more days than a year has are hardly a reduction, and slow to find
_ELBOW_K = 30  # energy system models seldom afford more
_CURVE_SHARE = 0.8  # of the work, for the progress bar
_HEAVY_PEAKS = 0.2  # a duration-curve error over this share of the centroids' comes mostly from repeated peaks
_WORTH_A_DAY = 0.5  # one cluster fewer costs reconstruction, so it must at least halve that error


def representative_days(
    series: pd.DataFrame | Readings,
    k: int | None = None,
    *,
    method: str = "kmeans",
    representation: str = "centroid",
    extremes: Sequence[str] = (),
    scaling: str = "range",
    fill_hours: float = 2.0,
    min_coverage: float = 0.5,
    eps: float | None = None,
    core_days: int = 5,
    elbow: bool = False,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> RepresentativeDays:
    """k weighted days, the extreme ones included, that stand for the columns of a DataFrame with a time index.

    Without k, the elbow of the error curve decides; `elbow` computes that curve even with k. method is kmeans, gmm,
    dbscan (with eps and core_days, and k as a limit) or hierarchical. representation is centroid, real, or duration,
    which keeps each series' duration curve, peak, minimum and total. extremes are such as "max:load" or
    "min-total:wind". Gaps of up to fill_hours are interpolated, and days with longer ones left out.

    >>> hours = pd.date_range("2026-01-05", periods=14 * 24, freq="h")
    >>> load = pd.DataFrame({"load": hours.hour * (hours.dayofweek < 5)}, hours)
    >>> representative_days(load).weights.tolist()
    [10, 4]
    """
    check_count("k", k, 1, MOST_K)
    check_choice("method", method, grouping.METHODS)
    check_choice("representation", representation, ("centroid", "real", "duration"))
    check_choice("scaling", scaling, ("range", "standard"))
    _check_ranges(method, eps, core_days, fill_hours, min_coverage)
    progress = on_progress or (lambda share: None)
    readings = Readings.of(series)
    data = whole_days(readings, fill_hours, min_coverage)
    notes = [*readings.notes, *data.notes]
    ranges = np.ptp(data.values, axis=(0, 2))
    if not ranges.any():
        raise InputError(f"every series is constant, so any day stands for all: {listing(data.names)}")
    if not ranges.all():
        constant = [name for name, span in zip(data.names, ranges, strict=True) if not span]
        notes.append(f"constant, so kept as it is and not counted in the errors: {listing(constant)}")
    kept = extreme_days(data.values, data.names, [extremes] if isinstance(extremes, str) else extremes)
    _check_room(k, len(kept), len(data.dates))
    ordinary = ~np.isin(np.arange(len(data.dates)), list(kept))
    by_range = _points(data.values, ranges)
    points = by_range if scaling == "range" else _points(data.values, data.values.std(axis=(0, 2)) * (ranges > 0))

    def grouper_of(days: Bools) -> grouping.Grouper:
        return grouping.Grouper(points[:, days], method, seed, eps, core_days)

    grouper, curve = grouper_of(ordinary), {}
    if eps is None and (elbow or (k is None and method != "dbscan")):
        curve = _error_curve(grouper, by_range[:, ordinary], len(kept), k, progress)
    count = k or (MOST_K + len(kept) if method == "dbscan" else grouping.elbow(curve))

    def result_of(found: grouping.Grouping, grouped: Bools, shape: str = representation) -> RepresentativeDays | None:
        labels, sources = _in_date_order(_with_singles(found.labels, grouped), points)
        values = data.values[sources] if shape == "real" else centroid_days(data.values, labels)
        shaped = duration_days(data.values, values, labels, ordinary) if shape == "duration" else values
        if shaped is None:
            return None
        why = [kept.get(int(day), []) for day in sources]
        counts = {**readings.counts, **data.counts, "noise_days": found.noise_days}
        fewer = [f"{method} finds only {len(sources)} distinct days, not {k}"] if k and len(sources) < k else []
        return RepresentativeDays(
            data, shaped, labels, sources, why, method, shape, curve, found.eps, counts, notes + fewer
        )

    done = _CURVE_SHARE if curve else 0.0
    found = grouper.group(count - len(kept), progress=lambda share: progress(done + (1 - done) * share))
    result = result_of(found, ordinary)
    if representation == "duration" and count > len(kept) + 1 and ordinary.sum() > 2:
        error = _curve_error(result)
        if error > _HEAVY_PEAKS * _curve_error(result_of(found, ordinary, "centroid")):
            # A rare peak is repeated on every day that its cluster stands for. A day of weight one can carry them all.
            grouped = ordinary.copy()
            grouped[np.where(ordinary, np.abs(by_range).max(axis=0), -1).argmax()] = False
            other = result_of(grouper_of(grouped).group(count - len(kept) - 1), grouped)
            result = other if _curve_error(other) < _WORTH_A_DAY * error else result
    if result is None:
        raise InputError(
            f"{count} days of {readings.per_day} readings cannot keep every peak, minimum and total: "
            "raise k, or keep the extreme days"
        )
    progress(1.0)
    return result


def _check_ranges(method: str, eps: float | None, core_days: int, fill_hours: float, min_coverage: float) -> None:
    if eps is not None and method != "dbscan":
        raise InputError(f"eps is DBSCAN's radius, and means nothing to {method}")
    if (eps is not None and not eps > 0) or core_days < 1:
        raise InputError("eps and core_days must be above 0")
    if not (0 <= fill_hours < 24 and 0 <= min_coverage <= 1):
        raise InputError("fill_hours must be from 0 to under 24, and min_coverage from 0 to 1")


def _check_room(k: int | None, extreme: int, days: int) -> None:
    if k is not None and k > days:
        raise InputError(f"too little data: k is {k}, and only {days:,} days are whole")
    if extreme == days:
        raise InputError(f"too little data: all {days:,} whole days are extreme")
    if k is not None and k <= extreme:
        raise InputError(f"k counts the {extreme} extreme days, so it must be at least {extreme + 1}")


def _points(values: Floats, scales: Floats) -> Floats:
    """Features × days: each day's profiles end to end, centred and scaled, without the constant series."""
    varying = values[:, scales > 0]
    varying -= varying.mean(axis=(0, 2), keepdims=True)
    varying /= scales[scales > 0, None]
    return varying.reshape(len(values), -1).T


def _error_curve(
    grouper: grouping.Grouper, by_range: Floats, extreme: int, k: int | None, progress: Callable[[float], None]
) -> dict[int, float]:
    """The RMSE of the centroids by the number of days. The extreme days count in both, and have no error."""
    features, days = by_range.shape
    # Past half the days the error falls only because days stand for themselves.
    most = min(_ELBOW_K, max(2, days // 2), days)
    counts = [*range(1, most + 1), *([k - extreme] if k and k - extreme > most else [])]
    curve = {}
    for done, count in enumerate(counts, 1):
        labels = grouper.group(count, quick=True).labels
        rmse = float(np.sqrt(grouping.squared_error(by_range, labels) / (features * (days + extreme))))
        curve[int(labels.max()) + 1 + extreme] = rmse
        progress(_CURVE_SHARE * (done / len(counts)))
    return dict(sorted(curve.items()))


def _with_singles(labels: Ints, grouped: Bools) -> Ints:
    """Labels for all days: each that was not grouped is a cluster of its own."""
    everyone = labels.max() + (~grouped).cumsum()
    everyone[grouped] = labels
    return np.asarray(everyone)


def _in_date_order(labels: Ints, points: Floats) -> tuple[Ints, Ints]:
    """The labels, numbered by the date of each cluster's day nearest its centroid, and those days."""
    sources = nearest_members(points, labels)
    return np.argsort(np.argsort(sources))[labels], np.sort(sources)


def _curve_error(result: RepresentativeDays | None) -> float:
    return np.inf if result is None else result.duration_rmse
