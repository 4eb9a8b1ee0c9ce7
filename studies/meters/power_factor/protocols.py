"""Two ways to score the models and choose one: forward in time, and the paper's shuffled folds."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.power_factor import scores
from phasorwatch.studies.meters.power_factor.models import LAST_WEEK, Answers, Candidate, answer
from phasorwatch.studies.meters.power_factor.scores import Gain, Scores
from phasorwatch.studies.meters.power_factor.windows import Windows

# The first quarter of the windows is only learnt from. The next eighth makes the first choice, and five are scored.
_BLOCK_STARTS = np.arange(2, 8) / 8
MIN_TARGET_WEEKS = 3
PAPER_FOLDS = 5
# Seeded samples bound the time for a large fleet. The support vector machine's grows with the square of the first.
MOST_LEARNT, MOST_SCORED_IN_BLOCK = 4_000, 10_000

Progress = Callable[[float], None]


@dataclass(frozen=True)
class TTest:
    first: str
    second: str
    t: float | None
    p: float | None


@dataclass(frozen=True)
class Trial:
    scored: Windows
    probability: Floats
    is_low: Bools
    """What the chosen models said of the scored windows."""
    scores: dict[str, Scores]
    best: dict[str, Candidate]
    """For each model, the settings that did best over all folds."""
    chosen: Candidate
    choices: list[tuple[int, str]] = field(default_factory=list)
    """Forward in time: each scored block's first week, and the model that was chosen before it."""
    gain: Gain | None = None
    """Forward in time: over "same as last week"."""
    t_tests: list[TTest] = field(default_factory=list)

    @property
    def chosen_scores(self) -> Scores:
        return scores.score(self.scored.is_low, self.is_low, self.probability)


def forward(windows: Windows, entrants: Sequence[Candidate], seed: int, on_progress: Progress) -> Trial:
    """Replays the past. Each block of weeks is forecast by models fitted to the weeks before it, and the settings
    and the model that answer for it are those with the best Brier score on the blocks before it. So neither a fit
    nor a choice has seen the weeks that it is scored on, and each candidate is fitted only once a block."""
    starts = block_starts(windows.week)
    on_fit = _counter(len(starts) * len(entrants), on_progress)
    blocks, answers = [], []
    for start, end in itertools.pairwise([*starts, np.inf]):
        blocks.append(windows[(start <= windows.week) & (windows.week < end)].at_most(MOST_SCORED_IN_BLOCK, seed))
        known = windows[windows.week < start].at_most(MOST_LEARNT, seed)
        answers.append(answer(entrants, known, blocks[-1], seed, on_fit))
    losses = [((each.probability - block.is_low) ** 2).sum(axis=1) for each, block in zip(answers, blocks, strict=True)]
    loss_so_far = np.cumsum(losses, axis=0)
    scored = Windows.joined(blocks[1:])

    def replay(rows: Ints) -> tuple[Ints, Bools, Floats]:
        picks = rows[loss_so_far[:, rows].argmin(axis=1)]
        picked = list(zip(answers[1:], picks[:-1], strict=True))
        said = np.concatenate([each.is_low[pick] for each, pick in picked])
        return picks, said, np.concatenate([each.probability[pick] for each, pick in picked])

    replays = {name: replay(rows) for name, rows in _rows_by_name(entrants).items()}
    picks, said, probability = replay(np.arange(len(entrants)))
    return Trial(
        scored,
        probability,
        said,
        {name: scores.score(scored.is_low, *each[1:]) for name, each in replays.items()},
        {name: entrants[each[0][-1]] for name, each in replays.items()},
        entrants[picks[-1]],
        [(start, entrants[pick].name) for start, pick in zip(starts[1:], picks[:-1], strict=True)],
        scores.gain_in_f1(scored.is_low, said, replays[LAST_WEEK][1], scored.week, seed),
    )


def block_starts(week: Ints) -> list[int]:
    """Whole weeks, so that no meter's week is learnt from while another meter's same week is scored."""
    starts = set(np.quantile(week, _BLOCK_STARTS, method="lower").tolist()) - {int(week.min())}
    return sorted(starts) if len(starts) > 1 else [int(each) for each in np.unique(week)[-2:]]


def paper(windows: Windows, entrants: Sequence[Candidate], seed: int, on_progress: Progress) -> Trial:
    """Stratified five-fold cross-validation with the choice by F1, then the 5×2cv test of every pair of models.

    The folds are shuffled, so a model learns from windows that contain the weeks it is scored on."""
    windows = windows.at_most(MOST_LEARNT, seed)
    truth, by_name = windows.is_low, _rows_by_name(entrants)
    if (fewer := min(np.count_nonzero(truth), np.count_nonzero(~truth))) < PAPER_FOLDS:
        raise InputError(
            f"too little data: the paper's {PAPER_FOLDS} folds need {PAPER_FOLDS} weeks with a low day and "
            f"{PAPER_FOLDS} without, and one class has {fewer}"
        )
    on_fit = _counter(PAPER_FOLDS * len(entrants) + 2 * scores.REPEATS * len(by_name), on_progress)
    shape = len(entrants), len(windows)
    held_out = Answers(np.empty(shape), np.empty(shape, dtype=bool))
    for known, asked in StratifiedKFold(PAPER_FOLDS, shuffle=True, random_state=seed).split(truth, truth):
        fold = answer(entrants, windows[known], windows[asked], seed, on_fit)
        held_out.probability[:, asked], held_out.is_low[:, asked] = fold.probability, fold.is_low
    f1 = _f1(truth, held_out)
    best = {name: rows[f1[rows].argmax()] for name, rows in by_name.items()}
    finalists = [entrants[row] for row in best.values()]
    halves = RepeatedStratifiedKFold(n_splits=2, n_repeats=scores.REPEATS, random_state=seed).split(truth, truth)
    half_f1 = np.transpose(
        [_f1(truth[asked], answer(finalists, windows[known], windows[asked], seed, on_fit)) for known, asked in halves]
    ).reshape(len(finalists), scores.REPEATS, 2)
    t_tests = [
        TTest(first, second, *(scores.paired_t_test_5x2cv(one - other) or (None, None)))
        for (first, one), (second, other) in itertools.combinations(zip(best, half_f1, strict=True), 2)
    ]
    return Trial(
        windows,
        held_out.probability[f1.argmax()],
        held_out.is_low[f1.argmax()],
        {name: scores.score(truth, held_out.is_low[row], held_out.probability[row]) for name, row in best.items()},
        dict(zip(best, finalists, strict=True)),
        entrants[int(f1.argmax())],
        t_tests=t_tests,
    )


def _f1(truth: Bools, answers: Answers) -> Floats:
    return np.asarray(scores.f_score(scores.outcomes(truth, answers.is_low).sum(axis=-1)))


def _rows_by_name(entrants: Sequence[Candidate]) -> dict[str, Ints]:
    names = np.array([entrant.name for entrant in entrants])
    return {entrant.name: np.flatnonzero(names == entrant.name) for entrant in entrants}


def _counter(total: int, on_progress: Progress) -> Callable[[], None]:
    done = itertools.count(1)
    return lambda: on_progress(next(done) / total)
