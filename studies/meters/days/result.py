"""Representative days, with the errors that they make."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.meters.days.cleaning import WholeDays


@dataclass(frozen=True, eq=False, repr=False)
class RepresentativeDays:
    data: WholeDays
    """The days that are represented."""
    values: Floats
    """k × series × per_day, in the series' own units."""
    labels: Ints
    """Each day's representative."""
    sources: Ints
    """Each representative's own day: the one it copies, or else its member nearest the centroid."""
    extremes: list[list[str]]
    """What each representative was kept for, if anything."""
    method: str
    representation: str
    elbow: dict[int, float]
    """The RMSE of the centroids for each k that was tried."""
    eps: float | None
    counts: dict[str, int]
    notes: list[str]

    def __repr__(self) -> str:
        return f"<{self.k} representative days for {len(self.labels):,} days, RMSE {self.rmse:.4f}>"

    @property
    def k(self) -> int:
        return len(self.values)

    @property
    def weights(self) -> Ints:
        """How many days each representative stands for."""
        return np.bincount(self.labels)

    @property
    def days(self) -> pd.DataFrame:
        """Each representative's date and weight."""
        return pd.DataFrame({"date": self.data.dates[self.sources], "weight": self.weights}).rename_axis("day")

    @property
    def assignment(self) -> pd.Series:
        """From each date to its representative."""
        return pd.Series(self.labels, self.data.dates.rename("date"), name="day")

    @property
    def times(self) -> pd.TimedeltaIndex:
        """When each interval starts, after midnight."""
        per_day = self.values.shape[2]
        return pd.to_timedelta(np.arange(per_day) * (86_400 / per_day), "s")

    @property
    def profiles(self) -> pd.DataFrame:
        """A column for each series, indexed by representative and time of day."""
        return self._table(self.values, pd.MultiIndex.from_product([range(self.k), self.times], names=["day", "time"]))

    def reconstruct(self) -> pd.DataFrame:
        """The series with each day replaced by its representative. Days that were left out are absent."""
        stamps = self.data.dates.to_numpy()[:, None] + self.times.to_numpy()
        return self._table(self.values[self.labels], pd.DatetimeIndex(stamps.ravel()))

    def duration_curves(self, series: int) -> tuple[Floats, Floats]:
        """Of the readings and of the representatives, highest first."""
        real, rebuilt = self.data.values[:, series], self.values[self.labels, series]
        return np.sort(real, axis=None)[::-1], np.sort(rebuilt, axis=None)[::-1]

    @cached_property
    def errors(self) -> pd.DataFrame:
        """A row for each series. The errors are shares of its range, and NaN if it is constant."""
        rows = []
        for series in range(len(self.data.names)):
            real, rebuilt = self.duration_curves(series)
            span = real[0] - real[-1] or np.nan
            off = (self.data.values[:, series] - self.values[self.labels, series]) / span
            rows.append(
                {
                    "rmse": _rms(off),
                    "mae": np.abs(off).mean(),
                    "duration_rmse": _rms((real - rebuilt) / span),
                    "peak": real[0],
                    "represented_peak": rebuilt[0],
                    "minimum": real[-1],
                    "represented_minimum": rebuilt[-1],
                    "total": real.sum(),
                    "represented_total": rebuilt.sum(),
                }
            )
        return pd.DataFrame(rows, pd.Index(self.data.names, name="series"))

    @property
    def rmse(self) -> float:
        """Over all series that vary."""
        return _rms(self.errors["rmse"].dropna().to_numpy())

    @property
    def duration_rmse(self) -> float:
        return _rms(self.errors["duration_rmse"].dropna().to_numpy())

    def to_dict(self) -> dict[str, Any]:
        """What `meters days --json` prints."""
        dates, names = self.data.dates.strftime("%Y-%m-%d").tolist(), self.data.names
        days = zip(self.sources, self.weights.tolist(), self.extremes, self.values.tolist(), strict=True)
        return {
            "k": self.k,
            "method": self.method,
            "representation": self.representation,
            "days": [
                {"date": dates[day], "weight": weight, "extreme": why, "profile": dict(zip(names, rows, strict=True))}
                for day, weight, why, rows in days
            ],
            "assignment": dict(zip(dates, self.labels.tolist(), strict=True)),
            "rmse": self.rmse,
            "duration_rmse": self.duration_rmse,
            "series": self.errors.astype(object).where(self.errors.notna(), None).to_dict("index"),
            "readings_per_day": len(self.times),
            "left_out": self.data.left_out.strftime("%Y-%m-%d").tolist(),
            "elbow": [{"k": k, "rmse": rmse} for k, rmse in self.elbow.items()],
            "eps": self.eps,
            "counts": self.counts,
            "notes": self.notes,
        }

    def _table(self, days: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(days.transpose(0, 2, 1).reshape(len(index), -1), index, self.data.names, copy=True)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values).mean()))
