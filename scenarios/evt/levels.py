"""Return levels: the move expected once in so many years, by peaks over threshold and by yearly maxima."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.problems import InputError, Problem
from scenarios.evt.likelihood import TailModel
from scenarios.evt.moves import SIGNS, Moves, moves_of
from scenarios.evt.settings import EvtSettings

FEWEST_CLUSTERS = 20
FEWEST_YEARS = 10
FURTHEST_REACH = 5  # the longest return period, in lengths of the data
# Under -0.5 maximum likelihood loses its usual properties (Smith 1985); from 1 the moves have no mean.
RELIABLE_SHAPES = (-0.5, 1.0)


class UnreliableFit(Exception):
    """Why a tail cannot be fitted, and the remedy."""


@dataclass(frozen=True, eq=False)
class TailFit:
    """One tail of one underlying by one method. `peaks` are the positions in `moves` of what was fitted."""

    moves: Moves
    direction: str
    method: str
    tail: TailModel
    peaks: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def key(self) -> dict[str, str]:
        return {"underlying": self.moves.underlying, "direction": self.direction, "method": self.method}


def return_levels(prices: Mapping[str, pd.Series], settings: EvtSettings) -> pd.DataFrame:
    """The table evt.parquet. `prices` holds a dated series for each of `settings.underlyings`, if it lists any."""
    return level_table(fit_tails(prices, settings), settings)


def fit_tails(prices: Mapping[str, pd.Series], settings: EvtSettings) -> list[TailFit]:
    """Fit both tails of each underlying. Stress shocks come from `pot`, so only a failure of that method is refused."""
    fits: list[TailFit] = []
    problems: list[Problem] = []
    for underlying in settings.underlyings or prices:
        try:
            if underlying not in prices:
                raise InputError(f"evt: there is no history of {underlying}. Add it to the market data.")
            moves = moves_of(underlying, prices[underlying], settings)
        except InputError as error:
            problems += error.problems
            continue
        for direction in SIGNS:
            try:
                fits += _both_methods(moves, direction, settings)
            except UnreliableFit as cause:
                context = f" ({'; '.join(moves.notes)})" if moves.notes else ""
                problems.append(Problem(f"evt: {underlying} {direction}{context}: {cause}."))
    if problems:
        raise InputError(problems)
    return fits


def level_table(fits: Iterable[TailFit], settings: EvtSettings) -> pd.DataFrame:
    rows = []
    for fit in fits:
        lower, upper = fit.tail.interval(settings.return_period, settings.confidence)
        rows.append(
            fit.key
            | {
                "move": float(fit.tail.level(settings.return_period)),
                "lower": lower,
                "upper": upper,
                "kind": fit.moves.kind,
                "horizon": settings.horizon,
                "return_period": float(settings.return_period),
                "location": fit.tail.location,
                "scale": fit.tail.scale,
                "shape": fit.tail.shape,
                "peaks": len(fit.peaks),
                "years": float(fit.tail.years),
                "start": pd.Timestamp(fit.moves.starts[0]),
                "end": pd.Timestamp(fit.moves.ends[-1]),
                "note": "; ".join(fit.notes),
            }
        )
    return pd.DataFrame(rows)


def warnings_of(levels: pd.DataFrame) -> list[str]:
    """The notes of a table of levels, once for each underlying."""
    noted = levels[levels["note"] != ""]
    pairs = zip(noted["underlying"], noted["note"], strict=True)
    return list(dict.fromkeys(f"evt: {name}: {note}" for name, notes in pairs for note in notes.split("; ")))


def fit_peaks(moves: Moves, direction: str, settings: EvtSettings) -> tuple[TailModel, np.ndarray]:
    """Peaks over threshold: a GPD fitted to the cluster peaks, and their places in `moves`."""
    sizes = moves.sizes(direction)
    threshold = float(np.quantile(sizes, settings.threshold))
    peaks = moves.cluster_peaks(direction, threshold, settings.cluster_gap)
    period, years = settings.return_period, moves.years
    if len(peaks) < FEWEST_CLUSTERS:
        raise UnreliableFit(
            f"too few clusters: {len(peaks)} over the threshold in {years:.1f} years of data, and a fit needs "
            f"{FEWEST_CLUSTERS}. Give a longer history, an earlier evt.start or a lower evt.threshold"
        )
    if period > FURTHEST_REACH * years:
        raise UnreliableFit(
            f"a return period of {period:g} years is far beyond the {years:.1f} years of data. "
            f"Ask for at most {int(FURTHEST_REACH * years)} years, or give a longer history"
        )
    if period * len(peaks) <= years:
        raise UnreliableFit(
            f"a move seen every {period:g} years lies under the threshold, which is passed every "
            f"{years / len(peaks):.2f} years. Raise evt.return_period or lower evt.threshold"
        )
    return _reliable(TailModel.of_peaks(sizes[peaks], threshold, years)), peaks


def fit_maxima(moves: Moves, direction: str, settings: EvtSettings) -> tuple[TailModel, np.ndarray]:
    """Block maxima: a GEV fitted to each year's largest move, and their places in `moves`."""
    peaks = moves.yearly_peaks(direction)
    if len(peaks) < FEWEST_YEARS:
        raise UnreliableFit(f"{len(peaks)} yearly maxima are too few, as a fit needs {FEWEST_YEARS}")
    if settings.return_period <= 1:
        raise UnreliableFit("yearly maxima say nothing of a return period of a year or less")
    return _reliable(TailModel.of_maxima(moves.sizes(direction)[peaks])), peaks


def _both_methods(moves: Moves, direction: str, settings: EvtSettings) -> list[TailFit]:
    pot = fit_peaks(moves, direction, settings)
    notes = moves.notes
    if settings.return_period > moves.years:
        notes += (f"{settings.return_period:g} years is an extrapolation from {moves.years:.1f} years of data",)
    try:
        maxima = fit_maxima(moves, direction, settings)
    except UnreliableFit as cause:
        reason = str(cause).split(". ")[0]
        return [TailFit(moves, direction, "pot", *pot, (*notes, f"no block_maxima fit {direction}: {reason}"))]
    return [TailFit(moves, direction, "pot", *pot, notes), TailFit(moves, direction, "block_maxima", *maxima, notes)]


def _reliable(tail: TailModel) -> TailModel:
    if np.ptp(tail.observations) <= 1e-9 * np.abs(tail.observations).max():
        raise UnreliableFit("its largest moves are all the same size. Look for a daily limit or rounded quotes")
    low, high = RELIABLE_SHAPES
    if not low < tail.shape < high:
        cause = "a trading band or a daily limit" if tail.shape < 0 else "a devaluation or a bad quote"
        raise UnreliableFit(
            f"the shape estimate is {tail.shape:.2f}, and the likelihood is unreliable outside {low:g} to {high:g}. "
            f"Look for {cause} in the history, or change evt.start or evt.threshold"
        )
    return tail
