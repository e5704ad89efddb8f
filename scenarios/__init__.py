"""Risk measures built on revaluation: VaR, stress, EVT, limits, backtests, P&L explain, capital and reconciliation."""
