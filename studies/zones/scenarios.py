"""Load scenarios round a grid's operating point, and the full network's tie-line flows in them. All in per unit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.sensitivity import Sensitivity
from phasorwatch.stream.arrays import Complexes, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.zones.network import Network
from phasorwatch.studies.zones.ties import Ties

SPREAD = 0.1  # standard deviation of each injection, as a share of it
_IDLE_WEIGHT = 1e-6  # a bus that injects nothing still needs a zone


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    grid: Grid

    def __post_init__(self) -> None:
        if cut_off := self.grid.unsupplied:
            raise InputError(
                f"the network is in islands, and zones need one: no path leads from a slack bus to {listing(cut_off)}; "
                "connect them or take them out of service"
            )
        if kinds := self.grid.converters:
            raise InputError(f"zones need a DC model, and there is none of the {listing(kinds)} in service")

    @cached_property
    def network(self) -> Network:
        grid = self.grid
        return Network(grid.buses, grid.branch_ends, grid.branch_susceptance, grid.node, grid.areas)

    @cached_property
    def injection(self) -> Floats:
        """For each node, as the DC power flow has it: the slack buses feed no losses."""
        grid = self.grid
        apart_rad = np.angle(grid.voltage[grid.slack[1:]] / grid.voltage[grid.slack[0]])
        apart_rad -= self._between_slacks @ self._shifting
        return self._balanced(self._scheduled - grid.shunt_conductance, apart_rad)

    @cached_property
    def angles(self) -> Floats:
        return np.asarray(self.network.angles((self.injection + self._shifting)[None])[0])

    @cached_property
    def _shifting(self) -> Floats:
        """The injections that stand for the transformers' phase shifts."""
        return np.asarray(self.network.incidence.T @ (self.network.susceptance * self.grid.branch_shift_rad))

    @cached_property
    def weights(self) -> Floats:
        """For each bus, the variance of its injection. It is rounded to a power of two, so that the last digits of a
        power flow, which differ with the slack bus, cannot move a bus to another zone."""
        node = self.network.node
        share = np.square(self._scheduled)[node] / np.bincount(node)[node]
        if not share.any():
            raise InputError("no bus of the network injects or draws power, so no flows can be compared")
        return np.asarray(2 ** np.rint(np.log2(share / share.mean() + _IDLE_WEIGHT)))

    @cached_property
    def _scheduled(self) -> Floats:
        return self.grid.injection.real.round(6)  # the rest is the power flow's tolerance

    def changes(self, count: int, rng: np.random.Generator) -> Floats:
        """count × nodes: each injection changes on its own, and the slack buses take up the difference."""
        changes = rng.standard_normal((count, self.network.nodes))
        changes *= SPREAD * self._scheduled
        changes[:, self.grid.slack] = 0
        return self._balanced(changes)

    def _balanced(self, injections: Floats, apart_rad: Floats | float = 0.0) -> Floats:
        """The slack buses take up the difference, in the shares that hold the others' angles against the first's."""
        first, others, transfers = self.grid.slack[0], self.grid.slack[1:], self._between_slacks
        injections[..., first] -= injections.sum(axis=-1)
        sent = (apart_rad - injections @ transfers.T) @ np.linalg.inv(transfers[:, others] - transfers[:, [first]])
        injections[..., others] += sent
        injections[..., first] -= sent.sum(axis=-1)
        return injections

    @cached_property
    def _between_slacks(self) -> Floats:
        """The angles when each further slack bus sends to the first. By reciprocity, also the angle between the two
        when a node injects."""
        slack = self.grid.slack
        return self.network.transfers(np.column_stack([slack[1:], np.full(len(slack) - 1, slack[0])]))

    def base_flows(self, ties: Ties) -> Floats:
        across = self.network.incidence @ self.angles - self.grid.branch_shift_rad
        return np.asarray(ties.direction @ (self.network.susceptance * across))

    def dc_flows(self, ties: Ties, changes: Floats) -> Floats:
        """scenarios × ties."""
        shift_factors = ties.susceptance[:, None] * self.network.transfers(ties.ends)
        return np.asarray(self.base_flows(ties) + changes @ shift_factors.T)

    def ac_flows(self, ties: Ties, changes: Floats, on_progress: Callable[[float], None] | None = None) -> Floats:
        """scenarios × ties, at each tie's first bus. NaN where the power flow has no solution."""
        flows = np.full((len(changes), len(ties.buses)), np.nan)
        sensitivity = Sensitivity(self.grid)
        for scenario, change in enumerate(changes):
            if (voltage := sensitivity.solve(change)) is not None:
                flows[scenario] = _sent(self.grid, ties.direction, voltage)
            if on_progress:
                on_progress((scenario + 1) / len(changes))
        return flows


def _sent(grid: Grid, direction: Ints, voltage: Complexes) -> Floats:
    at_ends = voltage[grid.branch_ends]
    entering = (at_ends * np.einsum("bij,bj->bi", grid.branch_admittance, at_ends).conj()).real
    return np.asarray((direction > 0) @ entering[:, 0] + (direction < 0) @ entering[:, 1])
