from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, AllowPartial, AsOf, ConfigFile, Out, Scheduler, Strict, Threads
from reports.wording import counts_in_words, in_words, limit_name

if TYPE_CHECKING:
    from collections.abc import Iterator

    from reports.result import Result

MOST_SHOWN = 4  # of books, of underlyings and of limits
GREEKS_SHOWN = {"delta_value": "Delta", "gamma_value": "Gamma", "vega": "Vega"}


def command(
    trades: Annotated[Path, Argument(metavar="TRADES", help="The proposed trades, laid out like the positions.")],
    stored: Annotated[
        Path | None, Option("--stored", metavar="DIR", help="The run to start from. Default: the day's stored one.")
    ] = None,
    capital: Annotated[
        bool | None,
        Option("--capital/--no-capital", help="Compare FRTB capital too. Default: if it is stored or configured."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    out: Out = None,
    allow_partial: AllowPartial = False,
    strict: Strict = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """What proposed trades would do to risk and limits."""
    from reports.jobs.whatif.job import whatif

    result = whatif(
        trades, config, stored=stored, capital=capital, as_of=as_of, out=out, allow_partial=allow_partial,
        threads=threads, scheduler=scheduler,
    )  # fmt: skip
    manifest, proposed, money = result.manifest, result["valuations"], terminal.money
    mark = terminal.incomplete_mark(manifest)
    worth = f"{len(proposed):,} proposed, worth {money(proposed['pv'].sum())}"
    terminal.say(f"{manifest['as_of']}, in {manifest['currency']}.{mark} Trades: {worth}.", "bold")
    rows = ([book, what, money(was), money(now), f"{now - was:+z,.0f}"] for book, what, was, now in _figures(result))
    terminal.table("Risk", ["Book", "Figure", "Before", "After", "Change"], rows, text_columns=2)
    if len(limits := result["limits"]):
        moved = limits[limits["change"].abs() >= 0.5].nlargest(MOST_SHOWN, "utilisation")
        rows = (
            [row.book, limit_name(row.limit), row.status, f"{row.before / row.threshold:.0%}", f"{row.utilisation:.0%}"]
            for row in moved.itertuples()
        )
        counts = counts_in_words(limits["status"].value_counts())
        headers = ["Book", "Limit", "Status", "Used before", "After"]
        terminal.table(f"Limits after: {counts}; the most used of those that move", headers, rows, text_columns=3)
    if capital is None and "capital_books" not in result:
        terminal.say("\nFor the effect on FRTB capital, add --capital.")
    terminal.warnings(result)
    terminal.finish(result, strict=strict)


def _figures(result: "Result") -> "Iterator[tuple[str, str, float, float]]":
    var = result["var"].drop_duplicates(["book", "measure"]).set_index("book")
    total = var.index[0]
    for book in [total, *result["valuations"]["book"].unique()[:MOST_SHOWN]]:
        for row in var.loc[book].itertuples():
            yield book, f"{in_words(row.measure)} {100 * row.confidence:g}%", row.before, row.value
        if "capital_books" in result:
            its_own = result["capital_books"].set_index("book").loc[book]
            yield book, "FRTB capital", its_own["before"], its_own["capital"]
    if len(stress := result["stress"][result["stress"]["book"] == total]):
        yield total, "Worst stress P&L", stress["worst_before"].min(), stress["worst_pnl"].min()
    greeks = result["greeks"][(result["greeks"]["book"] == total) & (result["greeks"]["change"].abs() >= 0.5)]
    greeks = greeks[
        greeks["greek"].isin(GREEKS_SHOWN) & greeks["underlying"].isin(greeks["underlying"].unique()[:MOST_SHOWN])
    ]
    for row in greeks.itertuples():
        yield total, f"{GREEKS_SHOWN[row.greek]} {row.underlying}", row.before, row.value
