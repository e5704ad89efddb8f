"""The option calculator: each row carries its own spot, rates and vol, and goes through the same engine as a book."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risk.book import Book, BookTree
from risk.greeks.trades import trade_risk
from risk.greeks.units import GREEKS
from risk.kernel.arrays import Array, Indices
from risk.market.checks import LARGEST_DEVELOPED_RATE, LARGEST_FX_VOL, LARGEST_RATE
from risk.market.conventions import DEVELOPED, METALS, Conventions
from risk.market.grid import Entries, Grid
from risk.market.heston_smiles import PILLARS, HestonSmiles, read_heston
from risk.market.scenario_set import ScenarioSet
from risk.pricing.heston import Heston
from risk.pricing.slices import CARRY, LOG_DISCOUNT, LOG_SPOT, SKEW, VARIANCE
from risk.problems import InputError, Problem
from risk.products import registry
from risk.products.assembly import MODEL_SPELLINGS, Assembly, of_products, product_columns, product_numbers
from risk.products.contract import FARTHEST_FX_LEVEL
from risk.products.settings import PricingSettings
from risk.tables import ReadOptions, Table, read_table
from risk.valuation.revaluation import local_values, prepared, todays_slices

MARKET_COLUMNS = ("spot", "r_dom", "r_for", "vol", "t_years")
ONE, SPOT, DOMESTIC, FOREIGN, VOL, VOL_SQUARED = range(6)  # the state: a constant, then the bumps
LEAST_VOL = 1e-10  # replaces a vol of zero, as formulas take zero variance to mean expiry
LARGEST_VOL, LONGEST_YEARS = 5.0, 100.0
PAIR_COLUMNS = ("underlying", "pair")
SYNONYMS = {"rd": "r_dom", "rf": "r_for", "years": "t_years", "lower": "barrier_low", "upper": "barrier_high"}
LEVEL_COLUMNS = ("strike", "barrier", "barrier_low", "barrier_high")


class OwnQuotes:
    """Stands in for the market: the rows hold the levels, so the state holds only the bumps."""

    sticky_strike = False

    @property
    def with_other_smile(self) -> "OwnQuotes":
        """The calculator gives one delta, in which a smile moves with spot."""
        return self

    def filled_rows(self, names: Sequence[str]) -> Indices:
        return np.arange(VOL_SQUARED + 1)

    def compact_state(self, scenarios: ScenarioSet, names: Sequence[str], out: Array | None = None) -> Array:
        shocks = scenarios.shocks if len(scenarios.factors) else np.zeros((4, len(scenarios)))
        return np.concatenate([np.ones((1, len(scenarios))), shocks, shocks[-1:] ** 2], out=out)

    def bumps(self, underlying: str, **sizes: Any) -> ScenarioSet:
        names = "spot", "domestic", "foreign", "vol"
        return ScenarioSet(names, ["absolute"] * 4, np.array(np.broadcast_arrays(*(sizes.get(n, 0.0) for n in names))))


@dataclass(eq=False, kw_only=True)
class FlatGrid(Grid):
    """One slice per row, with flat rates, and a flat vol or Heston's smiles."""

    spot: Array
    r_dom: Array
    r_for: Array
    vol: Array
    heston: HestonSmiles

    def entries(self, slices: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        where, normal = np.arange(len(slices)), self.is_normal[slices]
        spot, r_dom, vol = self.spot[slices], self.r_dom[slices], self.vol[slices]
        yield LOG_SPOT, where, ONE, np.where(normal, spot, np.log(np.where(normal, 1.0, spot)))
        yield LOG_SPOT, where, SPOT, 1.0
        growing = forward_years * self.has_carry[slices]
        for row, weight in ((ONE, r_dom - self.r_for[slices]), (DOMESTIC, 1.0), (FOREIGN, -1.0)):
            yield CARRY, where, row, weight * growing
        for row, weight in ((ONE, r_dom), (DOMESTIC, 1.0)):
            yield LOG_DISCOUNT, where, row, -weight * discount_years
        coefficients = np.zeros(0)
        if len(smiling := np.flatnonzero(self.has_smile[slices])):
            vol[smiling], coefficients = self.heston.at(slices[smiling], years[smiling])
        for row, weight in ((ONE, vol * vol), (VOL, 2 * vol), (VOL_SQUARED, 1.0)):
            yield VARIANCE, where, row, weight * years
            for power, coefficient in enumerate(coefficients):
                yield SKEW + power, smiling, row, (weight * years)[smiling] * coefficient

    def pillars(self, one_slice: int) -> Array:
        return self.years[one_slice] * PILLARS if self.has_smile[one_slice] else np.empty(0)

    def factors(self, slices: Indices) -> list[str]:
        return []

    def underlying(self, slices: Indices) -> NDArray[np.str_]:
        return np.full(len(slices), "")


def price(
    rows: pd.DataFrame | Path | str,
    *,
    greeks: bool = True,
    settings: PricingSettings | None = None,
    options: ReadOptions | None = None,
) -> pd.DataFrame:
    """The rows with `price`, `std_error` and, unless `greeks` is false, the Greeks of one unit.

    Rates and vols are decimals, and the Greeks have the units of a daily run. Raises InputError with every bad row.
    """
    table = open_rows(rows, options)
    return with_figures(rows if isinstance(rows, pd.DataFrame) else table.to_frame(), table, greeks, settings)


def with_figures(frame: pd.DataFrame, table: Table, greeks: bool, settings: PricingSettings | None) -> pd.DataFrame:
    """The table's rows with their figures. Heston's `theta` makes way for the Greek, as `heston_theta`."""
    if greeks and "v0" in table and "heston_theta" not in frame:
        frame = frame.rename(columns={"theta": "heston_theta"})
    found = figures(table, greeks, settings)
    # One block, as adding the columns one by one takes longer than pricing a row.
    added = pd.DataFrame(np.array(list(found.values())).T, frame.index, _as_index(tuple(found)), copy=False)
    replaced = [name for name in found if name in frame]
    return pd.concat([frame.drop(columns=replaced) if replaced else frame, added], axis=1)


@cache
def _as_index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def open_rows(rows: pd.DataFrame | Path | str, options: ReadOptions | None = None) -> Table:
    known = ["product", "model", *MARKET_COLUMNS, *Heston._fields, "heston_theta", *product_columns()]
    table = read_table(rows, options, expect=known, synonyms=SYNONYMS)
    if absent := [column for column in ("product", "spot", "t_years") if column not in table]:
        raise InputError(
            [*table.problems, *(Problem(f"there is no column {name}; add it", table.name) for name in absent)]
        )
    if isinstance(rows, pd.DataFrame) and len(table) != len(rows):
        raise InputError(f"{len(rows) - len(table)} of the frame's rows are empty or hold totals; drop them")
    return table


def figures(table: Table, greeks: bool, settings: PricingSettings | None = None) -> dict[str, Array]:
    """`price`, `std_error` and, if asked for, the Greeks of the table's rows."""
    book, market = _book(table, settings or PricingSettings()), OwnQuotes()
    book = prepared(book, market)
    if not greeks:
        return dict(zip(("price", "std_error"), local_values(book, market), strict=True))
    risk = trade_risk(book, market)
    found = risk.greeks
    return {"price": risk.pv_local, "std_error": risk.local_error, **{name: found[name] for name in GREEKS}}


def _refuse_as_a_run_does(table: Table, spot: Array, r_dom: Array, r_for: Array, vol: Array, years: Array) -> None:
    """Apply a daily run's bounds to rates, vols and levels. Only an emerging currency may have a very high rate."""
    codes, pairs = _pairs(table)
    is_pair = np.array([bool(pair) for pair in pairs], bool)[codes]
    for column, rates, side in (("r_dom", r_dom, slice(3, 6)), ("r_for", r_for, slice(3))):
        developed = np.array([pair[side] in DEVELOPED - METALS for pair in pairs], bool)[codes]
        for rows, highest in ((developed, LARGEST_DEVELOPED_RATE), (~developed, LARGEST_RATE)):
            bounds = f"must be a decimal from {-LARGEST_DEVELOPED_RATE:g} to {highest:g}, such as -0.0062 for -0.62%"
            table.refuse(rows & ((rates < -LARGEST_DEVELOPED_RATE) | (rates > highest)), column, bounds)
    if not is_pair.any():
        return
    bounds = f"must be a decimal up to {LARGEST_FX_VOL:g} for a currency pair, such as 0.1 for 10%"
    table.refuse(is_pair & (vol > LARGEST_FX_VOL), "vol", bounds)
    growth = np.exp(np.where(table.refused, 0.0, (r_dom - r_for) * years))
    low, high = spot * np.minimum(growth, 1) / FARTHEST_FX_LEVEL, spot * np.maximum(growth, 1) * FARTHEST_FX_LEVEL
    far = f"is over {FARTHEST_FX_LEVEL:g} times away from spot and the forward; check its decimal point and direction"
    for column in LEVEL_COLUMNS:
        levels = table.numbers(column)
        table.refuse(is_pair & (spot > 0) & (levels > 0) & ((levels < low) | (levels > high)), column, far)


def _pairs(table: Table) -> tuple[Indices, list[str]]:
    """Each row's place in a list of the currency pairs that the rows name, in which "" stands for anything else."""
    named = [column for name in PAIR_COLUMNS for column in table.columns if column.lower() == name]
    if not named:
        return np.zeros(len(table), int), [""]
    (codes, texts), conventions = table.codes(named[0]), Conventions()
    names = [text.upper().replace("/", "") for text in texts]
    return codes, [name if conventions.is_pair(name) else "" for name in names]


def _book(table: Table, settings: PricingSettings) -> Book:
    """Check the rows, and make a book of one unit of each, on its own slice."""
    count, product = len(table), product_numbers(table)
    models = table.choice("model", {**MODEL_SPELLINGS, "bachelier": "bachelier"}, "")
    is_normal = models == "bachelier"
    models[is_normal] = ""
    is_option = of_products(product, lambda product: product.is_option, False)
    spot, years = table.numbers("spot"), table.numbers("t_years")
    r_dom, r_for, vol = (table.numbers(column, unit="decimal") for column in ("r_dom", "r_for", "vol"))
    is_heston, parameters = read_heston(table)
    table.refuse(is_heston & is_normal, "v0", "Heston's vols are lognormal; clear it or the model")
    vol[is_heston] = np.sqrt(np.abs(np.nan_to_num(parameters[is_heston, 0])))
    vol, r_for = np.where(is_option, vol, 0.0), np.where(is_normal & np.isnan(r_for), r_dom, r_for)
    for column, numbers in zip(MARKET_COLUMNS, (spot, r_dom, r_for, vol, years), strict=True):
        table.refuse(np.isnan(numbers), column, "is missing; fill it in")
    table.refuse((spot <= 0) & ~is_normal, "spot", "must be above zero; for a negative price set model to bachelier")
    table.refuse((years < 0) | (years > LONGEST_YEARS), "t_years", f"must be from 0 to {LONGEST_YEARS:g} years")
    table.refuse(
        (vol < 0) | (vol > LARGEST_VOL) & ~is_normal, "vol", "must be a decimal from 0 to 5, such as 0.1 for 10%"
    )
    _refuse_as_a_run_does(table, spot, r_dom, r_for, vol, years)
    table.refuse(is_normal & (r_for != r_dom), "r_for", "Bachelier takes a futures price as spot; leave r_for blank")
    sound = ~table.refused
    spot, r_dom, r_for, vol, years = (np.where(sound, column, 1.0) for column in (spot, r_dom, r_for, vol, years))
    vol = np.where(is_option, np.maximum(vol, LEAST_VOL), 0.0)
    every, nothing = np.arange(count), np.zeros(count)
    has_smile = is_heston & is_option & sound & (years > 0)
    grid = FlatGrid(
        subject=every, years=years, delivery_years=years, spot_years=nothing, has_carry=~is_normal,
        is_normal=is_normal, has_smile=has_smile, atm_shift=nothing, state_rows=VOL_SQUARED + 1,
        spot=spot, r_dom=r_dom, r_for=r_for, vol=vol, heston=HestonSmiles.of(has_smile, parameters, years),
    )  # fmt: skip
    ids = pd.Series(pc.binary_join_element_wise("in row", pa.array(table.rows).cast("string"), " "), dtype="str")
    details = ids.to_frame("trade_id")
    edges = np.full(count, -np.inf), np.full(count, np.inf)
    book = Book(grid, BookTree(["rows"]), [], np.where(sound, every, -1), 0 * every, np.ones(count), *edges, details)
    today = todays_slices(book, OwnQuotes())[1]
    assembly = Assembly(book, today, table, settings, models, np.empty(count, object), np.ones(count, bool))
    for number, kind in enumerate(registry().values()):
        if len(rows := np.flatnonzero(product == number)):
            assembly.add(kind, rows)
    table.raise_problems()
    return assembly.finished(table.refused)
