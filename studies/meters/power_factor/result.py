"""A power-factor forecast with the evidence for it, as objects, tables and JSON."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from phasorwatch.studies.meters.power_factor.features import FEATURES
from phasorwatch.studies.meters.power_factor.pairing import Meter
from phasorwatch.studies.meters.power_factor.protocols import Trial
from phasorwatch.studies.meters.power_factor.windows import History


@dataclass(frozen=True, eq=False, repr=False)
class PowerFactorForecast:
    forecast: dict[str, float]
    """Meter to the probability that the seven days after the readings have one under the threshold."""
    not_forecast: dict[str, str]
    """Meter to the reason."""
    threshold: float
    day_rule: str
    protocol: str
    meters: list[Meter]
    attributes: list[str]
    history: History
    trial: Trial
    counts: dict[str, int]
    notes: list[str]

    def __repr__(self) -> str:
        return f"<PowerFactorForecast of {len(self.forecast):,} meters by {self.trial.chosen.name}>"

    @property
    def beats_last_week(self) -> bool | None:
        """Whether the whole 95% interval of the gain in F1 is above zero. None where that was not tested."""
        gain = self.trial.gain
        return None if gain is None or gain.low is None else gain.low > 0

    @property
    def models(self) -> Any:
        """A DataFrame of each model's scores."""
        return pd.DataFrame(self._models()).set_index("name")

    def table(self) -> Any:
        """A DataFrame with a row for each meter."""
        names = [meter.name for meter in self.meters]
        lowest = self.history.lowest_day
        known, low = np.isfinite(lowest).sum(axis=1), (lowest < self.threshold).sum(axis=1)
        return pd.DataFrame(
            {
                "meter": names,
                "week_start": self._date(-1),
                "probability": [self.forecast.get(name, np.nan) for name in names],
                "last_week_lowest_day": lowest[:, -1],
                "weeks": known,
                "low_weeks": low,
                "not_forecast": [self.not_forecast.get(name, "") for name in names],
            }
        )

    def windows(self) -> Any:
        """A DataFrame with a row for each window: the paper's features, the attributes and what followed."""
        past = self.history.past
        table = pd.DataFrame(np.hstack([past.features, past.attributes]), columns=[*FEATURES, *self.attributes])
        table.insert(0, "meter", np.array([meter.name for meter in self.meters], dtype=object)[past.meter], True)
        table.insert(1, "week_start", self.history.week_starts[past.week], True)
        table.insert(table.shape[1], "has_low_day", past.is_low, True)
        return table

    def to_dict(self) -> dict[str, Any]:
        """What `meters power-factor --json` prints."""
        trial, past = self.trial, self.history.past
        return {
            "models": self._models(),
            "forecast": self.forecast,
            "not_forecast": self.not_forecast,
            "week_start": self._date(-1),
            "threshold": self.threshold,
            "day_rule": self.day_rule,
            "protocol": self.protocol,
            "chosen": {"name": trial.chosen.name, "settings": trial.chosen.settings, **asdict(trial.chosen_scores)},
            "choices": [{"week_start": self._date(week), "name": name} for week, name in trial.choices],
            "beats_last_week": self.beats_last_week,
            "gain": asdict(trial.gain) if trial.gain else None,
            "t_tests": [asdict(each) for each in trial.t_tests],
            "windows": len(past),
            "low_share": float(past.is_low.mean()),
            "scored": {
                "windows": len(trial.scored),
                "low_windows": int(trial.scored.is_low.sum()),
                "first_week": self._date(trial.scored.week.min()),
                "last_week": self._date(trial.scored.week.max()),
            },
            "meters": {
                meter.name: {"real": [c.name for c in meter.real], "reactive": [c.name for c in meter.reactive]}
                for meter in self.meters
            },
            "attributes": self.attributes,
            "counts": self.counts,
            "notes": self.notes,
        }

    def _models(self) -> list[dict[str, Any]]:
        return [
            {"name": name, **asdict(scores), "settings": self.trial.best[name].settings}
            for name, scores in self.trial.scores.items()
        ]

    def _date(self, week: int) -> str:
        return str(self.history.week_starts[week].date())
