"""One connection to a PMU or concentrator, kept up for as long as it is wanted.

It sends only stop, send-configuration and start: some devices never answer a request for their header.
"""

import ipaddress
import itertools
import socket
import threading
import time
from collections.abc import Callable

from phasorwatch.producers.c37118.address import Address
from phasorwatch.producers.c37118.frames import Command, FrameType, wrap
from phasorwatch.producers.c37118.parser import DataRun, Parser
from phasorwatch.producers.recording import log
from phasorwatch.stream.errors import InputError

_POLL_S, _ASK_AGAIN_S, _SILENCE_S = 0.2, 1.0, 5.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 8.0
_UDP_BUFFER_BYTES = 4 << 20  # all devices send at the same instant, and the usual buffer holds a few hundred datagrams
_REQUESTS = (Command.SEND_CONFIG_2, Command.SEND_CONFIG_2, Command.SEND_CONFIG_3, Command.SEND_CONFIG_1)


class Client(threading.Thread):
    def __init__(self, address: Address, deliver: Callable[[DataRun], None], stop: threading.Event) -> None:
        super().__init__(name=address.text, daemon=True)
        self._address, self._deliver, self._stopping = address, deliver, stop
        self.problem = "no answer yet"
        """Empty while data flows."""
        try:
            self._listener = self._open() if address.listens else None
        except OSError as error:
            raise InputError(f"cannot listen on {address.text}: {error.strerror or error}") from error

    def run(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                with self._listener or self._open() as connection:
                    self._converse(connection)
            except OSError as error:
                self._report(f"{error.strerror or error}; trying again")
            self._listener = None
            retry_s = _FIRST_RETRY_S if time.monotonic() - began > 2 * _SILENCE_S else retry_s
            self._stopping.wait(retry_s)
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _open(self) -> socket.socket:
        address = self._address
        if address.scheme == "tcp":
            return socket.create_connection((address.host, address.port), timeout=_SILENCE_S)
        family, kind, _, _, target = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)[0]
        connection = socket.socket(family, kind)
        try:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER_BYTES)
            (connection.bind if address.listens else connection.connect)(target)
            if address.listens and family == socket.AF_INET and (group := ipaddress.ip_address(target[0])).is_multicast:
                connection.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group.packed + bytes(4))
        except OSError:
            connection.close()
            raise
        return connection

    def _converse(self, connection: socket.socket) -> None:
        address, parser = self._address, Parser()
        requests, started = itertools.cycle(_REQUESTS), False
        asked_at, heard_at, silence_s = -_ASK_AGAIN_S, time.monotonic(), _SILENCE_S

        def send(command: Command) -> None:
            idcode = next(code for code in (address.idcode, parser.last_idcode, 1) if code is not None)
            if not address.listens:
                connection.sendall(wrap(FrameType.COMMAND, idcode, int(time.time()), 0, command.to_bytes(2)))

        connection.settimeout(_POLL_S)
        send(Command.STOP)
        while not self._stopping.is_set():
            now = time.monotonic()
            if parser.needs_config and now - asked_at >= _ASK_AGAIN_S:
                send(next(requests))
                asked_at = now
            elif not parser.needs_config:
                requests, asked_at = itertools.cycle(_REQUESTS), -_ASK_AGAIN_S
                if not started:
                    send(Command.START)
                    started = True
            if now - heard_at > silence_s:
                if not address.listens:
                    raise OSError(self._why_silent(parser))
                self._report(self._why_silent(parser))
            try:
                data, peer = connection.recvfrom(1 << 18)
            except TimeoutError:
                continue
            if not data and address.scheme == "tcp":
                raise OSError("the connection was closed")
            for run in parser.feed(data, sender=peer[0] if address.listens else ""):
                self._report("")
                self._deliver(run)
                heard_at, silence_s = time.monotonic(), max(_SILENCE_S, 3 / run.decoder.config.rate_fps)
        send(Command.STOP)

    def _why_silent(self, parser: Parser) -> str:
        if parser.last_idcode is None and parser.splitter.skipped_bytes:
            return "what it sends is not IEEE C37.118"
        if parser.needs_config:
            return parser.config_error or "it sends no configuration; check its stream id (?id=N)"
        return "it sends no data"

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            (log.warning if problem else log.info)("%s: %s", self._address.text, problem or "receiving data")
