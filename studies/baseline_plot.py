"""The distribution of voltage deviation in a baseline, with the sites that stand out."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection

from phasorwatch.stream.baseline import Baseline
from phasorwatch.stream.voltage import histogram
from phasorwatch.studies import plots

_MOST_NAMED = 6


def plot(baseline: Baseline, path: Path) -> None:
    figure = plots.new_figure(11, 4.2, layout=None)
    density, tails = figure.subplots(
        1, 2, sharex=True, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.13, "top": 0.92}
    )
    edges, total = histogram.EDGES, baseline.counts.sum(axis=1)
    widths = np.diff(np.log(edges))  # they differ a little, which would show as teeth
    density.stairs(
        np.maximum(total[:-1] * widths.mean() / widths, 0.5), edges, fill=True, baseline=0.5, color=plots.COLOURS[0]
    )
    density.set(xscale="log", yscale="log", ylabel="Frames", title=f"All {len(baseline.buses):,} sites together")

    reached = np.cumsum(baseline.counts[::-1], axis=0)[::-1] > 0
    shares = np.where(reached, histogram.shares(baseline.counts), np.nan)
    tails.add_collection(
        LineCollection([np.column_stack([edges, site]) for site in shares.T], colors="0.7", linewidths=0.5)
    )
    for bus, colour in zip(list(baseline.defective())[:_MOST_NAMED], plots.COLOURS, strict=False):
        tails.plot(edges, shares[:, baseline.buses.index(bus)], color=colour, label=plots.literal(bus))
    tails.set(
        yscale="log",
        ylim=(0.5 / baseline.frames.max(), 1.5),
        ylabel="Share of frames with at least this",
        title="Each site's tail",
    )
    if tails.lines:
        tails.legend(title="Unlike the others")
    for axes in (density, tails):
        axes.set(xlabel="Voltage deviation ΔV", xlim=(edges[0], 2 * edges[np.flatnonzero(total)[-1]]))
        axes.grid(alpha=0.3)
        axes.minorticks_off()  # on log axes they take longer to draw than all the rest
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    plots.save(figure, path)
