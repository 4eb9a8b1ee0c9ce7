"""The commands as processes, with real Apache Kafka and real Prometheus."""

import json
import signal
import socket
import subprocess

import pytest
from kafka import KafkaProducer

from tests.support.commands import as_json, refusal, succeed
from tests.support.services import Prometheus, free_port, get, metric, need, recordings, wait_for

SCENARIO = ("case39", "--duration", 200, "--seed", 11, "--every", "fault=25,dropout=30,spike=40,clock_loss=90")


def stopped(process):
    process.send_signal(signal.SIGTERM)
    return process.wait(20)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "day.parquet"
    succeed("simulate", *SCENARIO, "--out", path)
    return path, as_json("analyze", path)


def test_simulated_faults_are_read_back_with_promql(kafka, topic, processes, tmp_path, archive):
    monitor = processes.daemon("monitor", "--kafka", kafka.hosts, "--topic", topic, "--state", "state")
    prometheus = Prometheus(processes, [monitor.port])
    succeed("simulate", *SCENARIO, "--kafka", kafka.hosts, "--topic", topic, "--truth", tmp_path / "truth.json")
    faults = [each for each in json.loads((tmp_path / "truth.json").read_text()) if each["kind"] == "fault"]
    wait_for(lambda: prometheus.value('phasorwatch_finished{stream="grid"}') == 1, what="the last frame")

    expected = archive[1]["clustering"]
    assert prometheus.value('phasorwatch_events_total{stream="grid", kind="sag"}') == len(faults) > 3
    assert prometheus.value("phasorwatch_last_sag_duration_seconds") == pytest.approx(
        faults[-1]["duration_s"], abs=0.07
    )
    assert prometheus.value("phasorwatch_frames_total") == 6000
    assert prometheus.value("phasorwatch_clusters") == expected["k"]
    assert prometheus.value("phasorwatch_replay") == prometheus.value("phasorwatch_converged") == 1
    assert prometheus.value("time() - phasorwatch_last_data_timestamp_seconds") < 30
    areas = {each["metric"]["bus"]: int(each["value"][1]) for each in prometheus.query("phasorwatch_bus_area")}
    assert areas == expected["labels"]
    scrape = get(monitor.port, "/metrics")[1]
    subprocess.run([need("promtool", "Prometheus"), "check", "metrics"], input=scrape, text=True, check=True)
    assert all(
        line.startswith("#") or (line.startswith("phasorwatch_") and 'stream="' in line) for line in scrape.splitlines()
    )
    assert stopped(monitor) == 0
    assert as_json("events", "--state", tmp_path / "state") == archive[1]["events"]


def test_any_block_size_through_kafka_gives_what_analyze_gives(kafka, topic, processes, archive):
    path, expected = archive
    monitor = processes.daemon("monitor", "--kafka", kafka.hosts, "--topic", topic)
    for block_s in (0.034, 0.7, 60):
        succeed(
            "replay",
            path,
            "--kafka",
            kafka.hosts,
            "--topic",
            topic,
            "--speed",
            0,
            "--block-s",
            block_s,
            "--stream",
            block_s,
        )
    wait_for(lambda: metric(monitor.port, "finished") == 3, what="three streams")
    wait_for(lambda: len(json.loads(get(monitor.port, "/api/events?limit=1000")[1])) == 3 * len(expected["events"]))
    for name, stream in json.loads(get(monitor.port, "/api/streams")[1]).items():
        assert stream["clustering"] == expected["clustering"]
        wait_for(
            lambda name=name: (
                [
                    {**event, "id": 0, "stream": 0}
                    for event in json.loads(get(monitor.port, f"/api/events?stream={name}")[1])
                ]
                == [{**event, "id": 0, "stream": 0} for event in expected["events"]]
            )
        )


def test_a_corrupt_record_is_counted_and_skipped_and_a_second_replay_is_a_new_run(kafka, topic, processes):
    replay = ("replay", recordings("pmu/lbnl/2017-10-09T002501"), "--kafka", kafka.hosts, "--topic", topic)
    succeed(*replay)
    producer = KafkaProducer(bootstrap_servers=kafka.hosts)
    for rubbish in (b"rubbish", b"PWBK" + bytes(99), None):
        producer.send(topic, rubbish, key=b"grid").get(10)
    producer.close()
    succeed(*replay)
    monitor = processes.daemon("monitor", "--kafka", kafka.hosts, "--topic", topic)
    wait_for(lambda: metric(monitor.port, 'events_total{kind="sag"') == 2, what="two sags")
    assert [metric(monitor.port, name) for name in ("corrupt_records_total", "late_frames_total")] == [3, 0]


def test_silence_is_unhealthy(kafka, topic, processes):
    monitor = processes.daemon("monitor", "--kafka", kafka.hosts, "--topic", topic, "--stale-s", 2)
    producer = processes.phasorwatch("simulate", "case9", "--kafka", kafka.hosts, "--topic", topic)
    wait_for(lambda: metric(monitor.port, "frames_total") and get(monitor.port, "/healthz")[0] == 200, what="data")
    assert get(monitor.port, "/readyz")[0] == 200
    assert stopped(producer) == 0
    wait_for(lambda: "no data from stream grid" in get(monitor.port, "/healthz")[1], what="bad health")
    assert [get(monitor.port, path)[0] for path in ("/healthz", "/readyz", "/livez")] == [503, 503, 200]


def test_on_files_it_stops_cleanly_resumes_and_exits_at_their_end(processes, tmp_path, archive):
    path, expected = archive
    first = processes.daemon("monitor", path, "--state", "state", "--speed", 15)
    wait_for(lambda: metric(first.port, "frames_total") > 1500, what="50 s of data")
    assert "another monitor is using it" in refusal(
        "monitor", path, "--state", tmp_path / "state", "--listen", free_port()
    )
    assert stopped(first) == 0
    assert 0 < len(as_json("events", "--state", tmp_path / "state")) < len(expected["events"])
    for _ in range(2):
        succeed("monitor", path, "--state", tmp_path / "state", "--speed", 0, "--listen", free_port())
        assert as_json("events", "--state", tmp_path / "state") == expected["events"]


def test_the_demo_shows_areas_and_a_sag(processes):
    demo = processes.daemon("demo")
    wait_for(lambda: metric(demo.port, "converged") and metric(demo.port, 'events_total{kind="sag"'), what="the demo")
    wait_for(lambda: "SLG" in get(demo.port, "/api/events")[1] and "Critical" in demo.log.read_text())
    assert get(demo.port, "/", {"Host": "rebound.example"})[0] == 400
    assert get(demo.port, "/api/events?limit=0")[0] == 400
    assert stopped(demo) == 0
    assert "Areas: " in demo.log.read_text()


def test_a_busy_port_and_an_absent_broker_are_named(archive):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "Address already in use" in refusal(
            "monitor", archive[0], "--listen", f"127.0.0.1:{busy.getsockname()[1]}"
        )
    hosts = f"127.0.0.1:{free_port()}"
    assert f"cannot use Kafka at {hosts}" in refusal("monitor", "--kafka", hosts, "--listen", free_port())
