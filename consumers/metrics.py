"""Prometheus metrics, made afresh from a snapshot at each scrape, so that old label sets vanish.

A scrape rarely sees a 100 ms sag, so these are counters, recent extremes and times; the store is the record.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from phasorwatch.consumers.snapshot import Snapshot, StreamSnapshot
from phasorwatch.stream.analysis import ANALYSES
from phasorwatch.stream.areas.report import AreaReport
from phasorwatch.stream.events import Kind
from phasorwatch.stream.faults.tree import FAULT_TYPES
from phasorwatch.stream.quality import CAUSES
from phasorwatch.stream.wide.angles import between_areas

MAX_BUS_SERIES = 500  # buses of each stream that get series of their own
WORKER = "*"  # the stream label of what belongs to no one stream

Rows = Iterable[tuple[Any, ...]]


@dataclass(frozen=True)
class _Spec:
    name: str
    """A counter if it ends in _total."""
    meaning: str
    rows: Callable[[StreamSnapshot], Rows]
    """The values of the labels, then the value; a row whose value is None is left out."""
    labels: tuple[str, ...] = ()


def _one(name: str, meaning: str, value: Callable[[StreamSnapshot], Any]) -> _Spec:
    return _Spec(name, meaning, lambda stream: [(value(stream),)])


def _of_areas(name: str, meaning: str, value: Callable[[AreaReport], Any]) -> _Spec:
    return _one(name, meaning, lambda stream: stream.areas and value(stream.areas))


def _by_bus(name: str, meaning: str, values: Callable[[StreamSnapshot], Any]) -> _Spec:
    def rows(stream: StreamSnapshot) -> Rows:
        shown = [] if (array := values(stream)) is None else array[:MAX_BUS_SERIES].tolist()
        return ((bus, value) for bus, value in zip(stream.layout.buses, shown, strict=False) if 0 <= value < np.inf)

    return _Spec(name, meaning, rows, ("bus",))


def _pilots(stream: StreamSnapshot) -> list[dict[str, Any]]:
    return stream.areas.pilots if stream.areas else []


def _area_angles(stream: StreamSnapshot) -> Rows:
    return between_areas(stream.wide.angles_deg, stream.areas.all_labels) if stream.areas else ()


def _last_frequency_event(stream: StreamSnapshot) -> Any:
    events = [event for _, event in stream.last_events.values()] + list(stream.open_events)
    return next((event.details["extreme_hz"] for event in reversed(events) if event.kind == Kind.FREQUENCY), None)


def _last_sag(field: str) -> Callable[[StreamSnapshot], Any]:
    return lambda stream: getattr(stream.last_events[Kind.SAG][1], field) if Kind.SAG in stream.last_events else None


SPECS = (
    _Spec(
        "faults_total",
        "Completed sags, by fault type.",
        lambda stream: ((name, stream.fault_counts.get(name, 0)) for name in FAULT_TYPES),
        ("type",),
    ),
    _one("frames_total", "Frames with data.", lambda stream: stream.frames),
    _one("late_frames_total", "Frames that came again or too late.", lambda stream: stream.late_frames),
    _one("last_data_timestamp_seconds", "When data last arrived, by this host's clock.", lambda stream: stream.data_at),
    _one(
        "last_frame_timestamp_seconds", "The measurement time of the last frame.", lambda stream: stream.next_ns / 1e9
    ),
    _one("replay", "1 for recorded or simulated data, 0 for live PMUs.", lambda stream: not stream.run.live),
    _one("finished", "1 once a replay has reached its end.", lambda stream: stream.finished),
    _one("frame_rate_hertz", "Frames a second.", lambda stream: stream.layout.rate_fps),
    _one("buses", "Buses in the stream.", lambda stream: len(stream.layout.buses)),
    _one("buses_reporting", "Buses that have usable data now.", lambda stream: stream.reporting.sum()),
    _one(
        "deviation_max", "The largest voltage deviation of the last 30 to 60 s.", lambda stream: stream.recent_deviation
    ),
    _Spec(
        "events_total",
        "Completed events.",
        lambda stream: ((kind, stream.event_counts.get(kind, 0)) for kind in Kind),
        ("kind",),
    ),
    _Spec(
        "open_events",
        "Events that have begun and not ended.",
        lambda stream: ((kind, sum(event.kind == kind for event in stream.open_events)) for kind in Kind),
        ("kind",),
    ),
    _Spec(
        "last_event_timestamp_seconds",
        "When the latest event of a kind was completed, by this host's clock.",
        lambda stream: ((kind, at) for kind, (at, _) in stream.last_events.items()),
        ("kind",),
    ),
    _one(
        "last_sag_min_voltage_ratio",
        "The lowest voltage of the latest sag, over its steady state.",
        _last_sag("min_voltage_ratio"),
    ),
    _one("last_sag_duration_seconds", "The length of the latest sag.", _last_sag("duration_s")),
    _Spec(
        "bad_frames_total",
        "Masked frames, summed over the buses.",
        lambda stream: zip(CAUSES, stream.bad_frames.sum(axis=1), strict=True),
        ("cause",),
    ),
    _Spec(
        "analysis_failures_total",
        "Times that an analysis failed and was started afresh.",
        lambda stream: ((name, stream.failures.get(name, 0)) for name in ANALYSES),
        ("analysis",),
    ),
    _one("frequency_hertz", "The system's frequency over the last second.", lambda stream: stream.wide.frequency_hz),
    _one("frequency_deviation_hertz", "The same, off nominal.", lambda stream: stream.wide.deviation_hz),
    _one(
        "rocof_hertz_per_second",
        "Its steepest change over half a second, in the last second.",
        lambda stream: stream.wide.rocof_hz_s,
    ),
    _one("last_frequency_extreme_hertz", "The extreme of the latest frequency event.", _last_frequency_event),
    _one(
        "mode_frequency_hertz",
        "The frequency of the latest dominant mode, however well damped.",
        lambda stream: stream.wide.mode.get("frequency_hz"),
    ),
    _one("mode_damping_ratio", "Its damping.", lambda stream: stream.wide.mode.get("damping_ratio")),
    _one(
        "mode_amplitude_degrees",
        "Its amplitude now at its widest bus; 0 while no mode stands clear of the noise.",
        lambda stream: stream.wide.mode.get("amplitude_deg"),
    ),
    _one(
        "islanded_buses",
        "Buses that are in an island now.",
        lambda stream: sum(len(event.buses) for event in stream.open_events if event.kind == Kind.ISLANDING),
    ),
    _Spec(
        "area_angle_degrees", "How far one area's mean angle leads another's.", _area_angles, ("from_area", "to_area")
    ),
    _Spec(
        "pair_angle_degrees",
        "The same for each --angle-pair.",
        lambda stream: ((*pair[:2], apart) for pair, apart in stream.wide.pairs if not np.isnan(apart)),
        ("from_bus", "to_bus"),
    ),
    _Spec(
        "pair_angle_limit_degrees",
        "Its limit, if it has one.",
        lambda stream: (pair for pair, _ in stream.wide.pairs),
        ("from_bus", "to_bus"),
    ),
    _of_areas("clusters", "The number of areas.", lambda areas: areas.k),
    _of_areas("r_pos", "Likeness of the last two windows' partitions.", lambda areas: areas.r_pos),
    _of_areas(
        "r_pos_split", "Likeness of the partitions from disjoint halves of the data.", lambda areas: areas.r_pos_split
    ),
    _of_areas("converged", "1 while the areas can be trusted.", lambda areas: areas.converged),
    _of_areas("silhouette", "Mean silhouette of the areas.", lambda areas: areas.silhouette),
    _of_areas("davies_bouldin", "Davies-Bouldin index of the areas.", lambda areas: areas.davies_bouldin),
    _of_areas(
        "variation_of_information",
        "Between the last two windows' partitions, in nats.",
        lambda areas: areas.variation_of_information,
    ),
    _of_areas("observations_total", "Observations that the clustering has taken.", lambda areas: areas.observations),
    _of_areas("drifts_total", "Times that the drift test found a changed grid.", lambda areas: areas.drifts),
    _Spec(
        "area_buses",
        "Buses in each area.",
        lambda stream: ((each["area"], each["buses"]) for each in _pilots(stream)),
        ("area",),
    ),
    _Spec(
        "critical_bus_explained_ratio",
        "The share of all motion that each area's pilot bus explains.",
        lambda stream: ((each["area"], each["pilot"], each["explains"]) for each in _pilots(stream)),
        ("area", "bus"),
    ),
    _Spec(
        "area_coupling",
        "How alike two areas move; 1 for the closest pair.",
        lambda stream: (tuple(edge.values()) for edge in (stream.areas.graph if stream.areas else ())),
        ("from_area", "to_area"),
    ),
    _by_bus("bus_area", "The number of the bus's area.", lambda stream: stream.areas and stream.areas.all_labels),
    _by_bus(
        "bus_deviation_max",
        "The bus's largest voltage deviation of the last 30 to 60 s.",
        lambda stream: stream.peak_deviation,
    ),
    _by_bus(
        "bus_deviation_threshold", "The deviation at which the bus opens an event.", lambda stream: stream.threshold
    ),
    _by_bus("bus_bad_frames_total", "The bus's masked frames.", lambda stream: stream.bad_frames.sum(axis=0)),
    _one(
        "buses_without_series",
        "Buses past the cap on series of their own.",
        lambda stream: max(0, len(stream.layout.buses) - MAX_BUS_SERIES),
    ),
)
WORKER_GAUGES = {
    "healthy": "1 while /healthz answers 200.",
    "lag_records": "Records on the topic that are still to be read.",
}
WORKER_COUNTERS = {
    "blocks": "Blocks processed.",
    "processing_seconds": "Time spent on them.",
    "corrupt_records": "Records on the topic that were no valid block, and were skipped.",
    "lost_records": "Records that the broker deleted before they were read.",
    "refused_blocks": "Blocks of streams past the limit for one worker.",
    "rollbacks": "Times that a worker went back to its group's last checkpoint.",
    "save_failures": "Attempts to save that failed.",
}


def stream_metrics(streams: Iterable[StreamSnapshot]) -> Iterator[Metric]:
    streams = list(streams)
    for spec in SPECS:
        family = _family(spec.name, spec.meaning, spec.labels)
        for stream in streams:
            for *labels, value in spec.rows(stream):
                if value is not None:
                    family.add_metric([stream.run.stream, *map(str, labels)], float(value))
        yield family


class SnapshotCollector(Collector):
    def __init__(self, latest: Callable[[], Snapshot], clock: Callable[[], float]) -> None:
        self._latest, self._clock = latest, clock
        self._process = ProcessCollector(namespace="phasorwatch", registry=None)

    def collect(self) -> Iterator[Metric]:
        snapshot = self._latest()
        yield from stream_metrics(snapshot.streams.values())
        own = {f"{name}_total": (meaning, snapshot.counters.get(name, 0)) for name, meaning in WORKER_COUNTERS.items()}
        own["healthy"] = (WORKER_GAUGES["healthy"], not snapshot.problems(self._clock()))
        own["lag_records"] = (WORKER_GAUGES["lag_records"], snapshot.lag_records or 0)
        for name, (meaning, value) in own.items():
            family = _family(name, meaning, ())
            family.add_metric([WORKER], float(value))
            yield family
        for metric in self._process.collect():
            metric.samples = [sample._replace(labels={"stream": WORKER}) for sample in metric.samples]
            yield metric


def _family(name: str, meaning: str, labels: tuple[str, ...]) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"phasorwatch_{name}", meaning, labels=["stream", *labels])
