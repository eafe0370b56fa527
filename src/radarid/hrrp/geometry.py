"""Directions, aspect angles and triangles."""

import torch
from torch import Tensor


def wrap_deg(angle_deg: Tensor) -> Tensor:
    """The same angle in [−180, 180)."""
    return (angle_deg + 180) % 360 - 180


def mean_azimuth(azimuth_deg: Tensor) -> Tensor:
    """The middle (...,) in [0, 360) of azimuths (..., profiles) that may straddle 0."""
    first = azimuth_deg[..., :1]
    return (first + wrap_deg(azimuth_deg - first)).mean(-1) % 360


def frame_aspects(frames: Tensor, azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
    """The mean azimuth and elevation (batch, 2) of `frames` (batch, profiles, bins). Rows of zeros don't count."""
    is_padding = (frames == 0).all(-1)
    is_padding = is_padding & ~is_padding.all(-1, keepdim=True)
    count = (~is_padding).sum(-1)
    first = azimuth_deg.gather(-1, is_padding.int().argmin(-1, keepdim=True))
    turned = wrap_deg(azimuth_deg - first).masked_fill(is_padding, 0).sum(-1)
    return torch.stack(
        [(first[:, 0] + turned / count) % 360, elevation_deg.masked_fill(is_padding, 0).sum(-1) / count], -1
    )


def towards_radar(azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
    """Unit vectors (..., 3) from the target. Azimuth runs from +x to +y, and elevation towards +z."""
    azimuth, elevation = azimuth_deg.deg2rad(), elevation_deg.deg2rad()
    return torch.stack([elevation.cos() * azimuth.cos(), elevation.cos() * azimuth.sin(), elevation.sin()], -1)


def aspect_angles(
    position_m: Tensor, heading_deg: Tensor, pitch_deg: Tensor, roll_deg: Tensor
) -> tuple[Tensor, Tensor]:
    """The radar's azimuth and elevation (...,) from a target at `position_m` (..., 3) east, north and up of it.

    Heading is clockwise from north. Pitch is positive with the nose up, and roll with the right wing down.
    """
    east, north, up = (-position_m).unbind(-1)
    ahead, left = _turned(east, north, 90 - heading_deg)
    ahead, up = _turned(ahead, up, pitch_deg)
    left, up = _turned(left, up, roll_deg)
    return torch.atan2(left, ahead).rad2deg() % 360, torch.atan2(up, torch.hypot(ahead, left)).rad2deg()


def _turned(x: Tensor, y: Tensor, angle_deg: Tensor) -> tuple[Tensor, Tensor]:
    """A point's coordinates once the axes have turned by `angle_deg`, from x towards y."""
    cos, sin = angle_deg.deg2rad().cos(), angle_deg.deg2rad().sin()
    return x * cos + y * sin, y * cos - x * sin


def across(direction: Tensor) -> tuple[Tensor, Tensor]:
    """The horizontal and vertical unit vectors (3,) at right angles to `direction` (3,)."""
    azimuth = torch.atan2(direction[1], direction[0])
    horizontal = torch.stack([-azimuth.sin(), azimuth.cos(), torch.zeros_like(azimuth)])
    return horizontal, torch.linalg.cross(direction, horizontal)


def area_vectors(triangles: Tensor) -> Tensor:
    """Normals (F, 3) of `triangles` (F, 3 corners, 3), as long as their areas."""
    return torch.linalg.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def bisect(triangles: Tensor, longest: float) -> tuple[Tensor, Tensor]:
    """Halve `triangles` (F, 3, 3) until no edge exceeds `longest`. Also gives each piece's parent."""
    parents = torch.arange(len(triangles), device=triangles.device)
    done = []
    while len(triangles):
        length, edge = torch.linalg.vector_norm(triangles.roll(-1, 1) - triangles, dim=-1).max(1)
        long = length > longest
        done.append((triangles[~long], parents[~long]))
        order = (edge[long, None] + torch.arange(3, device=edge.device)) % 3
        a, b, c = triangles[long].take_along_dim(order.unsqueeze(-1), 1).unbind(1)
        triangles = torch.cat([torch.stack([end, (a + b) / 2, c], 1) for end in (a, b)])
        parents = parents[long].repeat(2)
    return torch.cat([pieces for pieces, _ in done]), torch.cat([parents for _, parents in done])
