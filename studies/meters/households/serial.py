"""How readings depend on earlier ones, and on other households'. Series are rows, and NaN is missing."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from phasorwatch.stream.arrays import Floats

# In cycles a day: seasons, the week, a band round each of the day's first four harmonics, and the rest by octaves.
BAND_EDGES = np.array([0, 0.1, 0.2, 0.5, 0.9, 1.1, 1.9, 2.1, 2.9, 3.1, 3.9, 4.1, 6.5, 12.5, 24.5, np.inf])
_MOST_REFLECTION = 0.9999  # with gaps, estimates need not be those of any stationary process
_LEAST_SHARED = 12  # readings, for two households' correlation to say anything


def standardised(series: Floats) -> tuple[Floats, Floats]:
    """With mean 0 and variance 1, and 0 in the gaps, where it adds to no sum; and 1 where there is a reading."""
    present = ~np.isnan(series)
    counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
    mean = np.where(present, series, 0).sum(axis=1, keepdims=True, dtype=float) / counts
    centred = np.where(present, series - mean, 0)
    spread = np.sqrt((centred**2).sum(axis=1, keepdims=True) / counts)
    varies = spread > 1e-6 * np.abs(mean)  # less is the rounding of a constant
    return centred / np.where(varies, spread, np.inf), present.astype(float)


def autocorrelation(series: Floats, lags: int) -> Floats:
    """At lags 1 to `lags`, over the pairs of readings that exist. Without gaps, the usual estimate."""
    scores, present = standardised(series)
    size = fft.next_fast_len(series.shape[1] + lags, real=True)

    def lagged_sums(rows: Floats) -> Floats:
        return np.asarray(fft.irfft(np.abs(fft.rfft(rows, size)) ** 2, size)[:, 1 : lags + 1])

    counts = present.sum(axis=1, keepdims=True)
    unbroken = np.maximum(counts - np.arange(1, lags + 1), 0)
    pairs, has_gaps = unbroken.copy(), counts[:, 0] < series.shape[1]
    pairs[has_gaps] = np.rint(lagged_sums(present[has_gaps]))
    return np.asarray(
        np.clip(lagged_sums(scores) / np.where(pairs > 0, pairs, np.inf) * unbroken / np.maximum(counts, 1), -1, 1)
    )


def durbin_levinson(correlations: Floats) -> tuple[Floats, Floats]:
    """From autocorrelations at lags 1 to p: the Yule-Walker coefficients of AR(p), and the partial autocorrelations."""
    coefficients, partial = np.zeros((2, *correlations.shape))
    unexplained = np.ones(len(correlations))
    for order in range(correlations.shape[1]):
        known = coefficients[:, :order]
        surprise = correlations[:, order] - (known * correlations[:, :order][:, ::-1]).sum(axis=1)
        reflection = np.clip(surprise / np.maximum(unexplained, 1e-12), -_MOST_REFLECTION, _MOST_REFLECTION)
        known -= reflection[:, None] * known[:, ::-1]
        coefficients[:, order] = partial[:, order] = reflection
        unexplained *= 1 - reflection**2
    return coefficients, partial


def band_shares(series: Floats, per_day: int) -> Floats:
    """The periodogram, as the share of the variance in each band that the readings can show."""
    power = np.abs(fft.rfft(standardised(series)[0])[:, 1:]) ** 2
    band = np.searchsorted(BAND_EDGES, fft.rfftfreq(series.shape[1], 1 / per_day)[1:])
    power = np.add.reduceat(power, np.unique(band, return_index=True)[1], axis=1)
    return np.asarray(power / np.maximum(power.sum(axis=1, keepdims=True), 1e-30))


def cross_correlation_distances(
    scores: Floats, present: Floats, lags: int, on_progress: Callable[[float], None]
) -> Floats:
    """households × households, of standardised series: √(2(1 − r)), for the highest correlation r within ± lags.
    Two households that share almost no time count as uncorrelated."""
    length = scores.shape[1]
    best = np.full((len(scores), len(scores)), -1, scores.dtype)
    for lag in range(min(lags, length - 1) + 1):
        shared = length - lag if present.all() else present[:, lag:] @ present[:, : length - lag].T
        correlations = scores[:, lag:] @ scores[:, : length - lag].T
        correlations /= np.where(shared >= min(_LEAST_SHARED, length - lag), shared, np.inf)
        np.maximum(best, correlations, out=best)
        on_progress((lag + 1) / (lags + 2))
    best = np.maximum(best, best.T)
    np.fill_diagonal(best, 1)
    return np.asarray(np.sqrt(2 * np.maximum(1 - best, 0)))
