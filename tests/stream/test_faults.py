"""Fault type, location and measurement errors."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phasorwatch
from phasorwatch import Block, Layout, Monitor
from phasorwatch.producers.simulation.faults import grid_model
from phasorwatch.producers.simulation.scenario import FAULT_PHASES
from tests.support.commands import as_json
from tests.support.services import recordings
from tests.support.signals import as_block, events, grid, simulate, steady, summary

A = np.exp(2j * np.pi / 3)
ALL_FAULTS = [(name, phases) for name, all_of in FAULT_PHASES.items() for phases in all_of]
BPA = {"SLG": ((0.02, 0.50), (-0.04, 0.26)), "LL": ((0.70, 0.98), (0.01, 0.28)), "3P": ((0.89, 0.97), (0.85, 0.94))}


def with_phasors(change, reach=(1, 0.5, 0.25), seconds=4, start_s=2, frames=4):
    """Adds a change of the three phasors, as at bus 0, to buses that feel shares of it."""
    values = steady(seconds, buses=len(reach))
    ratio = 1 + (np.array(change) / [1, A**2, A])[:, None] * reach
    part = slice(30 * start_s, 30 * start_s + frames)
    values[part, :3] *= np.abs(ratio)
    values[part, 3:] += np.angle(ratio, deg=True)
    return values


def textbook(fault_type, phases, depth=0.6):
    """The change of the phasors at a fault on a solidly grounded grid with equal sequence impedances."""
    before, hit = np.array([1, A**2, A]), np.array([phase in phases for phase in "ABC"])
    return depth * hit * ((before[hit].mean() if fault_type == "LL" else 0) - before)


@given(st.sampled_from(list(BPA)), st.floats(0.01, 1), st.floats(0, 1), st.floats(0, 1), st.permutations([0, 1, 2]))
def test_classify_sags_is_right_across_the_ranges_of_real_dips(name, depth, one, other, order):
    second, third = (np.interp(at, (0, 1), ends) for at, ends in zip((one, other), BPA[name], strict=True))
    assert phasorwatch.classify_sags([(1 - depth * np.array([1, second, third]))[order]]).tolist() == [name]


def test_classify_sags_at_the_corners_of_those_ranges_and_on_bad_input():
    for name, ranges in BPA.items():
        rows = [1 - depth * np.array([1, *shares]) for depth in (0.01, 0.9) for shares in itertools.product(*ranges)]
        assert set(phasorwatch.classify_sags(rows)) == {name}
    assert phasorwatch.classify_sags([[np.nan, 1, 0.5], [1.1, 1, 1]]).tolist() == [None, None]
    with pytest.raises(phasorwatch.InputError, match="shape"):
        phasorwatch.classify_sags([[1, 2]])


@pytest.mark.parametrize("depth", [0.04, 0.6, 1.0])
@pytest.mark.parametrize(("fault_type", "phases"), ALL_FAULTS)
def test_textbook_faults_with_angles(fault_type, phases, depth):
    (sag,) = events(with_phasors(textbook(fault_type, phases, depth - 1e-3)))
    assert (sag["kind"], sag["fault_type"], sag["phases"]) == ("sag", fault_type, phases)
    assert sag["confidence"] > 0.7


@pytest.mark.parametrize(("fault_type", "phases"), ALL_FAULTS)
def test_with_magnitudes_alone_the_trees_vote(fault_type, phases):
    block = as_block(with_phasors(textbook(fault_type, phases))[:, :3], quantities=("va_mag", "vb_mag", "vc_mag"))
    (sag,) = summary(block)["events"]
    assert (sag["fault_type"], sag["phases"], sag["sites"]) == (fault_type.replace("LLG", "LL"), phases, 3)


@pytest.mark.parametrize(("fault_type", "phases"), [("SLG", "B"), ("LL", "AB"), ("LLG", "AC")])
def test_a_grid_that_turns_the_other_way(fault_type, phases):
    values = with_phasors(textbook(fault_type, phases))
    values[:, 3:] *= -1
    (sag,) = events(values)
    assert (sag["fault_type"], sag["phases"]) == (fault_type, phases)


def test_one_phase_with_no_zero_sequence_cannot_be_told_and_one_phasor_has_no_type():
    change = textbook("SLG", "A")
    assert [event["fault_type"] for event in events(with_phasors(change - change.mean()))] == ["unbalanced"]
    single = as_block(with_phasors(textbook("3P", "ABC"))[:, [0, 3]], quantities=("v_mag", "v_ang"))
    assert [(event["kind"], event["fault_type"]) for event in summary(single)["events"]] == [("sag", None)]


def test_voltages_between_lines_do_not_pass_for_phases():
    block = as_block(with_phasors(textbook("LL", "BC")))
    layout = Layout(block.layout.buses, block.layout.channels, 30.0, line_to_line=block.layout.buses)
    assert summary(Block(layout, 0, block.values, block.flags, final=True))["events"][0]["fault_type"] == "unbalanced"


@pytest.mark.parametrize(
    ("name", "fault_type", "phases"),
    [
        ("comgo/test1", "SLG", "C"),
        ("pnnl-sim-labelled/f1_1b274run", "SLG", "B"),
        ("pnnl-sim-labelled/f3_43abc675run", "3P", "ABC"),
    ],
)
def test_recorded_faults(name, fault_type, phases):
    (sag,) = as_json("analyze", recordings(f"comtrade/{name}.cfg"))["events"]
    assert (sag["fault_type"], sag["phases"]) == (fault_type, phases)


def test_of_the_lbnl_sags_only_the_balanced_one_is_three_phase_and_none_is_grounded():
    folders = sorted(recordings("pmu/lbnl").glob("2*"))
    types = {folder.name: as_json("analyze", folder)["events"][0]["fault_type"] for folder in folders}
    assert types.pop("2019-01-21T093453") == "3P"
    assert set(types.values()) <= {"unbalanced", "LL"}
    assert {types[folder.name] for folder in folders if folder.name in types and len(list(folder.iterdir())) > 1} == {
        "unbalanced"
    }


@pytest.mark.parametrize("case", ["case39", "case300"])
def test_simulated_faults_are_typed_and_located_from_a_quarter_of_the_buses(case):
    block, truth = simulate(case, 300, coverage=0.25, every_s={"fault": 5}, seed=77)
    solved, monitor = grid(case), Monitor(grid=grid_model(grid(case), case))
    sags = [event for event in monitor.process(block) if event.kind == "sag"]
    pairs = [(min(truth, key=lambda fault: abs(fault.offset_s - sag.offset_s)), sag) for sag in sags]
    nodes = [[solved.node[solved.index(bus)] for bus in (fault.bus, sag.location)] for fault, sag in pairs]
    assert len(pairs) > 45
    assert np.mean([fault.fault_type == sag.fault_type for fault, sag in pairs]) > 0.9
    assert np.mean([solved.admittance[one, other] != 0 for one, other in nodes]) > 0.9
    assert any(sag.location not in block.layout.buses for sag in sags)
    assert all(sag.details["candidates"][0]["bus"] == sag.location and sag.details["areas"] for sag in sags[3:])


def test_buses_that_the_grid_model_lacks_are_reported_and_still_monitored():
    block, _ = simulate("case39", 10, "fault,at=5,bus=16,type=3P", "fault,at=8,bus=1,type=3P")
    names = ("other", *(f"Bus {bus}" for bus in block.layout.buses[1:]))
    monitor = Monitor(grid=phasorwatch.load_grid("case39"))
    one, other = monitor.process(
        Block(Layout(names, block.layout.channels, 30.0), 0, block.values, block.flags, final=True)
    )
    assert (one.location, other.bus) == ("16", "other")
    assert "case39 lacks 1 of the buses, which are monitored without it: other" in monitor.summary()["notes"][-1]
    with pytest.raises(phasorwatch.InputError, match="case300 is for other buses"):
        Monitor(grid=grid_model(grid("case300"), "case300")).process(
            Block(Layout(("x",), (64,), 30.0), 0, np.ones((1, 1, 1)), np.zeros((1, 1)))
        )


@pytest.mark.parametrize(("kept", "cause"), [(0.4, "blown_fuse"), (0.01, "blown_fuse"), (0, "dead_phase")])
@pytest.mark.parametrize("buses", [2, 4])
def test_a_blown_fuse_is_one_measurement_error_and_hides_no_fault(kept, cause, buses):
    values = with_phasors(textbook("SLG", "B"), (1, 0.5, 0.3, 0.2)[:buses], seconds=200, start_s=100)
    values[300:4500, 2, 1] *= kept
    fuse, sag = events(values)
    assert (fuse["kind"], fuse["cause"], fuse["bus"], fuse["offset_s"], fuse["duration_s"]) == (
        "measurement_error",
        cause,
        "1",
        10,
        140,
    )
    assert (sag["kind"], sag["fault_type"], sag["phases"]) == ("sag", "SLG", "B")


def test_a_fuse_that_is_mended_during_a_fault_spoils_neither_event():
    values = with_phasors(textbook("SLG", "B"), seconds=40, start_s=20)
    values[300:610, 2, 1] *= 0.05
    fuse, sag = events(values)
    assert (fuse["cause"], fuse["buses"], fuse["duration_s"]) == ("blown_fuse", ["1"], pytest.approx(10.3, abs=0.4))
    assert (sag["kind"], sag["duration_s"], sag["max_voltage_ratio"]) == ("sag", 0.133333, pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("blows_s", [19.5, 20.7])
def test_a_fuse_that_blows_within_a_second_of_a_fault_is_its_own_event(blows_s):
    values = with_phasors(textbook("SLG", "B"), seconds=40, start_s=20)
    values[round(30 * blows_s) : 900, 2, 1] *= 0.05
    found = {event["kind"]: (event["bus"], event["offset_s"], event["duration_s"]) for event in events(values)}
    assert found == {"sag": ("0", 20, 0.133333), "measurement_error": ("1", blows_s, pytest.approx(30 - blows_s))}


@pytest.mark.parametrize("opened", [[1], [0, 1, 2]])
def test_an_open_line_is_part_of_its_fault_and_does_not_change_its_type(opened):
    values = with_phasors(textbook("SLG", "B"), seconds=40, start_s=20)
    values[604:690, opened, 0] *= 0.05
    assert [(event["fault_type"], event["phases"], event["duration_s"]) for event in events(values)] == [
        ("SLG", "B", 3)
    ]


def test_a_dip_that_no_neighbour_saw_is_an_error_unless_it_looks_like_a_short_circuit():
    alone = (1, 0, 0, 0)
    assert [event["cause"] for event in events(with_phasors(textbook("3P", "ABC"), alone))] == ["unseen_by_neighbours"]
    assert [event["kind"] for event in events(with_phasors(textbook("LL", "BC"), alone))] == ["sag"]
    assert [event["kind"] for event in events(with_phasors(textbook("SLG", "A"), (1,), seconds=9, frames=150))] == [
        "sag"
    ]


def test_a_lasting_change_of_gain_does_not_deafen_its_bus_for_ever():
    values = with_phasors(textbook("SLG", "B"), seconds=100, start_s=90)
    values[300:, :3, 0] *= 0.8
    assert [(event["kind"], event["bus"]) for event in events(values)] == [("measurement_error", "0"), ("sag", "0")]


def test_the_grid_model_knows_who_should_have_seen_it():
    values = with_phasors(textbook("LL", "BC"), np.arange(15) == 4)
    kinds = [
        [event.kind for event in Monitor(grid=model).process(as_block(values))]
        for model in (None, grid_model(grid("case14"), ""))
    ]
    assert kinds == [["sag"], ["measurement_error"]]


@pytest.mark.parametrize(("buses", "from_s"), [(4, 0), (4, 5), (1, 5)])
def test_swapped_phases(buses, from_s):
    values = steady(20, buses)
    values[30 * from_s : 450, [1, 2, 4, 5], 0] = values[30 * from_s : 450, [2, 1, 5, 4], 0]
    (error,) = events(values)
    assert (error["kind"], error["cause"], error["buses"]) == ("measurement_error", "swapped_phases", ["0"])
    assert (error["offset_s"], error["duration_s"]) == (from_s, 15 - from_s)
