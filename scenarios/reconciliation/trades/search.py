"""Reprice the trades that have breaks under each possible cause, and record every break that it closes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from risk.greeks.differences import by_routine
from risk.kernel.arrays import Array, Indices, Mask
from risk.validation.figures import VALUES, Figures
from scenarios.reconciliation.trades.causes import DRASTIC, UNITS, InputCause
from scenarios.reconciliation.trades.comparison import Comparison
from scenarios.reconciliation.trades.fits import CLEAR, NEAR, Fits
from scenarios.reconciliation.trades.inputs import NOTIONAL
from scenarios.reconciliation.trades.quoting_search import QuotingSearch


@dataclass(eq=False)
class Trial:
    """Some trades repriced under one set of input causes. Tables are measures x those trades."""

    inputs: tuple[InputCause, ...]
    rows: Indices
    figures: Figures
    value: Array
    closes: Mask
    evidence: Array
    is_exact: Mask


@dataclass(eq=False)
class Search:
    """Tries causes on trades that have the same input rules, `standing`. `rows` must ascend, in every method too."""

    comparison: Comparison
    standing: tuple[InputCause, ...]
    rows: Indices
    fits: Fits
    effects: dict[InputCause, Array] = field(default_factory=dict)  # what each input adds to the expected figures

    def __post_init__(self) -> None:
        c = self.comparison
        self.broken, self.agrees, self.base = c.broken, c.agrees, c.figures(self.standing, self.rows)
        self.value_measure = next((m for m, name in enumerate(c.measures) if name in VALUES), None)
        self.quoted = np.zeros(self.broken.shape, bool)  # closed by quotings alone
        self.costly = by_routine(c.base.book, "step", 0.0) > 0  # their Greeks take dozens of valuations
        self.scaled = np.zeros(self.broken.shape[1], bool)  # closed by another notional alone
        self._quoted_distance: dict[int, tuple[Indices, Array]] = {}

    def place(self, rows: Indices) -> Indices:
        return np.searchsorted(self.rows, rows)

    def allows(self, cause: InputCause) -> bool:
        return all(map(cause.goes_with, self.standing))

    def try_quotings(self) -> None:
        """Try every quoting cause, alone and in pairs, on each broken figure."""
        for m in range(len(self.comparison.measures)):
            if len(k := np.flatnonzero(self.broken[m, self.rows])):
                quotings = QuotingSearch(self.comparison, self.fits, (), self.base.take(k), m, self.rows[k])
                quotings.note()
                quotings.note_pairs()
                quotings.note_near_misses()
                self.quoted[m, self.rows[k]] = quotings.is_closed
                self._quoted_distance[m] = self.rows[k], quotings.distance

    def try_input(self, cause: InputCause, rows: Indices) -> Trial | None:
        """Try one input cause on the trades that it applies to, and record its effect for the later search of pairs."""
        c = self.comparison
        rows = rows[c.applies(cause)[rows] & self.allows(cause)]
        if cause.after:
            gap, effect = (c.vendor - c.expected)[:, rows], self.effects[cause.after][:, self.place(rows)]
            left = np.abs(gap - effect)
            near = (left < 0.2 * np.abs(effect)) & (left > c.tolerance[:, rows])
            rows = rows[2 * near.sum(axis=0) > self.broken[:, rows].sum(axis=0)]
        self.effects[cause] = np.zeros((len(c.measures), len(self.rows)), np.float32)
        with self.fits.attempt(cause):
            trial = self.tried((cause,), rows, self.costly[rows] | bool(cause.after))
            if trial:
                self.effects[cause][:, self.place(trial.rows)] = np.nan_to_num(trial.value - c.expected[:, trial.rows])
                self.note(trial)
            return trial
        return None

    def tried(self, inputs: tuple[InputCause, ...], rows: Indices, sparing: Any) -> Trial | None:
        """Reprice under these causes.

        To save time, a trade marked `sparing` gets Greeks only if its value matches in some unit, or the vendor gives
        none.
        """
        c, m = self.comparison, self.value_measure
        if not len(rows):
            return None
        figures = c.figures(self.standing + inputs, rows)
        if m is not None and np.any(sparing):
            readings, times = c.stated(figures, m, rows)
            guess = c.guess(figures, m, rows, readings, times * UNITS[:, None])
            if len(inputs) == 1:
                self.effects[inputs[0]][m, self.place(rows)] = np.nan_to_num(guess.value[0] - c.expected[m, rows])
            closes, evidence = c.judged(m, rows, guess)
            moves = np.abs(guess.value[0] - c.expected[m, rows]) > guess.precision[0] - c.rounding[m, rows]
            wanted = (
                moves & (closes.any(axis=0) | (evidence[0] > NEAR) & self.costly[rows])
                | np.isnan(c.vendor[m, rows])
                | ~np.asarray(sparing)
            )
            rows, figures = rows[wanted], figures.take(np.flatnonzero(wanted))
        return self.trial(inputs, rows, figures) if len(rows) else None

    def trial(self, inputs: tuple[InputCause, ...], rows: Indices, figures: Figures, slack: Any = 0.0) -> Trial:
        c, shape = self.comparison, (len(self.comparison.measures), len(rows))
        trial = Trial(
            inputs, rows, figures, np.zeros(shape), np.zeros(shape, bool), np.zeros(shape), np.zeros(shape, bool)
        )
        for m in reversed(range(shape[0])):  # Greeks first, as they bring the value with them
            guess = c.guess(figures, m, rows, *c.stated(figures, m, rows), np.broadcast_to(slack, shape)[m])
            trial.value[m], (trial.closes[m], trial.evidence[m]) = guess.value, c.judged(m, rows, guess)
            trial.is_exact[m] = np.abs(guess.value - c.vendor[m, rows]) <= guess.precision
        return trial

    def note(self, trial: Trial, parameter: Any = np.nan, fitted: Any = False) -> None:
        """Record the breaks that the trial closes, alone or with a quoting cause.

        A figure marked `fitted` was used to imply a parameter, so it gives no evidence.
        """
        c, rows = self.comparison, trial.rows
        broken, least = self.broken[:, rows], 0.5 * c.tolerance[:, rows]
        moved = np.abs(trial.value - c.expected[:, rows]) > least
        moves = sum(
            (np.abs(self.effects[cause][:, self.place(rows)]) > least if cause in self.effects else moved) << bit
            for bit, cause in enumerate(trial.inputs)
        )
        drastic = any(DRASTIC & set(cause.slots) for cause in trial.inputs)
        moves = np.where(moved & ((moves == 0) | drastic), 2 ** len(trial.inputs) - 1, moves)
        clashes = (self.agrees[:, rows] & ~trial.closes).sum(axis=0)
        by_trade = {"clashes": clashes, "parameter": np.broadcast_to(parameter, len(rows))}
        m, k = np.nonzero(broken & (trial.closes | (trial.evidence > NEAR)))
        found = {
            "closes": trial.closes[m, k],
            "value": trial.value[m, k],
            "evidence": trial.evidence[m, k],
            "moves": moves[m, k],
            "is_exact": trial.is_exact[m, k],
        }
        self.fits.add(trial.inputs, rows[k], measure=m, **found, **{name: own[k] for name, own in by_trade.items()})
        # Quotings are tried where the value fits these inputs or is still in doubt, and nothing speaks against them.
        alive = moved.any(axis=0) & (clashes == 0) & (len(trial.inputs) == 1)
        closed = broken & trial.closes & (trial.evidence > CLEAR)
        has_lead, v = np.asarray(closed.any(axis=0)), self.value_measure
        has_no_value = np.isnan(c.vendor[v, rows]) if v is not None else True
        for measure in range(len(c.measures)):
            in_doubt = has_no_value | (measure == v) | (trial.closes[v] if v is not None else False)
            in_doubt &= NOTIONAL not in trial.inputs
            if len(k := np.flatnonzero(alive & (has_lead | in_doubt) & broken[measure] & ~closed[measure])):
                costly = (
                    has_lead & (2 * (broken & ~trial.closes & ~self.quoted[:, rows]).sum(axis=0) <= broken.sum(axis=0))
                    | has_no_value
                )[k]
                quotings = QuotingSearch(c, self.fits, trial.inputs, trial.figures.take(k), measure, rows[k], costly)
                tried, distance = self._quoted_distance[measure]
                own = {name: values[k] for name, values in by_trade.items()}
                is_fitted = np.broadcast_to(fitted, broken.shape)[measure, k]
                distance = np.where(is_fitted, 0.0, distance[:, np.searchsorted(tried, rows[k])])
                quotings.note(distance, moves=moves[measure, k], **own)
                has_lead[k] |= quotings.is_closed
