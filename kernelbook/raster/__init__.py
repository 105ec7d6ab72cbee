"""Vertex and fragment stages. Private; the package exports its public names."""
