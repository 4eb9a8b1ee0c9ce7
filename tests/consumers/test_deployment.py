"""The files in deploy/, as far as they can be checked without Docker, Kubernetes or Grafana."""

import json
import re
import runpy
import shlex
import subprocess

import pytest
import yaml

from phasorwatch.cli.commands import COMMANDS
from phasorwatch.cli.main import build_parser
from tests.support.commands import as_json, refusal, succeed
from tests.support.services import ROOT, Prometheus, metric, need, wait_for

DEPLOY = ROOT / "deploy"
BOARDS = {path.name: json.loads(path.read_text()) for path in (DEPLOY / "grafana/dashboards").glob("*.json")}


def queries(board, stream):
    found = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    found += [annotation["expr"] for annotation in board["annotations"].get("list", [])]
    return [
        each.replace("$stream", stream).replace("$__rate_interval", "1m").replace("$__range", "30m") for each in found
    ]


def test_promtool_passes_the_config_the_rules_and_their_unit_tests():
    for arguments in (("check", "config", "prometheus.yml"), ("test", "rules", "rules_test.yml")):
        subprocess.run([need("promtool", "Prometheus"), *arguments], cwd=DEPLOY / "prometheus", check=True)
    rules, tests = ((DEPLOY / "prometheus" / name).read_text() for name in ("rules.yml", "rules_test.yml"))
    assert set(re.findall(r"- alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))


def test_the_dashboards_are_what_their_generator_writes():
    generated = runpy.run_path(str(DEPLOY / "grafana/generate.py"))["dashboards"]()
    assert {name: json.loads(text) for name, text in generated.items()} == BOARDS


def test_every_dashboard_query_and_rule_has_data_from_the_demo(processes):
    demo = processes.daemon("demo", "--speed", 20)
    prometheus = Prometheus(processes, [demo.port], f"rule_files: ['{DEPLOY / 'prometheus/rules.yml'}']")
    for kind in ("frequency", "oscillation", "islanding", "regrouping"):
        wait_for(lambda kind=kind: metric(demo.port, f'events_total{{kind="{kind}"'), 90, f"the demo's {kind}")
    rules = (DEPLOY / "prometheus/rules.yml").read_text()
    wanted = [query for board in BOARDS.values() for query in queries(board, "demo")]
    wanted += re.findall(r"- record: (\S+)", rules) + sorted(set(re.findall(r"(?<![:\w])phasorwatch_\w+", rules)))
    assert len(wanted) > 50
    for query in wanted:
        wait_for(lambda query=query: prometheus.query(query), 20, query)
    assert prometheus.query("ALERTS") == []


def test_a_backfill_is_queried_back_at_the_archives_own_times(processes, tmp_path):
    events = ("--event", "fault,at=400,bus=16", "--event", "frequency,at=200", "--event", "oscillation,at=300")
    succeed("simulate", "case39", "--out", tmp_path / "a.parquet", "--duration", 600, *events)
    result = as_json("analyze", tmp_path / "a.parquet", "--openmetrics", tmp_path / "a.txt", "--stream", 'a "b"\\')
    assert result["clustering"] == as_json("analyze", tmp_path / "a.parquet")["clustering"]
    load = [
        need("promtool", "Prometheus"),
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        tmp_path / "a.txt",
        tmp_path / "tsdb",
    ]
    subprocess.run(load, check=True)
    prometheus, start_s = Prometheus(processes, data=tmp_path / "tsdb"), 1_767_225_600
    sags = [prometheus.value('phasorwatch_events_total{kind="sag"}', time=start_s + after_s) for after_s in (390, 420)]
    assert sags == [0, 1]
    assert prometheus.value(
        "phasorwatch_last_event_timestamp_seconds{kind='sag'}", time=start_s + 600
    ) == pytest.approx(start_s + 400, abs=0.05)
    assert prometheus.value("phasorwatch_frames_total", time=start_s + 300) == 9000
    empty = [
        query
        for query in queries(BOARDS["grid.json"], 'a \\"b\\"\\\\')
        if not prometheus.query(query, time=start_s + 600)
    ]
    assert [query for query in empty if not re.search("step|regrouping", query)] == []


def test_the_commands_and_settings_in_the_deployment_files_are_valid():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    settings, deployment, _ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    unit = re.search(r"ExecStart=\S+ (.*)", (DEPLOY / "phasorwatch.service").read_text())[1]
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    commands = [services["producer"]["command"], services["monitor"]["command"], container["args"], shlex.split(unit)]
    assert [build_parser(command).parse_args(command).command for command in commands] == ["simulate", *["monitor"] * 3]
    assert set(settings["data"]) <= {option.variable for option in COMMANDS["monitor"].options}
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", []))
    assert ":?" in services["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD"]
    mounted = [volume.split(":")[0] for service in services.values() for volume in service.get("volumes", [])]
    assert all((DEPLOY / path).is_dir() for path in mounted if path.startswith("./"))


def test_config_prints_the_settings_in_force_as_a_config_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASORWATCH_MAX_K", "6")
    arguments = ("config", "--config", DEPLOY / "monitor.toml", "--stale-s", 40)
    found = as_json(*arguments)
    assert [found[name]["from"] for name in ("max_k", "stale_s", "min_k")] == [
        "PHASORWATCH_MAX_K",
        "--stale-s",
        "default",
    ]
    (tmp_path / "all.toml").write_text(succeed(*arguments))
    again = as_json("config", "--config", tmp_path / "all.toml")
    assert {name: each["value"] for name, each in again.items()} == {
        name: each["value"] for name, each in found.items()
    }
    assert "absent" in refusal("config", "--baseline", "absent")
