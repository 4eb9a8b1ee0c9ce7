"""How often each site has each deviation in normal operation: bins × buses.

A deviation's bin is the top bits of its square as a float32, which is a logarithm for the price of a
shift: eight bins to each doubling of ΔV, from 8e-6 up to 2.
"""

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.voltage.kernel import BIN_SHIFT, BINS, LOWEST_BIN_BITS


def empty(buses: int) -> Ints:
    return np.zeros((BINS, buses), np.int64)


def bin_of(deviation: Floats) -> Ints:
    bits = np.square(deviation, dtype=np.float32).view(np.int32)
    return np.asarray(np.clip((bits - LOWEST_BIN_BITS) >> BIN_SHIFT, 0, BINS - 1))


def likelihood(counts: Ints, deviation: float) -> tuple[float | None, bool]:
    """From one site's counts: the share of frames with at least this deviation, and whether that is only
    an upper bound, because n frames say nothing below 1/n."""
    total, as_large = int(counts.sum()), int(counts[bin_of(np.array([deviation]))[0] :].sum())
    return (max(as_large, 1) / total if total else None), as_large == 0
