"""What a Monitor may be told in advance: a grid model, a baseline and a fault model."""

from dataclasses import dataclass

from phasorwatch.stream.baseline import Baseline
from phasorwatch.stream.block import Layout
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.faults.location import GridModel
from phasorwatch.stream.faults.tree import Tree, default_tree
from phasorwatch.stream.text import listing


@dataclass(frozen=True)
class Knowledge:
    grid: GridModel | None = None
    baseline: Baseline | None = None
    model: Tree | None = None

    @property
    def tree(self) -> Tree:
        return self.model or default_tree()

    def lacks(self, layout: Layout) -> dict[str, list[str]]:
        """For the grid model and the baseline, by name, the buses of a stream that it does not have."""
        lacking = {}
        if self.grid is not None:
            nodes = self.grid.nodes_of(layout.buses)
            lacking[f"the grid model {self.grid.name}"] = [
                bus for bus, node in zip(layout.buses, nodes, strict=True) if node < 0
            ]
        if self.baseline is not None:
            known = set(self.baseline.buses)
            lacking[f"the baseline {self.baseline.name}".strip()] = [bus for bus in layout.buses if bus not in known]
        return {name: buses for name, buses in lacking.items() if buses}

    def notes(self, layout: Layout) -> list[str]:
        return [
            f"{name} lacks {len(buses)} of the buses, which are monitored without it: {listing(buses)}"
            for name, buses in self.lacks(layout).items()
        ]

    def insist_on(self, layout: Layout) -> None:
        for name, buses in self.lacks(layout).items():
            if len(buses) == len(layout.buses):
                raise InputError(f"{name} is for other buses: it has none of {listing(buses, 5)}")
