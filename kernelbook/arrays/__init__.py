"""Arrays on a device. Private; the package exports its public names."""
