"""LLVM IR in which each thread is a lane of a vector."""
