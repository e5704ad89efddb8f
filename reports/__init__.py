"""The jobs that users run, such as `reports.run` and `reports.backtest`. Each is also a command of `mrisk`."""

from risk.lazy import lazy_exports as _lazy_exports

__all__, __getattr__, __dir__ = _lazy_exports(__name__, __file__)  # `__init__.pyi` lists the names
