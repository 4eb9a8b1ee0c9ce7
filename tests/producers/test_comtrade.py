"""COMTRADE records written field by field, with the habits of real recorders, against the signal in them."""

import struct
from dataclasses import dataclass, field

import comtrade
import numpy as np
import pytest

import phasorwatch
from phasorwatch.producers.files.comtrade_record import load
from phasorwatch.producers.recording import Notes
from tests.support.commands import as_json, refusal
from tests.support.services import recordings
from tests.support.signals import joined

VOLTS, STEP = 66_000.0, 4.0
START_NS = 1_770_120_000 * 10**9  # 3 February 2026, 12:00 UTC
CODES = {"BINARY": "h", "BINARY32": "i", "FLOAT32": "f"}


@dataclass
class Record:
    """One second at 60 Hz, in which phase B falls to a share of its voltage from 0.5 s to 0.7 s."""

    form: str = "ASCII"
    year: str = "1999"
    rates: tuple = ((1920, 1920),)
    share: float = 0.5
    skew_us: float = 0.0
    """Of phase B."""
    number: object = lambda row: row + 1
    stamp: object = lambda time_s: round(time_s * 1e6)
    marks: dict = field(default_factory=dict)
    """What is written for phase B in these rows."""
    cell: str = "{}"
    row_end: str = "\r\n"
    edits: dict = field(default_factory=dict)
    """Replacements in the configuration's text."""

    def config(self):
        old = self.year == "1991"
        lines = ["North,relay" if old else f"North,relay,{self.year}", "4,3A,1D"]
        for index, phase in enumerate("ABC"):
            skew, ratio = self.skew_us * (phase == "B"), "" if old else ",600,1,P"
            lines.append(f"{index + 1},V{phase},{phase},,V,{STEP},0,{skew},-32767,32767{ratio}")
        lines += ["1,TRIP,0" if old else "1,TRIP,,,0", "60", str(len(self.rates))]
        lines += [f"{rate},{last}" for rate, last in self.rates]
        lines += [f"{'02/03/26' if old else '03/02/2026'},12:00:00.000000"] * 2 + [self.form]
        text = "\r\n".join(lines + ["1"] * (not old) + ["0,0", "0,0"] * (self.year == "2013")) + "\r\n"
        for before, after in self.edits.items():
            assert before in text
            text = text.replace(before, after)
        return text.encode()

    def data(self):
        rates, lasts = np.transpose(self.rates)
        times_s = np.cumsum(np.repeat(1 / rates, np.diff(lasts, prepend=0))) - 1 / rates[0]
        turns = 60 * (times_s[:, None] + [0, self.skew_us * 1e-6, 0]) - np.arange(3) / 3
        counts = np.sqrt(2) * VOLTS / STEP * np.cos(2 * np.pi * turns)
        counts[(times_s >= 0.5) & (times_s < 0.7), 1] *= self.share
        rows = []
        for row, (time_s, (a, b, c)) in enumerate(zip(times_s, np.rint(counts).astype(int).tolist(), strict=True)):
            cells = (self.number(row), self.stamp(time_s), a, self.marks.get(row, b), c, 0)
            if self.form == "ASCII":
                rows.append((",".join(map(self.cell.format, cells)) + self.row_end).encode())
            else:
                rows.append(struct.pack(f"<II3{CODES[self.form]}H", *cells))
        return b"".join(rows)

    def saved(self, folder):
        (folder / "r.dat").write_bytes(self.data())
        (folder / "r.cfg").write_bytes(self.config())
        return folder / "r.cfg"


def assert_reads_right(path, share=0.5, blank=(), start_ns=START_NS):
    block = joined(phasorwatch.read(path))
    assert (block.layout.time_ns(block.first_frame), len(block)) == (start_ns, pytest.approx(118, abs=1))
    expected = np.full((len(block), 3), VOLTS)
    expected[60:84, 1] *= share
    expected[list(blank), 1] = np.nan
    steady = np.r_[:58, 63:82, 87 : len(block)]
    np.testing.assert_allclose(block.values[steady, :3, 0], expected[steady], atol=1e-3 * VOLTS)
    np.testing.assert_allclose(block.values[[10, 100], 3:6, 0], [[0, -120, 120]] * 2, atol=0.05)


STAMPED = {"\n1\r\n1920,": "\n0\r\n0,"}
HABITS = {
    **{f"{form} {year}": Record(form, year) for form in ("ASCII", "BINARY") for year in ("1991", "1999")},
    **{f"{form} 2013": Record(form, "2013") for form in ("ASCII", *CODES)},
    "three rates": Record("BINARY", rates=((960, 384), (3840, 1920), (720, 2064))),
    "samples counted from 0": Record(number=lambda row: row),
    "sample numbers that wrap": Record("BINARY", number=lambda row: (row + 1) % 1024),
    "sample numbers that go on from another record": Record(number=lambda row: row + 5000),
    "no stamps": Record(stamp=lambda time_s: ""),
    "only stamps": Record("BINARY", edits=STAMPED),
    "only stamps, as one rate of 0": Record(edits={"1920,": "0,"}),
    "only stamps, and no count": Record(edits={"\n1\r\n1920,1920": "\n0\r\n0,0"}),
    "stamps in steps, in a year of its own": Record(
        year="2000", stamp=lambda time_s: round(time_s * 5e5), edits={**STAMPED, "ASCII\r\n1": "ASCII\r\n2"}
    ),
    "stamps in nanoseconds": Record(
        year="2013", stamp=lambda time_s: round(time_s * 1e9), edits={**STAMPED, ".000000": ".000000000"}
    ),
    "a count for each rate": Record(rates=((1920, 1280), (960, 1600)), edits={"960,1600": "960,320"}),
    "skew": Record(skew_us=200),
    "secondary values": Record(edits={f"{STEP},": f"{STEP / 600},", ",P": ",s"}),
    "kilovolts": Record(edits={f",V,{STEP}": f",KV,{STEP / 1000}"}),
    "volts in full": Record(edits={",V,": ",Volts,"}),
    "blank ratios and limits": Record(edits={"-32767,32767,600,1,P": ",,,,"}),
    "whole seconds": Record(edits={".000000": ""}),
    "a year in two digits": Record(edits={"/2026": "/26"}),
    "a blank year": Record(year="1991", edits={"relay": "relay,"}),
    "a comma in the station's name": Record(edits={"North": "North, bay 2"}),
    "local time": Record(year="2013", edits={"12:00": "06:30", "1\r\n0,0": "1\r\n-5h30,-5h30"}),
    "no time quality": Record(year="2013", edits={"0,0\r\n0,0": "0,0"}),
    "a comma after each line": Record(edits={"\r\n": ",\r\n"}),
    "padded cells": Record(cell="{:>7}"),
    "a comma after each row": Record(row_end=",\r\n"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_changes_nothing(tmp_path, habit):
    assert_reads_right(HABITS[habit].saved(tmp_path))


@pytest.mark.parametrize("form", ["ASCII", "FLOAT32"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_combined_file(tmp_path, form, mark):
    record = Record(form, "2013")
    parts = {"CFG": record.config(), "INF": b"", "HDR": b"A fault\r\n", f"DAT {form}: 1": record.data()}
    content = b"".join(f"--- file type: {name} ---\r\n".encode() + part for name, part in parts.items())
    (tmp_path / "r.cff").write_bytes(mark + content)
    assert_reads_right(tmp_path / "r.cff")


@pytest.mark.parametrize(
    ("form", "year", "mark"),
    [
        *(("ASCII", year, mark) for year in ("1991", "1999", "2013") for mark in ("", 99999)),
        ("ASCII", "1991", 999999),
        ("BINARY", "1991", -0x8000),
        ("BINARY", "1999", -0x8000),
        ("BINARY32", "2013", -0x80000000),
        ("FLOAT32", "2013", np.nan),
        ("FLOAT32", "2013", np.finfo(np.float32).min),
    ],
)
def test_a_missing_sample_blanks_only_the_frames_round_it(tmp_path, form, year, mark):
    record = Record(form, year, marks={488: mark}, cell="{:>7}")
    assert_reads_right(record.saved(tmp_path), blank=range(29, 33))


def test_a_mark_within_the_channels_range_is_a_value(tmp_path):
    record = Record(marks={488: 99999}, edits={"-32767,32767": "-1000000,1000000"})
    assert np.isfinite(joined(phasorwatch.read(record.saved(tmp_path))).values).all()


def test_a_collapsed_phase_of_1991_is_a_sag_though_it_reads_minus_one(tmp_path):
    assert_reads_right(Record("BINARY", "1991", share=5e-5).saved(tmp_path), share=0)


def test_a_run_of_minus_ones_of_1991_in_a_live_phase_is_missing(tmp_path):
    record = Record("BINARY", "1991", marks=dict.fromkeys(range(488, 552), -1))
    assert_reads_right(record.saved(tmp_path), blank=range(29, 37))


def test_samples_beyond_the_declared_count_are_mentioned(tmp_path):
    found = as_json("inspect", Record(edits={"1920,1920": "1920,960"}).saved(tmp_path))
    assert "only the 960 that it declares" in found["notes"][0]


def test_a_record_with_no_whole_window_is_refused(tmp_path):
    record = Record(marks=dict.fromkeys(range(0, 1920, 20), ""), edits={"A,,V": "A,,A", "C,,V": "C,,A"})
    assert "two cycles" in refusal("analyze", record.saved(tmp_path))


def test_lost_rows_are_a_gap_and_rows_of_zeros_are_no_sag(tmp_path):
    path, rows = Record().saved(tmp_path), Record().data().splitlines(keepends=True)
    path.with_suffix(".dat").write_bytes(b"".join([*rows[:400], *rows[500:], *[b"0,0,0,0,0,0\n"] * 100]))
    result = as_json("analyze", path)
    (sag,) = (event for event in result["events"] if event["kind"] != "data_gap")
    assert (sag["offset_s"], sag["min_voltage_ratio"]) == pytest.approx((0.5, 0.5), abs=0.01)
    assert "100 samples have no new time" in str(result["notes"])


@pytest.mark.parametrize(
    "name", ["comgo/test1", "comtrade-io/ascii_1991", "drewsilcock/real_1999_bin", "pnnl-sim-labelled/f1_1b274run"]
)
def test_real_records_agree_with_the_comtrade_package(name):
    path = recordings(f"comtrade/{name}.cfg")
    other = comtrade.load(str(path), encoding="latin-1", use_double_precision=True, ignore_warnings=True)
    header, times_s, values = load(path, Notes())
    assert header.start.timetuple()[1:6] == other.start_timestamp.timetuple()[1:6]
    np.testing.assert_allclose(times_s, other.time, atol=1e-9)
    np.testing.assert_allclose(values.T, other.analog)


def test_a_map_cannot_give_a_channel_the_values_of_another(tmp_path):
    (tmp_path / "map.toml").write_text('[files."r.cfg"]\nVB = { bus = "North", quantity = "vb_mag" }')
    path = Record(edits={"B,,V": "B,,"}).saved(tmp_path)
    assert "'VB'" in refusal("analyze", path, "--map", tmp_path / "map.toml")
