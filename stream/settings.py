"""What can be set about the analysis. The commands make their flags from these fields."""

import re
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from phasorwatch.stream.errors import InputError

MAX_PAIRS = 200  # each has series of its own


def _setting(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "help": meaning})


class AnglePair(NamedTuple):
    one: str
    other: str
    limit_deg: float | None

    @classmethod
    def parse(cls, text: str) -> "AnglePair":
        """A name that has a colon in it goes in double quotes.

        >>> AnglePair.parse('16 : "PMU:7" = 30')
        AnglePair(one='16', other='PMU:7', limit_deg=30.0)
        """
        name = r'\s*("[^"]+"|[^:=]*[^:=\s])\s*'
        found = re.fullmatch(rf"{name}:{name}(?:=\s*(\d+\.?\d*|\.\d+)\s*°?\s*)?", text)
        if not found or found[1] == found[2] or not 0 < float(found[3] or 1) < 180:
            raise InputError(f"angle_pair must be BUS:BUS or BUS:BUS=DEGREES, with a limit under 180, not {text!r}")
        return cls(found[1].strip('"'), found[2].strip('"'), float(found[3]) if found[3] else None)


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
    frequency_band_hz: float = _setting(0.15, 0.005, 5, "a frequency this far from nominal is an event")
    frequency_change_hz: float = _setting(0.03, 0.002, 5, "and so is a change this large within about six seconds")
    oscillation_deg: float = _setting(
        0.25, 0.005, 90, "least amplitude of an oscillation, in the angle of its widest bus"
    )
    oscillation_damping: float = _setting(
        0.08, 0.005, 0.2, "a swing with less than this damping ratio is an oscillation"
    )
    island_hz: float = _setting(0.02, 0.005, 5, "least steady difference in frequency that makes an island")
    angle_pair: tuple[str, ...] = field(
        default=(), metadata={"help": "two buses whose angle difference is exported, with a limit if given: 16:17=30"}
    )
    seed: int = _setting(0, 0, 2**31 - 1, "seed of all randomness")

    def __post_init__(self) -> None:
        problems = []
        for setting in fields(self):
            if "range" not in setting.metadata:
                continue
            value, (low, high) = getattr(self, setting.name), setting.metadata["range"]
            whole = setting.type is int
            if not isinstance(value, int if whole else int | float) or not low <= value <= high:
                kind = "a whole number" if whole else "a number"
                problems.append(f"{setting.name} must be {kind} from {low:g} to {high:g}, not {value!r}")
        if not problems and self.min_k > self.max_k:
            problems.append(f"min_k ({self.min_k}) is above max_k ({self.max_k})")
        if problems:
            raise InputError("; ".join(problems))
        object.__setattr__(
            self, "angle_pair", (self.angle_pair,) if isinstance(self.angle_pair, str) else tuple(self.angle_pair)
        )
        if not len({pair[:2] for pair in self.pairs}) == len(self.pairs) <= MAX_PAIRS:
            raise InputError(f"angle_pair takes up to {MAX_PAIRS} pairs, each once")

    @property
    def pairs(self) -> list[AnglePair]:
        return list(map(AnglePair.parse, self.angle_pair))
