"""A group's shared memory in Kafka: an events topic and a compacted checkpoint topic, written in transactions.

Each transaction also commits the group's offsets under the generation in which this worker was given its
partitions. The broker refuses that from a worker that has since been replaced, and with it all the rest.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

from phasorwatch.broker import Broker, abandon

_TRANSACTION_TIMEOUT_MS = 10_000  # the longest that a dead worker's open transaction holds up its successor
GIVE_UP_S = 20.0
"""By then the broker has settled a transaction, and no word of it may ever come: kafka-python loses a request
whose coordinator it cannot reach."""
_REQUEST_MS = 2000
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),
    "segment.ms": str(600_000),
    "min.cleanable.dirty.ratio": "0.1",
}


class Journal:
    def __init__(self, broker: Broker, group: str, partitions: int, keep_days: float) -> None:
        self._broker, self._transactional_id = broker, f"{group}-{uuid.uuid4().hex}"
        self.events_topic, self.checkpoint_topic = f"{group}.events", f"{group}.checkpoints"
        broker.ensure_topic(self.events_topic, 1, {"retention.ms": str(round(keep_days * 86_400_000))})
        self._partitions, _ = broker.ensure_topic(self.checkpoint_topic, partitions, _COMPACTED)
        self._producer: Any = None
        with broker.reaching():
            self._reader = committed_reader(broker)

    def partition_for(self, source_partition: int) -> int:
        return source_partition % self._partitions

    def open(self) -> Future[None]:
        """A new producer. Starting it settles whatever transaction the last one left open."""

        def start() -> None:
            self._close_producer()
            self._producer = KafkaProducer(
                **self._broker.client_settings(),
                transactional_id=self._transactional_id,
                transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
                max_block_ms=round(1000 * GIVE_UP_S),
                retry_backoff_ms=10,  # a transaction that follows another closely is asked to try again
            )
            self._producer.init_transactions()
            for topic in (self.events_topic, self.checkpoint_topic):  # or the first announcement would wait for this
                self._producer.partitions_for(topic)

        return _in_background(start)

    def write(self, records: list[dict[str, Any]], offsets: Mapping[int, int], generation: Any) -> Future[None]:
        producer = self._producer

        def transact() -> None:
            producer.begin_transaction()
            sent = [producer.send(**record) for record in records]
            # Before the offsets: a successor then finds these records, and waits for their fate.
            producer.flush()
            for each in sent:
                each.get()
            committed = {
                TopicPartition(self._broker.topic, partition): OffsetAndMetadata(offset, "", -1)
                for partition, offset in offsets.items()
            }
            producer.send_offsets_to_transaction(committed, generation)
            producer.commit_transaction()

        return _in_background(transact)

    def read(self, partitions: set[int], latest: dict[bytes, bytes]) -> Iterator[None]:
        """Fills in the latest committed value of each key, yielding while it works or waits."""
        wanted = [TopicPartition(self.checkpoint_topic, partition) for partition in partitions]
        self._reader.assign(wanted)
        self._reader.seek_to_beginning()
        # The true end, past any open transaction. A reader of committed records is told of an earlier one.
        with_open = KafkaConsumer(**self._broker.client_settings())
        try:
            ends = with_open.end_offsets(wanted, _REQUEST_MS)
        finally:
            with_open.close()
        while any((self._reader.position(each, _REQUEST_MS) or 0) < end for each, end in ends.items()):
            for records in self._reader.poll(100).values():
                latest.update((record.key, record.value) for record in records if record.key and record.value)
            yield None
        self._reader.unsubscribe()

    def close(self) -> None:
        self._reader.close(timeout_ms=_REQUEST_MS)
        self._close_producer()

    def _close_producer(self) -> None:
        if self._producer is not None:
            abandon(self._producer)


def committed_reader(broker: Broker) -> Any:
    return KafkaConsumer(
        **broker.client_settings(),
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_bytes=16 << 20,
        max_partition_fetch_bytes=8 << 20,
        fetch_max_wait_ms=200,
    )


def _in_background(work: Callable[[], None]) -> Future[None]:
    """kafka-python's transaction calls wait for ever, and a worker must still answer to SIGTERM."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="transaction", daemon=True).start()
    return outcome
