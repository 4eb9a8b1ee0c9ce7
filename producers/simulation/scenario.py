"""What happens in a simulation, and when: incidents listed by the user, and random ones."""

import heapq
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from phasorwatch.stream.errors import InputError

FAULT_PHASES = {"SLG": ("A", "B", "C"), "LL": ("AB", "AC", "BC"), "LLG": ("AB", "AC", "BC"), "3P": ("ABC",)}
_FAULT_SHARES = (0.55, 0.2, 0.15, 0.1)
_FAULT_SPACING_S = 3.0  # random faults do not overlap


@dataclass(frozen=True)
class _Kind:
    duration_s: tuple[float, float]
    size: tuple[float, float]
    """The ranges that are drawn from where an incident does not state its own."""
    in_device: bool = True


KINDS = {
    "fault": _Kind((0.066, 0.15), (0.0, 0.6), in_device=False),  # size: resistance over the grid's impedance
    "trip": _Kind((0, 0), (0, 0), in_device=False),
    "load_step": _Kind((0, 0), (-0.01, 0.01), in_device=False),  # size: share of the grid's whole load
    "dropout": _Kind((0.03, 3.0), (0, 0)),
    "zeros": _Kind((0.03, 3.0), (0, 0)),
    "frozen": _Kind((2.0, 10.0), (0, 0)),
    "spike": _Kind((0, 0), (0.05, 0.5)),  # size: share of the magnitude, up or down
    "clock_loss": _Kind((5.0, 30.0), (0.5, 5.0)),  # size: degrees of drift a second
    "fuse": _Kind((5.0, 120.0), (0.0, 0.6)),  # size: the share of its voltage that the phase keeps by coupling
    "swap": _Kind((5.0, 120.0), (0, 0)),  # of phases B and C
    "frequency": _Kind((20.0, 40.0), (-0.3, -0.1), in_device=False),  # size: Hz at its deepest
    "oscillation": _Kind((30.0, 60.0), (1.0, 3.0), in_device=False),  # size: degrees at its widest bus
    "island": _Kind((15.0, 40.0), (0.03, 0.3), in_device=False),  # size: Hz above the rest
}


@dataclass(frozen=True)
class Incident:
    """One line of the truth file. What is left None is drawn at random."""

    kind: str
    offset_s: float
    bus: str | None = None
    duration_s: float | None = None
    size: float | None = None
    fault_type: str | None = None
    phases: str | None = None
    to_bus: str | None = None
    frequency_hz: float | None = None
    damping_ratio: float | None = None
    buses: tuple[str, ...] | None = None
    """The simulator fills these in: an island's members, or the buses that swing with the named one."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"unknown incident {self.kind!r}; use one of {', '.join(KINDS)}")
        numbers = (self.offset_s, self.duration_s or 0, abs(self.size or 0))
        if not all(0 <= number < math.inf for number in numbers):
            raise InputError(f"a {self.kind} needs a finite size, and a time and duration of 0 or more")
        if not (0 < (self.frequency_hz or 1) <= 5 and -0.05 <= (self.damping_ratio or 0) < 1):
            raise InputError("an oscillation needs hz= above 0 and up to 5, and damping= from -0.05 to under 1")
        if self.kind == "trip" and (self.bus is None or self.to_bus is None):
            raise InputError("a trip needs both ends of its line: trip,at=60,bus=16,to=17")
        if self.fault_type is not None and self.fault_type not in FAULT_PHASES:
            raise InputError(f"unknown fault type {self.fault_type!r}; use one of {', '.join(FAULT_PHASES)}")
        possible = FAULT_PHASES[self.fault_type] if self.fault_type else sum(FAULT_PHASES.values(), ())
        if self.phases is not None and self.phases not in possible:
            raise InputError(f"phases {self.phases!r} do not fit; use one of {', '.join(sorted(set(possible)))}")

    @classmethod
    def parse(cls, text: str) -> "Incident":
        """From the form that --event takes.

        >>> Incident.parse("fault,at=10,bus=16,type=ll,phases=cb").phases
        'BC'
        """
        readers: dict[str, tuple[str, Any]] = {
            "at": ("offset_s", float),
            "for": ("duration_s", float),
            "size": ("size", float),
            "bus": ("bus", str),
            "to": ("to_bus", str),
            "hz": ("frequency_hz", float),
            "damping": ("damping_ratio", float),
            "type": ("fault_type", str.upper),
            "phases": ("phases", lambda phases: "".join(sorted(phases.upper()))),
        }
        kind, *pairs = (part.strip() for part in text.split(","))
        try:
            given = [(readers[key.strip().lower()], value) for key, value in (pair.split("=", 1) for pair in pairs)]
            fields = {name: read(value.strip()) for (name, read), value in given}
            offset_s = fields.pop("offset_s")
        except (KeyError, ValueError):
            raise InputError(
                f"cannot read the event {text!r}: write KIND,at=SECONDS and any of "
                f"{', '.join(key + '=' for key in readers if key != 'at')}"
            ) from None
        return cls(kind.lower().replace("-", "_"), offset_s, **fields)

    @property
    def end_s(self) -> float:
        return self.offset_s + (self.duration_s or 0)


@dataclass(frozen=True)
class Scenario:
    rate_fps: float = 30.0
    nominal_hz: float | None = None
    """The case's own unless given."""
    offset_hz: float = -0.02
    """How far the mean frequency is from nominal."""
    load_spread: float = 0.01
    """Standard deviation of each load, as a share of it."""
    load_memory_s: float = 5.0
    noise: float = 0.0005
    """Standard deviation of each phasor: a share of its magnitude, and radians."""
    coverage: float = 1.0
    """The share of the buses that have a PMU."""
    seed: int = 0
    incidents: tuple[Incident, ...] = ()
    every_s: Mapping[str, float] = field(default_factory=dict)
    """For a kind of incident, the mean time between random ones."""
    calm_s: float = 5.0
    """Random incidents start after this."""

    def __post_init__(self) -> None:
        checks = {
            "the rate must be 10 to 120 frames/s": 10 <= self.rate_fps <= 120,
            "the nominal frequency must be 50 or 60 Hz": self.nominal_hz in (None, 50, 60),
            "the frequency offset must be within 2 Hz": abs(self.offset_hz) <= 2,
            "the load spread must be 0 to 0.2": 0 <= self.load_spread <= 0.2,
            "the load memory must be above 0 s": self.load_memory_s > 0,
            "the noise must be 0 to 0.05": 0 <= self.noise <= 0.05,
            "the coverage must be above 0 and at most 1": 0 < self.coverage <= 1,
            "the seed must be 0 or more": self.seed >= 0,
            "a mean time between incidents must be 0.01 s or more": all(s >= 0.01 for s in self.every_s.values()),
            f"random incidents are {', '.join(kind for kind in KINDS if kind != 'trip')}": all(
                kind in KINDS and kind != "trip" for kind in self.every_s
            ),
        }
        if problems := [problem for problem, holds in checks.items() if not holds]:
            raise InputError("; ".join(problems))

    def timeline(self, buses: tuple[str, ...], pmus: tuple[str, ...]) -> Iterator[Incident]:
        """Every incident in order of time, with nothing left open. Endless if any are random."""
        rng = np.random.default_rng([self.seed, 1])
        listed = sorted(self.incidents, key=lambda incident: incident.offset_s)
        random = [self._arrivals(kind, every_s) for kind, every_s in sorted(self.every_s.items())]
        for incident in heapq.merge(listed, *random, key=lambda incident: incident.offset_s):
            yield _complete(incident, pmus if KINDS[incident.kind].in_device else buses, rng)

    def _arrivals(self, kind: str, every_s: float) -> Iterator[Incident]:
        rng = np.random.default_rng([self.seed, 2, list(KINDS).index(kind)])
        spacing_s = min(_FAULT_SPACING_S, every_s / 2) if kind == "fault" else 0
        offset_s = self.calm_s
        while True:
            offset_s += rng.exponential(every_s - spacing_s)
            yield Incident(kind, round(offset_s, 3))
            offset_s += spacing_s


def _complete(incident: Incident, buses: tuple[str, ...], rng: np.random.Generator) -> Incident:
    kind = KINDS[incident.kind]
    size = round(rng.uniform(*kind.size), 4) * (rng.choice((-1, 1)) if incident.kind == "spike" else 1)
    drawn: dict[str, Any] = {
        "bus": buses[rng.integers(len(buses))],
        "duration_s": round(rng.uniform(*kind.duration_s), 3),
        "size": float(size),
    }
    if incident.kind == "fault":
        fits = [incident.phases in (None, *phases) for phases in FAULT_PHASES.values()]
        shares = np.array(_FAULT_SHARES) * fits
        drawn["fault_type"] = incident.fault_type or str(rng.choice(list(FAULT_PHASES), p=shares / shares.sum()))
        drawn["phases"] = str(rng.choice(FAULT_PHASES[drawn["fault_type"]]))
    elif incident.kind == "oscillation":
        drawn |= {"frequency_hz": round(rng.uniform(0.2, 1.5), 2), "damping_ratio": 0.0}
    elif incident.kind in ("spike", "fuse"):
        drawn["phases"] = str(rng.choice(("A", "B", "C", "ABC")[: 3 + (incident.kind == "spike")]))
    return replace(incident, **{name: value for name, value in drawn.items() if getattr(incident, name) is None})
