"""Groups of households as CSV files and as a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster import hierarchy

from phasorwatch.stream.text import as_spreadsheet_text, printable
from phasorwatch.studies import plots
from phasorwatch.studies.meters.households.result import Households

_MOST_LEAVES, _MOST_NAMED_GROUPS, _LONGEST_NAME = 60, 14, 24
_JOINED = "#888888"  # branches above the cut


def write_members(found: Households, path: Path) -> None:
    found.members.rename(index=as_spreadsheet_text).to_csv(path, float_format="%.6g")


def write_profiles(found: Households, path: Path) -> None:
    found.profiles.add_prefix("cluster_").to_csv(path, float_format="%.6g")


def plot(found: Households, path: Path) -> None:
    """Each group's typical day, the silhouette of each k, and the dendrogram if there is a tree."""
    panels = [["days", "days", "k" if len(found.silhouettes) > 1 else "days"]]
    panels += [["tree"] * 3] * (found.tree is not None)
    figure = plots.new_figure(11, 4.2 * len(panels))
    axes = figure.subplot_mosaic(panels)
    _typical_days(axes["days"], found)
    if "k" in axes:
        _silhouettes(axes["k"], found)
    if "tree" in axes:
        _dendrogram(axes["tree"], found)
    plots.save(figure, path)


def _typical_days(axes: Any, found: Households) -> None:
    hours = (np.arange(len(found.shapes)) + 0.5) * 24 / len(found.shapes)
    for cluster, shape in enumerate(found.typical_shapes):
        own, style = found.shapes.to_numpy()[:, found.labels == cluster], plots.style(cluster)
        axes.fill_between(hours, *np.percentile(own, [25, 75], axis=1), color=style["color"], alpha=0.15, linewidth=0)
        label = f"cluster {cluster} ({own.shape[1]:,})"
        axes.plot(hours, shape, **style, markersize=3, markevery=max(1, len(hours) // 24), label=label)
    axes.set(xlim=(0, 24), xticks=range(0, 25, 3), xlabel="hour of the day", ylabel="load over the household's mean")
    axes.set_title("Typical days, with the middle half of their households")
    if found.k <= _MOST_NAMED_GROUPS:
        axes.legend(fontsize="small", ncols=1 + found.k // 8)


def _silhouettes(axes: Any, found: Households) -> None:
    axes.plot(list(found.silhouettes), list(found.silhouettes.values()), **plots.style(0))
    axes.axvline(found.k, color=_JOINED, linestyle="--")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="k", ylabel="silhouette", title=f"k = {found.k}")


def _dendrogram(axes: Any, found: Households) -> None:
    assert found.tree is not None
    clusters = found.labels[found.leaves].tolist()
    for one, other in found.tree[:, :2].astype(int):  # -1 for a branch that spans clusters
        clusters.append(clusters[one] if clusters[one] == clusters[other] else -1)
    tree, count = found.tree, len(found.leaves)

    def name(node: int) -> str:
        return (
            plots.literal(printable(found.leaves[node])[:_LONGEST_NAME])
            if node < count
            else f"({tree[node - count, 3]:,.0f})"
        )

    hierarchy.dendrogram(
        tree, _MOST_LEAVES, "lastp", ax=axes, leaf_label_func=name, leaf_rotation=90, leaf_font_size=7,
        link_color_func=lambda node: _JOINED if clusters[node] < 0 else plots.style(clusters[node])["color"],
    )  # fmt: skip
    axes.set(ylabel="distance", title=f"Dendrogram, {found.settings.chosen_linkage} linkage")
