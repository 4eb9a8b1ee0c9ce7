"""Quantiles of many series with gaps."""

import numpy as np
from numpy.typing import ArrayLike

from phasorwatch.stream.arrays import Floats


def quantiles(rows: Floats, shares: ArrayLike) -> Floats:
    """rows × shares. As numpy.nanquantile, which loops over the rows in Python."""
    ordered = np.sort(rows, axis=1)  # NaN goes last
    place = (np.isfinite(rows).sum(axis=1, keepdims=True) - 1) * np.asarray(shares)
    below, above = (np.take_along_axis(ordered, bound(place).astype(int), axis=1) for bound in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (place % 1))
