from pathlib import Path
from typing import Annotated

from typer import Option

from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, AsOf, ConfigFile, Out, Scheduler, Threads
from reports.wording import as_heading

MOST_TICKETS_SHOWN = 5
MOST_BOOKS_SHOWN = 4


def command(
    since: Annotated[
        str | None,
        Option("--from", "--since", metavar="DATE", help="Default: the last stored day, or else the last quoted one."),
    ] = None,
    before: Annotated[
        Path | None, Option("--before", metavar="FILE", help="That day's positions, in place of its stored run.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    out: Out = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Why P&L and VaR moved since an earlier day."""
    from itertools import zip_longest

    from reports.jobs.explain.job import explain
    from scenarios.explain.var import steps_of

    result = explain(config, since=since, before=before, as_of=as_of, out=out, threads=threads, scheduler=scheduler)
    manifest, total, money = result.manifest, result["daily_pnl"].iloc[0], terminal.money
    mark = terminal.incomplete_mark(manifest)
    terminal.say(f"{manifest['since']} to {manifest['as_of']}, in {manifest['currency']}.{mark}", "bold")
    causes = result["explain"][(result["explain"]["book"] == total["book"]) & (result["explain"]["pnl"].abs() >= 0.5)]
    sides = (
        [(as_heading(row.cause), money(row.pnl)) for row in causes[causes["approach"] == approach].itertuples()]
        for approach in ("revaluation", "greeks")
    )
    change = money(total["pv_after"] - total["pv_before"])
    rows = [*([*left, *right] for left, right in zip_longest(*sides, fillvalue=("", ""))), ["Total", change] * 2]
    title = f"Value: {money(total['pv_before'])} to {money(total['pv_after'])}"
    terminal.table(title, ["By revaluation", "", "By Greeks", ""], rows)
    terminal.say(f"Left alone, the earlier book would have made {money(total['hypothetical'])}.")
    var = result["var_change"].drop_duplicates("book")
    columns, shown = ["before", *steps_of(var), "after"], var[~var["book"].str.contains("/")].head(MOST_BOOKS_SHOWN)
    rows = [[row["book"], *map(money, row[columns])] for _, row in shown.iterrows()]
    terminal.table(f"VaR: {var['method'].iloc[0]}", ["Book", *map(as_heading, columns)], rows)
    if len(tickets := result["var_change_trades"].head(MOST_TICKETS_SHOWN)):
        rows = [[row.trade_id, row.cause, money(row.var_effect)] for row in tickets.itertuples()]
        terminal.table("Changed tickets that moved VaR most", ["Trade", "Is", "Effect"], rows)
    terminal.warnings(result)
    terminal.finish(result)
