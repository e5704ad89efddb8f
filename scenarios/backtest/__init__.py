"""Backtesting: each day's VaR against the next day's P&L."""
