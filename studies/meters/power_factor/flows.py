"""A meter's columns as real and reactive flow in one unit: registers differenced, directions added."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Floats
from phasorwatch.studies.meters.power_factor.pairing import Meter
from phasorwatch.studies.meters.quantities import Column
from phasorwatch.studies.meters.readings import Readings
from phasorwatch.studies.meters.registers import use_of

# A load falls about as often as it rises. A register falls only when it is reset, at most once in 24 hours.
_MOST_FALLS = 0.05
# No meter's reactive energy in an interval is this many times its real energy, but a register's total soon is.
_REGISTER_LEVEL = 20.0
# A charger or a machine is off for much of its time. Where nil is rarer than this, it is an outage written as zeros.
_LEAST_IDLE_SHARE = 0.1


@dataclass(frozen=True)
class Flows:
    real: Floats
    reactive: Floats
    """Magnitudes in one unit, for each interval; NaN where any of the meter's columns is missing."""
    registers: tuple[str, ...]
    zero_filled: int
    """Intervals whose zeros were taken as missing."""


def flows_of(meter: Meter, readings: Readings) -> Flows:
    """Magnitudes, so that leading by night does not cancel lagging by day, nor export import."""
    interval_h = 24 / readings.per_day
    stated = next((column for column in meter.columns if column.scale), meter.real[0])

    def in_power_units(column: Column) -> Floats:
        unit = column if column.scale else stated
        is_energy = unit.is_energy if column.is_energy is None else column.is_energy
        values: Floats = readings.frame[column.name].to_numpy(float)
        return values * ((unit.scale or 1.0) / (interval_h if is_energy else 1))

    series = {column: in_power_units(column) for column in meter.columns}
    registers = [column for column in meter.real if column.is_energy and _rises(series[column])]
    has_registers = bool(registers)
    if has_registers:  # an export register that stands still is a register too
        registers = [column for column in meter.real if column.is_energy]

    def total(columns: tuple[Column, ...]) -> Floats:
        flows = (_steps(series[each], readings.at_ends) if each in registers else series[each] for each in columns)
        return np.asarray(sum(map(np.abs, flows)))

    real = total(meter.real)
    for column in meter.reactive:
        if column.is_energy or (has_registers and column.is_energy is None):
            is_high = _mean(np.abs(series[column])) > _REGISTER_LEVEL * _mean(real)
            rises = _rises(series[column])
            if (is_high or rises or _is_still(series[column])) if has_registers else (is_high and rises):
                registers.append(column)
    reactive = total(meter.reactive)
    missing, nil = np.isnan(real + reactive), real + reactive == 0
    zero_filled = nil & (np.count_nonzero(nil) < _LEAST_IDLE_SHARE * np.count_nonzero(~missing))
    real, reactive = (np.where(missing | zero_filled, np.nan, each) for each in (real, reactive))
    return Flows(real, reactive, tuple(each.name for each in registers), int(np.count_nonzero(zero_filled)))


def _rises(values: Floats) -> bool:
    steps = np.diff(values[np.isfinite(values) & (values != 0)])
    return bool(np.count_nonzero(steps < 0) < _MOST_FALLS * (np.count_nonzero(steps) - 1))


def _is_still(values: Floats) -> bool:
    return not np.diff(values[np.isfinite(values)]).any()


def _steps(register: Floats, at_ends: bool) -> Floats:
    """What each interval adds. A dropout to zero, a reset and a rollover are missing; a net register may fall."""
    has_counted = np.fmax.accumulate(np.abs(register)) > 0
    steps = use_of(np.where(has_counted & (register == 0), np.nan, register), at_ends)
    return np.where(steps < 0, np.nan, steps) if _rises(register) else steps


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if known.size else 0.0
