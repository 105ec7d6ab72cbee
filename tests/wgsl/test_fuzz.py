"""Random shaders: a mangled one gets a clear error, and a valid one computes what wgpu does.

`KERNELBOOK_FUZZ_SHADERS=500` runs that many valid ones, and a hundred times as many mangled ones.
"""

import os
import random
import re

import numpy as np
import pytest

import kernelbook as kb
from tests.codegen.test_cuda import compile_cuda  # noqa: F401
from tests.wgsl import test_memory, test_statements
from tests.wgsl.cases import with_main
from tests.wgsl.expressions import translating
from tests.wgsl.oracle import agrees_with_wgpu
from tests.wgsl.programs import THREADS, random_program

COUNT = int(os.environ.get("KERNELBOOK_FUZZ_SHADERS", "2"))
RESOURCES = """enable f16, subgroups;
override SIZE: u32 = 4; @id(7) override GAIN = 0.5;
struct Knobs { turn: mat2x2f, @align(16) @size(32) tint: vec3f, steps: array<vec4i, 2> }
struct Bag { count: atomic<i32>, items: array<vec2h> }
@group(0) @binding(0) var<uniform> knobs: Knobs;
@group(0) @binding(1) var<storage, read_write> bag: Bag;
@group(1) @binding(0) var picture: texture_2d<f32>;
@group(1) @binding(1) var blend: sampler;
@group(1) @binding(2) var canvas: texture_storage_2d<rgba8unorm, write>;
var<workgroup> tile: array<f32, SIZE * 2>;
const SPLIT = frexp(1.5e1); const_assert SPLIT.exp == 0x4;
fn look(at: texture_2d<f32>, uv: vec2f) -> vec4f { return textureSampleLevel(at, blend, uv, 0); }
@compute @workgroup_size(SIZE, 2) fn main(@builtin(global_invocation_id) id: vec3u) {
    let size = textureDimensions(picture);
    tile[id.x] = subgroupAdd(bitcast<f32>(pack4x8unorm(textureLoad(picture, id.xy, 0))));
    bag.items[atomicAdd(&bag.count, knobs.steps[1].w)] = vec2(1h, f16(arrayLength(&bag.items)));
    textureStore(canvas, id.xy, mix(look(picture, knobs.turn * vec2f(size)), vec4(1), GAIN));
}"""
WORDS = """
    ( ) { } [ ] < > , ; : . @ = - ! ~ * & && || >> >= << + / % ++ -- += -> _ /* */ // # ? " é \\
    \0 \ufeff \u2028 \u200b 😀 fn var let const override struct alias if else loop for while switch
    case default break continue continuing return discard const_assert enable requires true
"""
NUMBERS = """
    0 1 -1 3 33 65 0u 1i 0.0 2.5 1h 1f 1li 1lf 01 0x 1e 1e39 1e999 0x1p-1080 2147483647 4294967295u
    9223372036854775807 true vec2(1) vec3f() mat2x2f() array(1,2) array<u32,70>() modf(1.5)
"""
NAMES = """
    u32 i32 f32 f16 f64 u64 bool vec2 vec3f vec4<bool> mat2x2 mat3x2f array array<u32> array<f32,99>
    atomic<u32> ptr<function,u32> sampler texture_2d<u32> texture_depth_2d binding_array<f32,2>
    function private workgroup uniform storage read read_write x xy rgba abs select clamp dot ldexp
    bitcast<u32> transpose extractBits arrayLength atomicLoad workgroupBarrier workgroupUniformLoad
    textureLoad textureGather subgroupBallot dpdx main results align size id builtin vertex
"""
TOKEN = re.compile(r"\w+(?:\.\d+\w*)?|[-+*/%&|^<>=!]=|\+\+|--|&&|\|\||->|\S")


def originals():
    """Each case with what it needs, as errors in a short shader are found sooner."""
    statements, memory = test_statements, test_memory
    for text in (
        *(statements.LOOPS, statements.BRANCHES, statements.NAMES, statements.EFFECTS),
        *(memory.POINTERS, memory.VALUES, memory.SHARED),
    ):
        declarations = re.split(r"\n(?=\w)", text)
        common = "\n".join(each for each in declarations if not each.startswith("fn case_"))
        yield from (with_main(common + each) for each in declarations if "fn case_" in each)
    yield from [RESOURCES] * 10


def mangled(text, generator):
    """Most changes keep the syntax, to get past the parser."""
    tokens, pick = TOKEN.findall(text), generator.choice
    names = [at for at, token in enumerate(tokens) if re.fullmatch(r"\w[\w.]*", token)]
    for _ in range(pick((1, 1, 1, 2, 4))):
        at, name = generator.randrange(len(tokens)), pick(names)
        match generator.randrange(9):
            case 0:
                tokens[at] = pick(("", pick(WORDS.split()), f"{pick(WORDS.split())} {tokens[at]}"))
            case 1:
                start = generator.randrange(len(tokens))
                tokens[at] = " ".join(tokens[start : start + pick((1, 3, 12))])
            case 2:
                tokens[name] = pick(("&", "*", "-", "!", "")) + tokens[name]
                tokens[name] += pick(("", "[0]", "[x]", ".x", ".xx", "()", "(x)", "<u32>"))
            case 3 | 4:
                tokens[name] = pick(NUMBERS.split())
            case 5 | 6:
                tokens[name] = pick(NAMES.split())
            case _:
                tokens[name] = tokens[pick(names)]
    text = " ".join(tokens).replace("; ", ";\n")
    return text[: generator.randrange(len(text))] if generator.random() < 0.02 else text


def outcome_of(text):
    try:
        with kb.use("cpu"):
            module = kb.wgsl(text)
        if hasattr(module, "main"):
            module.main.source("cuda")
    except kb.CompileError as error:
        assert re.search(r"line \d+\n.*\n *\^", str(error)), text
        return "refused"
    except kb.Unsupported:
        return "unsupported"
    return "compiled"


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_mangled_shader_compiles_or_has_its_error_pointed_at(seed):
    generator, texts = random.Random(seed), list(originals())
    outcomes = [outcome_of(mangled(generator.choice(texts), generator)) for _ in range(100)]
    assert outcomes.count("refused") > 50


def test_the_originals_are_valid():
    assert outcome_of(RESOURCES) == outcome_of(next(originals())) == "compiled"


def test_nvrtc_compiles_the_translation(compile_cuda):  # noqa: F811
    cases = with_main(test_statements.BRANCHES + test_memory.VALUES + test_memory.SHARED)
    for text in (RESOURCES, cases, *map(random_program, range(COUNT // 10))):
        with kb.use("cpu"):
            source = kb.wgsl(text).main.source("cuda")
        assert compile_cuda(source, 90, fast_math=False).startswith(b"\x7fELF")


@translating
@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_shader_agrees_with_wgpu(backend, seed):
    given = np.random.default_rng(seed).integers(0, 2**32, THREADS, np.uint32)
    given >>= np.arange(THREADS, dtype=np.uint32) * 2
    rows = np.arange(THREADS * 8, dtype=np.uint32).reshape(-1, 8)
    agrees_with_wgpu(random_program(seed), 1, given=given, rows=rows)
