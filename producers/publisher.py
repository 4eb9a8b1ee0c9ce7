"""Puts blocks on a Kafka topic, keyed by stream, so that each stream stays on one partition."""

import threading
from collections.abc import Iterable

from kafka import KafkaProducer

from phasorwatch.broker import Broker, abandon
from phasorwatch.producers.recording import log
from phasorwatch.stream import codec
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError

_MOST_BYTES_IN_FLIGHT = 32 << 20  # kafka-python's own queue has no bound
_MESSAGE_OVERHEAD_BYTES = 2048  # what the client keeps for each, so that tiny blocks are bounded too
_FOR_EVER_MS = 2**31 - 1
_WARN_AFTER_S, _LAST_FLUSH_S = 5.0, 3.0


class Publisher:
    """While the broker is away it waits, with bounded memory, and then carries on with nothing lost."""

    def __init__(self, broker: Broker, stop: threading.Event) -> None:
        self._broker, self._stop = broker, stop
        broker.ensure_topic(broker.topic, broker.partitions)
        with broker.reaching():
            self._producer = KafkaProducer(
                **broker.client_settings(), delivery_timeout_ms=_FOR_EVER_MS, batch_size=1 << 18
            )
        self._changed = threading.Condition()
        self._in_flight, self._failure = 0, ""
        self.frames = 0

    def publish(self, blocks: Iterable[Block | None]) -> None:
        for block in blocks:
            if block is not None:
                self.send(block)
        self._wait_for(0)

    def send(self, block: Block) -> None:
        for message in codec.encode(block):
            size = len(message) + _MESSAGE_OVERHEAD_BYTES
            self._wait_for(_MOST_BYTES_IN_FLIGHT - size)
            with self._changed:
                self._in_flight += size
            with self._broker.reaching():
                sent = self._producer.send(self._broker.topic, message, key=block.run.stream.encode())
            sent.add_callback(self._settle, size).add_errback(self._settle, size)
        self.frames += len(block)

    def close(self) -> None:
        with self._changed:
            delivered = self._changed.wait_for(lambda: not self._in_flight, _LAST_FLUSH_S)
        if not delivered:
            log.warning("Kafka at %s has not confirmed the last %d kB", self._broker.hosts, self._in_flight // 1000)
        abandon(self._producer)

    def _settle(self, size: int, outcome: object) -> None:
        with self._changed:
            self._in_flight -= size
            self._failure = self._failure or (str(outcome) if isinstance(outcome, Exception) else "")
            self._changed.notify_all()

    def _wait_for(self, most_bytes: int) -> None:
        waited_s = 0.0
        with self._changed:
            while not self._changed.wait_for(lambda: self._in_flight <= most_bytes, 0.25) and not self._stop.is_set():
                if (waited_s := waited_s + 0.25) == _WARN_AFTER_S:
                    log.warning("waiting for Kafka at %s", self._broker.hosts)
            if self._failure:
                raise InputError(f"Kafka at {self._broker.hosts} refused a block: {self._failure}")
