import numpy as np
import pytest

from phasorwatch import Block, Layout, Monitor
from phasorwatch.stream.block import Flag
from tests.support.signals import as_block, events, simulate, steady, summary

VOLTAGE = ("sag", "swell", "step")
SPREAD = np.array([1, 0.5, 0.25, 0.1])  # how much of a disturbance each of four buses feels


def dipped(values, start_s, stop_s, depth, phases=slice(0, 3), rate=30):
    values[round(start_s * rate) : round(stop_s * rate), phases] *= 1 - depth * SPREAD
    return values


def test_deviation_is_the_chapters_formula_against_a_held_steady_state():
    values = steady(6, noise=0)
    values[90:105, :3, 0] *= [0.6, 0.9, 1.05]
    values[90:105, :3, 1] *= 0.9
    monitor = Monitor()
    monitor.process(as_block(values))
    assert monitor.deviation[90:105, 0] == pytest.approx(np.sqrt(0.4**2 + 0.1**2 + 0.05**2) / 3, rel=1e-4)
    assert monitor.deviation[90:105, 1] == pytest.approx(np.sqrt(3 * 0.1**2) / 3, rel=1e-4)
    assert monitor.deviation[105:].max() < 1e-6


@pytest.mark.parametrize("rate", [10, 25, 30, 60, 120])
def test_one_disturbance_is_one_sag(rate):
    (sag,) = events(dipped(steady(10, rate=rate), 4, 4.2, 0.5, rate=rate), rate=rate)
    assert (sag["kind"], sag["bus"], sag["buses"]) == ("sag", "0", ["0", "1", "2", "3"])
    assert (sag["offset_s"], sag["duration_s"], sag["start"]) == (4, 0.2, "2026-01-01T00:00:04.000Z")
    assert sag["min_voltage_ratio"] == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize("seconds", [0.5, 3, 20, 55])
def test_a_long_sag_is_not_learned(seconds):
    (sag,) = events(dipped(steady(70), 5, 5 + seconds, 0.3))
    assert (sag["kind"], sag["duration_s"]) == ("sag", seconds)


def test_a_swell():
    (swell,) = events(dipped(steady(10), 4, 4.3, -0.15))
    assert (swell["kind"], swell["bus"]) == ("swell", "0")
    assert swell["max_voltage_ratio"] == pytest.approx(1.15, abs=0.002)


@pytest.mark.parametrize("size", [0.0125, -0.03, 0.15])
def test_a_lasting_level_is_one_step_and_later_faults_are_measured_from_it(size):
    found = events(dipped(dipped(steady(100), 10, 100, size), 90, 90.1, 0.4))
    assert [(event["kind"], event["offset_s"]) for event in found] == [("step", 10), ("sag", 90)]
    assert found[1]["min_voltage_ratio"] == pytest.approx(0.6, abs=0.002)


def test_a_fault_while_a_step_is_undecided_is_its_own_event():
    found = events(dipped(dipped(steady(30), 10, 30, 0.03), 12, 12.1, 0.4))
    assert [(event["kind"], event["offset_s"]) for event in found] == [("step", 10), ("sag", 12)]


def test_a_fault_that_leaves_a_new_level_and_a_power_swing_is_one_sag():
    values = dipped(dipped(steady(40), 10, 10.1, 0.5), 10.1, 40, 0.02)
    after = np.arange(len(values) - 303) / 30
    values[303:, :3] *= 1 + (0.04 * np.exp(-after / 4) * np.sin(2 * np.pi * 0.4 * after))[:, None, None] * SPREAD
    (sag,) = events(values)
    assert (sag["kind"], sag["duration_s"]) == ("sag", 0.1)


def test_a_slow_recovery_is_one_sag():
    values = steady(40)
    values[300:, :3] *= 1 - (0.3 * np.exp(-np.arange(900) / 90))[:, None, None] * SPREAD
    (sag,) = events(values)
    assert sag["kind"] == "sag"
    assert sag["duration_s"] == pytest.approx(3.3, abs=0.8)  # when it passes 90% again


def test_faults_two_seconds_apart_are_two_sags_and_a_reclosure_is_one():
    values = steady(20)
    for start_s, depth in ((5, 0.5), (5.5, 0.5), (7.6, 0.03)):
        dipped(values, start_s, start_s + 0.1, depth)
    assert [event["offset_s"] for event in events(values)] == [5, 7.6]


def test_a_storm_does_not_deafen_the_monitor():
    values = steady(610)
    for start_s in range(5, 605, 2):
        dipped(values, start_s, start_s + 0.1, 0.03)
    assert len(events(values, "sag")) == 300


def test_thresholds_follow_each_sites_noise():
    values = steady(120)
    values[:, :3, 3] += 0.01 * np.random.default_rng(1).standard_normal((len(values), 1))
    values[3000:3003, 0, 0] *= 0.98
    (sag,) = events(values)
    assert (sag["offset_s"], sag["buses"]) == (100, ["0"])


def test_a_site_that_turns_noisy_does_not_alarm_for_ever():
    values = steady(300)
    values[300:, :3, 3] += 0.01 * np.random.default_rng(1).standard_normal((len(values) - 300, 1))
    assert max(event["offset_s"] for event in events(values)) < 120


def test_an_event_opens_at_once_and_keeps_its_id():
    block, monitor = as_block(dipped(steady(20), 4, 20, 0.03)), Monitor()
    assert monitor.process(block.slice(0, 121)) == []
    (announced,) = monitor.open_events
    (completed,) = monitor.process(block.slice(121, len(block)))
    assert (announced.ongoing, announced.kind, completed.ongoing, completed.kind) == (True, "sag", False, "step")
    assert announced.id == completed.id


def test_a_fault_in_the_first_frames_is_found_and_deafens_nothing():
    found = events(dipped(dipped(steady(10), 0.1, 0.2, 0.4), 5, 5.1, 0.02))
    assert [(event["kind"], event["offset_s"]) for event in found] == [("sag", 0.1), ("sag", 5)]


@pytest.mark.parametrize("noise", [0.001, 0.003, 0.006])
@pytest.mark.parametrize("quantities", [("v_mag",), ("va_mag", "vb_mag", "vc_mag")])
def test_noisy_pmus_raise_nothing_from_their_first_frame_on(noise, quantities):
    for seed in range(5):
        values = steady(4, buses=300, noise=noise, seed=seed)[:, : len(quantities)]
        assert summary(as_block(values, quantities=quantities))["events"] == []


def test_a_sag_that_runs_into_a_gap_has_no_duration():
    values = dipped(steady(10), 4, 10, 0.3)
    values[125:] = np.nan
    assert [event["duration_s"] for event in events(values, "sag")] == [None]


def test_a_sag_that_outlasts_the_data_has_no_duration():
    (sag,) = events(dipped(steady(0.5, rate=120), 0.15, 0.5, 0.2, rate=120), rate=120)
    assert (sag["kind"], sag["duration_s"]) == ("sag", None)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (np.nan, "missing"),
        (0, "zeros"),
        (-9999, "missing"),
        (np.inf, "missing"),
        (65535, "out_of_range"),
        (None, "frozen"),
    ],
)
def test_bad_data_is_a_data_event_and_the_other_buses_carry_on(spoil, cause):
    values = dipped(steady(20), 7, 7.1, 0.4)
    values[150:300, :, 0] = values[149, :, 0] if spoil is None else spoil
    outage, sag = events(values)
    assert (outage["cause"], outage["buses"], outage["offset_s"], outage["duration_s"]) == (cause, ["0"], 5, 5)
    assert (sag["kind"], sag["bus"], sag["buses"]) == ("sag", "1", ["1", "2", "3"])


def test_flagged_values_are_masked_and_an_unlocked_clock_spoils_no_magnitude():
    values, flags = dipped(steady(20), 12, 12.1, 0.4), np.zeros((600, 4), np.uint8)
    values[150:180, :3, 2], flags[150:180, 2], flags[300:450, 0] = 0.5, Flag.INVALID, Flag.CLOCK_UNLOCKED
    found = events(values, flags=flags)
    assert [(event.get("cause"), event["bus"]) for event in found] == [
        ("flagged", "2"),
        ("clock_unlocked", "0"),
        (None, "0"),
    ]


def test_one_dead_phase_leaves_the_others_working():
    values = dipped(steady(20), 12, 12.1, 0.4)
    values[:, 2, 0] = np.nan
    assert [(event["kind"], event["bus"]) for event in events(values)] == [("data_gap", "0"), ("sag", "0")]


def test_a_bolted_fault_is_not_zero_fill():
    values = dipped(steady(10, noise=0), 4, 4.2, 1.0)
    (sag,) = events(values)
    assert (sag["kind"], sag["bus"], sag["min_voltage_ratio"]) == ("sag", "0", 0)


def test_zero_fill_in_a_fault_is_not_a_bolted_fault():
    values = dipped(steady(10), 4, 4.2, 0.4)
    values[122, :, 3] = 0
    sag, gap = events(values)
    assert (sag["bus"], round(sag["min_voltage_ratio"], 2), gap["cause"]) == ("0", 0.6, "zeros")


def test_noise_free_and_rounded_data_is_not_frozen():
    assert [event["kind"] for event in events(dipped(steady(20, noise=0), 10, 10.1, 0.3))] == ["sag"]
    slow = 1 + 0.002 * np.sin(np.arange(9000) / 400)[:, None, None] + steady(300, noise=1e-4)[:, :1] - 1
    assert summary(as_block(slow.round(3), quantities=("v_mag",)))["events"] == []


def test_a_spike_is_a_measurement_error():
    values = steady(10)
    values[100, 1, 2] *= 0.4
    (spike,) = events(values)
    assert (spike["kind"], spike["cause"], spike["bus"]) == ("measurement_error", "spike", "2")
    assert spike["offset_s"] == pytest.approx(100 / 30, abs=1e-5)


def test_a_change_across_a_gap_is_no_event():
    values = dipped(steady(30), 12, 30, 0.04)
    values[300:450] = np.nan
    assert [event["kind"] for event in events(values)] == ["data_gap"]


def test_one_pmu_reports_its_sags():
    values = steady(10, buses=1)
    values[100, :3] *= 0.8
    assert [event["kind"] for event in events(values)] == ["sag"]


def test_a_stream_may_mix_three_phase_single_phasor_and_frequency_only_buses():
    layout = Layout.of([("a", "va_mag"), ("a", "vb_mag"), ("a", "vc_mag"), ("b", "v_mag"), ("c", "freq")], 30)
    values = np.where(layout.measured, steady(10, buses=3)[:, [0, 1, 2, 0, 1]], np.nan)
    values[100:104, 0, 0] *= 0.7
    values[100:104, 3, 1] *= 0.5
    values[200:260, 4, 2] = np.nan
    result = summary(Block(layout, 0, values, np.zeros((300, 3), np.uint8), final=True))
    sag, gap = result["events"]
    assert (sag["buses"], gap["buses"]) == (["b", "a"], ["c"])
    assert sag["deviation"] == pytest.approx(np.sqrt(3 * 0.5**2) / 3, abs=0.001)
    assert any("no voltage magnitude at 1" in note for note in result["notes"])


@pytest.mark.parametrize("case", ["case39", "case300"])
def test_a_quiet_hour_has_no_voltage_event_and_the_labels_stand_still(case):
    from phasorwatch.producers.simulation.scenario import Scenario
    from phasorwatch.producers.simulation.simulator import Simulator
    from tests.support.signals import grid

    scenario = Scenario(offset_hz=0.03, every_s={"dropout": 10, "zeros": 60}, seed=5)
    monitor, labellings = Monitor(), set()
    for second, block in enumerate(Simulator(grid(case), scenario).blocks(3600)):
        monitor.process(block)
        if second > 150:
            labellings.add(monitor.analysis.areas.labels.tobytes())
    assert set(monitor.event_counts) == {"data_gap"}
    assert len(labellings) == 1


def test_every_simulated_fault_is_one_sag_among_every_kind_of_bad_data():
    every_s = {"fault": 10, "dropout": 5, "zeros": 9, "frozen": 20, "spike": 7, "clock_loss": 40}
    block, truth = simulate("case39", 600, every_s=every_s, seed=3)
    found = [event for event in summary(block)["events"] if event["kind"] in VOLTAGE]
    faults = [incident for incident in truth if incident.kind == "fault"]
    assert {event["kind"] for event in found} == {"sag"}
    assert [event["offset_s"] for event in found] == pytest.approx([fault.offset_s for fault in faults], abs=0.05)
