"""Seasonal decomposition: a smooth trend plus the seasons that are found in a series.

The fit is a robust backfit in the manner of STL (Cleveland et al., 1990). Expected values are leave-one-out, so a more
flexible model wins only if it predicts better. Series lie on an even grid, and NaN marks a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from risk.controls.robust import column_medians, robust_std, running_median, running_sum

LEAST_CYCLES = 3
LONGEST_SHORT_SEASON = 53  # grid points: the weeks of a year
LEAST_TREND_REACH = 6
NEAR_CYCLES = 5
OUTLIER = 3.5  # standard deviations; larger residuals take no part in a fit
WORTHWHILE = 0.93  # a more flexible model must shrink the residuals to this share
ROUNDING = 1e-4  # of the standard deviation: smaller residuals are those of an exact pattern
SIGNIFICANCE = 1e-4  # strict, because the period is the best of many


@dataclass(frozen=True, eq=False)
class Season:
    """One seasonal period, in grid steps, with each grid point's `cycle` and its `phase` in that cycle."""

    period: float
    cycle: np.ndarray
    phase: np.ndarray

    @classmethod
    def every(cls, period: int, length: int) -> "Season":
        return cls(period, *np.divmod(np.arange(length), period))

    def fold(self, values: np.ndarray, empty: float) -> np.ndarray:
        """The values as a table of cycles by phases."""
        table = np.full((self.cycle[-1] + 1, self.phase.max() + 1), empty)
        table[self.cycle, self.phase] = values
        return table

    def count(self, values: np.ndarray) -> int:
        """How many phases have a value."""
        return int(np.count_nonzero(np.bincount(self.phase[np.isfinite(values)])))

    def medians(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(column_medians(self.fold(values, np.nan)))[self.phase]

    def medians_of_others(self, values: np.ndarray) -> np.ndarray:
        """For each value, the median at its phase in the other cycles."""
        table = np.sort(self.fold(values, np.nan), axis=0)
        others = np.isfinite(table).sum(axis=0)[self.phase] - 1
        total = np.zeros(len(values))
        for rank in (others - 1) // 2, others // 2:
            middle, above = (table[np.clip(rank + step, 0, len(table) - 1), self.phase] for step in (0, 1))
            total += np.where(values <= middle, above, middle)
        return np.nan_to_num(total) / 2


@dataclass(frozen=True)
class SeasonalModel:
    """A trend and seasons.

    The trend is a local linear regression over `reach` points on each side. A `drifting` season is fitted to the
    nearest cycles only.
    """

    seasons: tuple[Season, ...]
    reach: int
    drifting: bool = False

    @classmethod
    def most_flexible(cls, seasons: tuple[Season, ...]) -> "SeasonalModel":
        """The model with the most flexible trend that still cannot follow a whole unusual cycle."""
        return cls(seasons, max([LEAST_TREND_REACH, *(int(1.5 * season.period) for season in seasons)]))

    def residuals(self, values: np.ndarray, ignored: np.ndarray | None = None) -> np.ndarray:
        """Leave-one-out residuals of a backfit that rejects outliers and the `ignored` points."""
        trusted = values if ignored is None else np.where(ignored, np.nan, values)
        trend, patterns = self._median_fit(trusted)
        residuals = values - trend - sum(patterns)
        known = np.nan_to_num(values)
        # Medians pass through some of the values, whose residuals say nothing of the noise.
        shrunk = np.isfinite(trusted).sum() - sum(season.count(trusted) for season in self.seasons)
        sample = np.sort(np.abs(residuals[np.isfinite(trusted)]))[-max(shrunk, 1) :]
        for _ in range(3):
            limit = OUTLIER * noise(sample, values)
            weights = (np.isfinite(trusted) & (np.abs(residuals) <= limit)).astype(float)
            trend, expected = _smooth(known - sum(patterns), weights, self.reach, trend, sloped=True)
            for index, season in enumerate(self.seasons):
                rest = known - trend - sum(patterns) + patterns[index]
                tables = season.fold(rest, 0.0), season.fold(weights, 0.0)
                reach = NEAR_CYCLES if self.drifting else len(tables[0])
                fits = _smooth(*tables, reach, season.fold(patterns[index], 0.0), sloped=self.drifting)
                patterns[index], left_out = (fit[season.cycle, season.phase] for fit in fits)
                expected = expected + left_out
            residuals = values - expected
            sample = residuals[np.isfinite(trusted)]
        return residuals

    def median_residuals(self, values: np.ndarray) -> np.ndarray:
        """Residuals of a quick fit by medians. It rejects no points, so it can compare models."""
        trend, patterns = self._median_fit(values)
        residuals = values - trend - sum(patterns)
        return residuals - sum(season.medians_of_others(residuals) for season in self.seasons)

    def pattern(self, values: np.ndarray) -> np.ndarray:
        """The sum of the seasons, from the fit by medians."""
        return sum(self._median_fit(values)[1], np.zeros(len(values)))

    def _median_fit(self, values: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        trend = _median_line(values, int(max((season.period for season in self.seasons), default=1)))
        patterns = [np.zeros(len(values)) for _ in self.seasons]
        line = trend
        for _ in range(2 if self.seasons else 1):
            trend = line + _without_zigzag(_filled(running_median(values - line - sum(patterns), self.reach)))
            for index, season in enumerate(self.seasons):
                patterns[index] = patterns[index] + season.medians(values - trend - sum(patterns))
        return trend, patterns


def noise(residuals: np.ndarray, values: np.ndarray) -> float:
    """The residuals' robust standard deviation, floored so that rounding in an exact pattern is no anomaly."""
    return (
        max(robust_std(residuals), ROUNDING * float(np.nanstd(values)), 1e-12 * float(np.nanmax(np.abs(values)))) or 1.0
    )


def find_seasons(values: np.ndarray, calendar: Sequence[Season]) -> tuple[Season, ...]:
    """Up to two seasons, among the `calendar`'s and the peaks of the series' autocovariance."""
    first = _add_season(values, (), calendar)
    if not first or has_few_cycles(first[0], values):
        brief = (season for season in calendar if has_few_cycles(season, values))
        first = next(((season,) for season in brief if _passes_f_test_without_outliers(season, values)), first)
    if not first:
        return first
    both = _add_season(values, first, calendar)
    if both == first:
        return first
    # A growing season or a bending trend can pass for a second season; then one season predicts as well or better.
    model, residuals = fit(values, both)
    rivals = residuals, replace(model, seasons=first).residuals(values), fit(values, first)[1]
    together, same_trend, alone = (noise(rival, values) for rival in rivals)
    allowance = 1.05 + max(season.period for season in both) / len(values)  # few cycles give a noisy pattern
    return both if together < min(WORTHWHILE * same_trend, allowance * alone) else first


def fit(values: np.ndarray, seasons: tuple[Season, ...]) -> tuple[SeasonalModel, np.ndarray]:
    """The least flexible model that predicts about as well as any, and its residuals."""
    most_flexible = SeasonalModel.most_flexible(seasons)
    reaches = [most_flexible.reach]
    while reaches[0] < len(values):
        reaches.insert(0, 3 * reaches[0])
    residuals = cache(lambda model: model.residuals(values))
    cap = 2 * OUTLIER * noise(residuals(most_flexible), values)

    def loss(model: SeasonalModel) -> float:
        return float(np.nanmean(np.minimum(np.abs(residuals(model)), cap)))

    losses = {SeasonalModel(seasons, reach): loss(SeasonalModel(seasons, reach)) for reach in reaches}
    model = next(model for model in losses if WORTHWHILE * losses[model] <= min(losses.values()) + 1e-3 * cap)
    drifting = replace(model, drifting=True)
    model = drifting if seasons and loss(drifting) < WORTHWHILE * losses[model] else model
    return model, residuals(model)


def has_few_cycles(season: Season, values: np.ndarray) -> bool:
    """Whether a short season, such as the months of the year, has just enough cycles to be learned."""
    return (
        season.period <= LONGEST_SHORT_SEASON
        and 2.5 <= np.isfinite(values).sum() / season.count(values) <= 2 * LEAST_CYCLES
    )


def _passes_f_test_without_outliers(season: Season, values: np.ndarray) -> bool:
    """An F test of a calendar season without the outliers, which would hide it in few cycles."""
    residuals = SeasonalModel.most_flexible((season,)).residuals(values)
    kept = np.flatnonzero(np.abs(residuals) <= OUTLIER * noise(residuals, values))
    trend = np.vander(kept / len(values), 3)
    both = np.column_stack([trend, season.phase[kept, None] == np.unique(season.phase[kept])[1:]])
    phases, freedom = both.shape[1] - trend.shape[1], len(kept) - both.shape[1]
    if min(phases, freedom) < 3:
        return False
    before, after = (
        np.sum((values[kept] - terms @ np.linalg.lstsq(terms, values[kept])[0]) ** 2) for terms in (trend, both)
    )
    after = max(after, len(kept) * (ROUNDING * np.nanstd(values)) ** 2)
    return bool((before - after) / phases > after / freedom * special.fdtri(phases, freedom, 1 - SIGNIFICANCE))


def _add_season(values: np.ndarray, chosen: tuple[Season, ...], calendar: Sequence[Season]) -> tuple[Season, ...]:
    """`chosen` and the significant season that predicts best; a longer one must do clearly better than a shorter."""
    periods = _likely_periods(SeasonalModel(chosen, len(values)).median_residuals(values))
    new = [period for period in periods if all(abs(period / season.period - 1) > 0.01 for season in calendar)]
    best, least = chosen, np.inf
    for season in sorted([*calendar, *(Season.every(period, len(values)) for period in new)], key=lambda s: s.period):
        too_alike = any(0.4 < season.period / old.period < 2.5 for old in chosen)
        if too_alike or np.isfinite(values).sum() < LEAST_CYCLES * season.count(values):
            continue
        model = SeasonalModel.most_flexible((*(old for old in chosen if season.period % old.period), season))
        residuals = model.median_residuals(values)
        loss = np.nanmean(np.abs(residuals))
        is_longer = bool(best) and season.period > 1.5 * best[-1].period
        margin = 0.97 - season.period / len(values) / 2 if is_longer else 1.0  # few cycles give an uncertain loss
        if loss < margin * least and _is_significant(season, residuals, SeasonalModel(chosen, model.reach), values):
            best, least = model.seasons, loss
    return best


def _is_significant(season: Season, residuals: np.ndarray, without: SeasonalModel, values: np.ndarray) -> bool:
    """An F test on robust spreads, with fewer degrees of freedom where residuals are autocorrelated."""
    known = np.isfinite(residuals)
    plain = without.median_residuals(values)
    before = np.abs(plain[known])
    after = np.abs(plain - season.medians_of_others(plain) if without.seasons else residuals)[known]
    if before.mean() < ROUNDING * np.nanstd(values) or _fails_anova(season, plain):
        return False
    signs = np.sign(residuals[known])
    autocorrelation = np.sin(np.pi / 2 * max(np.mean(signs[1:] * signs[:-1]), 0.0))  # from signs alone
    phases = season.count(residuals)
    cycles = known.sum() / phases
    freedom = max((phases - 1) * (1 - autocorrelation**2) / (1 + autocorrelation**2), 1.0)
    if autocorrelation > 0.9:  # like a price, whose chance swings make up a wave or two
        freedom = min(freedom, 2.0)
    needed = special.fdtri(freedom, freedom * (cycles - 1), 1 - SIGNIFICANCE)
    # That F, as a ratio of variances when each residual leaves its own point out.
    ratio = max((1 + (needed - 1) / cycles) * (cycles - 1) / cycles, 1.05 + 1.5 / cycles)
    # Low powers overlook an odd cycle; high ones see a season that touches few points, such as a month's end.
    powers = (0.5, 1, 2) if cycles > 2 * LEAST_CYCLES else (0.5, 1)
    return any(np.mean(before**power) > ratio ** (power / 2) * np.mean(after**power) for power in powers)


def _fails_anova(season: Season, residuals: np.ndarray) -> bool:
    """Whether a one-way analysis of variance finds no difference between the phases.

    With many cycles it is sharper than the robust F test, which one series of noise in twelve would pass.
    """
    known, phases = np.isfinite(residuals), season.count(residuals)
    if known.sum() <= 2 * LEAST_CYCLES * phases:
        return False
    phase, freedom = season.phase[known], known.sum() - phases
    needed = special.fdtri(phases - 1, freedom, 1 - SIGNIFICANCE)
    for spreads in 1, OUTLIER:  # the tight cap overlooks outliers; the loose one sees a season that touches few points
        cap = spreads * robust_std(residuals) or np.inf
        values = np.clip(residuals[known], -cap, cap)
        means = (np.bincount(phase, values) / np.maximum(np.bincount(phase), 1))[phase]
        if means.var() * freedom >= needed * (values - means).var() * (phases - 1):
            return False
    return True


def _likely_periods(values: np.ndarray) -> list[int]:
    """Periods at whose multiples the autocovariance stands above its surroundings."""
    n = len(values)
    periods = np.arange(2, n // LEAST_CYCLES + 1)
    if not periods.size:
        return []
    centred = values - np.nanmedian(values)
    cap = OUTLIER * robust_std(centred) or np.inf
    power = np.abs(np.fft.rfft(np.clip(np.nan_to_num(centred), -cap, cap), 2 * n)) ** 2
    covariance = np.fft.irfft(power)[:n]
    area = np.cumsum(covariance) - covariance / 2
    multiples = np.minimum((n - 1 - periods // 2 - 1) // periods, 30)
    period = np.repeat(periods, multiples)
    lag = period * (np.arange(len(period)) - np.repeat(np.cumsum(multiples) - multiples, multiples) + 1)
    lags = np.arange(n)
    around = (np.interp(lag + period / 2, lags, area) - np.interp(lag - period / 2, lags, area)) / period
    repeated = np.bincount(period - 2, covariance[lag] - around) / np.bincount(period - 2, 1 - lag / n)
    variance = covariance[0] - 2 * (np.interp(periods / 2, lags, area) - area[0]) / periods
    share = repeated / np.maximum(variance, 1e-300)
    strongest = [np.argmax(share), np.argmax(share * np.sqrt(multiples)), np.argmax(share * n / periods)]
    shortest = [np.argmax(share >= part * share.max()) for part in (0.8, 0.97)]
    peaks = [int(index + np.argmax(share[index : index + index // 4 + 1])) for index in shortest]
    return np.unique(periods[np.array([*strongest, *peaks])]).tolist()


def _median_line(values: np.ndarray, period: int) -> np.ndarray:
    """A straight line that outliers and seasons do not tilt: the median slope over whole periods."""
    steps = np.arange(len(values))
    lag = max(len(values) // 3 // period, 1) * period
    rises = values[lag:] - values[:-lag]
    slope = np.nanmedian(rises) / lag if np.isfinite(rises).any() else 0.0
    return slope * steps + np.nanmedian(values - slope * steps)


def _filled(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).ffill().bfill().to_numpy() if np.isnan(values).any() else values


def _without_zigzag(medians: np.ndarray) -> np.ndarray:
    """Smooth a running median that flips up and down, as it does on a series that alternates."""
    moves = np.diff(medians)
    if np.count_nonzero(moves[1:] * moves[:-1] < 0) < len(moves) / 4:
        return medians
    return np.convolve(np.pad(medians, 1, "reflect"), [0.25, 0.5, 0.25], "valid")


def _smooth(
    values: np.ndarray, weights: np.ndarray, reach: int, prior: np.ndarray, *, sloped: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A local linear fit or mean down the first axis, with and without each point; `prior` where none is near."""
    steps = (np.arange(len(values)) - len(values) // 2).reshape(-1, *[1] * (values.ndim - 1))
    count, total = running_sum(weights, reach), running_sum(weights * values, reach)
    if sloped:
        whole = weights.astype(np.int64)  # integer sums stay exact in a long series, even when they wrap around
        n, first, second = (running_sum(whole * steps**power, reach) for power in range(3))
        offset, square = first - steps * n, second - 2 * steps * first + steps**2 * n
        tilt = running_sum(weights * values * steps, reach) - steps * total
        pull = offset / np.maximum(square, 1) * (count > 3)
        count, total = count - pull * offset, total - pull * tilt
    fitted = np.divide(total, count, out=prior.copy(), where=count > 0.2)
    others = count - weights
    return fitted, np.divide(total - weights * values, others, out=prior.copy(), where=others > 0.2)
