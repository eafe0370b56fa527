"""The matcher's two heavy steps, for whole batches and with no wait for the host."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from radarid.backend.kernels.butterflies import WARP, load_tile, row_sum, store_tile
from radarid.backend.kernels.launching import launch, numbers_of

MAX_SWEEPS = tl.constexpr(30)
# Convergence is quadratic, so a sweep whose squared cosines all start below this ends at rounding.
SETTLED = {torch.float32: 1e-8, torch.float64: 1e-17}
LANES, TILE_VALUES = tl.constexpr(8), 8192


@triton.jit(do_not_specialize=["size"])
def jacobi_kernel(matrices, size, SETTLED: tl.constexpr, WIDTH: tl.constexpr, PAIRS: tl.constexpr):
    """Rotate the rows of a matrix (size, WIDTH) in pairs, until all are orthogonal (Hestenes's method)."""
    matrix = matrices + tl.program_id(0).to(tl.int64) * size * WIDTH
    column = tl.arange(0, WIDTH // LANES)[:, None, None] * LANES + tl.arange(0, LANES)[None, None, :]
    ring = (size - 1) | 1  # a round robin: all rows but the last stand in a ring, and meet those opposite
    sweeps_left = MAX_SWEEPS
    while sweeps_left > 0:
        moved = tl.zeros((1, PAIRS, 1), tl.int32)
        for turn in range(ring):
            for first in range(0, (ring + 1) // 2, PAIRS):
                pair = first + tl.arange(0, PAIRS)[None, :, None]
                p, q = (turn + pair) % ring, tl.where(pair == 0, ring, (turn + ring - pair) % ring)
                inside = (2 * pair < ring) & (q < size)
                p, q = p * WIDTH + column, q * WIDTH + column
                a, b = load_tile(matrix, p, inside, 0.0), load_tile(matrix, q, inside, 0.0)
                aa, bb, ab = row_sum(a * a), row_sum(b * b), row_sum(a * b)
                moved |= (ab * ab > SETTLED * aa * bb).to(tl.int32)
                half = (bb - aa) / 2
                reach = tl.abs(half) + tl.sqrt(half * half + ab * ab)
                tan = tl.where(half < 0, -ab, ab) / tl.where(reach == 0, 1.0, reach)
                cos = 1 / tl.sqrt(1 + tan * tan)
                store_tile(matrix, p, cos * (a - tan * b), inside)
                store_tile(matrix, q, cos * (b + tan * a), inside)
            tl.debug_barrier()
        sweeps_left = (sweeps_left - 1) * tl.max(moved)


def eigh_descending(grams: Tensor) -> tuple[Tensor, Tensor]:
    """The same as `linalg.eigh_descending`, for positive semi-definite `grams` (batch, size, size).

    Once the columns of a Cholesky factor are made orthogonal, they are the eigenvectors, and their squared
    lengths are the eigenvalues (Veselić & Hari 1989).
    """
    size, info = grams.shape[-1], torch.finfo(grams.dtype)
    trace = grams.diagonal(dim1=1, dim2=2).sum(1, keepdim=True)
    scaled = grams / trace.masked_fill(trace == 0, 1).unsqueeze(2)
    shift = 16 * info.eps  # outweighs rounding, so that a singular matrix has a factor too
    scaled.diagonal(dim1=1, dim2=2).add_(shift)
    width = max(16, triton.next_power_of_2(size))
    rows = grams.new_zeros(len(grams), size, width)
    rows[..., :size] = torch.linalg.cholesky_ex(scaled).L.mT
    pairs = min(width // 2, TILE_VALUES // width)
    launch(
        jacobi_kernel,
        (len(grams),),
        rows,
        size,
        SETTLED[grams.dtype],
        width,
        pairs,
        num_warps=pairs * LANES.value // WARP,
    )
    lengths, order = torch.linalg.vector_norm(rows, dim=2).sort(descending=True)
    vectors = rows[..., :size].take_along_dim(order.unsqueeze(2), 1) / lengths.unsqueeze(2)
    return (lengths.square() - shift) * trace, vectors.mT


@triton.jit(do_not_specialize=["targets", "rank", "height", "shifts"])
def captured_kernel(
    signals, counts, vectors, captured, targets, rank, height, shifts, BINS: tl.constexpr, ROWS: tl.constexpr
):
    """Each program takes some library vectors against one frame at one shift, and stops at the frame's K."""
    which, first = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64) * ROWS
    count, row, step = tl.load(counts + which // shifts), first + tl.arange(0, ROWS), tl.arange(0, 32)
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, tl.where(first < count * targets, count, 0), 32):
        cosines = tl.zeros((ROWS, 32), tl.float32)
        for offset in range(0, BINS, 32):
            at = offset + step[None, :]
            library = tl.load(vectors + row[:, None] * BINS + at, (row[:, None] < rank * targets) & (at < BINS), 0.0)
            own = start + step[:, None]
            signal = tl.load(signals + (which * height + own) * BINS + at, (own < count) & (at < BINS), 0.0)
            cosines = tl.dot(library, tl.trans(signal), cosines, input_precision="tf32x3")
        total += tl.sum(cosines * cosines, 1)
    tl.store(captured + which * rank * targets + row, total, row < rank * targets)


def captured(signals: Tensor, counts: Tensor, vectors: Tensor) -> Tensor:
    """The same as `hrrp.subspace.captured`, up to each frame's count. What lies past that has no meaning."""
    (batch, shifts, height, bins), (rank, targets, _) = signals.shape, vectors.shape
    found, rows = signals.new_empty(batch, shifts, rank, targets), 128
    arguments = numbers_of(signals), counts, numbers_of(vectors), found, targets, rank, height, shifts, bins, rows
    launch(captured_kernel, (batch * shifts, triton.cdiv(rank * targets, rows)), *arguments)
    return found.mT
