"""Greeks by underlying, currency and tenor, and the spot-by-vol heat maps."""

import pandas as pd

from reports.html import Chart, Page, money, text
from reports.jobs.report.digest import Digest, upper_books_first
from reports.rows import largest_first, total
from risk.market.factors import tenor_order
from risk.market.kinds import Kind

MOST_HEAT_MAPS = 30


def add(page: Page, digest: Digest) -> None:
    if digest.result["greeks"].empty:
        return
    page.section("Greeks")
    greeks, exposures = digest.result["greeks"], digest.result["exposures"]
    greeks = greeks.assign(unit=digest.delta_units(greeks["underlying"]))
    columns = {
        "underlying": text("Underlying"),
        "pv": digest.money("Value"),
        "delta_value": digest.money("Delta"),
        "unit": text("Unit"),
        "delta": money("Delta", "units"),
        "gamma": money("Gamma", "units per 1%"),
        "vega": digest.money("Vega", "vol point"),
        "theta": digest.money("Theta", "day"),
        "rho_dom": digest.money("Rho, quote", "bp"),
        "rho_for": digest.money("Rho, base", "bp"),
    }
    page.table(
        upper_books_first(largest_first(greeks, "delta_value")),
        columns,
        title="By underlying",
        role="at",
        source="greeks.parquet",
    )
    columns = {
        "currency": text("Currency"),
        "amount": money("Amount", "in that currency"),
        "value": digest.money("Equivalent"),
    }
    exposures = upper_books_first(largest_first(exposures, "value"))
    page.table(exposures, columns, title="Net open position by currency", role="at", source="exposures.parquet")

    buckets = digest.result["sensitivities"]
    vols = buckets[buckets["kind"] == Kind.VOL]
    rates = buckets[buckets["kind"].isin([Kind.RATE, Kind.FORWARD_POINTS])]
    curves = rates["subject"].where(rates["kind"] == Kind.RATE, rates["subject"] + " forward points")
    _add_by_tenor(page, digest, "Rho by currency and tenor", "bp", rates, curves)
    _add_by_tenor(page, digest, "Vega by tenor and quote", "vol point", vols, vols["subject"] + " " + vols["quote"])
    _add_heat_maps(page, digest)


def _add_by_tenor(page: Page, digest: Digest, title: str, per: str, buckets: pd.DataFrame, rows: pd.Series) -> None:
    if len(buckets):
        grid = buckets.assign(quote=rows).pivot(index=["book", "quote"], columns="tenor", values="value")
        tenors = sorted(grid.columns, key=tenor_order)
        columns = {"quote": text("")} | {tenor: money(tenor) for tenor in [*tenors, "Total"]}
        grid = grid.assign(Total=grid.sum(axis=1)).reset_index()
        title = f"{title}, {digest.currency} per {per}"
        page.table(
            upper_books_first(largest_first(grid, "Total")),
            columns,
            title=title,
            role="at",
            source="sensitivities.parquet",
        )


def _add_heat_maps(page: Page, digest: Digest) -> None:
    ladders = total(digest.result["ladders"])
    worst = ladders.groupby("underlying", observed=True)["pnl"].min().sort_values()
    with_vol = ladders.loc[(ladders["spot_move"] == 0) & (ladders["pnl"] != 0), "underlying"]
    worst = worst.iloc[(~worst.index.isin(with_vol)).argsort(kind="stable")]
    if worst.empty:
        return
    page.section("Spot and vol", "The firm's P&L on its trades in one underlying, fully revalued.")
    grids = ladders.pivot(index=["underlying", "vol_move"], columns="spot_move", values="pnl")
    grids = grids[::-1].rename(index=_signed, level="vol_move").rename(columns=_signed)
    for underlying in worst.index[:MOST_HEAT_MAPS]:
        chart = Chart(f"P&L, {digest.currency}", x=f"Change in {underlying}", y="Relative change in vol", height=220)
        with page.option("Underlying", underlying):
            page.charts(chart.heatmap(grids.xs(underlying)))
    if len(worst) > MOST_HEAT_MAPS:
        page.note(f"These are {MOST_HEAT_MAPS} of {len(worst):,} underlyings. All are in ladders.parquet.")


def _signed(share: float) -> str:
    return f"{share:+.0%}" if share else "0%"
