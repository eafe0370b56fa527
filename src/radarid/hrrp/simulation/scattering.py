"""Monostatic physical optics for perfectly conducting triangle meshes.

The field is the Fourier transform of the lit projected area along range. A flat triangle spreads its area
over range as a hat, whose second derivative is one spike at each corner. So an aspect costs three spikes
for each facet, spread onto a fine grid, and one transform of that grid, however large the facets are.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from radarid.backend.chunks import constant, on_all_cores
from radarid.backend.tensors import TensorLike, as_tensor
from radarid.constants import SPEED_OF_LIGHT
from radarid.errors import InputError
from radarid.hrrp.geometry import area_vectors, bisect, towards_radar
from radarid.hrrp.simulation.diffraction import Edges
from radarid.hrrp.simulation.visibility import Shadows

CELLS_PER_CYCLE = 8  # at the highest frequency
ORDER = 6  # of the B-spline. Aliases are then 64 dB down
GRAIN = 2.0**-14  # of a cell: ranges are rounded to this, so that a facet's corners never tie
PIECES = 32  # facets are cut to this share of the mesh's diagonal, so that shadows can fall across them
SHARED_DEG = 1.0  # aspects within a patch this wide share one pass of the depth buffer
MAX_FACETS = 5_000_000
MAX_CELLS = 1 << 23
GRID_BYTES = 1 << 26


def spikes(ranges: Tensor, strengths: Tensor) -> tuple[Tensor, Tensor]:
    """Positions and weights of the spikes that stand for simplices with corners at `ranges` (n, count).

    The weights are those of a divided difference: the integral of exp(jωr) over a simplex is their
    transform times (n − 1)! / (jω)ⁿ⁻¹. `strengths` (count,) are the simplices' sizes.
    """
    corners = len(ranges)
    apart = torch.arange(corners, dtype=ranges.dtype, device=ranges.device).unsqueeze(1) * (GRAIN / 4)
    ranges = (ranges / GRAIN).round_().mul_(GRAIN).add_(apart)
    gaps = ranges - ranges.roll(1, 0)
    if corners == 3:
        gaps = gaps * -gaps.roll(-1, 0)
    return ranges.flatten(), (strengths / gaps).flatten()


@constant
def _spline_taps(device: torch.device) -> Tensor:
    """Polynomial coefficients (tap, power) of the pieces of a B-spline, in the position within a cell."""

    def coefficient(tap: int, power: int) -> float:
        piece = ORDER - 1 - tap
        terms = ((-1) ** k * math.comb(ORDER, k) * (piece - k) ** (ORDER - 1 - power) for k in range(piece + 1))
        return sum(terms) * math.comb(ORDER - 1, power) / math.factorial(ORDER - 1)

    taps = [[coefficient(tap, power) for power in range(ORDER)] for tap in range(ORDER)]
    return torch.tensor(taps, dtype=torch.float64, device=device)


def spread(positions: Tensor, weights: Tensor, cells: int) -> Tensor:
    """Spikes on a grid (cells,), each as a B-spline. Its smoothness lets close spikes cancel rightly."""
    cell = positions.long()
    fraction = positions - cell
    moments = weights.new_zeros(ORDER, cells)
    for moment in moments:
        moment.scatter_add_(0, cell, weights)
        weights = weights * fraction
    taps = _spline_taps(weights.device) @ moments
    return torch.stack([tap.roll(shift) for shift, tap in enumerate(taps, 1 - ORDER // 2)]).sum(0)


def _transform(grids: Tensor, radians: Tensor) -> Tensor:
    """Σ grid[n]·exp(j·ω·(n − middle)) for `grids` (..., cells) at any frequencies ω, as (..., K).

    Writing n as a row and a column needs only about √cells exponentials for each frequency.
    """
    cells = grids.shape[-1]
    width = 1 << (cells.bit_length() + 3) // 2
    rows = torch.nn.functional.pad(grids, (0, -cells % width)).unflatten(-1, (-1, width))
    fine = torch.exp(1j * torch.arange(width).to(radians).outer(radians))
    coarse = torch.exp(1j * (torch.arange(rows.shape[-2]).to(radians) * width - cells // 2).outer(radians))
    inner = torch.view_as_complex((rows @ torch.view_as_real(fine).flatten(1)).unflatten(-1, (-1, 2)))
    return (inner * coarse).sum(-2)


def _checked_triangles(vertices: Tensor, faces: Tensor) -> Tensor:
    if vertices.ndim != 2 or faces.ndim != 2 or vertices.shape[1] != 3 or faces.shape[1] != 3:
        raise InputError(f"expected vertices (V, 3) and faces (F, 3); got {vertices.shape} and {faces.shape}")
    if not 0 < len(faces) <= MAX_FACETS:
        raise InputError(f"the mesh has {len(faces):,} triangles, and needs from 1 to {MAX_FACETS:,}")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError("a face names a vertex that the mesh doesn't have")
    triangles = vertices.detach().double()[faces.long().sort().values]  # sorting forgets the winding
    if not triangles.isfinite().all():
        raise InputError("a vertex is NaN or infinite")
    triangles = triangles[area_vectors(triangles).any(-1)]
    if not len(triangles):
        raise InputError("the mesh has no area")
    return triangles


class Scatterer:
    """A mesh, made ready to give its field at fixed frequencies from any number of aspects."""

    def __init__(
        self,
        vertices: Tensor,
        faces: Tensor,
        frequencies_hz: Tensor,
        shadowing: bool = True,
        edge_diffraction: bool = False,
        polarisation: str = "HH",
    ) -> None:
        if polarisation not in ("HH", "VV"):
            raise InputError(f"the polarisation of a simulation is HH or VV; got {polarisation!r}")
        if frequencies_hz.ndim != 1 or not len(frequencies_hz) or not (frequencies_hz > 0).all():
            raise InputError("expected a vector of positive frequencies, in Hz")
        triangles = _checked_triangles(vertices, faces)
        low, high = triangles.flatten(0, 1).aminmax(dim=0)
        diagonal = float(torch.dist(low, high))
        self.centre = (low + high) / 2
        triangles = triangles - self.centre
        self.wavenumbers = (2 * math.pi / SPEED_OF_LIGHT) * frequencies_hz.to(triangles)
        self.cell_m = math.pi / float(self.wavenumbers.max()) / CELLS_PER_CYCLE
        self.cells = math.ceil(diagonal / self.cell_m) + 2 * ORDER
        if self.cells > MAX_CELLS:
            raise InputError(f"the mesh is {diagonal:g} m across, too large for this frequency. Is it in millimetres?")
        self.corners = triangles.transpose(0, 1).contiguous()
        self.areas = area_vectors(triangles)
        self.edges = Edges(triangles) if edge_diffraction else None
        self.polarisation = polarisation
        self.shadows = None
        if shadowing:
            self.pieces, self.parents = bisect(triangles, diagonal / PIECES)
            self.shadows = Shadows(self.pieces)
            self.piece_areas = area_vectors(self.pieces)
            self.piece_shares = self.piece_areas.norm(dim=-1) / self.areas.norm(dim=-1)[self.parents]

    def _lit(self, direction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Corners (3, lit, 3) and area vectors (lit, 3) of what is lit, and each whole facet's lit share."""
        if self.shadows is None:
            return self.corners, self.areas, torch.ones_like(self.areas[:, 0])
        seen = self.shadows(direction).double()
        shares = torch.zeros_like(self.areas[:, 0]).scatter_add_(0, self.parents, seen * self.piece_shares)
        is_whole = shares > 1 - 1e-9  # such facets need not be summed in pieces
        facets = is_whole.nonzero()[:, 0]
        pieces = ((seen > 0) & ~is_whole[self.parents]).nonzero()[:, 0]
        corners = torch.cat([self.corners[:, facets], self.pieces[pieces].transpose(0, 1)], 1)
        return corners, torch.cat([self.areas[facets], self.piece_areas[pieces] * seen[pieces, None]]), shares

    def _patch(self, directions: Tensor) -> Tensor:
        corners, areas, shares = self._lit(torch.nn.functional.normalize(directions.mean(0), dim=0))
        radians = 2 * self.wavenumbers * self.cell_m
        smoothing = torch.sinc(radians / (2 * math.pi)) ** ORDER

        def integrals(simplices: Tensor, strengths: Callable[[Tensor], Tensor]) -> Tensor:
            def grid(direction: Tensor) -> Tensor:
                ranges = simplices @ (direction / self.cell_m) + self.cells // 2
                return spread(*spikes(ranges, strengths(direction)), self.cells)

            parts = directions.split(max(1, GRID_BYTES // (8 * self.cells)))
            sums = torch.cat([_transform(torch.stack([grid(d) for d in part]), radians) for part in parts])
            return sums / (smoothing * (1j * radians) ** (len(simplices) - 1))

        field = 2j * self.wavenumbers / math.sqrt(math.pi) * integrals(corners, lambda d: (areas @ d).abs())
        if (edges := self.edges) is not None:
            lit = shares[edges.facets].amax(0)
            field += integrals(edges.ends, lambda d: edges.strengths(d, self.polarisation) * lit)
        return field * torch.exp(2j * (directions @ self.centre).outer(self.wavenumbers))

    def __call__(self, azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
        """The complex128 field (A, K) from the aspects (A,)."""
        aspects = torch.stack(torch.broadcast_tensors(azimuth_deg.cpu(), elevation_deg.cpu()), -1).double().view(-1, 2)
        if not aspects.isfinite().all():
            raise InputError("an aspect is NaN or infinite")
        field = self.centre.new_empty(len(aspects), len(self.wavenumbers), dtype=torch.complex128)
        if len(aspects):
            directions = towards_radar(*aspects.unbind(-1)).to(self.centre)
            _, patches, counts = (aspects // SHARED_DEG).unique(dim=0, return_inverse=True, return_counts=True)
            order = patches.argsort(stable=True).to(field.device)
            groups = directions[order].split(counts.tolist())
            fields = on_all_cores(self._patch, groups) if field.is_cpu else [self._patch(g) for g in groups]
            field[order] = torch.cat(fields)
        return field


def scattered_field(
    vertices: TensorLike,
    faces: TensorLike,
    frequencies_hz: TensorLike,
    azimuth_deg: TensorLike,
    elevation_deg: TensorLike,
    *,
    shadowing: bool = True,
    edge_diffraction: bool = False,
    polarisation: str = "HH",
) -> Tensor:
    """The complex field (A, K) that a mesh sends back, with |field|² its radar cross-section in m².

    Takes `vertices` (V, 3) in metres, `faces` (F, 3), frequencies (K,) and aspects (A,). A point at range R
    beyond the origin has phase −2kR. `polarisation` matters only to edge diffraction. There is no gradient.
    """
    vertices = as_tensor(vertices)
    faces = as_tensor(faces).to(vertices.device, torch.long)
    scatterer = Scatterer(vertices, faces, as_tensor(frequencies_hz), shadowing, edge_diffraction, polarisation)
    field = scatterer(as_tensor(azimuth_deg), as_tensor(elevation_deg))
    return field.to(torch.promote_types(vertices.dtype, torch.complex64))
