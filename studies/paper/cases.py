"""The paper's two grids, and what it reports of them."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.studies.zones.scenarios import OperatingPoint
from phasorwatch.studies.zones.study import Trial
from phasorwatch.studies.zones.ties import Ties
from phasorwatch.studies.zones.zoning import Zoning

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Published:
    tie_lines: str
    zones: int
    """Not the paper's: how many the fitted equivalent gets."""
    silhouette: float
    davies_bouldin: float
    variation_of_information: float
    flow_error_percent: float
    """From Sharma, Thulasiraman, Wu and Jiang (2019), whose method the paper uses, by another measure."""


PUBLISHED = {
    "case39": Published("25-26,17-18,4-14,6-11", 12, 0.85, 0.28, 0.06, 19.7),
    "case300": Published("19-87,8-14,4-16,62-144", 30, 0.87, 0.23, 0.06, 5.8),
}


@dataclass(frozen=True, eq=False)
class Pair:
    """Two of the tie-lines, with both kinds of zones."""

    ties: Ties
    columns: list[int]
    """Among the case's four."""
    paper: Zoning
    weighted: Zoning

    @property
    def name(self) -> str:
        return " + ".join(self.ties.names)

    def part_of(self, trial: Trial) -> Trial:
        base = None if trial.base is None else trial.base[self.columns]
        return replace(trial, ties=self.ties, flows=trial.flows[:, self.columns], base=base)


class Case:
    def __init__(self, name: str, seed: int) -> None:
        self.name, self.seed, self.published = name, seed, PUBLISHED[name]
        self.point = OperatingPoint(Grid.load(name))
        self.ties = Ties.of(self.point.network, self.published.tie_lines)

    @cached_property
    def pairs(self) -> list[Pair]:
        return [self._pair(list(columns)) for columns in itertools.combinations(range(len(self.ties.buses)), 2)]

    def _pair(self, columns: list[int]) -> Pair:
        ties = Ties(self.point.network, self.ties.buses[columns])
        weighted = Zoning.fit(ties, self.published.zones, self.seed, self.point.weights)
        return Pair(ties, columns, Zoning.by_silhouette(ties, self.seed), weighted)

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])
