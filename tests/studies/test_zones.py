import copy
import itertools

import numpy as np
import pandapower
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandapower.networks import example_multivoltage
from pandapower.toolbox import reindex_buses
from sklearn.metrics import davies_bouldin_score, silhouette_score

from phasorwatch import InputError, find_zones
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.studies.zones.network import Network
from phasorwatch.studies.zones.scenarios import OperatingPoint
from phasorwatch.studies.zones.ties import Ties
from tests.support.commands import as_json, refusal, succeed
from tests.support.signals import grid

TIES = {"case39": "25-26,17-18,4-14,6-11", "case300": "19-87,8-14,4-16,62-144"}


def dense_distances(network, ends):
    incidence = network.incidence.toarray()
    inverse = np.linalg.pinv(incidence.T @ np.diag(network.susceptance) @ incidence, 1e-12)
    resistance = inverse.diagonal()[:, None] + inverse.diagonal() - 2 * inverse
    return np.array([(resistance[one] - resistance[other]) / 2 for one, other in ends])


def flows_mw(net, ties):
    """By pandapower's own tables, at each tie's first bus."""
    name = net.bus.name.astype(str)
    sent = {}
    for table, result, ends in ((net.line, net.res_line, ("from", "to")), (net.trafo, net.res_trafo, ("hv", "lv"))):
        for one, other in (ends, ends[::-1]):
            for a, b, mw in zip(table[f"{one}_bus"], table[f"{other}_bus"], result[f"p_{one}_mw"], strict=True):
                sent[f"{name[a]}-{name[b]}"] = sent.get(f"{name[a]}-{name[b]}", 0) + mw
    return np.array([sent[tie] for tie in ties])


def saved(net, folder):
    pandapower.to_json(net, folder / "net.json")
    return folder / "net.json"


@given(st.integers(2, 25), st.integers(0, 1000))
def test_distances_are_those_of_the_dense_pseudo_inverse(nodes, seed):
    rng = np.random.default_rng(seed)
    tree = [(node, rng.integers(node)) for node in range(1, nodes)]
    ends = np.array(tree + [rng.choice(nodes, 2, replace=False) for _ in range(nodes // 2)])
    network = Network(tuple(map(str, range(nodes))), ends, rng.uniform(1, 200, len(ends)))
    assert network.average_distance(ends[:3]) == pytest.approx(dense_distances(network, ends[:3]), abs=1e-9)
    assert len(np.unique(Ties.of(network).areas)) > 1


@pytest.mark.parametrize(("case", "sizes"), [("case39", [15, 24]), ("case300", [111, 189])])
def test_the_published_tie_lines_cut_the_published_areas(case, sizes):
    assert as_json("zones", case, "--tie-lines", TIES[case], "--k", 4)["area_buses"] == sizes


def test_k_has_the_best_silhouette_and_the_scores_are_scikit_learns():
    result = as_json("zones", "case39", "--tie-lines", "25-26,17-18")
    points, labels = dense_distances(OperatingPoint(grid("case39")).network, [(24, 25), (16, 17)]).T, result["labels"]
    assert result["silhouette"] == pytest.approx(silhouette_score(points, list(labels.values())), abs=1e-4)
    assert result["davies_bouldin"] == pytest.approx(davies_bouldin_score(points, list(labels.values())), abs=1e-4)
    others = [find_zones(grid("case39").net, "25-26,17-18", k=k, equivalent="paper") for k in range(2, 11)]
    assert result["k"] == max(others, key=lambda zones: zones.zoning.silhouette).zoning.k
    assert sorted(labels[bus] for bus in result["critical_buses"]) == list(range(result["k"]))


def test_the_silhouettes_zones_hold_even_if_the_slack_takes_its_power_elsewhere():
    net, expected = copy.deepcopy(grid("case39").net), find_zones(grid("case39").net, "25-26,17-18").zoning.labels
    for bus in (3, 15, 25):
        net.ext_grid.bus = bus
        assert find_zones(net, "25-26,17-18").zoning.labels.tolist() == expected.tolist()


def untidy_case14():
    """Two slack buses, phase shifters, parallel and open lines, elements out of service, and shuffled indices."""
    net = copy.deepcopy(grid("case14").net)
    pandapower.create_ext_grid(net, 8, 1.05, -12)
    net.trafo.loc[[0, 2], "shift_degree"] = 7, -5
    net.line.loc[3, "parallel"], net.line.loc[9, "in_service"], net.gen.loc[1, "in_service"] = 3, False, False
    pandapower.create_line_from_parameters(net, 3, 1, 1, 5, 30, 0, 1)
    pandapower.create_switch(net, 1, pandapower.create_line_from_parameters(net, 1, 3, 1, 5, 30, 0, 1), "l", False)
    reindex_buses(net, dict(enumerate(7 * np.random.default_rng(0).permutation(14))))
    return net


def case_and_ties(case):
    return (untidy_case14(), "2-4,4-7") if case == "untidy" else (copy.deepcopy(grid(case).net), TIES[case])


@pytest.mark.parametrize("case", [*TIES, "untidy"])
@pytest.mark.parametrize("flows", ["dc", "ac"])
def test_the_full_networks_flows_are_pandapowers(case, flows):
    net, names = case_and_ties(case)
    point = OperatingPoint(Grid.of(net))
    ties, changes = Ties.of(point.network, names), point.changes(2, np.random.default_rng(1))
    found = getattr(point, f"{flows}_flows")(ties, changes)
    added = pandapower.create_sgens(net, net.bus.index, 0.0)
    for change, row in zip(changes, found, strict=True):
        net.sgen.loc[added, "p_mw"] = 100 * change[point.grid.node]
        (pandapower.rundcpp if flows == "dc" else pandapower.runpp)(net, numba=False)
        assert 100 * row == pytest.approx(flows_mw(net, ties.names), abs=0.01)


@pytest.mark.parametrize(("case", "k"), [("case39", 12), ("case300", 30)])
def test_the_mean_flow_error_over_the_pairs_is_under_half_a_percent(case, k):
    pairs = itertools.combinations(TIES[case].split(","), 2)
    results = [find_zones(grid(case).net, pair, k=k, seed=3) for pair in pairs]
    assert np.mean([zones.trial.error_percent(zones.model) for zones in results]) < 0.5
    assert min(zones.trial.guess_error_percent for zones in results) > 10


@pytest.mark.parametrize(("case", "k"), [("case39", 12), ("case300", 30)])
def test_the_exported_network_solves_and_follows_the_full_one(case, k, tmp_path):
    ties = TIES[case].split(",")[:2]
    result = as_json("zones", case, "--tie-lines", ",".join(ties), "--k", k, "--out", tmp_path / "reduced.json")
    full, reduced = copy.deepcopy(grid(case).net), pandapower.from_json(tmp_path / "reduced.json")
    pandapower.runpp(reduced, numba=False)
    assert len(reduced.bus) == k + 4

    def both():
        for net in (full, reduced):
            pandapower.rundcpp(net, numba=False)
        return flows_mw(full, ties), reduced.res_line.p_from_mw.groupby(reduced.line.name).sum()[ties].to_numpy()

    base, reduced_base = both()
    assert reduced_base == pytest.approx(base, abs=0.01)
    more_mw = full.load.p_mw * np.random.default_rng(0).normal(0, 0.1, len(full.load))
    full.load.p_mw += more_mw
    by_zone = np.bincount([result["labels"][str(full.bus.name[bus])] for bus in full.load.bus], -more_mw, k)
    reduced.gen.loc[: k - 1, "p_mw"] += by_zone
    true, predicted = both()
    assert predicted - base == pytest.approx([by_zone @ tie["shift_factors"] for tie in result["ties"]], abs=0.01)
    assert np.abs(predicted - true).max() < 0.1 * np.abs(true - base).max()


def test_with_two_slack_buses_the_exported_network_has_the_fitted_flows():
    zones = find_zones(untidy_case14(), "2-4,4-7", k=5)
    net, changes = zones.reduced_network(), zones.trial.changes[-1]
    net.gen.loc[:4, "p_mw"] += 100 * np.bincount(zones.zoning.node_labels, changes)
    pandapower.rundcpp(net, numba=False)
    sent = pd.concat([net.res_line.p_from_mw.set_axis(net.line.name), net.res_trafo.p_hv_mw.set_axis(net.trafo.name)])
    assert sent[["2-4", "4-7"]].to_numpy() == pytest.approx(100 * zones.model.predict(changes), abs=1e-4)


def test_the_papers_equivalent_has_one_bus_a_zone_and_its_flows_are_those_of_the_export():
    zones = find_zones(grid("case39").net, "25-26,17-18", equivalent="paper")
    net, zoning = zones.reduced_network(), zones.zoning
    pandapower.rundcpp(net, numba=False)
    angles = np.radians(net.res_bus.va_degree.to_numpy())[zoning.labels[zoning.ties.buses]]
    assert len(net.bus) == zoning.k
    assert zones.model.base == pytest.approx(zoning.ties.susceptance * (angles[:, 0] - angles[:, 1]), abs=1e-5)


def test_max_error_takes_the_fewest_zones_that_meet_it():
    result = as_json("zones", "case39", "--tie-lines", "25-26,4-14", "--max-error", 1)
    fewer = as_json("zones", "case39", "--tie-lines", "25-26,4-14", "--k", result["k"] - 1)
    assert result["tie_flow_error_percent"] < 1 < fewer["tie_flow_error_percent"]


def test_across_a_whole_border_max_error_holds_for_the_single_lines_too():
    ties = as_json("zones", "case39", "--tie-lines", TIES["case39"], "--max-error", 1)["ties"]
    assert sum(tie["error_mw"] for tie in ties) < 0.011 * sum(abs(tie["mean_flow_mw"]) for tie in ties)
    ties = as_json("zones", "case118", "--max-error", 2)["ties"]
    assert max(tie["error_mw"] / tie["guess_error_mw"] for tie in ties) < 0.1


def test_by_default_the_ties_are_between_the_cases_areas_or_areas_that_are_found(tmp_path):
    net = grid("case39").net
    ends = [sorted(pair, key=net.bus.zone.get) for pair in net.line[["from_bus", "to_bus"]].to_numpy()]
    upwards = {f"{low + 1}-{high + 1}" for low, high in ends if net.bus.zone[low] < net.bus.zone[high]}
    assert set(as_json("zones", "case39")["tie_lines"]) == upwards
    assert "cut areas of 80, 38 buses" in succeed("zones", "case118", "--plot", tmp_path / "zones.svg")
    assert (tmp_path / "zones.svg").stat().st_size > 10_000


def test_switches_star_points_and_odd_names(tmp_path):
    net = example_multivoltage()
    net.bus.loc[net.bus.name == "Bus HV1", "name"] = "$x-1"
    options = ("--tie-lines", " $x-1 \u2013 bus hv2 ;", "--out", tmp_path / "out.json", "--plot", tmp_path / "p.png")
    result = as_json("zones", saved(net, tmp_path), *options)
    pandapower.rundcpp(net, numba=False)
    assert (result["tie_lines"], len(result["labels"])) == (["$x-1-Bus HV2"], len(net.bus))
    assert result["ties"][0]["mean_flow_mw"] == pytest.approx(flows_mw(net, ["$x-1-Bus HV2"])[0], abs=0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--tie-lines 25-99", "no bus '99'"),
        ("--tie-lines 25-27", "no line or transformer in service joins"),
        ("--tie-lines 25-25", "no line or transformer in service joins"),
        ("--tie-lines 25", "two buses with one hyphen"),
        ("--tie-lines 25-26,26-25", "named twice"),
        ("--tie-lines 2-30 --k 3", "allow 2 to 2 zones"),
        ("--k 3 --max-error 1", "not both"),
        ("--tie-lines 25-26 --max-error 0", "no number of zones meets"),
        ("--out reduced.txt", "must end in .json"),
    ],
)
def test_bad_options_are_refused_by_their_cause(options, cause):
    assert cause in refusal("zones", "case39", *options.split())


def test_islands_and_a_power_flow_without_solution_are_refused(tmp_path):
    net = copy.deepcopy(grid("case39").net)
    net.line.loc[net.line[["from_bus", "to_bus"]].isin([15, 18]).all(axis=1), "in_service"] = False
    assert "islands, and zones need one: no path leads from a slack bus to 19, 20, 33, 34" in refusal(
        "zones", saved(net, tmp_path)
    )
    net.gen.loc[net.gen.bus == 32, "slack"] = True
    with pytest.raises(InputError, match="in 2 islands"):
        find_zones(net)
    net = copy.deepcopy(grid("case39").net)
    net.load.p_mw *= 10
    assert "has no solution" in refusal("zones", saved(net, tmp_path))


def test_a_series_compensator_that_the_dc_model_would_leave_out_is_refused():
    net = copy.deepcopy(grid("case14").net)
    middle = pandapower.create_bus(net, 135)
    pandapower.create_tcsc(net, 0, middle, 1, -10, -20, 150, controllable=False)
    pandapower.create_line_from_parameters(net, 3, middle, 1, 5, 40, 0, 1)
    with pytest.raises(InputError, match="none of the tcsc"):
        find_zones(net)


def test_the_study_writes_its_tables_and_plots(tmp_path):
    tables = as_json("reproduce", "case39", "--folder", tmp_path)["case39"]
    assert [row["identical"] for row in tables["slack"]] == [39, 39]
    ac = tables["ac_flows"][-1]
    assert ac["fitted, 12 zones %"] < 0.5 < ac["Ward, told the outside's total %"] < ac["guessing %"]
    assert tables["convergence"][-1]["against the grid's own partition"] > 0.95
    assert tables["pool"][0]["net flow error %"] < 0.5 < tables["noise"][1]["net flow error %"]
    assert len(list(tmp_path.glob("case39-*.csv"))) == len(tables)
    assert len(list(tmp_path.glob("*.png"))) == 2
    assert "not 'case14'" in refusal("reproduce", "case14", "--folder", tmp_path)
