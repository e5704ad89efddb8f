"""The constrained fit of an arbitrage-free smile, where four coefficients miss the quotes or give arbitrage."""
