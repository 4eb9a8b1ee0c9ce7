import math
import re
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phasorwatch
from phasorwatch.producers.c37118.capture import payloads
from phasorwatch.producers.c37118.parser import Parser
from phasorwatch.producers.c37118.server import Encoder
from phasorwatch.producers.recording import Notes
from tests.support import c37118, fuzzing
from tests.support.c37118 import Device
from tests.support.commands import as_json, refusal
from tests.support.services import need, recordings
from tests.support.signals import grid, joined, simulate


def decoded(*pieces, parser=None):
    """One row for each frame: magnitudes, angles, frequencies, STATs."""
    parser = parser or Parser()
    runs = [run for piece in pieces for run in parser.feed(piece)]
    return np.concatenate([run.decoder.decode(run.frames).values for run in runs] or [np.empty((0, 0))])


def saved(tmp_path, content, name="stream.bin"):
    (tmp_path / name).write_bytes(content)
    return tmp_path / name


def tshark_view(path):
    """For each data frame: its magnitudes and angles, and the count of right checksums in the capture."""
    text = subprocess.run(
        [need("tshark", "tshark"), "-r", path, "-O", "synphasor"], capture_output=True, text=True, check=True
    ).stdout
    assert "Malformed" not in text
    frames = [part for part in text.split("IEEE C37.118 Synchrophasor Protocol, ")[1:] if part.startswith("Data Frame")]
    assert all("[correct]" in frame.partition("\n")[0] for frame in frames)
    phasors = [re.findall(r'Phasor #\d+: ".*",\s*([-\d.]+)[VA] ∠\s*([-\d.]+)°', frame) for frame in frames]
    frequencies = [re.findall(r"(?:Actual frequency value: |actual frequency: )([\d.]+)", frame) for frame in frames]
    return np.array(phasors, float), np.array(frequencies, float)


def agrees_with_tshark(path):
    phasors, frequencies = tshark_view(path)
    sender, parsers, rows = None, {}, []
    for sender, payload in payloads(path, Notes()):
        rows += list(decoded(payload, parser=parsers.setdefault(sender, Parser())))
    rows, count = np.array(rows), phasors.shape[1]
    np.testing.assert_allclose(rows[:, :count], phasors[..., 0], rtol=1e-6, atol=1e-3)
    np.testing.assert_allclose(np.degrees(rows[:, count : 2 * count]), phasors[..., 1], atol=1e-3)
    np.testing.assert_allclose(rows[:, 2 * count :][:, : frequencies.shape[1]], frequencies, atol=1e-3)
    return len(rows), frequencies.shape[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("1PMU_TCP", (252, 1)), ("1PMU_UDP", (356, 1)), ("1PMU_UDP_minimal", (1, 1)), ("4in1PMU_TCP", (1342, 4))],
)
def test_every_value_of_the_captures_agrees_with_tshark(name, expected):
    assert agrees_with_tshark(recordings(f"c37118/C37.118_{name}.pcap")) == expected


@pytest.mark.parametrize("kind", [3, 5])
def test_all_sixteen_formats_in_one_stream_agree_with_tshark(tmp_path, kind):
    devices = [Device(f"S{form}", form, analogs=2, digitals=1) for form in range(16)]
    frames = [c37118.data([each.data(angle_deg=100 * number) for each in devices], number) for number in range(4)]
    assert agrees_with_tshark(saved(tmp_path, c37118.pcap([c37118.config(devices, kind), *frames]), "all.pcap")) == (
        4,
        16,
    )


def test_tshark_accepts_what_the_simulator_sends(tmp_path):
    block, _ = simulate("case39", 1, "fault,at=0.5,bus=16")
    encoder = Encoder(block.layout, grid("case39").nominal_kv, 1)
    path = saved(tmp_path, c37118.pcap([encoder.reply(5, c37118.SECOND), *encoder.data(block)]), "sent.pcap")
    assert agrees_with_tshark(path) == (30, 39)
    np.testing.assert_allclose(
        tshark_view(path)[0][:, ::3, 0], block.quantity("va_mag") * 345e3 / math.sqrt(3), rtol=1e-6
    )


def test_pcapng_reads_like_pcap(tmp_path):
    source = recordings("c37118/C37.118_4in1PMU_TCP.pcap")
    subprocess.run([need("editcap", "tshark"), "-F", "pcapng", source, tmp_path / "new.pcapng"], check=True)
    assert as_json("analyze", tmp_path / "new.pcapng") == as_json("analyze", source)


@pytest.mark.parametrize(("form", "hz"), [(0b1011, 59.95), (0b0001, 60 - 0.071), (0b0000, 60 - 0.071)])
def test_float_frequency_is_absolute_and_integer_frequency_is_a_deviation(form, hz):
    row = decoded(c37118.recording([Device("A", form)], 1, hz=hz, angle_deg=-170))[0]
    assert (row[0], math.degrees(row[3]), row[6]) == (
        pytest.approx(132_790, abs=10),
        pytest.approx(-170, abs=0.01),
        pytest.approx(hz, abs=1e-5),
    )


@given(st.lists(st.integers(1, 400), min_size=1, max_size=8))
def test_any_cutting_of_the_bytes_gives_the_same_frames(sizes):
    stream = c37118.recording([Device("A"), Device("B", 0)], 12)
    edges = np.cumsum(np.resize(sizes, len(stream)))
    expected = decoded(stream)
    assert len(expected) == 12
    np.testing.assert_array_equal(
        decoded(*(piece.tobytes() for piece in np.split(np.frombuffer(stream, np.uint8), edges[edges < len(stream)]))),
        expected,
    )


def test_one_byte_at_a_time():
    stream = c37118.recording([Device("A")], 5)
    np.testing.assert_array_equal(decoded(*(bytes([byte]) for byte in stream)), decoded(stream))


@given(st.integers(0, 49), st.integers(1, 255), st.binary(max_size=60))
def test_damage_costs_one_frame_and_holds_up_no_other(at, flip, rubbish):
    device = Device("A")
    frames = [c37118.data([device.data(volts=number + 1)], number) for number in range(6)]
    frames[2] = frames[2][:at] + bytes([frames[2][at] ^ flip]) + frames[2][at + 1 :] + rubbish
    assert decoded(c37118.config([device]), *frames)[:, 0].tolist() == [1, 2, 4, 5, 6]


def test_data_before_its_configuration_is_kept():
    device = Device("A")
    early = [c37118.data([device.data(volts=number + 1)], number) for number in range(3)]
    assert decoded(*early, c37118.config([device]))[:, 0].tolist() == [1, 2, 3]


def test_a_change_that_keeps_the_frame_size_waits_for_its_configuration():
    old, new = Device("A", 1), Device("A", 1, step=2 * c37118.STEP, changes=1)
    stream = [
        c37118.config([old]),
        c37118.data([old.data()], 0),
        c37118.data([old.data(stat=1 << 10)], 1),
        c37118.config([old]),
    ]
    stream += [c37118.data([new.data()], 2), c37118.config([new]), c37118.data([new.data()], 3)]
    assert decoded(*stream)[:, 0] == pytest.approx([132_790] * 4, abs=20)


def test_a_split_cfg_3_names_the_phases_and_cfg_1_does_not_replace_it(tmp_path):
    device = Device("Nørre Åby", 0, names=("north", "north", "north"), kinds=(6, 4, 5))
    body = c37118.config_body([device], extended=True)
    stream = [
        c37118.frame(5, index + part, version=2)
        for index, part in ((b"\0\1", body[:30]), (b"\0\2", body[30:70]), (b"\xff\xff", body[70:]))
    ]
    stream += [c37118.config([Device("other", 0)], kind=2), c37118.data([device.data(angle_deg=0)])]
    block = next(phasorwatch.read(saved(tmp_path, b"".join(stream))))
    assert block.layout.buses == ("Nørre Åby",)
    assert block.values[0, 3:6, 0] == pytest.approx([-120, 120, 0], abs=0.01)


@pytest.mark.parametrize(
    ("form", "absent"),
    [
        (0b1011, {"volts": 0.0, "stat": 0x8000}),
        (0b1011, {"volts": math.nan}),
        (0, {"volts": math.nan}),
        (1, {"volts": math.nan}),
    ],
)
def test_one_absent_pmu_of_forty_costs_only_its_own_data(tmp_path, form, absent):
    devices = [Device(f"S{number}", form) for number in range(40)]
    frames = [
        c37118.data(
            [each.data(**(absent if each.station == "S7" and 30 <= number < 60 else {})) for each in devices], number
        )
        for number in range(90)
    ]
    result = as_json("analyze", saved(tmp_path, c37118.config(devices) + b"".join(frames)))
    assert (result["frames"], result["buses"]) == (90, 40)
    assert [(event["kind"], event["buses"], event["duration_s"]) for event in result["events"]] == [
        ("data_gap", ["S7"], 1)
    ]


@pytest.mark.parametrize(
    ("stat", "quality", "flag"), [(0, 4, 0), (0x2000, 0, 2), (5 << 6, 0, 2), (0, 15, 2), (0x4000, 0, 1), (0x0800, 0, 0)]
)
def test_stat_and_time_quality_become_flags(tmp_path, stat, quality, flag):
    device = Device("A")
    stream = c37118.config([device]) + c37118.frame(0, device.data(stat=stat), fraction=quality << 24)
    assert next(phasorwatch.read(saved(tmp_path, stream))).flags.tolist() == [[flag]]


@pytest.mark.parametrize(
    ("volts", "names"), [(132_790, ("VA", "VB", "VC")), (230_000, ("VAB", "VBC", "VCA")), (230_000, ("V1",))]
)
def test_a_230_kv_bus_at_its_nominal_voltage_is_one_per_unit(tmp_path, volts, names):
    (tmp_path / "map.toml").write_text("[nominal_kv]\nA = 230")
    path = saved(tmp_path, c37118.recording([Device("A", names=names)], volts=volts))
    assert next(phasorwatch.read(path, channel_map=tmp_path / "map.toml")).values[0, 0, 0] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("names", "buses", "angle_deg"),
    [
        (("V0", "V1", "V2"), ("A",), -110),
        (("BUS1_V1", "BUS1_V2", "BUS1_V0"), ("A",), 10),
        (("East VA", "East VB", "East VC", "East V1", "East V2"), ("A",), 10),
        (("V1", "V2"), ("A V1", "A V2"), 10),
    ],
)
def test_negative_and_zero_sequence_voltages_are_no_buses(tmp_path, names, buses, angle_deg):
    block = next(phasorwatch.read(saved(tmp_path, c37118.recording([Device("A", names=names)]))))
    assert (block.layout.buses, block.quantity("v_ang")[0, 0]) == (buses, pytest.approx(angle_deg, abs=0.01))


def test_a_leap_second_repeats_no_frame_and_raises_nothing(tmp_path):
    device = Device("A")
    numbers = [*range(90), *range(60, 150)]
    stream = c37118.config([device]) + b"".join(
        c37118.data([device.data(angle_deg=at)], number) for at, number in enumerate(numbers)
    )
    result = as_json("analyze", saved(tmp_path, stream))
    assert (result["frames"], result["events"]) == (150, [])
    assert "30 of its rows repeat" in result["notes"][-1]


def test_a_configuration_change_in_a_file_continues_the_stream(tmp_path):
    one, two = [Device("A")], [Device("A", 0, changes=1), Device("B")]
    later = c37118.config(two) + b"".join(
        c37118.data([each.data() for each in two], number) for number in range(30, 90)
    )
    result = as_json("analyze", saved(tmp_path, c37118.recording(one) + later))
    assert (result["frames"], [(event["kind"], event["buses"]) for event in result["events"]]) == (
        90,
        [("data_gap", ["B"])],
    )


def test_tcp_segments_out_of_order_repeated_and_across_the_wrap(tmp_path):
    stream, first = c37118.recording([Device("A")]), 2**32 - 500
    pieces = [(first + at, stream[at : at + 100]) for at in range(0, len(stream), 100)]
    pieces[3:6] = [pieces[5], pieces[3], pieces[3], (first + 350, stream[350:450]), pieces[4]]
    assert as_json("inspect", saved(tmp_path, c37118.pcap(pieces), "x.pcap"))["frames"] == 30


@pytest.mark.parametrize("piece", [37, 100, 1460])
def test_two_clients_of_one_concentrator_at_the_same_time(tmp_path, piece):
    """Segments end within frames. One client connected before the capture began, so it has no configuration."""
    devices = [Device(f"S{number}") for number in range(12)]
    frames = [c37118.data([each.data(volts=1000 + number) for each in devices], number) for number in range(60)]
    streams = {50_000: b"".join(frames), 50_001: c37118.config(devices) + b"".join(frames[:40])}
    segments = [
        (at, stream[at : at + piece], client)
        for at in range(0, len(streams[50_000]), piece)
        for client, stream in streams.items()
    ]
    path = saved(tmp_path, c37118.pcap(segments), "x.pcap")
    assert joined(phasorwatch.read(path)).quantity("va_mag")[:, 11].tolist() == list(range(1000, 1060))
    assert "damaged" not in str(as_json("inspect", path)["notes"])


def pdat(devices, frames, embedded=True):
    sections = [b"", b"header", b"" if embedded else b"C:\\pdc.cfg", c37118.config(devices) * embedded, b"", b"[ini]"]
    preamble = b"".join(struct.pack(">I", len(section)) + section for section in sections)
    return struct.pack(">4BI", 1, 1, 0, 7, 8 + len(preamble)) + preamble + b"".join(frames)


def test_pdat_files_with_padding_follow_one_another(tmp_path):
    devices = [
        Device("BIG EDDY", names=("B500EAST_____1VA", "B500EAST_____1VB", "B500EAST_____1VC", "B230WEST_____1VP"))
    ]
    frames = [c37118.data([devices[0].data()], number) for number in range(120)]
    frames[40] = b"\xff" * len(frames[40])
    saved(tmp_path, pdat(devices, frames[:60]), "X_20260101_000000.pdat")
    saved(tmp_path, pdat(devices, frames[60:]), "X_20260101_000002.pdat")
    found = as_json("inspect", tmp_path)
    assert (found["frames"], found["buses"], found["gap_count"]) == (119, 2, 1)
    assert joined(phasorwatch.read(tmp_path)).layout.quantities[:3] == ("va_mag", "vb_mag", "vc_mag")


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (c37118.data([Device("A").data()]) * 3, "x.bin", "fit no configuration"),
        (c37118.config([Device("A")]), "x.bin", "no data frames"),
        (pdat([Device("A")], [], embedded=False), "x.pdat", "not embedded"),
        (pdat([Device("A")], [])[:20], "x.pdat", "cut short"),
        (c37118.pcap([b"GET / HTTP/1.1"]), "x.pcap", "no IEEE C37.118 frames"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(tmp_path, content, name, cause):
    assert cause in refusal("analyze", saved(tmp_path, content, name))


def test_mutated_streams_never_crash_the_parser():
    outcomes = [fuzzing.parse_c37118(np.random.default_rng(seed)) for seed in range(1500)]
    assert outcomes.count("decoded") > 500


def test_a_stream_of_false_starts_costs_bounded_work():
    parser = Parser()
    for _ in range(10):
        assert parser.feed(b"\xaa\x01\xff\xff" * 25_000) == []
    assert len(parser.splitter.unfinished) < 70_000
