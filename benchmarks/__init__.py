"""kernelbook's speed against other tools, with every result checked: `python -m benchmarks -h`."""
