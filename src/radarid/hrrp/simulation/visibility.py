"""How much of each facet the radar can see, by a depth buffer. Normals play no part, so winding can't."""

from collections.abc import Iterator

import torch
from torch import Tensor

from radarid.hrrp.geometry import across, area_vectors

FRAGMENTS = 250_000  # samples of all facets, hidden ones too, that set the size of a pixel
MAX_PIXELS = 1_000_000
MAX_SIDE = 4096
BATCH_PIXELS = 1 << 23  # in the boxes of the facets that are drawn at once
INDEX_BITS = 28
DEPTHS = 1 << 22
OFFSET = 0.0137  # of a pixel: keeps the samples off the edges of meshes that are drawn on a grid


def _runs(first: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Each integer from `first[i]` up to `stop[i]`, for all i, and the i that it belongs to."""
    counts = (stop - first).clamp_min_(0)
    owner = torch.repeat_interleave(counts)
    starts = first - counts.cumsum(0) + counts
    return torch.arange(len(owner), dtype=first.dtype, device=first.device) + starts.index_select(0, owner), owner


def _slopes(x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The change of each facet's depth (F,) per pixel across and up."""
    dx, dy, dz = x[1:] - x[0], y[1:] - y[0], z[1:] - z[0]
    area = dx[0] * dy[1] - dx[1] * dy[0]
    return (dz[0] * dy[1] - dz[1] * dy[0]) / area, (dx[0] * dz[1] - dx[1] * dz[0]) / area


def _fragments(x: Tensor, y: Tensor, z: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pixel, facet and depth of every sample inside a triangle. Corners (3, F) are in pixels."""
    rows, facets = _runs(y.amin(0).ceil().long(), y.amax(0).ceil().long())
    slopes = _slopes(x, y, z)
    depth = z[0].index_select(0, facets)
    x, y = (corners.gather(1, facets.expand(3, -1)) for corners in (x, y))
    y = y - rows
    next_x, next_y = x.roll(-1, 0), y.roll(-1, 0)
    # Written so that two facets get the very same crossing on the edge that they share.
    crossings = (x * next_y - next_x * y) / (next_y - y)
    missed = (y > 0) == (next_y > 0)
    left, right = crossings.masked_fill(missed, MAX_SIDE).amin(0), crossings.masked_fill(missed, 0).amax(0)
    columns, spans = _runs(left.ceil().long(), right.ceil().long())
    along, up = (slope.index_select(0, facets) for slope in slopes)
    at_left = depth + along * (left - x[0]) - up * y[0]
    along, at_left, left = (values.index_select(0, spans) for values in (along, at_left, left))
    depths = (at_left + along * (columns - left)).nan_to_num_(0).clamp_(0, DEPTHS)
    return (rows * width).index_select(0, spans) + columns, facets.index_select(0, spans), depths


def _batches(x: Tensor, y: Tensor) -> Iterator[slice]:
    boxes = ((x.amax(0) - x.amin(0) + 1) * (y.amax(0) - y.amin(0) + 1)).cumsum(0) // BATCH_PIXELS
    stops = boxes.unique_consecutive(return_counts=True)[1].cumsum(0).tolist()
    return (slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False))


def _unsampled_shares(x: Tensor, y: Tensor, z: Tensor, nearest: Tensor, width: int, pixel: float) -> Tensor:
    """A facet that falls between the samples is judged by its plane, at the four samples around it."""
    along, up = _slopes(x, y, z)
    middle_x, middle_y = x.mean(0), y.mean(0)
    corner = middle_y.long() * width + middle_x.long()
    depth = z.mean(0) - along * middle_x.frac() - up * middle_y.frac() + pixel / 4
    in_front = [
        depth + along * right + up * above >= nearest.index_select(0, corner + (above * width + right)) >> INDEX_BITS
        for right, above in ((0, 0), (1, 0), (0, 1), (1, 1))
    ]
    return torch.stack(in_front).float().mean(0)


class Shadows:
    """The visible share of each of `triangles` (F, 3 corners, 3), which lie around the origin."""

    def __init__(self, triangles: Tensor) -> None:
        self.corners = triangles.permute(2, 1, 0).float().contiguous()  # (xyz, corner, facet)
        self.areas = area_vectors(triangles).float()
        self.radius = float(triangles.norm(dim=-1).max())

    def _project(self, direction: Tensor) -> tuple[Tensor, Tensor, Tensor, float]:
        """Corners (3, F) in pixels across and up, and in steps of depth, and a pixel's width in such steps."""
        view = torch.stack([*across(direction), direction]).float()
        # Sums of products, since a matrix product may round one vertex differently in two facets.
        x, y, z = (a * self.corners[0] + b * self.corners[1] + c * self.corners[2] for a, b, c in view)
        x, y = x - x.min(), y - y.min()
        width, height, area = torch.stack([x.max(), y.max(), (self.areas @ view[2]).abs().sum()]).tolist()
        pixel = max((area / FRAGMENTS) ** 0.5, (width * height / MAX_PIXELS) ** 0.5, 2 * self.radius / (MAX_SIDE - 4))
        z = (z / self.radius + 1) * (DEPTHS / 2)
        return x / pixel + OFFSET, y / pixel + OFFSET, z, pixel / self.radius * (DEPTHS / 2)

    def __call__(self, direction: Tensor) -> Tensor:
        """Shares (F,) from 0 to 1, for a radar along `direction` (3,)."""
        x, y, z, pixel = self._project(direction)
        width, height = int(x.max()) + 2, int(y.max()) + 2
        # Depth and facet share one integer, so a single maximum finds the nearest facet at each pixel.
        nearest = torch.zeros(width * height, dtype=torch.long, device=x.device)
        drawn = torch.zeros(x.shape[1], dtype=torch.long, device=x.device)
        for part in _batches(x, y):
            pixels, facets, depths = _fragments(x[:, part], y[:, part], z[:, part], width)
            drawn[part] = facets.bincount(minlength=part.stop - part.start)
            nearest.scatter_reduce_(0, pixels, (depths.long() << INDEX_BITS) + (facets + (part.start + 1)), "amax")
        seen = (nearest & ((1 << INDEX_BITS) - 1)).bincount(minlength=len(drawn) + 1)[1:]
        return torch.where(drawn > 0, seen / drawn, _unsampled_shares(x, y, z, nearest, width, pixel))
