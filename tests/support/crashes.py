"""Crash drills against real Kafka. The tests run them short, and benchmarks/bench_crashes.py in full."""

import itertools
import json
import sys
import threading
import time
from collections import Counter

import numpy as np
from kafka import KafkaConsumer, TopicPartition

import phasorwatch
from phasorwatch.broker import Broker
from phasorwatch.producers.pace import paced
from phasorwatch.producers.publisher import Publisher
from tests.support.commands import as_json, succeed
from tests.support.services import ROOT, free_port, get, metric, wait_for

BUSY = "fault=7,dropout=11,spike=13,zeros=40,fuse=200,load_step=90"


def make_archive(path, seconds, seed=0, stream="grid"):
    """Writes it, and returns what an unbroken run gives."""
    succeed("simulate", "case14", "--out", path, "--duration", seconds, "--seed", seed, "--every", BUSY)
    return as_json("analyze", path, "--stream", stream)


def published(kafka, group):
    """The committed records of the group's events topic."""
    reader = KafkaConsumer(
        bootstrap_servers=kafka.hosts, isolation_level="read_committed", auto_offset_reset="earliest"
    )
    reader.assign([partition := TopicPartition(f"{group}.events", 0)])
    end, found = reader.end_offsets([partition])[partition], []
    while reader.position(partition) < end:
        found += [json.loads(record.value) for records in reader.poll(200).values() for record in records]
    reader.close()
    return found


def in_order(events):
    return sorted(events, key=lambda event: (event["stream"], event["offset_s"], event["id"]))


def assert_published_once(kafka, group, expected):
    records = [event for event in published(kafka, group) if not event.get("withdrawn")]
    assert in_order(event for event in records if not event["ongoing"]) == in_order(expected)
    assert max(Counter((event["id"], event["ongoing"]) for event in records).values()) == 1


def streams_at(port):
    status, text = get(port, "/api/streams")
    return json.loads(text) if status == 200 else {}


def has_started(monitor):
    return get(monitor.port, "/readyz")[1] not in ("", "starting\n")


def kill_at_random(processes, kafka, topic, kills, group=False, seed=0):
    """Kills the monitor or the producer at random moments while data flows, then checks the outcome. With no
    broker the monitor reads the file itself. Returns how often each was killed."""
    rng, path, state = np.random.default_rng(seed), processes.folder / "day.parquet", processes.folder / "state"
    expected = make_archive(path, 100 * (kills + 1), seed)
    on_kafka = ("--kafka", kafka.hosts, "--topic", topic) if kafka else ()
    source = (*on_kafka, *(("--group", topic) if group else ())) if kafka else (path, "--speed", 20)

    def monitoring():
        return processes.daemon("monitor", *source, "--state", state, "--log-level", "warning")

    def producing():
        wait_for(lambda: has_started(monitor), 90, "the monitor")
        return processes.start(
            sys.executable,
            "-m",
            __name__,
            path,
            kafka.hosts,
            topic,
            frames,
            env={"PYTHONPATH": f"{ROOT}:{ROOT / 'src'}"},
        )

    frames, killed = 0, Counter()
    monitor = monitoring()
    producer = kafka and producing()
    for victim in rng.permutation(np.arange(kills) % 5):
        wait_for(lambda seen=frames, port=monitor.port: metric(port, "frames_total") > seen, 90, "new data")
        time.sleep(rng.uniform(0, 0.6))
        frames = metric(monitor.port, "frames_total")
        assert frames < expected["frames"], "the data ran out before the kills did"
        if kafka and victim in (1, 3):
            killed["producer"] += 1
            producer.kill()
            producer = producing()
            continue
        killed["monitor"] += 1
        monitor.kill()
        monitor.wait()
        monitor = monitoring()
        if kafka:  # or the data would all be there before the next kill
            producer.kill()
            producer = producing()
    if kafka:
        producer.kill()
        succeed("replay", path, *on_kafka, "--speed", 0)
        wait_for(lambda: metric(monitor.port, "finished"), 120, "the end")
        assert streams_at(monitor.port)["grid"]["clustering"] == expected["clustering"]
        wait_for(lambda: as_json("events", "--state", state) == expected["events"], 20, "the stored events")
    else:
        monitor.kill()
        monitor.wait()
        succeed("monitor", path, "--speed", 0, "--state", state, "--listen", free_port())
    assert as_json("events", "--state", state) == expected["events"]
    if group:
        assert_published_once(kafka, topic, expected["events"])
    return killed


def _resend(path, hosts, topic, frames_done):
    """A restarted `replay`, which sends everything again. It hurries through what it sent before, and adds under
    100 s, so that the data outlasts the kills however slow the machine is."""
    blocks = phasorwatch.read(path, block_seconds=0.7)
    again = list(itertools.islice(blocks, int(float(frames_done)) // 21))
    Publisher(Broker(hosts, topic, 12), threading.Event()).publish(
        itertools.chain(again, paced(itertools.islice(blocks, 135), 40, 0.7))
    )


if __name__ == "__main__":
    _resend(*sys.argv[1:])
