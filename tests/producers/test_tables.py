"""One small table, saved in the ways that people save tables, must always read the same."""

import gzip
import itertools
import re
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

import phasorwatch
from phasorwatch.producers.files import delimited
from tests.support.commands import as_json, refusal, succeed
from tests.support.signals import joined

START, FRAMES = datetime(2026, 3, 25, 13, 59, 58), 150
TIMES = [START + timedelta(seconds=number / 30) for number in range(FRAMES)]
VALUES = np.round(
    [132_790, 17, 133_100, -160] + np.random.default_rng(0).normal(0, 1, (FRAMES, 4)) * [30, 0.1, 30, 0.1], 4
)
HEADER = ["time", "North.v_mag", "North.v_ang", "South.v_mag", "South.v_ang"]


def text(header=HEADER, when="{:%Y-%m-%dT%H:%M:%S.%f}Z".format, number=str, separator=",", times=TIMES, values=VALUES):
    rows = [[when(time), *map(number, row)] for time, row in zip(times, values.tolist(), strict=True)]
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def assert_reads_right(*sources, dated=True, **stated):
    from phasorwatch.producers.naming.channel_map import ChannelMap

    block = joined(phasorwatch.read(*sources, channel_map=ChannelMap(**stated)))
    layout = block.layout
    assert ([bus.lower() for bus in layout.buses], layout.quantities, layout.rate_fps) == (
        ["north", "south"],
        ("v_mag", "v_ang"),
        30,
    )
    assert layout.timestamp(block.first_frame) == ("2026-03-25T13:59:58.000Z" if dated else None)
    np.testing.assert_allclose(block.values.transpose(0, 2, 1).reshape(-1, 4), VALUES, rtol=1e-6)


def comma(value):
    return str(value).replace(".", ",")


def with_lines(change):
    return "\n".join(change(text().splitlines())) + "\n"


def milliseconds(form):
    return lambda time: f"{time + timedelta(microseconds=500):{form}}".replace(
        "###", f"{(time.microsecond + 500) // 1000:03d}"
    )


def epoch(scale):
    return lambda time: f"{(time - datetime(1970, 1, 1)).total_seconds() * scale:.{6 if scale == 1 else 0}f}"


SPELLINGS = {
    "clean": text(),
    "semicolons and decimal commas": text(when=milliseconds("%d.%m.%Y %H:%M:%S,###"), number=comma, separator=";"),
    "quoted decimal commas": text(number=lambda value: f'"{comma(value)}"'),
    "thousands": text(number=lambda value: f'"{value:,}"'),
    "european thousands": text(number=lambda value: f"{value:,}".translate(str.maketrans(",.", ".,")), separator=";"),
    "tabs": text(separator="\t"),
    "bars": text(separator="|"),
    "spaces": text(separator="   "),
    "padded": text(separator=" , "),
    "crlf": text().replace("\n", "\r\n"),
    "cr": text().replace("\n", "\r"),
    "no last line end": text().rstrip(),
    "byte-order mark": "\ufeff" + text(),
    "upper case": text().upper(),
    "title": "Export of 25 March\n\nStation:,North\n" + text(),
    "title with separators": "Export,,,,\n,,,,\n" + text(),
    "dated title": "2026-03-25\n" + text(),
    "separator hint": "sep=;\n" + text(separator=";"),
    "empty rows": with_lines(lambda lines: ["", lines[0], "", *lines[1:50], ",,,,", "", *lines[50:], "", ",,,,"]),
    "footer": text() + "Mean,1,2,3,4\nEnd of export\n",
    "header again": with_lines(lambda lines: [*lines[:70], lines[0], *lines[70:]]),
    "note beside the data": with_lines(lambda lines: [*lines[:3], lines[3] + ",,breaker 4 opened", *lines[4:]]),
    "trailing separators": text().replace("\n", ",\n"),
    "index column": with_lines(
        lambda lines: [f"{number - 1 if number else ''},{line}" for number, line in enumerate(lines)]
    ),
    "newest first": with_lines(lambda lines: [lines[0], *lines[:0:-1]]),
    "shuffled": with_lines(lambda lines: [lines[0], *np.random.default_rng(0).permutation(lines[1:])]),
    "repeated rows": with_lines(lambda lines: [*lines[:60], *lines[30:]]),
    "every row twice": with_lines(lambda lines: [lines[0], *np.repeat(lines[1:], 2)]),
    "a stamp in 1970": with_lines(lambda lines: [*lines[:9], "1970-01-01T00:00:00Z,1,1,1,1", *lines[9:]]),
    **{
        f"first row timed {cell!r}": with_lines(
            lambda lines, cell=cell: [lines[0], f"{cell},1.5,2.5,3.5,4", *lines[1:]]
        )
        for cell in ("", "n/a", "about noon")
    },
    "unnamed epoch last": with_lines(
        lambda _: [
            ",".join(line.split(",")[::-1])
            for line in text(["", *HEADER[:0:-1]], epoch(1e9), values=VALUES[:, ::-1]).splitlines()
        ]
    ),
    "dashes for units": text(["", *HEADER[1:-1], HEADER[-1] + "\n-,V,-,V,-"], epoch(1e9)),
    "last row cut short": text() + "2026-03-25T14:00:03.000000Z,1327",
    "day first": text(when=milliseconds("%d/%m/%Y %H:%M:%S.###")),
    "month first": text(when=milliseconds("%m/%d/%y %I:%M:%S.### %p")),
    "month by name": text(when=milliseconds("%d-%b-%Y %H:%M:%S.###")),
    "month by name first": text(when=milliseconds('"%B %d, %Y %H:%M:%S.###"')),
    "compact": text(when=milliseconds("%Y%m%dT%H%M%S.###")),
    "offset": text(when=lambda time: f"{time + timedelta(hours=5.5):%Y/%m/%d %H:%M:%S.%f} +05:30"),
    "date and time apart": text(["Date", "Time", *HEADER[1:]], milliseconds("%d/%m/%Y,%H:%M:%S.###")),
    "whole seconds": text(when="{:%Y-%m-%d %H:%M:%S}".format),
    "hundredths": text(when=lambda time: f"{time + timedelta(milliseconds=5):%Y-%m-%d %H:%M:%S.%f}"[:-4]),
    "tenths": text(when=lambda time: f"{time:%Y-%m-%d %H:%M:%S.%f}"[:-5]),
    **{f"epoch {scale:g}": text(when=epoch(scale)) for scale in (1, 1e3, 1e6, 1e9)},
    "spreadsheet days": text(when=lambda time: f"{(time - datetime(1899, 12, 30)) / timedelta(days=1):.11f}"),
    "native with spaces and units": text(
        ["time", "North.V Mag (V)", "North.v_ang [deg]", "South.v_mag V", "South V angle"]
    ),
    "negatives in brackets": text(number=lambda value: f"({-value})" if value < 0 else str(value)),
    "words": text(
        [
            "Timestamp",
            "North Voltage Magnitude (V)",
            "North Voltage Angle (deg)",
            "South VoltageMag",
            "South VoltageAng",
        ]
    ),
    "units row": with_lines(lambda lines: ["Time,North U,North U,South U,South U", "UTC,V,deg,V,deg", *lines[1:]]),
    "merged bus row": with_lines(lambda lines: [",North,,South,", "Time,Vm,Vang,Vm,Vang", *lines[1:]]),
    "kilovolts and radians": text(
        ["t", "North_V [kV]", "North_ang", "South_V [kV]", "South_ang"], values=VALUES * np.tile([1e-3, np.pi / 180], 2)
    ),
    "unwrapped": text(values=VALUES + np.array([0, 360e5, 0, -360e5])),
    "rectangular": text(
        ["time", "North V real", "North V imag", "South Vr", "South Vi"],
        values=np.ascontiguousarray(VALUES[:, ::2] * np.exp(1j * np.radians(VALUES[:, 1::2]))).view(float),
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(tmp_path, spelling):
    assert_reads_right(saved(tmp_path, SPELLINGS[spelling]))


@pytest.mark.parametrize(
    "spelling",
    ["clean", "cr", "crlf", "whole seconds", "empty rows", "last row cut short", "day first", "repeated rows"],
)
def test_chunks_may_end_anywhere(tmp_path, monkeypatch, spelling):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 777)
    assert_reads_right(saved(tmp_path, SPELLINGS[spelling]))


@pytest.mark.parametrize(
    ("name", "when"),
    [
        ("time", lambda time: f"{(time - START).total_seconds() - 1:.4f}"),
        ("Time (s)", lambda time: f"{(time - START).total_seconds() + 1234.567:.3f}"),
        ("t [ms]", lambda time: f"{(time - START).total_seconds() * 1e3:.0f}"),
        ("Time", lambda time: f"{time + timedelta(hours=10):%H:%M:%S.%f}"),
        ("Time", lambda time: f"{time:%M:%S.%f}"[:-5]),
    ],
)
def test_elapsed_time_has_no_date(tmp_path, name, when):
    assert_reads_right(saved(tmp_path, text([name, *HEADER[1:]], when)), dated=False)


def frame():
    return pd.DataFrame(VALUES, pd.DatetimeIndex(TIMES, name="time"), HEADER[1:])


@pytest.mark.parametrize("order", ["time", "channel"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_tables(tmp_path, order, suffix):
    long = frame().reset_index().melt("time", var_name="channel").sort_values(order, kind="stable").assign(quality=0)
    getattr(long, f"to_{suffix}")(tmp_path / f"long.{suffix}", index=False)
    assert_reads_right(tmp_path / f"long.{suffix}")


@pytest.mark.parametrize("time", ["time", ""])
def test_buses_named_like_decimals(tmp_path, time):
    content = text([time, "650.1", "632.1"], values=VALUES[:, ::2])
    assert joined(phasorwatch.read(saved(tmp_path, content, "voltage_magnitude.csv"))).values.size == 2 * FRAMES


def test_a_row_for_each_pmu(tmp_path):
    parts = [
        frame().iloc[:, at : at + 2].set_axis(["VoltageMag", "VoltageAng"], axis=1).assign(PMU=name)
        for at, name in ((0, "North"), (2, "South"))
    ]
    pd.concat(parts).sort_index(kind="stable").to_csv(tmp_path / "rows.csv")
    assert_reads_right(tmp_path / "rows.csv")


def test_parquet_gzip_and_workbooks(tmp_path):
    frame().rename_axis(None).tz_localize("UTC").tz_convert("Asia/Tokyo").to_parquet(tmp_path / "a.parquet")
    saved(tmp_path, gzip.compress(text().encode()), "a.csv.gz")
    new, old, style = openpyxl.Workbook(), xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss.000")
    new.create_sheet("About").append(["Exported for planning"])
    sheet = old.add_sheet("data")
    for number, row in enumerate(
        [
            ["A title"],
            HEADER,
            *([time.strftime("%Y-%m-%d %H:%M:%S.%f"), *row] for time, row in zip(TIMES, VALUES.tolist(), strict=True)),
        ]
    ):
        new.active.append([TIMES[number - 2], *row[1:]] if number > 1 else row)
        for column, cell in enumerate(row):
            sheet.write(number, column, cell, style if column == 0 else xlwt.Style.default_style)
    new.save(tmp_path / "a.xlsx")
    old.save(tmp_path / "a.xls")
    for name in ("a.parquet", "a.csv.gz", "a.xlsx", "a.xls"):
        assert_reads_right(tmp_path / name)


@pytest.mark.parametrize(
    "when", [lambda time: f"{(time - START).total_seconds():.5f}", milliseconds("%m/%d/%y %H:%M:%S.###")]
)
def test_jsis_csv(tmp_path, when):
    head = "Time,North.MAG,North.ANG,South,South,North.IMAG\nType,VPM,VPA,VMP,VAP,IPM\nsecond,kV,DEG,V,DEG,A\n"
    rows = text(
        ["Time", "a", "b", "c", "d", "e"], when, values=np.column_stack([VALUES * [1e-3, 1, 1, 1], VALUES[:, 0]])
    )
    assert_reads_right(saved(tmp_path, head + rows, "PDC_20260325_135958.csv"))


def test_a_column_for_each_bus_with_quantities_in_separate_files(tmp_path):
    for name, first in (("voltage_magnitudes.csv", 0), ("angles.csv", 1)):
        saved(tmp_path, text(["time", "North", "South"], values=VALUES[:, first::2]), name)
    assert_reads_right(tmp_path)


def test_files_side_by_side_and_one_after_another(tmp_path):
    for (bus, first), (stamp, rows) in itertools.product(
        (("North", 0), ("South", 2)), (("135958", slice(0, 61)), ("140000", slice(60, None)))
    ):
        saved(
            tmp_path,
            text(["time", "Vmag", "Vang"], times=TIMES[rows], values=VALUES[rows, first : first + 2]),
            f"{bus}_20260325_{stamp}.csv",
        )
    assert_reads_right(tmp_path)
    assert_reads_right(tmp_path / "*_2026*.csv")
    assert_reads_right(*sorted(tmp_path.iterdir()))


def test_numbered_parts_are_one_bus_and_numbered_pmus_are_not(tmp_path):
    for number, rows in enumerate((slice(0, 60), slice(60, None))):
        saved(tmp_path, text(["time", "Vmag"], times=TIMES[rows], values=VALUES[rows, :1]), f"part{number}.csv")
        saved(tmp_path, text(["time", "Vmag"], values=VALUES[:, :1]), f"pmu{number}.csv")
    found = [as_json("inspect", tmp_path / pattern) for pattern in ("part*", "pmu*")]
    assert [(each["buses"], each["frames"]) for each in found] == [(1, 150), (2, 150)]


@pytest.mark.parametrize("shift", [timedelta(minutes=30), datetime(1970, 1, 1) - START])
def test_a_file_with_a_wrong_clock_is_set_aside_and_named(tmp_path, shift):
    for bus, first, off in (("North", 0, timedelta()), ("South", 2, timedelta()), ("Wrong", 0, shift)):
        saved(
            tmp_path,
            text(["time", "Vmag", "Vang"], times=[time + off for time in TIMES], values=VALUES[:, first : first + 2]),
            f"{bus}.csv",
        )
    assert_reads_right(tmp_path)
    assert "Wrong.csv: set aside" in as_json("analyze", tmp_path)["notes"][-1]


def test_files_at_different_rates_and_out_of_step(tmp_path):
    saved(
        tmp_path,
        text(["time", "Vmag"], times=[time + timedelta(seconds=1 / 60) for time in TIMES], values=VALUES[:, :1]),
        "a.csv",
    )
    saved(tmp_path, text(["time", "Vmag"], values=VALUES[:, :1]), "b.csv")
    saved(tmp_path, text(["time", "Vmag"], times=TIMES[::3], values=VALUES[::3, :1]), "c.csv")
    result = as_json("analyze", tmp_path)
    assert (result["buses"], result["rate_fps"], result["events"]) == (3, 30, [])


def test_a_jump_of_years_allocates_nothing(tmp_path):
    times = [time + timedelta(days=3650 * (number >= 75)) for number, time in enumerate(TIMES)]
    result = as_json("analyze", saved(tmp_path, text(times=times)))
    assert (result["frames"], [event["duration_s"] for event in result["events"]]) == (150, [3650 * 86_400])


def test_a_simulators_uneven_steps_and_repeated_stamp_make_no_gaps(tmp_path):
    times = np.cumsum(np.random.default_rng(0).choice([1 / 30, 0.0213, 0.0087], 400))
    times[200] = times[199]
    volts = np.where((np.arange(400) >= 200) & (np.arange(400) < 206), 0.6, 1.0)
    result = as_json("analyze", saved(tmp_path, text(["time", "Bus 1 V pu"], str, times=times, values=volts[:, None])))
    assert [(event["kind"], event["min_voltage_ratio"]) for event in result["events"]] == [("sag", 0.6)]


@pytest.mark.parametrize(
    ("step", "decimals", "rate"),
    [
        (1 / 120, 3, 120),
        (1 / 60, 2, 60),
        (1 / 120, 2, 120),
        (0.0083, 4, 1 / 0.0083),
        (0.02, 2, 50),
        (0.005, 3, 200),
        (2, 0, 0.5),
    ],
)
def test_the_rate_is_found_behind_rounded_stamps(tmp_path, step, decimals, rate):
    content = text(
        ["time", "V"],
        f"{{:.{decimals}f}}".format,
        times=step * np.arange(7, 1207),
        values=np.resize(VALUES[:, :1], (1200, 1)),
    )
    found = as_json("inspect", saved(tmp_path, content))
    assert (found["rate_fps"], found["frames"], found["gap_count"]) == (pytest.approx(rate), 1200, 0)


def test_local_time_through_the_night_when_the_clocks_go_back(tmp_path):
    times = (
        pd.date_range("2026-10-24 23:30", periods=10_000, freq="s", tz="UTC")
        .tz_convert("Europe/Berlin")
        .tz_localize(None)
    )
    path = saved(tmp_path, text(["time", "V"], str, times=times, values=np.resize(VALUES[:149, :1], (10_000, 1))))
    found = as_json("inspect", path, "--time-zone", "Europe/Berlin")
    assert (found["frames"], found["gap_count"], found["start"]) == (10_000, 0, "2026-10-24T23:30:00.000Z")
    assert "--time-zone" in refusal("inspect", path)


def test_one_bad_channel_does_not_spoil_the_others(tmp_path):
    lines = text().splitlines()
    lines[60:90] = [re.sub(r",[^,]*", ",#VALUE!", line, count=1) for line in lines[60:90]]
    result = as_json("analyze", saved(tmp_path, "\n".join(lines)))
    assert [(event["kind"], event["buses"], event["duration_s"]) for event in result["events"]] == [
        ("data_gap", ["North"], 1)
    ]


AMBIGUOUS = text(when=milliseconds("03/04/%Y %H:%M:%S.###"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (AMBIGUOUS, "03/04/2026 may be day first or month first; give --date-order"),
        (with_lines(lambda lines: [line.partition(",")[2] for line in lines]), "no time column"),
        (with_lines(lambda lines: lines[1:]), "no header row"),
        (with_lines(lambda lines: lines[:1]), "no rows of numbers"),
        ("", "empty"),
        (text().encode("utf-16"), "not UTF-8"),
        (text(["time", "one", "two", "three", "four"]), "no voltage or frequency among its columns"),
        (text(number=comma), "both separator and decimal mark"),
        (
            with_lines(lambda lines: lines[:80] + [re.sub("^[^,]*", "soon", line) for line in lines[80:]]),
            "cannot read the time 'soon'",
        ),
        (text(times=np.repeat(TIMES[:75], 2)), "as if it held several PMUs"),
        (text(["time", "V"], str, times=np.arange(FRAMES) * 1e-6, values=VALUES[:, :1]), "10,000 frames/s"),
        (b"PAR1 and then nothing", "cannot be read"),
        (b"PK\3\4 and then nothing", "no readable workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and len(value) < 80 else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, cause):
    message = refusal("analyze", saved(tmp_path, content))
    assert cause in message
    assert "table.csv" in message


def test_two_files_that_disagree_on_one_bus_are_refused(tmp_path):
    assert "other values than another file" in refusal(
        "analyze", saved(tmp_path, text(), "a.csv"), saved(tmp_path, text(values=VALUES * 1.1), "b.csv")
    )


def test_the_remedies_work(tmp_path):
    assert as_json("inspect", saved(tmp_path, AMBIGUOUS), "--date-order", "mdy")["start"].startswith("2026-03-04")
    assert as_json("inspect", saved(tmp_path, AMBIGUOUS, "pmu_2026-04-03.csv"))["start"].startswith("2026-04-03")
    assert_reads_right(
        saved(tmp_path, with_lines(lambda lines: [line.partition(",")[2] for line in lines])), dated=False, rate_fps=30
    )


def test_a_written_map_changes_nothing_until_it_is_edited(tmp_path):
    path, written = saved(tmp_path, SPELLINGS["kilovolts and radians"]), tmp_path / "map.toml"
    before = as_json("inspect", path, "--write-map", written)
    assert as_json("inspect", path, "--map", written) == before
    assert "exists" in refusal("inspect", path, "--write-map", written)
    written.write_text(written.read_text().replace("[nominal_kv]\n\n", "[nominal_kv]\nNorth = 230\n\n"))
    assert as_json("inspect", path, "--map", written)["channels"][0]["level_pu"] == pytest.approx(1, abs=0.001)
    assert "= 1.00 pu" in succeed("inspect", path, "--map", written)


def test_a_map_explains_columns_that_say_nothing(tmp_path):
    path, written = saved(tmp_path, text(["time", "x", "x", "", "y"])), tmp_path / "map.toml"
    succeed("inspect", path, "--write-map", written)
    entries = (f'{{ bus = "{name[:5]}", quantity = "{name[6:]}" }}' for name in HEADER[1:])
    written.write_text(re.sub(r'(?m)= "ignore"$', lambda _: f"= {next(entries)}", written.read_text()))
    assert_reads_right(path, files=phasorwatch.producers.naming.channel_map.ChannelMap.load(written).files)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("rate = 3", "unknown key 'rate'"),
        ('time_zone = "Mars"', "time zone"),
        ("version = 2", "version 2"),
        ('[files.a]\nx = { bus = "1", quantity = "volts" }', "known quantity"),
        ("=", "line 1"),
    ],
)
def test_a_bad_map_is_refused(tmp_path, content, cause):
    assert cause in refusal("inspect", saved(tmp_path, text()), "--map", saved(tmp_path, content, "map.toml"))


@pytest.mark.parametrize("arrange", [lambda table: table, lambda table: table.set_index("time").rename_axis(None)])
def test_a_dataframe_reads_like_its_file_and_is_left_unchanged(tmp_path, arrange):
    times = pd.date_range("2026-01-01", periods=90, freq="20ms", tz="Europe/Berlin")
    real, imaginary = np.random.default_rng(0).normal(1, 0.01, (2, 90))
    table = pd.DataFrame({"time": times, "North V real": real, "North V imag": imaginary})
    table.to_parquet(tmp_path / "a.parquet")
    given = arrange(table.copy())
    (own,), (stored,) = (phasorwatch.read(each, block_seconds=2) for each in (given, tmp_path / "a.parquet"))
    assert (own.layout, own.first_frame) == (stored.layout, stored.first_frame)
    np.testing.assert_allclose(own.quantity("v_mag")[:, 0], np.hypot(real, imaginary), rtol=1e-6)
    pd.testing.assert_frame_equal(given, arrange(table))
    with pytest.raises(phasorwatch.InputError, match="must be one of pandas, not a ndarray"):
        phasorwatch.read(table.to_numpy())
