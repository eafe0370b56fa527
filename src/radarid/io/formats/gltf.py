"""glTF, with the triangle fans and the GPU instances that trimesh would drop."""

import base64
import io
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh

from radarid.errors import InputError
from radarid.io.formats.polygons import Surface

TRIANGLES, FAN = 4, 6
INSTANCING = "EXT_mesh_gpu_instancing"
COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression"}
UINT32 = 5125
DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", UINT32: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}


def _embedded(data: bytes) -> str:
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


class Document:
    """The JSON of a glTF or GLB file, with every buffer embedded, so that more can be added."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        binary = b""
        if data[:4] == b"glTF":
            end = 20 + int.from_bytes(data[12:16], "little")
            data, binary = data[20:end], data[end + 8 :]
        self.tree: dict[str, Any] = json.loads(data)
        self.buffers = []
        for buffer in self.tree.get("buffers", []):
            uri = buffer.get("uri")
            if uri is None:
                self.buffers.append(binary)
            elif uri.startswith("data:"):
                self.buffers.append(base64.b64decode(uri.partition(",")[2]))
            else:
                self.buffers.append(trimesh.resolvers.FilePathResolver(str(path)).get(unquote(uri)))

    def values(self, index: int) -> np.ndarray:
        """The contents (count, width) of the accessor at `index`."""
        accessor = self.tree["accessors"][index]
        view = self.tree["bufferViews"][accessor["bufferView"]]
        dtype, width = np.dtype(DTYPES[accessor["componentType"]]), WIDTHS[accessor["type"]]
        start = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        strides = view.get("byteStride", width * dtype.itemsize), dtype.itemsize
        return np.ndarray((accessor["count"], width), dtype, self.buffers[view["buffer"]], start, strides)

    def add_indices(self, indices: np.ndarray) -> int:
        """Store `indices`, and give their accessor."""
        data = indices.astype("<u4").tobytes()
        self.buffers.append(data)
        self.tree["bufferViews"].append({"buffer": len(self.buffers) - 1, "byteLength": len(data)})
        view = len(self.tree["bufferViews"]) - 1
        accessor = {"bufferView": view, "componentType": UINT32, "count": indices.size, "type": "SCALAR"}
        self.tree["accessors"].append(accessor)
        return len(self.tree["accessors"]) - 1

    def as_file(self) -> io.BytesIO:
        buffers = [{"uri": _embedded(data), "byteLength": len(data)} for data in self.buffers]
        return io.BytesIO(json.dumps(self.tree | {"buffers": buffers}).encode())


def _unfold_fans(document: Document) -> None:
    for primitive in (one for mesh in document.tree.get("meshes", []) for one in mesh["primitives"]):
        if primitive.get("mode") == FAN:
            if "indices" in primitive:
                ring = document.values(primitive["indices"])[:, 0]
            else:
                ring = np.arange(document.tree["accessors"][primitive["attributes"]["POSITION"]]["count"])
            triangles = np.column_stack([np.full(len(ring) - 2, ring[0]), ring[1:-1], ring[2:]])
            primitive.update(mode=TRIANGLES, indices=document.add_indices(triangles))


def _unfold_instances(document: Document) -> None:
    """Each instance becomes a child of the node that had them."""
    nodes = document.tree.get("nodes", [])
    for node in list(nodes):
        if attributes := node.get("extensions", {}).pop(INSTANCING, {}).get("attributes"):
            known = [name for name in ("TRANSLATION", "ROTATION", "SCALE") if name in attributes]
            moves = {name.lower(): document.values(attributes[name]).astype(float) for name in known}
            if "rotation" in moves:  # which may be stored as integers
                moves["rotation"] /= np.linalg.norm(moves["rotation"], axis=1, keepdims=True)
            mesh = node.pop("mesh")
            for move in zip(*(values.tolist() for values in moves.values()), strict=True):
                node.setdefault("children", []).append(len(nodes))
                nodes.append({"mesh": mesh, **dict(zip(moves, move, strict=True))})


def read_gltf(path: Path) -> Surface:
    document = Document(path)
    if compressions := COMPRESSIONS.intersection(document.tree.get("extensionsRequired", [])):
        raise InputError(f"is compressed with {compressions.pop()}. Export it without compression")
    _unfold_fans(document)
    _unfold_instances(document)
    mesh = trimesh.load_mesh(document.as_file(), "gltf", process=False, skip_materials=True)
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)
