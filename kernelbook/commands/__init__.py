"""The command line: `kernelbook doctor` and `kernelbook selftest`."""
