"""Diagnostics of a tail fit: the tables behind the plots, goodness-of-fit tests, and the past days beyond the level."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from risk.progress import task
from scenarios.evt.levels import FEWEST_CLUSTERS, TailFit, UnreliableFit, fit_peaks
from scenarios.evt.likelihood import TailModel
from scenarios.evt.moves import Moves
from scenarios.evt.settings import EvtSettings

QUANTILES = (0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.975, 0.98, 0.985, 0.99, 0.9925, 0.995)
CLUSTER_GAPS = (0, 1, 3, 5, 10, 20)
START_STEP = 5  # years
DRAWS, DRAWS_AT_ONCE = 199, 12  # bootstrap samples, drawn from the fit and refitted, for the p-values
SEED = 1
SIGNIFICANCE = 0.05


def evidence(fits: Sequence[TailFit], settings: EvtSettings, *, brief: bool = False) -> dict[str, pd.DataFrame]:
    """The diagnostic tables of the fits. With `brief`, only those that a return-level plot needs."""
    peaks = [fit for fit in fits if fit.method == "pot"]
    parts: dict[str, tuple[Callable[[TailFit, EvtSettings], pd.DataFrame], Sequence[TailFit]]] = {
        "evt_curve": (return_curve, fits),
        "evt_peaks": (dated_peaks, fits),
        "evt_fit": (goodness_of_fit, fits),
        "evt_thresholds": (threshold_scan, peaks),
        "evt_sensitivity": (sensitivity, peaks),
        "evt_episodes": (episodes, peaks),
    }
    if brief:
        parts = {"evt_curve": (return_curve, peaks), "evt_peaks": (dated_peaks, peaks)}
    tables = {}
    with task("Gathering the evidence", len(parts)) as advance:
        for name, (build, chosen) in parts.items():
            frames = [build(fit, settings) for fit in chosen]
            keys = pd.DataFrame([fit.key for fit in chosen]).take(np.arange(len(chosen)).repeat(list(map(len, frames))))
            tables[name] = pd.concat([keys.reset_index(drop=True), pd.concat(frames, ignore_index=True)], axis=1)
            advance()
    return tables


def return_curve(fit: TailFit, settings: EvtSettings) -> pd.DataFrame:
    """The return-level plot: the level and its interval over a range of return periods."""
    longest = max(2 * fit.moves.years, settings.return_period)
    shortest = 1.5 * fit.tail.years / len(fit.peaks)
    periods = np.unique([*np.geomspace(shortest, longest, 7), settings.return_period])
    lower, upper = fit.tail.intervals(periods, settings.confidence).T
    return pd.DataFrame({"return_period": periods, "move": fit.tail.level(periods), "lower": lower, "upper": upper})


def dated_peaks(fit: TailFit, settings: EvtSettings) -> pd.DataFrame:
    """The fitted peaks, largest first, each with the model's quantile (for a QQ plot) and its observed frequency."""
    table = _dated(fit, fit.peaks).sort_values("move", ascending=False, ignore_index=True)
    above = np.arange(1, len(table) + 1) / (len(table) + 1)
    return table.assign(fitted=fit.tail.quantile(1 - above), observed_period=fit.tail.years / len(table) / above)


def goodness_of_fit(fit: TailFit, settings: EvtSettings) -> pd.DataFrame:
    """Anderson-Darling and Kolmogorov-Smirnov tests, and the extremal index.

    The usual tables of these tests do not hold for fitted parameters, so each p-value comes from samples that are
    drawn from the fit and fitted again.
    """
    tail = fit.tail
    draws = tail.quantile(np.random.default_rng(SEED).uniform(1e-12, 1, (DRAWS, len(fit.peaks))))
    refitted = np.vstack(list(map(tail.refitted_probabilities, np.array_split(draws, DRAWS // DRAWS_AT_ONCE))))
    observed = _distances(tail.probability_below(tail.observations))
    chance = (1 + (_distances(refitted) >= observed).sum(axis=0)) / (DRAWS + 1)
    row = {
        "anderson_darling": observed[0],
        "anderson_darling_p": chance[0],
        "kolmogorov_smirnov": observed[1],
        "kolmogorov_smirnov_p": chance[1],
        "passed": chance[0] > SIGNIFICANCE,
    }
    if not tail.yearly:
        times = fit.moves.clock[fit.moves.sizes(fit.direction) > tail.anchor]
        row |= {"extremal_index": extremal_index(times), "clusters_per_exceedance": len(fit.peaks) / len(times)}
    return pd.DataFrame([row])


def extremal_index(times: np.ndarray) -> float:
    """One over the mean size of a cluster, by the intervals estimator of Ferro and Segers (2003)."""
    waits = np.diff(times)
    if waits.max() <= 2:
        return min(1.0, 2 * waits.mean() ** 2 / (waits**2).mean())
    return min(1.0, 2 * (waits - 1).mean() ** 2 / ((waits - 1) * (waits - 2)).mean())


def threshold_scan(fit: TailFit, settings: EvtSettings) -> pd.DataFrame:
    """The fit at a range of thresholds.

    Above a sound threshold the mean excess is linear, and shape and modified scale are flat (Coles 2001, 4.3).
    """
    sizes, rows = fit.moves.sizes(fit.direction), []
    for quantile in sorted({*QUANTILES, settings.threshold}):
        threshold = float(np.quantile(sizes, quantile))
        peaks = sizes[fit.moves.cluster_peaks(fit.direction, threshold, settings.cluster_gap)]
        if len(peaks) < FEWEST_CLUSTERS:
            continue
        tail = TailModel.of_peaks(peaks, threshold, fit.moves.years)
        rows.append(
            {
                "quantile": quantile,
                "threshold": threshold,
                "peaks": len(peaks),
                "mean_excess": peaks.mean() - threshold,
                "mean_excess_error": peaks.std(ddof=1) / np.sqrt(len(peaks)),
                "shape": tail.shape,
                "shape_error": (1 + tail.shape) / np.sqrt(len(peaks)),
                "modified_scale": tail.scale - tail.shape * threshold,
            }
        )
    return pd.DataFrame(rows)


def sensitivity(fit: TailFit, settings: EvtSettings) -> pd.DataFrame:
    """The level with one choice changed at a time. A choice that leaves no sound fit has a note in place of a level."""
    level, rows = float(fit.tail.level(settings.return_period)), []
    for setting, value, moves, changed in _other_choices(fit.moves, settings):
        row: dict[str, Any] = {"setting": setting, "value": value, "chosen": changed == settings and moves is fit.moves}
        try:
            tail, peaks = fit_peaks(moves, fit.direction, changed)
        except UnreliableFit as cause:
            rows.append(row | {"note": str(cause).split(". ")[0]})
            continue
        move = float(tail.level(settings.return_period))
        lower, upper = tail.interval(settings.return_period, settings.confidence)
        found = {"move": move, "lower": lower, "upper": upper, "change": move / level - 1}
        rows.append(row | found | {"shape": tail.shape, "peaks": len(peaks), "note": ""})
    return pd.DataFrame(rows)


def episodes(fit: TailFit, settings: EvtSettings) -> pd.DataFrame:
    """The clusters that exceeded the level, and the years between such moves under the fit and under a normal.

    The normal has the mean and standard deviation of the same moves. It counts overlapping moves as independent, which
    shortens its return periods.
    """
    sizes, level = fit.moves.sizes(fit.direction), float(fit.tail.level(settings.return_period))
    table = _dated(fit, fit.peaks[sizes[fit.peaks] > level]).sort_values("move", ascending=False)
    return table.assign(
        level=level,
        return_period=1 / fit.tail.rate_above(table["move"]),
        deviations=(table["move"] - sizes.mean()) / sizes.std(),
        normal_period=normal_period(fit, table["move"].to_numpy()),
    )


def normal_period(fit: TailFit, size: np.ndarray) -> np.ndarray:
    """Years between moves of `size` if moves were normal; at most about 1e300."""
    sizes = fit.moves.sizes(fit.direction)
    log_chance = log_ndtr((sizes.mean() - size) / sizes.std())
    return np.exp(np.minimum(np.log(fit.moves.years / len(sizes)) - log_chance, 690.0))


def _other_choices(moves: Moves, settings: EvtSettings) -> Iterator[tuple[str, str, Moves, EvtSettings]]:
    for quantile in sorted({0.95, 0.96, 0.975, 0.985, 0.99, settings.threshold}):
        yield "threshold", f"{quantile:g}", moves, settings.model_copy(update={"threshold": quantile})
    for gap in sorted({*CLUSTER_GAPS, settings.cluster_gap}):
        yield "cluster_gap", str(gap), moves, settings.model_copy(update={"cluster_gap": gap})
    yield "start", str(moves.starts[0]), moves, settings
    first, last = (pd.Timestamp(day).year for day in (moves.starts[0], moves.starts[-1]))
    for year in range((first // START_STEP + 1) * START_STEP, last - 9, START_STEP):
        yield "start", f"{year}-01-01", moves.since(np.datetime64(f"{year}-01-01")), settings


def _distances(probabilities: np.ndarray) -> np.ndarray:
    """The Anderson-Darling and Kolmogorov-Smirnov statistics of each sample, which runs along the last axis."""
    below, count = np.clip(np.sort(probabilities), 1e-12, 1 - 1e-12), probabilities.shape[-1]
    middles = (np.arange(count) + 0.5) / count
    anderson_darling = -count - (np.log(below) + np.log1p(-below[..., ::-1])) @ (2 * middles)
    return np.stack([anderson_darling, np.abs(below - middles).max(axis=-1) + 0.5 / count], axis=-1)


def _dated(fit: TailFit, positions: np.ndarray) -> pd.DataFrame:
    moves = fit.moves
    sizes = moves.sizes(fit.direction)[positions]
    return pd.DataFrame({"start": moves.starts[positions], "end": moves.ends[positions], "move": sizes})
