"""Blocks from a Kafka topic. Offsets are never committed on their own: they are saved with the results."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from phasorwatch.broker import Broker
from phasorwatch.consumers.loop import Source
from phasorwatch.stream import codec
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import CorruptDataError

log = logging.getLogger("phasorwatch")

_POLL_MS, _REQUEST_MS = 200, 3000
_FETCH_BYTES = 16 << 20  # with one fetch ahead, this bounds what a slow consumer holds
_LOGGED_CORRUPT_RECORDS = 10


class Subscriber(Source):
    """Reads every partition, from the saved positions or else from the start."""

    def __init__(self, broker: Broker, counters: Counter[str], **settings: Any) -> None:
        self._broker, self._counters = broker, counters
        self._partitions, self._topic_id = broker.ensure_topic(broker.topic, broker.partitions)
        self._next: dict[int, int] = {}
        self._cause = ""
        with broker.reaching():
            self._consumer = KafkaConsumer(
                **broker.client_settings(),
                enable_auto_commit=False,
                auto_offset_reset="none",  # the default would skip lost data in silence
                check_crcs=False,  # a block has its own checksum, and poll() never gets past a bad one of Kafka's
                fetch_max_bytes=_FETCH_BYTES,
                max_partition_fetch_bytes=_FETCH_BYTES // 2,
                fetch_max_wait_ms=_POLL_MS,
                metadata_max_age_ms=30_000,
                **settings,
            )

    def start_at(self, positions: Mapping[str, int]) -> None:
        offsets = {partition: positions.get(self._key(partition)) for partition in range(self._partitions)}
        self._consumer.assign([self._partition(partition) for partition in offsets])
        self._seek(offsets)

    def positions(self) -> Mapping[str, int]:
        return {self._key(partition): offset for partition, offset in self._next.items()}

    def blocks(self) -> Iterator[Block | None]:
        while True:
            try:
                self._notice_new_partitions()
                records = self._poll()
            except errors.KafkaError as error:  # health goes bad by the age of the data
                self._warn_once("cannot read from Kafka: %s", error)
                time.sleep(_POLL_MS / 1000)
                records = []
            if not records:
                yield None
            for record in records:
                yield self._decode(record)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)

    def _key(self, partition: int) -> str:
        return f"{self._broker.topic}/{self._topic_id}/{partition}"

    def _partition(self, partition: int) -> Any:
        return TopicPartition(self._broker.topic, partition)

    def _seek(self, offsets: Mapping[int, int | None]) -> None:
        """None is the start."""
        unknown = [self._partition(partition) for partition, offset in offsets.items() if offset is None]
        earliest = self._consumer.beginning_offsets(unknown, _REQUEST_MS) if unknown else {}
        for partition, offset in offsets.items():
            self._next[partition] = earliest[self._partition(partition)] if offset is None else offset
            self._consumer.seek(self._partition(partition), self._next[partition])

    def _poll(self, wait_ms: int = _POLL_MS) -> list[Any]:
        try:
            batches = self._consumer.poll(wait_ms)
        except errors.NoOffsetForPartitionError:  # newly assigned, and about to be given one
            return []
        except errors.LogTruncationError as error:  # the client would go on from its old offset, past new records
            for partition, safe in error.divergent_offsets.items():
                self._seek({partition.partition: safe and safe.offset})
                log.error("partition %d: Kafka has lost records that were already read", partition.partition)
            return []
        except errors.OffsetOutOfRangeError as error:
            for partition, wanted in error.args[0].items():
                if self._next.get(partition.partition) == wanted:
                    self._seek({partition.partition: None})
                    lost = max(0, self._next[partition.partition] - wanted)
                    self._counters["lost_records"] += lost
                    log.error("partition %d: %d records were deleted before they were read", partition.partition, lost)
            return []
        if batches:
            ends = {each.partition: self._consumer.highwater(each) or 0 for each in self._consumer.assignment()}
            self.lag_records = sum(max(0, ends.get(partition, 0) - offset) for partition, offset in self._next.items())
        return [record for records in batches.values() for record in records]

    def _warn_once(self, message: str, error: BaseException) -> None:
        """However long an outage lasts."""
        if (cause := str(error) or type(error).__name__) != self._cause:
            log.warning(message, cause)
        self._cause = cause

    def _notice_new_partitions(self) -> None:
        known = self._consumer._cluster.partitions_for_topic(self._broker.topic) or ()
        if len(known) > self._partitions:
            self._partitions = len(known)
            self.start_at(self.positions())

    def _decode(self, record: Any) -> Block | None:
        self._next[record.partition] = record.offset + 1
        self.lag_records, self._cause = max(0, (self.lag_records or 0) - 1), ""
        try:
            return codec.decode(record.value or b"")
        except CorruptDataError as error:
            self._counters["corrupt_records"] += 1
            if self._counters["corrupt_records"] <= _LOGGED_CORRUPT_RECORDS:
                log.warning("skipped partition %d offset %d: %s", record.partition, record.offset, error)
            return None
