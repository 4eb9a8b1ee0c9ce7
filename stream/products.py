"""Products of short, wide matrices that the monitor needs each second. At these shapes BLAS spends most of
its time packing them, and starts threads that only spin."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, bare_kernel


def gram(rows: Floats) -> Floats:
    """rows @ rows.T, as float64."""
    products = np.empty((len(rows), len(rows)))
    _gram(rows, products)
    return products


def mix(weights: Floats, rows: Floats) -> Floats:
    """weights @ rows, as float32."""
    mixed = np.zeros((len(weights), rows.shape[1]), np.float32)
    _mix(np.ascontiguousarray(weights, np.float32), rows, mixed)
    return mixed


@bare_kernel
def dot(one: Floats, other: Floats) -> Any:
    """In the precision of the arrays."""
    total = one.dtype.type(0)
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@bare_kernel
def _gram(rows: Floats, products: Floats) -> None:
    """Three rows by three at a time, which loads each a third as often. Past the last row it is used again."""
    last = len(rows) - 1
    for i0 in range(0, len(rows), 3):
        for j0 in range(0, i0 + 1, 3):
            i1, i2, j1, j2 = min(i0 + 1, last), min(i0 + 2, last), min(j0 + 1, last), min(j0 + 2, last)
            a, b, c, x, y, z = rows[i0], rows[i1], rows[i2], rows[j0], rows[j1], rows[j2]
            ax = ay = az = bx = by = bz = cx = cy = cz = f32(0)
            for n in range(len(a)):
                ax, ay, az = ax + a[n] * x[n], ay + a[n] * y[n], az + a[n] * z[n]
                bx, by, bz = bx + b[n] * x[n], by + b[n] * y[n], bz + b[n] * z[n]
                cx, cy, cz = cx + c[n] * x[n], cy + c[n] * y[n], cz + c[n] * z[n]
            products[i0, j0], products[i0, j1], products[i0, j2] = ax, ay, az
            products[i1, j0], products[i1, j1], products[i1, j2] = bx, by, bz
            products[i2, j0], products[i2, j1], products[i2, j2] = cx, cy, cz
    for i in range(len(rows)):
        for j in range(i):
            products[j, i] = products[i, j]


@bare_kernel
def _mix(weights: Floats, rows: Floats, mixed: Floats) -> None:
    """Four rows at a time, for the same reason."""
    last = len(rows) - 1
    for j in range(0, len(rows), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b, c, d = rows[j], rows[j1], rows[j2], rows[j3]
        for i in range(len(mixed)):
            own, total = weights[i], mixed[i]
            wa, wb, wc, wd = own[j], own[j1] * f32(j1 > j), own[j2] * f32(j2 > j1), own[j3] * f32(j3 > j2)
            for n in range(len(total)):
                total[n] += wa * a[n] + wb * b[n] + wc * c[n] + wd * d[n]
