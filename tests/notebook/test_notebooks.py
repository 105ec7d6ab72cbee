"""Runs each notebook in a Jupyter kernel, and then checks its results against NumPy."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))

CHECKS = {
    "01_quickstart": """
assert y.tolist() == [1, 3, 5, 7, 9, 11, 13, 15]
expected = photo.astype(float)
for _ in range(2):
    sums = np.pad(expected, [(RADIUS + 1, RADIUS), (0, 0), (0, 0)], "edge").cumsum(0)
    side = 2 * RADIUS + 1
    expected = (sums[side:] - sums[:-side]).swapaxes(0, 1) / side
assert np.abs(blurred - expected).max() < 1e-5

i, j = np.mgrid[:800:4, :1200:4]
c = -0.7 + (j - 600 + 1j * (400 - i)) * 3.6 / 1200
z, counts = np.zeros_like(c), np.zeros(c.shape, int)
for _ in range(200):
    inside = abs(z) <= 2
    counts += inside
    z[inside] = z[inside] ** 2 + c[inside]
assert (steps.numpy()[::4, ::4] == counts % 200).mean() > 0.995
""",
    "02_devices": """
assert "cpu" in results
assert all(each.tolist() == [0, 1, 4, 9, 16, 25, 36, 49] for each in results.values())
assert np.allclose(copied, np.linspace(0, 1, 2**22))
assert kb.device().memory().arrays == 0
""",
    "03_tiled_matmul": """
exact = a.numpy().astype(float) @ b.numpy()
assert np.abs(c.numpy() - exact).max() < 1e-3 and np.abs(d.numpy() - exact).max() < 1e-3
""",
    "04_nbody": """
assert np.allclose(velocities.numpy().mean(0), first_velocities.mean(0), atol=1e-4)
assert np.isclose(frames[0].sum(), 2 * np.pi * N, rtol=0.01)
gained = np.zeros((N, 3))
accelerate[N](first_positions, gained, 1.0)
offsets = first_positions - first_positions[::64, None]
pulls = offsets / ((offsets**2).sum(-1, keepdims=True) + SOFTENING**2) ** 1.5
assert np.allclose(gained[::64], pulls.mean(1), atol=1e-3)
""",
    "05_debugging": """
assert y.tolist() == x[::-1].tolist()
assert np.isnan(heights[0, 0]) and heights[100, 150] == 1
""",
}
PICTURES = {"01_quickstart": 4, "04_nbody": 1, "05_debugging": 1}
ERRORS = {
    "05_debugging": [
        ("Cell In[2], line 5", "sqrt"),
        ("Cell In[3], line 5", "thread 7"),
        ("Cell In[5], line 7", "tile"),
    ]
}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_is_saved_without_outputs(name):
    cells = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_bytes())["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.large
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_runs(name, backend, needs, tmp_path):
    needs("nbclient", "ipykernel")
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    check = f"assert kb.device().backend == {backend.backend!r}{CHECKS[name]}"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    environment = os.environ | {"KERNELBOOK_BACKEND": backend.backend, "IPYTHONDIR": str(tmp_path)}
    NotebookClient(notebook, timeout=600).execute(cwd=ROOT, env=environment)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == PICTURES.get(name, 0)
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    errors = ["\n".join(output.traceback) for output in outputs if output.output_type == "error"]
    for error, phrases in zip(errors, ERRORS.get(name, ()), strict=True):
        assert all(phrase in error for phrase in phrases), error
