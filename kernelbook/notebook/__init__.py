"""Magics and rich output. This is the only package that knows IPython."""
