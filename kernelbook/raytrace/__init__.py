"""Meshes, and the structures that find where rays hit them."""
