"""The areas at one moment, with their scores, critical buses and graph. Nothing is computed until asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phasorwatch.stream.areas import kmeans, scores
from phasorwatch.stream.areas.critical import critical_buses
from phasorwatch.stream.areas.tracker import FIRST_FIT, AreaTracker
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.events import significant


@dataclass(frozen=True, eq=False)
class AreaReport:
    all_buses: tuple[str, ...]
    all_labels: Ints
    all_points: Floats
    critical: Ints | None
    feature: str
    stage: str
    observations: int
    drifts: int
    r_pos: float | None
    r_pos_split: float | None
    variation_of_information: float | None
    converged: bool

    @classmethod
    def of(cls, tracker: AreaTracker, buses: tuple[str, ...], feature: str) -> "AreaReport":
        return cls(
            buses, tracker.labels, tracker.sketch.points, tracker.critical, feature, str(tracker.stage),
            tracker.observations, tracker.drifts, tracker.r_pos, tracker.r_pos_split, tracker.variation_of_information,
            tracker.converged,
        )  # fmt: skip

    @property
    def k(self) -> int | None:
        return int(self.all_labels.max()) + 1 or None

    @cached_property
    def _labelled(self) -> tuple[Ints, Floats, Ints] | None:
        """The buses that have an area, their points and their labels; None while there is too little data."""
        if self.k is None or len(self.all_points) < FIRST_FIT:
            return None
        buses = np.flatnonzero(self.all_labels >= 0)
        return buses, self.all_points[:, buses].astype(float), self.all_labels[buses]

    @cached_property
    def silhouette(self) -> float | None:
        return self._labelled and scores.silhouette(*self._labelled[1:])

    @cached_property
    def davies_bouldin(self) -> float | None:
        return self._labelled and scores.davies_bouldin(*self._labelled[1:])

    @cached_property
    def pilots(self) -> list[dict[str, Any]]:
        """Each area's critical bus, ranked by the share of all motion that it alone explains."""
        if self._labelled is None:
            return []
        buses, points, labels = self._labelled
        pilots = []
        for area, pilot in enumerate(critical_buses(points, labels) if self.critical is None else self.critical):
            direction = points[:, pilot] / (np.linalg.norm(points[:, pilot]) or 1)
            explained = np.square(direction @ points).sum() / np.square(points).sum()
            size = int((labels == area).sum())
            pilots.append(
                {"area": area, "buses": size, "pilot": self.all_buses[buses[pilot]], "explains": significant(explained)}
            )
        return sorted(pilots, key=lambda pilot: -pilot["explains"])

    @cached_property
    def graph(self) -> list[dict[str, Any]]:
        if self._labelled is None:
            return []
        return scores.couplings(kmeans.centroids(*self._labelled[1:], self.k or 0))

    def to_dict(self) -> dict[str, Any]:
        figures = ("r_pos", "r_pos_split", "silhouette", "davies_bouldin", "variation_of_information")
        labels = zip(self.all_buses, self.all_labels.tolist(), strict=True)
        return {
            "k": self.k,
            "labels": {bus: label for bus, label in labels if label >= 0},
            "observations": self.observations,
            "converged": self.converged,
            **{name: None if (value := getattr(self, name)) is None else round(value, 4) for name in figures},
            "critical_buses": [pilot["pilot"] for pilot in self.pilots],
            "areas": self.pilots,
            "graph": self.graph,
            "feature": self.feature,
            "stage": self.stage,
        }
