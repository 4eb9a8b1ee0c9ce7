"""Identified lines against the networks behind pandapower's power flows, and against random ones."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree

from phasorwatch.producers.files.native import write_table
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.topology import identify, start
from phasorwatch.studies.topology.algebra import spanning_tree
from phasorwatch.studies.topology.identify import identify_topology, topology_of
from phasorwatch.studies.topology.likelihood import Model, Noise, Wiring
from phasorwatch.studies.topology.moments import Moments
from phasorwatch.studies.zones.network import Network
from phasorwatch.studies.zones.zoning import find_zoning
from tests.support import commands
from tests.support.signals import grid, simulate
from tests.support.snapshots import ac, dc, f1, found, lines_of, table

SHORT_STREAM_F1 = 0.8  # a few minutes of the simulator give 0.84 to 0.97, by the seed


def identified(angle, injection, buses=None):
    return found({"edges": topology_of(angle, injection, buses).edges})


def written(folder, angle, injection, case="case39", time=None, without=()):
    path = folder / "snapshots.csv"
    frame = table(grid(case).buses[: angle.shape[1]], angle, injection, time)
    frame.drop(columns=[name for name in frame if name.endswith(without)]).to_csv(path, index=False)
    return path


def errors(lines, truth):
    return np.array([lines[pair] / truth[pair] - 1 for pair in lines.keys() & truth.keys() if lines[pair]])


def laplacian_of(ends, susceptance, buses):
    incidence = np.eye(buses)[ends[:, 0]] - np.eye(buses)[ends[:, 1]]
    return incidence.T * susceptance @ incidence


@pytest.mark.parametrize(("case", "count"), [("case39", 120), ("case300", 1000)])
def test_the_command_recovers_lines_and_zones_from_noisy_snapshots(tmp_path, case, count):
    # On IEEE 300 these angles span several turns.
    report = commands.as_json("topology", written(tmp_path, *dc(case, count, seed=7), case))
    assert f1(found(report), lines_of(case)) >= 0.99
    assert np.median(np.abs(errors(found(report), lines_of(case)))) < 0.005
    assert (report["observations"], set(report["zones"]["labels"])) == (count, set(grid(case).buses))


def test_zones_are_those_of_the_true_network(tmp_path):
    options = ("--tie-lines", "25-26,17-18", "--k", 4)
    buses, truth = grid("case39").buses, lines_of("case39")
    ends = np.array([sorted(map(buses.index, pair)) for pair in truth])
    expected = find_zoning(Network(buses, ends, np.array(list(truth.values()))), ["25-26", "17-18"], 4).to_dict()
    report = commands.as_json("topology", written(tmp_path, *dc("case39", 120)), *options)
    assert report["zones"]["labels"] == expected["labels"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 25), st.sampled_from([-1, 1]))
def test_any_network_is_recovered_whatever_the_offsets_reference_and_sign(seed, buses, sign):
    rng = np.random.default_rng(seed)
    pairs = {(int(rng.integers(bus)), bus) for bus in range(1, buses)}
    pairs |= {tuple(sorted(rng.choice(buses, 2, replace=False).tolist())) for _ in range(buses // 2)}
    ends, susceptance = np.array(sorted(pairs)), np.exp(rng.uniform(1, 4, len(pairs)))
    injection = rng.standard_normal((200, buses))
    injection -= injection.mean(axis=1, keepdims=True)
    angle = injection @ np.linalg.pinv(laplacian_of(ends, susceptance, buses), hermitian=True, rtol=1e-9)
    angle += rng.normal(size=(200, 1)) + rng.normal(size=buses)
    lines = identified(np.degrees(angle), sign * 100 * (injection + rng.normal(0, 0.01, injection.shape)))
    truth = {frozenset(map(str, pair)): value for pair, value in zip(ends, susceptance, strict=True)}
    assert lines == pytest.approx(truth, rel=0.05)


def test_the_score_is_the_slope_of_the_deviance():
    rng, ends = np.random.default_rng(0), np.array([[0, 1], [1, 2], [2, 3], [0, 2]])
    moments, noise = Moments.of(*rng.normal(size=(2, 30, 4))), Noise(*rng.uniform(0.1, 1, (2, 4)))
    susceptance = rng.uniform(1, 3, 4)

    def model(step):
        return Model(Wiring(moments, ends, susceptance + step), noise)

    slopes = [(model(-step).deviance - model(step).deviance) / 4e-6 for step in 1e-6 * np.eye(4)]
    assert model(0).score(ends) == pytest.approx(slopes)


@pytest.mark.parametrize("stiffest", [1, 1e4])
def test_lines_that_leave_an_island_are_no_wiring(stiffest):
    rng, ends = np.random.default_rng(0), np.array([[0, 1], [2, 3], [3, 4], [2, 4]])
    moments = Moments.of(*rng.normal(size=(2, 30, 5)))
    for susceptance in rng.uniform(1, 30, (50, 4)) * [1, stiffest, 1, 1]:
        with pytest.raises(np.linalg.LinAlgError):
            Wiring(moments, ends, susceptance)


def test_the_spanning_tree_is_scipys():
    distance = np.random.default_rng(0).random((30, 30))
    distance += distance.T
    expected = np.transpose(minimum_spanning_tree(distance).nonzero())
    assert set(map(frozenset, spanning_tree(distance))) == set(map(frozenset, expected))


def test_clean_data_start_from_the_regression_and_end_where_the_tree_does(monkeypatch):
    angle, injection = dc("case39", 120, angle_noise_rad=5e-5)
    with monkeypatch.context() as patch:
        patch.delattr(start, "tree")
        regressed = identified(angle, injection)
    monkeypatch.setattr(start, "regression", lambda *_: None)
    assert regressed == pytest.approx(identified(angle, injection), rel=0.002)


def test_noisy_angles_do_not_shrink_the_lines_and_the_standard_errors_are_true():
    truth = lines_of("case39")
    edges = topology_of(*dc("case39", 300, angle_noise_rad=2e-3), grid("case39").buses).edges
    lines = found({"edges": edges})
    assert lines.keys() == truth.keys()
    assert abs(errors(lines, truth).mean()) < 0.01
    z = [
        (edge["susceptance"] - truth[frozenset((edge["from"], edge["to"]))]) / edge["standard_error"] for edge in edges
    ]
    assert 0.6 < np.sqrt(np.mean(np.square(z))) < 1.5


@pytest.mark.parametrize("noise", [0, 0.1])
def test_buses_that_inject_nothing_keep_their_lines_and_are_named(noise):
    of = grid("case39")
    report = topology_of(*dc("case39", 200, seed=1, noise=noise, everywhere=False), of.buses).to_dict()
    assert found(report) == pytest.approx(lines_of("case39"), rel=0.1)
    assert set(report["constant_injection"]) == {"2", "5", "6", "10", "11", "13", "14", "17", "19", "22"}


def test_ac_power_flows():
    lines = identified(*ac("case39", 80), grid("case39").buses)
    assert f1(lines, lines_of("case39")) >= 0.97
    assert np.median(np.abs(errors(lines, lines_of("case39")))) < 0.1


def test_a_bus_without_a_pmu_gives_the_kron_equivalent(tmp_path):
    path = written(tmp_path, *dc("case39", 300, everywhere=False), without=("17.v_ang",))
    report, expected = commands.as_json("topology", path), dict(lines_of("case39"))
    star = {bus: expected.pop(frozenset(("17", bus))) for bus in ("16", "18", "27")}
    expected |= {frozenset((a, b)): star[a] * star[b] / sum(star.values()) for a in star for b in star if a < b}
    assert found(report) == pytest.approx(expected, rel=0.1)
    assert report["left_out"] == ["17"]


def test_holes_empty_columns_dates_and_another_base(tmp_path):
    angle, injection = dc("case39", 200)
    angle[np.random.default_rng(0).random(angle.shape) < 0.03] = np.nan
    injection[:, [3, 20]] = np.nan
    path = written(tmp_path, angle, -injection, time=pd.date_range("2025-03-01", periods=200, freq="h"))
    report = commands.as_json("topology", path, "--base-mva", 1000)
    assert f1(found(report), lines_of("case39")) >= 0.97
    assert np.median(errors(found(report), lines_of("case39"))) == pytest.approx(-0.9, abs=0.002)
    assert (report["load_positive"], report["without_injection"], report["window_s"]) == (True, ["4", "21"], 3600)


def test_islands_are_not_joined():
    (angle, injection), (other_angle, other_injection) = dc("case14", 200), dc("case9", 200, seed=1)
    other_angle += np.random.default_rng(0).normal(0, 30, (200, 1))  # islands keep no common time
    names = [*grid("case14").buses, *(f"x{bus}" for bus in grid("case9").buses)]
    report = topology_of(np.hstack([angle, other_angle]), np.hstack([injection, other_injection]), names).to_dict()
    others = {frozenset(f"x{bus}" for bus in pair) for pair in lines_of("case9")}
    assert found(report).keys() == lines_of("case14").keys() | others
    assert set(report["zones"]["labels"]) == set(grid("case14").buses)


def test_a_pmu_stream_with_faults_and_failing_devices(tmp_path):
    every = {"fault": 20, "dropout": 15, "zeros": 20, "frozen": 25, "spike": 10, "clock_loss": 60}
    block, truth = simulate("case39", 180, every_s=every, seed=2)
    assert {incident.kind for incident in truth} == set(every)
    write_table([block], tmp_path / "pmus.parquet", with_flags=True)
    report = commands.as_json("topology", tmp_path / "pmus.parquet")
    assert f1(found(report), lines_of("case39")) >= SHORT_STREAM_F1
    assert 0.3 < report["window_s"] <= 1
    # Generators at a fixed output, whose angles only copy their neighbours'.
    plants = found({"edges": [edge for edge in report["edges"] if edge["basis"] == "same_angle"]})
    assert len(plants) >= 6
    assert plants == pytest.approx({pair: lines_of("case39")[pair] for pair in plants}, rel=0.15)


@pytest.mark.parametrize(("events", "noise"), [((), 0), (("trip,at=60,bus=1,to=2",), 0.0005)])
def test_a_noise_free_export_and_a_line_that_trips(tmp_path, events, noise):
    write_table([simulate("case39", 120, *events, noise=noise)[0]], tmp_path / "pmus.parquet")
    topology = identify_topology(tmp_path / "pmus.parquet")
    assert f1(found({"edges": topology.edges}), lines_of("case39")) >= SHORT_STREAM_F1
    assert any("jump" in note for note in topology.notes()) == bool(events)


def test_a_dead_end_has_no_susceptance_when_offsets_hide_its_flow():
    angle, injection = dc("case14", 100, noise=0)
    angle = np.column_stack([angle, angle[:, 3]]) + np.random.default_rng(0).uniform(-20, 20, 15)
    lines = identified(angle, np.column_stack([injection, np.full(100, 50)]), [*grid("case14").buses, "plant"])
    assert lines.pop(frozenset(("plant", "4"))) is None
    assert lines == pytest.approx(lines_of("case14"), rel=0.01)


def test_a_long_archive_is_held_a_stretch_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(identify, "_STRETCH_CELLS", 1)
    angle, injection = dc("case14", 15_000)
    peaks = []
    for files in (2, 6):
        for part in range(files):
            time = 15_000 * part + np.arange(15_000)
            table(grid("case14").buses, angle, injection, time).to_parquet(tmp_path / f"{part}.parquet")
        tracemalloc.start()
        topology = identify_topology(tmp_path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert found({"edges": topology.edges}) == pytest.approx(lines_of("case14"), rel=0.01)
    assert topology.observations > 89_900
    assert peaks[1] < 1.5 * peaks[0]


def test_the_summary_keeps_names_as_text(tmp_path):
    names = ["a\x1b[2Jb", *grid("case9").buses[1:]]
    table(names, *dc("case9", 60)).to_parquet(tmp_path / "nine.parquet")
    text = commands.succeed("topology", tmp_path / "nine.parquet")
    assert "Lines: 9 between 9 buses" in text
    assert "per unit on 100 MVA" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("spoil", "without", "cause"),
    [
        (lambda a, p: (a, p), ("v_ang",), "no voltage angles"),
        (lambda a, p: (a, p), ("p_mw",), "no injections"),
        (lambda a, p: (a, p * np.nan), (), "no injections"),
        (lambda a, p: (a[:8], p[:8]), (), "too few observations: 8"),
        (lambda a, p: (a[:, :1], p[:, :1]), (), "too few buses"),
        (lambda a, p: (a, 0 * p + p[0]), (), "no injection varies"),
        (lambda a, p: (0 * a + a[0], p), (), "no angle varies"),
        (lambda a, p: (0 * a + a[0] + a[:, 3:4], p), (), "no angle varies"),
        (lambda a, p: (a, p[::-1]), (), "do not follow the injections"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, spoil, without, cause):
    assert cause in commands.refusal("topology", written(tmp_path, *spoil(*dc("case39", 60)), without=without))


def test_unknown_tie_lines_and_grids_past_the_limit_are_refused(tmp_path):
    path = written(tmp_path, *dc("case39", 60))
    assert "tie-line 1-20" in commands.refusal("topology", path, "--tie-lines", "1-20")
    with pytest.raises(InputError, match="the limit is 2,000"):
        topology_of(*np.ones((2, 20, 2001)))
