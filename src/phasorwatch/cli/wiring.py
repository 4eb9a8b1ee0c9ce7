"""From parsed options to the parts that several commands use."""

import os
import signal
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING

from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.settings import Settings

if TYPE_CHECKING:
    from phasorwatch.broker import Broker
    from phasorwatch.producers.archive import Archive
    from phasorwatch.producers.c37118.live import LiveSource
    from phasorwatch.producers.naming.channel_map import ChannelMap
    from phasorwatch.stream.monitor import Monitor


class Stop(threading.Event):
    """Set by SIGTERM or Ctrl-C, so that a command ends between two blocks. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        super().__init__()
        self.by_hand = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, frame: object) -> None:
        self.by_hand |= number == signal.SIGINT
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=self.set).start()  # the interrupted code may hold this event's lock

    def ending(self, blocks: Iterable[Block | None]) -> Iterator[Block | None]:
        """The blocks until the stop. Ctrl-C ends the run; after SIGTERM a restart continues it."""
        last = None
        for block in blocks:
            yield block
            last = last if block is None else block
            if self.is_set():
                if self.by_hand and last is not None and not last.final and not last.run.live:
                    yield last.ending()
                return


def settings(arguments: Namespace) -> Settings:
    return Settings(**{each.name: getattr(arguments, each.name) for each in fields(Settings)})


def monitor_maker(arguments: Namespace, keep_events: bool) -> Callable[[], "Monitor"]:
    """On Kafka, one stream that the grid model or baseline does not fit must not stop the others."""
    from phasorwatch.stream.monitor import Monitor
    from phasorwatch.studies.loading import load_baseline, load_grid, load_model

    return partial(
        Monitor,
        settings(arguments),
        baseline=arguments.baseline and load_baseline(arguments.baseline),
        model=arguments.model and load_model(arguments.model),
        grid=arguments.grid and load_grid(arguments.grid),
        strict=bool(getattr(arguments, "sources", True)),
        keep_events=keep_events,
    )


def channel_map(arguments: Namespace) -> "ChannelMap":
    from phasorwatch.producers.naming.channel_map import ChannelMap

    stated = ChannelMap.load(arguments.map) if arguments.map else ChannelMap()
    given = {"rate_fps": arguments.rate, "time_zone": arguments.time_zone, "date_order": arguments.date_order}
    return replace(stated, **{name: value for name, value in given.items() if value is not None})


def source(arguments: Namespace) -> "Archive | LiveSource":
    from phasorwatch.producers.sources import open_source

    return open_source(
        arguments.sources, channel_map(arguments), getattr(arguments, "stream", "grid"), arguments.wait_s
    )


def broker(arguments: Namespace) -> "Broker":
    from phasorwatch.broker import Broker

    if not arguments.kafka:
        raise InputError(f"{arguments.command} needs --kafka HOST:PORT")
    password = os.environ.get("PHASORWATCH_KAFKA_PASSWORD")
    if arguments.kafka_password_file:
        password = arguments.kafka_password_file.read_text("utf-8-sig").rstrip("\r\n")
    return Broker(
        arguments.kafka, arguments.topic, arguments.partitions, arguments.kafka_tls, arguments.kafka_ca_file,
        arguments.kafka_cert_file, arguments.kafka_key_file, arguments.kafka_mechanism, arguments.kafka_user, password,
    )  # fmt: skip


def publish(arguments: Namespace, blocks: Iterable[Block | None]) -> None:
    from phasorwatch.cli.logs import log
    from phasorwatch.producers.publisher import Publisher

    to, stop = broker(arguments), Stop()
    publisher = Publisher(to, stop)
    try:
        publisher.publish(stop.ending(blocks))
    finally:
        publisher.close()
    log.info("published %s frames to %s", f"{publisher.frames:,}", to.topic)
