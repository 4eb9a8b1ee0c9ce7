"""Phasors from sampled waveforms, as a protection-class PMU estimates them."""

import numpy as np

from phasorwatch.stream.arrays import Bools, Complexes, Floats

FRAMES_PER_CYCLE = 2
LEAST_SAMPLES_PER_CYCLE = 4
_NOMINALS_HZ = (50.0, 60.0)
_POINTS_PER_CYCLE = 64


def estimate(times_s: Floats, waves: Floats, nominal_hz: float) -> tuple[Floats, Complexes]:
    """Frame times and RMS phasors (frames × channels), through a triangular window two cycles wide. A frame
    is NaN where a sample in its window is missing or the samples are too sparse. Frames start with the
    samples: those of the first cycle, whose window is not full, repeat the first whole one."""
    step_s = 1 / (nominal_hz * _POINTS_PER_CYCLE)
    hop, reach = _POINTS_PER_CYCLE // FRAMES_PER_CYCLE, _POINTS_PER_CYCLE
    first, last = int(np.ceil(times_s[0] / step_s / hop)) * hop, int(times_s[-1] / step_s)
    grid_s = np.arange(first, last + 1) * step_s
    if len(grid_s) <= 2 * reach:
        return np.empty(0), np.empty((0, waves.shape[1]), complex)
    # Straight lines between samples shrink a sinusoid by a known factor, which depends on their spacing.
    spacing_s = np.diff(times_s)[np.clip(times_s.searchsorted(grid_s, side="right") - 1, 0, len(times_s) - 2)]
    cycles = spacing_s * nominal_hz
    gain = np.where(cycles <= 1.01 / LEAST_SAMPLES_PER_CYCLE, 1 / np.sinc(np.minimum(cycles, 0.5)) ** 2, np.nan)
    carrier = np.sqrt(2) * gain * np.exp(-2j * np.pi * nominal_hz * grid_s)
    window = np.bartlett(2 * reach + 1) / reach
    phasors = [
        np.lib.stride_tricks.sliding_window_view(np.interp(grid_s, times_s, wave) * carrier, len(window))[::hop]
        @ window
        for wave in waves.T
    ]
    return grid_s[:-reach:hop], np.pad(np.column_stack(phasors), ((reach // hop, 0), (0, 0)), mode="edge")


def power_frequency(times_s: Floats, waves: Floats) -> tuple[float, Bools]:
    """50 or 60 Hz, whichever the signals show (headers are often wrong), and which channels alternate at it."""
    shares = []
    for nominal_hz in _NOMINALS_HZ:
        # Over a tenth of a second, the other frequency sums to nothing.
        tenth = ((times_s - times_s[0]) / 0.1).astype(np.int64)
        starts = np.flatnonzero(np.diff(tenth, prepend=-1))
        turned = np.nan_to_num(waves) * np.exp(-2j * np.pi * nominal_hz * times_s)[:, None]
        at_nominal = (
            2 * np.abs(np.add.reduceat(turned, starts)) ** 2 / np.diff(starts, append=len(tenth))[:, None]
        ).sum(axis=0)
        shares.append((at_nominal, at_nominal / (np.nansum(waves**2, axis=0) + 1e-300)))
    best = int(np.argmax([power.sum() for power, _ in shares]))
    return _NOMINALS_HZ[best], np.asarray(shares[best][1] > 0.4)
