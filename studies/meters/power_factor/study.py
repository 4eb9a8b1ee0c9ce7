"""From readings to a forecast: pair the columns, build the windows, try the models, and ask the best."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.checks import check_choice, check_count
from phasorwatch.studies.meters.power_factor import features, models, protocols
from phasorwatch.studies.meters.power_factor.attributes import attributes_of, read_attributes
from phasorwatch.studies.meters.power_factor.pairing import pair
from phasorwatch.studies.meters.power_factor.result import PowerFactorForecast
from phasorwatch.studies.meters.power_factor.weeks import DAY_RULES, MIN_DAYS_OF_WEEK
from phasorwatch.studies.meters.power_factor.windows import History, history_of
from phasorwatch.studies.meters.readings import Readings
from phasorwatch.studies.meters.registers import notes_on

PROTOCOLS = {"forward": protocols.forward, "paper": protocols.paper}
# With fewer, the first fit has under five windows, and one miss moves a score by a tenth.
MIN_WINDOWS = 20
# The grid search fits each ensemble a dozen times, and at the paper's 1,000 or 2,000 trees that takes minutes.
SEARCH_TREES, MOST_TREES = 50, 10_000
_SHARE_OF_FEATURES = 0.15  # of the progress bar


def forecast_power_factor(
    readings: Any,
    threshold: float = 0.98,
    *,
    columns: Sequence[str] = (),
    attributes: Any = None,
    attribute_columns: Sequence[str] = (),
    day_rule: str = "energy",
    protocol: str = "forward",
    search: str | None = None,
    classifiers: Sequence[str] = (),
    trees: int | None = None,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> PowerFactorForecast:
    """For each meter, the probability that the week after the readings has a day's power factor under the threshold.

    readings is a DataFrame of real and reactive power or energy, in any layout that a meter file may have.
    attributes is a DataFrame or a file with a row for each meter. The rest are the command's options.
    """
    entrants = _entrants(protocol, search, classifiers, trees)
    check_choice("day_rule", day_rule, DAY_RULES)
    if not 0 < threshold < 1:
        raise InputError(f"threshold must be a power factor above 0 and below 1, not {threshold:g}")
    if attribute_columns and attributes is None:
        raise InputError("attribute columns are chosen, but there is no table of attributes")
    advance = on_progress or (lambda share: None)
    readings = Readings.of(readings, columns=columns)
    meters, notes = pair(list(readings.frame.columns), columns)
    names = [meter.name for meter in meters]
    facts: Floats = np.empty((len(meters), 0))
    fact_names: list[str] = []
    if attributes is not None:
        table = read_attributes(Path(attributes), names) if isinstance(attributes, str | Path) else attributes
        facts, fact_names, fact_notes = attributes_of(table, names, attribute_columns)
        notes += fact_notes
    history = history_of(readings, meters, facts, threshold, day_rule, lambda s: advance(s * _SHARE_OF_FEATURES))
    _check_enough(history, threshold)
    forecast = {}
    with threadpool_limits(1):  # the matrices are small, and the sums must not depend on the number of cores
        trial = PROTOCOLS[protocol](
            history.past, entrants, seed, lambda s: advance(_SHARE_OF_FEATURES + s * (1 - _SHARE_OF_FEATURES))
        )
        if len(history.coming):
            known = history.past.at_most(protocols.MOST_LEARNT, seed)
            probability = models.answer([trial.chosen], known, history.coming, seed).probability[0]
            forecast = {names[at]: float(each) for at, each in zip(history.coming.meter, probability, strict=True)}
    return PowerFactorForecast(
        forecast,
        {name: _why_not(history, at) for at, name in enumerate(names) if name not in forecast},
        threshold,
        day_rule,
        protocol,
        meters,
        fact_names,
        history,
        trial,
        {**readings.counts, **history.counts, "meters_not_forecast": len(names) - len(forecast)},
        [*readings.notes, *notes, *_notes(history)],
    )


def _entrants(
    protocol: str, search: str | None, classifiers: Sequence[str], trees: int | None
) -> list[models.Candidate]:
    check_choice("protocol", protocol, PROTOCOLS)
    is_paper = protocol == "paper"
    search = search or ("none" if is_paper else "grid")
    check_choice("search", search, ("grid", "none"))
    for name in classifiers:
        check_choice("classifiers", name, models.CLASSIFIERS)
    check_count("trees", trees, 1, MOST_TREES)
    names = classifiers or list(models.CLASSIFIERS)
    is_published = is_paper or search == "none"
    return models.candidates(
        names, published=is_published, grid=search == "grid", trees=trees or (None if is_published else SEARCH_TREES)
    )


def _check_enough(history: History, threshold: float) -> None:
    past, lowest = history.past, history.lowest_day
    target_weeks = len(np.unique(past.week))
    if len(past) < MIN_WINDOWS or target_weeks < protocols.MIN_TARGET_WEEKS:
        weeks = features.HISTORY_WEEKS + max(protocols.MIN_TARGET_WEEKS, -(-MIN_WINDOWS // len(lowest)))
        raise InputError(
            f"too little data: {len(past):,} windows of four weeks in a row, ending in {target_weeks} different weeks. "
            f"{MIN_WINDOWS} windows in {protocols.MIN_TARGET_WEEKS} weeks are needed, which here takes {weeks} weeks "
            f"with {MIN_DAYS_OF_WEEK} or more days of readings each; the longest history has "
            f"{np.isfinite(lowest).sum(axis=1).max()}"
        )
    if past.is_low.all() or not past.is_low.any():
        worst = lowest[past.meter, past.week]
        raise InputError(
            f"only one class: {'every' if past.is_low[0] else 'no'} week of the {len(past):,} has a day under "
            f"{threshold:g}, so there is nothing to learn. The weeks' lowest days run from {worst.min():.4f} to "
            f"{worst.max():.4f}" + "; a --threshold between them gives both classes" * bool(np.ptp(worst) > 1e-4)
        )


def _why_not(history: History, meter: int) -> str:
    usable = np.flatnonzero(np.isfinite(history.lowest_day[meter]))
    if len(usable) < features.HISTORY_WEEKS:
        return f"too short a history: {len(usable)} of the {features.HISTORY_WEEKS} weeks needed"
    if history.lowest_day.shape[1] - 1 - usable[-1] > features.MOST_SILENT_WEEKS:
        return f"its last usable week began on {history.week_starts[usable[-1]].date()}"
    return f"fewer than {features.HISTORY_WEEKS} of its last {features.MOST_WEEKS_BACK} weeks are usable"


def _notes(history: History) -> list[str]:
    notes = notes_on(list(history.totals), np.array(list(history.totals.values())))
    if history.bridged:
        notes.append(f"forecast from the last three usable weeks, across a gap: {listing(history.bridged)}")
    if len(history.past) > protocols.MOST_LEARNT:
        notes.append(f"each fit uses a seeded sample of at most {protocols.MOST_LEARNT:,} windows")
    return notes
