"""The simulator: wandering loads around an AC power flow, incidents on top, and PMUs looking at it.

It makes one second at a time and keeps nothing of earlier seconds, so it can run for ever.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from phasorwatch.producers.simulation import devices
from phasorwatch.producers.simulation.faults import Constants, SequenceNetworks
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.motions import Motions
from phasorwatch.producers.simulation.scenario import KINDS, Incident, Scenario
from phasorwatch.producers.simulation.sensitivity import Sensitivity
from phasorwatch.stream.arrays import Complexes, Floats, Ints
from phasorwatch.stream.block import NS_PER_S, Block, Layout, Run
from phasorwatch.stream.errors import InputError

DEFAULT_START_NS = 1_767_225_600 * NS_PER_S  # 2026-01-01, so that a seed always gives the same file
_BALANCED = np.exp(-2j * np.pi / 3 * np.arange(3))[:, None]
_FREQUENCY_SPREAD_HZ, _FREQUENCY_MEMORY_S = 0.008, 30.0
_FILTER_REACH_S = 0.1  # more than half the widest PMU window
_STEP_Q_OVER_P = 0.33  # a power factor of 0.95


class _Wander:
    """Ornstein-Uhlenbeck processes, started in their steady distribution."""

    def __init__(self, count: int, spread: float, memory_frames: float, rng: np.random.Generator) -> None:
        self._keep, self._rng = math.exp(-1 / memory_frames), rng
        self._kick = spread * math.sqrt(1 - self._keep**2)
        self._now = spread * rng.standard_normal(count)

    def advance(self, frames: int) -> Floats:
        path = self._kick * self._rng.standard_normal((frames, len(self._now)))
        for row in path:
            row += self._keep * self._now
            self._now = row
        return path


class _OperatingPoint:
    def __init__(self, grid: Grid, constants: Constants) -> None:
        self.grid, self._constants = grid, constants
        self.sensitivity = Sensitivity(grid)
        self.injection = grid.injection

    @cached_property
    def networks(self) -> SequenceNetworks:
        return SequenceNetworks(self.grid, self._constants)


class Simulator:
    def __init__(self, grid: Grid, scenario: Scenario, constants: Constants | None = None) -> None:
        self._grid, self._scenario, self._constants = grid, scenario, constants or Constants()
        self._nominal_hz = scenario.nominal_hz or grid.nominal_hz
        count = max(1, round(scenario.coverage * len(grid.buses)))
        self._pmus: Ints = np.sort(np.random.default_rng([scenario.seed, 3]).permutation(len(grid.buses))[:count])
        channels = itertools.product((grid.buses[bus] for bus in self._pmus), devices.QUANTITIES)
        self.layout = Layout.of(channels, scenario.rate_fps, nominal_hz=self._nominal_hz)
        self._motions = Motions(grid)
        self._check_incidents()

    def blocks(
        self,
        duration_s: float | None = None,
        run: Run | None = None,
        start_ns: int = DEFAULT_START_NS,
        on_incident: Callable[[Incident], None] = lambda incident: None,
    ) -> Iterator[Block]:
        """One-second blocks, for ever if no duration is given. on_incident hears the truth as it happens."""
        scenario, layout = self._scenario, self.layout
        rate_fps, chunk = layout.rate_fps, layout.frames_in(1.0)
        total = math.inf if duration_s is None else layout.frames_in(duration_s)
        rng = np.random.default_rng([scenario.seed, 0])
        loads = _Wander(len(self._grid.loads), scenario.load_spread, scenario.load_memory_s * rate_fps, rng)
        drift = _Wander(1, _FREQUENCY_SPREAD_HZ, _FREQUENCY_MEMORY_S * rate_fps, rng)
        pmus = devices.Devices(layout, scenario.noise, rng)
        point = _OperatingPoint(self._grid, self._constants)
        timeline = scenario.timeline(self._grid.buses, layout.buses)
        upcoming = next(timeline, None)
        active: list[Incident] = []
        phase_rad, last_angle = 0.0, None

        for first in itertools.count(0, chunk):
            times_s = np.arange(first, first + chunk) / rate_fps
            active = [incident for incident in active if incident.end_s + _FILTER_REACH_S >= times_s[0]]
            while upcoming is not None and upcoming.offset_s <= times_s[-1] + _FILTER_REACH_S:
                if self._is_possible(upcoming, point.grid):
                    active.append(upcoming)
                    if upcoming.offset_s * rate_fps < total:
                        on_incident(self._motions.with_buses(upcoming))
                upcoming = next(timeline, None)

            point, voltage, injection = self._flow(point, loads.advance(chunk), times_s, active)
            phasors = voltage[:, None] * _BALANCED + self._faults(point, times_s, active)
            system_hz, swung_rad = self._motions.at(times_s, active)
            if isinstance(swung_rad, np.ndarray):
                swung = np.exp(1j * swung_rad[:, self._pmus])
                voltage, phasors = voltage * swung, phasors * swung[:, None]
            deviation_hz = scenario.offset_hz + drift.advance(chunk) + system_hz
            phases_rad = phase_rad + np.cumsum(deviation_hz) * 2 * np.pi / rate_fps
            phase_rad = phases_rad[-1] % (2 * np.pi)
            # A bus's frequency is the system's, plus the turning of its own angle.
            before = np.vstack([voltage[:1] if last_angle is None else last_angle, voltage[:-1]])
            local_hz = np.angle(voltage * before.conj()) * rate_fps / (2 * np.pi)
            last_angle = voltage[-1:]

            turned = phasors * np.exp(1j * phases_rad)[:, None, None]
            values = pmus.measure(turned, self._nominal_hz + deviation_hz + local_hz, injection)
            flags = np.zeros((chunk, len(layout.buses)), np.uint8)
            pmus.spoil(values, flags, first, [incident for incident in active if KINDS[incident.kind].in_device])
            frames = int(min(chunk, total - first))
            final = first + chunk >= total
            yield Block(layout, layout.frame_at(start_ns) + first, values[:frames], flags[:frames], run or Run(), final)
            if final:
                return

    def _flow(
        self, point: _OperatingPoint, load_change: Floats, times_s: Floats, active: list[Incident]
    ) -> tuple[_OperatingPoint, Complexes, Complexes]:
        """Positive-sequence voltages and injections in MVA (frames × PMUs), across any switching."""
        voltage, injection = np.empty((2, len(times_s), len(self._pmus)), complex)
        rate_fps = self.layout.rate_fps
        frames = range(round(times_s[0] * rate_fps), round(times_s[-1] * rate_fps) + 1)
        switchings = [
            incident
            for incident in active
            if incident.kind in ("trip", "load_step") and math.ceil(incident.offset_s * rate_fps) in frames
        ]
        start = 0
        for switching in [None, *switchings]:
            if switching is not None:
                point = _OperatingPoint(self._switch(point.grid, switching), self._constants)
                start = int(np.searchsorted(times_s, switching.offset_s - 1e-9))
            grid, nodes = point.grid, point.grid.node[self._pmus]
            # Loads that a step has added stand still.
            change = np.pad(load_change[start:], ((0, 0), (0, len(grid.loads) - load_change.shape[1])))
            angle, magnitude, power = (part[:, nodes] for part in point.sensitivity.respond(change))
            voltage[start:] = grid.voltage[nodes] * (1 + magnitude) * np.exp(1j * angle)
            fused = np.bincount(grid.node)[nodes]  # buses that closed switches join share their injection evenly
            injection[start:] = (point.injection[nodes] + power) * (grid.base_mva / fused)
        return point, voltage, injection

    def _switch(self, grid: Grid, incident: Incident) -> Grid:
        if incident.kind == "trip":
            return grid.without_line(incident.bus or "", incident.to_bus or "")
        p_mw = (incident.size or 0) * self._grid.loads.real.sum() * grid.base_mva
        return grid.with_load(incident.bus or "", p_mw, _STEP_Q_OVER_P * p_mw)

    def _is_possible(self, incident: Incident, grid: Grid) -> bool:
        """A random load step at a weak bus may leave no power flow. It does not happen, and the run goes on."""
        if incident.kind == "load_step" and incident.kind in self._scenario.every_s:
            try:
                self._switch(grid, incident)
            except InputError:
                return False
        return True

    def _faults(self, point: _OperatingPoint, times_s: Floats, active: list[Incident]) -> Complexes | float:
        """What the faults add to the phasors, as the PMUs' filters pass it: frames × 3 × PMUs."""
        total: Complexes | float = 0.0
        grid, window = point.grid, (self._nominal_hz, self.layout.rate_fps)
        for fault in (incident for incident in active if incident.kind == "fault"):
            node = grid.node[grid.index(fault.bus or "")]
            change = point.networks.voltage_change(node, fault.fault_type or "", fault.phases or "", fault.size or 0)
            share = devices.filtered_step(times_s - fault.offset_s, *window)
            share -= devices.filtered_step(times_s - fault.end_s, *window)
            total = total + share[:, None, None] * change[:, grid.node[self._pmus]]
        return total

    def _check_incidents(self) -> None:
        """Refuse at the start what would otherwise fail hours into a run."""
        grid = self._grid
        for incident in sorted(self._scenario.incidents, key=lambda incident: incident.offset_s):
            if incident.bus is not None:
                grid.index(incident.bus)
                if KINDS[incident.kind].in_device and incident.bus not in self.layout.bus_index:
                    raise InputError(f"bus {incident.bus} has no PMU for a {incident.kind} at this coverage")
                self._motions.with_buses(incident)
            if incident.kind == "trip":
                grid = self._switch(grid, incident)
