"""Looks at a disturbance from the whole grid's point of view, and fills in what it was and where."""

from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.block import Layout
from phasorwatch.stream.faults import fusion, location, plausibility
from phasorwatch.stream.faults.view import LEAD_S, LEAST_LEAD_FRAMES, View, phasors_around
from phasorwatch.stream.history import History
from phasorwatch.stream.knowledge import Knowledge
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.voltage import status
from phasorwatch.stream.voltage.disturbance import NORMAL_BAND, Disturbance

_RISE_S = 0.04  # a PMU has followed a fault by then, and no breaker has opened
_NEARLY = 0.9


class Diagnosis:
    def __init__(self, layout: Layout, phasors: Phasors, knowledge: Knowledge) -> None:
        self._phasors, self._knowledge = phasors, knowledge
        self.lead_frames = layout.frames_in(LEAD_S, LEAST_LEAD_FRAMES)
        self._rise_frames = layout.frames_in(_RISE_S)
        self._line_to_line = np.isin(layout.buses, layout.line_to_line)
        self._nodes = knowledge.grid.nodes_of(layout.buses) if knowledge.grid else None

    def view(
        self, disturbance: Disturbance, first: int, history: History, threshold: Floats, floor: Floats, collapsed: Ints
    ) -> View:
        """first is the frame at which the disturbance's profile starts."""
        assert disturbance.profile is not None
        start, stop = _first_stage(disturbance.profile, self._rise_frames)
        # The frame before the onset may already hold the leading edge.
        lead = history.between(disturbance.onset - self.lead_frames, disturbance.onset - 1, self._phasors.planes)
        deepest = history.between(first + start, first + stop, self._phasors.planes)
        with np.errstate(all="ignore"):
            phasors = phasors_around(lead, deepest, len(disturbance.steady), disturbance.steady, floor, collapsed)
        locked = np.asarray(~(deepest.status & status.CLOCK_UNLOCKED).any(axis=0))
        return View(
            *phasors, threshold, disturbance.deviation > 0, self._phasors.three_phase, self._line_to_line, locked
        )

    def instrument_fault(self, view: View, lasting: bool) -> str | None:
        with np.errstate(all="ignore"):
            return plausibility.instrument_fault(view, lasting, self._knowledge.grid, self._nodes)

    def fault(self, view: View, worst: int) -> dict[str, Any]:
        """The fields of a sag."""
        grid, found = self._knowledge.grid, []
        with np.errstate(all="ignore"):
            verdict = fusion.fault_type(view, self._knowledge.tree)
            if grid is not None and self._nodes is not None:
                found = location.locate(view, grid, self._nodes, verdict)
                if found and verdict and verdict.unsure_site is not None:
                    own_side = (self._nodes >= 0) & (grid.side[self._nodes] == grid.side[found[0][0]])
                    verdict = fusion.fault_type(view, self._knowledge.tree, own_side)
        ratios = view.ratios[:, worst]
        has_ratios = view.three_phase[worst] and np.isfinite(ratios).all()
        return {
            "fault_type": verdict and verdict.fault_type,
            "phases": verdict and verdict.phases,
            "confidence": verdict and verdict.confidence,
            "ratios": [round(ratio, 4) for ratio in ratios.tolist()] if has_ratios else None,
            "candidates": [{"bus": grid.bus_at(node), "probability": round(share, 3)} for node, share in found]
            if grid
            else [],
        }


def _first_stage(depths: Floats, rise_frames: int) -> tuple[int, int]:
    """The frames in which the fault itself is deepest. What comes later may be an open line, or another fault.

    >>> _first_stage(np.array([0, 0.02, 0.2, 0.4, 0.39, 1, 1]), 2)
    (3, 5)
    """
    begins = int(np.argmax(depths >= min(NORMAL_BAND, depths.max() / 2)))
    stage = depths[begins : begins + rise_frames + 1]
    near = np.flatnonzero(stage >= _NEARLY * stage.max())
    return begins + int(near[0]), begins + int(near[-1]) + 1
