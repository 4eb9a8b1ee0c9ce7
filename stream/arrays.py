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
    """Compile on first use, and cache where any folder can be written to."""
    return _cached(function)


def bare_kernel(function: _Function) -> _Function:
    """One that cannot allocate, which spares it counting references: on a small grid that costs more than the
    arithmetic. It also compiles sooner."""
    return _cached(function, _nrt=False)


def step(function: _Function) -> _Function:
    """A part of a kernel. It cannot allocate, nor be called from Python."""
    return _compiled(function, no_cpython_wrapper=True, _nrt=False)


def _cached(function: _Function, **options: bool) -> _Function:
    try:
        return _compiled(function, cache=True, **options)
    except RuntimeError:
        return _compiled(function, **options)


def _compiled(function: _Function, **options: bool) -> _Function:
    from numba import njit

    freedoms = {"reassoc", "contract"}  # sums may be reordered, so that loops vectorise; NaN keeps its meaning
    compile_ = njit(nogil=True, error_model="numpy", fastmath=freedoms, no_cfunc_wrapper=True, **options)
    return cast(_Function, compile_(function))


def wrap_deg(angle_deg: Floats) -> Floats:
    """The same angles within ±180°.

    >>> wrap_deg(np.array([190.0, -725.0])).tolist()
    [-170.0, -5.0]
    """
    return cast(Floats, angle_deg - 360 * np.rint(angle_deg / 360))
