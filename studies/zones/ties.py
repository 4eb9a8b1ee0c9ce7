"""Tie-lines: those that the user names, or those between the network's areas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.zones.network import Network

MAX_TIES = 500  # each is a feature of every bus; all of Europe's borders have about 400
_LEAST_SHARE = 0.25  # of the buses in an area that is found, or the cheapest cut would be one radial line
_DASH = re.compile("[-\u2010-\u2015\u2212]")  # word processors and PDFs change hyphens


@dataclass(frozen=True, eq=False)
class Ties:
    """A tie is all the branches between two buses. Its flow counts from the first to the second."""

    network: Network
    buses: Ints
    """ties × 2."""

    @classmethod
    def of(cls, network: Network, names: Sequence[str] | str = ()) -> "Ties":
        """From names such as 25-26. With none, the lines between the stated areas, or between two that are found."""
        listed = re.split("[,;]", names) if isinstance(names, str) else names
        named = [_parse(network, name) for name in listed if name.strip()]
        ties = cls(network, np.array(named) if named else _between_areas(network))
        if len(ties.buses) > MAX_TIES:
            raise InputError(f"there are {len(ties.buses):,} tie-lines, and the limit is {MAX_TIES}: name fewer")
        for name, branches in zip(ties.names, ties.direction, strict=True):
            if not branches.any():
                raise InputError(f"tie-line {name}: no line or transformer in service joins these two buses")
        if (np.abs(ties.direction).sum(axis=0) > 1).any():
            raise InputError(f"one tie-line is named twice in {listing(ties.names)}")
        return ties

    @property
    def names(self) -> list[str]:
        return ["-".join(self.network.buses[bus] for bus in pair) for pair in self.buses]

    @cached_property
    def ends(self) -> Ints:
        """ties × 2 nodes."""
        return self.network.node[self.buses]

    @cached_property
    def direction(self) -> Ints:
        """ties × branches: 1 for a branch of the tie, -1 for one that runs the other way."""
        start, end = self.network.ends.T
        one, other = self.ends.T[:, :, None]
        return np.asarray(((start == one) & (end == other)).astype(np.int8) - ((start == other) & (end == one)))

    @cached_property
    def susceptance(self) -> Floats:
        return np.array([self.network.susceptance[branches != 0].sum() for branches in self.direction])

    @cached_property
    def distances(self) -> Floats:
        """ties × nodes: the average electrical distance. Rounded, so that a radial bus equals its neighbour."""
        exact = self.network.average_distance(self.ends)
        step = 1e-9 * np.abs(exact).max()
        return np.asarray(np.rint(exact / step) * step)

    @cached_property
    def points(self) -> Floats:
        """ties × buses: the same distances."""
        return self.distances[:, self.network.node]

    @property
    def areas(self) -> Ints:
        """For each bus, the part that it is in with the ties open. There is one part if they make no cut."""
        parts = self.network.parts(np.abs(self.direction).sum(axis=0) == 0)[self.network.node]
        return np.asarray(np.unique(parts, return_inverse=True)[1])


def _parse(network: Network, name: str) -> tuple[int, int]:
    """Bus names may hold hyphens themselves, so every hyphen is tried as the one in the middle."""
    index = {bus: position for position, bus in enumerate(network.buses)}
    folded = [bus.casefold() for bus in network.buses]
    if len(set(folded)) == len(folded):
        index |= {bus: position for position, bus in enumerate(folded)}
    splits = [(name[: dash.start()].strip(), name[dash.end() :].strip()) for dash in _DASH.finditer(name)]
    found = [[index.get(end, index.get(end.casefold(), -1)) for end in split] for split in splits]
    if len(pairs := [pair for pair in found if min(pair) >= 0]) == 1:
        return pairs[0][0], pairs[0][1]
    if pairs or not splits:
        raise InputError(f"tie-line {name.strip()!r} must be two buses with one hyphen between them, such as 25-26")
    nearest = max(range(len(found)), key=lambda split: max(found[split]))
    unknown = splits[nearest][found[nearest].index(-1)]
    raise InputError(
        f"tie-line {name.strip()}: the network has no bus {unknown!r}; its buses are {listing(network.buses, 6)}"
    )


def _between_areas(network: Network) -> Ints:
    """Pairs of buses, each from the lower-numbered area to the higher."""
    bus = np.full(network.nodes, -1)
    bus[network.node[::-1]] = np.arange(len(network.node))[::-1]
    pairs = bus[network.ends]
    pairs = pairs[(pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])]
    if not len(pairs):
        raise InputError("the network has no line between two buses")
    ties = pairs[:0] if network.stated_areas is None else _crossing(pairs, network.stated_areas)
    if not len(ties) and not len(ties := _crossing(pairs, _two_areas(network)[network.node])):
        raise InputError("no line divides the network into areas: name the tie-lines")
    return ties


def _crossing(pairs: Ints, areas: Ints) -> Ints:
    sides = areas[pairs]
    ordered = np.take_along_axis(pairs, sides.argsort(axis=1), axis=1)
    return np.unique(ordered[(sides[:, 0] != sides[:, 1]) & (sides.min(axis=1) >= 0)], axis=0)


def _two_areas(network: Network) -> Ints:
    """The cut along the graph's Fiedler vector that opens the fewest lines for the pairs of nodes that it parts."""
    nodes = network.nodes
    if nodes < 4:
        return np.asarray(np.arange(nodes) > 0, np.int64)
    laplacian = sparse.csc_array(network.incidence.T @ network.incidence)
    values, vectors = eigsh(laplacian, 2, sigma=-1e-6, v0=np.linspace(1, 2, nodes))
    fiedler = vectors[:, values.argmax()].round(9)
    rank = np.argsort(fiedler * np.sign(fiedler[np.abs(fiedler).argmax()]), kind="stable").argsort()
    low, high = np.sort(rank[network.ends], axis=1).T
    opened = np.cumsum(np.bincount(low, minlength=nodes) - np.bincount(high, minlength=nodes))[:-1]
    size = np.arange(1, nodes)
    allowed = np.minimum(size, nodes - size) >= _LEAST_SHARE * nodes
    side = rank >= size[np.where(allowed, opened / (size * (nodes - size)), np.inf).argmin()]
    return np.asarray(side != side[0], np.int64)
