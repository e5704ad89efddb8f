"""A straddle: a call and a put at one `strike`. Each has the whole notional."""

from risk.products.contract import Product
from risk.products.splitting import TicketRows


def split(tickets: TicketRows) -> None:
    for side in ("call", "put"):
        tickets.add_leg(side, product="european", call_put=side)


PRODUCT = Product("straddle", "option", ("strike", "fixing", "settlement_ccy"), payoff="vanilla", split=split)
