#!/usr/bin/env bash
# Installs aarch64 Python, NumPy and llvmlite in a folder, whose bin/python-on-qemu then runs them.
# It needs micromamba, uv and Debian's qemu-user, but no binfmt_misc.
set -euo pipefail
folder=$(realpath -m "${1:?usage: arm_python.sh FOLDER}")
# This machine's version, so that its Python can make the bytecode, ten times as quickly.
version=$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')

micromamba create -y -q -p "$folder" --platform linux-aarch64 -c conda-forge \
    "python=$version" sysroot_linux-aarch64=2.28
uv pip install -q --python python3 --python-platform aarch64-manylinux_2_28 --only-binary :all: \
    --target "$folder/lib/python$version/site-packages" --compile-bytecode \
    numpy "llvmlite>=0.50" "${@:2}"

# `-0` makes this script `sys.executable`, so that child processes are emulated too.
cat >"$folder/bin/python-on-qemu" <<EOF
#!/bin/sh
bin=\$(dirname "\$0")
exec qemu-aarch64 -cpu max,sve=off,pauth=off -L "\$bin/../aarch64-conda-linux-gnu/sysroot" \\
    -0 "\$0" "\$bin/python$version" "\$@"
EOF
chmod +x "$folder/bin/python-on-qemu"
