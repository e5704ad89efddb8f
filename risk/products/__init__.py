"""The products. Each module here that defines `PRODUCT` is registered on import; a user's own calls `register`."""

import re
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

import pandas as pd

from risk.kernel.arrays import Mask
from risk.products.contract import Product, Trades, Trait
from risk.products.splitting import FromColumn, TicketRows

__all__ = ["FromColumn", "Product", "TicketRows", "Trades", "has_trait", "register", "registry"]


@cache
def built_in() -> dict[str, Product]:
    """The products that come with mrisk, by name."""
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    return {module.PRODUCT.name: module.PRODUCT for module in modules if hasattr(module, "PRODUCT")}


@cache
def registry() -> dict[str, Product]:
    """Every product, by the name that the `product` column gives it."""
    return dict(built_in())


def register(product: Product) -> None:
    """Add a product of your own to books and the calculator. Registering its name again replaces it."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", product.name):
        raise ValueError(f"{product.name!r} cannot name a product; use small letters, digits and underscores")
    if product.name in built_in():
        raise ValueError(f"{product.name} is a built-in product; give yours another name")
    registry()[product.name] = product


def has_trait(products: pd.Series, trait: Trait) -> Mask:
    """Which entries of a `product` column have the trait. A name that is not registered has none."""
    return products.isin([name for name, product in registry().items() if getattr(product, trait)]).to_numpy()
