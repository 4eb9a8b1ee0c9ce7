import csv
import json
import sqlite3
import subprocess
import sys

import pytest

import phasorwatch
from phasorwatch.producers.files.native import write_table
from phasorwatch.stream.block import Block, Layout
from tests.support.commands import as_json, refusal, run, succeed
from tests.support.services import free_port
from tests.support.signals import as_block, steady

ODD_NAMES = ('=cmd|"/c calc"!A1', "<script>'; DROP TABLE events;--", "a\x1b[2J", 'b.va_mag,"x"')


@pytest.fixture
def table(tmp_path):
    values = steady(20)
    values[300:304, :3] *= 0.97
    block = as_block(values)
    write_table(
        [Block(Layout(ODD_NAMES, block.layout.channels, 30.0), block.first_frame, block.values, block.flags)],
        tmp_path / "t.csv",
    )
    return tmp_path / "t.csv"


def sags(*arguments):
    return len(as_json("analyze", *arguments)["events"])


def test_the_python_api_gives_what_analyze_prints(table):
    monitor = phasorwatch.Monitor()
    found = [event for block in phasorwatch.read(table, block_seconds=0.3) for event in monitor.process(block)]
    assert [event.kind for event in found] == ["sag"]
    assert monitor.summary() == as_json("analyze", table)


def test_a_flag_beats_a_variable_which_beats_the_config_file(table, tmp_path, monkeypatch):
    config = tmp_path / "c.toml"
    config.write_text("\ufeff[Analysis]\r\nMin-Deviation = 0.1\r\n[kafka]\r\nuser = 'x'\r\n")
    assert (sags(table), sags(table, "--config", config)) == (1, 0)
    monkeypatch.setenv("PHASORWATCH_MIN_DEVIATION", "0.01")
    assert (sags(table, "--config", config), sags(table, "--config", config, "--min-deviation", 0.2)) == (1, 0)


def test_a_section_named_for_a_command_holds_for_it_alone(table, tmp_path):
    config = tmp_path / "c.toml"
    others = "[simulate]\nrate = 60\n[meters.power-factor]\nseed = 3\n[Monitor.kafka]\nuser = 'x'\n"
    config.write_text(f"min_deviation = 0.1\n{others}[analyze]\nmin_deviation = 0.005\n")
    assert (sags(table, "--config", config), as_json("analyze", table, "--config", config)["rate_fps"]) == (1, 30)
    shown = {name: each["value"] for name, each in as_json("config", "--config", config).items()}
    assert [shown[name] for name in ("min_deviation", "rate", "seed", "kafka_user")] == [0.1, None, 0, "x"]
    config.write_text("[zones]\nmin_k = 3")
    assert "unknown setting 'min_k' for zones" in refusal("analyze", table, "--config", config)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("min_deviaton = 1", "unknown setting 'min_deviaton'; did you mean min_deviation?"),
        ("max_k = 2.5", "max_k must be a whole number from 2 to 50"),
        ("max_k = [3]", "takes one value"),
        ("min_k = 9\nmax_k = 3", "min_k (9) is above max_k (3)"),
        ("max_k = 3\n[a]\nmax_k = 4", "set twice"),
        ("max_k", "c.toml"),
    ],
)
def test_a_bad_setting_is_named(table, tmp_path, config, cause):
    (tmp_path / "c.toml").write_text(config)
    assert cause in refusal("analyze", table, "--config", tmp_path / "c.toml")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["analyze", "absent.csv"], "absent.csv: no such file"),
        (["analyze"], "required"),
        (["analyze", "x", "--window-s", "nan"], "window_s must be a number"),
        (["monitor"], "either --kafka"),
        (["monitor", "--kafka", "http://x"], "HOST:PORT"),
        (["demo", "--listen", "here:there"], "cannot read --listen"),
        (["replay", "x.csv"], "needs --kafka"),
        (["simulate", "case9"], "exactly one of"),
        (["simulate", "case9", "--out", "x.txt"], ".csv or .parquet"),
        (["simulate", "case9", "--out", "absent/x.csv"], "absent/x.csv: No such file"),
        (["events", "--state", "absent"], "holds no phasorwatch.sqlite"),
        (["events", "--state", ".", "--kind", "dip"], "unknown kind"),
    ],
)
def test_bad_usage_gets_one_message(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(*arguments)


def test_names_from_a_file_stay_text(table, tmp_path):
    logged = run(
        "monitor", table, "--state", tmp_path / "s", "--speed", 0, "--listen", free_port(), "--log-format", "json"
    ).err
    (event,) = as_json("events", "--state", tmp_path / "s")
    assert sorted(event["buses"]) == sorted(ODD_NAMES)
    assert event in [json.loads(line).get("event") for line in logged.splitlines()]
    (row,) = csv.DictReader(succeed("events", "--state", tmp_path / "s", "--csv").splitlines())
    assert ("'=cmd" in row["buses"], row["kind"]) == (True, "sag")
    assert "\x1b" not in succeed("analyze", table) + succeed("inspect", table)


def test_a_store_from_a_later_release_or_a_damaged_one_is_refused(table, tmp_path):
    with sqlite3.connect(tmp_path / "phasorwatch.sqlite") as db:
        db.execute("PRAGMA user_version = 9")
    db.close()
    assert "store format 9" in refusal("events", "--state", tmp_path)
    (tmp_path / "phasorwatch.sqlite").write_text("rubbish" * 100)
    assert "cannot read" in refusal("monitor", table, "--state", tmp_path, "--listen", free_port())


@pytest.mark.parametrize(("arguments", "absent"), [("'--help'", "numpy"), ("'analyze', sys.argv[1]", "pandapower")])
def test_commands_load_only_what_they_need(table, arguments, absent):
    code = f"import sys, atexit; atexit.register(lambda: print('{absent}' in sys.modules))\n"
    code += f"from phasorwatch.cli.main import main; main([{arguments}])"
    assert subprocess.run(
        [sys.executable, "-c", code, table], capture_output=True, text=True, check=True
    ).stdout.endswith("False\n")
