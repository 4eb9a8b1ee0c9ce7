"""Meter files in many layouts, against the frame they were written from and against pandas on real files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters import sheets
from phasorwatch.studies.meters.reading import read_meters
from phasorwatch.studies.meters.readings import Readings
from tests.support.services import recordings

HALF_HOUR = pd.Timedelta("30min")


def known(start="2025-01-11", days=4, step="30min", names=("a", "b", "c")):
    index = pd.date_range(
        start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step, inclusive="left", name="time"
    )
    values = np.random.default_rng(1).uniform(0.1, 2, (len(index), len(names))).round(3)
    values[2, 0] = np.nan
    return pd.DataFrame(values, index, list(names))


def long(frame, meter="meter"):
    return frame.reset_index().melt("time", var_name=meter, value_name="kwh")


def restamped(frame, stamps):
    return frame.set_axis(pd.Index(stamps, name="time"))


def by_day(frame, titles):
    rows = [[name, day.date(), *part[name]] for name in frame for day, part in frame.resample("D")]
    return pd.DataFrame(rows, columns=["customer", "date", *titles]).to_csv(index=False)


def clock(frame, shift=0):
    return (frame.index[:48] + shift * HALF_HOUR).strftime("%H:%M")


def read_text(tmp_path, text, **options):
    (tmp_path / "m.csv").write_text(text)
    return read_meters([tmp_path / "m.csv"], **options)


def same(readings, frame):
    pd.testing.assert_frame_equal(readings.frame.sort_index(axis=1), frame, check_freq=False)


def closing(frame, midnight):
    ends = (frame.index + HALF_HOUR).strftime("%H:%M").str.replace("00:00", midnight)
    return restamped(frame, frame.index.strftime("%d/%m/%Y ") + ends)


LAYOUTS = {
    "wide": lambda f: f.to_csv(),
    "row numbers": lambda f: f.reset_index().to_csv(),
    "semicolons": lambda f: f.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "Null": lambda f: f.to_csv(na_rep="Null"),
    "another word": lambda f: f.to_csv(na_rep="no data"),
    "month first": lambda f: f.to_csv(date_format="%m/%d/%Y %I:%M %p"),
    "compact": lambda f: f.to_csv(date_format="%Y%m%d%H%M"),
    "newest first": lambda f: f[::-1].to_csv(),
    "epoch": lambda f: restamped(f, f.index.asi8 // 10**9).to_csv(),
    "spreadsheet days": lambda f: restamped(f, f.index.asi8 / 86_400e9 + 25_569).to_csv(),
    "offsets": lambda f: f.tz_localize("Australia/Adelaide").to_csv(),
    "ends": lambda f: f.shift(freq=HALF_HOUR).to_csv(),
    "24:00": lambda f: closing(f, "24:00").to_csv(),
    "00:00 of the same date": lambda f: closing(f, "00:00").to_csv(),
    "middles": lambda f: f.shift(freq="15min").to_csv(),
    "end and start": lambda f: (
        f.rename_axis("start").reset_index().set_index((f.index + HALF_HOUR).rename("end")).to_csv()
    ),
    "loose clock": lambda f: restamped(f, f.index + pd.to_timedelta(np.arange(len(f)) % 41 - 20, "s")).to_csv(),
    "date and time": lambda f: f.set_axis(
        pd.MultiIndex.from_arrays([f.index.date, f.index.time], names=["Date", "Time"])
    ).to_csv(),
    "date and period": lambda f: f.assign(date=f.index.date, period=np.arange(len(f)) % 48 + 1).to_csv(index=False),
    "parts": lambda f: f.assign(
        **{part: getattr(f.index, part) for part in ("year", "month", "day", "hour", "minute")}
    ).to_csv(index=False),
    "flags": lambda f: f.assign(quality="A").to_csv(),
    "long": lambda f: long(f).to_csv(index=False),
    "long with a footer": lambda f: long(f).to_csv(index=False) + "Total,,99\n",
    "long by time": lambda f: long(f, "whose").sort_values("time").to_csv(index=False),
    "long, shuffled": lambda f: long(f, "LCLid").assign(tariff="Std").sample(frac=1, random_state=0).to_csv(),
    "long, same date": lambda f: long(closing(f, "00:00")).to_csv(index=False),
    "days by starts": lambda f: by_day(f, clock(f)),
    "days by ends": lambda f: "Solar homes\n" + by_day(f, clock(f, 1)),
    "days by numbers": lambda f: by_day(f, [f"hh_{at}" for at in range(48)]),
    "a row a meter": lambda f: f.T.rename_axis("meter").to_csv(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_frame(tmp_path, layout):
    readings = read_text(tmp_path, LAYOUTS[layout](known()))
    same(readings, known())
    assert (readings.per_day, readings.counts["missing_readings"], readings.counts["repeated_rows"]) == (48, 1, 0)


def test_parquet_excel_and_dataframes(tmp_path):
    frame = known()
    frame.tz_localize("Asia/Tokyo").to_parquet(tmp_path / "wide.parquet")
    long(frame).astype({"meter": "category"}).to_parquet(tmp_path / "long.parquet")
    frame.to_excel(tmp_path / "wide.xlsx")
    for path in tmp_path.iterdir():
        same(read_meters([path]), frame)
    for given_frame in (
        frame,
        frame.to_period(),
        long(frame),
        long(frame).set_index(["meter", "time"]),
        frame.astype(object),
    ):
        same(Readings.of(given_frame), frame)


def test_whole_watts_under_a_meters_word_are_readings(tmp_path):
    frame = (known(names=("home", "solar")).fillna(1) * 20).round()
    same(read_text(tmp_path, frame.astype(int).to_csv()), frame)


def test_a_meter_that_starts_late_is_kept():
    frame = known()
    frame.iloc[:150, 1] = np.nan
    same(Readings.of(frame), frame)


@pytest.mark.parametrize("title", ["meter_id", "household", "anlage"])
def test_meters_with_numbers_for_names(tmp_path, title):
    frame = known(names=("007", "12", "3"))
    same(read_text(tmp_path, long(frame, title)[[title, "time", "kwh"]].to_csv(index=False)), frame)
    same(read_text(tmp_path, frame.to_csv()), frame)


def test_meters_whose_names_look_like_dates(tmp_path):
    frame = known(names=("12-345-678", "12-345-679"))
    same(read_text(tmp_path, long(frame).to_csv(index=False)), frame)


def test_a_file_for_each_meter_or_each_period(tmp_path):
    frame = known()
    for name in frame:
        for at, part in enumerate((frame[:100], frame[99:])):
            part[name].rename("kwh").to_csv(tmp_path / f"{name}_2025-0{at + 1}.csv")
    (tmp_path / "areas.csv").write_text("meter,area\na,50\nb,70\n")
    readings = read_meters([tmp_path])
    same(readings, frame)
    assert readings.counts["repeated_rows"] == 3
    assert "skipped" in readings.notes[0]
    same(read_meters([tmp_path / "a_*.csv"]), frame[["a"]].set_axis(["kwh"], axis=1))


def test_a_short_file_takes_its_date_order_from_a_long_one(tmp_path):
    frame = known("2025-01-01", 14)
    frame[:48].to_csv(tmp_path / "first.csv", date_format="%d/%m/%Y %H:%M")
    frame[48:].to_csv(tmp_path / "rest.csv", date_format="%d/%m/%Y %H:%M")
    same(read_meters([tmp_path]), frame)
    frame[48:96].to_csv(tmp_path / "first.csv", date_format="%d/%m/%Y %H:%M")
    with pytest.raises(InputError, match="--date-order"):
        read_meters([tmp_path / "first.csv"])
    assert read_meters([tmp_path / "first.csv"], date_order="mdy").frame.index[0] == pd.Timestamp("2025-02-01")


def test_columns_choose_series_columns_or_meters():
    table = long(known()).assign(kvarh=lambda rows: rows.kwh / 2)
    assert list(Readings.of(table).frame)[:3] == ["a.kwh", "a.kvarh", "b.kwh"]
    assert list(Readings.of(table, columns=["KVARH"]).frame) == ["a.kvarh", "b.kvarh", "c.kvarh"]
    assert list(Readings.of(table, columns=["c.kwh", "A"]).frame) == ["c.kwh", "a.kwh", "a.kvarh"]
    channels = table.melt(["time", "meter"], var_name="channel")
    same(Readings.of(channels), Readings.of(table).frame.sort_index(axis=1))
    with pytest.raises(InputError, match=r"no column is named 'volts'.* kwh, kvarh"):
        Readings.of(table, columns=["volts"])


@pytest.mark.parametrize("spelling", ["offsets", "clock", "utc"])
@pytest.mark.parametrize(("start", "hours"), [("2025-03-29", 71), ("2025-10-25", 73)])
def test_daylight_saving_shifts_no_day(tmp_path, spelling, start, hours):
    index = pd.date_range(start, periods=hours, freq="h", tz="Europe/Berlin", name="time")
    frame = pd.DataFrame({"hour": index.hour, "row": range(hours)}, index).add_prefix("the_")
    written = {"offsets": frame, "clock": frame.tz_localize(None), "utc": frame.tz_convert("UTC")}[spelling]
    readings = read_text(tmp_path, written.to_csv(), time_zone="Europe/Berlin" if spelling == "utc" else None)
    expected = np.tile(np.arange(24.0), 3)
    expected[26] = np.nan if hours == 71 else 2
    np.testing.assert_array_equal(readings.frame["the_hour"], expected)
    np.testing.assert_array_equal(readings.frame["the_row"].iloc[26], np.nan if hours == 71 else 26.5)
    assert {name: count for name, count in readings.counts.items() if count} == {"daylight_saving_days": 1}


def test_daily_readings_and_mixed_intervals(tmp_path):
    daily = known(days=30, step="D")
    same(read_text(tmp_path, daily.to_csv()), daily)
    fine, coarse = known(step="15min", names=["a"]), known(step="h", names=["b"])
    fine.to_csv(tmp_path / "m.csv")
    coarse.to_csv(tmp_path / "n.csv")
    same(read_meters([tmp_path]), fine.resample("h").mean().join(coarse))


def test_a_reset_clock_and_a_total_are_left_out(tmp_path):
    readings = read_text(tmp_path, known().to_csv() + "1970-01-01 00:00:00,1,1,1\nTotal,9,9,9\n")
    same(readings, known())
    assert readings.counts["untimed_readings"] == 6


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["15min", "30min", "h"]), st.floats(0, 0.4))
def test_lost_repeated_and_shuffled_rows_move_nothing(seed, step, lost):
    rng = np.random.default_rng(seed)
    rows = long(known(step=step)).dropna()
    rows = rows[(rng.random(len(rows)) >= lost) | (rows.time == rows.time.min())]
    again, changed = rows.iloc[:7], rows.iloc[-3:].assign(kwh=5.0)
    readings = Readings.of(pd.concat([rows, again, changed]).sample(frac=1, random_state=rng))
    expected = pd.concat([rows, changed]).pivot_table("kwh", "time", "meter").reindex(known(step=step).index)
    same(readings, expected.rename_axis(columns=None))
    assert readings.counts["missing_readings"] == expected.isna().sum().sum()
    assert (readings.counts["repeated_rows"], readings.counts["conflicting_readings"]) == (10, 3)


def test_london_matches_pandas():
    folder = recordings("meters/london")
    rows = pd.concat(pd.read_csv(path, parse_dates=["tstp"]) for path in folder.glob("*.csv"))
    expected = rows.pivot_table(rows.columns[2], "tstp", "LCLid").rename_axis(index="time", columns=None)
    same(read_meters([folder]), expected.asfreq("30min"))


@pytest.mark.parametrize(
    ("part", "column", "days"),
    [("meters/uci", "Global_reactive_power", 1442), ("meters/ausgrid", "GG", 366), ("series/tsam", "Wind", 366)],
)
def test_real_series_match_pandas(part, column, days):
    table = pd.read_csv(next(recordings(part).glob("*.csv")), index_col=0, parse_dates=True)[column].dropna()
    readings = read_meters([recordings(part)], columns=[column.upper()])
    found = readings.frame[column].dropna()
    assert len(readings.frame) == days * readings.per_day
    np.testing.assert_allclose(found, table)
    assert (found.index == table.index.floor(readings.frame.index.freq)).all()


def test_opsd_is_read_by_its_local_clock():
    readings = read_meters([recordings("series/opsd-2019")])
    assert readings.frame.shape == (365 * 24, 18)
    assert readings.frame.iloc[0, 0] == 42976
    assert readings.counts["daylight_saving_days"] == 2


def test_a_table_of_attributes_is_no_series():
    with pytest.raises(InputError, match=r"ag_data\.csv: it has no column of dates and times"):
        read_meters([recordings("meters/mfred")])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("time,a\n2025-01-01 00:00,1\n", {}, "only one time stamp"),
        ("time,a\n2025-01-01,1\n2025-02-01,2\n2025-03-01,2\n", {}, "28 days apart"),
        ("time,a\n2025-01-01 00:00:00.0,1\n2025-01-01 00:00:00.1,2\n", {}, "under a second"),
        ("time,a\n2025-01-01 00:00,\n2025-01-01 01:00,\n", {}, "no readings"),
        ("time,a\n2025-01-01 00:00,1\n", {"time_zone": "Mars"}, "unknown time zone"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text, **options)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_READINGS", 500)
    with pytest.raises(InputError, match="limit of 500 readings"):
        read_text(tmp_path, known().to_csv())
