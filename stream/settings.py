"""What can be set about the analysis. The commands make their flags from these fields."""

from dataclasses import dataclass, field, fields
from typing import Any

from phasorwatch.stream.errors import InputError


def _setting(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "help": meaning})


@dataclass(frozen=True)
class Settings:
    min_deviation: float = _setting(
        0.005, 1e-4, 0.5, "least voltage deviation that opens an event; 0.005 is a 1.5% dip on one phase"
    )
    noise_factor: float = _setting(7.0, 3, 100, "a site's threshold in multiples of its own RMS deviation")
    alarm_likelihood: float = _setting(
        0.0, 0, 0.01, "set each threshold at this share of its site's normal frames instead, such as 1e-6"
    )
    settle_s: float = _setting(1.0, 0.1, 2.5, "a disturbance is over when no voltage has moved for this long")
    step_s: float = _setting(5.0, 1, 3600, "a new level within 10% of the old is a step after this long")
    long_sag_s: float = _setting(60.0, 1, 3600, "a new level beyond 10% is a step after this long")
    window_s: float = _setting(1.0, 0.01, 600, "length of one observation for the clustering")
    memory_s: float = _setting(600.0, 1, 604_800, "time constant with which the clustering forgets")
    min_k: int = _setting(2, 2, 50, "fewest areas")
    max_k: int = _setting(10, 2, 50, "most areas")
    converged_r_pos: float = _setting(0.95, 0, 1, "r_pos that convergence needs")
    converged_r_pos_split: float = _setting(0.8, 0.5, 1, "r_pos_split that convergence needs")
    seed: int = _setting(0, 0, 2**31 - 1, "seed of all randomness")

    def __post_init__(self) -> None:
        problems = []
        for setting in fields(self):
            value, (low, high) = getattr(self, setting.name), setting.metadata["range"]
            whole = setting.type is int
            if not isinstance(value, int if whole else int | float) or not low <= value <= high:
                kind = "a whole number" if whole else "a number"
                problems.append(f"{setting.name} must be {kind} from {low:g} to {high:g}, not {value!r}")
        if not problems and self.min_k > self.max_k:
            problems.append(f"min_k ({self.min_k}) is above max_k ({self.max_k})")
        if problems:
            raise InputError("; ".join(problems))
