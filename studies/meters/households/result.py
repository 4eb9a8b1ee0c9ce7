"""What a household study found, as DataFrames and JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phasorwatch.stream.areas.kmeans import centroids, nearest_members
from phasorwatch.stream.arrays import Bools, Floats
from phasorwatch.stream.events import significant
from phasorwatch.studies.meters.households.grouping import Grouping
from phasorwatch.studies.meters.households.loads import Loads
from phasorwatch.studies.meters.households.settings import Settings


@dataclass(frozen=True, eq=False)
class Households:
    k: int
    silhouette: float | None
    silhouettes: dict[int, float]
    """Of each k that was tried."""
    members: Any
    """A DataFrame by household: cluster, days of readings, mean reading, and whether its history is short."""
    profiles: Any
    """A DataFrame, time of day × cluster: the mean day of its households, in the readings' unit."""
    shapes: Any
    """A DataFrame, time of day × household: its mean day, over its mean reading."""
    tree: Floats | None
    """SciPy's linkage matrix, if the method was hierarchical."""
    leaves: list[str]
    """The households that shaped the groups, in the tree's numbering."""
    settings: Settings
    left_out: dict[str, str]
    """Household to reason."""
    counts: dict[str, int]
    notes: list[str]

    def __repr__(self) -> str:
        return f"<{self.k} groups of {len(self.members):,} households>"

    @property
    def labels(self) -> Any:
        """A Series: household to cluster. Cluster 0 is the largest."""
        return self.members["cluster"]

    @property
    def typical_shapes(self) -> Floats:
        """clusters × times of day. Every member counts equally, whatever its size."""
        return centroids(self.shapes.to_numpy(), self.labels.to_numpy(), self.k)

    def to_dict(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "k": self.k,
            "labels": self.labels.to_dict(),
            "silhouette": None if self.silhouette is None else significant(self.silhouette),
            "silhouettes": {str(k): significant(score) for k, score in self.silhouettes.items()},
            "features": list(settings.features),
            "distance": "correlation" if "cross-correlation" in settings.features else settings.distance,
            "method": "hierarchical" if settings.chosen_linkage else "kmeans",
            "linkage": settings.chosen_linkage,
            "times": list(self.profiles.index),
            "clusters": self._clusters(),
            "short_histories": list(self.members.index[self.members["short_history"]]),
            "left_out": self.left_out,
            "counts": self.counts,
            "notes": self.notes,
        }

    def _clusters(self) -> list[dict[str, Any]]:
        shapes, labels = self.shapes.to_numpy(), self.labels.to_numpy()
        typical = self.members.index[nearest_members(shapes, labels)]
        return [
            {
                "cluster": cluster,
                "households": int((labels == cluster).sum()),
                "mean_reading": significant(float(profile.mean())),
                "peak_time": self.profiles.index[shape.argmax()],
                "typical_household": typical[cluster],
                "profile": list(map(significant, profile.tolist())),
                "shape": list(map(significant, shape.tolist())),
            }
            for cluster, (profile, shape) in enumerate(
                zip(self.profiles.to_numpy().T, self.typical_shapes, strict=True)
            )
        ]


def summarise(
    names: Any,
    loads: Loads,
    grouping: Grouping,
    settings: Settings,
    short: Bools,
    shaping: Bools,
    left_out: dict[str, str],
    counts: dict[str, int],
    notes: list[str],
) -> Households:
    k, days = int(grouping.labels.max()) + 1, loads.profile()
    seconds = range(0, 86_400, 86_400 // loads.per_day)
    times = pd.Index(
        [f"{s // 3600:02}:{s // 60 % 60:02}" + f":{s % 60:02}" * bool(seconds.step % 60) for s in seconds], name="time"
    )
    households = pd.Index(names, name="household")
    columns = {
        "cluster": grouping.labels,
        "days": loads.days_read,
        "mean_reading": days.mean(axis=1),
        "short_history": short,
    }
    return Households(
        k,
        grouping.silhouette,
        grouping.silhouettes,
        pd.DataFrame(columns, households),
        pd.DataFrame(centroids(days.T, grouping.labels, k).T, times),
        pd.DataFrame(days.T / loads.sizes, times, households),
        grouping.tree,
        np.asarray(names)[shaping].tolist(),
        settings,
        left_out,
        counts,
        notes,
    )
