"""The C37.118 client against small scripted devices, and live alignment against a scripted clock."""

import itertools
import json
import os
import socket
import threading
import time
from collections import deque
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import pytest

import phasorwatch
from phasorwatch.producers.c37118 import client, live
from phasorwatch.producers.c37118.address import Address
from phasorwatch.producers.c37118.parser import Parser
from phasorwatch.producers.sources import open_source
from phasorwatch.stream.alignment.feed import Channel, Feed, Samples
from phasorwatch.stream.alignment.live import LiveAligner
from phasorwatch.stream.alignment.timing import Timing
from phasorwatch.stream.block import Run
from phasorwatch.stream.errors import InputError
from tests.support import c37118
from tests.support.c37118 import Device
from tests.support.commands import as_json, refusal
from tests.support.services import get, metric, wait_for
from tests.support.signals import summary

START_NS = c37118.SECOND * 10**9


@contextmanager
def device_at(serve):
    """Calls serve(connection, number) for each connection, on a thread. Yields the address and the connections."""
    listener, connections = socket.create_server(("127.0.0.1", 0)), []

    def accept():
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connections.append(connection)
                with connection, suppress(OSError):
                    serve(connection, len(connections) - 1)

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}?id=7", connections
    finally:
        listener.shutdown(socket.SHUT_RDWR)
        listener.close()


def await_command(connection, wanted):
    """Like some real devices, it answers nothing else: not a request for its header, nor another stream id."""
    while command := connection.recv(18, socket.MSG_WAITALL):
        if (command[5], command[15]) == (7, wanted):
            return
    raise OSError


def send_frames(connection, devices, numbers):
    for number in numbers:
        connection.sendall(c37118.data([each.data(volts=1000 + number) for each in devices], number))


def frames_until(address, last):
    found = {}
    for block in phasorwatch.read(address):
        for number, row in enumerate(block.quantity("va_mag"), block.first_frame - 30 * c37118.SECOND):
            found[number] = dict(zip(block.layout.buses, row.tolist(), strict=True))
        if last in found:
            break
    return found


def test_it_reconnects_and_follows_a_change_of_configuration():
    one, two = [Device("A")], [Device("A", changes=1), Device("B")]

    def serve(connection, number):
        await_command(connection, 5)
        connection.sendall(c37118.config(one))
        await_command(connection, 2)
        send_frames(connection, one, range(20 * number, 20 * number + 20))
        if number:
            send_frames(connection, two, range(40, 45))
            await_command(connection, 5)
            connection.sendall(c37118.config(two))
            send_frames(connection, two, range(45, 70))
            await_command(connection, None)  # closing with a command unread would reset the connection

    with device_at(serve) as (address, _):
        found = frames_until(address, 59)
    assert [found[number]["A"] for number in range(60)] == list(range(1000, 1060))
    assert found[40] == {"A": 1040, "B": 1040}


def test_a_connection_that_goes_silent_is_replaced(monkeypatch):
    monkeypatch.setattr(client, "_SILENCE_S", 0.3)
    devices, turns = [Device("A")], itertools.chain([range(20)], itertools.repeat(range(20, 40)))

    def serve(connection, _):
        await_command(connection, 5)
        connection.sendall(c37118.config(devices))
        await_command(connection, 2)
        send_frames(connection, devices, next(turns))
        await_command(connection, None)

    with device_at(serve) as (address, _):
        found = frames_until(address, 39)
    assert found[39] == {"A": 1039}


def test_a_connection_that_is_always_closed_is_tried_ever_less_often():
    waits_s = []
    stop = SimpleNamespace(wait=waits_s.append, is_set=lambda: len(waits_s) == 7)
    with device_at(lambda connection, number: None) as (address, connections):
        client.Client(Address.parse(address), print, stop).run()
    assert (waits_s, len(connections)) == ([0.25, 0.5, 1, 2, 4, 8, 8], 7)


class Scripted:
    """Stands in for a live source's clock and connections. arrivals are (time, port, bytes)."""

    def __init__(self, monkeypatch, arrivals):
        self.now, self._waiting, self._ports = 0.0, deque(sorted(arrivals, key=lambda arrival: arrival[0])), {}
        monkeypatch.setattr(live, "time", self)
        monkeypatch.setattr(live, "Client", self._connect)

    def _connect(self, address, deliver, stop):
        self._ports[address.port] = (Parser(), deliver)
        return SimpleNamespace(name=address.text, problem="no answer yet", start=lambda: None, join=lambda _: None)

    def monotonic(self):
        return self.now

    def time_ns(self):
        return START_NS + round(self.now * 1e9)

    def sleep(self, seconds):
        until = self.now + seconds
        while self._waiting and self._waiting[0][0] <= until:
            self.now, port, data = self._waiting.popleft()
            parser, deliver = self._ports[port]
            for run in parser.feed(data):
                deliver(run)
        self.now = until


def streaming(port, device, numbers):
    frames = [(number / 30, port, c37118.data([device.data()], number)) for number in numbers]
    return [(frames[0][0], port, c37118.config([device])), *frames]


def volts_at(blocks, bus):
    volts = np.concatenate([block.quantity("va_mag")[:, block.layout.bus_index[bus]] for block in blocks])
    return volts[np.isfinite(volts)]


def test_a_source_that_never_answers_is_refused_by_name(monkeypatch):
    Scripted(monkeypatch, [])
    assert "tcp://127.0.0.1:1: no answer" in refusal("inspect", "tcp://127.0.0.1:1")


def test_a_duration_counts_from_the_first_data(monkeypatch):
    Scripted(monkeypatch, streaming(1, Device("A"), range(60, 300)))
    found = as_json("inspect", "tcp://127.0.0.1:1", "--duration", 1)
    assert (found["buses"], found["gap_count"], found["frames"]) == (1, 0, pytest.approx(32, abs=2))


@pytest.mark.parametrize("change", [30, 31, 32])
def test_the_last_frames_before_a_change_of_configuration_are_kept(monkeypatch, change):
    old, new = Device("A"), Device("A", 1, changes=1)
    Scripted(monkeypatch, streaming(1, old, range(change)) + streaming(1, new, range(change, 60)))
    assert volts_at(phasorwatch.read("tcp://127.0.0.1:1", duration_s=3), "A") == pytest.approx([132_790] * 60, abs=10)


def test_a_reader_that_is_held_up_loses_nothing(monkeypatch):
    clock = Scripted(monkeypatch, streaming(1, Device("A"), range(900)) + streaming(2, Device("B"), range(900)))
    reading = phasorwatch.read("tcp://127.0.0.1:1", "tcp://127.0.0.1:2", duration_s=31)
    blocks = [next(reading)]
    clock.sleep(25)
    blocks += reading
    assert [len(volts_at(blocks, bus)) for bus in "AB"] == [900, 900]


def test_bad_addresses_are_refused():
    assert "C37.118" in refusal("inspect", "http://127.0.0.1:1")
    with pytest.raises(InputError, match="cannot read the address"):
        Address.parse("tcp://127.0..1")
    assert "cannot be one stream" in refusal("inspect", "tcp://127.0.0.1:1", __file__)


def own_port(scheme):
    """Below those that the system hands out, so no other test's socket takes it before it is used."""
    for port in range(20_000 + os.getpid() % 1000 * 10, 32_000):
        with (
            socket.socket(type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM) as probe,
            suppress(OSError),
        ):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def test_a_device_that_sends_udp_unasked():
    port, device, blocks = own_port("udp"), Device("A"), []
    frames = [c37118.data([device.data(volts=1000 + number)], number) for number in range(30)]
    source = open_source([f"udp://@127.0.0.1:{port}"], phasorwatch.ChannelMap(), "grid")
    with closing(source.ticking_blocks()) as ticks, socket.socket(type=socket.SOCK_DGRAM) as sender:
        assert next(ticks) is None  # it is listening now
        for frame in [*frames[:10], c37118.config([device]), *frames[10:]]:
            sender.sendto(frame, ("127.0.0.1", port))
        while sum(map(len, blocks)) < 30:
            blocks += filter(None, [next(ticks)])
    assert volts_at(blocks, "A").tolist() == list(range(1000, 1030))


def test_two_devices_with_one_id_send_to_the_same_port():
    port, blocks = own_port("udp"), []
    source = open_source([f"udp://@127.0.0.1:{port}"], phasorwatch.ChannelMap(), "grid")
    with (
        closing(source.ticking_blocks(duration_s=1)) as ticks,
        socket.socket(type=socket.SOCK_DGRAM) as one,
        socket.socket(type=socket.SOCK_DGRAM) as other,
    ):
        other.bind(("127.0.0.2", 0))
        assert next(ticks) is None
        senders = [(one, Device("A"), 1000), (other, Device("B"), 2000)]
        for number in range(-1, 30):
            for sender, device, volts in senders:
                frame = c37118.data([device.data(volts + number)], number) if number >= 0 else c37118.config([device])
                sender.sendto(frame, ("127.0.0.1", port))
        time.sleep(0.5)  # so that the stream starts with both
        blocks += filter(None, ticks)
    assert volts_at(blocks, "A").tolist() == list(range(1000, 1030))
    assert volts_at(blocks, "B").tolist() == list(range(2000, 2030))


def test_a_burst_of_datagrams_waits_for_a_busy_reader():
    port, device, runs, stop = own_port("udp"), Device("A"), [], threading.Event()
    listener = client.Client(Address.parse(f"udp://@127.0.0.1:{port}"), runs.append, stop)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for frame in [c37118.config([device]), *(c37118.data([device.data()], number) for number in range(400))]:
            sender.sendto(frame, ("127.0.0.1", port))
    listener.start()
    try:
        wait_for(lambda: sum(len(run.frames) for run in runs) == 400, 10)
    finally:
        stop.set()
        listener.join()


def test_a_timed_reading_ends_its_run_though_the_device_has_fallen_silent():
    def serve(connection, _):
        await_command(connection, 5)
        connection.sendall(c37118.config([Device("A")]))
        await_command(connection, 2)
        send_frames(connection, [Device("A")], range(30))
        await_command(connection, 1)

    with device_at(serve) as (address, _):
        blocks = list(phasorwatch.read(address, duration_s=1))
    assert sum(map(len, blocks)) == 30
    assert [block for block in blocks if block.final] == blocks[-1:]


@pytest.mark.parametrize("scheme", ["tcp", "udp"])
def test_the_monitor_watches_the_simulators_concentrator(processes, scheme):
    address = f"{scheme}://127.0.0.1:{own_port(scheme)}"
    monitor = processes.daemon("monitor", address)
    processes.phasorwatch("simulate", "case14", "--serve", address, "--every", "fault=4", "--speed", 2)
    wait_for(lambda: metric(monitor.port, 'events_total{kind="sag"'), what="a sag")
    stream = json.loads(get(monitor.port, "/api/streams")[1])["grid"]
    assert (stream["buses"], stream["live"]) == (14, True)


def feed(name, rate=30):
    return Feed(name, (Channel(name, "v_mag", 0),), Timing(rate))


def aligned(arrivals, seconds, wait_s=0.5):
    """arrivals are (arrival time, feed, measurement time). Returns each block with when it came, and what was told."""
    told, blocks, waiting = [], [], sorted(arrivals, key=lambda arrival: arrival[0], reverse=True)
    aligner = LiveAligner(len({arrival[1].name for arrival in arrivals}), Run(live=True), wait_s, told.append)
    for now in np.arange(0, seconds + 3, 0.05):
        while waiting and waiting[-1][0] <= now:
            at, source, measured_s = waiting.pop()
            aligner.add(source, Samples(np.array([START_NS + round(measured_s * 1e9)]), np.ones((1, 1))), at)
        blocks += [(now, block) for block in aligner.blocks(now, START_NS + round(now * 1e9))]
    return blocks, told


def sending(source, seconds, delay_s=0.02, clock_s=0.0, start_s=0):
    rate = source.timing.rate_fps
    return [
        (number / rate + delay_s, source, number / rate + clock_s) for number in range(start_s * rate, seconds * rate)
    ]


def coverage(blocks, bus):
    return sum(int(np.isfinite(block.values[:, 0, block.layout.bus_index[bus]]).sum()) for _, block in blocks)


def test_mixed_rates_jitter_duplicates_and_disorder_lose_nothing():
    rng, sources = np.random.default_rng(0), [feed("a", 60), feed("b", 30), feed("c", 10), feed("d", 50)]
    arrivals = [
        (at + rng.uniform(0, 0.01), source, measured + rng.uniform(-0.002, 0.002))
        for each in sources
        for at, source, measured in sending(each, 10)
    ]
    blocks, told = aligned(arrivals + arrivals[::7], 10)
    assert ([coverage(blocks, bus) for bus in "abcd"], told) == (pytest.approx([600] * 4, abs=3), [])
    assert summary(block for _, block in blocks)["events"] == []


def test_frames_that_swap_places_on_the_way_are_not_lost():
    arrivals = [
        (at + 0.12 * (number % 20 == 5), source, measured)
        for number, (at, source, measured) in enumerate(sending(feed("a"), 10))
    ]
    assert coverage(aligned(arrivals, 10)[0], "a") == 300


@pytest.mark.parametrize(("delay_s", "frames"), [(0.3, 300), (2.0, 0)])
def test_the_wait_for_a_slow_pmu_is_bounded(delay_s, frames):
    blocks, told = aligned(sending(feed("a"), 10) + sending(feed("b"), 10) + sending(feed("slow"), 10, delay_s), 10)
    steady = [(now, block) for now, block in blocks if "slow" in block.layout.buses]
    assert (coverage(blocks, "a"), coverage(steady, "slow")) == (300, pytest.approx(frames, abs=16))
    assert max(now - (block.first_frame / 30 - c37118.SECOND) for now, block in blocks if now > 3) < 0.7
    assert told == ["slow: 100 frames came too late to be used, 2.0 s behind the others; --wait-s is 0.5"] * (
        not frames
    )


@pytest.mark.parametrize("clock_s", [1800, -c37118.SECOND])
@pytest.mark.parametrize("others", ["a", "ab"])
@pytest.mark.parametrize("from_s", [0, 4])
def test_a_wrong_clock_is_set_aside_and_named_and_delays_nobody(clock_s, others, from_s):
    wrong = feed("wrong")
    arrivals = sending(wrong, from_s, 0.0) + sending(wrong, 10, 0.0, clock_s, from_s)
    blocks, told = aligned(arrivals + [arrival for name in others for arrival in sending(feed(name), 10)], 10)
    assert (coverage(blocks, "a"), coverage(blocks, "wrong")) == (300, 30 * from_s)
    assert [message.split(":")[0] for message in told] == ["wrong is set aside"]
    assert max(now - (block.first_frame / 30 - c37118.SECOND) for now, block in blocks if now > from_s + 1) < 0.3


def test_a_clock_a_few_seconds_fast_makes_nobody_late():
    blocks, _ = aligned(sending(feed("a"), 10) + sending(feed("fast"), 10, clock_s=5), 10)
    assert coverage(blocks, "a") == 300


def test_when_every_clock_jumps_the_stream_follows_as_a_new_run():
    source = feed("a")
    blocks, told = aligned(sending(source, 5, clock_s=1000) + sending(source, 15, start_s=5), 15)
    assert len({block.run for _, block in blocks}) == 2
    assert coverage(blocks, "a") > 450 - 70
    assert "jumps" in told[1]


def test_an_outage_of_all_sources_is_only_a_gap():
    source = feed("a")
    blocks, told = aligned(sending(source, 5) + sending(source, 65, start_s=60), 65)
    assert (coverage(blocks, "a"), told) == (300, [])
