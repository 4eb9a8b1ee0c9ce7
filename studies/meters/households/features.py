"""Each household as a row of numbers."""

from collections.abc import Callable

import numpy as np

from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.households import serial
from phasorwatch.studies.meters.households.loads import Loads, intervals_within, mean_of
from phasorwatch.studies.meters.quantiles import quantiles

PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)
HOURS = 24  # a kettle at 7:10 or at 7:40 is the same habit
_SERIAL_PER_DAY = 96  # finer readings are averaged to quarter-hours, so that a day is a modest number of lags
_AUTOREGRESSION_ORDER = 8  # higher coefficients of household loads are mostly noise
_LEAST_INTERVALS = 4  # with fewer a day has no shape, and the week's stands in

Progress = Callable[[float], None]


def describe(loads: Loads, feature: str, lags: int | None, keep_size: bool, on_progress: Progress) -> Floats:
    """households × numbers."""

    def shape(values: Floats) -> Floats:
        """Over the household's own mean. asinh is linear about zero, where solar roofs cross it, and logarithmic
        in peaks, whose height varies far more within a type of household than their timing does."""
        return values if keep_size else np.arcsinh(values / loads.sizes[:, None].astype(values.dtype))

    def gathered(of_block: Callable[[Floats], Floats], most_per_day: int = _SERIAL_PER_DAY) -> Floats:
        parts = []
        for part, block in loads.blocks(most_per_day):
            parts.append(of_block(block.reshape(len(block), -1)))
            on_progress(min(1, part.stop / len(loads)))
        return np.concatenate(parts)

    per_day = intervals_within(loads.per_day, _SERIAL_PER_DAY)
    match feature:
        case "profile" if loads.per_day < _LEAST_INTERVALS:
            return shape(np.hstack([loads.profile(slice(day, day + 1)) for day in range(7)]))
        case "profile":
            return shape(np.hstack([loads.profile(days, HOURS) for days in (slice(5), slice(5, 7))]))
        case "raw":
            # A gap takes the household's usual reading for that hour.
            hours = gathered(lambda series: series.astype(np.float32), HOURS).reshape(len(loads), len(loads.dates), -1)
            np.copyto(hours, loads.profile(most_per_day=HOURS)[:, None], where=np.isnan(hours))
            return shape(hours.reshape(len(loads), -1))
        case "level":
            return np.log(loads.sizes)[:, None]
        case "monthly":
            return shape(_monthly(loads, gathered(lambda days: days, 1)))
        case "percentiles":
            return shape(gathered(lambda series: quantiles(series, np.array(PERCENTILES) / 100)))
        case "periodogram":
            return np.sqrt(gathered(lambda series: serial.band_shares(series, per_day)))
    length = per_day * len(loads.dates)
    count = lags or min(_AUTOREGRESSION_ORDER if feature == "autoregression" else max(per_day, 7), length // 2)
    if not 0 < 2 * count <= length:
        raise InputError(f"too little data: {length} readings of each household allow at most {length // 2} lags")
    correlations = gathered(lambda series: serial.autocorrelation(series, count))
    if feature == "autocorrelation":
        return correlations
    coefficients, partial = serial.durbin_levinson(correlations)
    return coefficients if feature == "autoregression" else partial


def hourly_scores(loads: Loads) -> tuple[Floats, Floats]:
    """What serial.standardised gives, for every household's hourly means."""
    shape = len(loads), len(loads.dates) * intervals_within(loads.per_day, HOURS)
    scores, present = np.empty((2, *shape), np.float32)
    for part, block in loads.blocks(HOURS):
        scores[part], present[part] = serial.standardised(block.reshape(len(block), -1))
    return scores, present


def _monthly(loads: Loads, days: Floats) -> Floats:
    """A month without readings takes the household's mean, raised or lowered as the others' are in that month."""
    months = loads.dates.astype("M8[D]").astype("M8[M]").astype(int) % 12
    in_month = (months[:, None] == np.unique(months)).astype(float)
    means = mean_of(np.nan_to_num(days) @ in_month, ~np.isnan(days) @ in_month)
    means = means[:, ~np.isnan(means).all(axis=0)]
    usual = np.nanmean(means / loads.sizes[:, None], axis=0)
    return np.where(np.isnan(means), loads.sizes[:, None] * usual, means)
