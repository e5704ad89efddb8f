"""The drill-down from the firm to books to their top trades."""

import numpy as np
import pandas as pd

from reports.html import Page, code, day, money, number, percent, text
from reports.jobs.report.digest import MOST_RANKED, Digest, upper_books_first
from reports.rows import rows_with
from reports.wording import in_words

MOST_BOOKS = 20_000
TRADES_A_BOOK = 3  # at least, where there are many books
FIRM_TRADES = 100
ROWS_OF_OWN_ES = {"trade": 16, "factor": 17, "underlying": 5}  # kept for every book, however many there are


def add(page: Page, digest: Digest) -> None:
    page.section("Books", "Choose a book here or in the menu. Tables with its name follow it; the rest are firm-wide.")
    books = digest.books.reset_index()
    books["name"] = books["book"].str.rsplit("/", n=1).str[-1]
    books = books.iloc[np.lexsort([-books["var"], books["book"].str.count("/"), books.index > 0])]
    since = f"{digest.currency} since {digest.earlier[-1]['as_of']}" if digest.earlier else ""
    columns = {
        "name": text("Book"),
        "pv": digest.money("Value"),
        "pnl": money("P&L", f"{digest.currency} since {digest.manifest.get('since')}"),
        "var": digest.money(digest.label("var")),
        "var_change": money("VaR change", since),
        "es": digest.money(digest.label("es")),
        "es_change": money("ES change", since),
        "component_es": digest.money("Part of firm ES"),
        "worst_stress": digest.money("Worst stress P&L"),
        "vega": digest.money("Vega", "vol point"),
        "theta": digest.money("Theta", "day"),
    }
    page.table(books, columns, role="tree", limit=MOST_BOOKS, source="var.parquet")
    if "book_attribution" in digest.result:
        _add_own_es(page, digest)
    else:
        page.note("This run did not split each book's own ES. The trades below are ranked for the firm, not the book.")
    _add_trades(page, digest)


def _add_own_es(page: Page, digest: Digest) -> None:
    parts = upper_books_first(digest.result["book_attribution"])
    figures = {"component_es": digest.money("Part of its ES"), "share": percent("Share", 0)}
    method = in_words(parts["method"].iloc[0])
    splits = {
        "trade": (
            {"group": text("Trade"), "product": code("Product"), "underlying": text("Underlying")},
            f"Each trade's mean loss in the book's own worst {method} scenarios. A negative part is a hedge.",
        ),
        "factor": (
            {"group": text("Risk factor")},
            "Sensitivities times the moves in those scenarios. Gamma and cross effects are the rest.",
        ),
        "underlying": ({"group": text("Underlying")}, "The trades' parts, added up."),
    }
    for by, (names, note) in splits.items():
        rows, title = rows_with(parts, by=by), f"Own ES by {by}"
        page.table(
            rows,
            names | figures,
            title=title,
            note=note,
            role="at",
            rows_a_book=ROWS_OF_OWN_ES[by],
            source="book_attribution.parquet",
        )


def _add_trades(page: Page, digest: Digest) -> None:
    """List the firm's largest trades, then each book's largest, then each book's second largest, and so on."""
    leaves = pd.Series(pd.factorize(digest.trades.rows["book"].take(digest.trades.ranking))[0])
    places = leaves.groupby(leaves).cumcount().mask(leaves.index < FIRM_TRADES, -1).to_numpy()
    most = max(MOST_RANKED, FIRM_TRADES + TRADES_A_BOOK * leaves.nunique())
    shown = digest.trades.rows.take(digest.trades.ranking[np.sort(np.argsort(places, kind="stable")[:most])])
    shown = digest.trades.with_components(shown)
    kinds = shown[[name for name in ("barrier_type", "call_put") if name in shown]].astype("str").fillna("")
    product = shown["product"].astype("str").str.cat(kinds, sep=" ").str.split().str.join(" ").str.replace("_", " ")
    columns = {
        "trade_id": text("Trade"),
        "book": text("Book"),
        "product": text("Product"),
        "underlying": text("Underlying"),
        "strike": number("Strike"),
        "expiry": day("Ends"),
        "pv": digest.money("Value"),
        "component_es": digest.money("Part of firm ES"),
        "delta_value": digest.money("Delta"),
        "vega": digest.money("Vega", "vol point"),
        "theta": digest.money("Theta", "day"),
    }
    note = "Ranked by the size of " + ("their part in the firm's ES." if "component_es" in shown else "delta.")
    if len(shown) < (count := digest.result.rows("valuations")):
        note += f" This page holds the firm's and the books' largest: {len(shown):,} of {count:,} trades."
        note += " All are in valuations.parquet."
    product = product.where(
        shown["status"] == "live", product + " (" + shown["status"].astype("str").map(in_words) + ")"
    )
    shown = shown.assign(product=product, expiry=shown["expiry"].fillna(shown["delivery"]))
    page.table(
        shown,
        columns,
        title="Largest trades for the firm",
        note=note,
        role="under",
        limit=most,
        source="valuations.parquet",
    )
