"""Copies the group's events topic into this worker's store, so that every worker has the whole history."""

import logging
import time

from kafka import TopicPartition

from phasorwatch.broker import Broker
from phasorwatch.consumers.group.journal import committed_reader
from phasorwatch.consumers.group.records import read_event
from phasorwatch.consumers.store import Batch, Store, StoreError
from phasorwatch.stream.errors import CorruptDataError

log = logging.getLogger("phasorwatch")

_EVERY_S = 0.2


class Mirror:
    def __init__(self, broker: Broker, topic: str, store: Store) -> None:
        self._store, self._unsaved, self._polled_at = store, Batch(), 0.0
        self._source = f"{topic}/{broker.ensure_topic(topic, 1)[1]}/0"
        self.problem = ""
        with broker.reaching():
            self._reader = committed_reader(broker)
        self._reader.assign([partition := TopicPartition(topic, 0)])
        if (offset := store.positions().get(self._source)) is not None:
            self._reader.seek(partition, offset)

    def copy(self, wait_ms: int = 0) -> None:
        """What has come. A full disk holds up only this copy: the record itself is safe in Kafka."""
        if not wait_ms and time.monotonic() - self._polled_at < _EVERY_S:
            return
        self._polled_at = time.monotonic()
        for records in () if self.problem else self._reader.poll(wait_ms, max_records=5000).values():
            self._unsaved.positions = {self._source: records[-1].offset + 1}
            for record in records:
                try:
                    self._unsaved.entries.append(read_event(record))
                except CorruptDataError as error:
                    log.warning("skipped offset %d of the events topic: %s", record.offset, error)
        if self._unsaved.positions:
            try:
                self._store.save(self._unsaved)
                self._unsaved, self.problem = Batch(), ""
            except StoreError as error:
                self.problem = str(error)

    def close(self) -> None:
        self._reader.close(timeout_ms=1000)
