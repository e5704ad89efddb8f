"""P&L explain, and why VaR moved between two days."""
