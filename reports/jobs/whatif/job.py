"""`mrisk whatif`: what proposed trades would do to risk and limits."""

from pathlib import Path

from reports import day as days
from reports import store
from reports.arguments import DateLike, load_setup, should_write
from reports.config.loading import ConfigSource
from reports.day import MarketFrames, Positions, folder_for
from reports.jobs.whatif.open_day import OpenDay
from reports.result import Result
from reports.steps import var
from risk import cluster
from risk.kernel.threads import limited_to
from risk.problems import InputError


def open_day(
    config: ConfigSource | None = None,
    *,
    stored: Result | Path | str | None = None,
    as_of: DateLike | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
) -> OpenDay:
    """Read a day once, to try one proposal after another with its `whatif`.

    `stored` is the day's run, as a folder or as the result of `reports.run`; by default the config's stored day.
    """
    opened = OpenDay(_read(config, as_of, positions, market, allow_partial), stored)
    opened.load_run()
    return opened


def _read(
    config: ConfigSource | None,
    as_of: DateLike | None,
    positions: Positions | None,
    market: MarketFrames | None,
    allow_partial: bool,
) -> days.Day:
    if isinstance(config, Result):
        raise InputError("a result holds no market or positions; give the config, and the result as `stored=`")
    setup = load_setup(config, as_of, has_market=market is not None)
    return days.open_day(
        setup, positions=positions, market=market, allow_partial=allow_partial, checks=[var.check], pricing=False
    )


def whatif(
    trades: Positions,
    config: ConfigSource | None = None,
    *,
    stored: Result | Path | str | None = None,
    capital: bool | None = None,
    as_of: DateLike | None = None,
    out: Path | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    write: bool | None = None,
) -> Result:
    """VaR, ES, Greeks, stress and limits with `trades` added, each beside its figure `before`.

    Only `trades` are priced if the day's run (or the one in `stored`) was made from today's inputs and settings.
    Otherwise the book is valued afresh, and a warning says why. FRTB capital is compared too if `capital` says so; by
    default, if the day's capital is stored or the config has a section `capital`.
    """
    with limited_to(threads), cluster.using(scheduler):
        opened = OpenDay(_read(config, as_of, positions, market, allow_partial), stored)
        result = opened.whatif(trades, capital=capital)
    if not should_write(write, config, out):
        return result
    return store.publish(result, folder_for(opened.day.setup, "whatif", opened.day.as_of, out))
