"""Wide-area incidents, as motions laid over the power flow. They are drawn, not solved: no machine is modelled."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.sparse.csgraph import shortest_path

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import Incident
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError

_MOVING = ("frequency", "oscillation", "island")
_FALL_S = 3.0  # to a frequency event's nadir
_CROSSING_S = 0.6  # for the wave to reach the farthest bus
_ISLAND_SHARE = 0.2  # of the buses, at least
_REMEMBERED_BUSES = 8  # two for each incident under way


class Motions:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._hops = lru_cache(_REMEMBERED_BUSES)(self._count_hops)

    def with_buses(self, incident: Incident) -> Incident:
        if incident.kind not in ("oscillation", "island"):
            return incident
        return replace(incident, buses=tuple(np.array(self._grid.buses)[self._shape(incident) > 0].tolist()))

    def at(self, times_s: Floats, active: list[Incident]) -> tuple[Floats | float, Floats | float]:
        """What they add to the system's frequency (frames × 1, Hz) and to the angles (frames × buses, radians)."""
        system_hz: Floats | float = 0.0
        angle_rad: Floats | float = 0.0
        for incident in (each for each in active if each.kind in _MOVING):
            since_s, size, shape = times_s[:, None] - incident.offset_s, incident.size or 0, self._shape(incident)
            length_s = incident.duration_s or 0
            during = (since_s >= 0) & (since_s < length_s)
            if incident.kind == "frequency":
                # A bus that is late by d has turned by about d times the deviation less.
                system_hz = system_hz + size * _dip(since_s, length_s)
                late_s = np.minimum(shape, length_s / 10)
                angle_rad = angle_rad - 2 * np.pi * late_s * size * _dip(since_s - late_s / 2, 0.95 * length_s)
            elif incident.kind == "oscillation":
                turning, damping = 2 * np.pi * (incident.frequency_hz or 0), incident.damping_ratio or 0
                envelope = np.exp(np.minimum(-damping * turning / np.sqrt(1 - damping**2) * since_s * during, 3))
                fading = np.clip(length_s - since_s, 0, 1)
                angle_rad = (
                    angle_rad + np.radians(size) * during * fading * envelope * np.sin(turning * since_s) * shape
                )
            else:  # at its end the breakers close, whatever the angle across them
                angle_rad = angle_rad + 2 * np.pi * size * since_s * during * shape
        return system_hz, angle_rad

    def _shape(self, incident: Incident) -> Floats:
        """For each bus: its delay in seconds, its share of a swing, or 1 in an island."""
        hops = self._hops(incident.bus)
        if incident.kind == "frequency":
            return np.asarray(_CROSSING_S * hops / (hops.max() or 1))
        other = self._hops(incident.to_bus or self._grid.buses[int(hops.argmax())])
        if incident.kind == "oscillation":
            swing = np.tanh(2 * (other - hops) / ((other - hops).max() or 1))
            swing -= swing.mean()
            return np.asarray(swing / (np.abs(swing).max() or 1))
        inside = hops < other if incident.to_bus else hops <= np.quantile(hops, _ISLAND_SHARE)
        if inside.all() or not inside.any():
            raise InputError(f"an island round bus {incident.bus} would be all of the grid or none of it")
        return inside.astype(float)

    def _count_hops(self, bus: str | None) -> Floats:
        grid = self._grid
        links, source = abs(grid.admittance).tocsr(), grid.node[grid.index(bus or "")]
        hops = shortest_path(links, directed=False, unweighted=True, indices=source)
        return np.asarray(np.minimum(hops, hops[np.isfinite(hops)].max())[grid.node])


def _dip(since_s: Floats, length_s: float) -> Floats:
    """From 0 to 1 and back: a quick fall, and a slow recovery."""
    fall_s = min(_FALL_S, length_s / 2) or 1
    recovery = np.clip((since_s - fall_s) / ((length_s - fall_s) or 1), 0, 1)
    return np.asarray(
        np.sin(np.pi / 2 * np.clip(since_s / fall_s, 0, 1)) * np.cos(np.pi / 2 * recovery) ** 2 * (length_s > 0)
    )
