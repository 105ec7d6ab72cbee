"""Scenes, their files, and the path tracer."""
