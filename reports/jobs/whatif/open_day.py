"""A day that stays open, so that each proposal values only its own trades and measures only the books above them."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from reports import store
from reports.day import Day, Positions
from reports.jobs.capital.proposed import capital_with_trades, is_capital_shown_unasked
from reports.jobs.whatif.comparison import ByBook, Sums, beside, var_beside
from reports.jobs.whatif.stored_run import NEEDED_TABLES, run_to_add_to, what_changed
from reports.result import Result
from reports.steps import limits, stress
from reports.wording import limit_on
from risk.book import Book
from risk.greeks import tables as greek_tables
from risk.greeks.buckets import sensitivities
from risk.greeks.trades import trade_risk
from risk.positions.columns import open_positions
from risk.positions.loading import LoadedBook, read_book
from risk.problems import InputError
from risk.tables import Table
from risk.valuation.revaluation import prepared
from scenarios.limits.gaps import material_gaps
from scenarios.limits.settings import Limit
from scenarios.limits.usage import measure_limits, source_table
from scenarios.stress import risks
from scenarios.stress.correlations import correlation_tables
from scenarios.stress.coverage import Coverage
from scenarios.stress.plan import StressPlan
from scenarios.stress.proposed import WhatIfStress
from scenarios.var.proposed import WhatIfVar

CORRELATIONS = "correlation_stress"
SENSITIVITY_COLUMNS = ["book", "factor", "value"]


class OpenDay:
    """A day's market, book and run, from `reports.open_day`. Later changes to the input files do not reach it.

    What one `whatif` works out about the book is kept for the later ones.
    """

    def __init__(self, day: Day, stored: Result | Path | str | None) -> None:
        self.day, self._stored = day, stored
        self._priceable = cache(lambda: prepared(day.book, day.market))
        self._plan = cache(partial(stress.plan_for, day))
        self._limits = [limit for limit in day.limits if limit.measure != "stop_loss"]  # a proposal has no past P&L
        self._ids = frozenset(day.book.trades["trade_id"].tolist())

    def __repr__(self) -> str:
        return f"OpenDay({self.day.as_of}, trades={len(self._ids):,})"

    def load_run(self) -> None:
        """Load the stored run, or value the book, now. Otherwise that waits until a proposal has been accepted."""
        _ = self._before

    def whatif(self, trades: Positions, *, capital: bool | None = None, out: Path | str | None = None) -> Result:
        """The result of `reports.whatif`, written only if `out` is given. The trades do not stay in the book."""
        day, proposed = self.day, self._read(trades)
        manifest, book = self._new_manifest(), prepared(proposed.book, day.market)
        risk = trade_risk(book, day.market)
        added = {"greeks": greek_tables.book_greeks(risk), "exposures": greek_tables.exposures(risk, day.market)}
        added["sensitivities"] = sensitivities(risk, day.market)[0][SENSITIVITY_COLUMNS]
        var, repriced = self._var.with_trades(book)
        tables = {
            "valuations": greek_tables.valuations(risk, day.market),
            "var": var_beside(self._before["var"], var),
            "greeks": self._greeks.with_rows(added["greeks"]),
            "exposures": self._exposures.with_rows(added["exposures"]),
        }
        plan, is_own = self._stress.plan_with(book)
        tables |= self._stress_and_limits(book, added, tables["var"], plan, is_own)
        if is_capital_shown_unasked(day, book, manifest["warnings"]) if capital is None else capital:
            why_stale = partial(what_changed, now=manifest, day=day)
            tables |= capital_with_trades(day, self._priceable, book, proposed.table, why_stale, manifest["warnings"])
        manifest["inputs"][proposed.table.name] = proposed.table.sha256
        manifest["repriced"] = repriced
        manifest["warnings"] = [*_warnings(proposed, day, repriced), *manifest["warnings"], *plan.warnings]
        result = Result(tables, manifest, _findings(tables, proposed, day))
        return store.publish(result, Path(out)) if out else result

    def _read(self, trades: Positions) -> LoadedBook:
        day, table = self.day, _open_proposed(trades, self.day)
        is_booked = table.text("trade_id").map(self._ids.__contains__).to_numpy(bool)
        remedy = "to unwind it, propose the opposite under a new id"
        table.refuse(is_booked, "trade_id", f"is in the book already; {remedy}")
        books = [*day.book.tree.leaves, *(limit.book for limit in day.config.limits)]
        loaded = read_book(table, day.history, day.config, books=books)
        if loaded.problems or loaded.trade_problems:
            raise InputError([*loaded.problems, *loaded.trade_problems])
        return loaded

    def _stress_and_limits(
        self, book: Book, added: dict[str, pd.DataFrame], var: pd.DataFrame, plan: StressPlan, is_own: bool
    ) -> dict[str, pd.DataFrame]:
        """Only the trades' books and those above them are measured again, unless the trades change the scenarios."""
        day, before = self.day, self._before
        moved = set(book.tree.nodes if is_own else [*day.book.tree.nodes, *book.tree.nodes])
        losses, coverage = self._stress.with_trades(book, plan, is_own=is_own), None
        is_moved = [limit.book in moved for limit in self._limits]
        again = [limit for limit in self._limits if limit.book in moved]
        if plan.families:
            added = added | {"ladders": greek_tables.ladders(book, day.market)}
        needed = added.keys() & {*map(source_table, again), *(risks.SOURCES if plan.families else ())}
        after = {name: pd.concat([self._by_book[name].of(moved), added[name]], ignore_index=True) for name in needed}
        keys = ["book", "scenario"]
        was = beside(losses, before["stress"], keys, ["pnl", "worst_pnl", "unmoved_share"])
        if plan.families:
            coverage, is_new = Coverage(after, day.history, plan), losses["book"].isin(moved).to_numpy()
            shares = was["unmoved_share"].copy()
            shares[is_new] = coverage.unmoved_shares(losses[is_new])
            losses = losses.assign(unmoved_share=shares)
        losses = losses.assign(before=was["pnl"], change=losses["pnl"] - was["pnl"], worst_before=was["worst_pnl"])

        usage = used = self._usage if is_own else self._usage_under(plan)
        if again:
            after |= {"var": var, "stress": losses}
            if any(limit.measure == "stress" for limit in again):
                parts = [self._correlations, correlation_tables(book, day.market).get(CORRELATIONS)]
                if any(part is not None for part in parts):
                    after[CORRELATIONS] = pd.concat(parts, ignore_index=True)
            measured = self._measured(again, after, coverage).set_axis(used.index[is_moved])
            usage = pd.concat([used.drop(index=measured.index), measured]).sort_index().reset_index(drop=True)
        change = usage["value"] - used["value"]
        return {
            "stress": losses,
            "limits": usage.assign(before=used["value"], change=change, status_before=used["status"]),
        }

    def _measured(
        self, chosen: list[Limit], tables: Mapping[str, pd.DataFrame], coverage: Coverage | None
    ) -> pd.DataFrame:
        gaps = material_gaps(chosen, coverage)
        return measure_limits(chosen, tables, self.day.market, gaps, complete=self.day.complete)

    def _usage_under(self, plan: StressPlan) -> pd.DataFrame:
        """The limits without the trades."""
        tables, coverage = dict(self._before), None
        if stressed := {limit.book for limit in self._limits if limit.measure == "stress"}:
            if self._correlations is not None:
                tables[CORRELATIONS] = self._correlations
            if plan.families:
                coverage = Coverage(self._risks_of(stressed), self.day.history, plan)
        return self._measured(self._limits, tables, coverage)

    def _risks_of(self, books: Collection[str]) -> dict[str, pd.DataFrame]:
        return {name: self._by_book[name].of(books) for name in risks.SOURCES}

    def _new_manifest(self) -> dict[str, Any]:
        fresh = store.new_manifest("whatif", settings={}, inputs={}, warnings=[])
        return json.loads(self._loaded_run[1]) | {"created": fresh["created"]}

    @cached_property
    def _loaded_run(self) -> tuple[dict[str, pd.DataFrame], str]:
        """The run's tables, and as JSON the manifest that each result starts from."""
        manifest = self.day.manifest("whatif")
        run = run_to_add_to(self.day, self._stored, manifest, self._priceable, self._plan)
        return {name: run[name].drop(columns="complete", errors="ignore") for name in NEEDED_TABLES}, json.dumps(
            manifest
        )

    @property
    def _before(self) -> dict[str, pd.DataFrame]:
        return self._loaded_run[0]

    @cached_property
    def _by_book(self) -> dict[str, ByBook]:
        """The rows and columns that limits and coverage read."""
        ladders, slopes = self._before["ladders"], self._before["sensitivities"][SENSITIVITY_COLUMNS]
        tables = {"ladders": ladders[ladders["vol_move"] == 0], "sensitivities": slopes}
        return {name: ByBook(tables.get(name, self._before[name])) for name in ("exposures", *risks.SOURCES)}

    @cached_property
    def _var(self) -> WhatIfVar:
        return WhatIfVar(self._before["pnl"], self.day.book, self._priceable, self.day.history, self.day.config.var)

    @cached_property
    def _stress(self) -> WhatIfStress:
        day = self.day
        return WhatIfStress(
            self._before, day.book, self._priceable, day.history, day.config, day.setup.folder, self._plan
        )

    @cached_property
    def _greeks(self) -> Sums:
        return Sums(self._before["greeks"], "underlying", stacked_as="greek")

    @cached_property
    def _exposures(self) -> Sums:
        return Sums(self._before["exposures"], "currency")

    @cached_property
    def _usage(self) -> pd.DataFrame:
        return self._usage_under(self._plan())

    @cached_property
    def _correlations(self) -> pd.DataFrame | None:
        """The book's losses under stressed correlations, which stress limits read."""
        return correlation_tables(self.day.book, self.day.market).get(CORRELATIONS)


def _open_proposed(trades: Positions, day: Day) -> Table:
    """Read the proposed trades, whose file may have the columns of the config's positions or mrisk's own."""
    if isinstance(trades, pd.DataFrame):
        return open_positions(trades, name="the proposed trades", tags=day.config.declared_tags)
    with suppress(InputError):
        if not (table := open_positions(Path(trades), day.config.positions)).problems:
            return table
    return open_positions(Path(trades), tags=day.config.declared_tags)


def _findings(tables: Mapping[str, pd.DataFrame], proposed: LoadedBook, day: Day) -> list[str]:
    usage, losses = tables["limits"], tables["stress"]
    findings = ["INCOMPLETE: refused trades are in no figure, so no limit counts as kept"] * (not day.complete)
    findings += proposed.findings
    if len(usage):
        findings += [*_breaches(usage), *limits.gap_findings(usage[usage["book"].isin(proposed.book.tree.nodes)])]
    worse = losses[losses["worst_pnl"] < losses["worst_before"] - 0.5]
    return findings + stress.appetite_findings(worse, day.config.appetite)


def _warnings(proposed: LoadedBook, day: Day, repriced: list[str]) -> list[str]:
    warnings = [f"proposed trades: {warning}" for warning in proposed.warnings]
    if unknown := [name for name in proposed.book.tree.leaves if name not in day.book.tree.nodes]:
        warnings.append(f"no trade is in {', '.join(unknown)} yet; if that is misspelt, the book's limits are missed")
    if repriced:
        warnings.append(f"no stored vectors fit {', '.join(repriced)}, so the whole book was priced for that")
    return warnings


def _breaches(table: pd.DataFrame) -> list[str]:
    """A finding for each limit that the trades breach, or breach further. Reducing a breach is no finding."""
    worse = table[(table["status"] == "breach") & (table["change"] > 1e-9 * table["threshold"])]
    return [
        f"{limit_on(row.limit, row.book)} would be {'further ' * (row.status_before == 'breach')}breached: "
        f"{row.value:,.0f} against {row.threshold:,.0f}, from {row.before:,.0f}"
        for row in worse.itertuples()
    ]
