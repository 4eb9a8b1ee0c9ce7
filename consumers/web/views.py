"""What the page draws, as JSON values. The API serves them, and a report holds them. docs/page.md has each key."""

import base64
from typing import Any

import numpy as np

from phasorwatch.consumers.snapshot import Snapshot, StreamSnapshot
from phasorwatch.consumers.trends import CODES_PER_DECADE, LEAST_DEVIATION
from phasorwatch.consumers.web.diagram import diagram_version
from phasorwatch.consumers.wording import event_facts
from phasorwatch.stream.block import Block
from phasorwatch.stream.events import Kind
from phasorwatch.stream.quality import CAUSES

_BRIEF_BUSES, _MOST_OPEN = 12, 12


def status(snapshot: Snapshot, now: float) -> dict[str, Any]:
    streams = {name: overview(stream, now) for name, stream in snapshot.streams.items()}
    return {"problems": snapshot.problems(now), "stale_s": snapshot.stale_s, "streams": streams}


def overview(stream: StreamSnapshot, now: float) -> dict[str, Any]:
    return {
        "frames": stream.frames,
        "buses": len(stream.layout.buses),
        "rate_fps": stream.layout.rate_fps,
        "live": stream.run.live,
        "finished": stream.finished,
        "data_age_s": round(now - stream.data_at, 3),
        "frequency_hz": stream.wide.frequency_hz and round(stream.wide.frequency_hz, 4),
        "dated": stream.layout.dated,
        "first_s": stream.first_ns / 1e9,
        "last_s": stream.next_ns / 1e9,
    }


def state(stream: StreamSnapshot) -> dict[str, Any]:
    areas = stream.areas
    return {
        "diagram_version": diagram_version(stream),
        "clustering": areas and {key: value for key, value in areas.to_dict().items() if key != "labels"},
        "labels": areas and areas.all_labels.tolist(),
        "reporting": stream.reporting.astype(int).tolist(),
        "bad_frames": {cause: row.tolist() for cause, row in zip(CAUSES, stream.bad_frames, strict=True) if row.any()},
        "open_events": [brief(event.to_dict()) for event in stream.open_events[:_MOST_OPEN]],
        "last_sag": brief(stream.last_events[Kind.SAG][1].to_dict()) if Kind.SAG in stream.last_events else None,
    }


def history(stream: StreamSnapshot, since: int | None = None) -> dict[str, Any] | None:
    if (kept := stream.history) is None:
        return None
    columns = [column for column in kept.columns if since is None or column.index >= since]
    figures = [column.convergence and column.convergence[1:] for column in columns]
    return {
        "token": kept.token,
        "origin_s": stream.layout.origin_ns / 1e9,
        "step_s": kept.step_frames / stream.layout.rate_fps,
        "span": kept.span,
        "least_deviation": LEAST_DEVIATION,
        "codes_per_decade": CODES_PER_DECADE,
        "columns": [column.index for column in columns],
        "deviation": [base64.b64encode(column.codes.tobytes()).decode() for column in columns],
        "convergence": [
            each and [x if x is None or isinstance(x, bool) else round(x, 4) for x in each] for each in figures
        ],
    }


def described(event: dict[str, Any]) -> dict[str, Any]:
    return {**event, "summary": event_facts(event), "bus_count": len(event["buses"])}


def brief(event: dict[str, Any]) -> dict[str, Any]:
    """The page marks all the buses of an island, and gives only the worst of anything else."""
    return {**described(event), "buses": event["buses"][: None if event["kind"] == Kind.ISLANDING else _BRIEF_BUSES]}


def waveform(block: Block) -> dict[str, Any]:
    layout = block.layout
    # Through text, so that float32's 0.1 is not written as 0.10000000149.
    values = np.where(np.isfinite(block.values), block.values.astype(str).astype(float), None)  # type: ignore[call-overload]
    return {
        "dated": layout.dated,
        "first_s": layout.time_ns(block.first_frame) / 1e9,
        "rate_fps": layout.rate_fps,
        "buses": [
            {
                "bus": bus,
                **{layout.quantities[plane]: values[:, plane, at].tolist() for plane in np.flatnonzero(planes)},
            }
            for at, (bus, planes) in enumerate(zip(layout.buses, layout.measured.T, strict=True))
        ],
    }
