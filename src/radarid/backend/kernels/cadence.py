"""The transform along time as a matrix product on tensor cores, alone or fused with SRA's projection."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.chunks import constant
from radarid.backend.kernels.launching import launch, numbers_of

SERIES, TURNS = tl.constexpr(64), tl.constexpr(8)
CLIPS, PARTS, COLUMNS = tl.constexpr(128), tl.constexpr(8), tl.constexpr(128)
STEP = tl.constexpr(64)


def _halves(matrix: Tensor) -> Tensor:
    """Two half-precision matrices (2, ...) whose sum is `matrix` to 22 bits."""
    halves = matrix.new_empty(2, *matrix.shape, dtype=torch.float16)
    halves[0] = matrix
    torch.sub(matrix, halves[0], out=halves[1])
    return halves


@triton.jit
def _load_halves(halves, at, size):
    return tl.load(halves + at), tl.load(halves + size + at)


@triton.jit
def _add_product(total, x, halves):
    """total + x·M, for M in `_halves`. Three half-precision products give float32's precision."""
    high = x.to(tl.float16)
    total = tl.dot((x - high.to(tl.float32)).to(tl.float16), halves[0], total)
    return tl.dot(high, halves[0], tl.dot(high, halves[1], total))


def _sizes(frames: int) -> dict[str, int]:
    """Tiles are powers of two. A series's parts are taken in two, HEAD and TAIL, which wastes less than one."""
    padded = max(16, triton.next_power_of_2(frames))
    return {"FRAMES": frames, "HEAD": padded, "TAIL": max(16, triton.next_power_of_2(max(1, 2 * frames - padded)))}


@constant
def _dft(frames: int, device: torch.device) -> Tensor:
    """The DFT as `_halves` of a real square matrix from interleaved parts to interleaved parts, padded with zeros."""
    matrix = torch.fft.fft(torch.eye(frames, dtype=torch.float64))
    real = torch.view_as_real(torch.stack([matrix, 1j * matrix], 1)).reshape(2 * frames, 2 * frames)
    return _halves(pad(real, (0, 2 * (_sizes(frames)["HEAD"] - frames)) * 2)).to(device)


@triton.jit
def _load_dft(dft, HEAD: tl.constexpr, TAIL: tl.constexpr):
    columns = tl.arange(0, 2 * HEAD)[None, :]
    head = _load_halves(dft, tl.arange(0, HEAD)[:, None] * (2 * HEAD) + columns, 4 * HEAD * HEAD)
    return head, _load_halves(dft, tl.arange(HEAD, HEAD + TAIL)[:, None] * (2 * HEAD) + columns, 4 * HEAD * HEAD)


@triton.jit
def _features(starts, inside, head, tail, FRAMES: tl.constexpr):
    """|DFT| (rows, HEAD) of the series that begin at the pointers `starts` (rows, 1)."""
    HEAD: tl.constexpr = head[0].shape[0]
    early, late = tl.arange(0, HEAD)[None, :], HEAD + tl.arange(0, tail[0].shape[0])[None, :]
    x = tl.load(starts + early, inside & (early < 2 * FRAMES), 0.0)
    y = tl.load(starts + late, inside & (late < 2 * FRAMES), 0.0)
    total = _add_product(_add_product(tl.zeros((starts.shape[0], 2 * HEAD), tl.float32), x, head), y, tail)
    re, im = tl.split(tl.reshape(total, (starts.shape[0], HEAD, 2)))
    return tl.sqrt(re * re + im * im)


@triton.jit(do_not_specialize=["count"])
def cadence_kernel(logs, dft, features, count, FRAMES: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr):
    head, tail = _load_dft(dft, HEAD, TAIL)
    cadence = tl.arange(0, HEAD)[None, :]
    for turn in range(TURNS):
        series = (tl.program_id(0).to(tl.int64) * TURNS + turn) * SERIES + tl.arange(0, SERIES)[:, None]
        found = _features(logs + series * (2 * FRAMES), series < count, head, tail, FRAMES)
        tl.store(features + series * FRAMES + cadence, found, (series < count) & (cadence < FRAMES))


def magnitudes(logs: Tensor) -> Tensor:
    """|FFT| along the last axis of `logs` (batch, bins, frames), whose values half precision can span."""
    frames, count = logs.shape[-1], logs.shape[0] * logs.shape[1]
    features = logs.new_empty(logs.shape, dtype=torch.float32)
    grid = (triton.cdiv(count, SERIES.value * TURNS.value),)
    arguments = numbers_of(logs), _dft(frames, logs.device), features, count
    launch(cadence_kernel, grid, *arguments, **_sizes(frames), num_warps=4, num_stages=2)
    return features


@triton.jit(do_not_specialize=["count"])
def projection_kernel(
    logs, dft, weights, sums, count, BINS: tl.constexpr, FRAMES: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr
):
    """Each program takes many clips through a share of the bins, so that it reads the weights once for them all."""
    SHARE: tl.constexpr = (BINS + PARTS - 1) // PARTS
    clip, part = tl.program_id(0).to(tl.int64) * CLIPS + tl.arange(0, CLIPS)[:, None], tl.program_id(1)
    columns = tl.arange(0, COLUMNS)[None, :]
    head, tail = _load_dft(dft, HEAD, TAIL)
    total = tl.zeros((CLIPS, COLUMNS), tl.float32)
    for doppler in range(part * SHARE, tl.minimum(BINS, (part + 1) * SHARE)):
        found = _features(logs + (clip * BINS + doppler) * (2 * FRAMES), clip < count, head, tail, FRAMES)
        at = (doppler * HEAD + tl.arange(0, HEAD)[:, None]) * COLUMNS + columns
        total = _add_product(total, found, _load_halves(weights, at, BINS * HEAD * COLUMNS))
    tl.store(sums + (clip * PARTS + part) * COLUMNS + columns, total, clip < count)


@triton.jit(do_not_specialize=["count"])
def product_kernel(features, weights, sums, count, SIZE: tl.constexpr, PADDED: tl.constexpr, WIDTH: tl.constexpr):
    """Programs that share clips are neighbours, so that all but the first find the features in the cache."""
    clip = (tl.program_id(0) // (WIDTH // COLUMNS)).to(tl.int64) * CLIPS + tl.arange(0, CLIPS)[:, None]
    columns = tl.program_id(0) % (WIDTH // COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    part, step = tl.program_id(1), tl.arange(0, STEP)
    total = tl.zeros((CLIPS, COLUMNS), tl.float32)
    for turn in range(PADDED // (PARTS * STEP)):
        at = part * (PADDED // PARTS) + turn * STEP + step
        x = tl.load(features + clip * SIZE + at[None, :], (clip < count) & (at[None, :] < SIZE), 0.0)
        total = _add_product(total, x, _load_halves(weights, at[:, None] * WIDTH + columns, PADDED * WIDTH))
    tl.store(sums + (clip * PARTS + part) * WIDTH + columns, total, clip < count)


def projected(logs: Tensor, matrix: Tensor) -> Tensor:
    """`magnitudes(logs).flatten(1) @ matrix`.

    With one tile of columns, the features never reach memory. With more, it is cheaper to store them than to
    compute them again for each tile.
    """
    (count, bins, frames), (size, columns) = logs.shape, matrix.shape
    scale = torch.linalg.vector_norm(matrix, torch.inf, dim=0).clamp_min(1e-30) / 1024  # mid-range, for half precision
    weights = pad(matrix / scale, (0, -columns % COLUMNS.value))
    width, blocks = weights.shape[1], triton.cdiv(count, CLIPS.value)
    sums = matrix.new_empty(count, PARTS.value, width)
    if width == COLUMNS.value:
        sizes = _sizes(frames)
        weights = _halves(pad(weights.reshape(bins, frames, width), (0, 0, 0, sizes["HEAD"] - frames)))
        arguments = numbers_of(logs), _dft(frames, logs.device), weights, sums, count, bins
        launch(projection_kernel, (blocks, PARTS.value), *arguments, **sizes, num_warps=8)
    else:
        weights = _halves(pad(weights, (0, 0, 0, -size % (PARTS.value * STEP.value))))
        grid = (blocks * width // COLUMNS.value, PARTS.value)
        launch(product_kernel, grid, magnitudes(logs), weights, sums, count, size, *weights.shape[1:], num_warps=8)
    return sums[..., :columns].sum(1) * scale
