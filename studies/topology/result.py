"""What was identified, the zones that follow from it, and in words what the data could not tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from phasorwatch.stream.arrays import Bools
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import significant
from phasorwatch.stream.text import listing
from phasorwatch.studies.topology.lines import Lines
from phasorwatch.studies.zones.network import Network
from phasorwatch.studies.zones.zoning import Zoning, find_zoning

_POOR_FIT = 10.0  # a misfit at which a line has to be three times as strong to be seen
_FEW_OBSERVATIONS = 50
_MOSTLY_NOISE = 0.3  # of an angle's variance: neighbours are then hard to tell apart


@dataclass(frozen=True, eq=False)
class Topology:
    buses: tuple[str, ...]
    lines: Lines
    metered: Bools
    """The buses that measure their injection."""
    base_mva: float
    observations: int
    window_s: float | None = None
    left_out: tuple[str, ...] = ()
    """Buses without an angle, or with too little data."""
    remarks: tuple[str, ...] = ()
    """About the sources."""

    def __repr__(self) -> str:
        lines, buses = len(self.lines.ends), len(self.buses)
        return f"<{lines:,} lines among {buses:,} buses, from {self.observations:,} observations>"

    @property
    def edges(self) -> list[dict[str, Any]]:
        """Susceptances are in per unit on base_mva, and None where the data set no upper bound."""
        lines, edges = self.lines, []
        for line in np.lexsort(lines.ends.T[::-1]):
            known, follower = lines.bounded[line], lines.follower[line]
            edges.append(
                {
                    "from": self.buses[lines.ends[line, 0]],
                    "to": self.buses[lines.ends[line, 1]],
                    "susceptance": significant(lines.susceptance[line], 6) if known else None,
                    "standard_error": significant(lines.standard_error[line], 2) if known and not follower else None,
                    "basis": "same_angle" if follower else "regression",
                }
            )
        return edges

    @cached_property
    def connected(self) -> Bools:
        """The buses of the largest island."""
        ends, buses = self.lines.ends, len(self.buses)
        graph = sparse.csr_array((np.ones(len(ends)), tuple(ends.T)), shape=(buses, buses))
        island = connected_components(graph, directed=False)[1]
        return np.asarray(island == np.bincount(island).argmax())

    def network(self) -> Network:
        """The largest island. A line of unbounded susceptance is a stiff one."""
        inside, position = self.connected[self.lines.ends[:, 0]], np.cumsum(self.connected) - 1
        return Network(self._names(self.connected), position[self.lines.ends[inside]], self.lines.susceptance[inside])

    def zoning(self, tie_lines: Sequence[str] | str = (), k: int | None = None, seed: int = 0) -> Zoning:
        return find_zoning(self.network(), tie_lines, k, seed)

    def to_dict(self, tie_lines: Sequence[str] | str = (), k: int | None = None, seed: int = 0) -> dict[str, Any]:
        """What `topology --json` prints. Zones that cannot be formed are an error only if they were asked for."""
        notes, zones = list(self.notes()), None
        try:
            zones = self.zoning(tie_lines, k, seed).to_dict()
        except InputError as error:
            if tie_lines or k is not None:
                raise InputError(f"in the identified network, {error}") from error
            notes.append(f"There are no zones: {error}.")
        return {
            "buses": len(self.buses),
            "observations": self.observations,
            "window_s": self.window_s,
            "base_mva": self.base_mva,
            "load_positive": self.lines.load_positive,
            "edges": self.edges,
            "constant_injection": self._names(self.lines.steady),
            "without_injection": self._names(~self.metered),
            "poorly_fitted": self._names(self.lines.misfit > _POOR_FIT),
            "left_out": self.left_out,
            "zones": zones,
            "notes": notes,
        }

    def notes(self) -> Iterator[str]:
        lines = self.lines
        about = {
            "Left out, with no angle or too little data: {}. Lines through them appear as equivalent lines "
            "between their neighbours.": self.left_out,
            "No injection is measured at {}. Their lines rest on their neighbours' balances.": self._names(
                ~self.metered
            ),
            "The injection is zero or constant at {}. Their angles fix only the ratios of their lines; the scale "
            "is the one that needs the fewest lines, which is uncertain where such buses adjoin or their "
            "neighbours are joined too.": self._names(lines.steady),
            "The two ends keep the same angle on {}. The end with a constant injection is taken for a dead end, "
            "and the susceptance, if any, comes from the mean flow.": self._line_names(lines.follower),
            "The data set no upper bound on the susceptance of {}.": self._line_names(~lines.bounded),
            "The lossless model fits poorly at {}, so weak lines there may be missed. Causes are resistance, "
            "moving voltages, a negative reactance, an unmeasured neighbour or switching during the "
            "record.": self._names(lines.misfit > _POOR_FIT),
            "No line was found from the largest island to {}, which the zones leave out.": self._names(~self.connected),
        }
        yield from self.remarks
        if lines.load_positive:
            yield "The injections count load as positive, and were negated."
        if self.observations < _FEW_OBSERVATIONS:
            yield f"With only {self.observations} observations, expect missing and false lines unless noise is slight."
        if lines.noise_share > _MOSTLY_NOISE:
            yield (
                f"Noise is {min(lines.noise_share, 1):.0%} of the variance of the angle across a typical line, so "
                "expect missing and false lines. A longer record, or one in which loads move more, would help."
            )
        yield from (note.format(listing(names)) for note, names in about.items() if names)
        yield (
            "Parallel lines appear as one. A bus without a PMU appears as lines between its neighbours. "
            "A negative reactance, such as a series capacitor's, is never reported."
        )

    def _names(self, chosen: Bools) -> tuple[str, ...]:
        return tuple(self.buses[bus] for bus in np.flatnonzero(chosen))

    def _line_names(self, chosen: Bools) -> tuple[str, ...]:
        return tuple(f"{self.buses[i]}-{self.buses[j]}" for i, j in self.lines.ends[chosen])
