"""The SQLite file under --state, format 1: events, checkpoints and positions, saved in one transaction."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from phasorwatch.stream.errors import CorruptDataError, InputError

FILE_NAME, VERSION = "phasorwatch.sqlite", 1
MAX_WAVEFORMS = 50_000  # about 12 kB each at 30 frames/s
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, run TEXT NOT NULL, stream TEXT NOT NULL,
    kind TEXT NOT NULL, onset_ns INTEGER NOT NULL, stored_at REAL NOT NULL, json TEXT NOT NULL, UNIQUE (id, run));
CREATE INDEX events_by_onset ON events (onset_ns);
CREATE INDEX events_by_age ON events (stored_at);
CREATE TABLE waveforms (
    number INTEGER PRIMARY KEY AUTOINCREMENT, event INTEGER UNIQUE REFERENCES events ON DELETE CASCADE,
    stored_at REAL NOT NULL, block BLOB NOT NULL);
CREATE INDEX waveforms_by_age ON waveforms (stored_at);
CREATE TABLE checkpoints (stream TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE positions (source TEXT PRIMARY KEY, position INTEGER NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
# The page's filters. Indexes are no part of the format: a store gets those that it lacks.
_INDEXES = """
CREATE INDEX IF NOT EXISTS events_by_kind ON events (kind, onset_ns);
CREATE INDEX IF NOT EXISTS events_by_stream ON events (stream, onset_ns);
CREATE INDEX IF NOT EXISTS events_by_stream_and_kind ON events (stream, kind, onset_ns);
CREATE INDEX IF NOT EXISTS events_by_bus ON events (json_extract(json, '$.bus'));
CREATE INDEX IF NOT EXISTS events_by_location ON events (json_extract(json, '$.location'));
"""


@dataclass(frozen=True)
class Entry:
    """An event on its way to storage. A later entry with the same id and run replaces it; one without
    an event withdraws it."""

    id: str
    run: str
    stream: str
    onset_ns: int
    event: dict[str, Any] | None
    waveform: bytes | None = None
    """A block in its wire format."""


@dataclass
class Batch:
    """What is saved together, or not at all."""

    entries: list[Entry] = field(default_factory=list)
    checkpoints: dict[str, bytes] = field(default_factory=dict)
    positions: Mapping[str, int] = field(default_factory=dict)


class StoreError(OSError):
    """Saving failed and nothing was saved. It may succeed later, as when a full disk is cleared."""


class Store:
    """The one writer of a state folder."""

    def __init__(self, folder: Path, keep_days: float, keep_waveform_days: float) -> None:
        self.folder, self._keep_s, self._keep_waveforms_s = folder, keep_days * 86_400, keep_waveform_days * 86_400
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = sqlite3.connect(folder / "lock", timeout=0)
            self._lock.execute("BEGIN EXCLUSIVE")  # the system releases it however this process ends
        except (OSError, sqlite3.Error) as error:
            why = "another monitor is using it" if "locked" in str(error) else getattr(error, "strerror", None) or error
            raise InputError(f"cannot use {folder} for state: {why}") from error
        with reading(folder):
            self._db = sqlite3.connect(folder / FILE_NAME)
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864;"
            )
            if format_of(self._db) == 0:
                self._db.executescript(_SCHEMA)
            self._db.executescript(_INDEXES)
        self.changed_at = time.time()
        """When its events last changed."""

    def checkpoints(self) -> dict[str, bytes]:
        with reading(self.folder):
            return dict(self._db.execute("SELECT stream, state FROM checkpoints"))

    def positions(self) -> dict[str, int]:
        with reading(self.folder):
            return dict(self._db.execute("SELECT source, position FROM positions"))

    def save(self, batch: Batch) -> None:
        now = time.time()
        try:
            with self._db as db:
                for entry in batch.entries:
                    self._put(entry, now)
                db.executemany("INSERT OR REPLACE INTO checkpoints VALUES (?, ?)", batch.checkpoints.items())
                db.executemany("INSERT OR REPLACE INTO positions VALUES (?, ?)", batch.positions.items())
                db.execute("DELETE FROM events WHERE stored_at < ?", (now - self._keep_s,))
                db.execute("DELETE FROM waveforms WHERE stored_at <= ?", (now - self._keep_waveforms_s,))
                db.execute(
                    "DELETE FROM waveforms WHERE number <= (SELECT max(number) FROM waveforms) - ?", (MAX_WAVEFORMS,)
                )
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot save to {self.folder}: {error}") from error
        if batch.entries:
            self.changed_at = now

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    def _put(self, entry: Entry, now: float) -> None:
        if entry.event is None:
            self._db.execute("DELETE FROM events WHERE id = ? AND run = ?", (entry.id, entry.run))
            return
        self._db.execute(
            "INSERT INTO events (id, run, stream, kind, onset_ns, stored_at, json) VALUES (?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id, run) DO UPDATE "
            "SET kind = excluded.kind, stored_at = excluded.stored_at, json = excluded.json",
            (entry.id, entry.run, entry.stream, entry.event["kind"], entry.onset_ns, now, json.dumps(entry.event)),
        )
        if entry.waveform:
            self._db.execute(
                "INSERT OR REPLACE INTO waveforms (event, stored_at, block) "
                "SELECT number, ?, ? FROM events WHERE id = ? AND run = ?",
                (now, entry.waveform, entry.id, entry.run),
            )


def format_of(db: sqlite3.Connection) -> int:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise CorruptDataError(f"store format {version} is unknown; this release reads up to format {VERSION}")
    return int(version)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, CorruptDataError) as error:
        raise CorruptDataError(f"cannot read {folder / FILE_NAME}: {error}") from error
