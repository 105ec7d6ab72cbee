"""The processor, through llvmlite."""
