import csv
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score

from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.days import cleaning
from phasorwatch.studies.meters.days.study import representative_days
from tests.support.commands import as_json, refusal, succeed
from tests.support.services import recordings

METHODS = ("kmeans", "gmm", "dbscan", "hierarchical")


def table(days, names=None):
    """From days × per_day × series."""
    count, per_day, series = days.shape
    index = pd.date_range("2026-01-01", periods=count * per_day, freq=pd.Timedelta(days=1) / per_day)
    return pd.DataFrame(days.reshape(-1, series), index, names or list("abcdef")[:series], dtype=float)


def planted(seed=0, kinds=4, days=80):
    random = np.random.default_rng(seed)
    truth = random.permutation(np.arange(days) % kinds)
    shapes = random.random((kinds, 24, 2))[truth] + random.normal(0, 0.03, (days, 24, 2))
    return table((shapes + 1) * [1, 5000]), truth


def rows_of(frame, per_day=24):
    return ((frame - frame.min()) / (frame.max() - frame.min())).to_numpy().reshape(len(frame) // per_day, -1)


@pytest.fixture(scope="module")
def year():
    frame = pd.read_csv(recordings("series/tsam/testdata.csv"), index_col=0)
    return table(frame.to_numpy().reshape(365, 24, 4), list(frame.columns))


@pytest.mark.parametrize("method", METHODS)
def test_planted_days_and_their_number_are_found(method):
    frame, truth = planted()
    result = representative_days(frame, method=method)
    assert adjusted_rand_score(truth, result.assignment) == 1
    assert result.weights.tolist() == [20] * 4


def test_the_elbow_of_many_days_comes_from_a_sample_and_its_errors_from_all():
    frame, truth = planted(days=1200)
    result = representative_days(frame)
    assert adjusted_rand_score(truth, result.assignment) == 1
    assert result.elbow[4] == pytest.approx(result.rmse)


def test_kmeans_finds_the_optimum_of_an_exhaustive_search():
    partitions = np.array(list(itertools.product(range(3), repeat=8)))
    members = partitions[:, None, :] == np.arange(3)[:, None]
    for seed in range(5):
        frame = table(np.random.default_rng(seed).random((8, 4, 2)))
        rows = rows_of(frame, 4)
        explained = (((members @ rows) ** 2).sum(axis=2) / np.maximum(members.sum(axis=2), 1)).sum(axis=1)
        least = np.sqrt(((rows**2).sum() - explained.max()) / rows.size)
        assert representative_days(frame, 3).rmse == pytest.approx(least)


def test_kmeans_is_as_good_as_a_hundred_restarts_and_repeats(year):
    rows = rows_of(year)
    result = representative_days(year, 10)
    assert result.rmse <= np.sqrt(KMeans(10, n_init=100, random_state=0).fit(rows).inertia_ / rows.size)
    assert representative_days(year, 10).to_dict() == result.to_dict()


def test_hierarchical_and_dbscan_agree_with_scikit_learn_on_the_days_themselves(year):
    rows = rows_of(year)
    ward = representative_days(year, 10, method="hierarchical")
    assert adjusted_rand_score(AgglomerativeClustering(10).fit_predict(rows), ward.assignment) == 1
    theirs = DBSCAN(0.07 * np.sqrt(96), min_samples=5).fit_predict(rows)
    dense = representative_days(year, method="dbscan", eps=0.07)
    assert dense.k == theirs.max() + 1 > 1
    assert dense.counts["noise_days"] == (theirs < 0).sum() > 0
    assert adjusted_rand_score(theirs[theirs >= 0], dense.labels[theirs >= 0]) == 1
    assert dense.weights.sum() == 365
    assert representative_days(year, 3, method="dbscan").k <= 3


def test_a_mixture_tells_a_tight_group_from_a_wide_one_where_kmeans_cannot():
    truth = np.arange(300) % 2
    spread = np.where(truth, 1.0, 0.1)[:, None, None]
    frame = table(np.random.default_rng(0).normal(size=(300, 4, 1)) * spread + truth[:, None, None])
    mixture, plain = (representative_days(frame, 2, method=method).labels for method in ("gmm", "kmeans"))
    assert adjusted_rand_score(truth, mixture) > 0.95 > 0.8 > adjusted_rand_score(truth, plain)


def test_standard_scaling_is_not_blinded_by_one_outlier():
    random, truth = np.random.default_rng(0), np.arange(200) % 2
    days = np.stack([truth[:, None] + random.normal(0, 0.01, (200, 24)), random.random((200, 1)) * np.ones(24)], 2)
    days[0, 0, 0] = 15
    by_range, standard = (representative_days(table(days), 2, scaling=way).labels for way in ("range", "standard"))
    assert adjusted_rand_score(truth, standard) > 0.95 > 0.1 > adjusted_rand_score(truth, by_range)


def test_errors_match_a_worked_example():
    result = representative_days(table(np.array([[0, 4], [2, 0]])[:, :, None]), 1)
    assert result.profiles["a"].tolist() == [1, 2]
    # Off by 1, 2, 1, 2; sorted, 0 0 2 4 against 1 1 2 2; the range is 4.
    assert (result.rmse, result.duration_rmse) == pytest.approx((np.sqrt(10 / 4) / 4, np.sqrt(6 / 4) / 4))
    assert result.errors.loc["a", ["mae", "peak", "represented_peak"]].tolist() == [0.375, 4, 2]


def test_real_days_are_the_members_nearest_their_centroids(year):
    result, rows = representative_days(year, 6, representation="real"), rows_of(year)
    for day, date in result.days["date"].items():
        members = np.flatnonzero(result.labels == day)
        assert members[((rows[members] - rows[members].mean(axis=0)) ** 2).sum(axis=1).argmin()] == date.dayofyear - 1
        assert np.array_equal(result.profiles.loc[day], year.loc[f"{date:%F}"])


def test_duration_keeps_the_curve_the_peaks_the_totals_and_the_dark_nights(year):
    plain, shaped = representative_days(year, 10), representative_days(year, 10, representation="duration")
    rebuilt = shaped.reconstruct()
    assert shaped.duration_rmse < plain.duration_rmse / 5
    assert shaped.rmse < 1.1 * plain.rmse
    assert rebuilt.max().equals(year.max()) and rebuilt.min().equals(year.min())
    assert rebuilt.sum().to_numpy() == pytest.approx(year.sum().to_numpy(), rel=1e-12)
    assert not rebuilt["GHI"].between_time("22:00", "02:00").any()


def test_a_spike_that_no_cluster_could_repeat_gets_a_day_of_its_own():
    days = np.zeros((60, 24, 2))
    days[:, :, 0] = np.arange(60)[:, None] % 3
    days[7, 12, 1] = 9
    result = representative_days(table(days), 3, representation="duration")
    assert (result.k, result.weights.min()) == (3, 1)
    assert result.reconstruct()["b"].agg(["max", "sum"]).tolist() == [9, 9]
    with pytest.raises(InputError, match="cannot keep every peak"):
        representative_days(table(days), 1, representation="duration")


@pytest.mark.parametrize("representation", ["centroid", "real", "duration"])
def test_extreme_days_stay_as_they_were(year, representation):
    wanted = {"max:Load": year["Load"].idxmax(), "min:T": year["T"].idxmin()}
    wanted["min-total:Wind"] = year["Wind"].resample("D").sum().idxmin()
    wanted["max-total:GHI"] = year["GHI"].resample("D").sum().idxmax()
    result = representative_days(year, 8, extremes=list(wanted), representation=representation)
    assert result.k == 8
    for wish, stamp in wanted.items():
        day = result.assignment[stamp.normalize()]
        assert (result.weights[day], result.extremes[day]) == (1, [wish])
        assert np.array_equal(result.profiles.loc[day], year.loc[f"{stamp:%F}"])


@pytest.mark.parametrize("seed", range(60))
def test_laws_hold_for_any_series(seed):
    random = np.random.default_rng(seed)
    shape = (random.integers(12, 40), random.choice([2, 4, 24]), random.integers(1, 4))
    days = [
        random.normal(size=shape),
        random.lognormal(0, 3, shape),
        random.integers(0, 3, (4, *shape[1:]))[random.integers(0, 4, shape[0])] + np.arange(shape[1])[:, None],
        (random.random(shape) < 0.1) * random.choice([-5.0, 1.0], shape) + np.eye(*shape[:2])[:, :, None],
        1e9 + random.random(shape),
    ][seed % 5]
    frame, extremes = table(days), ["max:a"] * (seed % 3 == 0)
    k, method = int(random.integers(3, 12)), METHODS[seed % 4]
    for representation in ("centroid", "duration"):
        result = representative_days(frame, k, method=method, representation=representation, extremes=extremes)
        rebuilt, span = result.reconstruct(), np.ptp(days, axis=(0, 1))
        assert result.k <= k and result.weights.min() > 0 and result.weights.sum() == len(days)
        assert result.assignment[result.days["date"]].tolist() == list(range(result.k))
        assert (abs(rebuilt.mean() - frame.mean()) <= 1e-5 * span).all()
        assert result.rmse == pytest.approx(np.sqrt((((rebuilt - frame) / span) ** 2).mean().mean()))
        assert result.duration_rmse <= result.rmse + 1e-12
    assert rebuilt.max().equals(frame.max()) and rebuilt.min().equals(frame.min())


def test_short_gaps_are_bridged_and_days_with_long_ones_left_out():
    frame = table(100.0 + np.arange(10 * 24).reshape(10, 24, 1))
    holed = frame.drop(frame.index[[30, 31, 100, 101, 102]])
    holed.iloc[-1] = np.nan
    result = representative_days(holed, 9)
    assert result.to_dict()["left_out"] == ["2026-01-05"]
    assert (result.counts["interpolated_readings"], result.counts["days_left_out"]) == (3, 1)
    assert result.reconstruct()["a"].tolist() == [*range(100, 196), *range(220, 339), 338]
    strict = representative_days(holed, 2, fill_hours=0)
    assert strict.weights.sum() == 7
    assert any("highest reading lies on a day that is left out" in note for note in strict.notes)


def test_constant_and_sparse_series_are_named_and_change_nothing():
    frame, _ = planted()
    result = representative_days(frame.assign(flat=0.1, late=frame["a"].iloc[-48:]), 4, extremes="max:a")
    assert result.rmse == pytest.approx(representative_days(frame, 4, extremes="max:a").rmse)
    assert (result.profiles["flat"] == 0.1).all() and result.to_dict()["series"]["flat"]["rmse"] is None
    assert [note.rpartition(": ")[2] for note in result.notes] == ["late", "flat"]


def test_equal_days_make_fewer_than_k():
    result = representative_days(table(np.random.default_rng(0).random((2, 24, 1))[np.arange(10) % 2]), 5)
    assert (result.weights.tolist(), result.notes) == ([5, 5], ["kmeans finds only 2 distinct days, not 5"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"k": 81}, "only 80 days"),
        ({"k": 2.5}, "whole number"),
        ({"method": "ward"}, "method must be one of"),
        ({"extremes": ["max:c"]}, "names no series"),
        ({"extremes": ["top"]}, "must be KIND"),
        ({"extremes": ["max"], "k": 2}, "at least 3"),
        ({"eps": 0.1}, "DBSCAN's radius"),
        ({"method": "dbscan", "eps": 1e-6}, "raise eps"),
        ({"method": "dbscan", "eps": 0.1, "k": 2}, "finds 4 clusters"),
        ({"method": "dbscan", "core_days": 99}, "too little data"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        representative_days(planted()[0], **settings)


def test_data_that_cannot_be_represented_is_refused():
    frame, _ = planted()
    for data, cause in (
        (frame.iloc[:30], "too little data"),
        (frame * 0, "every series is constant"),
        (table(np.ones((cleaning.MOST_DAYS + 1, 2, 1))), "7,401 days are too many"),
    ):
        with pytest.raises(InputError, match=cause):
            representative_days(data)


def test_progress_rises_to_one_and_the_elbow_curve_holds_real_errors():
    frame, shares = planted()[0], []
    result = representative_days(frame, on_progress=shares.append)
    assert len(shares) > 10 and shares == sorted(shares) and shares[-1] == 1
    assert result.elbow[4] == pytest.approx(result.rmse)


@pytest.mark.parametrize(
    ("pattern", "days"),
    [
        ("series/tsam/*.csv", 365),
        ("series/opsd-2019/*.csv", 365),
        ("meters/ausgrid/*.csv", 366),
        ("meters/uci/*.csv", 1441),
        ("meters/london/*.csv", 302),
        ("meters/london/MAC000016.csv", None),
    ],
)
def test_every_recording_works_with_no_option(pattern, days):
    found = as_json("meters", "days", *sorted(recordings().glob(pattern)))
    weights = [day["weight"] for day in found["days"]]
    assert np.bincount(list(found["assignment"].values())).tolist() == weights
    assert sum(weights) == days if days else 10 < sum(weights) <= 15
    assert 2 <= found["k"] <= 12 and found["rmse"] < found["elbow"][0]["rmse"]


def test_the_command_writes_tables_and_plots_with_names_as_text(tmp_path):
    frame = planted()[0].set_axis(["=1+1", "$x^$\x1b[2J"], axis=1).assign(unused=1.0)
    frame.rename_axis("time").to_csv(tmp_path / "in.csv")
    files = {"out": "days.csv", "assignment": "dates.csv", "plot": "days.svg", "elbow": "elbow.svg"}
    options = [each for option, name in files.items() for each in (f"--{option}", tmp_path / name)]
    text = succeed("meters", "days", tmp_path / "in.csv", "--k", 4, "--columns", ",".join(frame.columns[:2]), *options)
    assert "Representative days: 4" in text and "\x1b" not in text
    with (tmp_path / "days.csv").open() as file:
        head, *rows = csv.reader(file)
    assert head == ["day", "date", "weight", "time", "'=1+1", frame.columns[1]] and len(rows) == 4 * 24
    assert sum(int(row[2]) * float(row[4]) for row in rows) == pytest.approx(frame["=1+1"].sum())
    assert pd.read_csv(tmp_path / "dates.csv")["day"].value_counts().tolist() == [20] * 4
    assert "Duration curve" in (tmp_path / "days.svg").read_text()
    assert "Elbow" in (tmp_path / "elbow.svg").read_text()
    assert "must end in .csv" in refusal("meters", "days", tmp_path / "in.csv", "--out", tmp_path / "days.txt")
    assert "only 80 days" in refusal("meters", "days", tmp_path / "in.csv", "--k", 100)
