"""A real JupyterLab on the loopback interface, driven in Chromium. The benchmarks use it too."""

import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from tests.notebook.reuse import START_OVER

PATIENCE = int(os.environ.get("KERNELBOOK_TEST_PATIENCE", 60))
"""Seconds. It only bounds a failure, on however slow a machine."""

_REPOSITORY = Path(__file__).parents[2]
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
_BROWSER_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
_SERVER_SETTINGS = {
    "ServerApp": {
        "ip": "127.0.0.1",
        "port": 0,
        "open_browser": False,
        "allow_root": True,
        "jpserver_extensions": {"jupyter_lsp": False, "jupyter_server_terminals": False},
    },
    "LabApp": {
        "expose_app_in_browser": True,
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
}
_LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
    "extensionmanager-extension/plugin": {"enabled": False},
}
_UNUSED_EXTENSIONS = [
    *(f"@jupyterlab/{name}-extension" for name in (
        "cell-toolbar", "celltags", "console", "csvviewer", "debugger", "documentsearch",
        "extensionmanager", "fileeditor", "help", "inspector", "logconsole", "lsp",
        "mermaid", "metadataform", "pluginmanager", "running", "settingeditor", "terminal", "toc",
        "workspaces",
    )),
    "@jupyterlab/apputils-extension:splash", "ipyparallel-labextension", "jupyterlab-plotly",
]  # fmt: skip
"""They would take a good part of each page's load, and of each cell's run."""


def find_browser():
    return next(filter(None, map(shutil.which, _BROWSERS)), None)


def what_is_missing():
    """Why no browser can be driven here, or None."""
    for module in ("playwright", "jupyterlab", "anywidget"):
        if not find_spec(module):
            return f"{module} is not installed"
    return None if find_browser() else "chromium is not on PATH"


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=_BROWSER_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


@contextmanager
def jupyter_lab(extensions=None, *, is_lean=False):
    """Starts a server that reads and writes none of the user's Jupyter files.

    `extensions` maps the names of prebuilt Lab extensions to their folders. A lean one lacks the
    parts of JupyterLab that no test uses.
    """
    with tempfile.TemporaryDirectory(prefix="kernelbook-lab-", ignore_cleanup_errors=True) as name:
        home = Path(name)
        (home / "notebooks").mkdir()
        _write_json(home / "config/jupyter_server_config.json", _SERVER_SETTINGS)
        for plugin, settings in _LAB_SETTINGS.items():
            _write_json(home / f"settings/@jupyterlab/{plugin}.jupyterlab-settings", settings)
        if is_lean:
            disabled = {"disabledExtensions": dict.fromkeys(_UNUSED_EXTENSIONS, True)}
            _write_json(home / "config/labconfig/page_config.json", disabled)
        for extension, folder in (extensions or {}).items():
            shutil.copytree(folder, home / "data/labextensions" / extension)
        token = secrets.token_hex(16)
        paths = filter(None, [str(_REPOSITORY), os.environ.get("PYTHONPATH")])
        environment = os.environ | {
            "IPYTHONDIR": str(home / "ipython"),
            "JUPYTER_CONFIG_DIR": str(home / "config"),
            "JUPYTER_DATA_DIR": str(home / "data"),
            "JUPYTER_PREFER_ENV_PATH": "0",
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "JUPYTER_TOKEN": token,
            "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
            "KERNELBOOK_BACKEND": os.environ.get("KERNELBOOK_BACKEND", "cpu"),
            "PYTHONPATH": os.pathsep.join(paths),
        }
        with (home / "server.log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab"],
                cwd=home / "notebooks",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield Server(home, _port_of(process, home), token)
        finally:
            process.terminate()  # It shuts its kernels down.
            try:
                process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                process.kill()


def _port_of(process, home):
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        if "is running at" in (home / "server.log").read_text(errors="replace"):
            with suppress(ValueError):  # The file may not be written yet.
                (facts,) = (home / "runtime").glob("jpserver-*.json")
                return json.loads(facts.read_text())["port"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")


class Server:
    def __init__(self, home, port, token):
        self.home, self.port, self.token = home, port, token
        self._numbers = itertools.count(1)

    @property
    def log(self):
        return (self.home / "server.log").read_text(errors="replace")

    def open(self, browser, *, port=None, **context_options):
        """A new page. `port` is that of a proxy in front of the server."""
        options = {"viewport": {"width": 1280, "height": 900}} | context_options
        page = browser.new_context(**options).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        lab = Lab(self, page)
        workspace = f"lab/workspaces/page-{next(self._numbers)}"
        page.goto(f"http://127.0.0.1:{port or self.port}/{workspace}?token={self.token}")
        lab.wait_until_restored()
        page.evaluate("jupyterapp.shell.collapseLeft()")
        return lab

    def write_notebook(self, cells, name=None):
        path = self.home / "notebooks" / (name or f"notebook-{next(self._numbers)}.ipynb")
        blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [blank | {"id": f"cell-{n}", "source": _tidy(c)} for n, c in enumerate(cells)]
        contents = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}}
        _write_json(path, contents | {"cells": cells})
        return path


def _tidy(source):
    return textwrap.dedent(source).strip("\n")


_CLOSE = """async ([startOver, spare]) => {
    const { sessions } = jupyterapp.serviceManager;
    for (const widget of [...jupyterapp.shell.widgets('main')]) {
        if (widget.context) widget.dispose();
    }
    if (startOver && spare) return spare;
    await sessions.refreshRunning();
    const models = [...sessions.running()];
    const kept = startOver && models.shift();
    for (const { id } of models) await sessions.shutdown(id);
    if (!kept) return null;
    const kernelConnectionOptions = {handleComms: false};
    const session = sessions.connectTo({model: kept, kernelConnectionOptions});
    const { kernel } = session;
    await kernel.info;
    const { content } = await kernel.requestExecute({code: startOver, silent: true}).done;
    if (content.status !== 'ok') throw new Error(content.evalue);
    if (kernel.supportsSubshells) {
        for (const subshell_id of (await kernel.requestListSubshell({}).done).content.subshell_id) {
            await kernel.requestDeleteSubshell({subshell_id}).done;
        }
    }
    session.dispose();
    return kept;
}"""
_HAND_OVER = """async ([model, path]) => {
    const { sessions } = jupyterapp.serviceManager;
    const url = `/api/sessions/${model.id}?token=${sessions.serverSettings.token}`;
    await fetch(url, {method: 'PATCH', body: JSON.stringify({path, name: path})});
    await sessions.refreshRunning();
}"""


class Lab:
    """One page. `jupyterapp` in its scripts is the application."""

    def __init__(self, server, page):
        self.server, self.page = server, page
        self.errors = []
        """The exceptions that the page's scripts did not catch."""
        self._spare = None
        """The session whose kernel the next notebook gets."""
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))

    def wait_until_restored(self):
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => {})")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})"
        self.page.evaluate(script, [name, arguments])

    def notebook(self, *cells, name=None):
        """Opens a new notebook with these code cells, on an empty kernel. It runs none of them."""
        return self.open_notebook(self.server.write_notebook(cells, name))

    def open_notebook(self, path):
        if self._spare:
            self.page.evaluate(_HAND_OVER, [self._spare, path.name])
            self._spare = None
        self.command("docmanager:open", path=path.name)
        notebook = Notebook(self, path)
        notebook.wait_for_kernel()
        return notebook

    def set_theme(self, theme):
        """Takes "light" or "dark"."""
        name = f"JupyterLab {theme.title()}"
        if self.page.get_attribute("body", "data-jp-theme-name") != name:
            self.command("apputils:change-theme", theme=name)
            self.page.wait_for_selector(f'body[data-jp-theme-name="{name}"]', state="attached")
            self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def close_notebooks(self, *, keep_kernel=False):
        """Discards them and ends their kernels, or empties one of those for the next notebook."""
        self._spare = self.page.evaluate(_CLOSE, [keep_kernel and START_OVER, self._spare])

    def close(self):
        self.page.context.close()


class Notebook:
    """Cells are numbered from 0."""

    def __init__(self, lab, path):
        self.lab, self.page, self.path = lab, lab.page, path
        self._panel = (
            "[...jupyterapp.shell.widgets('main')]"
            f".find(widget => widget.context?.path === {json.dumps(path.name)})"
        )

    def script(self, body, argument=None):
        """Runs the body of an async JavaScript function that has `panel` and `argument`."""
        function = f"async argument => {{ const panel = {self._panel}; {body} }}"
        return self.page.evaluate(function, argument)

    def wait_for_kernel(self):
        kernel = f"{self._panel}?.sessionContext.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        self.script("await panel.revealed; await panel.sessionContext.session.kernel.info")

    def cell(self, index):
        panel = self.page.locator(f'[id="{self.script("return panel.id")}"]')
        return panel.locator(f'.jp-Cell[data-windowed-list-index="{index}"]')

    def edit(self, index, source):
        self.script(
            "panel.model.cells.get(argument[0]).sharedModel.setSource(argument[1])",
            [index, _tidy(source)],
        )

    def activate(self):
        self.script("""
            if (jupyterapp.shell.currentWidget !== panel) jupyterapp.shell.activateById(panel.id);
        """)
        self.page.wait_for_function(f"jupyterapp.shell.currentWidget === {self._panel}")

    def start(self, index):
        """Runs a cell without waiting for it. `finish` waits."""
        self.activate()
        self.script(
            """
            panel.content.activeCellIndex = argument;
            panel.content.deselectAll();
            window.running = jupyterapp.commands.execute('notebook:run-cell');
            """,
            index,
        )

    def finish(self):
        """Whether the cell that was started last succeeded."""
        late = f"new Promise((_, fail) => setTimeout(fail, {PATIENCE * 1000}, 'the cell hangs'))"
        return self.script(f"return await Promise.race([window.running, {late}])")

    def run(self, *indices, fails=False):
        for index in indices:
            self.start(index)
            self.finish()
            errors = [each for each in self.outputs(index) if each["output_type"] == "error"]
            assert bool(errors) == fails, "\n".join(errors[0]["traceback"]) if errors else index

    def outputs(self, index):
        return self.script("return panel.model.cells.get(argument).outputs.toJSON()", index)

    def python(self, expression):
        """Evaluates an expression in the kernel, outside any cell. Its value comes as JSON."""
        reply = self.script(
            """
            const request = {code: '', silent: true, user_expressions: {value: argument}};
            const reply = await panel.sessionContext.session.kernel.requestExecute(request).done;
            return reply.content.user_expressions.value;
            """,
            f"__import__('IPython').display.Pretty(__import__('json').dumps({expression}))",
        )
        assert reply["status"] == "ok", reply
        return json.loads(reply["data"]["text/plain"])

    def wait_for_python(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not self.python(f"bool({expression})"):
            assert time.monotonic() < deadline, f"never true: {expression}"
            self.page.wait_for_timeout(50)

    def save(self):
        self.script("await panel.context.save()")
        return json.loads(self.path.read_text(encoding="utf-8"))

    def reload(self):
        """Saves, and reloads the page. The kernel lives on."""
        self.save()
        self.page.reload()
        self.lab.wait_until_restored()
        self.lab.command("docmanager:open", path=self.path.name)
        self.wait_for_kernel()
