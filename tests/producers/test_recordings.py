"""Real recordings, with no options, against the answers that come with them."""

import csv

import numpy as np
import pytest

import phasorwatch
from tests.support.commands import as_json, refusal
from tests.support.services import recordings
from tests.support.signals import joined


def test_each_lbnl_folder_is_one_sag_of_the_measured_depth():
    depths = {}
    for row in csv.DictReader(recordings("pmu/lbnl/sags.csv").read_text().splitlines()):
        depths.setdefault(row["file"].partition("/")[0], []).extend(float(row[phase]) for phase in ("L1", "L2", "L3"))
    assert len(depths) == 15
    for folder, ratios in depths.items():
        result = as_json("analyze", recordings("pmu/lbnl") / folder)
        (sag,) = result["events"]
        assert (sag["kind"], result["buses"], result["rate_fps"]) == ("sag", len(ratios) // 3, 120)
        assert sag["min_voltage_ratio"] == pytest.approx(min(ratios), abs=0.002)


def test_the_whole_lbnl_library_is_fifteen_sags_over_two_years():
    result = as_json("analyze", recordings("pmu/lbnl"))
    assert [event["kind"] for event in result["events"] if event["kind"] != "data_gap"] == ["sag"] * 15
    assert any("sags.csv: skipped" in note for note in result["notes"])


def test_the_oge_pair_has_gaps_and_one_frequency_disturbance():
    pattern = recordings("pmu/oge/*.csv")
    found = as_json("inspect", pattern)
    assert (found["frames"], found["buses"], found["rate_fps"], found["gap_count"]) == (11_173, 2, 30, 14)
    assert found["longest_gap_s"] == pytest.approx(16.2)
    (event,) = (event for event in as_json("analyze", pattern)["events"] if event["kind"] != "data_gap")
    assert (event["kind"], event["start"][11:19]) == ("frequency", "05:27:53")
    assert event["extreme_hz"] == pytest.approx(59.930, abs=0.003)


def test_two_recordings_in_one_folder_are_no_wrong_clocks():
    assert as_json("inspect", recordings("pmu/oge"))["frames"] == 11_173 + 46


def test_rectangular_phasors():
    block = joined(phasorwatch.read(recordings("pmu/oge/rectangular")))
    first = complex(69398.637111, -189155.045989)
    assert block.layout.buses[:2] == ("Arcadia-Northwest", "Arcadia-Seminole")
    assert block.values[0, :, 0] == pytest.approx([abs(first), np.angle(first, deg=True), 59.999])


@pytest.mark.parametrize(
    ("name", "frames", "quantity", "volts", "degrees"),
    [
        ("C37.118_1PMU_TCP.pcap", 252, "v", 100044.349, -89.929),
        ("C37.118_1PMU_UDP.pcap", 356, "va", 100.078, -89.802),
        ("C37.118_1PMU_UDP_minimal.pcap", 1, "va", 100.078, -89.802),
        ("C37.118_4in1PMU_TCP.pcap", 1342, "va", 100.062, -89.973),
        ("raw/stream.bin", 1342, "va", 100.062, -89.973),
    ],
)
def test_c37118_captures(name, frames, quantity, volts, degrees):
    result, block = as_json("analyze", recordings("c37118") / name), next(phasorwatch.read(recordings("c37118") / name))
    assert (result["frames"], result["rate_fps"]) == (frames, 50)
    assert "damaged" not in str(result["notes"])
    assert {event["kind"] for event in result["events"]} <= {"data_gap"}
    assert block.quantity(f"{quantity}_mag")[0, 0] == pytest.approx(volts, rel=1e-5)
    assert block.quantity(f"{quantity}_ang")[0, 0] == pytest.approx(degrees, abs=0.001)


@pytest.mark.parametrize(
    ("name", "nominal_hz", "onset_s"),
    [
        ("comgo/test1", 50, 0.972),
        ("pnnl-sim-labelled/f1_1b274run", 60, 0.153),
        ("pnnl-sim-labelled/f3_43abc675run", 60, 0.158),
    ],
)
def test_comtrade_faults(name, nominal_hz, onset_s):
    (sag,) = as_json("analyze", recordings(f"comtrade/{name}.cfg"))["events"]
    assert (sag["kind"], sag["offset_s"]) == ("sag", pytest.approx(onset_s, abs=1 / nominal_hz))
    assert as_json("inspect", recordings(f"comtrade/{name}.dat"))["nominal_hz"] == nominal_hz


def test_the_relay_record_shows_its_fault_and_its_open_pole():
    path = recordings("comtrade/comgo/test1.cfg")
    block, (sag,) = joined(phasorwatch.read(path)), as_json("analyze", path)["events"]
    assert block.values[99, :3, 0] / block.values[50, :3, 0] == pytest.approx([0.98, 0.95, 0.58], abs=0.03)
    assert sag["offset_s"] + sag["duration_s"] == pytest.approx(6.03, abs=0.08)


def test_a_record_with_time_stamps_and_no_rate_has_no_fault():
    result = as_json("analyze", recordings("comtrade/drewsilcock"))
    assert (result["events"], result["frames"] / result["rate_fps"]) == ([], pytest.approx(5, abs=0.05))


def test_a_record_with_83_rates_in_another_encoding_is_read():
    assert [event["kind"] for event in as_json("analyze", recordings("comtrade/wisp"))["events"]] == ["sag"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ieee1344", "IEEE 1344"),
        ("ieee1344/Sample1344.PmuCapture", "IEEE 1344"),
        ("ieee1344/Sample1344.Configuration.xml", "XML"),
        ("comtrade/comtrade-io/ascii_1991.cfg", "neither a 50 or 60 Hz waveform"),
        ("comtrade/comtrade-io/ascii_cff_2013.cff", "cut short"),
        ("comtrade/dparrini/sample_bin.cfg", "needs two cycles"),
        ("comtrade/dparrini/sample_ascii.cff", "no voltage channel"),
        ("comtrade/dparrini/sample_sub_char.cfg", "sample_sub_char.dat is missing"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(name, cause):
    message = refusal("analyze", recordings(name))
    assert cause in message
    assert name in message


def test_every_format_sample_is_refused_with_one_message():
    samples = [path for path in recordings("comtrade/dparrini").iterdir() if path.suffix != ".md"]
    assert all("dparrini" in refusal("analyze", path) for path in samples)
    assert len(samples) == 14


@pytest.mark.parametrize("name", ["comgo/test1", "wisp/1"])
def test_a_truncated_record_is_never_padded_with_zeros(tmp_path, name):
    data = recordings(f"comtrade/{name}.dat").read_bytes()
    (tmp_path / "cut.dat").write_bytes(data[: len(data) // 32 + 7])
    (tmp_path / "cut.cfg").write_bytes(recordings(f"comtrade/{name}.cfg").read_bytes())
    result = as_json("analyze", tmp_path / "cut.cfg")
    assert result["events"] == []
    assert "cut short" in result["notes"][-1]
