"""Quotes, conventions and history, and the zero curves and vol surfaces that are built from them."""
