"""Where the page draws each bus: on the grid model's one-line diagram, or else by how the buses move."""

from typing import Any

import numpy as np

from phasorwatch.consumers.snapshot import StreamSnapshot
from phasorwatch.stream.areas.tracker import FIRST_FIT
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.faults.location import GridModel
from phasorwatch.stream.placement import likeness_positions

_SCALE = 10_000  # places are whole numbers up to this


def diagram_version(stream: StreamSnapshot) -> str:
    """It changes when the diagram should be drawn again: one from measurements follows the areas."""
    labels = stream.areas.all_labels.tobytes() if stream.areas and not _fits(stream) else b""
    return f"{hash((stream.layout.buses, labels)):x}"


def diagram(stream: StreamSnapshot) -> dict[str, Any]:
    buses, areas = list(stream.layout.buses), stream.areas
    if stream.grid and _fits(stream):
        source, (others, places, links) = "model", _on_model(stream.grid, stream.layout.buses)
    else:
        source, others, links = "none", [], np.zeros((0, 2), np.int64)
        places = np.full((len(buses), 2), np.nan)
        if areas and areas.k and len(areas.all_points) >= FIRST_FIT:
            source, known = "measurements", np.flatnonzero(areas.all_labels >= 0)
            places[known], links = likeness_positions(areas.all_points[:, known], areas.all_labels[known])
            links = known[links]
    places = _with_strays(places)
    places -= places.min(axis=0)
    return {
        "version": diagram_version(stream),
        "source": source,
        "buses": buses,
        "other_buses": others,
        "places": np.rint(places * _SCALE / (places.max() or 1)).astype(int).tolist(),
        "links": links.tolist(),
    }


def _fits(stream: StreamSnapshot) -> bool:
    return stream.grid is not None and stream.grid.has_any_of(stream.layout.buses)


def _on_model(grid: GridModel, buses: tuple[str, ...]) -> tuple[list[str | None], Floats, Ints]:
    """The names of the nodes that have no PMU, the places of the buses and then of those, and the branches."""
    nodes = grid.nodes_of(buses)
    unmeasured = np.setdiff1d(np.arange(len(grid.positions)), nodes)
    drawn = np.concatenate([nodes, unmeasured])
    point = np.zeros(len(grid.positions), np.int64)
    point[drawn[drawn >= 0]] = np.flatnonzero(drawn >= 0)
    names = dict(zip(grid.node[::-1].tolist(), grid.buses[::-1], strict=True))
    ends = np.column_stack(grid.admittance.nonzero())
    places = np.where(drawn[:, None] >= 0, grid.positions[drawn], np.nan)
    return [names.get(node) for node in unmeasured.tolist()], places, point[ends[ends[:, 0] < ends[:, 1]]]


def _with_strays(places: Floats) -> Floats:
    """Buses that have no place stand in rows under the others."""
    strays = np.isnan(places[:, 0])
    placed = places[~strays] if not strays.all() else np.zeros((1, 2))
    in_row = max(int(np.sqrt(2 * len(places))), 1)
    row, column = np.divmod(np.arange(strays.sum()), in_row)
    places[strays] = placed.min(axis=0) + np.column_stack([column, -1 - row]) * (np.ptp(placed[:, 0]) or 1) / in_row
    return places
