"""The public test files, and small files of each format."""

import base64
import json
import struct
from pathlib import Path

import numpy as np
import pytest

ASSETS = Path(__file__).resolve().parents[3] / "shared" / "assets"
needs_assets = pytest.mark.skipif(not ASSETS.is_dir(), reason="../shared/assets is absent")
TRIANGLE = np.float32([(0, 0, 0), (1, 0, 0), (0, 1, 0)])


def written(folder, name, content):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def corners(mesh):
    return np.asarray(mesh.vertices)[mesh.faces]


def area_vectors(mesh):
    a, b, c = corners(mesh).astype(float).transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


class GltfBuilder:
    """It starts with one triangle in one node."""

    def __init__(self):
        self.data = b""
        self.json = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}
        self.primitive = {"attributes": {"POSITION": self.accessor(TRIANGLE)}}
        self.json["meshes"] = [{"primitives": [self.primitive]}]
        self.json |= {"nodes": [{"mesh": 0}], "scenes": [{"nodes": [0]}]}

    def view(self, data, **more):
        views = self.json["bufferViews"]
        views.append({"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data), **more})
        self.data += data + bytes(-len(data) % 4)
        return len(views) - 1

    def accessor(self, table, **more):
        codes = {"b": 5120, "B": 5121, "h": 5122, "H": 5123, "I": 5125, "f": 5126}
        described = {
            "bufferView": self.view(table.tobytes()),
            "componentType": codes[table.dtype.char],
            "count": len(table),
            "type": "SCALAR" if table.ndim == 1 else f"VEC{table.shape[1]}",
        }
        self.json["accessors"].append(described | more)
        return len(self.json["accessors"]) - 1

    def nodes(self, *nodes, roots=None):
        self.json["nodes"] = list(nodes)
        self.json["scenes"] = [{"nodes": roots or list(range(len(nodes)))}]

    def gltf(self, folder, uri=None):
        uri = uri or "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        buffers = [{"byteLength": len(self.data), "uri": uri}]
        return written(folder, "a.gltf", json.dumps(self.json | {"buffers": buffers}, indent=1))

    def glb(self, folder):
        text = json.dumps(self.json | {"buffers": [{"byteLength": len(self.data)}]}).encode()
        text += b" " * (-len(text) % 4)
        body = struct.pack("<I4s", len(text), b"JSON") + text
        body += struct.pack("<I4s", len(self.data), b"BIN\0") + self.data
        return written(folder, "a.glb", struct.pack("<4s2I", b"glTF", 2, 12 + len(body)) + body)
