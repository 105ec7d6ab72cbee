"""The magics as IPython sees them. Their docstrings are what `%%gpu?` and `%gpu?` show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from IPython.core.magic import no_var_expand

from kernelbook.notebook._cell_magic import run_cell
from kernelbook.notebook._cells import Cells, Shell
from kernelbook.notebook._line_magic import run_command


def magics_for(shell: Shell, cells: Cells) -> dict[str, Callable[..., Any]]:
    """By kind."""

    def cell_magic(line: str, cell: str) -> Any:
        """Run a cell with a backend chosen for its kernels.

        It is an ordinary cell in all else, and waits for its launches before it ends::

            %%gpu --backend cuda,cpu
            @kb.kernel
            def saxpy(a: f32, x: Array[f32], y: Array[f32]):
                i = index()
                y[i] = a * x[i] + y[i]

            saxpy[len(y)](2.0, x, y)

        The cell may instead hold WGSL or CUDA C++. Its entry points or `__global__` functions
        become kernels of the same names, whose grids are (x, y, z).

        Flags::

            -b, --backend A[,B…]  the first of these that exists here: auto, cuda, hip, metal,
                                  vulkan, dx12, gl, cpu, debug (`%gpu` lists them)
            -d, --device N|TEXT   a device by its number, or by part of its name
            --grid EXPR           launch the cell's last kernel with that many threads; its
                                  arguments are the variables of the same names
            --groups EXPR         the same, with that many groups
            --live [WxH]          show the cell's last kernel as a moving picture, with
                                  controls for its parameters; see `kb.live?`
            --profile             show a timeline of compiles, transfers and launches
            --profile-lines       the same, with counts for each line of the kernels
            --timeit              show each launch's time on the device, warmed up
            --compare A,B…        run on A, repeat each launch on B…, show the differences
            --emit [TARGET]       show the generated code, for `ir` or any backend; it
                                  needs no such device
            --fast-math           relax floating point
            --unchecked           leave out the bounds checks
            --threads N           use N threads on the cpu backend
            --ranks N             run the cell on N MPI ranks; see `kb.Cluster?`
            --lang NAME           python, wgsl or cuda, if it is not detected
            --block EXPR          CUDA C++: the threads of a block, as (x, y, z)
            --shared EXPR         CUDA C++: the bytes of dynamic shared memory
            --options "…"         CUDA C++: options for the compiler

        EXPR is plain Python up to the next flag, as in `--grid (h, w)`. Flags are not
        abbreviated, and `$x` and `{x}` are not expanded.
        """
        return run_cell(shell, cells, line, cell)

    def line_magic(line: str) -> None:
        """List the devices, and say why each missing backend is missing.

        Commands::

            %gpu use NAME [DEVICE]  make a backend, or one of its devices, the default
            %gpu memory [NAME]      the live arrays and their bytes
            %gpu log [NAME]         the recent launches
            %gpu reset [NAME]       stop all launches and free all device arrays
            %gpu ranks [stop]       list the open clusters, or close them
            %gpu dashboard [stop]   watch all launches, transfers and memory from now on

        `%%gpu?` explains the cell magic.
        """
        run_command(line, shell)

    return {"cell": no_var_expand(cell_magic), "line": no_var_expand(line_magic)}
