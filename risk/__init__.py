"""What a book is worth and how that moves: prices, Greeks, and revaluation under scenarios."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, so that `mrisk --help` waits for no library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
