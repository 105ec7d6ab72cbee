"""Any Python name may be used, and Python that kernels lack is refused with advice."""

import re
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from tests.conformance.support import floats, ints, line_of

# A kernel's body, and a pattern for the advice.
UNSUPPORTED = {
    "list": ("a = [1, 2]  # here", r"local\("),
    "list()": ("a = list()  # here", r"local\("),
    "np.zeros": ("a = np.zeros(3)  # here", r"local\("),
    "set": ("a = {1, 2}  # here", "tuple"),
    "comprehension": ("a = sum(k for k in range(3))  # here", "`for`"),
    "string arithmetic": ("x[i] = 'a' + 'b'  # here", "string"),
    "string method": ("print('{}'.format(i))  # here", "f-string"),
    "percent format": ("print('%d' % i)  # here", "f-string"),
    "str()": ("print(str(i))  # here", "f-string"),
    "kept f-string": ("a = f'{i}'  # here", "print"),
    "complex": ("x[i] = abs(1j)  # here", "vec2"),
    "slice": ("x[1:] = 0  # here", "loop"),
    "whole array": ("x += 1  # here", "index"),
    "array arithmetic": ("x[i] = x * 2  # here", r"a\[i\]"),
    "array method": ("x[i] = x.sum()  # here", "loop"),
    "raise": ("raise ValueError  # here", "assert"),
    "with": ("with kb.use('cpu'):  # here\n    pass", "launch"),
    "import": ("import math  # here", "outside"),
    "global": ("global total  # here", "array"),
    "del": ("del i  # here", "Remove"),
    "yield": ("yield i  # here", "`for`"),
    "class": ("class A:  # here\n    pass", "struct"),
    "random": ("x[i] = np.random.rand()  # here", "Rng"),
    "tuple item": ("t = (1, i)\nt[0] = 2  # here", "vector"),
    "match on a float": ("match x[i]:  # here\n    case 1: pass", r"int\("),
    "match on a sequence": ("match i:\n    case [a]: pass  # here", "case 1"),
    "unset after if": ("if i:\n    a = 1\nx[i] = a  # here", "before"),
    "unset after a loop": ("for k in range(i):\n    a = k\nx[i] = a  # here", "before"),
    "unset in the first trip": ("while i:\n    x[i] = a  # here\n    a = 1", "before"),
    "size at run time": ("a = local(f32, i)  # here", "Const"),
    "bitcast to another size": ("a = bitcast(x[i], kb.u8)  # here", "bits"),
    "vector as a condition": ("if vec2(i) > 0:  # here\n    pass", r"any\("),
    "print an array": ("print(x)  # here", r"a\[i\]"),
    "bad format": ("print(f'{x[i]:d}')  # here", "format"),
    "recursion": ("def f(n):\n    return f(n - 1)  # here\nx[i] = f(i)", "loop"),
    "launch": ("broken[1](x)  # here", "plain function"),
}


@pytest.mark.parametrize("case", UNSUPPORTED)
def test_unsupported_python_says_what_to_write(run_source, case):
    body, advice = UNSUPPORTED[case]
    head = "@kb.kernel\ndef broken(x: Array[f32]):\n    i = index()\n"
    names = run_source(head + textwrap.indent(body, "    ") + "\n")
    with kb.use("cpu"), pytest.raises(kb.CompileError) as caught:
        names["broken"][2](floats(2))
    message = str(caught.value)
    assert f"line {line_of(names['__file__'], 'here')}" in message
    assert re.search(advice, message.splitlines()[-1]), message


NAMES = """
    self ref filter float4 θ größe 变量 _ __ _1 __x x_ a__b main kb_mailbox kb_arguments kb_group
    v v_0 lane_0 Arguments fn let var loop switch default struct const override enable array atomic
    ptr target texture uniform vec3f bitcast select auto double goto long namespace new operator
    signed sizeof template this typedef union void volatile threadIdx blockDim warpSize __shared__
    NULL INFINITY printf constant device half kernel thread cbuffer groupshared inout register
    gl_Position sampler define entry label ret undef grid args kwargs name owner dtype
""".split()  # noqa: SIM905


def test_any_name_for_variables_and_fields(backend, run_source):
    fields = [name for name in NAMES if name != "__x"]  # A class would mangle it.
    lines = ["@kb.struct", "class Named:", *(f"    {name}: i32" for name in fields)]
    lines += ["@kb.kernel", "def apply(given: Named, out: Array[i32]):"]
    lines += [f"    {name} = out[{k}]" for k, name in enumerate(NAMES)]
    lines += ["    for trip in range(out[1]):"]
    lines += [f"        {name} += given.{name}" for name in fields]
    lines += [f"    out[{k}] = {name}" for k, name in enumerate(NAMES)]
    names = run_source("\n".join(lines))
    out = np.arange(len(NAMES), dtype=np.int32)
    want = [k + 1000 * (name in fields) for k, name in enumerate(NAMES)]
    names["apply"][1](names["Named"](**dict.fromkeys(fields, 1000)), out)
    assert_array_equal(out, want)


def test_any_name_for_parameters(backend, run_source):
    arrays, scalars = NAMES[:6], NAMES[6:]
    total = " + ".join(scalars)
    body = "".join(f"    {name}[0] += {total}\n" for name in arrays)
    apply = run_source(f"@kb.kernel\ndef apply({', '.join(NAMES)}):\n{body}")["apply"]
    given = {name: kb.array(ints(1)) for name in arrays} | dict.fromkeys(scalars, 1)
    for _ in range(2):
        apply[1](**given)
        apply[1](*given.values())
    assert [given[name].numpy()[0] for name in arrays] == [4 * len(scalars)] * 6


@pytest.mark.parametrize("name", ["main", "θ", "float4", "_", "sin", "self"])
def test_any_name_for_kernels_and_shared_arrays(backend, run_source, name):
    kernel = run_source(f"""
        @kb.kernel(group=2)
        def {name}(out: Array[f32]):
            {name} = shared(f32, 2)
            {name}[index()] = math.sin(out[index()]) + index()
            barrier()
            out[index()] = {name}[1 - index()]
    """)[name]
    out = floats(2)
    kernel[2](out)
    np.testing.assert_allclose(out, [1, 0], atol=1e-3)
