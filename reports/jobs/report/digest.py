"""A run's tables, sorted and joined as both report.html and report.xlsx show them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reports import store
from reports.html import HtmlColumn, money
from reports.result import Result
from reports.rows import rows_with, total
from reports.store import journal_tables
from reports.store.earlier_days import DAYS_OF_HISTORY, folders_before
from reports.store.journal import Journal
from reports.wording import in_words
from risk.book import TOTAL
from risk.codes import members
from risk.market.kinds import Kind
from risk.problems import InputError
from risk.tables.cells import TEXT

RECENTLY = pd.Timedelta(days=31)
MOST_RANKED = 1_000  # trades of one book
BASIS = ["method", "confidence", "horizon"]
COMPONENTS = ["component_var", "component_es"]
ADDED_COLUMNS = {"delta_unit", "delta_value", *COMPONENTS, "trades"}
TRADE_TABLES = "valuations", "trade_attribution"

Outcome = TypeVar("Outcome")


def failures(checks: pd.DataFrame) -> pd.DataFrame:
    return checks.take(np.flatnonzero(~checks["passed"].to_numpy(bool)))


def headline(result: Result) -> dict[str, Any]:
    """The firm's VaR and ES by the first method, confidence and horizon in the config."""
    rows = total(result["var"])
    first = {measure: rows.iloc[rows["measure"].tolist().index(measure)] for measure in ("var", "es")}
    return {
        measure: {"method": row["method"], "confidence": float(row["confidence"]), "horizon": int(row["horizon"])}
        | {"value": float(row["value"])}
        for measure, row in first.items()
    }


def on_basis(table: pd.DataFrame, measure: str, basis: dict[str, Any]) -> pd.DataFrame:
    """The rows of VaR or ES that have the method, confidence and horizon of `basis`."""
    return rows_with(table, measure=measure, **{key: basis[key] for key in BASIS if key in table})


def upper_books_first(table: pd.DataFrame) -> pd.DataFrame:
    """Sort by depth in the book tree, so that a cap on rows drops the deepest books and leaves the rest whole."""
    depth = table["book"].astype("str").str.count("/").mask(table["book"] == TOTAL, -1)
    return table.assign(depth=depth).sort_values(["depth", "book"], kind="stable")


def _delta_units(underlyings: pd.Series, factors: Iterable[str]) -> Any:
    """The unit of each underlying's delta: a pair's base currency, or a commodity's name."""
    codes, names = pd.factorize(underlyings, use_na_sentinel=False)
    commodities = {name.split(".")[1] for name in factors if Kind.COMMODITY.includes(name)}
    return pd.Categorical([name if name in commodities or pd.isna(name) else name[:3] for name in names])[codes]


class Digest:
    """A run's tables, sorted and joined for display. `output` is the folder of earlier days, if there is one."""

    def __init__(self, result: Result, output: Path | None, journal: Journal) -> None:
        self.result, self.manifest, self.output = result, result.manifest, output
        self.as_of = date.fromisoformat(self.manifest["as_of"])
        self.currency: str = self.manifest["currency"]
        self.headline, self.journal = headline(result), journal.until(self.as_of)
        self._failed: dict[str, pd.DataFrame] = {}

    def money(self, label: str, per: str = "") -> HtmlColumn:
        return money(label, f"{self.currency} per {per}" if per else self.currency)

    def label(self, measure: str) -> str:
        basis = self.headline[measure]
        return f"{in_words(measure)} {100 * basis['confidence']:g}%, {basis['horizon']}-day"

    def delta_units(self, underlyings: pd.Series) -> Any:
        return _delta_units(underlyings, self.manifest["factors"])

    @cached_property
    def earlier(self) -> list[dict[str, Any]]:
        """The manifests of earlier stored days in the same currency, oldest first."""
        if self.output is None:
            return []
        manifests = []
        for folder in reversed(folders_before(self.output, self.as_of)[:DAYS_OF_HISTORY]):
            with suppress(InputError):  # a damaged old day must not stop today's run
                manifests.append(store.read_manifest(folder) | {"as_of": folder.name})
        return [manifest for manifest in manifests if "headline" in manifest and manifest["currency"] == self.currency]

    @cached_property
    def last_var(self) -> pd.DataFrame:
        with suppress(InputError):
            if self.output and self.earlier:
                return store.load(self.output / self.earlier[-1]["as_of"], ["var"])["var"]
        return self.result["var"].head(0)

    @cached_property
    def books(self) -> pd.DataFrame:
        """One row for each level of the book tree, indexed by book."""
        table = pd.DataFrame(index=pd.Index(self.result["var"]["book"].unique(), dtype="str", name="book"))
        greeks = self.result["greeks"].set_index("book").reindex(columns=["pv", "vega", "theta"]).astype(float)
        sums = greeks.groupby("book", observed=True).sum().reindex(table.index, fill_value=0.0)  # none if all expired
        table["pv"] = sums["pv"]
        if "daily_pnl" in self.result:
            table["pnl"] = self.result["daily_pnl"].set_index("book")["hypothetical"]
        for measure, basis in self.headline.items():
            table[measure] = on_basis(self.result["var"], measure, basis).set_index("book")["value"]
            if len(before := on_basis(self.last_var, measure, basis)):
                table[f"{measure}_change"] = table[measure] - before.set_index("book")["value"]
        if "attribution" in self.result and len(parts := total(self.result["attribution"])):
            table["component_es"] = parts[parts["by"] == "book"].set_index("group")["component_es"]
        if len(self.result["stress"]):
            table["worst_stress"] = self.result["stress"].groupby("book", observed=True)["worst_pnl"].min()
        return table.join(sums[["vega", "theta"]])

    @cached_property
    def limits(self) -> pd.DataFrame:
        return self.result["limits"].sort_values("utilisation", ascending=False, kind="stable")

    @cached_property
    def breaches(self) -> pd.DataFrame:
        """The breaches that are open on this day, and then those that ended in the last weeks, the latest first."""
        table = journal_tables.breaches(self.journal)
        table = table[~(table["ended_on"] < pd.Timestamp(self.as_of) - RECENTLY)]
        return table.sort_values(["ended_on", "days_open"], ascending=False, na_position="first", kind="stable")

    def failed(self, name: str) -> pd.DataFrame:
        """The rows of a table of checks that did not pass."""
        if name not in self._failed:
            is_clean = name in self.result.long and not self.manifest["failed_checks"][name]
            pieces = [pd.DataFrame({"passed": []}, dtype=bool)] if is_clean else self.result.pieces(name)
            self._failed[name] = pd.concat(map(failures, pieces))
        return self._failed[name]

    def of_each_part(self, work: Callable[["TradeRows"], Outcome]) -> Iterator[Outcome]:
        """`work` on all the trades, for one part of the positions at a time. A cluster's workers may do it."""
        long = self.result.long
        described = partial(TradeRows.of, tags=self.manifest["tags"], factors=self.manifest["factors"])
        if "valuations" not in long:
            return map(work, [self._whole])
        tables, space = [long[name] for name in TRADE_TABLES if name in long], long["valuations"].space
        parts = range(len(tables[0].rows))
        return (space.map if space else map)(lambda part: work(described(*(one.piece(part) for one in tables))), parts)

    @cached_property
    def _whole(self) -> "TradeRows":
        tables = (self.result[name] for name in TRADE_TABLES if name in self.result)
        return TradeRows.of(*tables, tags=self.manifest["tags"], factors=self.manifest["factors"])

    @cached_property
    def _shortlist_and_counts(self) -> tuple["TradeRows", pd.Series]:
        is_whole, kept, counts = "valuations" not in self.result.long, None, []

        def of_part(part: TradeRows) -> tuple[TradeRows, pd.Series]:
            return part if is_whole else part.shortlist(), part.rows.groupby(["product", "model"], observed=True).size()

        for named, count in self.of_each_part(of_part):
            counts.append(count)
            kept = named if kept is None else TradeRows.joined([kept, named]).shortlist()
        assert kept is not None
        return kept, counts[0] if len(counts) == 1 else pd.concat(counts).groupby(level=[0, 1]).sum()

    @property
    def trades(self) -> "TradeRows":
        """The trades that the report may name. Of positions in several files, those are the largest and the refused."""
        return self._shortlist_and_counts[0]

    @property
    def models(self) -> pd.Series:
        """The number of trades by product and model."""
        return self._shortlist_and_counts[1]


@dataclass(frozen=True, eq=False)
class TradeRows:
    """Rows of valuations.parquet, with the unit and the value of delta.

    `components` has each one's component VaR and ES of the whole firm, with the trade's own book.
    """

    rows: pd.DataFrame
    components: pd.DataFrame

    @classmethod
    def of(
        cls, valuations: pd.DataFrame, attributed: pd.DataFrame | None = None, *, tags: list[str], factors: list[str]
    ) -> "TradeRows":
        rows = valuations.rename(columns={tag: f"{tag}_tag" for tag in tags if tag in ADDED_COLUMNS})
        value = (rows["delta"] * rows["spot"] * rows["fx_rate"]).mask(rows["delta"] == 0, 0.0)
        rows = rows.assign(delta_unit=_delta_units(rows["underlying"], factors), delta_value=value)
        components = pd.DataFrame() if attributed is None else total(attributed)
        return cls(rows, components.assign(book=components["trade_book"]) if len(components) else components)

    @classmethod
    def joined(cls, pieces: Iterable["TradeRows"]) -> "TradeRows":
        rows, components = zip(*((piece.rows, piece.components) for piece in pieces), strict=True)
        return cls(pd.concat(rows, ignore_index=True), pd.concat(components, ignore_index=True))

    def shortlist(self) -> "TradeRows":
        """Only each book's largest trades, and the refused ones."""
        rows = self.rows.take(np.union1d(self.ranking, np.flatnonzero(self.rows["status"] == "refused")))
        own = self.components.take(same_trades(self.components, rows)[0]) if len(self.components) else self.components
        return TradeRows(rows, own)

    def with_components(self, trades: pd.DataFrame) -> pd.DataFrame:
        """Add each trade's component VaR and ES. Pass only the trades that are shown, as a large join is slow."""
        if self.components.empty:
            return trades
        rows, places = same_trades(self.components, trades)
        figures = np.full((len(COMPONENTS), len(trades)), np.nan)
        figures[:, places] = [self.components[name].to_numpy()[rows] for name in COMPONENTS]
        return trades.assign(**dict(zip(COMPONENTS, figures, strict=True)))

    @cached_property
    def ranking(self) -> np.ndarray:
        """The row numbers of each book's largest trades, largest first: by component ES, or else by delta."""
        if self.components.empty:
            return _largest(self.rows["book"], self.rows["delta_value"].to_numpy())
        top = self.components.take(_largest(self.components["book"], self.components["component_es"].to_numpy()))
        (rows, places), sizes = same_trades(self.rows, top), np.full(len(self.rows), np.nan)
        sizes[rows] = top["component_es"].to_numpy()[places]
        return _largest(self.rows["book"], sizes)


def same_trades(many: pd.DataFrame, few: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers, in each table, of the trades that both have."""
    ids, among = (pa.chunked_array(pa.array(table["trade_id"])).cast(TEXT) for table in (many, few))
    places = pc.index_in(ids, among).fill_null(-1).to_numpy()
    return np.flatnonzero(places >= 0), places[places >= 0]


def _largest(books: pd.Series, amounts: np.ndarray) -> np.ndarray:
    """The row numbers of each book's `MOST_RANKED` largest amounts, the largest first."""
    order, chosen = np.where(np.isnan(amounts), 1.0, -np.abs(amounts)), []
    for rows in members(pd.Categorical(books).codes.astype(int) + 1):
        if len(own := order[rows]) > MOST_RANKED:
            rows = rows[own <= np.partition(own, MOST_RANKED - 1)[MOST_RANKED - 1]]
        chosen.append(rows)
    rows = np.sort(np.concatenate(chosen))
    return rows[np.argsort(order[rows], kind="stable")]
