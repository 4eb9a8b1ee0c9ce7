"""Streams of any size for timing, made faster than the monitor takes them. Nothing was tuned on these."""

import itertools

import numpy as np

from phasorwatch import Block, Layout
from phasorwatch.stream.block import PHASE_ANGLES, PHASE_MAGNITUDES

CONDITIONS = ("quiet", "storm", "dropouts")


def seconds_of(buses, rate_fps, seconds, condition="quiet"):
    """One-second blocks of three-phase buses on a plane, whose angles move in smooth patterns across it.

    A storm is a sag every two seconds. With dropouts, a tenth of each bus's frames are lost, at random."""
    rng, (x, y) = np.random.default_rng(0), np.random.default_rng(1).random((2, buses))
    quantities = (*PHASE_MAGNITUDES, *PHASE_ANGLES, "freq")
    layout = Layout.of(itertools.product(map(str, range(buses)), quantities), rate_fps)
    patterns = np.float32(
        [np.cos(np.pi * i * x) * np.cos(np.pi * j * y) / (i + j) ** 2 for i in range(4) for j in range(4) if i + j]
    )
    scales = np.float32([5e-4] * 3 + [0.03] * 3 + [1e-3])[:, None]
    noise = scales * rng.standard_normal((3 * rate_fps, len(quantities), buses), np.float32)
    noise += np.float32([1, 1, 1, 0, -120, 120, 59.98])[:, None]
    level, flags = np.zeros(len(patterns)), np.zeros((rate_fps, buses), np.uint8)
    for second in range(seconds):
        path = 0.9 * level + np.cumsum(rng.normal(0, 0.3 / rate_fps**0.5, (rate_fps, len(level))), axis=0)
        path += 0.1 * level * np.linspace(1, 0, rate_fps)[:, None]
        values, level = noise[rng.permutation(len(noise))[:rate_fps]], path[-1]
        turned = np.float32(-7.2 * (second + np.arange(rate_fps)[:, None] / rate_fps) % 360)
        values[:, 3:6] += (np.float32(path) @ patterns + turned)[:, None]
        if condition == "storm" and second % 2 and second > 2:
            at, far = rng.integers(buses), np.hypot(x - rng.random(), y - rng.random())
            values[2 : 4 + rate_fps // 10, at % 3] *= np.float32(1 - 0.6 * np.exp(-8 * (far - far.min())))
        elif condition == "dropouts":
            values.swapaxes(1, 2)[rng.random(flags.shape) < 0.1] = np.nan
        yield Block(layout, (1_767_225_600 + second) * rate_fps, values, flags, final=second == seconds - 1)
