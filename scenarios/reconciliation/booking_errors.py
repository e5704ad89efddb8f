"""Which explained differences mean that one side has booked a trade wrongly, so that someone must correct it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from risk.kernel.arrays import Mask
from scenarios.reconciliation.trades.inputs import FREE, INPUTS
from scenarios.reconciliation.trades.quoting import QUOTINGS
from scenarios.reconciliation.trades.wording import JOINT

# The slots of causes that change a trade's terms or state. No convention can excuse these.
TERMS = {"side", "touch"}
# These are a way of reporting if they hold for a whole measure, and otherwise a slip in single trades.
UNLESS_SYSTEMATIC = {"sign", "size", "dates"}


def booking_errors(table: pd.DataFrame, systematic: Sequence[dict[str, Any]]) -> Mask:
    """Which rows of the table `reconciliation` are explained by a booking error."""
    always = {cause.words for cause in INPUTS if TERMS & {*cause.slots}}
    always |= {cause.words for cause in FREE if "size" in cause.slots}
    doubtful = {cause.words for cause in (*INPUTS, *QUOTINGS) if {*cause.slots} <= UNLESS_SYSTEMATIC}
    rows = np.flatnonzero((table["status"] == "explained") & (table["trade_id"] != ""))
    explained, found = table.iloc[rows], np.zeros(len(table), bool)
    for (cause, measure), own in explained.groupby(["cause", "measure"], observed=True).indices.items():
        parts = set(cause.split(JOINT))
        errors = (parts & always) | (parts & doubtful) - _conventions(systematic, measure)
        found[rows[own]] = bool(errors)
    return found


def _conventions(systematic: Sequence[dict[str, Any]], measure: str) -> set[str]:
    """The causes that hold for a whole group in this measure.

    A sign that is wrong in the values of only one book, product or underlying is a fault in how those were booked.
    """
    causes = set()
    for found in systematic:
        convention = found.get("convention", found.get("var_convention", {}))
        is_narrow = bool({"book", "product", "underlying"} & convention.keys())
        if measure in convention.get("measures", [measure]) and not (is_narrow and measure.startswith("pv")):
            causes.add(found["cause"])
    return causes
