"""Real servers and commands for the tests, on loopback. Each is ended by its own process id."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program, package):
    if not shutil.which(program):
        skip_or_fail(f"needs {program}: install {package}")
    return program


def recordings(part=""):
    folder = Path(os.environ.get("RECORDINGS", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        skip_or_fail("needs the public recordings in ../shared/data, or in $RECORDINGS")
    return folder / part


def free_port():
    """It is left in TIME_WAIT, so that a server can bind it but for a minute the system gives it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def wait_for(condition, timeout_s=60, what="the condition"):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def get(port, path, headers=None):
    """(status, text); status 0 while nothing listens."""
    try:
        with _LOCAL.open(
            urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers or {}), timeout=20
        ) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def metric(port, name):
    """The sum over the series whose line starts so."""
    lines = get(port, "/metrics")[1].splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"phasorwatch_{name}"))


class Processes:
    def __init__(self, folder):
        self.folder, self._started = folder, []

    def start(self, *command, env=None):
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env={**os.environ, **(env or {})},
            )
        process.log = log
        self._started.append(process)
        return process

    def phasorwatch(self, *arguments, env=None):
        return self.start(sys.executable, "-m", "phasorwatch", *arguments, env=env)

    def daemon(self, *arguments, env=None):
        port = free_port()
        process = self.phasorwatch(*arguments, "--listen", f"127.0.0.1:{port}", env=env)
        process.port = port
        return process

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        for process in self._started:
            process.kill()
            process.wait()
            if "PYTEST_CURRENT_TEST" in os.environ or failure[0]:
                print(f"--- {' '.join(process.args)}\n{process.log.read_text()[-800:]}")


class Kafka(Processes):
    def __init__(self, folder, properties=""):
        super().__init__(folder)
        need("java", "Java 17 or newer")
        if subprocess.run([ROOT / "deploy/kafka/local-broker.sh", "--fetch"], check=False).returncode:
            skip_or_fail("needs Apache Kafka: install Maven, which fetches it")
        self.port, self.controller_port = free_port(), free_port()
        self.hosts = f"127.0.0.1:{self.port}"
        self.properties = properties

    def __enter__(self):
        more = self.folder / "more.properties"
        more.write_text(self.properties)
        script = ROOT / "deploy/kafka/local-broker.sh"
        environment = {"KAFKA_CONTROLLER_PORT": str(self.controller_port)}
        self.process = self.start(script, self.port, self.folder / "data", more, env=environment)
        wait_for(lambda: accepts(self.port) or self.process.poll() is not None, 120, "Kafka")
        assert self.process.poll() is None, self.process.log.read_text()
        return self


@contextmanager
def processes_and_kafka():
    """In temporary folders, for callers without pytest's fixtures."""
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        Kafka(Path(one)) as kafka,
        Processes(Path(other)) as processes,
    ):
        yield processes, kafka


class Prometheus:
    def __init__(self, processes, targets=(), more_config="", data=None):
        self.port = free_port()
        config = processes.folder / f"prometheus-{self.port}.yml"
        scraped = json.dumps([f"127.0.0.1:{port}" for port in targets])
        config.write_text(
            "global: {scrape_interval: 500ms, evaluation_interval: 1s}\n"
            f"scrape_configs: [{{job_name: phasorwatch, static_configs: [{{targets: {scraped}}}]}}]\n{more_config}"
        )
        processes.start(
            need("prometheus", "Prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={data or processes.folder / f'tsdb-{self.port}'}",
            "--storage.tsdb.retention.time=100y",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )
        wait_for(lambda: get(self.port, "/-/ready")[0] == 200, what="Prometheus")

    def query(self, expression, **more):
        status, text = get(self.port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression, **more}))
        assert status == 200, f"{expression}: {text}"
        return json.loads(text)["data"]["result"]

    def value(self, expression, **more):
        found = self.query(expression, **more)
        return float(found[0]["value"][1]) if found else None
