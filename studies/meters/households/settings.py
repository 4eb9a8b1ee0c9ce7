"""The choices of a household study, and which of them go together."""

from dataclasses import dataclass

from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.checks import check_choice, check_count

FEATURES = (
    "profile", "raw", "level", "monthly", "percentiles", "autocorrelation", "partial-autocorrelation", "periodogram",
    "autoregression", "cross-correlation",
)  # fmt: skip
DISTANCES = ("euclidean", "weighted", "mahalanobis", "frechet")
LINKAGES = ("ward", "average", "complete", "single")
MAX_K, MAX_LAGS = 200, 1000
_CURVES = ("profile", "monthly", "percentiles", "autocorrelation", "partial-autocorrelation", "periodogram")
_LAGGED = ("autocorrelation", "partial-autocorrelation", "autoregression", "cross-correlation")
_SIZED = ("profile", "raw", "monthly", "percentiles")


@dataclass(frozen=True)
class Settings:
    """None, and no features, leave the choice to the study."""

    k: int | None = None
    max_groups: int = 12
    features: tuple[str, ...] = ()
    distance: str = "euclidean"
    linkage: str | None = None
    weights: tuple[float, ...] = ()
    lags: int | None = None
    keep_size: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for feature in self.features:
            check_choice("features", feature, FEATURES)
        check_choice("distance", self.distance, DISTANCES)
        check_choice("linkage", self.linkage, LINKAGES)
        check_count("k", self.k, 1, MAX_K)
        check_count("max_groups", self.max_groups, 2, MAX_K)
        check_count("lags", self.lags, 0, MAX_LAGS)
        if conflicts := self._conflicts():
            raise InputError("; ".join(conflicts))

    @property
    def is_pairwise(self) -> bool:
        """Households are compared two at a time, and have no coordinates to average."""
        return self.distance == "frechet" or "cross-correlation" in self.features

    @property
    def chosen_linkage(self) -> str | None:
        """None is k-means."""
        return self.linkage or ("average" if self.is_pairwise else None)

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
                self.is_pairwise and self.linkage == "ward",
                f"Ward's linkage needs coordinates, and {pairwise} gives none: use average, complete or single",
            ),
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
