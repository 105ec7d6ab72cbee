"""Ranks: starting them, running cells and functions on them, and messages between them."""
