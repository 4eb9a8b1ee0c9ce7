"""The decision tree that reads a fault type from one site's three voltage ratios. It is plain data, format 1."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import CorruptDataError, InputError

FORMAT, VERSION = "phasorwatch fault tree", 1
FAULT_TYPES = ("SLG", "LL", "LLG", "3P", "unbalanced")
FEATURES = ("deepest dip", "second dip over deepest", "third dip over deepest")


def features(ratios: Floats) -> Floats:
    """n × FEATURES. As shares of the deepest dip, a distant fault has the shape of a near one.

    >>> features(np.array([[0.98, 0.9, 0.97]])).round(2).tolist()
    [[0.1, 0.3, 0.2]]
    """
    dips = 1 - np.sort(ratios, axis=1)
    dips[:, 1:] /= np.maximum(dips[:, :1], 1e-9)
    return np.asarray(dips)


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root. A node whose feature is -1 is a leaf; a child comes after its parent."""

    feature: Ints
    threshold: Floats
    below: Ints
    above: Ints
    answer: tuple[str, ...]

    def classify(self, table: Floats) -> NDArray[np.str_]:
        node, rows = np.zeros(len(table), np.int64), np.arange(len(table))
        while (inner := self.feature[node] >= 0).any():
            low = table[rows, self.feature[node]] <= self.threshold[node]
            node = np.where(inner, np.where(low, self.below[node], self.above[node]), node)
        return np.asarray(np.array(self.answer)[node])

    def to_json(self) -> str:
        nodes = [
            {"answer": answer}
            if feature < 0
            else {"if": FEATURES[feature], "at most": threshold, "then": below, "else": above}
            for feature, threshold, below, above, answer in zip(
                self.feature.tolist(),
                self.threshold.tolist(),
                self.below.tolist(),
                self.above.tolist(),
                self.answer,
                strict=True,
            )
        ]
        lines = ",\n".join(f"  {json.dumps(node)}" for node in nodes)
        return f'{{"format": "{FORMAT}", "version": {VERSION}, "nodes": [\n{lines}\n]}}\n'

    @classmethod
    def from_json(cls, text: str | bytes) -> "Tree":
        try:
            stored = json.loads(text)
            if stored["format"] != FORMAT:
                raise KeyError("format")
            if stored["version"] != VERSION:
                raise CorruptDataError(
                    f"fault model format {stored['version']} is unknown; this release reads format {VERSION}"
                )
            rows = [_node(node, index, len(stored["nodes"])) for index, node in enumerate(stored["nodes"])]
            feature, threshold, below, above, answer = zip(*rows, strict=True)
        except CorruptDataError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise CorruptDataError(f"it is no phasorwatch fault model, or is damaged ({error})") from error
        return cls(np.array(feature), np.array(threshold), np.array(below), np.array(above), answer)


def _node(node: dict[str, Any], index: int, count: int) -> tuple[int, float, int, int, str]:
    if "answer" in node:
        return -1, 0.0, index, index, FAULT_TYPES[FAULT_TYPES.index(node["answer"])]
    if not all(index < node[side] < count for side in ("then", "else")):
        raise ValueError(f"node {index} leads nowhere")
    return FEATURES.index(node["if"]), float(node["at most"]), int(node["then"]), int(node["else"]), ""


@cache
def default_tree() -> Tree:
    """What `phasorwatch train` makes from simulated faults."""
    return Tree.from_json(files("phasorwatch.stream.faults").joinpath("default_tree.json").read_bytes())


def classify_sags(ratios: ArrayLike, model: Tree | None = None) -> NDArray[Any]:
    """Fault types from (n, 3) phase magnitudes over their steady state, in any phase order.

    Magnitudes cannot show a path to ground, so the built-in model calls every two-phase fault LL. A row
    with a missing value or no dip gives None.

    >>> classify_sags([[0.97, 0.85, 0.96], [0.9, 0.99, 0.91], [0.8, 0.81, 0.82], [1, 1, 1]]).tolist()
    ['SLG', 'LL', '3P', None]
    """
    table = np.array(ratios, float, ndmin=2)
    if table.ndim != 2 or table.shape[1] != 3:
        raise InputError(f"ratios must have the shape (n, 3), not {table.shape}")
    dipped = np.isfinite(table).all(axis=1) & (table < 1).any(axis=1)
    types = np.full(len(table), None, object)
    types[dipped] = (model or default_tree()).classify(features(table[dipped])).tolist()
    return types
