"""The two baselines and the paper's ten classifiers, each with a small grid of settings."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from phasorwatch.stream.arrays import Bools, Floats
from phasorwatch.studies.meters.power_factor.features import EXCESS_DAYS
from phasorwatch.studies.meters.power_factor.windows import Windows

LAST_WEEK, PAPER_BASELINE = "same_as_last_week", "paper_baseline"
BASELINES: dict[str, Callable[[Windows], Any]] = {
    LAST_WEEK: lambda windows: windows.low_days[:, -1] > 0,
    PAPER_BASELINE: lambda windows: windows.low_days.sum(axis=1) >= EXCESS_DAYS["high"],
}


@dataclass(frozen=True)
class Classifier:
    estimator: Callable[..., Any]
    published: dict[str, Any]
    """The settings that the paper's grid search arrived at."""
    grid: tuple[dict[str, Any], ...]
    """Changes to them. Forward in time there is little to learn from at first, so they lean to simpler models."""


def _logistic(**settings: Any) -> Any:
    model = LogisticRegression(**settings)
    # Until scikit-learn 1.8, l1_ratio counts only beside this penalty.
    if model.get_params().get("penalty") == "l2":
        model.set_params(**({"penalty": "elasticnet"} if settings.get("l1_ratio") else {"l1_ratio": None}))
    return model


_FOREST = {"n_estimators": 2000, "max_depth": 5, "max_features": 5}
_LEAVES = ({"min_samples_leaf": 1}, {"min_samples_leaf": 5})
CLASSIFIERS = {
    "naive_bayes": Classifier(GaussianNB, {}, ({"var_smoothing": 1e-9}, {"var_smoothing": 0.1})),
    "nearest_neighbours": Classifier(
        KNeighborsClassifier,
        {"n_neighbors": 6, "weights": "distance", "p": 3},
        ({"n_neighbors": 6, "p": 2}, {"n_neighbors": 20, "p": 2}),  # p = 3 has no fast path
    ),
    "support_vector": Classifier(SVC, {"kernel": "linear", "C": 1.0}, ({"C": 1.0}, {"C": 0.03})),
    "neural_network": Classifier(
        MLPClassifier,
        {"hidden_layer_sizes": 300},
        tuple({"hidden_layer_sizes": 16, "solver": "lbfgs", "max_iter": 60, "alpha": alpha} for alpha in (1.0, 10.0)),
    ),
    "logistic_regression": Classifier(
        _logistic,
        {"solver": "saga", "l1_ratio": 0.7, "max_iter": 500},
        tuple({"solver": "lbfgs", "l1_ratio": 0.0, "C": strength} for strength in (1.0, 0.1)),
    ),
    "decision_tree": Classifier(
        DecisionTreeClassifier, {"max_depth": 5, "min_samples_leaf": 4}, ({"max_depth": 5}, {"max_depth": 2})
    ),
    "adaboost": Classifier(
        AdaBoostClassifier, {"n_estimators": 1000}, ({"learning_rate": 1.0}, {"learning_rate": 0.3})
    ),
    "gradient_boosting": Classifier(
        GradientBoostingClassifier,
        {"n_estimators": 1000},
        ({"max_depth": 3, "max_features": 5}, {"max_depth": 1, "max_features": 5}),
    ),
    "random_forest": Classifier(RandomForestClassifier, _FOREST, _LEAVES),
    "balanced_forest": Classifier(RandomForestClassifier, {**_FOREST, "class_weight": "balanced_subsample"}, _LEAVES),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Answers:
    """candidates × windows"""

    probability: Floats
    is_low: Bools


def candidates(names: Sequence[str], *, published: bool, grid: bool, trees: int | None) -> list[Candidate]:
    """The baselines come first, so that a tie goes to them."""
    found = [Candidate(name, {}) for name in BASELINES]
    for name in names:
        classifier = CLASSIFIERS[name]
        size = {"n_estimators": trees} if trees and "n_estimators" in classifier.published else {}
        for change in [dict[str, Any]()] * published + list(classifier.grid) * grid:
            if (candidate := Candidate(name, classifier.published | change | size)) not in found:
                found.append(candidate)
    return found


def answer(
    entrants: Sequence[Candidate], known: Windows, asked: Windows, seed: int, on_fit: Callable[[], None] = lambda: None
) -> Answers:
    """Everything that is learnt, the scaling and the filling of attributes included, is learnt from `known`."""
    scaling = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    seen, new = scaling.fit_transform(_inputs(known)), scaling.transform(_inputs(asked))
    rows = []
    for entrant in entrants:
        if entrant.name in BASELINES:
            rows.append(_by_rule(BASELINES[entrant.name], known, asked))
        elif known.is_low.all() or not known.is_low.any():
            rows.append((np.full(len(asked), _share(known.is_low)), np.full(len(asked), known.is_low[0])))
        else:
            rows.append(_by_classifier(entrant, seen, known.is_low, new, seed))
        on_fit()
    return Answers(*map(np.array, zip(*rows, strict=True)))


def _inputs(windows: Windows) -> Floats:
    """The month is nominal, and so becomes twelve flags."""
    month = windows.features[:, :1] == np.arange(1, 13)
    return np.column_stack([month, windows.features[:, 1:], windows.attributes])


def _share(is_low: Bools, prior: float = 0.5) -> float:
    """With one imagined week, so that a few weeks never make a certainty."""
    return (np.count_nonzero(is_low) + prior) / (len(is_low) + 1)


def _by_rule(rule: Callable[[Windows], Bools], known: Windows, asked: Windows) -> tuple[Floats, Bools]:
    """A rule's probability is how often a low week has followed the same answer."""
    said = rule(known)
    after_no, after_yes = _share(known.is_low[~said], 0.25), _share(known.is_low[said], 0.75)
    return np.where(rule(asked), after_yes, after_no), rule(asked)


def _by_classifier(entrant: Candidate, seen: Floats, is_low: Bools, new: Floats, seed: int) -> tuple[Floats, Bools]:
    if not np.ptp(seen, axis=0).any():  # nothing to tell the weeks apart by
        return np.full(len(new), _share(is_low)), np.full(len(new), is_low.mean() > 0.5)
    model = CLASSIFIERS[entrant.name].estimator(**entrant.settings)
    if hasattr(model, "random_state"):
        model.set_params(random_state=seed)
    if hasattr(model, "n_neighbors"):
        model.set_params(n_neighbors=min(model.n_neighbors, len(seen)))
    # The limit on iterations is one of the settings, and the score says whether it sufficed.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(seen, is_low)
        if isinstance(model, SVC):
            # Platt's scaling. The kernel is linear, so the weights give the distances without the support vectors.
            before, after = (each @ model.coef_.T + model.intercept_ for each in (seen, new))
            return LogisticRegression().fit(before, is_low).predict_proba(after)[:, 1], after[:, 0] > 0
    probability = model.predict_proba(new)[:, 1]
    return probability, probability > 0.5
