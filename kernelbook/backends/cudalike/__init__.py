"""What `cuda` and `hip` share: one driver over a table of calls, and the building of CUDA C++."""
