import copy
import json
import tracemalloc
import warnings

import numpy as np
import pandapower
import pandapower.networks
import pandapower.shortcircuit
import pandapower.toolbox
import pytest

import phasorwatch
from phasorwatch.producers.simulation.cases import read_network
from phasorwatch.producers.simulation.faults import Constants, SequenceNetworks
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import FAULT_PHASES, Scenario
from phasorwatch.producers.simulation.sensitivity import Sensitivity
from phasorwatch.producers.simulation.simulator import Simulator
from phasorwatch.stream.arrays import wrap_deg
from tests.support.commands import refusal, succeed
from tests.support.signals import EVERYTHING, grid, joined, simulate

BALANCED = np.exp(-2j * np.pi / 3 * np.arange(3))[:, None]


@pytest.mark.parametrize("case", ["case39", "case300"])
def test_the_linearisation_agrees_with_a_full_power_flow(case):
    solved = grid(case)
    change = np.random.default_rng(0).normal(0, 0.002, len(solved.loads))
    angle, magnitude, _ = Sensitivity(solved).respond(change[None])
    net = copy.deepcopy(solved.net)
    net.load["scaling"] = 1 + change
    moved = Grid.solve(net).voltage / solved.voltage
    assert angle[0] == pytest.approx(np.angle(moved), abs=0.02 * np.abs(angle).max())
    assert magnitude[0] == pytest.approx(np.abs(moved) - 1, abs=0.05 * np.abs(magnitude).max())


def test_the_phasors_and_injections_are_those_of_the_power_flow_before_and_after_a_trip():
    block, _ = simulate("case39", 2, "trip,at=1,bus=16,to=17", noise=0, load_spread=0)
    net = copy.deepcopy(grid("case39").net)
    for frame in (0, 59):
        angles = block.quantity("va_ang")[frame]
        assert block.quantity("vb_mag")[frame] == pytest.approx(net.res_bus.vm_pu.to_numpy(), abs=1e-5)
        assert wrap_deg(angles - angles[0]) == pytest.approx(
            (net.res_bus.va_degree - net.res_bus.va_degree[0]).to_numpy(), abs=1e-3
        )
        assert block.quantity("p_mw")[frame] == pytest.approx(-net.res_bus.p_mw.to_numpy(), abs=0.01)
        net.line.loc[(net.line.from_bus == 15) & (net.line.to_bus == 16), "in_service"] = False
        pandapower.runpp(net, numba=False)


@pytest.mark.parametrize(
    ("fault_type", "phases"), [(name, each) for name, all_of in FAULT_PHASES.items() for each in all_of]
)
def test_a_bolted_fault_meets_its_boundary_conditions(fault_type, phases):
    solved = grid("case39")
    node = solved.node[solved.index("16")]
    change = SequenceNetworks(solved, Constants()).voltage_change(node, fault_type, phases, 0)
    at_fault = (solved.voltage * BALANCED + change)[:, node]
    faulted = at_fault[["ABC".index(phase) for phase in phases]]
    assert faulted == pytest.approx(faulted[::-1] if fault_type == "LL" else 0 * faulted, abs=1e-9)
    assert all(abs(at_fault[index]) > 0.8 for index, phase in enumerate("ABC") if phase not in phases)


def test_a_three_phase_fault_agrees_with_pandapowers_short_circuit():
    net = pandapower.create_empty_network()
    buses = pandapower.create_buses(net, 3, 110)
    pandapower.create_ext_grid(net, buses[0], s_sc_max_mva=1000, rx_max=0)
    pandapower.create_lines_from_parameters(net, buses[:2], buses[1:], 20, 0.1, 0.4, 0, 1)
    solved = Grid.solve(net)
    ours = np.abs(solved.voltage + SequenceNetworks(solved, Constants()).voltage_change(2, "3P", "ABC", 0)[0])
    net.ext_grid["s_sc_max_mva"] *= 1.1  # IEC 60909 puts its voltage factor into the source's impedance
    with warnings.catch_warnings(action="ignore"):
        pandapower.shortcircuit.calc_sc(net, bus=2, branch_results=True)
    assert ours[:2] == pytest.approx(net.res_line_sc.vm_from_pu.to_numpy() / 1.1, abs=1e-3)


def test_behind_a_delta_winding_a_ground_fault_dips_two_phases():
    solved = grid("case39")
    change = SequenceNetworks(solved, Constants()).voltage_change(solved.node[solved.index("2")], "SLG", "A", 0)
    generator = (solved.voltage * BALANCED + change)[:, solved.node[solved.index("30")]]
    low, middle, high = np.sort(np.abs(generator))
    assert abs(generator.sum()) < 1e-9
    assert middle - low < 0.1 < high - middle


def test_the_angles_turn_at_the_frequency_that_is_reported():
    block, _ = simulate("case14", 60, nominal_hz=50, offset_hz=0.03, rate_fps=50)
    angles, frequency = block.quantity("va_ang")[:, 0], block.quantity("freq")[:, 0]
    assert np.abs(angles).max() <= 180
    assert wrap_deg(np.diff(angles)).mean() * 50 / 360 == pytest.approx(frequency.mean() - 50, abs=1e-4)
    assert frequency.mean() == pytest.approx(50.03, abs=0.02)


def test_loads_wander_with_the_stated_spread_and_memory():
    block, _ = simulate("case39", 900, rate_fps=10, noise=0)
    loads = block.quantity("p_mw")[:, [2, 3, 6, 7, 14, 15, 19]].astype(float)
    loads = loads / loads.mean(axis=0) - 1
    assert loads.std() == pytest.approx(0.01, rel=0.1)
    assert (loads[50:] * loads[:-50]).mean() / loads.var() == pytest.approx(np.exp(-1), abs=0.07)


def test_a_seed_repeats_and_a_longer_run_only_adds():
    (one, truth), (longer, _), (other, _) = (
        simulate("case14", s, every_s=EVERYTHING, seed=seed) for s, seed in ((40, 1), (50, 1), (40, 2))
    )
    np.testing.assert_array_equal(one.values, longer.values[:1200])
    assert len(truth) > 5
    assert not np.array_equal(one.values, other.values, equal_nan=True)


def test_it_runs_for_ever_in_constant_memory():
    blocks, sizes = Simulator(grid("case14"), Scenario(rate_fps=10, every_s={"fault": 4, "frozen": 3})).blocks(), []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(400):
            next(blocks)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 50_000


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_written_file_reads_back_exactly_with_its_truth(tmp_path, suffix):
    path, every = tmp_path / f"out.{suffix}", ",".join(f"{kind}={s}" for kind, s in EVERYTHING.items())
    succeed(
        "simulate", "case14", "--out", path, "--truth", tmp_path / "truth.json", "--coverage", 0.5, "--every", every
    )
    (expected, truth), back = simulate("case14", 60, coverage=0.5, every_s=EVERYTHING), joined(phasorwatch.read(path))
    assert (back.layout.buses, back.first_frame, len(back.layout.buses)) == (
        expected.layout.buses,
        expected.first_frame,
        7,
    )
    np.testing.assert_array_equal(back.values, expected.values)
    np.testing.assert_array_equal(back.flags, expected.flags)
    written = json.loads((tmp_path / "truth.json").read_text())
    assert [(each["kind"], each["offset_s"]) for each in written] == [(each.kind, each.offset_s) for each in truth]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_network_file_works_like_a_case_whatever_solver_it_asks_for(tmp_path, encoding):
    net = copy.deepcopy(grid("case14").net)
    pandapower.set_user_pf_options(net, algorithm="fdbx")
    (tmp_path / "mine.json").write_text(pandapower.to_json(net), encoding)
    assert Grid.load(str(tmp_path / "mine.json")).voltage == pytest.approx(grid("case14").voltage)


def test_a_case_is_pandapowers_own():
    assert pandapower.toolbox.nets_equal(read_network("IEEE14"), pandapower.networks.case14())


def test_a_case_that_pandapower_draws_at_random_repeats():
    one, other = (Grid.load("create_kerber_landnetz_kabel_1") for _ in range(2))
    np.testing.assert_array_equal(one.voltage, other.voltage)


def test_an_infeed_at_a_bus_out_of_service_changes_no_fault():
    net = copy.deepcopy(grid("case14").net)
    pandapower.create_ext_grid(net, pandapower.create_bus(net, 135, in_service=False), s_sc_max_mva=100)
    with_it, without = (
        SequenceNetworks(each, Constants()).voltage_change(3, "SLG", "A", 0) for each in (Grid.of(net), grid("case14"))
    )
    assert with_it == pytest.approx(without)


@pytest.mark.parametrize(
    ("table", "rows", "column", "value", "cause"),
    [
        ("line", 3, "length_km", 0.0, "zero or missing reactance"),
        ("line", 3, "x_ohm_per_km", np.nan, "zero or missing reactance"),
        ("load", 0, "bus", 99, "a bus that does not exist"),
        ("line", [0, 1], "in_service", False, "every bus that is supplied is a slack bus"),
    ],
)
def test_a_network_that_pandapower_cannot_solve_is_refused_by_its_cause(table, rows, column, value, cause):
    net = copy.deepcopy(grid("case14").net)
    net[table].loc[rows, column] = value
    with pytest.raises(phasorwatch.InputError, match=cause):
        Grid.of(net)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["case40"], "unknown case 'case40'"),
        (["absent.json"], "absent.json: no such file"),
        (["case14", "--rate", 500], "from 10 to 120"),
        (["case14", "--event", "fault,at=1,bus=99"], "no bus '99'"),
        (["case14", "--event", "trip,at=1,bus=1,to=14"], "no line or transformer"),
        (["case14", "--event", "trip,at=1,bus=7,to=8"], "cuts buses off"),
        (["case14", "--event", "fault,at=1,type=LL,phases=A"], "do not fit"),
        (["case14", "--event", "fault,soon"], "cannot read the event"),
        (["case14", "--event", "load_step,at=1,bus=14,size=50"], "no solution"),
        (["case14", "--every", "trip=5"], "random incidents are"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, arguments, cause):
    assert cause in refusal("simulate", *arguments, "--out", tmp_path / "x.csv")


def test_a_random_load_step_that_the_grid_cannot_bear_does_not_happen():
    _, truth = simulate("case300", 12, "load_step,at=1,bus=9006,size=0.01", rate_fps=10, every_s={"load_step": 2})
    assert truth
    assert 1 not in [incident.offset_s for incident in truth]


def test_the_injections_of_buses_that_switches_join_sum_to_the_losses():
    solved = Grid.load("example_simple")
    (block,) = Simulator(solved, Scenario(noise=0, load_spread=0)).blocks(1)
    assert len(set(solved.node)) < len(solved.buses)
    assert block.quantity("p_mw")[0].sum() == pytest.approx(-solved.net.res_bus.p_mw.sum(), abs=1e-3)


def test_a_trip_opens_one_circuit_and_none_that_is_open_already():
    net, expected = pandapower.networks.case9(), pandapower.networks.case9()
    net.line.loc[1, "parallel"], expected.line.loc[1, "parallel"] = 3, 2
    pandapower.runpp(expected, numba=False)
    np.testing.assert_allclose(np.abs(Grid.of(net).without_line("4", "5").voltage), expected.res_bus.vm_pu, atol=1e-8)
    pandapower.create_switch(net, 3, 1, "l", closed=False)
    with pytest.raises(phasorwatch.InputError, match="no line or transformer in service joins"):
        Grid.of(net).without_line("4", "5")
