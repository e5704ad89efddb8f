"""Build a book: call each product's `build` on its rows, and gather the model groups that result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.book import Book, ModelGroup
from risk.codes import for_each, stable_order
from risk.kernel.arrays import Indices, Mask
from risk.pricing.models import Model, Routine
from risk.pricing.slices import Slice
from risk.problems import Problem
from risk.products import registry
from risk.products.contract import Dated, Product, Trades
from risk.products.expiry import closes_around_expiry
from risk.products.settings import PricingSettings
from risk.tables import Table

BARRIER_COLUMNS = ("barrier_type", "barrier", "barrier_low", "barrier_high")
MODEL_SPELLINGS = {
    "closed_form": "closed_form",
    "analytic": "closed_form",
    "local_vol": "local_vol",
    "monte_carlo": "monte_carlo",
    "mc": "monte_carlo",
}


def product_numbers(table: Table) -> Indices:
    """Each row's place in the registry; -1 where it is refused."""
    spellings = {name: number for number, name in enumerate(registry())}
    numbers = table.choice("product", spellings, -1)
    table.refuse(numbers < 0, "product", f"is missing; write one of {', '.join(registry())}")
    return numbers


def of_products(numbers: Indices, attribute: Callable[[Product], Any], otherwise: Any) -> NDArray[Any]:
    """`attribute` of each row's product, from `product_numbers`; `otherwise` where the product is refused."""
    return np.array([*map(attribute, registry().values()), otherwise])[numbers]


def product_columns() -> list[str]:
    return list(dict.fromkeys(column for product in registry().values() for column in product.columns))


@dataclass(eq=False)
class Assembly:
    """A book under construction. `book` has no model groups yet, and `today` has its slices on today's market."""

    book: Book
    today: Slice
    table: Table
    settings: PricingSettings
    models: NDArray[Any]
    status: NDArray[Any]
    accepted: Mask
    findings: list[str] = field(default_factory=list)
    bad_ticks: list[Problem] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    model_groups: list[ModelGroup] = field(default_factory=list)

    def add(self, product: Product, rows: Indices, dated: Dated | None = None) -> None:
        """Check and build these rows, which are all of one product."""
        book, table, slices = self.book, self.table.take(rows), self.book.slice_of[rows]

        def of_slice(column: NDArray[Any], otherwise: Any) -> NDArray[Any]:
            return np.append(column, otherwise)[slices]

        model = self.models[rows]
        model[model == ""] = self.settings.models.get(product.name, "")
        allowed = " or ".join(product.models)
        unfit = np.all([model != name for name in ("", *product.models)], axis=0)
        table.refuse(unfit, "model", f"a {product.name} is priced by {allowed}; leave the cell blank")
        is_normal = of_slice(book.grid.is_normal, False)
        spot, forward = (of_slice(as_quoted(prices), np.nan) for prices in (self.today.spot, self.today.forward))
        if dated and dated.has_expired:
            before, after, _ = closes_around_expiry(dated)
            spot = forward = np.where(np.isnan(before), after, before)
            is_normal = for_each(dated.underlying, dated.history.layout.conventions.has_normal_vols, bool)
            unpriced = "has no prices in the market, so what the expired option pays is not known; add them"
            table.refuse(dated.is_bound & np.isnan(spot) & table.blank("average_so_far"), "underlying", unpriced)
            spot = np.where(dated.is_bound & np.isnan(spot), table.numbers("average_so_far"), spot)
        elif dated and product.is_option and "fixing" in table and "fixing" in product.columns:
            early = np.nan_to_num(table.numbers("fixing")) != 0
            table.refuse(early, "fixing", "is given while the option is alive; clear it until the day after expiry")
        if product.is_option and not product.takes_normal_vols:
            table.refuse(
                is_normal, "product", f"a {product.name} needs lognormal vols, and this underlying's are normal"
            )
        for column in (column for column in BARRIER_COLUMNS if column in table and column not in product.columns):
            filled = ~table.blank(column)
            filled[filled] = ~table.take(filled).text(column).str.fullmatch(r"(?i)[0.,]+|none").to_numpy(bool)
            table.refuse(filled, column, f"a {product.name} has no barrier; clear the cell or change the product")
        trades = Trades(
            table=table,
            spot=spot,
            forward=forward,
            total_vol=of_slice(self.today.total_vol, np.nan),
            years=of_slice(book.grid.years, np.nan),
            is_normal=is_normal,
            has_smile=of_slice(book.grid.has_smile, False),
            model=model,
            quantity=book.quantity[rows],
            settings=self.settings,
            dated=dated,
            accepted=self.accepted[rows],
        )
        with np.errstate(all="ignore"):  # refused rows hold anything; `revalue` lets no NaN of another row through
            product.build(trades)
        _refuse_unvalued(product, trades)
        book.quantity[rows], self.status[rows] = trades.quantity, trades.status
        book.low_edge[rows], book.high_edge[rows] = trades.low_edge, trades.high_edge
        self.model_groups += [replace(group, trades=rows[group.trades]) for group in trades.model_groups]
        self.findings += trades.findings
        self.bad_ticks += trades.bad_ticks
        for name, values in trades.extra.items():
            self.extra[name] = pd.concat([self.extra.get(name), pd.Series(values, rows)])

    def finished(self, refused: Mask) -> Book:
        """The book, with one group for each model and no refused trade in any."""
        by_model: dict[Model, list[ModelGroup]] = {}
        for group in self.model_groups:
            by_model.setdefault(group.model, []).append(group)
        slice_of, model_groups = np.where(refused | (self.status == "expired"), -1, self.book.slice_of), []
        # Simulations come last, so that a trade that is in part simulated is named for that part.
        for model in sorted(by_model, key=lambda model: (isinstance(model, Routine), model.name == "monte_carlo")):
            parts = by_model[model]
            terms = {name: np.concatenate([part.terms[name] for part in parts]) for name in parts[0].terms}
            group = ModelGroup(model, np.concatenate([part.trades for part in parts]), terms)
            order = stable_order(slice_of[group.trades])
            group = group.take(order[slice_of[group.trades[order]] >= 0])
            while len(group.trades):  # a trade with two parts of one model is in two groups
                is_first = ~pd.Index(group.trades).duplicated()
                model_groups.append(group.take(is_first))
                group = group.take(~is_first)
        return replace(self.book, model_groups=model_groups, slice_of=slice_of)


def model_names(book: Book) -> pd.Categorical:
    """The name of each trade's last model; "" if none prices it."""
    names = list(dict.fromkeys(["", *(group.model.name for group in book.model_groups)]))
    named = np.zeros(len(book), np.int8)
    for group in book.model_groups:
        named[group.trades] = names.index(group.model.name)
    return pd.Categorical.from_codes(named, names)


def _refuse_unvalued(product: Product, trades: Trades) -> None:
    """Refuse trades that a product's `build` gave no model, or did not settle after expiry."""
    unvalued = (trades.status == "live") & np.isfinite(trades.spot) & ~trades.table.refused
    if not trades.has_expired:
        for group in trades.model_groups:
            unvalued[group.trades] = False
    call = "settle" if trades.has_expired else "price_with"
    trades.table.refuse(unvalued, "product", f"{product.name} gives this trade no value; its build must call {call}")


def as_quoted(prices: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to 14 digits, which undoes the error of exp(log(price)): spot on a barrier must compare as equal."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(13 - np.floor(np.log10(np.abs(prices))), 0, 22)
        return np.round(prices * scale) / scale
