import csv
import json
import sys
from importlib.resources import files

import numpy as np
import pytest
from pyarrow import parquet

import phasorwatch
from phasorwatch import Baseline, Monitor, Settings
from phasorwatch.producers.files.native import write_table
from phasorwatch.studies import baseline as learning
from tests.support.commands import as_json, refusal, succeed
from tests.support.services import accepts, free_port, wait_for
from tests.support.signals import as_block, joined, simulate, steady


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Twenty minutes of six sites, with faults. Site 4 spikes, and site 5 is noisy."""
    folder, values, rng = tmp_path_factory.mktemp("archive"), steady(1200, buses=6), np.random.default_rng(1)
    values[rng.choice(np.arange(100, 36_000, 7), 40), 0, 4] *= 0.7
    values[:, :3, 5] += rng.normal(0, 0.003, (36_000, 3))
    for start in range(1000, 36_000, 5000):
        values[start : start + 3, :3] *= 0.6
    write_table([as_block(values)], folder / "whole.parquet")
    parquet.write_table(parquet.read_table(folder / "whole.parquet"), folder / "whole.parquet", row_group_size=3000)
    return folder / "whole.parquet"


def test_likelihoods_are_the_shares_of_the_monitors_own_deviations():
    monitor = Monitor()
    monitor.process(as_block(steady(600)))
    learned, seen = Baseline(("0", "1", "2", "3"), monitor.analysis.detector.counts()), monitor.deviation[2:, 1]
    for deviation in (1e-4, 2e-4, 4e-4):
        assert (
            (seen >= deviation).mean()
            <= learned.likelihood("1", deviation) * 1.0001
            <= (seen >= deviation / 1.14).mean() * 1.0001
        )
    assert learned.likelihood("1", [0, 0.5, np.nan]) == pytest.approx([1, 1 / len(seen), np.nan], nan_ok=True)


def test_it_names_the_defective_sites_and_does_not_learn_the_faults(archive, tmp_path):
    report = as_json("baseline", archive, "--out", tmp_path / "normal")
    learned = phasorwatch.load_baseline(tmp_path / "normal")
    assert set(report["defective"]) == {"4", "5"}
    assert (tmp_path / "normal.png").read_bytes().startswith(b"\x89PNG")
    assert learned.likelihood("0", 0.01) == pytest.approx(1 / learned.frames[0])
    assert learned.likelihood("4", 0.05) == pytest.approx(40 / 36_000, rel=0.1)


def test_it_counts_what_a_monitor_counts(archive):
    monitor = Monitor()
    monitor.process(joined(phasorwatch.read(archive)))
    np.testing.assert_array_equal(phasorwatch.learn_baseline(archive).counts, monitor.analysis.detector.counts())


def test_a_dask_cluster_of_two_worker_processes_gives_the_same_bytes(archive, tmp_path, processes, monkeypatch):
    monkeypatch.setattr(learning, "_PIECE_CELLS", 200_000)
    port, dask = free_port(), (sys.executable, "-m", "dask")
    processes.start(
        *dask,
        "scheduler",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    for _ in range(2):
        processes.start(
            *dask,
            "worker",
            f"tcp://127.0.0.1:{port}",
            "--host",
            "127.0.0.1",
            "--no-nanny",
            "--nthreads",
            1,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
    wait_for(lambda: accepts(port) and sum("Registered to" in log.read_text() for log in tmp_path.glob("*.log")) == 2)
    succeed("baseline", archive, "--out", tmp_path / "here")
    succeed("baseline", archive, "--out", tmp_path / "there", "--scheduler", f"tcp://127.0.0.1:{port}")
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
    assert len(learning._pieces([archive], phasorwatch.ChannelMap())) == 7


def test_baselines_add_up(archive, tmp_path):
    succeed("baseline", archive, "--out", tmp_path / "one")
    once = phasorwatch.load_baseline(tmp_path / "one").counts
    succeed("baseline", tmp_path / "one", archive, "--out", tmp_path / "one")
    np.testing.assert_array_equal(phasorwatch.load_baseline(tmp_path / "one").counts, 2 * once)


def test_with_a_baseline_the_first_event_has_its_likelihood_and_the_threshold_can_be_one(archive):
    learned, values = phasorwatch.learn_baseline(archive), steady(10, buses=7, seed=5)
    values[30:33, :3, :2] *= 0.996
    values[200:203, :3, [0, 6]] *= [0.7, 0.8]
    monitors = [
        Monitor(baseline=learned),
        Monitor(Settings(alarm_likelihood=1e-4), baseline=Baseline(learned.buses[:2], learned.counts[:, :2])),
    ]
    (deep,), sensitive = (monitor.process(as_block(values)) for monitor in monitors)
    assert (deep.offset_s, deep.details["likelihood_is_bound"]) == (pytest.approx(6.667, abs=0.001), True)
    assert deep.likelihood == pytest.approx(1 / 36_000, rel=0.02)
    assert [round(event.offset_s, 1) for event in sensitive] == [1, 6.7]
    assert "lacks 1 of the buses" in monitors[0].summary()["notes"][-1]


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--baseline", Baseline(("x",), np.ones((144, 1), np.int64)).to_bytes(), "is for other buses"),
        ("--baseline", Baseline(("0",), np.ones((144, 1), np.int64)).to_bytes()[:-5], "damaged"),
        ("--baseline", b"PWBL\x09" + bytes(40), "baseline format 9"),
        ("--baseline", b"time,1.v_mag", "not a phasorwatch baseline"),
        ("--model", b'{"format": "phasorwatch fault tree", "version": 2}', "format 2"),
        (
            "--model",
            b'{"format": "phasorwatch fault tree", "version": 1, '
            b'"nodes": [{"if": "deepest dip", "at most": 1, "then": 0, "else": 0}]}',
            "leads nowhere",
        ),
        ("--model", b"\x80\x04pickle", "no phasorwatch fault model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_serve_is_refused_by_name(archive, tmp_path, option, content, cause):
    (tmp_path / "given").write_bytes(content)
    message = refusal("analyze", archive, option, tmp_path / "given")
    assert cause in message
    assert "given" in message


def test_the_built_in_tree_is_what_training_gives(tmp_path):
    assert as_json("train", "--out", tmp_path / "tree.json")["macro_f1"] > 0.93
    trained, shipped = (
        json.loads(path.read_text())["nodes"]
        for path in (tmp_path / "tree.json", files("phasorwatch.stream.faults") / "default_tree.json")
    )
    assert trained == [pytest.approx(node, abs=0.002) for node in shipped]


def test_stored_events_give_their_waveforms_and_can_retrain_the_tree(tmp_path):
    block, _ = simulate("case14", 200, every_s={"fault": 4})
    write_table([block], tmp_path / "day.parquet")
    succeed("monitor", tmp_path / "day.parquet", "--state", tmp_path, "--speed", 0, "--listen", free_port())
    sag = as_json("events", "--state", tmp_path, "--kind", "sag")[3]
    succeed("events", "--state", tmp_path, "--waveform", sag["id"], "--out", tmp_path / "sag.csv")
    exported = joined(phasorwatch.read(tmp_path / "sag.csv"))
    start, buses = (
        exported.first_frame - block.first_frame,
        [block.layout.bus_index[bus] for bus in exported.layout.buses],
    )
    assert (list(exported.layout.buses), start) == (sag["buses"][:12], round(sag["offset_s"] * 30) - 8)
    np.testing.assert_array_equal(exported.values, block.values[start : start + len(exported), :6, buses])
    assert [event["id"] for event in as_json("analyze", tmp_path / "sag.csv")["events"]] == [sag["id"]]
    assert "no such event" in refusal("events", "--state", tmp_path, "--waveform", "x", "--out", tmp_path / "x.csv")

    rows = list(csv.DictReader(succeed("events", "--state", tmp_path, "--csv").splitlines()))
    with (tmp_path / "labelled.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows({**row, "fault_type": "3p" if row["fault_type"] == "3P" else "Unbalanced"} for row in rows)
    assert as_json("train", tmp_path / "labelled.csv", "--out", tmp_path / "own.json")["types"] == ["3P", "unbalanced"]
    own = phasorwatch.load_model(tmp_path / "own.json")
    assert phasorwatch.classify_sags([[0.5, 0.95, 0.95], [0.5, 0.5, 0.5]], own).tolist() == ["unbalanced", "3P"]
    assert "no column ratio_a" in refusal("train", tmp_path / "sag.csv", "--out", tmp_path / "x.json")


def test_waveforms_go_when_their_time_is_up(tmp_path):
    write_table([simulate("case9", 10, "fault,at=5,bus=5")[0]], tmp_path / "a.csv")
    monitor = ("monitor", tmp_path / "a.csv", "--state", tmp_path, "--speed", 0, "--listen", free_port())
    succeed(*monitor, "--keep-waveform-days", 0)
    (sag,) = as_json("events", "--state", tmp_path)
    assert "past their retention" in refusal(
        "events", "--state", tmp_path, "--waveform", sag["id"], "--out", tmp_path / "x.csv"
    )
