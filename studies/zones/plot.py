"""The zones on the one-line diagram, in the space that was clustered, and as the paper's low-rank graph."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.areas.scores import couplings
from phasorwatch.studies import plots
from phasorwatch.studies.zones.zoning import Zoning

_MOST_NAMED_BUSES, _MOST_NAMED_TIES = 60, 8


def plot(grid: Grid, zoning: Zoning, path: Path) -> None:
    figure = plots.new_figure(13, 8)
    panels = figure.subplot_mosaic("AB\nAC", width_ratios=(1.7, 1))
    _diagram(panels["A"], grid, zoning)
    _distances(panels["B"], zoning)
    _low_rank_graph(panels["C"], zoning)
    plots.save(figure, path)


def _scatter(axes: Any, places: Any, zoning: Zoning) -> None:
    size = float(np.clip(4000 / len(places), 3, 70))
    for zone in range(zoning.k):
        axes.scatter(*places[zoning.labels == zone].T, size, zorder=2, linewidths=0, **plots.style(zone))
    axes.scatter(*places[zoning.pilots].T, 2 * size + 70, facecolors="none", edgecolors="black", zorder=3)


def _diagram(axes: Any, grid: Grid, zoning: Zoning) -> None:
    positions, ties = grid.positions, zoning.ties
    axes.add_collection(LineCollection(list(positions[grid.branch_ends]), colors="0.75", linewidths=0.7))
    axes.add_collection(LineCollection(list(positions[ties.ends]), colors="black", linewidths=2.5))
    _scatter(axes, positions[grid.node], zoning)
    if len(grid.buses) <= _MOST_NAMED_BUSES:
        named = list(zip(grid.buses, positions[grid.node], strict=True))
    else:
        named = list(zip(ties.names, positions[ties.ends].mean(axis=1), strict=True))[:_MOST_NAMED_TIES]
    for name, place in named:
        axes.annotate(plots.literal(name), place, xytext=(7, 6), textcoords="offset points", fontsize=9)
    axes.set(title=f"{zoning.k} zones. Tie-lines are bold, and critical buses ringed", aspect="equal")
    axes.axis("off")


def _distances(axes: Any, zoning: Zoning) -> None:
    points, labels = zoning.points.T, [f"Distance to {plots.literal(name)} (pu)" for name in zoning.ties.names]
    if len(labels) == 1:
        points, labels = np.column_stack([points, zoning.labels]), [*labels, "Zone"]
    elif len(labels) > 2:
        centred = points - points.mean(axis=0)
        points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
        labels = ["First principal component (pu)", "Second principal component (pu)"]
    _scatter(axes, points, zoning)
    axes.set(title="Average electrical distance", xlabel=labels[0], ylabel=labels[1])
    axes.grid(alpha=0.3)


def _low_rank_graph(axes: Any, zoning: Zoning) -> None:
    turns = 2 * np.pi * np.arange(zoning.k) / zoning.k
    places, edges = np.column_stack([np.sin(turns), np.cos(turns)]), couplings(zoning.centroids)
    ends, strengths = [[edge["from"], edge["to"]] for edge in edges], np.array([edge["coupling"] for edge in edges])
    axes.add_collection(LineCollection(list(places[ends]), colors="0.3", linewidths=4 * strengths, alpha=0.5))
    sizes = np.bincount(zoning.labels)
    for zone, place in enumerate(places):
        axes.scatter(*place, 40 + 300 * sizes[zone] / sizes.max(), zorder=2, **plots.style(zone))
        axes.annotate(str(zone), 1.2 * place, ha="center", va="center", fontsize=min(10, 400 / zoning.k))
    axes.set(title="The zones, by size and coupling", aspect="equal", xlim=(-1.35, 1.35), ylim=(-1.35, 1.35))
    axes.axis("off")
