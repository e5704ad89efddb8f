"""What a book is worth and how that moves: prices, Greeks, and revaluation under scenarios."""

from risk.lazy import lazy_exports as _lazy_exports

__all__, __getattr__, __dir__ = _lazy_exports(__name__, __file__)  # `__init__.pyi` lists the names
