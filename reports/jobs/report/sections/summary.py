"""The report's first screen: the banner, the headline figures and two charts."""

import numpy as np
import pandas as pd

from reports.html import Chart, Page, Tile, money, percent
from reports.html.tables import TONES, Tone
from reports.jobs.report.digest import Digest
from reports.jobs.report.signing import notices
from reports.rows import largest_first, total
from reports.wording import counted, in_words, limit_on

amount = money()


def add(page: Page, digest: Digest) -> None:
    for words, tone in notices(digest):
        page.note(words, tone)
    all_clear = "Nothing needs attention: no breach, no VaR exception, no failed check and no data warning"
    page.banner(digest.result.findings, digest.manifest["warnings"], ok=all_clear)
    measures = _measure(digest, "var"), _measure(digest, "es")
    page.tiles(*measures, _pnl(digest), _stress(digest), _limits(digest), _checks(digest))
    books = digest.books.iloc[1:]
    books = books[~books.index.isin(books.index.str.rpartition("/").get_level_values(0))].nlargest(8, "var")
    by_book = Chart(f"{digest.label('var')}: largest books, each alone", x=digest.currency, height=270)
    exposures = total(digest.result["exposures"])
    exposures = exposures[exposures["currency"] != digest.currency]
    exposures = largest_first(exposures, "value").head(8)
    by_currency = Chart("Largest net open currency positions", x=f"{digest.currency} equivalent", height=270)
    page.charts(
        by_book.bar(books.index, books["var"], horizontal=True),
        by_currency.bar(exposures["currency"], exposures["value"], colour="sign", horizontal=True),
    )


def _measure(digest: Digest, measure: str) -> Tile:
    firm = digest.books.iloc[0]
    change, detail = firm.get(f"{measure}_change"), "No earlier run to compare with"
    if pd.notna(change):
        last, before = digest.earlier[-1], firm[measure] - change
        share = f" ({change / before:+.1%})" if before > 0 else ""
        detail = f"{change:+z,.0f} {digest.currency}{share} since {last['as_of']}"
        detail += "" if last["complete"] else ", which was incomplete"
    method = in_words(digest.headline[measure]["method"])
    return Tile(f"{digest.label(measure)}, {method}", amount(firm[measure]), detail, unit=digest.currency)


def _pnl(digest: Digest) -> Tile:
    if "daily_pnl" not in digest.result:
        return Tile("The day's P&L", "Not known", "No earlier day was compared")
    firm = total(digest.result["daily_pnl"]).iloc[0]
    against = f"{'beyond' if firm['exception'] else 'within'} that day's VaR of {amount(firm['var'])}"
    detail = f"Opening book, {against if pd.notna(firm['var']) else 'not tested against VaR'}"
    tone: Tone = "bad" if firm["exception"] else "plain"
    return Tile(f"P&L since {firm['since']:%Y-%m-%d}", f"{firm['hypothetical']:+z,.0f}", detail, tone, digest.currency)


def _stress(digest: Digest) -> Tile:
    if digest.result["stress"].empty:
        return Tile("Worst stress P&L", "None run", "The config has no stress scenario")
    worst = total(digest.result["stress"]).sort_values("worst_pnl").iloc[0]
    appetite, detail = digest.manifest["settings"].get("appetite") or np.inf, worst["scenario"]
    is_beyond = bool(-worst["worst_pnl"] > appetite)
    detail += f"; beyond the appetite of {amount(appetite)}" * is_beyond
    return Tile(
        "Worst stress P&L", amount(worst["worst_pnl"]), detail, "bad" if is_beyond else "plain", digest.currency
    )


def _limits(digest: Digest) -> Tile:
    if digest.limits.empty:
        return Tile("Highest limit use", "None set", "The config has no limit")
    limits = digest.limits
    tones, top = {TONES.get(status, "warn") for status in limits["status"]}, limits.iloc[0]
    tone = next(tone for tone in ("bad", "warn", "good") if tone in tones)
    return Tile("Highest limit use", percent(decimals=0)(top["utilisation"]), limit_on(top["limit"], top["book"]), tone)


def _checks(digest: Digest) -> Tile:
    names = [name for name in ("greek_checks", "sensitivity_checks") if name in digest.result]
    count, failed = sum(map(digest.result.rows, names)), sum(len(digest.failed(name)) for name in names)
    warnings = len(digest.manifest["warnings"])
    if not count:
        return Tile("Failed checks", "None run", "No trade has a Greek to check")
    detail = f"of {count:,}; {counted(warnings, 'warning')}"
    return Tile("Failed checks", f"{failed:,}", detail, "bad" if failed else "warn" if warnings else "good")
