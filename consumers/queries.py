"""Reads events from a store. It is safe while a monitor is writing."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phasorwatch.consumers.store import FILE_NAME, format_of, reading
from phasorwatch.stream.errors import InputError

Place = tuple[int, str, int]
"""Of an event in the order of onsets: its onset, its id and its row."""

_ORDER = "onset_ns, id, number"
_NEWEST_FIRST = "onset_ns DESC, id DESC, number DESC"


@dataclass(frozen=True)
class Filter:
    stream: str | None = None
    kinds: Sequence[str] = ()
    bus: str | None = None
    """The worst bus, or the location."""
    since_ns: int | None = None
    until_ns: int | None = None
    before: Place | None = None

    def where(self, kinds: Sequence[str]) -> tuple[str, list[Any]]:
        at_bus = "SELECT number FROM events WHERE json_extract(json, '$.{}') = ?"
        loose = "+" * (self.bus is not None)  # a unary plus keeps SQLite from an index that is less selective
        conditions: dict[str, Sequence[Any]] = {
            f"{loose}stream = ?": [self.stream],
            f"{loose}kind IN ({', '.join('?' * len(kinds))})": kinds or [None],
            f"number IN ({at_bus.format('bus')} UNION {at_bus.format('location')})": [self.bus] * 2,
            "onset_ns >= ?": [self.since_ns],
            "onset_ns < ?": [self.until_ns],
            f"onset_ns <= ? AND ({_ORDER}) < (?, ?, ?)": (self.before[0], *self.before) if self.before else [None],
        }
        given = {text: values for text, values in conditions.items() if values[0] is not None}
        return " AND ".join(given) or "1", [value for values in given.values() for value in values]


def read_events(folder: Path, chosen: Filter) -> Iterator[dict[str, Any]]:
    """All of them, in order of onset."""
    where, values = chosen.where(chosen.kinds)
    with _reader(folder) as db:
        for (text,) in db.execute(f"SELECT json FROM events WHERE {where} ORDER BY {_ORDER}", values):
            yield json.loads(text)


def read_latest(folder: Path, chosen: Filter, count: int) -> tuple[list[dict[str, Any]], Place | None]:
    """The latest, in order of onset, and the place of the first if there are more before it."""
    with _reader(folder) as db:
        db.execute("BEGIN")
        places: list[Place] = []
        for kinds in [[kind] for kind in set(chosen.kinds)] or [[]]:  # one walk along an index for each kind
            where, values = chosen.where(kinds)
            query = f"SELECT {_ORDER} FROM events WHERE {where} ORDER BY {_NEWEST_FIRST} LIMIT ?"
            places += db.execute(query, [*values, count + 1])
        latest = sorted(places)[-count:]
        texts = [db.execute("SELECT json FROM events WHERE number = ?", place[2:]).fetchone()[0] for place in latest]
    return list(map(json.loads, texts)), latest[0] if len(places) > count else None


def read_event(folder: Path, event_id: str) -> tuple[dict[str, Any], bytes | None] | None:
    """The event and its waveforms, from the latest run that had it."""
    with _reader(folder) as db:
        joined = "SELECT json, block FROM events LEFT JOIN waveforms ON event = events.number"
        row = db.execute(f"{joined} WHERE id = ? ORDER BY events.number DESC", (event_id,)).fetchone()
    return None if row is None else (json.loads(row[0]), row[1])


@contextmanager
def _reader(folder: Path) -> Iterator[sqlite3.Connection]:
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} holds no {FILE_NAME}; give the folder that was passed to monitor --state")
    with (
        reading(folder),
        closing(sqlite3.connect(f"{(folder / FILE_NAME).resolve().as_uri()}?mode=ro", uri=True)) as db,
    ):
        format_of(db)
        yield db
