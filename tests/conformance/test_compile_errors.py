"""A compile error is short, points at the user's line, and breaks nothing else."""

import re
import textwrap
import traceback
from pathlib import Path

import pytest

import kernelbook as kb
from tests.conformance.support import assert_mentions, floats, ints, line_of

HEADER = "@kb.kernel\ndef broken(x: Array[f32], whole: Array[i32]):\n    i = index()\n"

# A kernel's body, and a pattern for what the message says beside the quoted source.
MISTAKES = {
    "misspelt variable": ("total = 1.0\nx[i] = totl  # here", r"\btotal\b"),
    "misspelt built-in": ("x[i] = smoothstp(0, 1, x[i])  # here", r"\bsmoothstep\b"),
    "misspelt math function": ("x[i] = math.sqr(x[i])  # here", r"\bsqrt\b"),
    "float into integer": ("whole[i] = x[i]  # here", r"\b(i32|int)\("),
    "float added to an integer element": ("whole[i] += 0.5  # here", r"\b(i32|int)\b"),
    "signed with unsigned": ("whole[i] = whole[i] + u32(i)  # here", r"\b[iu]32\("),
    "literal too large": ("whole[i] = 5000000000  # here", r"\bi32\b"),
    "float index": ("x[i / 2] = 1  # here", r"//|\bint|\bi32\b"),
    "too many indices": ("x[i, 0] = 1  # here", r"\bx\b"),
    "bit operation on a float": ("x[i] = x[i] << 1  # here", r"f32|float"),
    "float range": ("for j in range(x[i]):  # here\n    x[j] = 0", r"f32|float"),
    "zero step": ("for j in range(0, 4, 0):  # here\n    x[j] = 0", r"step"),
    "vector into scalar": ("x[i] = vec3(1)  # here", r"\bvec3\b"),
    "vector sizes differ": ("x[i] = (vec2(1) + vec3(1)).x  # here", r"(?s)vec2.*vec3|vec3.*vec2"),
    "missing component": ("x[i] = vec2(1).z  # here", r"\bvec2\b"),
    "too few components": ("x[i] = vec3(1, 2).x  # here", r"\bvec3\b"),
    "repeated swizzle target": ("v = vec2(1)\nv.xx = vec2(1, 2)  # here", r"\bx+\b"),
    "variable changes kind": (
        "v = vec2(1)\nif i > 0:\n    v = vec3(1)\nx[i] = v.x  # here",
        r"one type",
    ),
    "unpacking too many": ("a, b = 1, 2, 3  # here", r"\b(3|three)\b"),
    "wrong argument count": ("x[i] = clamp(x[i])  # here", r"\bclamp\b"),
    "returns a value": ("return x[i]  # here", r"return"),
    "string": ("x[i] = 'one'  # here", r"str|text"),
    "dictionary": ("table = {1: 2}  # here", r"dict"),
    "try": ("try:  # here\n    x[i] = 1\nexcept ValueError:\n    pass", r"try"),
    "host function": ("x[i] = np.linalg.det(x)  # here", r"det"),
}


def compile_error(kernel):
    with pytest.raises(kb.CompileError) as caught:
        kernel[2](floats(2), ints(2))
    return caught.value


def assert_points_at_the_marked_line(error, path):
    """Returns the message without its quoted source."""
    lines = str(error).splitlines()
    number = line_of(path, "here")
    assert len(lines) < 15
    assert Path(path).name in str(error)
    assert f"line {number}" in str(error) or f".py:{number}" in str(error)
    source = Path(path).read_text(encoding="utf-8").splitlines()[number - 1]
    code = source.removesuffix("# here").strip()
    quoted = next(n for n, line in enumerate(lines) if code in line and "# here" in line)
    start = lines[quoted].index(code)
    assert start <= lines[quoted + 1].find("^") < start + len(code)
    return "\n".join(line for line in lines if "# here" not in line).replace(path, "")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_message_has_place_caret_and_cause(run_source, mistake):
    body, pattern = MISTAKES[mistake]
    names = run_source(HEADER + textwrap.indent(body, "    ") + "\n")
    with kb.use("cpu"):
        error = compile_error(names["broken"])
    assert re.search(pattern, assert_points_at_the_marked_line(error, names["__file__"])), error


@pytest.mark.parametrize("before", ["1.0", "größe"], ids=["ascii", "wide characters"])
def test_the_caret_is_under_the_mistake_in_an_indented_kernel(run_source, before):
    names = run_source(f"""
        größe = 1.0

        def make():
            @kb.kernel
            def broken(x: Array[f32], whole: Array[i32]):
                x[0] = {before} + totl * 2  # here
            return broken
    """)
    with kb.use("cpu"):
        error = compile_error(names["make"]())
    assert_points_at_the_marked_line(error, names["__file__"])
    lines = str(error).splitlines()
    quoted = next(n for n, line in enumerate(lines) if "# here" in line)
    assert lines[quoted + 1].index("^") == lines[quoted].index("totl")


def test_a_mistake_in_a_helper_points_into_the_helpers_file(backend, run_source):
    path = run_source("\n\n\ndef helper(value):\n    return value + missing  # here\n")["__file__"]
    error = compile_error(run_source(HEADER + "    x[i] = helper(x[i])\n")["broken"])
    assert "missing" in assert_points_at_the_marked_line(error, path)


def test_a_wrong_call_of_a_helper_names_its_parameter(backend, run_source):
    run_source("def helper(value, weight):\n    return value * weight\n")
    names = run_source(HEADER + "    x[i] = helper(x[i])  # here\n")
    error = compile_error(names["broken"])
    assert "weight" in assert_points_at_the_marked_line(error, names["__file__"])


def test_recursion_is_refused(backend, run_source):
    run_source("""
        def even(n):
            return 1 if n == 0 else odd(n - 1)

        def odd(n):
            return 0 if n == 0 else even(n - 1)
    """)
    error = compile_error(run_source(HEADER + "    whole[i] = even(i)\n")["broken"])
    assert "recurs" in str(error).lower().replace("test_recursion", "")
    assert len(str(error).splitlines()) < 15


def test_a_global_array_is_not_captured_silently(backend, run_source):
    run_source("weights = np.ones(1000, np.float32)")
    error = compile_error(run_source(HEADER + "    x[i] = weights[i]\n")["broken"])
    assert_mentions(error, "weights")
    assert "argument" in str(error) or "parameter" in str(error)


def test_the_traceback_does_not_go_through_the_compiler(backend, run_source):
    error = compile_error(run_source(HEADER + "    x[i] = 1 + (2 * (3 + totl))\n")["broken"])
    package = Path(kb.__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    # Python always adds the frames that the error leaves on its way out of the launch.
    assert sum(Path(frame.filename).is_relative_to(package) for frame in frames) <= 2
    assert "".join(traceback.format_exception(error)).count("Traceback") == 1


def test_a_broken_kernel_fails_each_time_runs_nothing_and_spares_the_rest(backend, run_source):
    names = run_source("""
        def one():
            return 1

        @kb.kernel
        def broken(x: Array[f32]):
            x[0] = one()
            x[1] = later

        @kb.kernel
        def sound(x: Array[f32]):
            x[index()] += one()
    """)
    x, messages = floats(2), set()
    for launches in (1, 2, 3):
        with pytest.raises(kb.CompileError, match="later") as caught:
            names["broken"][1](x)
        messages.add(str(caught.value))
        names["sound"][2](x)
        assert x.tolist() == [launches] * 2
    assert len(messages) == 1
    run_source("later = 7")
    names["broken"][1](x)
    assert x.tolist() == [1, 7]


@pytest.mark.parametrize("damage", ["def helper():\n    return oops", "del helper"])
def test_a_kernel_that_worked_does_not_run_stale_code_once_broken(backend, run_source, damage):
    run_source("def helper():\n    return 1")
    kernel = run_source(HEADER + "    x[i] = helper()\n")["broken"]
    x = floats(2)
    kernel[2](x, ints(2))
    run_source(damage)
    compile_error(kernel)
    compile_error(kernel)
    run_source("def helper():\n    return 2")
    kernel[2](x, ints(2))
    assert x.tolist() == [2, 2]
