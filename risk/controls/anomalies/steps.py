"""Lasting steps: places where a series moves at once to a new level, beyond its trend and seasons.

Around each value, a straight line with a step is fitted by least squares, over windows of several widths. The step's t
statistic is judged against the same statistic in the rest of the series, so a series that drifts needs a larger step.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
from scipy import special

from risk.controls.anomalies.seasons import OUTLIER, ROUNDING, Season, SeasonalModel, has_few_cycles
from risk.controls.anomalies.thresholds import FALSE_ALARM
from risk.controls.robust import robust_std, running_median

LEAST_SIDE = 4  # values on each side of a step
NARROWEST = 8
MOST_STEPS = 8
VALUES_PER_STEP = 16
CANDIDATE = 3.5  # the t statistic that earns a closer look
LEAST_SIZE = 0.5  # standard deviations of the noise: a long series can prove steps that are too small to matter


@dataclass(frozen=True)
class LevelShift:
    """A step. `at` is the first grid point on the new level, and `size` is fitted on `reach` values each side."""

    at: int
    reach: int
    size: float
    score: float = 0.0


def staircase(steps: list[LevelShift], length: int) -> np.ndarray:
    """The sum of the steps so far, at each grid point."""
    return np.cumsum(np.bincount([step.at for step in steps], [step.size for step in steps], length), dtype=float)


def without_steps(values: np.ndarray, steps: list[LevelShift]) -> np.ndarray:
    """The values with the steps removed. A series of steps alone, such as a rent, becomes exactly constant."""
    flat = values - staircase(steps, len(values))
    return values * 0.0 + np.nanmedian(flat) if np.nanstd(flat) < 1e-9 * np.nanstd(values) else flat


def find_steps(values: np.ndarray, seasons: tuple[Season, ...]) -> list[LevelShift]:
    """The steps, in time order. A step distorts the seasons, so they are taken out again once it is roughly known."""
    steps = _candidates(_AdjustedSeries(values, seasons, []))
    if steps and seasons:
        steps = _candidates(_AdjustedSeries(values, seasons, steps))
    if not steps:
        return []
    levels = _AdjustedSeries(values, seasons, steps)
    while steps:
        steps = levels.scored(levels.sized(steps))
        if not (doubtful := [step for step in steps if step.score <= 1]):
            break
        steps.remove(min(doubtful, key=lambda step: abs(step.size) * levels.precision(step, steps)))
    return steps


def resized_steps(values: np.ndarray, seasons: tuple[Season, ...], steps: list[LevelShift]) -> list[LevelShift]:
    """The same steps with their sizes in `values`, which may be on another scale, such as logs."""
    if steps:
        steps = _AdjustedSeries(values, seasons, []).sized(steps)
    return _AdjustedSeries(values, seasons, steps).sized(steps) if steps and seasons else steps


def temporary_steps(steps: list[LevelShift], cycle: float, length: int) -> set[LevelShift]:
    """The steps that are soon reversed, or that lie one `cycle` from an end. Lengths are in grid points."""
    longest = min(max(length / 16, 1.25 * cycle), length / 4)
    found = {step for step in steps if 0.9 * cycle <= min(step.at, length - step.at) <= min(1.1 * cycle, longest)}
    return found.union(*reversed_steps(steps, longest))


def reversed_steps(steps: list[LevelShift], longest: float) -> list[tuple[LevelShift, LevelShift]]:
    """The pairs of steps in which the second takes back most of the first within `longest` grid points."""
    return [
        (one, other)
        for one, other in pairwise(steps)
        if other.at - one.at <= longest and abs(one.size + other.size) < max(abs(one.size), abs(other.size)) / 2
    ]


def _stepwise_staircase(values: np.ndarray, season: Season) -> np.ndarray:
    """A first estimate of the steps: forward selection among steps and spikes, with a line and a season.

    In a few cycles, a season that was fitted first would absorb much of a step.
    """
    slots = np.flatnonzero(np.isfinite(values))
    n, known = len(slots), values[slots]
    usual = np.column_stack([slots, season.phase[slots, None] == np.unique(season.phase[slots])])
    starts = slots[LEAST_SIDE : n - LEAST_SIDE + 1]
    events = np.column_stack([slots[:, None] >= starts, np.eye(n)])
    chosen = list[int]()
    for _ in range(4):
        basis = np.linalg.qr(np.column_stack([usual, events[:, chosen]]))[0]
        rest, new = known - basis @ (basis.T @ known), events - basis @ (basis.T @ events)
        gains = (rest @ new) ** 2 / np.maximum((new**2).sum(axis=0), 0.01)
        if gains.max() * (n - basis.shape[1]) <= 6 * (rest @ rest):
            break
        chosen.append(int(gains.argmax()))
    sizes = np.zeros(events.shape[1])
    sizes[chosen] = np.linalg.lstsq(np.column_stack([events[:, chosen], usual]), known)[0][: len(chosen)]
    return np.cumsum(np.bincount(starts, sizes[: len(starts)], len(values)))


class _AdjustedSeries:
    """A seasonally adjusted series without its gaps and spikes, on which steps are measured."""

    def __init__(self, values: np.ndarray, seasons: tuple[Season, ...], steps: list[LevelShift]) -> None:
        self.slots, self.length = np.flatnonzero(np.isfinite(values)), len(values)
        if seasons:
            is_rough = not steps and has_few_cycles(seasons[0], values)
            stairs = _stepwise_staircase(values, seasons[0]) if is_rough else staircase(steps, len(values))
            values = values - SeasonalModel.most_flexible(seasons).pattern(values - stairs)
        known = values[self.slots] - np.nanmedian(values)
        # Seasons fitted to few cycles take up part of the noise.
        self.freedom = max(len(known) - sum(season.count(values) for season in seasons), len(known) / 2)
        self.inflation = np.sqrt(len(known) / self.freedom)
        self.floor = ROUNDING * float(known.std()) or 1.0
        self.noise = max(self.inflation * robust_std(np.diff(known)) / np.sqrt(2), self.floor)
        middle = running_median(known, LEAST_SIDE - 1)
        self.values = np.where(np.abs(known - middle) > OUTLIER * self.noise, middle, known)
        self.raw, self.times = known, self.slots - self.slots.mean()
        self.scanner = cache(partial(_StepRegression, self.times))

    def without(self, steps: list[LevelShift]) -> np.ndarray:
        return self.values - staircase(steps, self.length)[self.slots]

    def place(self, step: LevelShift) -> int:
        return int(np.searchsorted(self.slots, step.at))

    def window(self, step: LevelShift, steps: list[LevelShift]) -> tuple[int, int, int]:
        """Where the values that measure a step start, change level and end. They stop at the other steps."""
        at, places = self.place(step), [0, *map(self.place, steps), len(self.slots)]
        low, high = max(place for place in places if place < at), min(place for place in places if place > at)
        return max(low, at - step.reach), at, min(high, at + step.reach)

    def sized(self, steps: list[LevelShift]) -> list[LevelShift]:
        return [replace(step, size=self._fit(*self.window(step, steps))[0]) for step in steps]

    def precision(self, step: LevelShift, steps: list[LevelShift]) -> float:
        return self._fit(*self.window(step, steps))[1]

    def aligned(self, step: LevelShift) -> LevelShift:
        """The step moved to where the values themselves change level: taking out a nearby spike can shift it."""
        at = self.place(step)
        near = np.arange(at - LEAST_SIDE, at + LEAST_SIDE)
        old = np.median(self.values[near] - step.size * (near >= at))
        costs = [np.minimum(np.abs(self.raw[near] - old - size), abs(step.size)) for size in (0.0, step.size)]
        shift = int(np.argmin(np.cumsum(costs[0] - costs[1])[LEAST_SIDE - 2 : LEAST_SIDE + 1])) - 1
        return replace(step, at=int(self.slots[np.clip(at + shift, LEAST_SIDE, len(self.slots) - LEAST_SIDE)]))

    def scored(self, steps: list[LevelShift]) -> list[LevelShift]:
        """Each step's t statistic over its threshold, or less if the step is small or gradual."""
        rest, scored = self.without(steps), []
        needed = -special.stdtrit(0.7 * self.freedom, FALSE_ALARM / (8 * len(rest)))
        scatter = {reach: robust_std(self.scanner(reach)(rest)) for reach in {step.reach for step in steps}}
        for step in steps:
            low, at, high = self.window(step, steps)
            _, precision, residuals = self._fit(low, at, high)
            noise = max(self.noise, self.inflation * float(residuals.std()))
            autocorrelation = np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1.0), 0.0, 0.9)
            drift = 2 * scatter[step.reach] - noise  # its excess counts double, as few windows measure it
            error = max(noise * np.sqrt((1 + autocorrelation) / (1 - autocorrelation)), drift) / precision
            score = abs(step.size) / max(needed * error, LEAST_SIZE * noise)
            # So many values on each side show the step at 5 sigma.
            near = 2 + int(50 * (self.noise / max(abs(step.size), LEAST_SIZE * self.noise)) ** 2)
            sudden = self.values[at : min(at + near, high)].mean() - self.values[max(at - near, low) : at].mean()
            is_step = sudden * step.size > step.size**2 / 2 and not self._is_too_near_an_end(at)
            scored.append(replace(step, score=float(score if is_step else 0.0)))
        return scored

    def _is_too_near_an_end(self, at: int) -> bool:
        """Whether fewer than `LEAST_SIDE` values at an end have moved. A step would date them wrongly and hide them."""
        for values, place in (self.raw, at), (self.raw[::-1], len(self.raw) - at):
            if place == LEAST_SIDE:
                outer, inner = np.median(values[: place - 1]), np.median(values[place : 2 * place])
                if abs(values[place - 1] - inner) < abs(values[place - 1] - outer):
                    return True
        return False

    def _fit(self, low: int, at: int, high: int) -> tuple[float, float, np.ndarray]:
        """A step's size, the noise over its standard error, and the residuals (by Frisch and Waugh's theorem)."""
        times = self.times[low:high] - self.times[low:high].mean()
        values, step = (
            part - part.mean() - times * (times @ part) / (times @ times)
            for part in (self.values[low:high], (np.arange(low, high) >= at) * 1.0)
        )
        size = values @ step / (step @ step)
        return float(size), float(np.sqrt(step @ step)), values - size * step


def _candidates(levels: _AdjustedSeries) -> list[LevelShift]:
    """Candidate steps by greedy search: remove the one with the largest t statistic, and repeat."""
    n, steps = len(levels.slots), list[LevelShift]()
    reaches = [NARROWEST * 3**power for power in range(6) if not power or NARROWEST * 3**power < 0.7 * n]
    free = (np.arange(n) >= LEAST_SIDE) & (np.arange(n) <= n - LEAST_SIDE)
    scatter: dict[int, float] = {}
    for _ in range(min(MOST_STEPS, n // VALUES_PER_STEP)):
        rest, best, clearest = levels.without(steps), None, CANDIDATE
        for reach in reaches:
            signal = levels.scanner(reach)(rest)
            if reach not in scatter:  # in a wide window the step itself makes most of the scatter
                scatter[reach] = robust_std(signal) if 8 * reach < n else max(scatter.values(), default=0.0)
            at = int(np.argmax(np.abs(signal) * free))
            if (clarity := abs(signal[at]) * free[at] / max(levels.noise, scatter[reach])) > clearest:
                size = signal[at] / levels.scanner(reach).precision[at]
                best, clearest = LevelShift(int(levels.slots[at]), reach, size), clarity
        if best is None:
            break
        best = moved if free[levels.place(moved := levels.aligned(best))] else best
        free[levels.place(best) - LEAST_SIDE + 1 : levels.place(best) + LEAST_SIDE] = False
        steps = levels.sized(sorted([*steps, best], key=lambda step: step.at))
    return steps


class _StepRegression:
    """A rolling regression on a line and a step at each value, over `reach` values on each side."""

    def __init__(self, times: np.ndarray, reach: int) -> None:
        self.times, self.reach = times, reach
        (count, after), (time, time_after) = self._sums(np.ones(len(times))), self._sums(times)
        lever = time_after - after * time / count
        self.tilt = lever / np.maximum(self._sums(times**2)[0] - time**2 / count, 1e-9)
        self.share = (after - self.tilt * time) / count
        self.precision = np.sqrt(np.maximum(after - after**2 / count - self.tilt * lever, 0.1))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Each step's t statistic if the noise were 1. Divided by `precision`, it is the step's size."""
        total, after = self._sums(values)
        return (after - self.share * total - self.tilt * self._sums(self.times * values)[0]) / self.precision

    def _sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over each whole window, and over its part after the step."""
        n, reach, totals = len(values), self.reach, np.cumsum(values)
        totals = np.concatenate([np.zeros(reach + 1), totals, np.full(reach, totals[-1])])
        ends = totals[2 * reach : 2 * reach + n]
        return ends - totals[:n], ends - totals[reach : reach + n]
