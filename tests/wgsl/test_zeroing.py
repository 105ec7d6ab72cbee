"""Workgroup variables start at zero in every group, which plain wgpu-py does not see to."""

import numpy as np
import pytest

import kernelbook as kb

SHADER = """
struct Cell { count: atomic<u32>, turn: mat2x2f, flags: array<bool, 3> }
struct Ids { @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32 }
alias Input = Ids;
override width = 2;
var<workgroup> cells: array<array<Cell, 3>, 5>;
var<workgroup> row: array<vec3i, width>;
var<workgroup> kb_zero: f32;
@group(0) @binding(0) var<storage, read_write> seen: array<f32>;

@compute @workgroup_size(2, 2) fn main(INPUTS) {
    if (FIRST) {
        var sum = kb_zero + 1;
        for (var i = 0; i < 15; i++) {
            let cell = &cells[i / 3][i % 3];
            sum += f32(atomicAdd(&(*cell).count, 1)) + (*cell).turn[1].y + f32((*cell).flags[2]);
            (*cell).turn[1].y = 1;
            (*cell).flags[2] = true;
        }
        sum += f32(row[width - 1].z);
        row[width - 1].z = 1;
        kb_zero = 1;
        seen[GROUP.x] = sum;
    }
} // The end."""
GROUP = "@builtin(workgroup_id) group: vec3u"


@pytest.mark.parametrize(
    ("inputs", "first", "group"),
    [
        (f"{GROUP}, @builtin(local_invocation_id) own: vec3u", "own.x + own.y == 0", "group"),
        (f"{GROUP}, @builtin(local_invocation_index) own: u32", "own == 0", "group"),
        ("ids: Input", "ids.index == 0", "ids.group"),
    ],
    ids=["added", "parameter", "member"],
)
def test_no_group_sees_what_another_left(backend, inputs, first, group):
    text = SHADER.replace("INPUTS", inputs).replace("FIRST", first).replace("GROUP", group)
    seen = np.zeros(64, np.float32)
    kb.wgsl(text).main.groups[64](seen, width=9)
    assert (seen == 1).all()
