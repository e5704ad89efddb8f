"""The daily run's summary in the terminal."""

import pandas as pd

from reports.command_line import terminal
from reports.jobs.evt.tails import move_format, reverse_stress_lines
from reports.result import Result
from reports.rows import rows_with
from reports.wording import counts_in_words, first_phrases, in_words, limit_name
from risk.book import TOTAL
from scenarios.explain.var import steps_of
from scenarios.var.settings import in_percent

MOST_UNDERLYINGS_SHOWN = 8
MOST_BARRIERS_SHOWN = 3
NEAR = 3.0  # a barrier is shown if spot is within this many daily standard deviations
MOST_BOOKS_SHOWN = 8
MOST_DRIVERS_SHOWN = 3
MOST_SCENARIOS_SHOWN = 4
MOST_LIMITS_SHOWN = 4
MOST_CAUSES_SHOWN = 4


def say_summary(result: Result) -> None:
    _say_greeks(result)
    _say_barriers(result)
    _say_var(result)
    _say_stress(result)
    _say_limits(result)
    _say_changes(result)
    _say_controls(result)


def _say_greeks(result: Result) -> None:
    total = result["greeks"].loc[result["greeks"]["book"] == TOTAL]
    largest = total.iloc[(-total["delta_value"].abs()).argsort()[:MOST_UNDERLYINGS_SHOWN]]
    currency, checks = result.manifest["currency"], result.rows("greek_checks")
    title = f"Greeks in {currency}" + (
        f", largest {len(largest)} of {len(total)} deltas" if len(largest) < len(total) else ""
    )
    columns = ["pv", "delta_value", "vega", "theta"]
    rows = ([row["underlying"], *map(terminal.money, row[columns])] for _, row in largest.iterrows())
    terminal.table(title, ["Underlying", "Value", "Delta", "Vega per point", "Theta per day"], rows)
    agreeing = checks - result.manifest["failed_checks"]["greek_checks"]
    terminal.say(f"{agreeing:,} of {checks:,} Greeks agree with finite differences.")


def _say_barriers(result: Result) -> None:
    if "barrier_watch" not in result:
        return
    watch = result["barrier_watch"]
    if len(near := watch[watch["watched_today"] & (watch["distance_sd"] < NEAR)]):
        rows = (
            [
                *(row.trade_id, row.underlying, f"{row.barrier:.6g}", f"{row.distance_pct:+.2f}%"),
                *(f"{row.touch_probability:.0%}", terminal.money(row.value_jump), terminal.money(row.delta_jump)),
            ]
            for row in near.head(MOST_BARRIERS_SHOWN).itertuples()
        )
        headers = ["Trade", "Underlying", "Barrier", "Away", "Touch", "P&L there", "Delta jump"]
        title = f"Barriers within {NEAR:g} daily standard deviations: {len(near):,}"
        terminal.table(title, headers, rows, text_columns=2)


def _say_var(result: Result) -> None:
    table = result["var"]
    first = table.drop_duplicates(["book", "measure"])
    var, es = (first[first["measure"] == measure].set_index("book") for measure in ("var", "es"))
    depth = pd.Series(var.index.str.count("/"), var.index)
    deepest = max([0, *(level for level in depth if (depth <= level).sum() <= MOST_BOOKS_SHOWN)])
    shown = var.index[
        var.index.isin(var.loc[depth <= deepest, "value"].nlargest(MOST_BOOKS_SHOWN).index.union([TOTAL]))
    ]
    headers = [
        f"VaR {in_percent(var['confidence'].iloc[0])}",
        "95% interval",
        f"ES {in_percent(es['confidence'].iloc[0])}",
    ]
    rows = ([book, *_figures(var.loc[book], es.loc[book])] for book in shown)
    some = f"; {len(shown)} of {len(var):,} books" if len(shown) < len(var) else ""
    terminal.table(f"VaR and ES: {_label(var.iloc[0])}{some}", ["Book", *headers], rows)
    if "attribution" in result:
        _say_drivers(result)
    totals = table[table["book"] == TOTAL].drop_duplicates(["method", "horizon", "measure"])
    if len(totals) > 2:
        pairs = ((totals.iloc[at], totals.iloc[at + 1]) for at in range(0, len(totals), 2))
        terminal.table(f"{TOTAL} by method", ["Method", *headers], ([_label(v), *_figures(v, e)] for v, e in pairs))


def _label(row: pd.Series) -> str:
    days = (
        "1 day"
        if row["horizon"] == 1
        else f"{row['horizon']} days, {row['scaling'].replace('scaled_covariance', 'scaled').replace('_', ' ')}"
    )
    return f"{in_words(row['method'])}, {days}"


def _figures(var: pd.Series, es: pd.Series) -> list[str]:
    money = terminal.money
    return [money(var["value"]), f"{money(var['lower'])} to {money(var['upper'])}", money(es["value"])]


def _say_drivers(result: Result) -> None:
    parts, worst = result["attribution"], result["worst_scenarios"]
    name = parts["book"].iloc[0]
    largest = parts[(parts["book"] == name) & (parts["by"] == "underlying") & (parts["component_es"] >= 0.5)]
    named = (f"{row.group} {terminal.money(row.component_es)}" for row in largest[:MOST_DRIVERS_SHOWN].itertuples())
    if len(largest):
        terminal.say(f"Largest parts of {name}'s ES: {', '.join(named)}.")
    if len(largest) and len(worst):
        terminal.say(f"Worst scenario: {worst['scenario'].iloc[0]}, {terminal.money(worst['pnl'].iloc[0])}.")


def _say_stress(result: Result) -> None:
    total = rows_with(result["stress"], book=TOTAL)
    if len(total):
        worst = total.nsmallest(MOST_SCENARIOS_SHOWN, "worst_pnl")
        rows = (
            [row.scenario, terminal.money(row.pnl), terminal.money(row.worst_pnl), f"{row.unmoved_share:.0%}"]
            for row in worst.itertuples()
        )
        title = f"Stress of {TOTAL}: the worst {len(worst)} of {len(total):,} scenarios"
        terminal.table(title, ["Scenario", "P&L at its end", "Worst on the way", "Risk unmoved"], rows)
    if "evt" in result:
        levels = rows_with(result["evt"], method="pot")
        moves = (
            f"{name} " + " ".join(f"{row.direction} {move_format(row.kind)(row.move)}" for row in rows.itertuples())
            for name, rows in levels.groupby("underlying", sort=False)
        )
        period = f"{levels['horizon'].iloc[0]}-day moves once in {levels['return_period'].iloc[0]:g} years"
        frozen = " (stress uses the approved ones)" if "Extreme moves" in result.manifest["assumptions"] else ""
        terminal.say(f"{period}{frozen}: {first_phrases(list(moves))}.")
    for line in reverse_stress_lines(result):
        terminal.say(line)


def _say_limits(result: Result) -> None:
    table = result["limits"]
    if len(table):
        counts = counts_in_words(table["status"].value_counts())
        rows = (
            [
                row.book,
                limit_name(row.limit),
                row.status,
                *map(terminal.money, (row.value, row.threshold)),
                f"{row.utilisation:.0%}",
            ]
            for row in table.nlargest(MOST_LIMITS_SHOWN, "utilisation").itertuples()
        )
        title = f"Limits: {counts}" + ("; the most used" if len(table) > MOST_LIMITS_SHOWN else "")
        terminal.table(title, ["Book", "Limit", "Status", "Value", "Threshold", "Used"], rows, text_columns=3)


def _say_changes(result: Result) -> None:
    if "explain" not in result:
        return
    causes = result["explain"].query("book == @TOTAL and approach == 'revaluation'", local_dict={"TOTAL": TOTAL})
    causes = causes.set_index("cause")["pnl"]
    largest = causes[causes.abs().loc[lambda size: size >= 0.5].nlargest(MOST_CAUSES_SHOWN).index]
    terminal.say(f"\nSince {result.manifest['since']}, value {_listed(causes.sum(), largest)}")
    if "var_change" in result:
        first = result["var_change"].iloc[0]
        terminal.say(f"VaR {_listed(first['after'] - first['before'], first[steps_of(result['var_change'])])}")


def _listed(total: float, parts: pd.Series) -> str:
    named = ", ".join(f"{str(name).replace('_', ' ')} {amount:+z,.0f}" for name, amount in parts.items())
    return f"{total:+z,.0f}" + (f": {named}." if named else ".")


def _say_controls(result: Result) -> None:
    if not result["controls"]["status"].isin(["suspect", "unconfirmed"]).any():
        checked = "the quotes, the trades or the results" if "daily_pnl" in result else "the quotes or the trades"
        terminal.say(f"\nThe controls found nothing doubtful in {checked}.")
