"""Triangle meshes in metres, with the nose along +x and up along +z."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.geometry import area_vectors
from radarid.io.formats import reading
from radarid.ranges import check_ranges, one_of

SUFFIXES = (".stl", ".obj", ".ply", ".gltf", ".glb")
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
AXES = {
    sign + name: direction * (-1 if sign == "-" else 1)
    for sign in ("", "+", "-")
    for name, direction in zip("xyz", np.eye(3), strict=True)
}


@dataclass
class MeshOptions:
    """`conf/config.yaml` explains each key."""

    unit: str = "m"
    nose: str = "+x"
    up: str = "+z"

    def __post_init__(self) -> None:
        check_ranges(self, "mesh.", unit=one_of(METRES))
        nose, up = AXES.get(self.nose.lower()), AXES.get(self.up.lower())
        if nose is None or up is None or nose @ up:
            raise InputError(
                f"mesh.nose and mesh.up must be two different axes, such as -y and +z; got {self.nose} and {self.up}"
            )

    def to_metres(self) -> np.ndarray:
        """The matrix that takes a file's coordinates, in rows, to ours."""
        nose, up = AXES[self.nose.lower()], AXES[self.up.lower()]
        return np.stack([nose, np.cross(up, nose), up], 1) * METRES[self.unit]


@dataclass(frozen=True)
class Mesh:
    """A target's surface, about the middle of its box."""

    path: Path
    vertices: Tensor  # (V, 3)
    faces: Tensor  # (F, 3)

    @property
    def size_m(self) -> list[float]:
        """Length, span and height."""
        return (2 * self.vertices.amax(0)).tolist()


def mesh_files(path: Path) -> list[Path]:
    """The meshes directly in the folder `path`, each a class by its name; or the mesh `path` itself."""
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    files = [f for f in found if f.suffix.lower() in SUFFIXES and f.is_file() and not f.name.startswith(".")]
    stems = [file.stem for file in files]
    if twice := [file.name for file in files if stems.count(file.stem) > 1]:
        raise InputError(f"{path}: {' and '.join(twice)} would be the same class. Keep one of them")
    return files


def open_mesh(path: Path, options: MeshOptions, window_m: float = np.inf) -> Mesh:
    """The mesh at `path`, which must fit a range window of `window_m`."""
    import trimesh

    to_metres = options.to_metres()
    with reading(path):
        loaded = trimesh.load_mesh(path, process=False, skip_materials=True)
        faces = torch.tensor(np.asarray(loaded.faces), dtype=torch.long).view(-1, 3)
        if not len(faces):
            raise InputError("the mesh has no triangles: it is empty, damaged or only points")
        used, faces = faces.unique(return_inverse=True)
        vertices = torch.tensor(np.asarray(loaded.vertices) @ to_metres)[used]
        if not vertices.isfinite().all() or not area_vectors(vertices[faces]).any():
            raise InputError("the mesh has NaN or infinite vertices, or no area")
        mesh = Mesh(path, vertices - sum(vertices.aminmax(dim=0)) / 2, faces)
        if max(mesh.size_m) > window_m:
            raise InputError(
                f"the mesh is {max(mesh.size_m):,.1f} m across, and the range window is {window_m:.1f} m. It is "
                "probably in millimetres: set mesh.unit=mm. If it is that large, raise radar.bins"
            )
        return mesh
