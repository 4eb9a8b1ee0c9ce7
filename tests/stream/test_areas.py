import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.cluster import KMeans
from sklearn.metrics import davies_bouldin_score, mutual_info_score, silhouette_score

from phasorwatch import Monitor
from phasorwatch.stream.areas import kmeans, scores
from phasorwatch.stream.areas.sketch import Sketch
from tests.support.signals import AmbientModel, as_block, block_of_angles, grid, simulate, summary

labellings = st.integers(4, 30).flatmap(lambda n: st.tuples(*[st.lists(st.integers(0, 4), min_size=n, max_size=n)] * 2))


def labels_of(clustering):
    return np.array(list(clustering["labels"].values()))


@given(labellings)
def test_r_pos_is_the_correlation_of_co_membership(pair):
    together = [[a == b for a, b in itertools.combinations(labels, 2)] for labels in pair]
    expected = abs(np.corrcoef(together)[0, 1]) if all(0 < sum(each) < len(each) for each in together) else 0
    assert scores.r_pos(*map(np.array, pair)) == pytest.approx(expected, abs=1e-9)


@given(labellings)
def test_variation_of_information_agrees_with_scikit_learn(pair):
    expected = sum(entropy(np.bincount(labels)) for labels in pair) - 2 * mutual_info_score(*pair)
    assert scores.variation_of_information(*map(np.array, pair)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_warm_fit_is_scikit_learns_from_the_same_start(seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(200) % 4
    points = (rng.normal(size=(6, 4))[:, truth] + 0.7 * rng.normal(size=(6, 200))).astype(np.float32)
    start = np.where(rng.random(200) < 0.5, truth, rng.integers(4, size=200))
    expected = KMeans(4, init=kmeans.centroids(points, start, 4), n_init=1, tol=0).fit(points.T)
    fitted = kmeans.warm_fit(points, start)
    assert fitted.tolist() == expected.labels_.tolist()
    assert kmeans.inertia(points, fitted) == pytest.approx(expected.inertia_, rel=1e-4)


@given(labellings, st.integers(0, 99))
def test_the_silhouette_and_davies_bouldin_are_scikit_learns(pair, seed):
    labels = np.array(pair[0])
    points = 50 + np.random.default_rng(seed).normal(size=(3, len(labels)))
    scored = 1 < len(set(labels)) < len(labels)
    for own, theirs in ((scores.silhouette, silhouette_score), (scores.davies_bouldin, davies_bouldin_score)):
        assert own(points, labels) == (pytest.approx(theirs(points.T, labels), rel=1e-4, abs=1e-6) if scored else None)


def test_the_cold_fit_is_as_good_as_scikit_learns_and_stops_at_the_points_that_differ():
    ratios = []
    for seed in range(12):
        points = AmbientModel(grid("case300")).angles(20, np.random.default_rng(seed)).astype(np.float32)
        theirs = KMeans(8, n_init=10, random_state=seed).fit(points.T).inertia_
        ratios.append(kmeans.inertia(points, kmeans.cold_fit(points, 8, seed)) / theirs)
    assert np.mean(ratios) == pytest.approx(1, abs=0.01)
    assert len(set(kmeans.cold_fit(np.float32([[0, 0, 1, 1, 5, 5]]), 5, 0))) == 3


def test_labels_are_matched_across_a_new_k():
    old = np.array([0, 0, 1, 1, 1, 1, 2, 2])
    assert kmeans.match_labels(np.array([3, 3, 2, 2, 2, 0, 1, 1]), old).tolist() == [0, 0, 1, 1, 1, 3, 2, 2]


def test_the_sketch_keeps_the_distances_between_buses_and_fills_in_a_missing_one():
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(205, 6)) @ rng.normal(size=(6, 50))
    observations -= observations.mean(axis=1, keepdims=True)
    sketch = Sketch(50, memory=np.inf)
    for observation in observations[1:]:
        sketch.add(observation)
    assert sketch.points.T @ sketch.points == pytest.approx(observations[1:].T @ observations[1:] / 204, abs=1e-4)
    holed = np.where(np.arange(50) % 7, observations[0] + 3, np.nan).astype(np.float32)
    sketch.complete(holed)
    assert holed == pytest.approx(observations[0], abs=0.01)


@pytest.mark.parametrize("case", ["case39", "case300"])
def test_the_areas_reach_the_grids_own_partition_at_twice_the_papers_pace(case):
    model, found = AmbientModel(grid(case)), {25: [], 50: [], 60: [], 120: []}
    for seed in range(20):
        rng, monitor = np.random.default_rng(seed), Monitor()
        for windows, block in enumerate(block_of_angles(model.angles(120, rng), rng).split(10), 1):
            monitor.process(block)
            if windows in found:
                areas = monitor.analysis.areas
                found[windows].append(scores.r_pos(areas.labels, model.partition(areas.k)))
    medians = {windows: np.median(values) for windows, values in found.items()}
    print(medians)
    assert min(medians[25], medians[50]) >= 0.90
    assert min(medians[60], medians[120]) >= 0.95


@pytest.mark.parametrize("buses", [3, 4, 6, 12, 39, 300])
@pytest.mark.parametrize("kind", ["white", "uneven", "walk"])
def test_pure_noise_never_converges(buses, kind):
    rng, monitor = np.random.default_rng(buses), Monitor()
    noise = 0.05 * rng.standard_normal((600, buses))
    noise = {"white": noise, "uneven": noise * np.exp(rng.normal(0, 1.2, buses)), "walk": noise.cumsum(axis=0)}[kind]
    for block in block_of_angles(noise, rng).split(10):
        monitor.process(block)
        assert not monitor.analysis.areas.converged
    assert monitor.analysis.areas.observations > 500


@pytest.mark.parametrize(
    ("case", "one", "other"), [("case39", "16", "17"), ("case39", "1", "2"), ("case300", "42", "46")]
)
def test_a_line_trip_is_followed_within_two_minutes(case, one, other):
    block, _ = simulate(case, 420, f"trip,at=300,bus={one},to={other}", seed=1)
    before, after = summary(block.slice(0, 9000))["clustering"], summary(block)
    expected = AmbientModel(grid(case).without_line(one, other)).partition(after["clustering"]["k"])
    (regrouping,) = [event for event in after["events"] if event["kind"] == "regrouping"]
    assert 300 < regrouping["offset_s"] < 420
    assert scores.r_pos(labels_of(before), expected) < 0.9 <= scores.r_pos(labels_of(after["clustering"]), expected)


def test_a_busier_hour_is_no_regrouping():
    rng = np.random.default_rng(0)
    angles = AmbientModel(grid("case39")).angles(900, rng) * np.repeat([1, 3, 1], 300)[:, None]
    assert summary(block_of_angles(angles, rng))["events"] == []


def test_faults_bad_data_and_the_loss_of_any_pmu_leave_the_areas_alone():
    clean, _ = simulate("case39", 400, seed=2)
    every_s = {"fault": 20, "dropout": 3, "zeros": 9, "frozen": 20, "spike": 5, "clock_loss": 30, "load_step": 100}
    spoiled, _ = simulate("case39", 400, "dropout,at=200,for=200,bus=1", every_s=every_s, calm_s=150, seed=2)
    result = summary(spoiled)
    assert result["clustering"]["labels"] == summary(clean)["clustering"]["labels"]
    assert "regrouping" not in [event["kind"] for event in result["events"]]


def test_the_report_names_a_pilot_for_each_area_and_couples_every_pair():
    report = summary(simulate("case39", 200)[0])["clustering"]
    k = report["k"]
    assert sorted(report["labels"][bus] for bus in report["critical_buses"]) == list(range(k))
    assert (len(report["graph"]), max(edge["coupling"] for edge in report["graph"])) == (k * (k - 1) // 2, 1)
    assert report["converged"]
    assert 0.45 < report["silhouette"] < 0.75
    assert 0 < report["davies_bouldin"] < 1


@pytest.mark.parametrize("case", ["case39", "case57", "case300"])
def test_the_critical_buses_predict_the_others_better_than_95_percent_of_random_sets(case):
    block, _ = simulate(case, 700, rate_fps=10, seed=5)
    chosen = [block.layout.bus_index[bus] for bus in summary(block.slice(0, 3000))["clustering"]["critical_buses"]]
    angles = np.unwrap(block.quantity("va_ang")[3000:].astype(float), period=360, axis=0).reshape(400, 10, -1).mean(1)
    angles -= angles.mean(axis=1, keepdims=True)

    def error(buses):
        known, others = np.c_[angles[:, buses], np.ones(400)], np.delete(angles, buses, axis=1)
        return np.square(known[200:] @ np.linalg.lstsq(known[:200], others[:200])[0] - others[200:]).mean()

    rng = np.random.default_rng(0)
    beaten = np.mean(
        [error(rng.choice(angles.shape[1], len(chosen), replace=False)) for _ in range(400)] > error(chosen)
    )
    print(case, len(chosen), beaten)
    assert beaten > 0.95


def test_the_critical_buses_stand_nearly_still_on_an_unchanged_grid():
    block, monitor, chosen = simulate("case300", 700, rate_fps=10, seed=5)[0], Monitor(), []
    for piece in block.split(100):
        monitor.process(piece)
        chosen.append({pilot["pilot"] for pilot in monitor.analysis.area_report().pilots})
    assert len(set.union(*chosen[13:])) < 1.5 * len(chosen[-1])


def test_without_angles_the_areas_come_from_magnitudes():
    rng, groups = np.random.default_rng(0), np.arange(12) % 3
    slow = np.repeat(rng.normal(0, 5e-4, (150, 3)), 30, axis=0)[:, groups]
    values = 230e3 * (1 + slow + rng.normal(0, 2e-4, slow.shape))[:, None]
    report = summary(as_block(values, quantities=("v_mag",)))["clustering"]
    assert (report["feature"], report["converged"]) == ("magnitude", True)
    assert scores.r_pos(labels_of(report), groups) == 1


def test_too_few_buses_or_no_motion_gives_no_areas():
    assert summary(block_of_angles(np.zeros((30, 2)), np.random.default_rng(0)))["clustering"] is None
    still = summary(as_block(np.ones((900, 2, 5)), quantities=("v_mag", "v_ang")))["clustering"]
    assert (still["k"], still["labels"], still["r_pos"], still["converged"]) == (None, {}, None, False)
