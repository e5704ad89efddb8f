"""The default detector: residuals from a robust trend, the seasons and lasting steps (level shifts)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from risk.controls.anomalies import seasons
from risk.controls.anomalies.results import STEP, STRETCH, Verdict
from risk.controls.anomalies.scoring import verdict
from risk.controls.anomalies.seasons import OUTLIER, Season, SeasonalModel, noise
from risk.controls.anomalies.steps import LevelShift, find_steps, resized_steps, temporary_steps, without_steps
from risk.controls.anomalies.stretches import fit_with_stretches
from risk.controls.anomalies.swings import with_swings
from risk.controls.robust import robust_std

RANDOM_WALK_NOTE = "wanders like a price, so its changes are judged"

Fit = tuple[SeasonalModel, np.ndarray]


def judge(values: np.ndarray, calendar: Sequence[Season]) -> Verdict:
    """Score a series on a grid."""
    n = len(values)
    found, steps = _seasons_and_steps(values, calendar)
    power, fitted = best_power(values, found, steps)
    level = power_transform(values, power)
    if power != 1 and ((again := find_steps(level, found)) or steps):  # skewed noise can mimic a step, or hide one
        steps, fitted = again, seasons.fit(without_steps(level, again), found)
    if not found and is_random_walk(without_steps(level, steps), fitted[1]):
        result = with_swings(verdict(level, changes(level), np.zeros(n), found), level, level)
        return replace(result, expected=inverse_transform(result.expected, power), note=RANDOM_WALK_NOTE)

    def without(dropped: list[LevelShift]) -> Verdict:
        kept = [step for step in steps if step not in dropped]
        return _judged(level, power, found, kept, seasons.fit(without_steps(level, kept), found))

    # A step that is soon undone, or that leaves a stretch unexplained, may be only the edge of an odd stretch.
    cycle = max((season.period for season in found), default=0.0)
    result, brief = _judged(level, power, found, steps, fitted), temporary_steps(steps, cycle, n)
    if not (doubtful := [step for step in steps if step in brief or _touches_stretch(step, result, cycle)]):
        return result
    other = without(doubtful)
    edges = [step for step in doubtful if _touches_stretch(step, other, cycle)]
    if not brief and np.count_nonzero(other.kind) > np.count_nonzero(result.kind):
        return result
    return other if edges == doubtful else without(edges) if edges else result


def _touches_stretch(step: LevelShift, result: Verdict, cycle: float) -> bool:
    near = max(3, int(cycle / 8))
    return STRETCH in result.kind[max(step.at - near, 0) : step.at + near]


def _seasons_and_steps(values: np.ndarray, calendar: Sequence[Season]) -> tuple[tuple[Season, ...], list[LevelShift]]:
    """The seasons and the steps. Each can hide the other, so seasons are sought again without the steps."""
    found = seasons.find_seasons(values, calendar)
    guess = found or tuple(season for season in calendar if seasons.has_few_cycles(season, values))[:1]
    steps = find_steps(values, guess)
    if steps:
        found = seasons.find_seasons(without_steps(values, steps), calendar)
    is_same = [season.period for season in found] == [season.period for season in guess]
    return found, steps if is_same else find_steps(values, found)


def _judged(
    level: np.ndarray, power: float, found: tuple[Season, ...], steps: list[LevelShift], fitted: Fit
) -> Verdict:
    """Points, stretches, steps and swings. `fitted` is the fit to `level` without its steps."""
    flat = without_steps(level, steps)
    model, residuals = fitted
    result = with_steps(verdict(level, *fit_with_stretches(flat, residuals, found), found), steps, power)
    result = with_swings(result, level, flat - model.pattern(flat) if found else flat)
    return replace(result, expected=inverse_transform(result.expected, power))


def with_steps(result: Verdict, steps: list[LevelShift], power: float) -> Verdict:
    """Mark the first value of each new level, where the old level was expected. The values are raised to `power`."""
    expected, score, kind, change = result.expected, result.score, result.kind, result.change
    for step in steps:
        after, expected[step.at] = expected[step.at], expected[step.at] - step.size
        change[step.at] = inverse_transform(after, power) - inverse_transform(expected[step.at], power)
        score[step.at], kind[step.at] = max(score[step.at], step.score), STEP
    return replace(result, steps=tuple(steps))


def power_transform(values: np.ndarray, power: float) -> np.ndarray:
    return values**power if power else np.log(values)


def inverse_transform(values: np.ndarray, power: float) -> np.ndarray:
    return np.exp(values) if not power else values if power == 1 else np.maximum(values, 0) ** (1 / power)


def best_power(values: np.ndarray, found: tuple[Season, ...], steps: list[LevelShift]) -> tuple[float, Fit]:
    """The Box-Cox power (1, 0.5 or 0 for logs) with the best robust likelihood, and the fit on that scale."""
    known = np.isfinite(values)
    powers = [1.0, 0.5, 0.0] if values[known].min() > 0 else [1.0]
    fits, costs, usual = [], [], np.zeros(known.sum(), bool)
    for power in powers:
        level = power_transform(values, power)
        sized = steps if power == 1 else resized_steps(level, found, steps)
        flat = without_steps(level, sized)
        model, residuals = seasons.fit(flat, found)
        fits.append((power, (model, residuals)))
        scale = noise(residuals, level)
        size = np.abs(residuals[known]) / scale
        slope = (power - 1) * np.log(values[known]) + np.log(power or 1.0) if power != 1 else 0.0
        costs.append(np.log(scale) + np.minimum(size, OUTLIER) ** 2 / 2 - slope)
        usual |= size < OUTLIER
    penalty = 3 + 0.02 * usual.sum()
    best = np.argmin([cost[usual].sum() + penalty * (power != 1) for power, cost in zip(powers, costs, strict=True)])
    return fits[best]


def is_random_walk(level: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether the previous value predicts about as well as the fit that left these residuals.

    It must also beat a straight line most of the time, or one odd stretch would make a flat series a random walk.
    """
    moves = np.abs(np.diff(level[np.isfinite(level)]))
    if not moves.any() or moves.mean() >= 1.1 * np.nanmean(np.abs(residuals)):
        return False
    if np.ptp(np.flatnonzero(moves)) < len(moves) / 4:
        return False
    return bool(np.median(moves) <= 0.9 * np.nanmedian(np.abs(SeasonalModel((), len(level)).median_residuals(level))))


def changes(level: np.ndarray) -> np.ndarray:
    """Changes less their drift, over the root of the time that they span. The return from a spike is removed."""
    slots = np.flatnonzero(np.isfinite(level))
    change = np.diff(level[slots]) / np.sqrt(np.diff(slots))
    change -= np.median(change)
    net = change[1:] + change[:-1]
    back = (np.abs(change[:-1]) > OUTLIER * robust_std(change)) & (np.abs(net) < np.abs(change[1:]) / 2)
    back[1:] &= ~back[:-1]
    change[1:][back] = net[back]
    changes = level * 0.0
    changes[slots[1:]] = change
    return changes
