"""The AC power flow, linearised: a solve costs microseconds where a full power flow costs milliseconds."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.arrays import Complexes, Floats

_MOST_STEPS, _LEAST_GAIN, _TOLERANCE_PU = 60, 0.5, 1e-9
_DIVERGED_PU, _COLLAPSED_PU = 3.0, 0.3


class Sensitivity:
    """How voltages and injections follow small changes of load. The slack bus takes up the difference."""

    def __init__(self, grid: Grid) -> None:
        self._grid, nodes = grid, np.arange(len(grid.voltage))
        self._free_angle = np.setdiff1d(nodes, grid.slack)
        self._free_magnitude = np.setdiff1d(self._free_angle, grid.regulated)
        self._loads = sparse.csr_matrix(
            (grid.loads, (grid.load_node, np.arange(len(grid.loads)))), shape=(len(nodes), len(grid.loads))
        )
        # Derivatives of S = V·conj(Y·V) by angle and by relative magnitude.
        own = sparse.diags(grid.injection)
        mutual = sparse.diags(grid.voltage) @ (grid.admittance @ sparse.diags(grid.voltage)).conj()
        by_angle, by_magnitude = (1j * (own - mutual)).tocsc(), (own + mutual).tocsc()
        self._by_state = sparse.hstack(
            [by_angle[:, self._free_angle], by_magnitude[:, self._free_magnitude]], format="csr"
        )
        jacobian = [self._by_state[self._free_angle].real, self._by_state[self._free_magnitude].imag]
        self._factors = splu(sparse.vstack(jacobian, format="csc"))

    def respond(self, load_change: Floats) -> tuple[Floats, Floats, Complexes]:
        """From relative load changes (cases × loads): the changes of angle in radians, of magnitude relative
        to its value, and of injection in per unit (each cases × nodes)."""
        return self._respond_to_nodes(-(self._loads @ load_change.T))

    def _respond_to_nodes(self, injected: Complexes) -> tuple[Floats, Floats, Complexes]:
        """The same, from changes of injection (nodes × cases)."""
        state = self._factors.solve(np.vstack([injected[self._free_angle].real, injected[self._free_magnitude].imag]))
        angle, magnitude = np.zeros((2, *injected.shape))
        angle[self._free_angle], magnitude[self._free_magnitude] = np.split(state, [len(self._free_angle)])
        return angle.T, magnitude.T, (self._by_state @ state).T

    def solve(self, change: Floats) -> Complexes | None:
        """The voltages after a change of active injection at each node, or None if there are none.

        Newton's method, with a new Jacobian only when the last one stops gaining: most steps are one solve.
        """
        grid, sensitivity, last = self._grid, self, np.inf
        target = grid.injection + change
        for _ in range(_MOST_STEPS):
            angle, magnitude, _ = sensitivity._respond_to_nodes((target - grid.injection)[:, None])
            step = np.abs(angle + 1j * magnitude).max()
            if step > _LEAST_GAIN * last:
                if step > _DIVERGED_PU or np.abs(grid.voltage).min() < _COLLAPSED_PU:
                    return None
                sensitivity, last = Sensitivity(grid), np.inf
                continue
            grid, last = replace(grid, voltage=grid.voltage * np.exp(magnitude[0] + 1j * angle[0])), step
            if step < _TOLERANCE_PU:
                return grid.voltage
        return None
