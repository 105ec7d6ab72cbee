"""How surfaces scatter light, one material a file, in the kernel language."""
