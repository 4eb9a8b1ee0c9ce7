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
        one_curve = len(features) == 1 and features <= set(_CURVES)
        sound_weights = all(0 <= each < float("inf") for each in self.weights) and any(self.weights)
        rules = (
            (crossed and len(features) > 1, "cross-correlation compares pairs, so it goes with no other features"),
            (crossed and self.distance != "euclidean", f"cross-correlation is its own distance, not {self.distance}"),
            (
                self.is_pairwise and self.method == "kmeans",
                f"k-means needs coordinates, and {pairwise} gives none: use the hierarchical method",
            ),
            (
                self.is_pairwise and self.linkage == "ward",
                f"Ward's linkage needs coordinates, and {pairwise} gives none: use average, complete or single",
            ),
            (self.linkage and self.method == "kmeans", "a linkage belongs to the hierarchical method, not to k-means"),
            (
                self.distance == "frechet" and not (crossed or one_curve),
                f"the Fréchet distance compares one short curve: choose one of {', '.join(_CURVES)}",
            ),
            (
                self.distance == "mahalanobis" and "raw" in features,
                "raw readings are too many for the Mahalanobis distance's covariance: use summary features",
            ),
            (self.weights and self.distance != "weighted", "weights belong to the weighted distance"),
            (self.weights and not sound_weights, "weights must be finite and not negative, and one must be positive"),
            (self.lags is not None and not features & set(_LAGGED), f"lags belong to {', '.join(_LAGGED)}"),
            (self.lags == 0 and not crossed, "only cross-correlation can do with 0 lags"),
            (self.keep_size and not features & set(_SIZED), f"only {', '.join(_SIZED)} have a size to keep"),
        )
        return [message for broken, message in rules if broken]
