"""What a group writes to its two topics, format 1. docs/formats.md describes them for other readers."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from phasorwatch.consumers.store import Entry
from phasorwatch.stream.errors import CorruptDataError

VERSION = 1
_CHUNK_BYTES = 900_000  # under Kafka's default limit for a message


def event_record(entry: Entry) -> dict[str, Any]:
    """The arguments of KafkaProducer.send."""
    headers = {"format": str(VERSION).encode(), "run": entry.run.encode(), "onset_ns": str(entry.onset_ns).encode()}
    if entry.waveform:
        headers["waveform"] = entry.waveform
    event = entry.event or {"id": entry.id, "stream": entry.stream, "withdrawn": True}
    value = json.dumps(event).encode()
    if len(value) > _CHUNK_BYTES // 2:  # tens of thousands of long names; `sites` still counts them all
        value = json.dumps({**event, "buses": event["buses"][:1000]}).encode()
    return {"key": entry.stream.encode(), "value": value, "headers": list(headers.items())}


def read_event(record: Any) -> Entry:
    try:
        headers, event = dict(record.headers), json.loads(record.value)
        if int(headers["format"]) > VERSION:
            raise ValueError(f"format {int(headers['format'])} is unknown")
        stored = None if event.get("withdrawn") else {**event, "kind": str(event["kind"])}
        run, onset_ns = headers["run"].decode(), int(headers["onset_ns"])
        return Entry(str(event["id"]), run, str(event["stream"]), onset_ns, stored, headers.get("waveform"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CorruptDataError(f"not an event of this release: {error!r}") from error


def checkpoint_records(source: str, stream: str, state: bytes) -> Iterator[dict[str, bytes]]:
    """A checkpoint in chunks. Its first record counts them, so chunks left from a larger one do no harm."""
    starts = range(0, len(state), _CHUNK_BYTES)
    yield {"key": _key("chunks", source, stream), "value": str(len(starts)).encode()}
    for number, start in enumerate(starts):
        yield {"key": _key("chunk", source, stream, number), "value": state[start : start + _CHUNK_BYTES]}


def position_record(source: str, offset: int) -> dict[str, bytes]:
    return {"key": _key("position", source), "value": str(offset).encode()}


def read_state(latest: Mapping[bytes, bytes], source: str) -> tuple[int | None, dict[str, bytes]]:
    """One source partition's position and checkpoints, from the latest value of each key."""
    checkpoints = {}
    try:
        for key, value in latest.items():
            version, kind, *rest = json.loads(key)
            if version > VERSION:
                raise ValueError(f"format {version} is unknown; this release reads up to format {VERSION}")
            if kind == "chunks" and rest[0] == source:
                checkpoints[rest[1]] = b"".join(latest[_key("chunk", *rest, number)] for number in range(int(value)))
        position = latest.get(_key("position", source))
        return None if position is None else int(position), checkpoints
    except (ValueError, KeyError, TypeError) as error:
        raise CorruptDataError(f"the checkpoint topic is unreadable: {error}") from error


def _key(*parts: str | int) -> bytes:
    return json.dumps([VERSION, *parts], separators=(",", ":")).encode()
