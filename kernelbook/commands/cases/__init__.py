"""The sample of the conformance suite that `kernelbook selftest` runs."""
