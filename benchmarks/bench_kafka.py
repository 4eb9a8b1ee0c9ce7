"""Through a real broker on the same machine: how soon a fault is announced, how fast one worker goes, and
whether memory and the number of series stay flat over a day of data."""

import argparse
import json
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from measure import report, resident_mb
from streams import seconds_of

from phasorwatch.broker import Broker
from phasorwatch.producers.pace import paced
from phasorwatch.producers.publisher import Publisher
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import Incident, Scenario
from phasorwatch.producers.simulation.simulator import Simulator

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.services import get, metric, processes_and_kafka, wait_for


def worker(processes, kafka, name):
    process = processes.daemon(
        "monitor", "--kafka", kafka.hosts, "--topic", name, "--group", name, "--log-level", "error"
    )
    wait_for(lambda: get(process.port, "/readyz")[0] == 200)
    return process, Publisher(Broker(kafka.hosts, name, 12), threading.Event())


def large_grid(seconds, **scenario):
    """2,000 buses at 60 frames/s, made beforehand so that the simulator takes no core from the others."""
    scenario = Scenario(rate_fps=60, coverage=2000 / 2869, **scenario)
    return list(Simulator(Grid.load("case2869pegase"), scenario).blocks(seconds))


def latency(processes, kafka, faults=100):
    incidents = tuple(
        Incident("fault", 12 + 1.73 * number, fault_type="3P", duration_s=0.1) for number in range(faults)
    )
    blocks = large_grid(14 + 1.73 * faults, incidents=incidents)
    (process, publisher), sent_at, heard = worker(processes, kafka, "latency"), {}, []
    publisher.publish(blocks[:10])
    wait_for(lambda: metric(process.port, "frames_total") == 600)
    reader = KafkaConsumer(
        bootstrap_servers=kafka.hosts, isolation_level="read_committed", auto_offset_reset="earliest"
    )
    reader.assign([TopicPartition("latency.events", 0)])

    def publish():
        for block in paced(blocks[10:], 1.0, 0.1):
            if block is not None:
                sent_at[(block.first_frame - blocks[0].first_frame) // 6] = time.monotonic()
                publisher.send(block)

    (publishing := threading.Thread(target=publish)).start()
    while publishing.is_alive():
        events = [json.loads(record.value) for records in reader.poll(100).values() for record in records]
        heard += [(event, time.monotonic()) for event in events if event.get("ongoing") and event["kind"] == "sag"]
    delays_ms = [1e3 * (at - sent_at[round(event["offset_s"] * 60) // 6]) for event, at in heard]
    report(f"2,000 buses, 100 ms blocks, {len(heard)} of {faults} faults announced: median", np.median(delays_ms), "ms")
    report("  99th percentile", np.percentile(delays_ms, 99), "ms", "250")
    process.kill()


def throughput(processes, kafka, seconds=600):
    """The topic is filled first, since the producer and the broker would otherwise share the two cores."""
    blocks = large_grid(120, every_s={"fault": 60})
    publisher = Publisher(Broker(kafka.hosts, "throughput", 12), threading.Event())
    for number in range(seconds):
        publisher.send(
            replace(blocks[number % 120], first_frame=blocks[0].first_frame + 60 * number, final=number == seconds - 1)
        )
    publisher.close()
    process, _ = worker(processes, kafka, "throughput")
    began, frames = time.monotonic(), metric(process.port, "frames_total")
    while not metric(process.port, "finished"):
        time.sleep(1)
    report(
        "one worker, 2,000 buses in one-second blocks: times real time",
        (seconds - frames / 60) / (time.monotonic() - began),
        target="20",
    )
    report("  its memory", resident_mb(process.pid), "MB")
    process.kill()


def largest(processes, kafka, seconds=90):
    """Producer, broker and worker all at once. Each frame is a message of its own."""
    process, publisher = worker(processes, kafka, "largest")
    began = time.monotonic()
    publisher.publish(seconds_of(20_000, 60, seconds))
    wait_for(lambda: time.sleep(0.5) or metric(process.port, "finished"), 600)
    report("20,000 buses at 60 frames/s, end to end: times real time", seconds / (time.monotonic() - began), target="1")
    report("  the worker's analysis alone", seconds / metric(process.port, "processing_seconds_total"))
    report("  its memory", resident_mb(process.pid), "MB")
    process.kill()


def day(processes, kafka):
    (process, publisher), seen = worker(processes, kafka, "day"), []
    every_s = {"fault": 120, "dropout": 60, "spike": 300, "load_step": 3600}
    for second, block in enumerate(Simulator(Grid.load("case39"), Scenario(every_s=every_s)).blocks(86_400), 1):
        publisher.send(block)
        if second % 7200 == 0:
            wait_for(lambda second=second: metric(process.port, "frames_total") == 30 * second, 300)
            series = sum(not line.startswith("#") for line in get(process.port, "/metrics")[1].splitlines())
            seen.append((resident_mb(process.pid), series))
    for hours in (2, 12, 24):
        report(
            f"IEEE 39 after {hours} h of data: {seen[hours // 2 - 1][1]} series; memory", seen[hours // 2 - 1][0], "MB"
        )


def main():
    parts = {part.__name__: part for part in (latency, throughput, largest, day)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        with processes_and_kafka() as (processes, kafka):
            parts[name](processes, kafka)


if __name__ == "__main__":
    main()
