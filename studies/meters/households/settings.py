"""The choices of a household study, and which of them go together."""

from dataclasses import dataclass

from phasorwatch.stream.errors import InputError

FEATURES = (
    "profile", "raw", "level", "monthly", "percentiles", "autocorrelation", "partial-autocorrelation", "periodogram",
    "autoregression", "cross-correlation",
)  # fmt: skip
DISTANCES = ("euclidean", "weighted", "mahalanobis", "frechet")
METHODS = ("kmeans", "hierarchical")
LINKAGES = ("ward", "average", "complete", "single")
MAX_K, MAX_LAGS = 200, 1000
_CURVES = ("profile", "monthly", "percentiles", "autocorrelation", "partial-autocorrelation", "periodogram")
_LAGGED = ("autocorrelation", "partial-autocorrelation", "autoregression", "cross-correlation")
_SIZED = ("profile", "raw", "monthly", "percentiles")


@dataclass(frozen=True)
class Settings:
    """None, and no features, leave the choice to the study."""

    k: int | None = None
    max_k: int = 12
    features: tuple[str, ...] = ()
    distance: str = "euclidean"
    method: str | None = None
    linkage: str | None = None
    weights: tuple[float, ...] = ()
    lags: int | None = None
    keep_size: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for what, given, allowed in (
            *(("features", each, FEATURES) for each in self.features),
            ("distance", self.distance, DISTANCES),
            ("method", self.method or METHODS[0], METHODS),
            ("linkage", self.linkage or LINKAGES[0], LINKAGES),
        ):
            if given not in allowed:
                raise InputError(f"{what} must be one of {', '.join(allowed)}, not {given!r}")
        for what, count, low, high in (
            ("k", self.k, 1, MAX_K),
            ("max_k", self.max_k, 2, MAX_K),
            ("lags", self.lags, 0, MAX_LAGS),
        ):
            if count is not None and not (low <= count <= high and count == int(count)):
                raise InputError(f"{what} must be a whole number from {low} to {high}, not {count!r}")
        if conflicts := self._conflicts():
            raise InputError("; ".join(conflicts))

    @property
    def is_pairwise(self) -> bool:
        """Households are compared two at a time, and have no coordinates to average."""
        return self.distance == "frechet" or "cross-correlation" in self.features

    @property
    def chosen_method(self) -> str:
        return self.method or ("hierarchical" if self.is_pairwise or self.linkage else "kmeans")

    @property
    def chosen_linkage(self) -> str | None:
        if self.chosen_method == "kmeans":
            return None
        return self.linkage or ("average" if self.is_pairwise else "ward")

    def _conflicts(self) -> list[str]:
        features = set(self.features or ("profile",))
        crossed = "cross-correlation" in features
        pairwise = "cross-correlation" if crossed else "the Fréchet distance"
        rules = {
            "cross-correlation compares pairs of households, so it goes with no other features": crossed and len(features) > 1,
            f"cross-correlation is a distance of its own, and cannot be {self.distance}": crossed and self.distance != "euclidean",
            f"k-means averages coordinates, and {pairwise} gives none: use the hierarchical method": self.is_pairwise and self.method == "kmeans",
            f"Ward's linkage needs coordinates, and {pairwise} gives none: use average, complete or single": self.is_pairwise and self.linkage == "ward",
            "a linkage belongs to the hierarchical method, not to k-means": self.linkage and self.method == "kmeans",
            f"the Fréchet distance compares one short curve: choose one of {', '.join(_CURVES)}": self.distance == "frechet" and not crossed and (len(features) > 1 or not features <= set(_CURVES)),
            "raw readings are too many for the Mahalanobis distance's covariance: use summary features": self.distance == "mahalanobis" and "raw" in features,
            "weights belong to the weighted distance": self.weights and self.distance != "weighted",
            "weights must be finite and not negative, and one must be positive": self.weights and not (all(0 <= each < float("inf") for each in self.weights) and any(self.weights)),
            f"lags belong to {', '.join(_LAGGED)}": self.lags is not None and not features & set(_LAGGED),
            "only cross-correlation can do with 0 lags": self.lags == 0 and not crossed,
            f"only {', '.join(_SIZED)} have a size to keep": self.keep_size and not features & set(_SIZED),
        }  # fmt: skip
        return [message for message, broken in rules.items() if broken]
