"""A strangle: a call at `call_strike` and a put at `put_strike`. Each has the whole notional."""

from risk.products.contract import Product
from risk.products.splitting import FromColumn, TicketRows

COLUMNS = ("put_strike", "call_strike", "fixing", "settlement_ccy")


def split(tickets: TicketRows, put_weight: float = 1.0) -> None:
    put, call = tickets.table.numbers("put_strike"), tickets.table.numbers("call_strike")
    tickets.table.refuse(
        put > call,
        "put_strike",
        lambda row: (
            f"{put[row]:g} is above call_strike, {call[row]:g}; swap them or, if they are right, "
            "book the two options as rows with a `leg`"
        ),
    )
    for side, weight in (("call", 1.0), ("put", put_weight)):
        tickets.add_leg(side, weight=weight, product="european", call_put=side, strike=FromColumn(f"{side}_strike"))


PRODUCT = Product("strangle", "option", COLUMNS, payoff="vanilla", split=split)
