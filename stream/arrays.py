"""Array types, and the one way in which this package compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache. Sums may be reordered, so that loops vectorise; NaN keeps its meaning."""
    from numba import njit

    compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "nsz"})(function)
    return cast(_Function, compiled)


def wrap_deg(angle_deg: Floats) -> Floats:
    """The same angles within ±180°.

    >>> wrap_deg(np.array([190.0, -725.0])).tolist()
    [-170.0, -5.0]
    """
    return cast(Floats, angle_deg - 360 * np.rint(angle_deg / 360))
