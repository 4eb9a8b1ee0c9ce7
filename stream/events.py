"""The event: the one record of something that happened."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from phasorwatch.stream.block import Block, Layout, Run


class Kind(StrEnum):
    SAG = "sag"
    SWELL = "swell"
    STEP = "step"
    MEASUREMENT_ERROR = "measurement_error"
    DATA_GAP = "data_gap"
    REGROUPING = "regrouping"
    FREQUENCY = "frequency"
    OSCILLATION = "oscillation"
    ISLANDING = "islanding"
    ANGLE_LIMIT = "angle_limit"


DATA_KINDS = (Kind.MEASUREMENT_ERROR, Kind.DATA_GAP)


@dataclass(frozen=True)
class Event:
    """docs/events.md explains each field. What cannot be computed is None."""

    id: str
    kind: str
    stream: str
    run: str
    onset_ns: int
    """These two place the event in the store, and are not part of its JSON."""
    start: str | None
    offset_s: float
    duration_s: float | None
    ongoing: bool = False
    bus: str | None = None
    buses: tuple[str, ...] = ()
    deviation: float | None = None
    min_voltage_ratio: float | None = None
    max_voltage_ratio: float | None = None
    likelihood: float | None = None
    fault_type: str | None = None
    phases: str | None = None
    location: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """The keys that only this kind of event has. They stand beside the others in JSON."""
    waveform: Block | None = field(default=None, compare=False, repr=False)
    """Of a completed event: the worst buses' phasors round its onset, or a wide-area alarm's own series."""

    def to_dict(self) -> dict[str, Any]:
        common = {
            name: value for name, value in vars(self).items() if name not in ("run", "onset_ns", "details", "waveform")
        }
        return {**common, "buses": list(self.buses), **self.details}


@dataclass(frozen=True)
class Timeline:
    """Turns frame numbers into an event's times and id."""

    layout: Layout
    run: Run
    first_ns: int
    """The time of the run's first frame."""

    def event(self, kind: Kind, family: str, onset: int, end: int | None, **fields: Any) -> Event:
        """The id comes from the family, which is known at the onset: it holds when a sag proves to be a step."""
        onset_ns = self.layout.time_ns(onset)
        digest = hashlib.sha256(f"{self.run.stream}\0{family}\0{onset_ns}".encode())
        return Event(
            id=digest.hexdigest()[:16],
            kind=kind.value,
            stream=self.run.stream,
            run=self.run.id,
            onset_ns=onset_ns,
            start=self.layout.timestamp(onset),
            offset_s=round((onset_ns - self.first_ns) / 1e9, 6),
            duration_s=None if end is None else round((end - onset) / self.layout.rate_fps, 6),
            **fields,
        )


def significant(value: float, digits: int = 4) -> float:
    """Rounded for reporting.

    >>> significant(0.000123456)
    0.0001235
    """
    return float(f"{value:.{digits}g}")
