"""The page of `mrisk explain`. The morning report shows its sections too."""

from contextlib import nullcontext

import numpy as np
import pandas as pd

from reports.html import Chart, HtmlColumn, Page, Tile, code, money, number, percent, text
from reports.result import Result
from reports.wording import as_heading, in_words
from scenarios.explain.value import EVENT_CAUSES, MARKET_CAUSES, largest_change_first
from scenarios.explain.var import TICKET_CAUSES, steps_of

MOST_BOOKS_DRAWN = 25
MOST_BOOKS_LISTED = 5_000
MOST_TRADES_SHOWN = 30
TRADES_OF_ALL_BOOKS = 1_000


def explain_page(result: Result) -> Page:
    manifest, total, var = result.manifest, result["daily_pnl"].iloc[0], result["var_change"].iloc[0]
    page, currency = Page("Explain", f"{manifest['since']} to {manifest['as_of']}", manifest), manifest["currency"]
    page.banner(result.findings, manifest["warnings"], ok="The causes add up to the change in value")
    amount, causes = money(), result["explain"].query("approach == 'greeks'").drop_duplicates("cause")
    unexplained = causes.set_index("cause")["pnl"]["unexplained"]
    page.tiles(
        Tile(
            "Change in value",
            amount(total["pv_after"] - total["pv_before"]),
            f"To {amount(total['pv_after'])}",
            unit=currency,
        ),
        Tile("P&L of the earlier book", amount(total["hypothetical"]), "No new trades, cash paid kept", unit=currency),
        Tile("Unexplained by Greeks", amount(unexplained), unit=currency),
        Tile("Change in VaR", amount(var["after"] - var["before"]), f"To {amount(var['after'])}", unit=currency),
    )
    add_explain(page, result)
    return page


def add_explain(page: Page, result: Result, *, follows_book: bool = False) -> None:
    """Add the sections on the change in value and in VaR, if the result has an earlier day.

    With `follows_book`, the tables follow the book that is chosen in the page's tree.
    """
    if "explain" in result:
        _add_value(page, result, follows_book)
    if "var_change" in result:
        _add_var(page, result, follows_book)


def _amounts(names: list[str], currency: str) -> dict[str, HtmlColumn]:
    return {name: money(as_heading(name), currency) for name in names}


def _add_value(page: Page, result: Result, follows_book: bool) -> None:
    currency, causes = result.manifest["currency"], result["explain"]
    page.section(
        f"Why value moved since {result.manifest['since']}",
        "The earlier book is revalued in steps: time, spot, rates, vol. Expired and knocked trades stand apart. "
        "Cash flows are what trades paid out, less what reached the cash positions.",
    )
    causes = causes[causes.groupby(["approach", "cause"])["pnl"].transform(lambda pnl: pnl.abs().max()) >= 0.5]
    books = result["daily_pnl"].set_index("book")
    for book in books.index[: 1 if follows_book else MOST_BOOKS_DRAWN] if len(causes) else ():
        charts = []
        for approach, title in (("revaluation", "By revaluation"), ("greeks", "By the earlier day's Greeks")):
            own = causes[(causes["book"] == book) & (causes["approach"] == approach)]
            chart = Chart(title, x=currency, x_format=",.0f")
            charts.append(chart.bar(own["cause"].map(as_heading), own["pnl"], colour="sign", horizontal=True))
        with nullcontext() if follows_book else page.option("Book", book):
            page.charts(*charts)
    stepped = causes[causes["approach"] == "revaluation"]
    shown = [name for name in (*MARKET_CAUSES, *EVENT_CAUSES) if name in {*stepped["cause"]}]
    table = books.join(stepped.pivot(index="book", columns="cause", values="pnl"))
    columns = _amounts([*shown, "change"], currency)
    page.table(
        _with_change(table.reset_index()),
        {"book": text("Book"), **columns},
        title="By book",
        role="under" if follows_book else "",
        limit=MOST_BOOKS_LISTED,
        source="explain.parquet",
    )
    trades = pd.concat(_most_moved(piece, follows_book) for piece in result.pieces("explain_trades"))
    trades = _most_moved(largest_change_first(trades), follows_book)
    # A cause that nets to zero in every book, as when a trade is cancelled and booked again, still moves trades.
    causes_seen = [
        name for name in (*MARKET_CAUSES, *EVENT_CAUSES) if name in trades and (trades[name].abs() >= 0.5).any()
    ]
    columns = _amounts([*causes_seen, "change"], currency)
    names = {"trade_id": text("Trade"), "book": text("Book"), "product": code("Product"), "underlying": text("On")}
    page.table(
        _with_change(trades),
        names | columns | _amounts(["unexplained"], currency),
        title="Trades that moved most",
        note=f"The largest{' of the firm and of each book' * follows_book}. All are in explain_trades.parquet.",
        role="under" if follows_book else "",
        limit=len(trades),
        source="explain_trades.parquet",
    )


def _most_moved(trades: pd.DataFrame, of_each_book: bool) -> pd.DataFrame:
    """The first rows of `explain_trades`, which has the largest first."""
    kept = np.arange(len(trades)) < MOST_TRADES_SHOWN
    if of_each_book:
        books = trades.groupby("book", sort=False, observed=True)
        kept |= books.cumcount().to_numpy() < min(
            max(TRADES_OF_ALL_BOOKS // max(books.ngroups, 1), 2), MOST_TRADES_SHOWN
        )
    return trades[kept]


def _with_change(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(change=table["pv_after"] - table["pv_before"])


def _add_var(page: Page, result: Result, follows_book: bool) -> None:
    page.section(
        "Why VaR moved",
        "Positions: new, ended and amended tickets. Market: today's levels for the earlier ones, with the ageing of "
        "the other tickets. Window: the newest moves for the oldest.",
    )
    columns = {"book": text("Book"), "confidence": percent("Confidence"), "horizon": number("Days", 0)}
    currency, parts = result.manifest["currency"], [name for name in TICKET_CAUSES if name in result["var_change"]]
    columns |= _amounts(["before", *steps_of(result["var_change"]), "after"], currency)
    columns |= {name: money(f"Positions: {name}", currency) for name in parts}
    for (method, measure), rows in result["var_change"].groupby(["method", "measure"], sort=False):
        with page.option("Figure", f"{in_words(measure)}, {in_words(method)}"):
            page.table(
                rows,
                columns,
                role="under" if follows_book else "",
                limit=MOST_BOOKS_LISTED,
                source="var_change.parquet",
            )
    if "var_change_trades" in result and len(tickets := result["var_change_trades"]):
        names = {"trade_id": text("Trade"), "book": text("Book"), "product": code("Product"), "cause": text("Is")}
        page.table(
            tickets,
            names | {"var_effect": money("Effect on historical VaR", currency)},
            title="Changed tickets that moved VaR most",
            role="under" if follows_book else "",
            limit=MOST_TRADES_SHOWN,
            source="var_change_trades.parquet",
        )
