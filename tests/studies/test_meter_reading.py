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
from tests.support.commands import as_json, refusal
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
    "remarks": lambda f: f.assign(Remarks="checked").to_csv(),
    "dashes for units": lambda f: f.to_csv().replace("\n", "\n,-,-,-\n", 1),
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


@pytest.mark.parametrize("group", [".", " "])
def test_thousands_are_no_dates(tmp_path, group):
    frame = (1000 + 1000 * known()).round()
    text = frame.to_csv(sep=";", float_format=lambda x: f"{x:_.1f}".replace(".", ",").replace("_", group))
    same(read_text(tmp_path, text), frame)


def test_an_accent_is_one_letter_however_it_is_stored():
    frame = known(names=("a", "caf\u00e9"))
    rows = long(frame)
    rows.loc[len(rows) - 1, "meter"] = "cafe\u0301"
    same(Readings.of(rows), frame)


@pytest.mark.parametrize("stem", ["12-345-67", "12-11-202"])
def test_meters_whose_names_look_like_dates(tmp_path, stem):
    frame = known(names=(f"{stem}8", f"{stem}9"))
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


def test_daily_readings(tmp_path):
    daily = known(days=30, step="D")
    same(read_text(tmp_path, daily.to_csv()), daily)


def five_minutes(days=6):
    return known(days=days, step="5min").fillna(1)


def mixed(how, at_ends=False):
    """Meter a reads quarter-hours, b hours, and c half-hours that turn into quarter-hours and then hours."""
    fine, series = five_minutes(), {}
    for name, steps in {"a": ["15min"] * 3, "b": ["1h"] * 3, "c": ["30min", "15min", "1h"]}.items():
        thirds = [fine[name].iloc[at * 576 :][:576].resample(step).agg(how) for at, step in enumerate(steps)]
        series[name] = pd.concat(third.shift(int(at_ends), third.index.freq) for third in thirds)
    return pd.DataFrame(series).rename_axis("time")


def write_mixed(folder, table, layout, unit):
    rows = table.reset_index().melt("time", var_name="meter", value_name=unit).dropna()
    if layout == "wide":
        table.add_suffix(f" {unit}").to_csv(folder / "m.csv")
    elif layout == "file a meter":
        for name, own in rows.groupby("meter"):
            own.drop(columns="meter").to_csv(folder / f"{name}.csv", index=False)
    else:
        (rows if layout == "long" else rows.sample(frac=1, random_state=0)).to_csv(folder / "m.csv", index=False)


@pytest.mark.parametrize("at_ends", [False, True])
@pytest.mark.parametrize("layout", ["wide", "long", "shuffled", "file a meter"])
@pytest.mark.parametrize(("unit", "how"), [("kWh", "sum"), ("kW", "mean")])
def test_mixed_intervals_add_up_energy_and_average_power(tmp_path, unit, how, layout, at_ends):
    write_mixed(tmp_path, mixed(how, at_ends), layout, unit)
    readings = read_meters([tmp_path])
    expected = five_minutes().resample("h").agg(how)
    same(readings, expected.add_suffix(f" {unit}") if layout == "wide" else expected)
    assert not any(readings.counts.values())
    assert "intervals of 15 min, 30 min, 1 h are mixed" in readings.notes[0]


def test_mixed_intervals_without_a_unit_are_refused_until_it_is_stated(tmp_path):
    fine, coarse = known(step="15min", names=["a"]).fillna(1), known(step="h", names=["b"])
    fine.to_csv(tmp_path / "m.csv")
    coarse.to_csv(tmp_path / "n.csv")
    assert "whether a is energy" in (message := refusal("meters", "days", tmp_path))
    assert "--readings-are" in message
    same(read_meters([tmp_path], readings_are="power"), fine.resample("h").mean().join(coarse))
    same(read_meters([tmp_path], readings_are="energy"), fine.resample("h").sum().join(coarse))
    same(read_meters([tmp_path], columns=["a"]), fine)
    found = as_json("meters", "days", tmp_path, "--readings-are", "energy")
    assert found["series"]["a"]["total"] == pytest.approx(fine["a"].sum())


@pytest.mark.parametrize(("before", "after", "both"), [(30, 15, 30), (10, 15, 30), (20, 15, 60), (60, 5, 60)])
@pytest.mark.parametrize("days_before", [1, 5])
def test_a_meter_that_is_changed_during_an_outage(before, after, both, days_before):
    fine = five_minutes(7)[["a"]].set_axis(["kwh"], axis=1)
    old, new = fine.iloc[: days_before * 288], fine.iloc[days_before * 288 + 144 :]
    readings = Readings.of(pd.concat([old.resample(f"{before}min").sum(), new.resample(f"{after}min").sum()]))
    same(readings, pd.concat([old, new]).resample(f"{both}min").sum(min_count=1))


def test_mixed_intervals_with_gaps_repeats_and_two_exports_of_one_time(tmp_path):
    fine = known(step="15min", names=["kwh"]).fillna(1).assign(meter="a")
    holed = pd.concat([fine.drop(fine.index[[4, 8, 9, 10]]), fine[20:21]])
    holed.to_csv(tmp_path / "quarters.csv")
    expected = fine[["kwh"]].resample("h").sum()
    expected[48:].assign(meter="a").to_csv(tmp_path / "hours.csv")
    expected.iloc[1:3, 0] = fine["kwh"].iloc[5:8].mean() * 4, np.nan
    readings = read_meters([tmp_path])
    same(readings, expected.set_axis(["a"], axis=1))
    assert (readings.counts["missing_readings"], readings.counts["repeated_rows"]) == (1, 1)


@pytest.mark.parametrize("at_ends", [False, True])
def test_running_totals_at_mixed_intervals_are_not_added_up(at_ends):
    def totals(use):
        return 900 + use.fillna(0).cumsum().where(use.notna()) - use * (not at_ends)

    same(Readings.of(totals(mixed("sum", at_ends))), totals(five_minutes().resample("h").sum()))


def test_a_daily_meter_does_not_cost_the_others_their_hours():
    frame = known(days=30, step="h")
    readings = Readings.of(long(frame.assign(c=frame["c"].resample("D").sum())).dropna())
    same(readings, frame.assign(c=np.nan))
    assert readings.notes == ["readings 24 h apart were left out, since most are closer: c"]


@pytest.mark.parametrize("lost", [0.1, 0.5, 0.7, 0.9])
def test_lost_readings_are_no_longer_interval(lost):
    frame = known(days=365)
    frame = frame.mask((np.random.default_rng(0).random(frame.shape) < lost) & [False, True, True])
    same(Readings.of(long(frame).dropna()), frame)


def test_meters_whose_clocks_disagree_keep_their_intervals():
    frame = known()
    rows = long(frame)
    rows.loc[rows.meter == "b", "time"] += pd.Timedelta("15min")
    same(
        Readings.of(rows[(rows.meter == "b") | (rows.time < frame.index[-1])]),
        frame.mask((frame.index == frame.index[-1])[:, None] & [True, False, True]),
    )


def workbook(path, **tables):
    with pd.ExcelWriter(path) as book:
        for name, table in tables.items():
            table.to_excel(book, sheet_name=name)


def test_a_workbooks_sheets_are_periods_or_meters_and_the_rest_are_skipped(tmp_path):
    frame = known()
    months = pd.DataFrame({"a": [90.5, 80.5]}, pd.to_datetime(["2025-01-01", "2025-02-01"]).rename("month"))
    others = {"Read me": pd.Series({"Source": "The utility"}), "Areas": pd.Series({"a": 50, "b": 70}, name="area")}
    workbook(tmp_path / "periods.xlsx", **others, First=frame[:96], Second=frame[96:], Months=months)
    readings = read_meters([tmp_path / "periods.xlsx"])
    same(readings, frame)
    assert [note.split(":")[1] for note in readings.notes] == ["Read me", "Areas", "Months"]
    workbook(tmp_path / "meters.xlsx", **{name: frame[name].rename("kwh") for name in frame})
    same(read_meters([tmp_path / "meters.xlsx"]), frame)
    for name in frame:
        own = frame[name].rename("kwh")
        workbook(tmp_path / f"{name}.xlsx", First=own[:96], Second=own[96:])
    same(read_meters([tmp_path / "?.xlsx"]), frame)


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
