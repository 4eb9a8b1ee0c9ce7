"""How often each site has each deviation in normal operation: counts are bins × buses.

A deviation's bin is the top bits of its square as a float32, which is a logarithm for the price of a
shift: eight bins to each doubling of ΔV, from 8e-6 up to 2.
"""

import numpy as np
from numpy.typing import ArrayLike

from phasorwatch.stream.arrays import Floats, Ints, kernel, step

_BINS, _LOWEST_BITS, _SHIFT = 144, 0x2E800000, 21
NO_BIN = np.uint32(_BINS)
EDGES = np.sqrt((_LOWEST_BITS + (np.arange(_BINS, dtype=np.int32) << _SHIFT)).view(np.float32))
"""The least deviation in each bin; the first bin also holds all smaller ones."""


def empty(buses: int) -> Ints:
    return np.zeros((_BINS, buses), np.int64)


def shares(counts: Ints) -> Floats:
    """For each bin, the share of frames in it or above. n frames say nothing below 1/n, so it is never less."""
    above = np.cumsum(counts[::-1], axis=0)[::-1]
    return np.asarray(np.maximum(above, 1) / np.where(above[0] > 0, above[0], np.nan))


def quantile(counts: Ints, share: float) -> Floats:
    """For each bus, the least edge that at most this share of its frames reach; NaN with too few frames to say."""
    rare = shares(counts) <= share
    return np.where(rare.any(axis=0), EDGES[rare.argmax(axis=0)], np.nan)


def mean_square(counts: Ints) -> Floats:
    """Of the bulk, without the rarest hundredth of the frames."""
    bulk = counts * (shares(counts) > 0.01)
    return np.asarray(np.square(EDGES * 2 ** (1 / 16)) @ bulk / np.maximum(bulk.sum(axis=0), 1))


def likelihood(counts: Ints, deviation: float) -> tuple[float | None, bool]:
    """From one site's counts: the share of frames with at least this deviation, and whether it is only a bound."""
    at = max(0, int(EDGES.searchsorted(deviation, side="right")) - 1)
    return (float(shares(counts)[at]) if counts.any() else None), not counts[at:].any()


def look_up(table: Floats, deviations: ArrayLike) -> Floats:
    """One site's entry for each deviation's bin."""
    flat = np.ascontiguousarray(deviations, np.float32)
    found = np.empty(flat.shape, np.float32)
    _look_up(table, flat.reshape(-1), found.reshape(-1))
    return found.reshape(np.shape(deviations))


@step
def bin_of(squared: np.float32) -> np.uint32:
    above = np.int32(np.float32(squared).view(np.int32) - _LOWEST_BITS)
    return np.uint32(np.minimum(np.int32(np.maximum(above, np.int32(0)) >> _SHIFT), np.int32(_BINS - 1)))


@kernel
def _look_up(table: Floats, deviations: Floats, found: Floats) -> None:
    for i in range(len(deviations)):
        # Adding zero times the deviation keeps a NaN.
        found[i] = table[bin_of(deviations[i] * deviations[i])] + np.float32(0) * deviations[i]
