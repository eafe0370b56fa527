"""OBJ and PLY faces with more than three corners. trimesh fans them, which covers the notches of concave ones."""

import re
from collections.abc import Sequence
from pathlib import Path

import mapbox_earcut
import numpy as np

Surface = tuple[np.ndarray, np.ndarray]  # vertices (V, 3), and triangles (F, 3) that index them


def triangulated(vertices: np.ndarray, polygons: Sequence[Sequence[int]]) -> np.ndarray:
    """Triangles (F, 3) that cover just what `polygons` do."""
    by_size: dict[int, list[Sequence[int]]] = {}
    for polygon in polygons:
        by_size.setdefault(len(polygon), []).append(polygon)
    triangles = [np.empty((0, 3), int)]
    for size in sorted(by_size.keys() - {0, 1, 2}):
        rings = np.array(by_size[size], int)
        fans = rings[:, [[0, corner, corner + 1] for corner in range(1, size - 1)]]
        corners = vertices[fans]
        areas = np.cross(corners[:, :, 1] - corners[:, :, 0], corners[:, :, 2] - corners[:, :, 0])
        normals = areas.sum(1)
        folds_over = ((areas * normals[:, None]).sum(-1) < 0).any(1)
        triangles.append(fans[~folds_over].reshape(-1, 3))
        for ring, normal in zip(rings[folds_over], normals[folds_over], strict=True):
            flat = np.ascontiguousarray(np.delete(vertices[ring], np.abs(normal).argmax(), 1), float)
            triangles.append(ring[mapbox_earcut.triangulate_float64(flat, np.array([size], np.uint32))].reshape(-1, 3))
    return np.concatenate(triangles)


def read_obj(path: Path) -> Surface:
    vertices, polygons = [], []
    for line in re.sub(r"\\\n", " ", path.read_text("utf-8-sig", "replace")).splitlines():
        kind, *values = line.partition("#")[0].split() or [""]
        if kind == "v":
            vertices.append(values[:3])
        elif kind == "f":  # indices count from 1, or back from the latest vertex
            indices = [int(value.partition("/")[0]) for value in values]
            polygons.append([index - 1 if index > 0 else len(vertices) + index for index in indices])
    points = np.array(vertices, float).reshape(-1, 3)
    return points, triangulated(points, polygons)


def read_ply(path: Path) -> Surface:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    vertices = np.asarray(loaded["vertices"], float)
    if (faces := loaded["metadata"]["_ply_raw"].get("face", {}).get("data")) is None:
        return vertices, np.empty((0, 3), int)
    names = faces.keys() if isinstance(faces, dict) else faces.dtype.names
    polygons = faces[next(name for name in names if name.startswith("vertex_ind"))]
    polygons = polygons["f1"] if polygons.dtype.names else polygons  # a binary list has its length in front
    is_triangles = polygons.dtype != object and polygons.shape[-1] == 3
    return vertices, polygons.reshape(-1, 3) if is_triangles else triangulated(vertices, list(polygons))
