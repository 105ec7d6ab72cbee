"""A profile as one HTML file, which needs neither a kernel nor a network."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from importlib import resources

from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._report import report_of

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>kernelbook profile</title>
<style>{style}</style>
<body>
<noscript>This profile needs JavaScript to be shown.</noscript>
<script type="application/octet-stream" id="header">{header}</script>
<script type="application/octet-stream" id="columns">{columns}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def page_html(data: ProfileData) -> str:
    header, columns = report_of(data).pack()
    static = resources.files(__package__) / "static"
    script = (static / "page.js").read_text(encoding="utf-8")
    return _PAGE.format(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=(static / "page.css").read_text(encoding="utf-8"),
        header=_squeezed(json.dumps(header, allow_nan=False).encode()),
        columns=_squeezed(columns),
        script=script,
    )


def _squeezed(data: bytes) -> str:
    """No user's text is left that could end an element."""
    return base64.b64encode(zlib.compress(data, 3)).decode()
