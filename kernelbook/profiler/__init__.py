"""Profiles: their tables, charts, advice and files. It needs no notebook."""
