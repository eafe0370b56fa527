"""Triangle meshes in metres, with the nose along +x and up along +z."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.geometry import area_vectors
from radarid.io.folders import name_skipped
from radarid.io.formats import reading
from radarid.ranges import check_ranges, one_of

SUFFIXES = (".stl", ".obj", ".ply", ".gltf", ".glb")
OTHER_CAD = (".step", ".stp", ".iges", ".igs", ".3mf", ".fbx", ".dae", ".off", ".3ds", ".dxf", ".dwg", ".x_t", ".sat")
PROJECT_FILES = (".sldprt", ".sldasm", ".blend", ".skp", ".3dm")
BESIDE_MESHES = (".mtl", ".bin", ".png", ".jpg", ".jpeg")  # which their files refer to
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


def check_no_target_is_left_out(folder: Path, meshes: list[Path]) -> None:
    """Refuse a CAD file in `folder` that can't be read, since its class would be missing. Name whatever else is."""
    others = sorted(set(folder.iterdir()) - set(meshes)) if folder.is_dir() else []
    names = {mesh.stem.casefold() for mesh in meshes}
    for file in others:
        is_cad = file.suffix.lower() in OTHER_CAD + PROJECT_FILES
        if is_cad and file.stem.casefold() not in names and not file.name.startswith("."):
            raise InputError(f"{file}: this kind of CAD file can't be read. Export it as STL, OBJ, PLY or glTF")
    unread = [file for file in others if file.suffix.lower() not in BESIDE_MESHES]
    name_skipped(folder, unread, "only the meshes directly in the folder are read")


def _surface(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The vertices (V, 3) and triangles (F, 3) in the file at `path`."""
    import trimesh

    from radarid.io.formats import gltf, polygons

    readers = {".obj": polygons.read_obj, ".ply": polygons.read_ply, ".gltf": gltf.read_gltf, ".glb": gltf.read_gltf}
    if read := readers.get(path.suffix.lower()):
        return read(path)
    loaded = trimesh.load_mesh(path, process=False)
    return np.asarray(loaded.vertices), np.asarray(loaded.faces)


def open_mesh(path: Path, options: MeshOptions, window_m: float = np.inf, range_step_m: float = 0) -> Mesh:
    """The mesh at `path`, which must fit a range window of `window_m`, and be no smaller than one of its bins."""
    to_metres = options.to_metres()
    with reading(path):
        points, triangles = _surface(path)
        faces = torch.tensor(triangles.astype(np.int64)).view(-1, 3)
        if not len(faces):
            raise InputError("the mesh has no triangles: it is empty, damaged or only points")
        used, faces = faces.unique(return_inverse=True)
        vertices = torch.tensor(points @ to_metres)[used]
        if not vertices.isfinite().all() or not area_vectors(vertices[faces]).any():
            raise InputError("the mesh has NaN or infinite vertices, or no area")
        mesh = Mesh(path, vertices - sum(vertices.aminmax(dim=0)) / 2, faces)
        if max(mesh.size_m) > window_m:
            raise InputError(
                f"the mesh is {max(mesh.size_m):,.1f} m across, and the range window is {window_m:.1f} m. It is "
                "probably in millimetres: set mesh.unit=mm. If it is that large, raise radar.bins"
            )
        if max(mesh.size_m) < range_step_m:
            raise InputError(
                f"the mesh is {max(mesh.size_m):.3g} m across, and one range bin is {range_step_m:.3g} m, so its "
                "profiles would show no shape. Check mesh.unit. If it is that small, raise radar.bandwidth_hz"
            )
        return mesh
