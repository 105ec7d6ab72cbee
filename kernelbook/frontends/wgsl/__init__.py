"""WGSL: its syntax, what a shader asks of a launch, and its translation into the IR."""
