"""phasorwatch zones"""

import json
from argparse import Namespace
from collections import defaultdict
from typing import Any

import pandapower

from phasorwatch.cli.logs import log
from phasorwatch.cli.progress import progress_bar
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies import plots
from phasorwatch.studies.zones.study import find_zones

_MOST_TIES_LISTED = 20


def run(arguments: Namespace) -> None:
    plots.check_output(arguments.out, ".json")
    plots.check_plot(arguments.plot)
    with progress_bar("AC power flows") as advance:
        zones = find_zones(
            arguments.case,
            arguments.tie_lines or (),
            k=arguments.k,
            max_error_percent=arguments.max_error,
            max_k=arguments.max_k,
            equivalent=arguments.equivalent,
            ac=arguments.ac,
            seed=arguments.seed,
            on_progress=advance,
        )
    if arguments.out:
        net = zones.reduced_network()
        arguments.out.write_text(pandapower.to_json(net), "utf-8")
        try:
            Grid.solve(net)
        except InputError:
            log.warning("%s solves with a DC power flow only: its angles are too far apart for AC", arguments.out)
    if arguments.plot:
        from phasorwatch.studies.zones.plot import plot

        plot(zones.trial.point.grid, zones.zoning, arguments.plot)
    result = zones.to_dict()
    print(json.dumps(result) if arguments.json else "\n".join(_lines(result)))
    if not arguments.json and arguments.k is None and arguments.max_error is None:
        print("The silhouette chose k. For accurate flows, try --max-error 0.5")


def _lines(result: dict[str, Any]) -> list[str]:
    members = defaultdict(list)
    for bus, zone in result["labels"].items():
        members[zone].append(bus)
    areas = result["area_buses"]
    cut = f"cut areas of {listing(list(map(str, areas)))} buses" if len(areas) > 1 else "alone do not cut the network"
    figures = {
        "silhouette": result["silhouette"],
        "Davies-Bouldin": result["davies_bouldin"],
        "variation of information over seeds": result["variation_of_information"],
    }
    return [
        f"Tie-lines {listing(result['tie_lines'])} {cut}",
        f"Zones: {result['k']} ({', '.join(f'{name} {x:.2f}' for name, x in figures.items() if x is not None)})",
        *(f"  zone {z['zone']} (spread {z['spread']:.2g} pu): {listing(members[z['zone']])}" for z in result["zones"]),
        f"Critical buses: {listing(result['critical_buses'])}",
        *_flow_lines(result["equivalent"], "DC", result),
        *(_flow_lines(result["equivalent"], "AC", result["ac"]) if result["ac"] else []),
    ]


def _flow_lines(equivalent: str, flows: str, trial: dict[str, Any]) -> list[str]:
    error, guess = trial["tie_flow_error_percent"], trial["guess_error_percent"]
    net = "no net flow" if error is None else f"net flow off by {error:.3g}%; guessing the mean, by {guess:.3g}%"
    lines = [f"The {equivalent} equivalent, in {trial['held_out_scenarios']} held-out {flows} scenarios: {net}"]
    for tie in trial["ties"][:_MOST_TIES_LISTED]:
        lines.append(
            f"  {printable(tie['name']):<14}{tie['mean_flow_mw']:>10,.1f} MW, off by {tie['error_mw']:.3g} MW; "
            f"guessing, by {tie['guess_error_mw']:.3g} MW"
        )
    return lines + ["  and more; --json lists all"] * (len(trial["ties"]) > _MOST_TIES_LISTED)
