"""What NVRTC tells of a text's kernels, and how its complaints are worded. It needs no GPU."""

import inspect

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.foreign._cuda_arguments import CudaArguments

pytestmark = pytest.mark.usefixtures("nvrtc")

PASTED = r"""#include <stdio.h>
#include <stdint.h>
#include <float.h>
#include <vector>
#include "cuda_runtime.h"
#define KERNEL extern "C" __global__
#define CHECK(call) check((call), __LINE__)
// __global__ void commented() {}
const char* words = "__global__ void quoted() {}";
#if 0
__global__ void broken( { it's
#endif
#ifdef WIDE
typedef double real;
__global__ void branch(int wide) {}
#else
typedef float real;
__global__ void branch(int narrow) {}
#endif
void check(cudaError_t error, int line) { std::cerr << line; }
struct Timer { std::vector<float> laps; };
cublasHandle_t handle;
constexpr int twice(int n) { return 2 * n; }
struct Body { char tag; float4 at; double mass; static const int K = 1; };
__global__ void typed(real*, const Body*, uint8_t, float (*)[3], void*);
KERNEL void by_macro() { printf("%f", FLT_MAX * M_PI + INFINITY); }
extern "C" { __global__ void in_block(int, float* in, int n = 0x10, float* p = nullptr) {} }
namespace a::b { static __global__ void __launch_bounds__(twice(64)) größe(uint é) {} }
namespace { __global__ void hidden(float hidden[]) { extern __shared__ float s[]; *hidden = *s; } }
__global__ void typed(real* __restrict__ x, const Body* b, uint8_t n, float (*rows)[3], void* v) {
    x[threadIdx.y] = std::sqrt(b->mass); assert(n);
}
template <typename T, int N, int M = 2 * N> __global__ void scale(T* x, T a) { x[0] = a * M; }
union Either { int i; float f; };
struct Bits { double d; int i; int flag : 1; };
struct Matrix { float* data; };
__global__ void takes_union(Either e) {}
__global__ void takes_bits(Bits* b) {}
__global__ void takes_matrix(Matrix m) {}
__global__ void takes_table(float** rows) {}
#define BOTH int a, int b
__global__ void takes_macro(BOTH) {}
__global__ void twin(int) {}
__global__ void twin(float) {}
__host__ void launch() { by_macro<<<1, 1>>>(); CHECK(cudaDeviceSynchronize()); }
int main() { launch(); }
"""


@pytest.fixture(scope="module")
def pasted(nvrtc):
    return kb.cuda("\ufeff" + PASTED.replace("\n", "\r\n"))


def bound(kernel, *values):
    names = list(inspect.signature(kernel).parameters)
    return CudaArguments(kernel._function, kernel._compiled_entry(), names, values)


def test_the_kernels_are_those_that_were_compiled(pasted):
    names = "branch by_macro in_block größe hidden typed scale".split()  # noqa: SIM905
    assert [kernel.__name__ for kernel in pasted][:7] == names
    assert [str(inspect.signature(kernel)) for kernel in pasted][:4] == [
        "(narrow)", "()", "(unnamed_1, in_, n=16, p=None)", "(é)",
    ]  # fmt: skip


def test_the_compiler_tells_the_types_and_what_a_launch_needs(pasted):
    typed, hidden = pasted.typed._compiled_entry(), pasted.hidden._compiled_entry()
    x, body, n, rows, void = typed.parameters
    assert (x.type.dtype, x.is_const, body.is_const, n.type.dtype) == ("f4", False, True, "u1")
    assert (rows.type.dtype.shape, void.type, void.is_supported) == ((3,), None, True)
    assert (body.type.offsets, body.type.size) == ((0, 16, 32), 48)
    assert (typed.axes, typed.reports, typed.has_dynamic_shared) == (2, True, False)
    assert (hidden.axes, hidden.reports, hidden.has_dynamic_shared) == (1, False, True)
    wide = kb.cuda(PASTED, options="-DWIDE -O3")
    assert wide.typed._compiled_entry().parameters[0].type.dtype == "f8"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("takes_union", "`Either e` cannot"), ("takes_bits", r"`Bits\* b` cannot"),
        ("takes_matrix", "`Matrix m` cannot"), ("takes_table", "rows` cannot"),
        ("takes_macro", "from a macro"), ("twin", "same name"),
    ],
)  # fmt: skip
def test_what_cannot_be_launched_is_named(pasted, name, words):
    with pytest.raises(kb.Unsupported, match=words):
        getattr(pasted, name)[1](0)


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (0, [1.0], "is not `const`"), (0, np.ones(2, int), "is not `const`"),
        (0, 1.0, "needs an array"), (1, np.ones(2), "needs the fields tag, at, mass"),
        (2, 256, "does not fit u8"), (2, np.ones(2), "needs a number"),
        (3, np.ones((3, 2)), r"takes the shape \(…, 3\)"),
    ],
)  # fmt: skip
def test_a_wrong_argument_is_named(pasted, place, value, words):
    values = [np.ones((2, 2)), None, 1, np.ones((2, 3)), np.ones(1, "u2")]
    assert bound(pasted.typed, *values).written_arrays == (0, 1, 2)
    values[place] = value
    with pytest.raises((TypeError, OverflowError), match=words):
        bound(pasted.typed, *values)


def test_templates_are_deduced_or_told(pasted):
    assert "scaleIiLi3ELi6E" in pasted.scale.source("ptx", np.ones(2, int), 1, N=3)
    assert "scaleIdLi1ELi5E" in pasted.scale.source("cuda", T=kb.f64, N=1, M=5)
    with pytest.raises(TypeError, match=r"`N`.*needs a value"):
        pasted.scale.source("ptx", T=kb.f32)
    with pytest.raises(TypeError, match="needs a type"):
        pasted.scale.source("ptx", T="int>; evil\n", N=1)
    with pytest.raises(kb.CompileError, match=r"(?s)line 33.*with T=Body"):
        pasted.scale.source("ptx", T="Body", N=1)


def test_the_ptx_is_of_the_text_alone_and_follows_the_options():
    text = "__global__ void k(float* x) { *x = sinf(*x); }"
    ptx = kb.cuda(text).k.source("ptx")
    assert ".entry _Z1kPf" in ptx and "__kb" not in ptx and "sin.approx" not in ptx
    assert "sin.approx" in kb.cuda(text, options=["--use_fast_math"]).k.source("ptx")
    with pytest.raises(kb.CompileError, match="no option `--nonsense`"):
        kb.cuda(text, options="--nonsense")
    with pytest.raises(kb.Unsupported, match="not translated to `vulkan`"):
        kb.cuda(text).k.source("vulkan")


def test_nvidias_headers_need_no_toolkit():
    module = kb.cuda("""#include <cuda_fp16.h>
        #include <cuda_bf16.h>
        #include <cooperative_groups.h>
        #include <limits>
        namespace cg = cooperative_groups;
        __global__ void alone(half2* h, nv_bfloat16* b) {
            b[cg::this_grid().thread_rank()] = std::numeric_limits<float>::max();
        }
        __global__ void together() { cg::this_grid().sync(); }""")
    alone, together = (kernel._compiled_entry() for kernel in module)
    assert (alone.is_cooperative, together.is_cooperative) == (False, True)
    assert bound(module.alone, np.ones((3, 2)), None).binding.arrays[0].shape == (3,)
    with pytest.raises(TypeError, match="bfloat16"):
        bound(module.alone, None, np.ones(3))


def test_a_header_of_ones_own_is_never_stale(tmp_path):
    for word in ("float", "double"):
        (tmp_path / "own.h").write_text(f"typedef {word} real;")
        module = kb.cuda(
            '#include "own.h"\n__global__ void k(real x) {}', options=[f"-I{tmp_path}"]
        )
        assert module.k._compiled_entry().parameters[0].size == {"float": 4, "double": 8}[word]


@pytest.mark.parametrize(
    ("text", "words", "marked"),
    [
        ("\n__global__ void größe(int é) {\té = nöpe; }", "identifier `nöpe` is undefined", "nöpe"),
        ("\n#include <absent.h>\n__global__ void k() {}", "header `absent.h`", ""),
        ("struct S {\n flot x; };\n__global__ void k(S s) {}", "`flot` is undefined", "flot"),
        ("\n__global__ void k() {\n int x;", "expected a `}`", "__global__ void k() {"),
        ("\n__global__ void k() {" + "(" * 300, "nested more than 200", "("),
    ],
)
def test_an_error_has_the_users_line_and_a_caret(text, words, marked):
    with pytest.raises(kb.CompileError) as caught:
        kb.cuda(text)
    problem, place, line, carets = str(caught.value).splitlines()[:4]
    assert words in problem and place.endswith("line 2") and "kb" not in str(caught.value)
    assert not marked or line[carets.index("^") : len(carets)] == marked


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("__device__ int f() { return 1; }", "defines no kernel"),
        ("__global__ void k() {}\0", r"U\+0000"),
        ("__global__ void k() { /* open", "comment unclosed"),
        ("__device__ void f();\n__global__ void k() { f(); }", "Unresolved"),
        (" " * 1_000_001, "the limit is"),
    ],
    ids=range(5),
)
def test_other_bad_texts(text, words):
    with pytest.raises(kb.CompileError, match=words):
        kb.cuda(text)


def test_host_code_in_a_header_of_ones_own_is_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer.h").write_text('#include "inner.h"\ninline void quit() { exit(1); }')
    (tmp_path / "inner.h").write_text("cudaDeviceProp gpu;\nstruct Pair { char a; double b; };")
    kernel = kb.cuda('#include "outer.h"\n__global__ void k(Pair p) {}').k
    assert kernel._compiled_entry().parameters[0].type.offsets == (0, 8)


def test_options_for_other_tools_and_older_gpus_do_no_harm(capsys):
    options = "-std=c++11 -arch sm_75 -rdc=true -D T=short -DN -UN -DTWO(x)=x,x -Xptxas -v"
    kernel = kb.cuda("__global__ void k(T N) { max(TWO(1)); }", options=options).k
    assert kernel._compiled_entry().parameters[0].size == 2
    assert capsys.readouterr().err.count("registers") == 1
    (built,) = kernel._builds._builds.values()
    assert b"sm_75" not in built.code


def test_only_true_fields_count_and_packing_is_kept():
    module = kb.cuda("""#include <sys/mman.h>
        template <class T> __device__ T first(T x) { do { break; } while (x); return x; }
        #pragma pack(1)
        struct Packed { char a; double b = 2 * M_PI; __device__ void f() { return; } };
        __global__ void k(char c, Packed p) {}""")
    packed = module.k._compiled_entry().parameters[1]
    assert (packed.type.offsets, packed.size, packed.alignment) == ((0, 1), 9, 1)


def test_constant_memory_that_nothing_sets_is_refused():
    module = kb.cuda("""__constant__ float unset[4], zero[4] = {}, also_unset;
        __global__ void fine(float* x) { *x = zero[threadIdx.x]; }
        __global__ void first(float* x) { *x = unset[threadIdx.x]; }
        __global__ void second(float* x) { *x = also_unset; }""")
    assert module.fine._compiled_entry().unset_constants == ()
    for kernel, name in ((module.first, "unset"), (module.second, "also_unset")):
        with pytest.raises(kb.Unsupported, match=f"`__constant__ {name}`, which Python cannot"):
            kernel._compiled_entry()


def test_a_large_table_is_no_obstacle():
    table = ", ".join(map(str, range(40_000)))
    text = f"__device__ int t[] = {{{table}}}; __global__ void k(int* x) {{ *x = t[threadIdx.x]; }}"
    assert kb.cuda(text).k._compiled_entry().axes == 1


def test_an_error_is_not_buried_under_those_of_host_code():
    with pytest.raises(kb.CompileError) as caught:
        kb.cuda("struct S { std::string s; };\n__global__ void k(float* x) { half h; }")
    assert "std::string" not in str(caught.value) and "<cuda_fp16.h>" in str(caught.value)


def test_a_warning_is_shown_once(capsys):
    kb.cuda("__global__ void k(int* x) {\n int u; *x = u; }").k._compiled_entry()
    shown = capsys.readouterr().err
    assert shown.count("warning: variable `u` is used before") == 1 and "line 2" in shown


def test_a_launch_on_another_backend_says_what_is_missing(pasted):
    with pytest.raises((kb.BackendUnavailable, kb.Unsupported), match=r"`branch` is CUDA C\+\+"):  # noqa: SIM117
        with kb.use("cpu"):
            pasted.branch[1](1)
