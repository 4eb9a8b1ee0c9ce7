"""Runs every part of the study, and writes its tables, its plots and one page that shows them all."""

import csv
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import significant
from phasorwatch.studies import plots
from phasorwatch.studies.paper import observations, zones
from phasorwatch.studies.paper.cases import PUBLISHED, Case, Rows
from phasorwatch.studies.zones.plot import plot as plot_zones

_PARTS: dict[str, tuple[str, Callable[[Case], Rows]]] = {
    "areas": ("The areas that the tie-lines cut", zones.areas),
    "slack": ("Independence of the slack bus", zones.slack_independence),
    "dc_flows": ("Net DC flow of each pair of tie-lines, and its error on held-out scenarios", zones.dc_flows),
    "ac_flows": ("The error against AC power flows", zones.ac_flows),
    "spread": ("Spread within the zones, in per unit and as shares of the spread of all buses", zones.spreads),
    "convergence": ("r_pos against the number of observations", observations.convergence),
    "pool": ("Zones and factors from a part of the observations", observations.smaller_pool),
    "noise": ("The same from noisy observations", observations.noise),
    "scores": ("The three scores", zones.three_scores),
}


def reproduce(
    names: Sequence[str], folder: Path, seed: int, on_progress: Callable[[float], None]
) -> dict[str, dict[str, Rows]]:
    if unknown := [name for name in names if name not in PUBLISHED]:
        raise InputError(f"the paper studies {' and '.join(PUBLISHED)}, not {unknown[0]!r}; use zones for other grids")
    folder.mkdir(parents=True, exist_ok=True)
    results: dict[str, dict[str, Rows]] = {}
    for done, name in enumerate(names):
        case, tables = Case(name, seed), results.setdefault(name, {})
        for part, (_, run) in _PARTS.items():
            tables[part] = [{key: _rounded(value) for key, value in row.items()} for row in run(case)]
            with (folder / f"{name}-{part}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([list(tables[part][0]), *(row.values() for row in tables[part])])
            on_progress((done + len(tables) / len(_PARTS)) / len(names))
        plot_zones(case.point.grid, case.pairs[0].paper, folder / f"{name}-zones.png")
        _plot(name, tables, folder / f"{name}-figures.png")
    (folder / "study.md").write_text(page(results), "utf-8")
    return results


def page(results: dict[str, dict[str, Rows]]) -> str:
    lines = []
    for name, tables in results.items():
        lines += [f"# {name}", "", f"![Zones]({name}-zones.png)", f"![Figures]({name}-figures.png)", ""]
        for part, rows in tables.items():
            cells = [list(rows[0]), *(["" if value is None else str(value) for value in row.values()] for row in rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            cells.insert(1, ["-" * width for width in widths])
            lines += [
                f"## {_PARTS[part][0]}",
                "",
                *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells),
                "",
            ]
    return "\n".join(lines)


def _rounded(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else round(float(value), 2) if abs(value) > 1000 else significant(value, 3)


def _plot(name: str, tables: dict[str, Rows], path: Path) -> None:
    figure = plots.new_figure(14, 4.6)
    flows, spread, convergence = figure.subplots(1, 3)
    figure.suptitle(name)
    for axes, rows, keys in (
        (flows, tables["dc_flows"][:-1], [key for key in tables["dc_flows"][0] if key.endswith("%")]),
        (spread, tables["spread"], list(tables["spread"][0])[2:]),
        (convergence, tables["convergence"], list(tables["convergence"][0])[1:]),
    ):
        along = [next(iter(row.values())) for row in rows]
        for key, colour, marker in zip(keys, plots.COLOURS, "osD^", strict=False):
            values = [math.nan if row[key] is None else row[key] for row in rows]
            line = "-" if axes is convergence else "none"
            axes.plot(along, values, color=colour, marker=marker, linestyle=line, label=key.removesuffix(" %"))
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
        axes.tick_params("x", labelrotation=0 if axes is convergence else 30)
    flows.set(yscale="log", ylabel="Net flow error (%)", title="Tie-line flows")
    spread.set(ylabel="Share of the spread of all buses", title="Spread within zones", ylim=0)
    convergence.set(xlabel="Observations", ylabel="r_pos", title="Convergence", ylim=(0, 1.03))
    plots.save(figure, path)
