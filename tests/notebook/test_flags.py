"""The line after `%%gpu`."""

import pytest

from kernelbook import BackendUnavailable
from kernelbook.notebook._flags import Flags, parse
from kernelbook.notebook._usage import UsageError


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", Flags()),
        ("-b metal, cpu  # --nonsense", Flags(backend="metal, cpu")),
        ("--backend=cpu --threads=2", Flags(backend="cpu", threads=2)),
        ("-d RTX 4090 --timeit", Flags(device="RTX 4090", timeit=True)),
        ("--device 'a -b c'", Flags(device="a -b c")),
        ("--grid (h, w) --unchecked", Flags(grid="(h, w)", unchecked=True)),
        ("--grid len(df['a --emit #']) -b cpu", Flags(grid="len(df['a --emit #'])", backend="cpu")),
        ("--grid (a -b, c -d) --fast-math", Flags(grid="(a -b, c -d)", fast_math=True)),
        ("--groups n -m - 1", Flags(groups="n -m - 1")),
        ("--emit --lang Python", Flags(emit="", lang="python")),
        ("--profile", Flags(profile=True)),
        ("--profile-lines", Flags(profile=True, profile_lines=True)),
        ("--emit DX", Flags(emit="dx12")),
        ("--compare ISPC,debug", Flags(compare=("cpu", "debug"))),
    ],
)
def test_good_lines(line, expected):
    assert parse(line) == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--back cpu", "Did you mean `--backend`?"),
        ("--fast_math", "Did you mean `--fast-math`?"),
        ("--grid n --timit", "Did you mean `--timeit`?"),
        ("-x", "no flag `-x`"),
        ("cuda", "Did you mean `--backend cuda`?"),
        ("--backend", "needs a value"),
        ("--grid --timeit", "needs a value"),
        ("--timeit 3", "takes no value"),
        ("-b cpu --backend cpu", "twice"),
        ("--grid 1 --groups 1", "keep one"),
        ("--grid $n", "not expanded"),
        ("--grid {n}", "not expanded"),
        ("--grid (h, w", "never closed"),
        ("--threads 0", "number of threads"),
        ("--threads many", "number of threads"),
        ("--compare cpu", "two backends"),
        ("--lang pyton", "Did you mean `python`?"),
        ("--emit vulcan", "Did you mean `vulkan`?"),
        ("--ranks 0", "`--ranks` needs a number of ranks"),
        ("--profile lines", "takes no value"),
        ("--grid n --ranks", "`--ranks` needs a value"),
    ],
)
def test_bad_lines(line, words):
    with pytest.raises((UsageError, BackendUnavailable)) as caught:
        parse(line)
    assert words in str(caught.value)
