"""Wide-area alarms on plain signals that owe nothing to the simulator, and then on the simulator's."""

import numpy as np
import pytest
from scipy.linalg import expm

from phasorwatch import InputError, Monitor, Settings
from phasorwatch.stream.wide.angles import between_areas
from tests.support.commands import as_json, succeed
from tests.support.signals import as_block, simulate, summary

ALARMS = ("frequency", "oscillation", "islanding", "angle_limit")


def times(seconds, rate=30):
    return np.arange(round(seconds * rate))[:, None] / rate


def measured(off_hz, rate=30, nominal=60, channel=True, seed=0):
    """frames × quantities × buses, from each bus's frequency off nominal."""
    rng = np.random.default_rng(seed)
    angles = 360 * np.cumsum(off_hz, axis=0) / rate + rng.uniform(-20, 20, off_hz.shape[1])
    noise = rng.standard_normal((3, *off_hz.shape))
    planes = [1 + 3e-4 * noise[0], (angles + 0.02 * noise[1] + 180) % 360 - 180, nominal + off_hz + 1e-3 * noise[2]]
    return np.stack(planes[: 2 + channel], axis=1)


def watch(values, rate=30, flags=None, **chosen):
    """The alarms, each with the time at which it was announced."""
    block = as_block(values, rate, flags, ("v_mag", "v_ang", "freq")[: values.shape[1]])
    monitor, announced = Monitor(Settings(**chosen)), {}
    for second, piece in enumerate(block.split(rate), 1):
        monitor.process(piece)
        announced = {event.id: second for event in monitor.open_events} | announced
    assert not monitor.analysis.failures
    events = monitor.summary()["events"]
    return [{**each, "announced_s": announced.get(each["id"])} for each in events if each["kind"] in ALARMS]


def swing_hz(t, hz, degrees, shape, start=20, stop=np.inf):
    angle = degrees * np.sin(2 * np.pi * hz * (t - start)) * (t > start)
    return np.diff(angle * (stop - t).clip(0, 1), axis=0, prepend=0) / (t[1] - t[0]) / 360 * np.array(shape)


def with_dropouts(values, share=0.1):
    """Single frames at each bus, and ten frames at all of them now and then."""
    rng = np.random.default_rng(1)
    values.swapaxes(1, 2)[rng.random((len(values), values.shape[2])) < share] = np.nan
    values[np.arange(len(values)) % 170 < 10] = np.nan
    return values


@pytest.mark.parametrize(("nominal", "rate"), [(50, 50), (60, 30), (50, 25), (60, 120)])
@pytest.mark.parametrize("channel", [True, False])
@pytest.mark.parametrize("depth", [-0.25, 0.06])
def test_a_frequency_event_has_its_extreme_its_slope_and_its_first_bus(nominal, rate, channel, depth):
    since = times(90, rate) - 20.4 - 0.06 * np.abs(np.arange(8) - 5)
    (event,) = watch(measured(np.interp(since, [0, 2, 4, 30], [0, depth, depth, 0]), rate, nominal, channel), rate)
    assert (event["kind"], event["bus"]) == ("frequency", "5")
    assert event["offset_s"] == pytest.approx(20.6, abs=0.4)
    assert event["extreme_hz"] == pytest.approx(nominal + depth, abs=0.003)
    assert event["rocof_hz_s"] == pytest.approx(depth / 2, rel=0.15)
    assert event["announced_s"] < 25
    assert 15 < event["duration_s"] < 35


@pytest.mark.parametrize("rate", [1, 30])
def test_a_frequency_that_hovers_at_the_band_is_one_event_even_across_a_gap(rate):
    t = times(900, rate)
    drift = np.interp(t, [0, 300, 600, 900], [0, -0.15, -0.15, 0]) + 0.004 * np.sin(t / 5)
    values = measured(drift + np.zeros(2), rate)
    values[450 * rate : 500 * rate] = np.nan
    (event,) = watch(values, rate)
    assert (event["bus"], event["offset_s"]) == (None, pytest.approx(300, abs=25))


def test_the_nominal_frequency_is_not_guessed_where_nothing_implies_it():
    (event,) = watch(measured(np.interp(times(40, 10), [20, 22], [0, -0.3]) + np.zeros(3), 10, channel=False), 10)
    assert (event["extreme_hz"], event["extreme_deviation_hz"]) == (None, pytest.approx(-0.3, abs=0.005))


@pytest.mark.parametrize("hz", [0.1, 0.13, 0.3, 1.0, 2.0, 2.5])
@pytest.mark.parametrize(
    ("degrees", "channel", "rate"), [(0.6, True, 25), (1, False, 10), (5, False, 30), (3, True, 60)]
)
def test_a_sustained_swing_is_one_event_within_twenty_seconds(hz, degrees, channel, rate):
    shape = [1, 0.9, 0.8, 0.7, -0.8, -0.9, -0.85, -0.85]
    values = measured(0.02 + swing_hz(times(150, rate), hz, degrees, shape, 20, 90), rate, channel=channel)
    (event,) = watch(with_dropouts(values), rate)
    assert (event["kind"], event["frequency_hz"]) == ("oscillation", pytest.approx(hz, abs=0.01))
    assert event["damping_ratio"] == pytest.approx(0, abs=max(0.01, 0.005 / hz))  # the window holds few slow cycles
    assert event["amplitude_deg"] == pytest.approx(degrees, rel=0.3)
    assert sorted(map(sorted, event["groups"])) == [list("0123"), list("4567")]
    assert event["announced_s"] <= 40
    assert event["duration_s"] == pytest.approx(70, abs=12)


@pytest.mark.parametrize(("friction", "alarms"), [(0.3, 1), (1.6, 0)])
def test_a_ringdown_of_four_machines_has_the_eigenvalue_of_their_equations(friction, alarms):
    stiffness = np.array([[26, -26, 0, 0], [-26, 46, -20, 0], [0, -20, 48, -28], [0, 0, -28, 28]])
    matrix = np.block([[np.zeros((4, 4)), np.eye(4)], [-stiffness, -friction * np.eye(4)]])
    eigenvalue = min((value for value in np.linalg.eigvals(matrix) if value.imag > 1), key=np.imag)
    kicked = np.array([expm(matrix * t)[4:, 4:] @ [0.1, 0.03, -0.08, -0.05] for t in times(45)[:, 0]])
    found = watch(measured(np.vstack([np.zeros((300, 4)), kicked])))
    assert len(found) == alarms
    for event in found:
        assert event["frequency_hz"] == pytest.approx(eigenvalue.imag / (2 * np.pi), abs=0.005)
        assert event["damping_ratio"] == pytest.approx(-eigenvalue.real / abs(eigenvalue), abs=0.005)
        assert sorted(map(sorted, event["groups"])) == [["0", "1"], ["2", "3"]]


def test_a_second_mode_is_a_second_event_and_one_pmu_sees_a_swing_too():
    t = times(160)
    both = swing_hz(t, 1.3, 2, [1, 1, -1, -1]) + swing_hz(t, 0.4, 1, [1, -1, 1, -1], start=80)
    assert [event["frequency_hz"] for event in watch(measured(both))] == pytest.approx([1.3, 0.4], abs=0.01)
    (alone,) = watch(measured(swing_hz(t, 0.7, 1, [1])))
    assert alone["groups"] == [["0"]]


@pytest.mark.parametrize("channel", [True, False])
@pytest.mark.parametrize("members", [[2, 3], [0, 1, 4, 7, 9]])
@pytest.mark.parametrize("start", [20.0, 20.3, 20.7, 22.5])
def test_an_island_is_found_within_three_seconds_and_closes_when_it_rejoins(channel, members, start):
    t = times(70)
    off_hz = -0.02 + 0.03 * ((t > start) & (t < 50)) * np.isin(np.arange(10), members)
    (event,) = watch(with_dropouts(measured(off_hz, channel=channel)))
    sides = [members, sorted(set(range(10)) - set(members))][: 1 + (len(members) == 5)]
    assert (event["kind"], list(map(int, event["buses"])) in sides) == ("islanding", True)
    assert event["announced_s"] - start <= 3
    assert event["offset_s"] + event["duration_s"] == pytest.approx(50, abs=1.1)
    assert abs(event["difference_hz"]) == pytest.approx(0.03, abs=0.003)


def test_two_islands_and_a_lone_bus_far_off_are_events_of_their_own():
    off_hz = (times(40) > 20) * np.array([0.2, 0.2, -0.1, -0.1, 1.0, *[0] * 8])
    assert sorted(event["buses"] for event in watch(measured(off_hz))) == [["0", "1"], ["2", "3"], ["4"]]


def test_a_slow_wide_swing_leaves_no_island():
    found = watch(measured(swing_hz(times(120), 0.15, 10, [1, 1, 1, -1, -1, -1, -1])))
    assert [event["kind"] for event in found] == ["oscillation"]


@pytest.mark.parametrize("buses", [1, 2, 6])
@pytest.mark.parametrize("wild", [0.0, 57.0, 61.5, 65.536, 1e9, np.inf])
def test_one_wild_frequency_sample_raises_nothing(buses, wild):
    values = measured(np.zeros((1800, buses)))
    values[0, 2, 0] = values[901, 2, 0] = values[1200, 2] = wild
    assert watch(values) == []


@pytest.mark.parametrize("buses", [2, 6])
@pytest.mark.parametrize("flagged", [True, False])
@pytest.mark.parametrize("channel", [True, False])
@pytest.mark.parametrize("drift", ["steady", "sawtooth"])
def test_a_pmu_that_loses_its_clock_raises_nothing(buses, flagged, channel, drift):
    t, values = times(120)[:, 0], measured(np.zeros((3600, buses)), channel=channel)
    lost = (t > 30) & (t < 90)
    values[:, 1, 1] += lost * {"steady": 20 * (t - 30), "sawtooth": 0.5 * (t % 1)}[drift]
    assert watch(values, flags=2 * flagged * (lost[:, None] & (np.arange(buses) == 1))) == []


@pytest.mark.parametrize("channel", [True, False])
def test_an_hour_of_turning_raises_nothing(channel):
    off_hz = -0.05 + 0.03 * np.sin(times(3600, 10) / 100) + np.zeros(5)
    assert watch(with_dropouts(measured(off_hz, 10, channel=channel)), 10) == []


def test_a_pair_over_its_limit_is_one_event():
    values = measured(np.full((3600, 3), 0.03))
    t = times(120)[:, 0]
    values[:, 1, 1] = values[:, 1, 0] - np.interp(t, [0, 40, 80, 120], [20, 30, 30, 10]) - 0.8 * np.sin(t / 3)
    values[298:302, 1, 1] -= 50
    (event,) = watch(values, angle_pair=["0:1=30", "0:2"])
    assert (event["kind"], event["buses"]) == ("angle_limit", ["0", "1"])
    assert event["angle_deg"] == pytest.approx(30.8, abs=0.1)
    assert (event["offset_s"], event["duration_s"]) == (pytest.approx(39, abs=2), pytest.approx(47, abs=3))
    for rate in (1, 2):
        slow = as_block(values[:: 30 // rate, :2], rate, quantities=("v_mag", "v_ang"))
        (event,) = summary(slow, angle_pair="0:1=30")["events"]
        assert (event["offset_s"], event["angle_deg"]) == pytest.approx((39, 30.8), rel=0.06)
    unknown = summary(as_block(values[:60, :2], quantities=("v_mag", "v_ang")), angle_pair="0:9")
    assert "lacks: 9" in unknown["notes"][-1]


@pytest.mark.parametrize("text", ["16", "16:16", "16:17=0", "16:17=200", "16:17=x", "1:2:3"])
def test_a_bad_pair_is_refused(text):
    with pytest.raises(InputError, match="BUS:BUS"):
        Settings(angle_pair=(text,))


def test_angles_between_areas_are_right_across_180_degrees():
    found = between_areas(np.array([178, -178, np.nan, 150, 160, 0]), np.array([0, 0, 0, 1, 1, -1]))
    assert found == [(0, 1, pytest.approx(25))]


SCENARIOS = (
    "frequency,at=130,bus=38,size=-0.2,for=20",
    "island,at=180,bus=34,to=17,for=20,size=0.03",
    "oscillation,at=220,for=40,bus=34,hz=0.6",
)


def test_the_simulators_scenarios_are_found_with_their_buses_and_areas():
    block, truth = simulate("case39", 280, *SCENARIOS, every_s={"dropout": 1})
    result = summary(block)
    frequency, island, swing = (event for event in result["events"] if event["kind"] in ALARMS)
    island_truth, swing_truth = (incident.buses for incident in truth if incident.buses)
    assert (frequency["bus"], tuple(island["buses"])) == ("38", island_truth)
    labels, own = result["clustering"]["labels"], int("34" in swing["groups"][1])
    assert len(set(swing["groups"][own]) ^ set(swing_truth)) <= 4
    assert labels["34"] in swing["area_groups"][own]
    assert labels["39"] in swing["area_groups"][1 - own]


def test_the_alarms_are_stored_with_their_series(tmp_path):
    options = [part for event in SCENARIOS for part in ("--event", event)]
    succeed("simulate", "case39", "--out", tmp_path / "a.parquet", "--duration", 280, "--rate", 10, *options)
    daemon = ("--state", tmp_path, "--speed", 0, "--listen", 0, "--angle-pair", "34:17=40")
    succeed("monitor", tmp_path / "a.parquet", *daemon)
    stored = {event["kind"]: event for event in as_json("events", "--state", tmp_path)}
    assert set(stored) >= set(ALARMS)
    assert "against" in succeed("events", "--state", tmp_path)
    succeed("events", "--state", tmp_path, "--waveform", stored["islanding"]["id"], "--out", tmp_path / "island.csv")
    island_hz, rest_hz = np.loadtxt(tmp_path / "island.csv", delimiter=",", skiprows=1, usecols=(1, 2), max_rows=150).T
    assert np.median(island_hz - rest_hz) == pytest.approx(0.03, abs=0.002)
