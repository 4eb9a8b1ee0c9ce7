"""Running totals made from a real home's use and roof, against that use; and trends that must stay as they are."""

import numpy as np
import pandas as pd
import pytest

from phasorwatch import forecast_power_factor, group_households, read_meters, representative_days
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.readings import Readings
from tests.support.commands import as_json, refusal
from tests.support.services import recordings


@pytest.fixture(scope="module")
def home():
    """Half-hourly use, and the use less what a large roof makes."""
    path = recordings("meters/ausgrid/data_2011-2012.csv")
    frame = pd.read_csv(path, index_col=0, parse_dates=True).rename_axis("time") / 2
    return pd.DataFrame({"use": frame.GC, "net": frame.GC - 3 * frame.GG, "roof": frame.GG})


def register(use, start=5000):
    return start + use.cumsum() - use


def mixed(totals):
    return pd.concat([totals[: 48 * 20], totals[48 * 20 :: 2]])


def as_studied(series, name):
    result = representative_days(series.to_frame(name), 1)
    return result.data.values.ravel(), " ".join(result.notes)


@pytest.mark.parametrize("name", ["kWh", "Energie / kWh", "Flat 7", "power"])
@pytest.mark.parametrize("column", ["use", "net", "roof"])
def test_the_days_of_a_register_are_those_of_its_use(home, column, name):
    use = home[column][: 48 * 60]
    values, notes = as_studied(register(use), name)
    np.testing.assert_allclose(values[:-1], use[:-1], atol=1e-9)
    assert "running totals were turned into use" in notes
    values, _ = as_studied((5000 + use.cumsum()).shift(freq="30min"), name)
    np.testing.assert_allclose(values[1:], use[1:], atol=1e-9)


@pytest.mark.parametrize(
    ("column", "spoil"),
    [
        ("use", lambda totals: totals % 500),
        ("use", lambda totals: totals - totals.resample("D").transform("first") + 0.001),
        ("use", lambda totals: totals.mask(np.arange(len(totals)) % 100 == 50, 0)),
        ("use", lambda totals: totals + 70_000 * (np.arange(len(totals)) > 700)),
        ("net", lambda totals: totals.mask(np.arange(len(totals)) % 100 == 50, 0)),
        ("net", lambda totals: totals - 4990 * (np.arange(len(totals)) > 700)),
    ],
    ids=["rollover", "daily reset", "dropouts", "new meter", "net dropouts", "net new meter"],
)
def test_resets_dropouts_and_new_meters_are_gaps(home, column, spoil):
    use = home[column][: 48 * 60]
    result = representative_days(spoil(register(use)).to_frame("kWh"), 1)
    wrong = ~np.isclose(result.data.values.ravel(), use)
    assert wrong.sum() <= result.counts["interpolated_readings"] <= 60
    assert result.errors.total.iloc[0] == pytest.approx(use.sum(), rel=0.01)


def test_a_rare_export_is_no_reset(home):
    use = (home.use - home.roof)[: 48 * 60]
    np.testing.assert_allclose(as_studied(register(use, 0), "kWh")[0][:-1], use[:-1], atol=1e-9)


@pytest.mark.parametrize("name", ["net kWh", "Flat 7"])
def test_a_net_register_at_mixed_intervals_is_read_at_the_edges(home, tmp_path, name):
    totals = register(home.net[: 48 * 60])
    mixed(totals).to_frame(name).to_csv(tmp_path / "m.csv")
    np.testing.assert_allclose(read_meters([tmp_path]).frame[name], totals[::2])
    found = as_json("meters", "days", tmp_path, "--k", 2)
    assert found["series"][name]["total"] == pytest.approx(
        home.net[: 48 * 60].sum(), abs=0.5
    )  # the last hour is not read
    assert "net running totals" in found["notes"][-1]


def test_households_and_power_factor_know_a_net_register(home):
    homes = pd.DataFrame({f"home {size}": home.use - size * home.roof for size in (0, 2, 3)})[: 48 * 90]
    found, expected = (group_households(each, k=1).profiles for each in (register(homes), homes))
    np.testing.assert_allclose(found[:-1], expected[:-1], atol=1e-9)
    weekly = np.resize(np.repeat([0.02, 0.02, 0.02, 0.3], 7 * 48), len(home))
    flows = pd.DataFrame({"kWh": home.net, "kvarh": home.net.abs() * weekly})
    found, expected = (
        forecast_power_factor(each, classifiers=["naive_bayes"], search="none").history.lowest_day
        for each in (register(flows), flows)
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def trends(home):
    rng, count = np.random.default_rng(0), len(home)
    ramp = np.linspace(0, 1, count)
    return {
        "price": 40 + 30 * ramp + rng.normal(0, 0.3, count).cumsum(),
        "tariff": 20 + np.arange(count) // (48 * 30),
        "EUR/MWh": register(home.net),
        "wind_MW": 900 + rng.exponential(1, count).cumsum(),
        "capacity_MWh": 900 + rng.exponential(1, count).cumsum(),
        "raised daily": 900 + rng.exponential(1, count // 48).cumsum().repeat(48),
        "interpolated": 900 * 1.2**ramp,
        "State of charge (kWh)": register(home.net),
        "reservoir MWh": register(home.net),
        "home store kWh": 5 - home.net.groupby(home.index.date).transform(lambda day: (day - day.mean()).cumsum()),
        "growing load kWh": home.use * (1 + 20 * ramp),
        "flat load kWh": 1000 + rng.normal(0, 3, count),
    }


def test_what_merely_trends_is_not_differenced(home):
    frame = pd.DataFrame(trends(home), home.index)
    result = representative_days(frame, 1)
    np.testing.assert_array_equal(result.data.values.transpose(0, 2, 1).reshape(frame.shape), frame)
    (note,) = result.notes
    assert "may be a meter's running total: wind_MW, capacity_MWh, raised daily, interpolated;" in note


def test_a_doubtful_series_is_named_and_can_be_settled(home, tmp_path):
    totals = register(home.net.shift(freq="12h")["2011-07-02":][: 48 * 60])  # its roof exports at midnight
    values, notes = as_studied(totals, "kWh")
    assert (values == totals).all() and "may be a meter's running total: kWh" in notes
    assert "net running totals" in as_studied(totals, "kWh register")[1]
    assert not as_studied(totals, "interval kWh")[1]
    mixed(totals).to_frame("kWh").to_csv(tmp_path / "m.csv")
    assert "kWh may be a meter's running total" in refusal("meters", "days", tmp_path)
    with pytest.raises(InputError, match="--readings-are totals or energy"):
        Readings.of(mixed(totals).to_frame("kWh"))
    settled = representative_days(read_meters([tmp_path], readings_are="totals"), 1)
    np.testing.assert_allclose(settled.data.values.ravel()[:-1], np.diff(totals[::2]))
    assert not read_meters([tmp_path], readings_are="energy").totals.any()


@pytest.mark.parametrize("part", ["meters/ausgrid", "meters/london", "meters/uci", "series/tsam", "series/opsd-2019"])
def test_no_recording_is_taken_for_a_running_total(part):
    assert not read_meters([recordings(part) / "*.csv"]).totals.any()
