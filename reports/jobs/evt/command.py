from typing import TYPE_CHECKING, Annotated

from typer import Option

from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, AsOf, ConfigFile, Out, Strict

if TYPE_CHECKING:
    from reports.result import Result

MOST_BOOKS_SHOWN = 10


def command(
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    out: Out = None,
    underlying: Annotated[
        list[str] | None, Option(metavar="NAME", help="A pair or commodity, in place of the config's; may be repeated.")
    ] = None,
    horizon: Annotated[int | None, Option(metavar="DAYS", help="The length of a move, in quoted days.")] = None,
    return_period: Annotated[float | None, Option(metavar="YEARS", help="Once in how many years.")] = None,
    start: Annotated[str | None, Option(metavar="DATE", help="The first day of history that is used.")] = None,
    appetite: Annotated[
        str | None, Option(metavar="AMOUNT", help="Propose limits from this loss, such as 25m.")
    ] = None,
    loss: Annotated[str | None, Option(metavar="AMOUNT", help="Find the most plausible move that loses this.")] = None,
    no_positions: Annotated[bool, Option("--no-positions", help="Study the tails without the book.")] = False,
    strict: Strict = False,
) -> None:
    """The tail study and proposed stress limits; works without positions."""
    from reports.jobs.evt.job import evt
    from reports.jobs.evt.proposal import PROPOSAL
    from reports.jobs.evt.tails import reverse_stress_lines

    result = evt(
        config,
        as_of=as_of,
        out=out,
        underlyings=underlying or None,
        horizon=horizon,
        return_period=return_period,
        start=start,
        appetite=appetite,
        loss=loss,
        use_positions=not no_positions,
    )
    _say_levels(result)
    _say_losses(result)
    for line in reverse_stress_lines(result):
        terminal.say(line)
    proposed = "shocks and limits" if "proposed_positions" in result else "shocks (--appetite adds limits)"
    terminal.say(f"\nevt.html is the paper with its evidence, and {PROPOSAL} the {proposed} to approve.")
    terminal.warnings(result)
    terminal.finish(result, strict=strict)


def _say_levels(result: "Result") -> None:
    from reports.jobs.evt.tails import move_format

    levels, peaks, rows = result["evt"], result["evt_peaks"], []
    for (name, direction), methods in levels.groupby(["underlying", "direction"], sort=False):
        pot, shown = methods.iloc[0], move_format(methods["kind"].iloc[0])
        seen = peaks[(peaks["underlying"] == name) & (peaks["direction"] == direction) & (peaks["method"] == "pot")]
        maxima = shown(methods["move"].iloc[1]) if len(methods) > 1 else "-"
        record = f"{shown(seen['move'].iloc[0])} {seen['end'].iloc[0]:%Y-%m}"
        interval, times = f"{shown(pot.lower)}-{shown(pot.upper)}", str((seen["move"] > pot.move).sum())
        rows.append([f"{name} {direction}", shown(pot.move), interval, maxima, times, record])
    title = f"The {levels['horizon'].iloc[0]}-day move expected once in {levels['return_period'].iloc[0]:g} years"
    headers = ["Tail", "Move", "Interval", "Yearly max", "Exceeded", "Largest seen"]
    terminal.table(f"{title}, to {result.manifest['as_of']}", headers, rows)
    gap = result["evt_second_opinion"]["gap"].abs().max()
    units = {"log": "Percentages are log moves.", "absolute": "Plain numbers are changes in price."}
    key = " ".join(units[kind] for kind in levels["kind"].unique())
    terminal.say(f"{key} The largest gap to pyextremes is {gap:.3%} of a level.")


def _say_losses(result: "Result") -> None:
    money, currency = terminal.money, result.manifest["currency"]
    if "stress" in result:
        stress = result["stress"]
        worst = stress.loc[stress.groupby("book", sort=False)["worst_pnl"].idxmin()]
        headers = ["Book", "Worst scenario", "Loss", "Unmoved"]
        rows = [
            [row.book, row.scenario, money(-row.worst_pnl), f"{row.unmoved_share:.0%}"]
            for row in worst[:MOST_BOOKS_SHOWN].itertuples()
        ]
        if "proposed_limits" in result:
            headers.append("Proposed limit")
            limits = result["proposed_limits"].set_index("book")["threshold"]
            rows = [[*row, money(limits[row[0]])] for row in rows]
        some = f"; {len(rows)} of {len(worst):,} books" if len(rows) < len(worst) else ""
        terminal.table(f"Losses in {currency}{some}", headers, rows, text_columns=2)
    if "proposed_positions" in result:
        rows = [
            [row.underlying, row.position, money(row.largest_long), money(row.largest_short)]
            for row in result["proposed_positions"].itertuples()
        ]
        title = f"Positions that lose the whole appetite, in {currency}"
        terminal.table(title, ["Underlying", "Position in", "Long", "Short"], rows, text_columns=2)
