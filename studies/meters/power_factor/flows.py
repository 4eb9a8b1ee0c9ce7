"""A meter's columns as real and reactive flow in one unit: registers differenced, directions added."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Floats
from phasorwatch.studies.meters.power_factor.pairing import Meter
from phasorwatch.studies.meters.quantities import Column
from phasorwatch.studies.meters.readings import Readings
from phasorwatch.studies.meters.registers import Total, use_of

# No meter's reactive energy in an interval is this many times its real energy, but a register's total soon is.
_REGISTER_LEVEL = 20.0
# A charger or a machine is off for much of its time. Where nil is rarer than this, it is an outage written as zeros.
_LEAST_IDLE_SHARE = 0.1


@dataclass(frozen=True)
class Flows:
    real: Floats
    reactive: Floats
    """Magnitudes in one unit, for each interval; NaN where any of the meter's columns is missing."""
    totals: dict[str, int]
    """For each column, its registers.Total."""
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
    totals = {column: int(readings.totals[readings.frame.columns.get_loc(column.name)]) for column in meter.columns}
    has_registers = any(totals[column] >= Total.RISING for column in meter.real)

    def as_register(column: Column) -> int:
        return totals[column] if totals[column] >= Total.RISING else Total.NET

    def total(columns: tuple[Column, ...]) -> Floats:
        flows = (
            use_of(series[each], totals[each], readings.at_ends) if totals[each] >= Total.RISING else series[each]
            for each in columns
        )
        return np.asarray(sum(map(np.abs, flows)))

    # A meter's other columns tell what one alone cannot: an export register that stands still is a register too.
    totals |= {column: as_register(column) for column in meter.real if has_registers and column.is_energy}
    real = total(meter.real)
    for column in meter.reactive:
        may_be = has_registers and column.is_energy is not False
        if may_be and (_mean(np.abs(series[column])) > _REGISTER_LEVEL * _mean(real) or _is_still(series[column])):
            totals[column] = as_register(column)
    reactive = total(meter.reactive)
    missing, nil = np.isnan(real + reactive), real + reactive == 0
    zero_filled = nil & (np.count_nonzero(nil) < _LEAST_IDLE_SHARE * np.count_nonzero(~missing))
    real, reactive = (np.where(missing | zero_filled, np.nan, each) for each in (real, reactive))
    return Flows(real, reactive, {each.name: kind for each, kind in totals.items()}, int(np.count_nonzero(zero_filled)))


def _is_still(values: Floats) -> bool:
    return not np.diff(values[np.isfinite(values)]).any()


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if known.size else 0.0
