"""`mrisk validate`: our prices and Greeks against QuantLib's."""

import datetime
from pathlib import Path

from reports import store
from reports.arguments import load_setup, should_write
from reports.config.loading import ConfigSource
from reports.day import MarketFrames, Positions, folder_for, open_day
from reports.jobs.validate.page import validate_page
from reports.result import Result
from risk.kernel.threads import limited_to
from risk.problems import first_few
from risk.validation.checks import validate_book
from risk.validation.repricing import Repricer


def validate(
    config: ConfigSource | None = None,
    *,
    as_of: datetime.date | str | None = None,
    out: Path | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
    threads: int | None = None,
    write: bool | None = None,
) -> Result:
    """Check every trade. The tables are `validation`, `trades`, `coverage` and `smile_checks`."""
    with limited_to(threads):
        setup = load_setup(config, as_of, has_market=market is not None)
        day = open_day(setup, positions=positions, market=market, allow_partial=allow_partial)
        result = Result(
            validate_book(Repricer(day.book, day.loaded.table, day.history, day.config)), day.manifest("validate")
        )
    lacking = {
        "Trades that fail a check": result.trades.loc[result.trades["verdict"] == "failed", "trade_id"],
        "Trades that no check covers": result.trades.loc[result.trades["verdict"] == "not checked", "trade_id"],
        "Quotes that our smile does not give back": result.smile_checks.loc[~result.smile_checks["passed"], "quote"],
    }
    for words, names in lacking.items():
        if len(names):
            result.findings.append(f"{words}: {len(names):,} ({first_few(names.tolist())})")
    if not should_write(write, config, out):
        return result
    return store.publish(
        result, folder_for(setup, "validate", day.as_of, out), {"validation.html": validate_page(result).render()}
    )
