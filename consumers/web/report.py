"""The report: the live page's document with one stream's data in it, small enough to mail."""

import json
from collections.abc import Sequence
from typing import Any

from phasorwatch.consumers.snapshot import StreamSnapshot
from phasorwatch.consumers.web import views
from phasorwatch.consumers.web.diagram import diagram
from phasorwatch.consumers.web.document import document
from phasorwatch.consumers.wording import by_severity
from phasorwatch.stream.events import Event

MAX_EVENTS, MAX_WAVEFORM_BYTES = 5000, 5_000_000


def report(title: str, stream: StreamSnapshot, events: Sequence[Event], notes: Sequence[str]) -> str:
    """events are in order of onset. Past the limits the mildest are left out, and the report says so."""
    worst_first = sorted(events, key=lambda event: by_severity(vars(event)))[:MAX_EVENTS]
    recorded = [(event.id, event.waveform) for event in worst_first if event.waveform is not None]
    waveforms: dict[str, Any] = {}
    size = 0
    for event_id, block in recorded:
        if size > MAX_WAVEFORM_BYTES:
            break
        waveforms[event_id] = views.waveform(block)
        size += len(json.dumps(waveforms[event_id]))
    notes, kept = list(notes), {event.id for event in worst_first}
    if len(events) > MAX_EVENTS:
        notes.append(f"of {len(events):,} events, this report has the {MAX_EVENTS:,} worst; --json lists all")
    if len(recorded) > len(waveforms):
        notes.append(f"only the {len(waveforms):,} deepest events have their waveforms in this report")
    return document(
        {
            "title": title,
            "notes": notes,
            "streams": {stream.run.stream: views.overview(stream, stream.data_at)},
            "diagram": diagram(stream),
            "state": views.state(stream),
            "history": views.history(stream),
            "events": [views.brief(event.to_dict()) for event in events if event.id in kept],
            "waveforms": waveforms,
        }
    )
