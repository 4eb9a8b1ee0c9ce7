"""Trains the per-site fault tree, on simulated faults or on a user's own labelled events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from phasorwatch.producers.files.formats import naming, open_table
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.faults.tree import FAULT_TYPES, Tree, features

TRAINING_CASES = ("case14", "case30", "case57", "case118")
_CONSTANT_SETS, _FAULTS_EACH, _SITES_EACH = 25, 30, 8
_LEAST_DIP, _RATIO_NOISE = 0.01, 0.0005
_MOST_LEAVES, _FOLDS = 12, 5
_LEAST_GAIN = 0.04  # a split that gains less would fit these grids, and not faults in general


@dataclass(frozen=True)
class Examples:
    ratios: Floats
    """rows × 3."""
    labels: Any
    faults: Ints
    """Rows of one fault are never on both sides of a test."""


def simulated_examples(cases: tuple[str, ...] = TRAINING_CASES, seed: int = 0) -> Examples:
    """Sites on the fault's own side of any delta winding, where the pattern is the fault's own. There are
    three types, since magnitudes cannot tell LLG from LL."""
    ratios, labels = zip(*_simulated_faults(cases, np.random.default_rng(seed)), strict=True)
    sites = [len(each) for each in ratios]
    return Examples(np.concatenate(ratios), np.repeat(labels, sites), np.repeat(np.arange(len(sites)), sites))


def _simulated_faults(cases: tuple[str, ...], rng: np.random.Generator) -> Iterator[tuple[Floats, str]]:
    from phasorwatch.producers.simulation.faults import Constants, SequenceNetworks
    from phasorwatch.producers.simulation.grid import Grid

    balanced = np.exp(-2j * np.pi / 3 * np.arange(3))[:, None]
    for grid in map(Grid.load, cases):
        for _ in range(_CONSTANT_SETS):
            networks = SequenceNetworks(grid, Constants.drawn(len(grid.voltage), rng))
            for _ in range(_FAULTS_EACH):
                node = int(rng.integers(len(grid.voltage)))
                name, phases = (("SLG", "A"), ("LL", "BC"), ("3P", "ABC"))[rng.integers(3)]
                # An arc between phases has little resistance; a tower's footing or a tree has more.
                change = networks.voltage_change(node, name, phases, rng.exponential(0.5 if name == "SLG" else 0.05))
                ratios = (np.abs(grid.voltage * balanced + change) / np.abs(grid.voltage)).T
                # Real lines are not transposed, so even a balanced fault dips the phases differently.
                ratios = (
                    1 - (1 - ratios) * rng.normal(1, 0.05, ratios.shape) + rng.normal(0, _RATIO_NOISE, ratios.shape)
                )
                sites = np.flatnonzero(
                    (ratios.min(axis=1) < 1 - _LEAST_DIP) & (networks.shifted == networks.shifted[node])
                )
                yield ratios[rng.permutation(sites)[:_SITES_EACH]], name


def labelled_examples(path: Path) -> Examples:
    """A table with ratio_a, ratio_b, ratio_c and fault_type, and an id if a fault has several rows. That is
    what `events --csv` prints; rows without ratios or a type are passed over."""
    with naming(str(path)):
        table = open_table(path)
        names = [re.sub(r"[\W_]+", "_", cells[0].lower()) for cells in table.header]
        wanted = ("ratio_a", "ratio_b", "ratio_c", "fault_type")
        if missing := [name for name in wanted if name not in names]:
            raise InputError(f"it has no column {missing[0]}; it needs {', '.join(wanted)}")
        texts = [names.index(name) for name in ("fault_type", "id") if name in names]
        chunks = list(table.chunks([names.index(name) for name in wanted[:3]], texts))
        columns = [np.concatenate([chunk.column(at).to_numpy() for chunk in chunks]) for at in range(3 + len(texts))]
        ratios, spelling = np.column_stack(columns[:3]).astype(float), {name.lower(): name for name in FAULT_TYPES}
        labels = np.array([str(label or "").strip().lower() for label in columns[3]])
        kept = np.isfinite(ratios).all(axis=1) & (labels != "")
        if unknown := set(labels[kept]) - set(spelling):
            raise InputError(f"unknown fault type {str(min(unknown))!r}; use {', '.join(FAULT_TYPES)}")
        if kept.any() and not 0.2 < np.median(ratios[kept].max(axis=1)) < 2:
            raise InputError("its ratios must be voltage over steady state, such as 0.85")
        ids = columns[4] if len(texts) > 1 else [None] * len(labels)
        keys = [f"id {name}" if (name := str(each or "").strip()) else f"row {row}" for row, each in enumerate(ids)]
        faults = np.unique(keys, return_inverse=True)[1]
        return Examples(ratios[kept], np.array([spelling[label] for label in labels[kept]]), faults[kept])


def train(examples: Examples, seed: int = 0) -> tuple[Tree, dict[str, Any]]:
    """The tree, and its scores on faults that were held out whole."""
    types, faults = sorted(set(examples.labels.tolist())), len(np.unique(examples.faults))
    if len(types) < 2 or faults < _FOLDS:
        raise InputError(f"training needs two fault types and {_FOLDS} faults; there are {len(types)} and {faults}")
    learner = DecisionTreeClassifier(
        max_leaf_nodes=_MOST_LEAVES, min_impurity_decrease=_LEAST_GAIN, class_weight="balanced", random_state=seed
    )
    table = features(examples.ratios)
    held_out = cross_val_predict(learner, table, examples.labels, groups=examples.faults, cv=GroupKFold(_FOLDS))
    fitted = learner.fit(table, examples.labels).tree_
    answers = tuple(map(str, learner.classes_[fitted.value[:, 0].argmax(axis=1)]))
    tree = Tree(
        np.maximum(fitted.feature, -1), fitted.threshold.round(4), fitted.children_left, fitted.children_right, answers
    )
    scores = {
        "rows": len(table),
        "faults": faults,
        "macro_f1": round(float(f1_score(examples.labels, held_out, average="macro")), 4),
        "types": types,
        "confusion": confusion_matrix(examples.labels, held_out, labels=types).tolist(),
    }
    return tree, scores
