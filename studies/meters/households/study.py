"""Groups households: screens their histories, describes each, and partitions them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phasorwatch.stream.areas.kmeans import one_thread
from phasorwatch.stream.arrays import Bools
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.households import distances, features, serial
from phasorwatch.studies.meters.households.grouping import (
    FAIR_SILHOUETTE,
    LEAST_TYPE,
    WEAK_SILHOUETTE,
    Grouping,
    Space,
    group,
)
from phasorwatch.studies.meters.households.loads import Loads, coarsened
from phasorwatch.studies.meters.households.result import Households, summarise
from phasorwatch.studies.meters.households.settings import Settings
from phasorwatch.studies.meters.readings import Readings
from phasorwatch.studies.meters.registers import notes_on

# Each holds a number for every pair of households.
MAX_HOUSEHOLDS = {"hierarchical clustering": 10_000, "cross-correlation": 5000, "the Fréchet distance": 5000}
_LEAST_HOUSEHOLDS = 3  # a silhouette needs two groups, and two households in one of them
_LEAST_DAY_SHARE = 0.75  # of the hours of the day must have been read at least once
_SHORT_DAYS, _SHORT_SHARE = 28, 0.25  # a history is short under four weeks and a quarter of the median history
_FALLBACKS = ("level", "monthly", "autocorrelation")
_TRIAL_HOUSEHOLDS = 200


def group_households(
    readings: Any,
    *,
    k: int | None = None,
    max_groups: int = Settings.max_groups,
    features: str | Sequence[str] = (),
    distance: str = Settings.distance,
    linkage: str | None = None,
    weights: Sequence[float] = (),
    lags: int | None = None,
    keep_size: bool = False,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> Households:
    """readings is a DataFrame, wide or long, or what read_meters returns. The rest are the command's options."""
    kinds = tuple(dict.fromkeys(features.split(",") if isinstance(features, str) else features))
    settings = Settings(k, max_groups, kinds, distance, linkage, tuple(weights), lags, keep_size, seed)
    return study(Readings.of(readings), settings, on_progress or (lambda share: None))


@one_thread()
def study(readings: Readings, settings: Settings, on_progress: Callable[[float], None]) -> Households:
    if len(readings.quantities) > 1:
        raise InputError(f"each meter has several columns; choose one with --columns: {listing(readings.quantities)}")
    suffix = "".join(f".{quantity}" for quantity in readings.quantities)
    names = np.array([name.removesuffix(suffix) for name in readings.frame.columns], object)
    loads = Loads.of(readings)
    left_out = _unusable(loads, names)
    loads = loads.take(np.array([name not in left_out for name in names]))
    _check_number(len(loads), left_out, settings)
    short = loads.days_read < min(_SHORT_DAYS, _SHORT_SHARE * float(np.median(loads.days_read)))
    shaping = ~short if (~short).sum() > max(_LEAST_HOUSEHOLDS, settings.k or 0) else np.ones_like(short)
    notes = [*readings.notes, *notes_on(names[loads.rows].tolist(), loads.totals[loads.rows])]
    is_open = not settings.features and not settings.keep_size and settings.distance == "euclidean"
    settings = replace(settings, features=settings.features or ("profile",))
    grouping = _grouped(loads, shaping, settings, on_progress)
    if (
        is_open
        and settings.k != 1
        and not grouping.types_are_apart
        and (grouping.silhouette or 0) < FAIR_SILHOUETTE
        and (clearer := _clearer(loads.take(shaping), settings))
    ):
        notes.append(f"the households' days have much the same shape, but their {clearer} features part them clearly")
        settings = replace(settings, features=(clearer,))
        grouping = _grouped(loads, shaping, settings, on_progress)
    if grouping.silhouette is not None and grouping.silhouette < WEAK_SILHOUETTE:
        notes.append(
            f"a silhouette under {WEAK_SILHOUETTE} means that the groups are slices of one crowd, not distinct types"
        )
    on_progress(1.0)
    counts = {
        **readings.counts,
        "implausible_readings": int(loads.spikes.sum()),
        "short_histories": int(short.sum()),
        "households_left_out": len(left_out),
    }
    return summarise(names[loads.rows], loads, grouping, settings, short, shaping, left_out, counts, notes)


def _unusable(loads: Loads, names: Any) -> dict[str, str]:
    hours_read = (coarsened(loads.counts.sum(axis=1), features.HOURS) > 0).mean(axis=1)
    reasons = np.select(
        [hours_read == 0, hours_read < _LEAST_DAY_SHARE, loads.sizes == 0],
        ["no readings", "less than a day of readings", "every reading is zero"],
        "",
    )
    return {name: str(reason) for name, reason in zip(names, reasons, strict=True) if reason}


def _check_number(count: int, left_out: dict[str, str], settings: Settings) -> None:
    least = max(settings.k, 2) if settings.k else _LEAST_HOUSEHOLDS
    if count < least:
        lost = f"; left out: {listing([f'{name} ({why})' for name, why in left_out.items()], 5)}" * bool(left_out)
        what = f"{settings.k} groups need" if settings.k else "grouping needs"
        raise InputError(
            f"too little data: {what} at least {least} households with a day of readings, not {count}{lost}"
        )
    used = (settings.chosen_linkage, "cross-correlation" in settings.features, settings.distance == "frechet")
    for (what, most), is_used in zip(MAX_HOUSEHOLDS.items(), used, strict=True):
        if is_used and count > most:
            raise InputError(f"{count:,} households; the limit for {what} is {most:,}. k-means has none")


def _grouped(loads: Loads, shaping: Bools, settings: Settings, on_progress: Callable[[float], None]) -> Grouping:
    if settings.features == ("cross-correlation",):
        scores, present = features.hourly_scores(loads)
        # Neighbours' habits are within an hour of each other. Daily readings are not shifted at all.
        lags = int(loads.per_day >= features.HOURS) if settings.lags is None else settings.lags
        return group(
            Space(serial.cross_correlation_distances(scores, present, lags, on_progress), True), shaping, settings
        )
    stages = len(settings.features) + 1

    def within(stage: int) -> Callable[[float], None]:
        return lambda share: on_progress((stage + share) / stages)

    blocks = [
        features.describe(loads, kind, settings.lags, settings.keep_size, within(stage))
        for stage, kind in enumerate(settings.features)
    ]
    if settings.distance == "frechet":
        return group(Space(distances.frechet_distances(blocks[0], within(1)), True), shaping, settings)
    points = distances.coordinates(blocks, settings.distance, settings.weights, settings.seed)
    return group(Space(points), shaping, settings)


def _clearer(loads: Loads, settings: Settings) -> str | None:
    """The first of the other features in which a sample of the households falls into distinct types."""
    if len(loads) < 2 * LEAST_TYPE or len(loads.dates) * loads.per_day < 2:
        return None
    sample = loads.take(np.sort(np.random.default_rng(settings.seed).permutation(len(loads))[:_TRIAL_HOUSEHOLDS]))
    for kind in _FALLBACKS:
        trial = replace(settings, features=(kind,), k=None)
        found = _grouped(sample, np.ones(len(sample), bool), trial, lambda share: None)
        if (found.silhouette or 0) > FAIR_SILHOUETTE and found.types_are_apart:
            return kind
    return None
