"""Anomalies in a time series: odd points, odd stretches, lasting steps and slow swings."""
