"""The C37.118 client against small scripted devices, and live alignment against a scripted clock."""

import itertools
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import phasorwatch
from phasorwatch.stream.alignment.feed import Channel, Feed, Samples
from phasorwatch.stream.alignment.live import LiveAligner
from phasorwatch.stream.alignment.timing import Timing
from phasorwatch.stream.block import Run
from tests.support import c37118
from tests.support.c37118 import Device
from tests.support.commands import as_json, refusal
from tests.support.services import free_port, get, metric, wait_for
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
        time.sleep(0.01)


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

    with device_at(serve) as (address, _):
        found = frames_until(address, 59)
    assert [found[number]["A"] for number in range(60)] == list(range(1000, 1060))
    assert found[40] == {"A": 1040, "B": 1040}


def test_a_connection_that_is_always_closed_is_no_busy_loop():
    with device_at(lambda connection, number: None) as (address, connections):
        assert address in refusal("inspect", address)
    assert 3 <= len(connections) <= 7


def test_bad_addresses_are_refused():
    assert "C37.118" in refusal("inspect", "http://127.0.0.1:1")
    assert "cannot be one stream" in refusal("inspect", "tcp://127.0.0.1:1", __file__)


def test_a_device_that_sends_udp_unasked():
    port, stop, devices = free_port(), threading.Event(), [Device("A")]

    def send():
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for number in itertools.takewhile(lambda _: not stop.wait(1 / 30), range(900)):
                sender.sendto(c37118.data([devices[0].data()], number), ("127.0.0.1", port))
                if number % 20 == 10:
                    sender.sendto(c37118.config(devices), ("127.0.0.1", port))

    threading.Thread(target=send, daemon=True).start()
    found = as_json("inspect", f"udp://@127.0.0.1:{port}", "--duration", 1)
    stop.set()
    assert (found["buses"], found["gap_count"]) == (1, 0)
    assert found["frames"] >= 20


@pytest.mark.parametrize("scheme", ["tcp", "udp"])
def test_the_monitor_watches_the_simulators_concentrator(processes, scheme):
    address = f"{scheme}://127.0.0.1:{free_port()}"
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
