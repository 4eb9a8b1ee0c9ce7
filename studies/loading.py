"""Loads what a Monitor can be told in advance. A file that cannot serve is refused by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phasorwatch.stream.baseline import Baseline
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.faults.location import GridModel
from phasorwatch.stream.faults.tree import Tree

_MOST_BYTES = 64 << 20  # twice a baseline of the most buses


def load_grid(case: str | Path) -> GridModel:
    """A pandapower case by name, or a network file."""
    from phasorwatch.producers.simulation.faults import grid_model
    from phasorwatch.producers.simulation.grid import Grid

    return grid_model(Grid.load(str(case)), str(case))


def load_baseline(path: str | Path) -> Baseline:
    with _contents(Path(path)) as packed:
        return Baseline.from_bytes(packed, str(path))


def load_model(path: str | Path) -> Tree:
    with _contents(Path(path)) as text:
        return Tree.from_json(text)


@contextmanager
def _contents(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield file.read(_MOST_BYTES)
    except (OSError, InputError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
