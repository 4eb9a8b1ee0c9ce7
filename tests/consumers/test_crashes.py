"""Nothing is lost or repeated, whatever dies."""

import gc
import json
import logging
import os
import resource
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion
from kafka.errors import KafkaError
from kafka.net.transport import KafkaSSLTransport
from kafka.producer.transaction_manager import TransactionManager

import phasorwatch
from phasorwatch.broker import Broker, _attempts
from phasorwatch.consumers.group.member import Member
from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.store import Store
from phasorwatch.producers.publisher import Publisher
from tests.support import crashes
from tests.support.commands import as_json, refusal, succeed
from tests.support.crashes import assert_published_once, has_started, in_order, make_archive, published, streams_at
from tests.support.services import Kafka, Processes, free_port, get, metric, need, wait_for

OUTAGE_S = float(os.environ.get("OUTAGE_S", 15))


def test_kills_on_files(processes):
    crashes.kill_at_random(processes, None, "", kills=3)


def test_kills_on_kafka(processes, kafka, topic):
    assert len(crashes.kill_at_random(processes, kafka, topic, kills=4)) == 2


def test_kills_in_a_group(processes, kafka, topic):
    assert len(crashes.kill_at_random(processes, kafka, topic, kills=3, group=True)) == 2


def test_workers_die_join_and_wake_up_late_and_no_stream_loses_or_repeats_anything(processes, kafka, topic, tmp_path):
    names = [f"stream-{number}" for number in range(6)]
    expected = {name: make_archive(tmp_path / f"{name}.parquet", 400, seed, name) for seed, name in enumerate(names)}
    blocks = [list(phasorwatch.read(tmp_path / f"{name}.parquet", stream=name)) for name in names]
    publisher = Publisher(Broker(kafka.hosts, topic, 12), threading.Event())

    def publish(start, stop):
        publisher.publish(each[second] for second in range(start, stop) for each in blocks)

    def worker(name):
        return processes.daemon("monitor", "--kafka", kafka.hosts, "--topic", topic, "--group", topic, "--state", name)

    def all_reach(second, workers):
        def views():
            found = [(name, view) for each in workers for name, view in streams_at(each.port).items()]
            return len(found) == 6 and all(view["frames"] == 30 * second for _, view in found) and dict(found)

        return wait_for(views, 90, f"second {second} of every stream")

    workers = [worker(name) for name in "abc"]
    wait_for(lambda: all(get(each.port, "/readyz")[0] == 200 for each in workers), what="three workers")
    publish(0, 130)
    all_reach(130, workers)
    workers.sort(key=lambda each: len(streams_at(each.port)))
    publish(130, 160)
    workers.pop().kill()
    workers.append(worker("empty-disk"))
    publish(160, 250)
    assert all(view["clustering"]["observations"] > 100 for view in all_reach(250, workers).values())

    sleeper = max(workers[:2], key=lambda each: len(streams_at(each.port)))
    assert streams_at(sleeper.port)
    publish(250, 280)
    sleeper.send_signal(signal.SIGSTOP)
    publish(280, 400)
    views = all_reach(400, [each for each in workers if each is not sleeper])
    assert {name: view["clustering"] for name, view in views.items()} == {
        name: expected[name]["clustering"] for name in names
    }
    everything = [event for name in names for event in expected[name]["events"]]
    wait_for(
        lambda: in_order(as_json("events", "--state", tmp_path / "empty-disk")) == in_order(everything), 20, "history"
    )
    before = published(kafka, topic)
    rejoined = sleeper.log.read_text().count("working on")
    sleeper.send_signal(signal.SIGCONT)
    wait_for(lambda: sleeper.log.read_text().count("working on") > rejoined, what="the sleeper to rejoin")
    all_reach(400, workers)
    assert published(kafka, topic) == before
    assert_published_once(kafka, topic, everything)
    publisher.close()


def test_a_worker_gets_past_each_request_of_a_transaction_that_its_client_loses(kafka, topic, tmp_path, monkeypatch):
    expected = make_archive(tmp_path / "a.parquet", 100)["events"]
    succeed("replay", tmp_path / "a.parquet", "--kafka", kafka.hosts, "--topic", topic, "--speed", 0)
    to_lose = ["InitProducerId", "AddPartitionsToTxn", "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn"]
    dequeue = TransactionManager.next_request_handler

    def losing(*arguments):  # as the client's sender does when it cannot reach the coordinator
        request = dequeue(*arguments)
        if to_lose and type(request).__name__ == f"{to_lose[0]}Handler":
            del to_lose[0]
            return None
        return request

    monkeypatch.setattr(TransactionManager, "next_request_handler", losing)
    for name in ("journal.GIVE_UP_S", "member.GIVE_UP_S", "member._PATIENCE_S"):
        monkeypatch.setattr(f"phasorwatch.consumers.group.{name}", 2.0)
    stop = threading.Event()
    loop, broker = Loop(phasorwatch.Monitor, stop), Broker(kafka.hosts, topic, 12)

    def work():
        with closing(Store(tmp_path, 1, 1)) as store, closing(Member(broker, topic, loop, store, 1)) as member:
            loop.source = loop.ledger = member
            loop.run(member.blocks())

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            wait_for(lambda: working.done() or (not to_lose and as_json("events", "--state", tmp_path) == expected), 90)
        finally:
            stop.set()
    working.result()
    assert loop.counters["rollbacks"] >= 3
    assert_published_once(kafka, topic, expected)


def test_a_worker_without_a_stream_is_healthy_only_while_the_others_have_data(processes, kafka, topic):
    on_kafka = ("--kafka", kafka.hosts, "--topic", topic)
    producer = processes.phasorwatch("simulate", "case9", *on_kafka)
    workers = [processes.daemon("monitor", *on_kafka, "--group", topic, "--stale-s", 2) for _ in range(2)]

    def state():
        return sorted((len(streams_at(each.port)), get(each.port, "/readyz")[0]) for each in workers)

    time.sleep(5)  # past the grace at the start
    wait_for(lambda: state() == [(0, 200), (1, 200)], what="one busy worker and one standing by")
    producer.kill()
    wait_for(lambda: state() == [(0, 503), (1, 503)], what="bad health")


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def resident_mb(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def test_a_broker_outage_is_visible_idle_and_loses_nothing(processes, tmp_path):
    scenario = ("case300", "--duration", 600, "--every", "fault=10")
    (tmp_path / "broker").mkdir()
    with Kafka(tmp_path / "broker") as kafka:
        source = ("monitor", "--kafka", kafka.hosts, "--stale-s", 5)
        kept = [
            processes.daemon(*source, "--state", "alone"),
            processes.daemon(*source, "--group", "g", "--state", "member"),
        ]
        stopped = [processes.daemon(*source, "--topic", "calm"), processes.daemon(*source, "--group", "other")]
        stopped_producer = processes.phasorwatch("simulate", "case9", "--kafka", kafka.hosts, "--topic", "calm")
        wait_for(lambda: all(map(has_started, kept + stopped)), 90, "the monitors")
        producer = processes.phasorwatch("simulate", *scenario, "--kafka", kafka.hosts, "--speed", 20)
        wait_for(lambda: all(metric(each.port, "frames_total") for each in kept + stopped), 90, "data")
        wait_for(lambda: '"sag"' in get(kept[1].port, "/api/events")[1], what="a transaction")
        kafka.process.kill()
        began, memory_mb = time.monotonic(), resident_mb(producer)
        wait_for(lambda: all(get(each.port, "/healthz")[0] == 503 for each in kept), what="bad health")
        for each in (*stopped, stopped_producer):
            each.terminate()
        assert [each.wait(20) for each in (*stopped, stopped_producer)] == [0, 0, 0]
        assert "has not confirmed the last" in stopped_producer.log.read_text()
        wait_for(lambda: "waiting for Kafka" in producer.log.read_text(), what="a full queue")
        used, since = [cpu_s(each) for each in (*kept, producer)], time.monotonic()
        time.sleep(max(4, OUTAGE_S - (since - began)))
        shares = [
            (cpu_s(each) - before) / (time.monotonic() - since)
            for each, before in zip((*kept, producer), used, strict=True)
        ]
        print(f"CPU shares {shares}, the producer grew by {resident_mb(producer) - memory_mb:.0f} MB")
        assert max(shares) < 0.2  # against 1 for a busy loop
        assert resident_mb(producer) - memory_mb < 120
        assert all("grid" in streams_at(each.port) for each in kept)
        kafka.__enter__()
        assert producer.wait(120) == 0
        succeed("simulate", *scenario, "--out", tmp_path / "same.parquet")
        expected = as_json("analyze", tmp_path / "same.parquet")["events"]
        for state in ("alone", "member"):
            wait_for(lambda state=state: as_json("events", "--state", tmp_path / state) == expected, 60, state)
        assert_published_once(kafka, "g", expected)


def test_failed_attempts_to_connect_do_not_pile_up_sockets(monkeypatch):
    monkeypatch.setattr(logging.getLogger("kafka"), "handlers", [_attempts])  # pytest's would keep every error
    monkeypatch.setattr(_attempts, "failures", 0)
    settings = Broker(f"127.0.0.1:{free_port()}", "t", 1).client_settings()
    settings |= {"reconnect_backoff_ms": 1, "reconnect_backoff_max_ms": 1, "bootstrap_timeout_ms": 50}
    descriptors = Path("/proc/self/fd")
    before = len(list(descriptors.iterdir()))

    def has_failed_often():
        with pytest.raises(KafkaError):
            KafkaProducer(**settings)
        return _attempts.failures > 200

    gc.disable()  # as good as so in a process that idles
    try:
        wait_for(has_failed_often)
        assert len(list(descriptors.iterdir())) - before < 120
    finally:
        gc.enable()


def test_records_lost_to_retention_are_a_recorded_gap(processes, kafka, topic, tmp_path):
    succeed("simulate", "case9", "--out", tmp_path / "a.parquet", "--duration", 60, "--quiet")
    blocks, publisher = (
        list(phasorwatch.read(tmp_path / "a.parquet")),
        Publisher(Broker(kafka.hosts, topic, 1), threading.Event()),
    )
    arguments = ("monitor", "--kafka", kafka.hosts, "--topic", topic, "--state", "state")
    publisher.publish(blocks[:20])
    first = processes.daemon(*arguments)
    wait_for(lambda: metric(first.port, "frames_total") == 600)
    first.terminate()
    first.wait()
    publisher.publish(blocks[20:])
    publisher.close()
    admin = KafkaAdminClient(bootstrap_servers=kafka.hosts)
    admin.delete_records({TopicPartition(topic, 0): 45})
    admin.close()
    second = processes.daemon(*arguments)
    (gap,) = wait_for(lambda: metric(second.port, "finished") and json.loads(get(second.port, "/api/events")[1]))
    assert (gap["kind"], gap["offset_s"], gap["duration_s"]) == ("data_gap", 20, 25)
    assert metric(second.port, "lost_records_total") == 25


def test_what_is_written_after_kafka_has_rolled_back_is_not_skipped(processes, tmp_path):
    succeed("simulate", "case9", "--out", tmp_path / "a.parquet", "--duration", 80, "--quiet")
    blocks = list(phasorwatch.read(tmp_path / "a.parquet"))
    (tmp_path / "broker").mkdir()
    with Kafka(tmp_path / "broker") as kafka:

        def publish(some):
            with closing(Publisher(Broker(kafka.hosts, "t", 1), threading.Event())) as publisher:
                publisher.publish(some)

        publish(blocks[:20])
        (segment,) = (tmp_path / "broker").glob("**/t-0/*.log")
        replicated = segment.stat().st_size
        publish(blocks[20:40])
        monitor = processes.daemon("monitor", "--kafka", kafka.hosts, "--topic", "t")
        wait_for(lambda: metric(monitor.port, "frames_total") == 1200)
        monitor.send_signal(signal.SIGSTOP)
        kafka.process.kill()
        kafka.process.wait()
        os.truncate(segment, replicated)  # as when a replica that was behind becomes the leader
        kafka.__enter__()
        publish(blocks[40:])
        monitor.send_signal(signal.SIGCONT)
        wait_for(lambda: metric(monitor.port, "finished"))
        assert metric(monitor.port, "frames_total") == 2400


def test_a_full_disk_stops_the_monitor_visibly_and_loses_nothing(processes, tmp_path):
    expected = make_archive(tmp_path / "day.parquet", 600)
    monitor = processes.daemon("monitor", "day.parquet", "--state", "state", "--speed", 100)
    wait_for(lambda: metric(monitor.port, "frames_total"))
    resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))  # its writes now fail
    wait_for(lambda: "cannot save" in get(monitor.port, "/healthz")[1], what="bad health")
    frames = metric(monitor.port, "frames_total")
    wait_for(lambda: metric(monitor.port, "save_failures_total") > 1)
    assert metric(monitor.port, "frames_total") == frames
    resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert monitor.wait(60) == 0
    assert as_json("events", "--state", tmp_path / "state") == expected["events"]


def test_a_slow_consumer_shows_its_lag_in_bounded_memory(processes, kafka, topic):
    on_kafka = ("--kafka", kafka.hosts, "--topic", topic)
    succeed("simulate", "case9", *on_kafka, "--duration", 70, "--stream", "warm-up")
    monitor = processes.daemon("monitor", *on_kafka)
    wait_for(lambda: metric(monitor.port, "finished"))
    monitor.send_signal(signal.SIGSTOP)
    before_mb, lags, sizes = resident_mb(monitor), [], []
    succeed("simulate", "case300", *on_kafka, "--duration", 400, "--rate", 120)  # 520 MB
    monitor.send_signal(signal.SIGCONT)
    while metric(monitor.port, "finished") < 2:
        lags.append(metric(monitor.port, "lag_records"))
        sizes.append(resident_mb(monitor))
    assert max(lags) > 100
    assert max(sizes) - before_mb < 200


@pytest.fixture
def secure_kafka(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [need("openssl", "OpenSSL"), *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    (tmp_path / "both.pem").write_text(key.read_text() + certificate.read_text())
    kafka = Kafka(tmp_path)
    kafka.properties = (
        f"listeners=PLAINTEXT://{kafka.hosts},SASL_SSL://127.0.0.1:{port},CONTROLLER://127.0.0.1:{kafka.controller_port}\n"
        f"sasl.enabled.mechanisms=SCRAM-SHA-512\nssl.keystore.type=PEM\nssl.keystore.location={tmp_path / 'both.pem'}\n"
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config="
        "org.apache.kafka.common.security.scram.ScramLoginModule required;\n"
    )
    with kafka:
        admin = KafkaAdminClient(bootstrap_servers=kafka.hosts)
        admin.alter_user_scram_credentials(
            [UserScramCredentialUpsertion("watcher", ScramMechanism.SCRAM_SHA_512, "right-secret")]
        )
        admin.close()
        yield ("--kafka", f"127.0.0.1:{port}", "--kafka-ca-file", certificate, "--kafka-user", "watcher")


def test_scram_over_tls_works_and_no_secret_is_ever_shown(secure_kafka, tmp_path, monkeypatch):
    (tmp_path / "password").write_text("right-secret\n")
    (tmp_path / "logs").mkdir()
    with Processes(tmp_path / "logs") as processes:
        monitor = processes.daemon(
            "monitor",
            *secure_kafka,
            "--group",
            "g",
            "--log-level",
            "debug",
            env={"PHASORWATCH_KAFKA_PASSWORD": "right-secret"},
        )
        succeed(
            "simulate",
            "case9",
            "--duration",
            9,
            "--event",
            "fault,at=5,bus=5",
            *secure_kafka,
            "--kafka-password-file",
            tmp_path / "password",
        )
        wait_for(lambda: "sag" in get(monitor.port, "/api/events")[1], what="the sag")
    monkeypatch.setenv("PHASORWATCH_KAFKA_PASSWORD", "wrong-secret")
    with monkeypatch.context() as busy:  # so that the refusal and the hang-up after it are always read in one go
        receive = KafkaSSLTransport._sock_recv
        busy.setattr(KafkaSSLTransport, "_sock_recv", lambda transport: time.sleep(0.2) or receive(transport))
        message = refusal("monitor", *secure_kafka, "--listen", free_port())
    assert "refused user 'watcher': check the password" in message
    assert "certificate" in refusal("monitor", *secure_kafka[:2], "--kafka-tls", "--listen", free_port())
    assert "-secret" not in message + monitor.log.read_text() + succeed("config", *secure_kafka)
