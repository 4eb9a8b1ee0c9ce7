"""What the studies' plots share."""

import warnings
from pathlib import Path
from typing import Any, Literal

from phasorwatch.stream.errors import InputError

# Okabe and Ito's colours, for all eyes. Past seven groups the marker changes too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"


def style(group: int) -> dict[str, Any]:
    return {"color": COLOURS[group % len(COLOURS)], "marker": _MARKERS[group // len(COLOURS) % len(_MARKERS)]}


def literal(name: str) -> str:
    """A user's name, which matplotlib must not read as a formula or hide from a legend."""
    return " " * name.startswith("_") + name.replace("$", r"\$")


def check_output(path: Path | None, *suffixes: str) -> None:
    """Refuses before the work, not after it."""
    if path is not None and suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path is not None and not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")


def check_plot(path: Path | None) -> None:
    check_output(path, ".png", ".svg", ".pdf")


def new_figure(width_in: float, height_in: float, layout: Literal["constrained"] | None = "constrained") -> Any:
    """Finding the layout draws a figure twice."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), layout=layout)


def save(figure: Any, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # a font without some letter of a name
        figure.savefig(path, dpi=120)
