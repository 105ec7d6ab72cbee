"""Rewrites of the IR, written once for every target."""
