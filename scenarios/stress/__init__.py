"""Stress tests: extreme moves from EVT, historical replays, hypothetical scenarios and reverse stress."""
