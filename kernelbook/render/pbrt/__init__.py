"""Reads the scene files of pbrt-v4."""
