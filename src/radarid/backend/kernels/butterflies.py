"""The FFT and the bitonic sort, in registers.

A tile is (DEPTH, rows, LANES). Each row's values lie over the first and last axes: value n of it is at
[n // LANES, row, n % LANES]. The last two axes are the threads, so an exchange along the first is
free, and one along the last is a shuffle. Both networks leave their results in bit-reversed order.
"""

import math

import triton
import triton.language as tl
from torch import Tensor

from radarid.backend.kernels.launching import launch, numbers_of

WARP, VALUES_PER_THREAD = 32, 8
PI = tl.constexpr(math.pi)


def tile_for(width: int, least_rows: int = 1) -> dict[str, int]:
    """The sizes of a tile whose rows hold `width` values, a power of two."""
    lanes = min(WARP, max(1, width // VALUES_PER_THREAD))
    rows = max(least_rows, WARP // lanes)
    return {"BITS": width.bit_length() - 1, "LANES": lanes, "ROWS": rows, "num_warps": rows * lanes // WARP}


@triton.jit
def places(BITS: tl.constexpr, LANES: tl.constexpr):
    """Each value's place (DEPTH, 1, LANES) in its row."""
    return tl.arange(0, (1 << BITS) // LANES)[:, None, None] * LANES + tl.arange(0, LANES)[None, None, :]


@triton.jit
def load_tile(base, at, inside, other):
    """Triton deals a flat load out to the threads in order. Given three axes, it would choose its own way."""
    flat = tl.load(base + tl.ravel(at), tl.ravel(tl.broadcast_to(inside, at.shape)), other)
    return tl.reshape(flat, at.shape)


@triton.jit
def store_tile(base, at, tile, inside):
    tl.store(base + tl.ravel(at), tl.ravel(tile), tl.ravel(tl.broadcast_to(inside, at.shape)))


@triton.jit
def _sign(negative):
    return 1 - 2 * negative.to(tl.float32)


@triton.jit
def reversed_bits(place, BITS: tl.constexpr):
    """The bin that the FFT leaves at `place`."""
    result = tl.zeros_like(place)
    for bit in tl.static_range(BITS):
        result |= ((place >> bit) & 1) << (BITS - 1 - bit)
    return result


@triton.jit
def in_order(tile, BITS: tl.constexpr):
    """What a network left, as (rows, width) in its natural order. This only renames registers."""
    x = tl.permute(tile, (1, 0, 2))
    for bit in tl.static_range(BITS - 1):
        x = tl.permute(tl.reshape(x, (tile.shape[1] << bit, 1 << (BITS - 1 - bit), 2)), (0, 2, 1))
    return tl.reshape(x, (tile.shape[1], 1 << BITS))


@triton.jit
def row_sum(x):
    return tl.sum(tl.sum(x, 0, keep_dims=True), 2, keep_dims=True)


@triton.jit
def _row_max(x):
    return tl.max(tl.max(x, 0, keep_dims=True), 2, keep_dims=True)


@triton.jit
def _partner(x, GAP: tl.constexpr):
    """The value at place n ^ GAP. Integer sums wrap exactly, and the compiler cancels (a + b) − a."""
    STRIDE: tl.constexpr = GAP * x.shape[1] if x.shape[2] <= GAP else GAP
    pairs = tl.reshape(x.to(tl.int32, bitcast=True), (x.numel // (2 * STRIDE), 2, STRIDE))
    return tl.reshape(tl.sum(pairs, 1, keep_dims=True) - pairs, x.shape).to(tl.float32, bitcast=True)


@triton.jit
def half_turn(share):
    """cos and sin of π·share, for a share from 0 to 1. Unlike tl.cos, a series can be hoisted and shared."""
    x = (0.5 - share) * PI
    sine, cosine = tl.zeros_like(x), tl.zeros_like(x)
    for term in tl.static_range(7, 0, -1):
        sine = 1 - sine * (x * x) * (1 / (2 * term * (2 * term + 1)))
        cosine = 1 - cosine * (x * x) * (1 / (2 * term * (2 * term - 1)))
    return tl.where(share == 0, 1.0, x * sine), tl.where(share == 0, 0.0, cosine)


@triton.jit
def _fft_stage(re, im, place, GAP: tl.constexpr):
    upper = (place & GAP) != 0
    sign = _sign(upper)
    re, im = _partner(re, GAP) + sign * re, _partner(im, GAP) + sign * im
    if GAP > 1:
        cos, sin = half_turn(tl.where(upper, place & (GAP - 1), 0) * (1 / GAP))
        if re.shape[2] <= GAP:  # within a thread, the compiler knows which half needs no turn
            re, im = tl.where(upper, re * cos + im * sin, re), tl.where(upper, im * cos - re * sin, im)
        else:
            re, im = re * cos + im * sin, im * cos - re * sin
    return re, im


@triton.jit
def fft(re, im, BITS: tl.constexpr):
    """The DFT of each row, by decimation in frequency."""
    place = places(BITS, re.shape[2])
    for stage in tl.static_range(BITS):
        re, im = _fft_stage(re, im, place, 1 << (BITS - 1 - stage))
    return re, im


@triton.jit
def _bitonic(x, BITS: tl.constexpr, LAST_STEPS: tl.constexpr):
    """Whichever of a pair wants the larger value holds its own negated, so one minimum serves both."""
    place = places(BITS, x.shape[2])
    negated = place < 0
    for level in tl.static_range(1, BITS + 1):
        for step in tl.static_range(level if level < BITS else LAST_STEPS):
            larger = ((place & (1 << (BITS - level + step))) != 0) ^ ((place & ((1 << (BITS - level)) >> 1)) != 0)
            x *= _sign(larger ^ negated)
            x = tl.minimum(x, -1.0 * _partner(x, 1 << (BITS - level + step)), propagate_nan=tl.PropagateNan.ALL)
            negated = larger
    return x * _sign(negated)


@triton.jit
def median(x, BITS: tl.constexpr):
    """The mean (1, rows, 1) of each row's middle two values. The last merge need only part the halves."""
    x = _bitonic(x, BITS, 1)
    upper = (places(BITS, x.shape[2]) & 1) != 0
    return (_row_max(tl.where(upper, -float("inf"), x)) - _row_max(tl.where(upper, -x, -float("inf")))) / 2


@triton.jit(do_not_specialize=["count"])
def sort_kernel(
    values, ordered, count, WIDTH: tl.constexpr, BITS: tl.constexpr, LANES: tl.constexpr, ROWS: tl.constexpr
):
    row, place = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[None, :, None], places(BITS, LANES)
    x = load_tile(values, row * WIDTH + place, (row < count) & (place < WIDTH), float("inf"))
    row, rank = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, 1 << BITS)[None, :]
    tl.store(ordered + row * WIDTH + rank, in_order(_bitonic(x, BITS, BITS), BITS), (row < count) & (rank < WIDTH))


def ascending(x: Tensor) -> Tensor:
    """`x` (..., width), sorted along its last axis. One NaN makes its whole row NaN."""
    x, width = numbers_of(x), x.shape[-1]
    ordered, count, tile = x.new_empty(x.shape), x.numel() // width, tile_for(triton.next_power_of_2(max(2, width)))
    launch(sort_kernel, (triton.cdiv(count, tile["ROWS"]),), x, ordered, count, WIDTH=width, **tile)
    return ordered
