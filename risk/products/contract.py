"""The interface for products: `Product`, and the `Trades` that it is given from a book or from the calculator."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from risk.book import ModelGroup
from risk.codes import for_each
from risk.kernel.arrays import Array, Mask
from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.history import History
from risk.market.kinds import Kind
from risk.pricing.models import Formula, Model
from risk.problems import Problem
from risk.products.settings import PricingSettings
from risk.products.splitting import TicketRows
from risk.tables import Table

CALL_PUT = {"call": 1.0, "c": 1.0, "put": -1.0, "p": -1.0}
FARTHEST_FX_LEVEL = 4.0  # times spot, or a quarter of it
FARTHEST_COMMODITY_LEVEL = 25.0
NEAR_A_CLOSE = 0.15  # a level this near the close of its trade date passes, however far the market has gone since

PayoffShape = Literal["linear", "vanilla", "digital", "touch", "average", "other"]
ResidualRisk = Literal["none", "other", "exotic"]  # FRTB's add-on: none, 0.1% or 1%
Trait = Literal[
    "is_cash", "is_option", "is_linear", "is_outright", "is_margined", "has_fixing", "has_barriers", "is_average",
    "exercises_early", "settles_in_cash", "is_imported",
]  # fmt: skip


def only_as_legs(trades: "Trades") -> None:
    """The `build` of a product whose legs are all of other products."""
    trades.refuse_product("has several legs; give each of them a row here")


@dataclass(frozen=True)
class Product:
    """A kind of trade: its columns, how it is priced, and the traits that other code asks for in place of its name.

    `build(trades)` checks the product's own columns and calls `trades.price_with`.
    `split(tickets)`, which comes first, may call `tickets.add_leg` to make several legs of a row.
    An `option` needs an expiry and vols, a `forward` a delivery date, and `cash` neither. The `underlying` of
    a `factor` is the name of a risk factor.
    """

    name: str
    kind: Literal["cash", "forward", "option", "factor"]
    columns: tuple[str, ...]
    build: Callable[["Trades"], None] = only_as_legs
    models: tuple[str, ...] = ("closed_form",)
    takes_normal_vols: bool = False
    converts_notional: bool = True  # a notional in the quote currency is divided by the strike
    is_margined: bool = False  # settled daily, so it is not discounted
    has_fixing: bool = False  # fixes on `expiry`; if that is blank, the spot lag before delivery
    payoff: PayoffShape = "other"  # what it pays, barriers and early exercise aside
    exercises_early: bool = False
    settles_in_cash: bool = False  # rather than by delivery of the underlying
    split: Callable[[TicketRows], None] | None = None
    residual_risk: ResidualRisk | None = None  # by default it follows from the other traits

    @property
    def is_cash(self) -> bool:
        return self.kind == "cash"

    @property
    def is_option(self) -> bool:
        return self.kind == "option"

    @property
    def is_imported(self) -> bool:
        """Whether it is risk that another system has worked out."""
        return self.kind == "factor"

    @property
    def is_linear(self) -> bool:
        """Whether its value needs no vol."""
        return not self.is_option

    @property
    def is_outright(self) -> bool:
        """Whether it is a deliverable forward, such as the exercise of an option makes."""
        return self.kind == "forward" and self.payoff == "linear" and not self.settles_in_cash

    @property
    def has_barriers(self) -> bool:
        return "barrier_type" in self.columns

    @property
    def is_average(self) -> bool:
        return self.payoff == "average"


@dataclass(frozen=True)
class Dated:
    """The dates and history that trades in a book have, and that rows in the calculator lack."""

    history: History
    underlying: NDArray[np.str_]
    closes: NDArray[np.str_]  # the name under which `history.prices` has each trade's past prices
    expiry: Days
    delivery: Days
    trade_date: Days
    in_quote_currency: Mask  # the notional was typed in the quote currency
    slices: NDArray[np.intp]  # in the book's grid, for models that read other legs' markets
    risk_factor: NDArray[np.str_] | None  # of imported sensitivities
    is_bound: Mask  # the market has what the trade needs
    has_stopped_trading: Mask  # the trade's futures contract has expired
    exercised: Mask  # according to the booking system
    has_expired: bool = False  # all these trades are expired options that have yet to settle


@dataclass(eq=False)
class Trades:
    """One product's live trades. Market figures are today's; they are NaN for a trade that is already refused.

    Options that have expired come by themselves, with the close of their expiry as spot and forward.
    """

    table: Table
    spot: Array
    forward: Array
    total_vol: Array  # ATM vol x sqrt(years)
    years: Array
    is_normal: Mask
    has_smile: Mask
    model: NDArray[Any]  # "" for the product's default
    quantity: Array  # signed units; a product may change it
    settings: PricingSettings
    dated: Dated | None = None
    accepted: Mask | bool = True  # whether far strikes and barriers pass
    model_groups: list[ModelGroup] = field(default_factory=list)
    extra: dict[str, NDArray[Any]] = field(default_factory=dict)  # further columns for `book.trades`
    findings: list[str] = field(default_factory=list)
    bad_ticks: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.status = np.full(len(self), "live", dtype=object)
        self.low_edge, self.high_edge = np.full(len(self), -np.inf), np.full(len(self), np.inf)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def has_expired(self) -> bool:
        return self.dated is not None and self.dated.has_expired

    def refuse_product(self, message: str) -> None:
        """Refuse every row, as for a product that the calculator cannot price."""
        self.table.refuse(np.ones(len(self), bool), "product", message)

    def sign(self, needed: Mask | bool = True) -> Array:
        """+1 for a call and -1 for a put."""
        signs = self.table.choice("call_put", CALL_PUT, np.nan)
        self.table.refuse(np.isnan(signs) & needed, "call_put", "is missing; write call or put")
        return signs

    def level(self, column: str, needed: Mask | bool = True) -> Array:
        """Read and check a price level, such as a strike or a barrier; NaN where it is blank or refused."""
        levels, refuse = self.table.numbers(column), self.table.refuse
        levels[(levels == 0) & ~np.asarray(needed) & ~self.is_normal] = np.nan  # exports put 0 where none applies
        refuse(np.isnan(levels) & needed, column, "is missing; fill it in")
        not_positive = (levels <= 0) & ~self.is_normal
        refuse(not_positive, column, lambda row: f"{levels[row]:g} must be above zero; correct it")
        levels[not_positive] = np.nan
        if self.dated is not None:
            self._refuse_far_levels(column, levels, self.dated)
        return levels

    def _refuse_far_levels(self, column: str, levels: Array, dated: Dated) -> None:
        """Refuse a level that is far from the forward, or that fits the inverted pair, unless it is accepted."""
        is_pair = for_each(dated.underlying, dated.history.quotes.conventions.is_pair, bool)
        with np.errstate(all="ignore"):
            away, inverse_away = np.abs(np.log(levels / self.forward)), np.abs(np.log(levels * self.forward))
            is_near_spot = np.abs(np.log(levels / self.spot)) < NEAR_A_CLOSE  # carry can take a forward far away
        upside_down = is_pair & (inverse_away < 0.3 * away) & (away > np.maximum(0.25, 2.5 * self.total_vol))
        upside_down &= ~is_near_spot
        if column.startswith("barrier"):  # a far barrier is ordinary, so only judge it if there is no strike
            upside_down &= self.table.blank("strike")
        limit = np.log(np.where(is_pair, FARTHEST_FX_LEVEL, FARTHEST_COMMODITY_LEVEL))
        too_far = (away > limit) & (is_pair | ~self.is_normal | (levels > self.forward) & (self.forward > 1))

        def message(row: int) -> str:
            name, cause = dated.underlying[row], "check its unit"
            if upside_down[row]:
                cause = f"it fits {name[3:]}{name[:3]}, so the pair may be upside down"
            return (
                f"{levels[row]:g} is absurdly far from {name} at {self.spot[row]:.6g}; {cause}. If it is right, add "
                f"{{trade: {self.table.take(np.array([row])).text('trade_id')[0]}}} under `accept` in the config"
            )

        suspect = (upside_down | too_far) & ~np.asarray(self.accepted)
        for name in np.unique(dated.closes[suspect & ~np.isnat(dated.trade_date)]).tolist():
            these = np.flatnonzero(suspect & (dated.closes == name) & ~np.isnat(dated.trade_date))
            then = dated.history.prices(name).reindex(dated.trade_date[these], method="ffill").to_numpy()
            suspect[these] = ~(np.abs(np.log(levels[these] / then)) < NEAR_A_CLOSE)
        self.table.refuse(suspect, column, message)

    def check_closes(self, name: str, spans: Iterable[tuple[Any, Any]]) -> None:
        """Record any bad tick among this name's closes, within the spans of days that a product reads."""
        assert self.dated
        history = self.dated.history
        if history.layout.conventions.is_pair(name):
            quotes = [Kind.FX_SPOT.factor(leg) for leg in history.layout.route(name[:3], name[3:])]
        else:
            commodity, _, contract = name.partition(".")
            named = history.layout.named(Kind.COMMODITY, commodity)
            quotes = [
                quote
                for quote in named
                if quote == Kind.COMMODITY.factor(name) or (contract and factor(quote).is_nearby)
            ]
        if history.bad_ticks(quotes, history.days[0], history.as_of):
            self.bad_ticks += [problem for span in spans for problem in history.bad_ticks(quotes, *span)]

    def check_expiry_closes(self, which: Mask) -> None:
        """Record any bad tick among the closes of these trades' expiry days."""
        assert self.dated
        closes, expiry = self.dated.closes, self.dated.expiry
        for name in np.unique(closes[which]).tolist():
            self.check_closes(name, ((day, day) for day in np.unique(expiry[which & (closes == name)])))

    def price_with(self, model: Model, which: Mask | bool, terms: Any) -> None:
        """Add a model for the trades under the mask. `terms` (a NamedTuple or a mapping) has entries for all trades."""
        chosen = np.flatnonzero(np.broadcast_to(which, len(self)))
        columns: Mapping[str, Any] = terms._asdict() if isinstance(terms, tuple) else terms  # type: ignore[attr-defined]
        dtype = float if isinstance(model, Formula) else None
        if len(chosen):
            arrays = {name: np.asarray(column, dtype) for name, column in columns.items()}
            spread = {name: np.broadcast_to(array, (len(self), *array.shape[1:])) for name, array in arrays.items()}
            self.model_groups.append(
                ModelGroup(model, chosen, {name: column[chosen] for name, column in spread.items()})
            )
