"""The package as users get it: installed outside the checkout, imported, and started by run.py."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbclient
import nbformat
import pytest

import kernelbook

ROOT = Path(__file__).parents[1]
QUICK_START = ROOT / "notebooks" / "01_quickstart.ipynb"
PREBUILT = ROOT / "extension" / "prebuilt"
LAB_EXTENSION = "share/jupyter/labextensions/kernelbook"
# With no dependencies and no isolated build, pip needs no network.
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--quiet"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(action, *arguments):
    run(sys.executable, "-m", "pip", action, *OFFLINE, *arguments)


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def check_lab_extension(prefix):
    from jupyterlab_server.config import get_federated_extensions

    folder = prefix / LAB_EXTENSION
    found = get_federated_extensions([str(folder.parent)])["kernelbook"]
    assert (folder / found["jupyterlab"]["_build"]["load"]).is_file()
    assert found["version"] == kernelbook.__version__
    assert files(folder) == files(PREBUILT)


def execute(notebook, folder):
    """Run a notebook in this Python, whatever kernels the user has registered."""
    client = nbclient.NotebookClient(
        notebook, timeout=600, resources={"metadata": {"path": folder}}
    )
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    return client.execute(cleanup_kc=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new git repository, so that uncommitted changes are tested too."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    copy = tmp_path_factory.mktemp("repository") / "kernelbook"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "node_modules"))
    shutil.copy(ROOT / ".gitignore", copy)
    # Under a git hook, inherited variables would point these commands at the real repository.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *arguments, cwd=copy, env=environment)
    return copy


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_is_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "kernelbook").rglob("*.py")}
    others = {"backends/cpu/pool.ll", "backends/cudalike/call.ll", "raytrace/embree.ll", "py.typed"}
    assert names >= modules | {f"kernelbook/{name}" for name in others}
    assert names >= {f"kernelbook/notebook/static/viewer.{kind}" for kind in ("js", "css")}
    rest = {name for name in names - metadata if not name.startswith("kernelbook/")}
    assert {name.partition(f".data/data/{LAB_EXTENSION}/")[2] for name in rest} == files(PREBUILT)
    assert any(name.endswith("/LICENSE") for name in metadata)
    assert wheel.name.endswith("-py3-none-any.whl")


@pytest.mark.parametrize("origin", ["wheel", "repository"])
def test_an_installed_copy_runs_the_quick_start(origin, request, tmp_path, monkeypatch):
    path, site = request.getfixturevalue(origin), tmp_path / "site"
    pip("install", "--target", site, path if origin == "wheel" else f"git+{path.as_uri()}")
    check_lab_extension(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    notebook = nbformat.read(QUICK_START, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(kb.__file__)"))

    *outputs, last = (
        out for c in execute(notebook, tmp_path).cells for out in c.get("outputs", [])
    )
    assert Path(last.text.strip()).samefile(site / "kernelbook" / "__init__.py")
    assert any(kind.startswith("image/") for out in outputs for kind in out.get("data", {}))


def test_the_installed_command_needs_neither_pytest_nor_jupyter(wheel, tmp_path, monkeypatch):
    site = tmp_path / "site"
    pip("install", "--no-compile", "--target", site, wheel)
    for name in ("pytest", "IPython", "ipykernel", "ipywidgets", "anywidget", "traitlets"):
        (site / f"{name}.py").write_text("raise ImportError('not installed')")
    (site / "sitecustomize.py").write_text(
        "import os, kernelbook\n"
        "if not kernelbook.__file__.startswith(os.path.dirname(__file__)): os._exit(9)"
    )
    (tmp_path / "numpy.py").write_text("raise ImportError('a file of the user')")
    monkeypatch.setenv("PYTHONPATH", str(site))
    report = run(site / "bin" / "kernelbook", "selftest", "--backend", "cpu", cwd=tmp_path)
    assert re.search(r"\ncpu: \d\d passed(, 1 unsupported)?\nPASSED\n$", report)


def test_an_editable_install_has_the_lab_extension(tmp_path):
    # Without `--ignore-installed`, pip would remove the install that is running these tests.
    pip("install", "--ignore-installed", "--prefix", tmp_path, "--editable", ROOT)
    check_lab_extension(tmp_path)


def test_the_readmes_example_gives_what_it_says(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)\n```", readme, re.DOTALL)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(b) for b in blocks])
    shown = execute(notebook, tmp_path).cells[-1].outputs[-1].data["text/plain"]
    assert blocks[-1].endswith(f"# → {shown}")


def test_importing_loads_no_driver_and_nothing_of_the_notebook():
    script = "import sys, kernelbook; print(*sys.modules)"
    loaded = {
        name.partition(".")[0] for name in run(sys.executable, "-c", script, cwd=ROOT).split()
    }
    assert "kernelbook" in loaded
    assert not loaded & {"llvmlite", "wgpu", "cuda", "IPython", "ipykernel", "traitlets", "PIL"}


@pytest.mark.parametrize(
    ("arguments", "explanation"),
    [
        ([], "python run.py lab"),
        (["labs"], "python run.py lab"),
        (["setup", "cdua"], "choose from cuda"),
        (["lab", "--ip=localhost"], "127.0.0.1 only"),
    ],
)
def test_run_py_explains_a_wrong_command_before_it_installs(tmp_path, arguments, explanation):
    for name in ("run.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    command = [sys.executable, tmp_path / "run.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert explanation in done.stderr
    assert not (tmp_path / ".venv").exists()
