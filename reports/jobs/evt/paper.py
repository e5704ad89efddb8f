"""The first pages of evt.html: what the limits committee is asked to decide, and why."""

import math

import pandas as pd

from reports.html import Page, Tile, money, percent, status, text
from reports.jobs.evt.proposal import PROPOSAL
from reports.result import Result
from reports.rows import rows_with, total
from reports.wording import limit_name

ON_APPROVAL = {"ok": "kept", "warning": "nearly reached", "breach": "breached"}
amount = money()


def add_decision(page: Page, result: Result) -> None:
    table, currency, fit = result["limit_review"], result.manifest["currency"], result["evt"].iloc[0]
    appetite, proposed = result.manifest["settings"]["appetite"], table[table["proposed"].notna()]
    rarity = f"{fit.horizon}-day move expected once in {fit.return_period:g} years"
    page.section(
        "For approval",
        f"The proposed limits hold the firm's loss in the {rarity} to its appetite of {amount(appetite)} {currency}. "
        f"The file to approve is {PROPOSAL}.",
    )
    tiles = [Tile("Loss appetite", amount(appetite), unit=currency), Tile("Limits proposed", f"{len(proposed):,}")]
    if "stress" in result:
        worst, breached = _worst(result), int((proposed["proposed_status"] == "breach").sum())
        loss = -worst["worst_pnl"]
        tiles.insert(
            1,
            Tile("Worst loss today", amount(loss), worst["scenario"], "bad" if loss > appetite else "plain", currency),
        )
        tiles.append(Tile("Breached on approval", f"{breached:,}", tone="bad" if breached else "plain"))
    else:
        tiles.append(Tile("Breached on approval", "Not known", "No positions were read"))
    page.tiles(*tiles)
    _add_limits(page, table, currency)
    page.section("From move to loss")
    page.facts(dict(_steps(result)) | _for_the_book(result))
    page.signature_lines("Approved by", "Date")
    page.new_sheet()


def _add_limits(page: Page, table: pd.DataFrame, currency: str) -> None:
    is_proposed, is_current = table["proposed"].notna(), table["current"].notna()
    shown = table.assign(
        limit=table["limit"].map(limit_name),
        used_now=table["value"] / table["current"],
        used_then=table["value"] / table["proposed"],
        outcome=table["proposed_status"]
        .replace(ON_APPROVAL)
        .replace("", "not measured")
        .where(is_proposed, "unchanged"),
    )
    columns = {"book": text("Book"), "limit": text("Limit"), "value": money("Use today", currency)}
    columns |= {"current": money("Current limit", currency), "used_now": percent("Used", 0)}
    columns |= {"proposed": money("Proposed limit", currency), "used_then": percent("Used", 0)}
    columns["outcome"] = status("On approval", {"kept": "good", "nearly reached": "warn"})
    note = (
        "The proposed stress limits count only this study's scenarios; one is incomplete if they miss a material risk."
    )
    if (is_proposed & is_current).any():
        note += " Where a limit has both figures, remove the current one, or give the new one a `from` date."
    page.table(
        shown, columns, title="Current and proposed limits", note=note, limit=5_000, source="limit_review.parquet"
    )


def _worst(result: Result) -> pd.Series:
    losses = total(result["stress"]).sort_values("worst_pnl")
    return losses.iloc[0] if len(losses) else pd.Series({"scenario": "no scenario", "worst_pnl": 0.0})


def _steps(result: Result) -> list[tuple[str, str]]:
    """For each underlying, how its position limit follows from its extreme moves, in words."""
    currency, appetite, steps = result.manifest["currency"], result.manifest["settings"]["appetite"], []
    for row in result["proposed_positions"].itertuples():
        levels = rows_with(result["evt"], underlying=row.underlying, method="pot")
        moves = " or ".join(_move(level) for _, level in levels.iterrows())
        side, loses = ("long", row.long_loses) if row.long_loses >= row.short_loses else ("short", row.short_loses)
        words = (
            f"In {levels['horizon'].iloc[0]} days it can {moves}. A long position in {row.position} then loses "
            f"{row.long_loses:.2%} of its value, and a short one {row.short_loses:.2%}. So a {side} position of "
            f"{amount(appetite / loses)} {currency} loses the whole appetite, and the limit is that rounded down: "
            f"{amount(row.threshold)}."
        )
        steps.append((row.underlying, words))
    return steps


def _move(level: pd.Series) -> str:
    """A fitted move as a plain rise or fall in the price."""
    verb, sign = ("rise", 1) if level["direction"] == "up" else ("fall", -1)
    size = f"{abs(math.expm1(sign * level['move'])):.2%}" if level["kind"] == "log" else f"{level['move']:,.2f}"
    return f"{verb} by {size}"


def _for_the_book(result: Result) -> dict[str, str]:
    if "stress" not in result:
        return {}
    worst, currency = _worst(result), result.manifest["currency"]
    share = -worst["worst_pnl"] / result.manifest["settings"]["appetite"]
    return {
        "Today's book": "Every trade is revalued in each move: alone, jointly with what usually moves with it, and "
        f"with all the others at once. The worst is '{worst['scenario']}"
        f"', a loss of {amount(-worst['worst_pnl'])} {currency}, or {share:.0%} of the "
        "appetite. The firm's stress limit is the appetite, and it is shared among the books by their worst losses."
    }
