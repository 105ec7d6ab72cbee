"""Turns the LLVM text that hipRTC made for a GPU into a library for this processor."""

import itertools
import re
import subprocess

import llvmlite.binding as llvm

from kernelbook.backends._jit import processor

FUNCTION = re.compile(r"^define ([^\n]*)\n(.*?)^\}", re.MULTILINE | re.DOTALL)
ACROSS_LANES = re.compile(r"@gpu_(ballot|exec|ds_bpermute|wave_barrier)")
OF_FLOATS = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une"
OF_INTEGERS = "eq ne ugt uge ult ule sgt sge slt sle"
PREDICATES = dict([*enumerate(OF_FLOATS.split()), *enumerate(OF_INTEGERS.split(), 32)])


def _as_ballot(call):
    result, kind, type_, a, b, number = call.groups()
    return (
        f"%vote{result} = {kind} {PREDICATES[int(number)]} {type_} {a}, {b}\n"
        f"%{result} = call i64 @llvm.amdgcn.ballot.i64(i1 %vote{result})"
    )


EDITS = {
    r"%(\d+) = .*@llvm\.amdgcn\.([if]cmp)\S*\((\w+) (\S+), \w+ (\S+), i32 (\d+)\).*": _as_ballot,
    r"^declare i64 @llvm\.amdgcn\.ballot.*": "",
    r"\Z": "\ndeclare i64 @llvm.amdgcn.ballot.i64(i1)",
    r"^(target |attributes | *uselistorder|@llvm\.compiler\.used|\$).*": "",
    r'^.*(@llvm\.lifetime|asm sideeffect ";).*': "",
    r"external \w* ?(local_unnamed_addr )?addrspace\(3\) global \[0 x .*": (
        "internal global [65536 x i8] undef, align 64"
    ),
    r"(addrspace\(4\) externally_initialized) constant": r"\1 global",
    r",? addrspace\(\d\)| syncscope\(\S+\)| #\d+\b|,? comdat\b|\b(hidden|protected)(?= )": " ",
    r"\baddrspacecast\b": "bitcast",
    r"^define (weak|linkonce)\w*(?!.*amdgpu_kernel)": "define internal",
    r"@llvm\.(?:amdgcn\.([\w.]+)|(trap))": lambda m: "@gpu_" + (m[1] or m[2]).replace(".", "_"),
    r" immarg\b": "",
    r"@llvm\.read_register\.(i\d+)\(metadata.*?\)": r"@gpu_exec_\1()",
}


def library(text, path, runtime):
    bounds = dict(
        re.findall(r'attributes #(\d+) .*"amdgpu-flat-work-group-size"="\d+,(\d+)"', text)
    )
    kernels = re.findall(r"^define .*amdgpu_kernel void @([\w$]+)\(.*#(\d+)", text, re.MULTILINE)
    for old, new in EDITS.items():
        text = re.sub(old, new, text, flags=re.MULTILINE)
    text = text.replace("amdgpu_kernel ", "")
    module = llvm.parse_assembly(text, llvm.create_context())
    host = processor()
    machine = llvm.Target.from_triple(host.triple).create_target_machine(
        host.name, host.features, opt=0, reloc="pic", codemodel="small"
    )
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
    text = str(module)
    needs_turns = bool(ACROSS_LANES.search(text) or "@gpu_s_barrier" in text)
    if ACROSS_LANES.search(text):
        text = FUNCTION.sub(_with_sites, text) + "\ndeclare void @gpu_site(i32)"
        text += "\ndeclare void @gpu_wave_barrier()" * ("declare void @gpu_wave_b" not in text)
    for name, group in kernels:
        text += _descriptor(module.get_function(name), bounds[group], needs_turns)
    module = llvm.parse_assembly(re.sub(r"byref\(.*?\) ", "", text), llvm.create_context())
    module.triple, module.data_layout = host.triple, str(machine.target_data)
    path.with_suffix(".o").write_bytes(machine.emit_object(module))
    command = ["gcc", "-shared", "-Wl,-z,defs,-Bsymbolic", path.with_suffix(".o"), runtime, "-lm"]
    done = subprocess.run([*command, "-o", path], capture_output=True, text=True)
    assert not done.returncode, done.stderr


def _descriptor(function, most_threads, needs_turns):
    """The `Kernel` of `runtime.cpp`."""
    name, loads, values, sizes = function.name, [], [], []
    head = re.search(r"^define .*", str(function), re.MULTILINE)[0]
    for n, argument in enumerate(function.arguments):
        by_reference = re.search(rf"byref\(([^()]*)\)[^,%]* %{n}\b", head)
        type_ = by_reference[1] if by_reference else str(argument.type).partition(" = ")[0]
        loads.append(f"%at{n} = getelementptr ptr, ptr %all, i32 {n}\n%p{n} = load ptr, ptr %at{n}")
        loads.append(f"%v{n} = load {type_}, ptr %p{n}")
        values.append(f"ptr %p{n}" if by_reference else f"{type_} %v{n}")
        sizes.append(f"i32 ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i32)")
    words = [f"i32 {int(each)}" for each in (most_threads, needs_turns, len(sizes))] + sizes
    array = f"[{len(words)} x i32]"
    return f"""
        define internal void @{name}.call(ptr %all) {{
            {" ".join(loads)}
            call void @{name}({", ".join(values)})
            ret void
        }}
        @{name}.kd = constant {{ptr, {array}}} {{ptr @{name}.call, {array} [{", ".join(words)}]}}
    """


def _with_sites(function):
    """Numbers the places where lanes meet, in the order in which a wave passes them.

    A loop's head counts as its end, so that no lane begins a round before the others end theirs.
    """
    blocks = {
        each.split(":")[0]: each.split("\n") for each in function[2].strip("\n").split("\n\n")
    }
    edges = {name: re.findall(r"label %([\w.]+)", "\n".join(blocks[name])) for name in blocks}
    sites = itertools.count()

    def number(names, first):
        for head, *others in _components(names, edges, first):
            lines = blocks[head]
            for n, line in enumerate(lines):
                if ACROSS_LANES.search(line):
                    lines[n] = f"call void @gpu_site(i32 {next(sites)})\n{line}"
            if others or head in edges[head]:
                number(set(others), edges[head])
                start = 1 + sum(" = phi " in line for line in lines)
                meet = f"call void @gpu_site(i32 {next(sites)})\ncall void @gpu_wave_barrier()"
                lines.insert(start, meet)

    number(set(blocks), [next(iter(blocks))])
    body = "\n\n".join("\n".join(lines) for lines in blocks.values())
    return f"define {function[1]}\n{body}\n}}"


def _components(names, edges, first):
    """The strongly connected ones, in order, each with the block that it is entered by first."""

    def finished(starts, edges, unseen):
        for start in starts:
            if start in unseen:
                unseen.remove(start)
                yield from finished(edges[start], edges, unseen)
                yield start

    order = list(finished(first, edges, set(names)))[::-1]
    back = {name: [other for other in order if name in edges[other]] for name in order}
    unseen = set(order)
    return [found[::-1] for name in order if (found := list(finished([name], back, unseen)))]
