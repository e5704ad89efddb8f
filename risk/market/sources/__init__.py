"""Read the market's files: which files there are, the day of each row, and the risk factor in each column."""
