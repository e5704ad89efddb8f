"""Draft an entry of the config's `market` from a file of quotes, or several."""

import re
from pathlib import Path

import numpy as np

from reports.jobs.init.questions import MOST_ASKED, question, questions_about, scalar, section
from risk.market.conventions import Conventions
from risk.market.kinds import Kind
from risk.market.settings import MarketSettings, MarketSource
from risk.market.sources.columns import INTENDED, NO_FACTORS
from risk.market.sources.files import Origin, read_files
from risk.problems import InputError, first_few

# The median rate or ATM vol tells the unit only beyond these: a yen rate of 0.1 may be in percent.
LEAST_IN_PERCENT, LARGEST_VOL_AS_DECIMAL = 1.0, 0.3


def draft_source(entry: str, folder: Path) -> list[str]:
    """The lines of a source, after its `file`."""
    conventions = Conventions(MarketSettings(market=[MarketSource(file=Path(entry))]))
    try:
        market = read_files(conventions, None, folder, (), unit="decimal")
    except InputError as error:
        return questions_about(error.problems)
    origins = [origin for file in market.files for origin in file.origins]
    plain = [one for one in origins if not one.ticker.vendor and conventions.in_percent(one.quoted)]
    lines = _unit(plain, has_tickers=any(one.ticker.vendor and conventions.in_percent(one.quoted) for one in origins))
    if any(one.quoted.is_rate for one in plain):
        lines += question(
            "the IR columns are taken as continuous zero rates. Are they?", "quotes: deposit", "quotes: par"
        )
    left_out = {one.column: one.why for file in market.files for one in file.left_out if one.why not in INTENDED}
    for origin in origins:
        left_out.pop(origin.column, None)
    if left_out:
        names = first_few(
            [name if why == NO_FACTORS else f"{name} ({why})" for name, why in left_out.items()], MOST_ASKED
        )
        lines += question(f"these are not read: {names}. Which risk factors are they, if you need them?")
        lines += ["# read_others: true"] * bool(origins)
        lines += section(
            "columns", [f"# {scalar(name)}: {_proposal(name, conventions)}" for name in list(left_out)[:MOST_ASKED]]
        )
    problems = market.problems if origins or not left_out else []  # that nothing is read has been asked about
    return lines + questions_about([*problems, *(problem for file in market.files for problem in file.series.problems)])


def _unit(plain: list[Origin], *, has_tickers: bool) -> list[str]:
    """The unit of the rates and vols that have no ticker, if their size leaves no doubt."""
    sizes = [np.nanmedian(np.abs(one.numbers)) for one in plain if not one.quoted.is_smile_quote]
    if sizes and np.median(sizes) > LEAST_IN_PERCENT:
        return ["unit: percent"]
    has_vols = any(one.quoted.is_atm_vol for one in plain)
    if has_vols and not has_tickers and max(sizes) < LARGEST_VOL_AS_DECIMAL:
        return ["unit: decimal"]
    return question("are the rates and vols in percent?", "unit: percent", "unit: decimal") * bool(plain)


def _proposal(name: str, conventions: Conventions) -> str:
    letters = re.sub(r"[\W_]", "", name.upper())
    return f"{Kind.FX_SPOT}.{letters}" if conventions.is_pair(letters) else "..."
