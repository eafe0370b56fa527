"""First-order edge diffraction: the part of a wedge's field that physical optics misses (Ufimtsev's fringe)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from radarid.hrrp.geometry import across

LEAST_BEND = math.radians(30)  # a gentler fold is taken for a smooth surface, cut into facets


def fringe_coefficients(angle: Tensor, n: Tensor) -> tuple[Tensor, Tensor]:
    """Backscatter coefficients with E and with H along the edge of a wedge whose outside spans n·π.

    `angle` is the radar's bearing from one face. They are Keller's coefficients less those of physical
    optics. Both have the same pole where a face is seen square on, so that point is sidestepped.
    """
    square_on = ((angle - math.pi / 2).abs() < 1e-4) | ((n * math.pi - angle - math.pi / 2).abs() < 1e-4)
    angle = angle + 3e-4 * square_on
    numerator = torch.sin(math.pi / n) / n
    cosine = torch.cos(math.pi / n)
    shadow = numerator / (cosine - 1)
    reflection = numerator / (cosine - torch.cos(2 * angle / n))
    optics = sum(torch.where(side < math.pi, side.tan() / 2, 0) for side in (angle, n * math.pi - angle))
    return shadow - reflection - optics, shadow + reflection + optics


def _shared_sides(triangles: Tensor) -> tuple[Tensor, Tensor]:
    """The two facets' sides (E,) that meet at each edge, as 3·facet + corner. A rim has the same side twice."""
    grain = 1e-7 * triangles.abs().max()
    _, ids = (triangles.flatten(0, 1) / grain).round().unique(dim=0, return_inverse=True)
    ids = ids.view(-1, 3)
    keys = (torch.minimum(ids, ids.roll(-1, 1)) * (ids.max() + 1) + torch.maximum(ids, ids.roll(-1, 1))).flatten()
    order = keys.argsort(stable=True)
    counts = keys[order].unique_consecutive(return_counts=True)[1]
    last = (counts.cumsum(0) - 1)[counts <= 2]  # where three facets meet, there is no wedge
    return order[last - counts[counts <= 2] + 1], order[last]


class Edges:
    """The rims and sharp folds of `triangles` (F, 3 corners, 3), found from their positions alone."""

    def __init__(self, triangles: Tensor) -> None:
        one, other = _shared_sides(triangles)
        start, stop, apex = (triangles.roll(-step, 1).flatten(0, 1) for step in range(3))
        tangents = normalize(stop[one] - start[one], dim=-1)
        faces = [apex[side] - start[side] for side in (one, other)]
        first, second = (normalize(f - tangents * (f * tangents).sum(-1, True), dim=-1) for f in faces)
        inside = (first * second).sum(-1).clamp(-1, 1).acos()
        outward = torch.linalg.cross(tangents, first)
        outward = torch.where((outward * second).sum(-1, True) > 0, -outward, outward)
        sharp = inside < math.pi - LEAST_BEND
        self.ends = torch.stack([start[one], stop[one]])[:, sharp]  # (2, E, 3)
        self.lengths = torch.linalg.vector_norm(self.ends[1] - self.ends[0], dim=-1)
        self.axes = torch.stack([tangents, first, outward])[:, sharp]  # (3, E, 3)
        self.n = 2 - inside[sharp] / math.pi
        self.facets = torch.stack([one, other])[:, sharp] // 3

    def strengths(self, direction: Tensor, polarisation: str) -> Tensor:
        """Each edge's field (E,) in metres, as if all its length were at one range."""
        electric, magnetic = across(direction)[:: 1 if polarisation == "HH" else -1]
        angle = torch.atan2(self.axes[2] @ direction, self.axes[1] @ direction) % (2 * math.pi)
        soft, hard = fringe_coefficients(angle, self.n)
        e_along, h_along = (self.axes[0] @ electric).square(), (self.axes[0] @ magnetic).square()
        mixed = (hard * h_along - soft * e_along) / (e_along + h_along).clamp_min(1e-6)
        return torch.where(angle <= self.n * math.pi, mixed, 0) * self.lengths / math.sqrt(math.pi)
