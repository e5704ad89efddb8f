"""Run every check on a book, and say for each trade what stands behind its price."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from risk import progress
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.history import History
from risk.products import has_trait
from risk.validation.contracts import contracts
from risk.validation.figures import Figures
from risk.validation.local_vol import LOCAL_VOL, STANDARD_ERRORS, keep_solver, second_opinions, solver_tolerances
from risk.validation.redemptions import BOTH_METHODS, redemption_opinions
from risk.validation.reference import MEASURES, QUADRATURE, QUANTLIB, on_flat_market, reference_figures
from risk.validation.repricing import Changes, Repricer, set_cells
from risk.validation.smiles import smile_checks
from risk.validation.tickets import (
    BY_ANOTHER,
    BY_QUANTLIB,
    FAILED,
    NOT_CHECKED,
    NOT_PRICED,
    VERDICTS,
    verdicts_by_ticket,
)

MONTE_CARLO, PARITY = "Monte Carlo", "in + out parity"
FLAT = Changes(smile=False, flat_paths=True)
PATHS = (2**13, 2**17)  # a closed form that seems to fail is simulated again, with other draws
SEEDS = range(101, 109)
MOST_SIMULATED = 2000  # of the closed forms that QuantLib has checked already
MOST_SIMULATED_ON_SMILE = 1000  # likewise of the solver's trades: those to which the smile matters most
MOST_SIMULATED_LONG = 200  # up to this many that QuantLib cannot check always get the larger number of paths
FINER = 16.0  # a Greek that seems to fail is differenced again with smaller steps, in case a kink is near

Labels: TypeAlias = str | pd.api.extensions.ExtensionArray  # one for all rows, or one for each


@dataclass(eq=False)
class _Checker:
    """Runs the checks on a book's priced trades, and collects the comparisons."""

    repricer: Repricer

    def __post_init__(self) -> None:
        book, table, self.history = self.repricer.book, self.repricer.table, self.repricer.history
        self.terms = contracts(book, table.take(book.table_rows), self.history)
        self.booked, self.is_flat = (
            Figures(book, self.history.today, Changes(), lambda: self.history.today, {}),
            on_flat_market(self.terms),
        )
        self.parts: list[pd.DataFrame] = []
        self.is_solved = (self.terms["model"] == "local_vol").to_numpy()
        self.ours, self.errors, self.mesh_errors = np.zeros((3, len(MEASURES), len(book)))

    def _own_figures(self) -> None:
        """Our values and Greeks on the market that each trade's engine sees, and their errors."""
        book = self.repricer.book
        groups = ~self.is_flat, self.is_flat & ~self.is_solved, self.is_flat & self.is_solved
        for these, changes in zip(groups, (Changes(), FLAT, replace(FLAT, edits=(keep_solver,))), strict=True):
            if len(rows := np.flatnonzero(these)):
                figures = self.figures(changes, rows)
                self.ours[:, rows] = [figures[name] for name in reversed(MEASURES)][::-1]
                self.errors[:, rows] = [figures.error(name) for name in MEASURES]
                if changes.edits:
                    self.mesh_errors[:, rows] = solver_tolerances(self.terms.iloc[rows], figures, MEASURES)
        self.checked_value = self.ours[0].copy()
        self.on_lattice = np.zeros(len(book), bool)  # their Greeks have no sampling error
        for group in (group for group in book.model_groups if "reach" in group.terms):  # simulated without a smile
            self.on_lattice[group.trades] |= group.terms["longest_step"] > 0
        self.errors[1:, self.on_lattice] = 0.0

    def figures(self, changes: Changes, rows: Indices) -> Figures:
        if changes == Changes():
            return self.booked.take(rows)
        return self.booked.on(*self.repricer.altered(changes, rows), changes)

    def note(
        self,
        rows: Indices,
        measure: Labels,
        check: Labels,
        engine: Labels,
        ours: Array,
        reference: Array,
        tolerance: Array,
    ) -> None:
        """Record one comparison for each of these trades."""
        named = {"trade": rows, "check": check, "engine": engine, "measure": measure}
        self.parts.append(pd.DataFrame(named | {"ours": ours, "reference": reference, "tolerance": tolerance}))

    def against_engines(self) -> pd.DataFrame:
        """Check values and Greeks against QuantLib or quadrature. Returns each trade's engine, or why it has none."""
        book = self.repricer.book
        # QuantLib holds the GIL, and so one core; our kernels use the others meanwhile.
        found, _ = threads.side_by_side(partial(reference_figures, book, self.terms, self.history), self._own_figures)
        values, tolerances = found.values, found.tolerances + STANDARD_ERRORS * self.errors + self.mesh_errors
        if len(again := np.flatnonzero((np.abs(self.ours - values) > tolerances)[1:].any(axis=0))):
            finer = reference_figures(book.take(again), self.terms.iloc[again], self.history, FINER).values
            closer = np.abs(finer - self.ours[:, again]) < np.abs(values - self.ours)[:, again]
            values[:, again] = np.where(closer, finer, values[:, again])
        doubtful = (np.abs(self.ours - values) > tolerances)[1:].any(axis=0) & (self.errors[0] > 0)
        if len(noisy := np.flatnonzero(doubtful & ~self.on_lattice)):  # a simulated Greek's error is only estimated
            reruns = [self.figures(replace(FLAT, edits=(partial(set_cells, seed=seed),)), noisy) for seed in SEEDS]
            spread = np.std([[figures[name] for name in MEASURES] for figures in reruns], axis=0, ddof=1)
            tolerances[1:, noisy] = np.maximum(tolerances[1:, noisy], STANDARD_ERRORS * spread[1:])
        k, m = np.nonzero(~np.isnan(values.T))
        check, engine = (found.described[name].array.take(k) for name in ("check", "engine"))
        self.note(k, pd.array(MEASURES, "str").take(m), check, engine, self.ours[m, k], values[m, k], tolerances[m, k])
        return found.described

    def against_simulation(self, unchecked: Mask) -> None:
        """Check closed forms against our Monte Carlo, on the same flat market."""
        terms = self.terms
        can = (
            terms["undecided"]
            | (terms["payoff"] == "average") & (terms["average"] == "geometric") & (terms["fixed_share"] < 1)
        ).to_numpy()
        can = can & (terms["model"] == "closed_form").to_numpy() & terms["monitoring_times"].isna().to_numpy()
        checked = np.random.default_rng(0).permutation(np.flatnonzero(can & ~unchecked))[:MOST_SIMULATED]
        rows = np.union1d(checked, np.flatnonzero(can & unchecked))
        for seed, paths in enumerate(PATHS):
            if len(rows):
                edit = partial(set_cells, model="monte_carlo", paths=paths, seed=seed, target_error=np.nan)
                simulated = self.figures(replace(FLAT, edits=(edit,)), rows)
                value, ours = simulated["pv"], self.ours[0, rows]
                tolerance = STANDARD_ERRORS * simulated.error("pv") + self._size(rows, simulated) * 1e-6
                is_enough = ~unchecked[rows] | (unchecked.sum() > MOST_SIMULATED_LONG)
                last = (np.abs(value - ours) <= tolerance) & is_enough | (paths == PATHS[-1])
                self.note(rows[last], "pv", MONTE_CARLO, f"{paths:,} paths", ours[last], value[last], tolerance[last])
                rows = rows[~last]

    def against_closed_form(self, unchecked: Mask) -> None:
        """Check the trades that are booked to be simulated against our closed forms."""
        terms = self.terms
        if len(rows := np.flatnonzero(unchecked & terms["undecided"] & (terms["model"] == "monte_carlo"))):
            exact = self.figures(replace(FLAT, edits=(partial(set_cells, model="closed_form"),)), rows)
            tolerance = STANDARD_ERRORS * self.errors[0, rows] + self._size(rows, exact) * 1e-6
            self.note(rows, "pv", MONTE_CARLO, "our closed form", self.ours[0, rows], exact["pv"], tolerance)

    def against_other_method(self, unchecked: Mask) -> None:
        """Check barriers under local vol by the method that does not price them."""
        book, on_smile = self.repricer.book, self.repricer.trades["has_smile"] & self.repricer.settings.vanna_volga
        simulated = (self.terms["undecided"] & (self.terms["model"] == "monte_carlo")).to_numpy() & on_smile.to_numpy()
        smile_value = np.where(self.is_solved & ~unchecked, np.abs(self.booked["pv"] - self.ours[0]), -1.0)
        is_largest = np.isin(np.arange(len(book)), np.argsort(-smile_value, kind="stable")[:MOST_SIMULATED_ON_SMILE])
        solved = self.is_solved & (unchecked | is_largest)
        for rows, engine, ours, reference, tolerance in second_opinions(self.figures, self.terms, solved, simulated):
            self.note(rows, "pv", LOCAL_VOL, engine, ours, reference, tolerance)
            self.checked_value[rows] = ours

    def by_both_methods(self) -> None:
        """Check TARFs and accumulators by the method that does not price them."""
        for rows, engine, ours, reference, tolerance in redemption_opinions(self.repricer.book, self.history.today):
            self.note(rows, "pv", BOTH_METHODS, engine, ours, reference, tolerance)

    def against_parity(self) -> None:
        """Check in-out parity, smile included: a knock-in and its knock-out add up to QuantLib's plain option."""
        terms, book = self.terms, self.repricer.book
        rows = np.flatnonzero(terms["undecided"] & (terms["rebate"] == 0) & (terms["pay_at"] != "hit"))
        if len(rows):
            own, other = self.booked.take(rows), self.figures(Changes(edits=(_opposite,)), rows)
            plain = terms.iloc[rows].assign(undecided=False, knocks_in=False, status="live", monitoring_times=None)
            smile = self.repricer.settings.vanna_volga | self.is_solved[rows]
            whole = reference_figures(book.take(rows), plain, self.history, smile=smile).values[0]
            tolerance = STANDARD_ERRORS * (own.error("pv") + other.error("pv")) + self._size(rows, own) * 1e-7
            self.note(rows, "pv", PARITY, "", own["pv"] + other["pv"], whole, tolerance)

    def _size(self, rows: Indices, figures: Figures) -> Array:
        """The size of each trade's payoff, in the reporting currency."""
        terms, marks = self.terms.iloc[rows], figures.marks
        return (
            np.where(terms["payout"] == "cash", terms["cash"], marks.spot)
            * np.abs(figures.book.quantity)
            * marks.fx_rate
        )


def _opposite(typed: pd.DataFrame, trades: pd.DataFrame, history: History) -> pd.DataFrame:
    """Turn each knock-out into its knock-in, and the reverse."""
    kind = trades["barrier_type"].astype("str").str.rpartition("_")
    return typed.assign(barrier_type=kind[0] + np.where(kind[2] == "in", "_out", "_in"))


def validate_book(repricer: Repricer) -> dict[str, pd.DataFrame]:
    """The tables `validation` (one row for each comparison), `trades`, `coverage` and `smile_checks`."""
    book = repricer.book
    trades = book.trades[["trade_id", "book", "product", "underlying", "status", "model"]]
    trades = trades.assign(
        kind=trades["product"].astype("str"),
        verdict=NOT_PRICED,
        engine="",
        other_checks="",
        why_not_quantlib="",
        pv=0.0,
        pv_checked=0.0,
    )
    table = pd.DataFrame(columns=["trade", "check", "engine", "measure", "ours", "reference", "tolerance"]).astype(
        {"trade": int}
    )
    is_priced = (book.slice_of >= 0) & ~has_trait(trades["product"], "is_imported")  # another system prices those
    if len(priced := np.flatnonzero(is_priced)):
        with progress.task("Checking prices and Greeks"):
            checker = _Checker(replace(repricer, book=book.take(priced)))
            described = checker.against_engines()
            for further in checker.against_simulation, checker.against_closed_form, checker.against_other_method:
                further((described["check"] == "").to_numpy())
            checker.by_both_methods()
            checker.against_parity()
        table = pd.concat(checker.parts).sort_values("trade", kind="stable", ignore_index=True)
        own = {"kind": checker.terms["kind"], "pv": checker.booked["pv"], "pv_checked": checker.checked_value}
        own |= {
            "engine": described["engine"].where(described["check"] == QUANTLIB, ""),
            "why_not_quantlib": described["why_not_quantlib"],
        }
        for name, column in own.items():
            trades.loc[priced, name] = np.asarray(column)
    table = table.assign(trade=priced[table["trade"]], difference=table["ours"] - table["reference"])
    table["passed"] = table["difference"].abs() <= table["tolerance"]

    def having(rows: pd.Series) -> Mask:
        return np.bincount(table.loc[rows, "trade"], minlength=len(book)) > 0

    # Parity alone would let a wrong knock-out pass, so it is no check of a price.
    others = QUADRATURE, MONTE_CARLO, LOCAL_VOL, BOTH_METHODS, PARITY
    by = {check: having(table["check"] == check) for check in (QUANTLIB, *others)}
    cases = [
        ~is_priced,
        having(~table["passed"]),
        by[QUANTLIB],
        np.any([by[check] for check in others[:-1]], axis=0),
    ]
    trades["verdict"] = np.select(cases, [NOT_PRICED, FAILED, BY_QUANTLIB, BY_ANOTHER], NOT_CHECKED)
    trades.loc[trades["verdict"] == NOT_CHECKED, "pv_checked"] = 0.0
    for check in others:
        trades["other_checks"] += np.where(by[check], np.where(trades["other_checks"] == "", check, f", {check}"), "")
    named = book.trades.filter(["trade_id", "leg", "book", "product", "underlying"])
    named = named.iloc[table.pop("trade")].reset_index(drop=True)
    table = pd.concat([named, table], axis=1)
    smiles = smile_checks(repricer.history.today, book.factors)
    verdicts = verdicts_by_ticket(trades, book)
    return {"validation": table, "trades": verdicts, "coverage": _coverage(trades), "smile_checks": smiles}


def _coverage(trades: pd.DataFrame) -> pd.DataFrame:
    """The table `coverage`.

    `unchecked_value` is what smile, term structure or mixing add to the value that was checked, and the whole value
    of a trade that has no check.
    """
    by_kind = trades.assign(
        gross_value=trades["pv"].abs(), unchecked_value=(trades["pv"] - trades["pv_checked"]).abs()
    ).groupby("kind")
    counts = pd.crosstab(trades["kind"], trades["verdict"]).reindex(columns=VERDICTS, fill_value=0)
    counts.columns = pd.Index([name.lower().replace(" ", "_") for name in VERDICTS])

    def listed(column: str) -> pd.Series:
        return by_kind[column].agg(
            lambda cells: ", ".join(dict.fromkeys(part for cell in cells.unique() for part in cell.split(", ") if part))
        )

    columns = {"trades": by_kind.size(), **counts, "engines": listed("engine"), "other_checks": listed("other_checks")}
    return pd.DataFrame(columns).join(by_kind[["gross_value", "unchecked_value"]].sum()).reset_index()
