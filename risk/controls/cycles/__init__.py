"""Circular flows of money that the rest of a file does not explain. docs/cycles.md describes the method.

A pair is a payer and a payee. A circuit is a closed chain of pairs, and a lap is one transfer on each pair of a
circuit. A pair strays if it runs against or across the file's large-scale flow.
"""
