"""Find exercised options that are booked beside the forward that they became, and so count twice."""

import pandas as pd

from risk.problems import first_few
from risk.products import has_trait
from risk.products.expiry import SETTLING

BOTH_COUNT = "An exercised option and a forward have the same terms, and both count"
TERMS = ["book", "underlying", "strike", "delivery", "quantity"]


def exercises_booked_twice(trades: pd.DataFrame) -> list[str]:
    """A finding, if any of these options has its forward among the same trades."""
    return [] if (options := deliveries(trades)).empty else finding(with_forwards(options, trades))


def deliveries(trades: pd.DataFrame) -> pd.DataFrame:
    """The options that have yet to settle, each with the terms of the forward that it has become."""
    if "asset_due" not in trades:
        return pd.DataFrame()
    options = trades[trades["status"] == SETTLING]
    return options.assign(quantity=options["quantity"] * options["asset_due"])[["trade_id", *TERMS]]


def with_forwards(options: pd.DataFrame, trades: pd.DataFrame) -> pd.DataFrame:
    """Those `deliveries` that match a live forward of `trades`, with its id as `forward`."""
    forwards = trades.loc[
        (trades["status"] == "live") & has_trait(trades["product"], "is_outright"), ["trade_id", *TERMS]
    ]
    return options.merge(forwards.drop_duplicates(TERMS).rename(columns={"trade_id": "forward"}), on=TERMS)


def finding(twins: pd.DataFrame) -> list[str]:
    if twins.empty:
        return []
    named = first_few((twins["trade_id"] + " and " + twins["forward"]).tolist())
    return [f"{BOTH_COUNT}: {named}. If the forward is the exercise, give the option the status terminated"]
