"""`python -m kernelbook`, which is the same as the `kernelbook` command."""

from kernelbook.commands._main import main

if __name__ == "__main__":
    raise SystemExit(main())
