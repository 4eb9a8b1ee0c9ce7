"""One worker of a group: the loop's source and its ledger at once.

Whenever its partitions change or a transaction fails, it goes back to the group's last committed state.
The work since then is done again, with the same results, so nothing has to be saved in a hurry.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, errors

from phasorwatch.broker import Broker
from phasorwatch.consumers.group import records
from phasorwatch.consumers.group.journal import GIVE_UP_S, Journal
from phasorwatch.consumers.group.mirror import Mirror
from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.store import Batch, Store, StoreError
from phasorwatch.consumers.subscriber import Subscriber
from phasorwatch.stream.block import Block

log = logging.getLogger("phasorwatch")

_SESSION_MS, _HEARTBEAT_MS = 10_000, 1000
_JOIN_POLL_MS = 1500  # a join that ends between two polls is thrown away
_PATIENCE_S, _LOOK_S = 3.0, 3.0


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's own thread, so it only leaves word for the loop."""

    def __init__(self) -> None:
        self.changed, self.joined = threading.Event(), False

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.joined = False
        self.changed.set()

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.joined = True
        self.changed.set()


class Member(Subscriber):
    def __init__(self, broker: Broker, group: str, loop: Loop, store: Store, keep_days: float) -> None:
        sessions = {"session_timeout_ms": _SESSION_MS, "heartbeat_interval_ms": _HEARTBEAT_MS}
        super().__init__(broker, loop.counters, group_id=group, **sessions)
        self._loop, self._listener = loop, _Listener()
        self._journal = Journal(broker, group, self._partitions, keep_days)
        self._mirror = Mirror(broker, self._journal.events_topic, store)
        self._partition_of: dict[str, int] = {}
        self._committed: dict[int, int | None] = {}
        """For each partition whose streams are in memory, its position in the journal."""
        self._generation: Any = None
        self._writing: Future[None] | None = None
        self._give_up_at = 0.0
        self._failed, self.ready = True, False
        self._topic_size: int | None = None
        self._looked_at = self._flowing_at = -math.inf
        with broker.reaching():
            self._consumer.partitions_for_topic(broker.topic)  # or the first assignment is empty
        self._consumer.subscribe([broker.topic], listener=self._listener)

    @property
    def may_save(self) -> bool:
        return self.ready and not self._out_of_date

    @property
    def standby(self) -> bool:
        return self.ready and not self._partition_of and time.monotonic() - self._flowing_at < 3 * _LOOK_S

    @property
    def problem(self) -> str:
        return self._mirror.problem

    def blocks(self) -> Iterator[Block | None]:
        while True:
            try:
                if not self._listener.joined:
                    # If a poll ends during a join that new metadata began, the client forgets that it was joining.
                    self._consumer._coordinator.request_rejoin()
                    self._poll(_JOIN_POLL_MS)
                elif self._out_of_date:
                    yield from self._take_over()
                else:
                    yield from self._deliver()
                self._mirror.copy()
                self._look_for_others_data()
            except (errors.KafkaError, OSError) as error:
                self._fail(error)
            yield None

    def save(self, batch: Batch) -> None:
        """A batch that cannot be committed is dropped with the state behind it, and made again later."""
        if self._writing is None:
            offsets = {
                partition: offset for partition, offset in self._next.items() if offset != self._committed[partition]
            }
            self._writing = self._journal.write(list(self._records(batch, offsets)), offsets, self._generation)
            self._give_up_at = time.monotonic() + GIVE_UP_S
            self._committed.update(offsets)
        if wait([self._writing], _PATIENCE_S).done:
            error = self._writing.exception()
        else:
            error = StoreError(f"Kafka at {self._broker.hosts} has not confirmed a transaction")
            if time.monotonic() < self._give_up_at:
                raise error
        self._writing = None
        if error is not None:
            self._fail(error)

    def close(self) -> None:
        self._mirror.copy(wait_ms=300)
        super().close()
        self._mirror.close()
        self._journal.close()

    @property
    def _out_of_date(self) -> bool:
        return self._failed or self._listener.changed.is_set()

    def _deliver(self) -> Iterator[Block | None]:
        for record in self._poll():
            if self._out_of_date:
                return
            if (block := self._decode(record)) is not None:
                self._partition_of[block.run.stream] = record.partition
            yield block

    def _look_for_others_data(self) -> None:
        """A worker without a stream is healthy only while data reaches the topic for the others."""
        if self.ready and not self._partition_of and time.monotonic() - self._looked_at > _LOOK_S:
            self._looked_at = time.monotonic()
            with suppress(errors.KafkaError):
                ends = self._consumer.end_offsets([self._partition(each) for each in range(self._partitions)], 1000)
                if self._topic_size not in (None, size := sum(ends.values())):
                    self._flowing_at = self._looked_at
                self._topic_size = size

    def _take_over(self) -> Iterator[None]:
        self._listener.changed.clear()
        self._generation, self.ready = self._consumer.group_metadata(), False
        mine = sorted(each.partition for each in self._consumer.assignment())
        self._consumer.pause(*self._consumer.assignment())
        if self._failed:
            opening = self._journal.open()
            while not wait([opening], 0.2).done:
                yield None
            opening.result()
            self._release(set(self._committed))  # only now, so that the streams stay in view during an outage
        # What this worker has done since its last save is dropped only if another may have done it too.
        self._release(set(self._committed) - set(mine))
        latest: dict[bytes, bytes] = {}
        if mine:
            yield from self._journal.read({self._journal.partition_for(partition) for partition in mine}, latest)
        offsets: dict[int, int | None] = {}
        for partition in mine:
            position, checkpoints = records.read_state(latest, self._key(partition))
            if partition in self._next and self._committed.get(partition, -1) == position:
                offsets[partition] = self._next[partition]
                continue
            self._release({partition})
            self._loop.resume(checkpoints)
            self._partition_of |= dict.fromkeys(checkpoints, partition)
            offsets[partition] = self._committed[partition] = position
        if self._listener.changed.is_set():
            return
        self._seek(offsets)
        self._consumer.resume(*self._consumer.assignment())
        self._failed, self._cause, self.ready = False, "", True
        log.info("working on partitions %s of %s", ", ".join(map(str, mine)) or "none", self._broker.topic)

    def _release(self, partitions: set[int]) -> None:
        for stream in [stream for stream, partition in self._partition_of.items() if partition in partitions]:
            del self._partition_of[stream]
            self._loop.watches.pop(stream, None)
        for partition in partitions:
            self._committed.pop(partition, None)
            self._next.pop(partition, None)

    def _records(self, batch: Batch, offsets: dict[int, int]) -> Iterator[dict[str, Any]]:
        journal = self._journal
        for entry in batch.entries:
            yield {"topic": journal.events_topic, **records.event_record(entry)}
        saved = [
            (partition, records.position_record(self._key(partition), offset)) for partition, offset in offsets.items()
        ]
        for stream, state in batch.checkpoints.items():
            partition = self._partition_of[stream]
            saved += [(partition, record) for record in records.checkpoint_records(self._key(partition), stream, state)]
        for partition, record in saved:
            yield {"topic": journal.checkpoint_topic, "partition": journal.partition_for(partition), **record}

    def _fail(self, error: BaseException) -> None:
        self._warn_once("going back to the group's last checkpoint: %s", error)
        self._counters["rollbacks"] += not self._failed
        self._failed = True
