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
    try:
        return _compiled(function, cache=True)
    except RuntimeError:
        return _compiled(function)


def step(function: _Function) -> _Function:
    """A part of a kernel. It cannot be called from Python, which makes it quicker to compile, and cannot
    allocate, which spares it counting references: on a small grid that costs more than the arithmetic."""
    return _compiled(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


def _compiled(function: _Function, **options: bool) -> _Function:
    from numba import njit

    # Sums may be reordered, so that loops vectorise; NaN keeps its meaning.
    return cast(_Function, njit(nogil=True, error_model="numpy", fastmath={"reassoc", "nsz"}, **options)(function))


def wrap_deg(angle_deg: Floats) -> Floats:
    """The same angles within ±180°.

    >>> wrap_deg(np.array([190.0, -725.0])).tolist()
    [-170.0, -5.0]
    """
    return cast(Floats, angle_deg - 360 * np.rint(angle_deg / 360))
