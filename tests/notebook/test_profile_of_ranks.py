"""`%%gpu --ranks` with a profile."""

import kernelbook as kb


def test_a_cell_on_ranks_has_one_profile_that_points_into_the_notebook(cell, cluster):
    defined = cell("@kb.kernel\ndef ones(out: Array[f32]):\n    out[index()] = 1.0")
    ran = cell("%%gpu --ranks 3 -b cpu --profile-lines\nones[8](kb.zeros(8))\nkb.comm.barrier()")
    p = kb.last_profile()
    events = p.events.query("kind != 'compile'").sort_values(["rank", "line"])
    assert events[["rank", "name", "cell", "line"]].values.tolist() == [
        [rank, name, f"In[{ran.count}]", line]
        for rank in range(3)
        for name, line in (("ones", 2), ("barrier", 3))
    ]
    assert p.lines()[["cell", "line", "source", "executions"]].values.tolist() == [
        [f"In[{defined.count}]", 3, "    out[index()] = 1.0", 24]
    ]
