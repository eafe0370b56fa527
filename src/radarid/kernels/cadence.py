"""The transform along time as a matrix product on tensor cores, alone or fused with SRA's projection."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from radarid.chunks import constant
from radarid.kernels.launching import launch, numbers_of

STEP = tl.constexpr(16)
TUNE = dict(ROWS=128, num_warps=8, num_stages=2)
TUNE2 = dict(ROWS=128, num_warps=8, num_stages=1)


def _halves(matrix: Tensor) -> Tensor:
    """Two half-precision matrices (2, ...) whose sum is `matrix` to 22 bits."""
    return torch.stack([matrix.half(), (matrix - matrix.half()).half()])


@triton.jit
def _add_product(total, x, halves, second):
    """total + x·M, for M in `_halves`. Three half-precision products give float32's precision."""
    high, matrix = x.to(tl.float16), tl.load(halves)
    total = tl.dot((x - high.to(tl.float32)).to(tl.float16), matrix, total)
    return tl.dot(high, matrix, tl.dot(high, tl.load(halves + second), total))


@constant
def _dft(frames: int, device: torch.device) -> Tensor:
    """The DFT as `_halves` of a real matrix from interleaved parts to interleaved parts, padded with zeros."""
    matrix = torch.fft.fft(torch.eye(frames, dtype=torch.float64))
    real = torch.view_as_real(torch.stack([matrix, 1j * matrix], 1)).reshape(2 * frames, 2 * frames)
    return _halves(pad(real, (0, 2 * (_padded(frames) - frames), 0, -2 * frames % STEP.value))).to(device)


def _padded(frames: int) -> int:
    return max(STEP.value, triton.next_power_of_2(frames))


@triton.jit
def _features(logs, series, inside, dft, FRAMES: tl.constexpr, PADDED: tl.constexpr):
    """|DFT| (rows, PADDED) of the `series` (rows, 1) of `logs`."""
    LENGTH: tl.constexpr = (2 * FRAMES + STEP - 1) // STEP * STEP
    step, columns = tl.arange(0, STEP), tl.arange(0, 2 * PADDED)[None, :]
    total = tl.zeros((series.shape[0], 2 * PADDED), tl.float32)
    for start in tl.static_range(0, LENGTH, STEP):
        at = start + step[None, :]
        x = tl.load(logs + series * (2 * FRAMES) + at, inside & (at < 2 * FRAMES), 0.0)
        total = _add_product(total, x, dft + (start + step[:, None]) * (2 * PADDED) + columns, LENGTH * 2 * PADDED)
    re, im = tl.split(tl.reshape(total, (series.shape[0], PADDED, 2)))
    return tl.sqrt(re * re + im * im)


@triton.jit(do_not_specialize=["count"])
def cadence_kernel(logs, dft, features, count, FRAMES: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr):
    series, cadence = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, PADDED)[None, :]
    found = _features(logs, series, series < count, dft, FRAMES, PADDED)
    tl.store(features + series * FRAMES + cadence, found, (series < count) & (cadence < FRAMES))


def magnitudes(logs: Tensor) -> Tensor:
    """|FFT| along the last axis of `logs` (batch, bins, frames), whose values half precision can span."""
    frames, count = logs.shape[-1], logs.shape[0] * logs.shape[1]
    features = logs.new_empty(logs.shape, dtype=torch.float32)
    arguments = numbers_of(logs), _dft(frames, logs.device), features, count, frames, _padded(frames)
    launch(cadence_kernel, (triton.cdiv(count, TUNE["ROWS"]),), *arguments, **TUNE)
    return features


@triton.jit(do_not_specialize=["count"])
def projected_kernel(
    logs, dft, weights, sums, count, BINS: tl.constexpr, SPAN: tl.constexpr, FRAMES: tl.constexpr, PADDED: tl.constexpr,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr,
):
    clip, part = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(1)
    columns = tl.program_id(2) * 128 + tl.arange(0, 128)[None, :]
    total = tl.zeros((ROWS, 128), tl.float32)
    for doppler in range(part * SPAN, tl.minimum(BINS, (part + 1) * SPAN)):
        found = _features(logs, clip * BINS + doppler, clip < count, dft, FRAMES, PADDED)
        at = (doppler * PADDED + tl.arange(0, PADDED)[:, None]) * COLUMNS + columns
        total = _add_product(total, found, weights + at, BINS * PADDED * COLUMNS)
    tl.store(sums + (clip * tl.num_programs(1) + part) * COLUMNS + columns, total, clip < count)


def prepare(projection: Tensor, bins: int, frames: int) -> tuple[Tensor, Tensor]:
    scale = projection.abs().amax(0) / 1024
    weights = pad((projection / scale).view(bins, frames, -1), (0, -len(scale) % 128, 0, _padded(frames) - frames))
    return _halves(weights), scale


def projected(logs: Tensor, weights: Tensor, scale: Tensor) -> Tensor:
    count, bins, frames = logs.shape
    columns, parts = weights.shape[-1], 8
    sums = logs.new_empty(count, parts, columns, dtype=torch.float32)
    arguments = numbers_of(logs), _dft(frames, logs.device), weights, sums, count, bins, triton.cdiv(bins, parts)
    launch(projected_kernel, (triton.cdiv(count, TUNE2["ROWS"]), parts, columns // 128), *arguments, frames, _padded(frames), columns, **TUNE2)
    return sums.sum(1)[:, : len(scale)] * scale
