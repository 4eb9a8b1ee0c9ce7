"""What the zones command does: choose zones, build an equivalent, and test it on scenarios that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import significant
from phasorwatch.studies.zones import reduction
from phasorwatch.studies.zones.equivalent import ZonalModel, net_error_percent
from phasorwatch.studies.zones.scenarios import OperatingPoint
from phasorwatch.studies.zones.ties import Ties
from phasorwatch.studies.zones.zoning import MOST_BY_SILHOUETTE, Zoning, most_zones

EQUIVALENTS = ("fitted", "paper")
FITTING, HELD_OUT = 1500, 500  # scenarios
_AC_FITTING, _AC_HELD_OUT = 600, 300  # fewer, as each is a Newton power flow
_LEAST_HELD_OUT = 10


@dataclass(frozen=True, eq=False)
class Trial:
    """Scenarios for fitting and for testing, and the full network's flows in them."""

    point: OperatingPoint
    ties: Ties
    changes: Floats
    """scenarios × nodes, those for fitting first."""
    flows: Floats
    fitting: int
    base: Floats | None = None
    """The flows with no change, where the flows are linear in it."""

    @classmethod
    def dc(cls, point: OperatingPoint, ties: Ties, seed: int) -> "Trial":
        changes = point.changes(FITTING + HELD_OUT, np.random.default_rng(seed))
        return cls(point, ties, changes, point.dc_flows(ties, changes), FITTING, point.base_flows(ties))

    @classmethod
    def ac(
        cls, point: OperatingPoint, ties: Ties, seed: int, on_progress: Callable[[float], None] | None = None
    ) -> "Trial":
        """Scenarios with no solution are left out."""
        changes = point.changes(_AC_FITTING + _AC_HELD_OUT, np.random.default_rng(seed))
        flows = point.ac_flows(ties, changes, on_progress)
        solved = ~np.isnan(flows[:, 0])
        if solved[_AC_FITTING:].sum() < _LEAST_HELD_OUT:
            raise InputError(f"the AC power flow converges in only {solved.sum()} of {len(solved)} load scenarios")
        return cls(point, ties, changes[solved], flows[solved], int(solved[:_AC_FITTING].sum()))

    def model(self, zoning: Zoning, equivalent: str) -> ZonalModel:
        if equivalent == "paper":
            return ZonalModel.of_paper(zoning, self.point.injection)
        return ZonalModel.fitted(
            zoning.node_labels, self.changes[: self.fitting], self.flows[: self.fitting], self.base
        )

    @property
    def held_out(self) -> Floats:
        return self.flows[self.fitting :]

    def predictions(self, model: ZonalModel) -> Floats:
        return model.predict(self.changes[self.fitting :])

    def error_percent(self, model: ZonalModel) -> float | None:
        return net_error_percent(self.predictions(model), self.held_out)

    @property
    def guess_error_percent(self) -> float | None:
        return net_error_percent(self.flows[: self.fitting].mean(axis=0), self.held_out)

    def to_dict(self, model: ZonalModel) -> dict[str, Any]:
        base_mva, true = self.point.grid.base_mva, self.held_out
        errors = {"tie_flow_error_percent": self.error_percent(model), "guess_error_percent": self.guess_error_percent}
        each_mw = {
            "mean_flow_mw": true.mean(axis=0),
            "error_mw": np.abs(self.predictions(model) - true).mean(axis=0),
            "guess_error_mw": np.abs(self.flows[: self.fitting].mean(axis=0) - true).mean(axis=0),
        }
        factors = model.factors - model.factors[model.labels[self.point.grid.slack[0]]]
        ties = [
            {
                "name": name,
                **{key: round(float(values[tie]) * base_mva, 4) for key, values in each_mw.items()},
                "shift_factors": factors[:, tie].round(6).tolist(),
            }
            for tie, name in enumerate(self.ties.names)
        ]
        return {
            **{key: None if error is None else significant(round(error, 9)) for key, error in errors.items()},
            "held_out_scenarios": len(true),
            "ties": ties,
        }


@dataclass(frozen=True, eq=False)
class Zones:
    zoning: Zoning
    equivalent: str
    trial: Trial
    ac_trial: Trial | None = None

    def __repr__(self) -> str:
        return f"<{self.zoning.k} zones of {len(self.zoning.labels):,} buses, with the {self.equivalent} equivalent>"

    @cached_property
    def model(self) -> ZonalModel:
        return self.trial.model(self.zoning, self.equivalent)

    def to_dict(self) -> dict[str, Any]:
        """What `zones --json` prints."""
        ac = self.ac_trial
        return {
            **self.zoning.to_dict(),
            "area_buses": np.bincount(self.zoning.ties.areas).tolist(),
            "equivalent": self.equivalent,
            **self.trial.to_dict(self.model),
            "ac": ac and ac.to_dict(ac.model(self.zoning, self.equivalent)),
        }

    def reduced_network(self) -> Any:
        """A pandapower network whose DC power flow is the equivalent."""
        if self.equivalent == "paper":
            return reduction.paper_network(self.trial.point, self.zoning)
        return reduction.fitted_network(self.trial.point, self.zoning, self.trial.changes[: self.trial.fitting])


def find_zones(
    case: str | Path | Any,
    tie_lines: Sequence[str] | str = (),
    *,
    k: int | None = None,
    max_error_percent: float | None = None,
    max_k: int = MOST_BY_SILHOUETTE,
    equivalent: str = "fitted",
    ac: bool = False,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> Zones:
    """Zones of a pandapower case, file or network. k is given, or the least that meets max_error_percent, or
    else has the best silhouette up to max_k. With ac, the equivalent is also fitted and tested on AC power flows."""
    if k is not None and max_error_percent is not None:
        raise InputError("give k or a flow error to meet, not both")
    if equivalent not in EQUIVALENTS:
        raise InputError(f"the equivalent must be one of {', '.join(EQUIVALENTS)}, not {equivalent!r}")
    point = OperatingPoint(Grid.of(case))
    trial = Trial.dc(point, Ties.of(point.network, tie_lines), seed)
    weights = point.weights if equivalent == "fitted" else None
    if k is not None:
        zoning = Zoning.fit(trial.ties, k, seed, weights)
    elif max_error_percent is not None:
        zoning = _fewest_zones(trial, max_error_percent, equivalent, seed, weights)
    else:
        zoning = Zoning.by_silhouette(trial.ties, seed, max_k)
    return Zones(zoning, equivalent, trial, Trial.ac(point, trial.ties, seed, on_progress) if ac else None)


def _fewest_zones(trial: Trial, most_percent: float, equivalent: str, seed: int, weights: Floats | None) -> Zoning:
    """The error does not fall steadily with k, so each k is tried. It is judged on the fitting scenarios, split
    again, so that the error that is reported had no part in the choice."""
    changes, flows = trial.changes[: trial.fitting], trial.flows[: trial.fitting]
    choosing = replace(trial, changes=changes, flows=flows, fitting=trial.fitting - HELD_OUT)
    errors, is_border = {}, trial.ties.areas.any()
    for k in range(2, max(2, most_zones(trial.ties)) + 1):
        zoning = Zoning.fit(trial.ties, k, seed, weights)
        model = choosing.model(zoning, equivalent)
        if (error := choosing.error_percent(model)) is None:
            raise InputError("these tie-lines carry no net flow, so it has no error in percent: give k")
        if is_border:  # two zones get its net flow right, and none of its lines
            each = np.abs(choosing.predictions(model) - choosing.held_out).sum() / np.abs(choosing.held_out).sum()
            error = max(error, 100 * float(each))
        if error <= most_percent:
            return zoning
        errors[k] = error
    best = min(errors, key=errors.__getitem__)
    raise InputError(
        f"no number of zones meets a flow error of {most_percent:g}%: the least is {errors[best]:.3g}%, with {best}"
    )
