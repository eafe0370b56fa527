"""Lower the sample rate of a stream."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError

# A Kaiser-windowed sinc: flat to 98% of the band, and 80 dB down from 102%. With its half-power point at the
# band's edge, what folds back fills in what the filter takes, so white noise stays white at any ratio.
HALF_WIDTH, BETA, CUTOFF = 128, 8.0, 1.003
MAX_DECIMATION = 2000
BLOCK_MARGINS = 16
DOUBLE_RANGE = 1e9  # past which a sample is a glitch, and is left out
SINGLE_RANGE = 1000  # of amplitudes within a push, up to which single precision will do


@lru_cache(maxsize=64)
def rate_ratio(source_rate: float, rate: float) -> Fraction:
    """`rate / source_rate` as a fraction of small terms, within 0.025%. It may not exceed 1."""
    ratio = Fraction(rate / source_rate).limit_denominator(MAX_DECIMATION)
    if ratio > 1:
        raise InputError(
            f"sampled at {source_rate:g} Hz, too slowly to fill the band of a model at {rate:g} Hz. "
            f"Fit with data.max_hz={source_rate / 2:g} or less"
        )
    if source_rate > MAX_DECIMATION * rate:
        raise InputError(f"sampled at {source_rate:g} Hz, over {MAX_DECIMATION} times the {rate:g} Hz wanted")
    return ratio


@lru_cache(maxsize=16)
def _response(outputs: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The filter's gains (outputs,) from zero up to the new rate, and from minus that rate up to zero."""
    lag = np.fft.fftfreq(2 * outputs, 1 / outputs)  # in halves of an output sample
    taper = np.i0(BETA * np.sqrt(np.maximum(0, 1 - (lag / HALF_WIDTH) ** 2))) * (np.abs(lag) < HALF_WIDTH)
    gains = np.fft.fft(np.sinc(CUTOFF * lag) * taper).real
    above, below = torch.from_numpy(gains / gains[0]).to(dtype).chunk(2)
    return above, below


def _filtered(blocks: Tensor, outputs: int) -> np.ndarray:
    """`blocks` (count, inputs) as (count, outputs), as if each went round in a circle."""
    spectra = torch.fft.fft(blocks, norm="forward")
    above, below = _response(outputs, spectra.dtype)
    filtered = torch.fft.ifft(spectra[:, :outputs] * above + spectra[:, -outputs:] * below, norm="forward").numpy()
    return filtered if blocks.is_complex() else filtered.real


class Resampler:
    """Lower the rate of a stream by `ratio`. The output has no delay, and both ends are held level.

    It filters overlapping blocks in the frequency domain. Lengths are counted in periods: `ratio.denominator`
    inputs, which give `ratio.numerator` outputs.
    """

    def __init__(self, ratio: Fraction) -> None:
        self.outputs, self.inputs = ratio.numerator, ratio.denominator
        self.margin = math.ceil(HALF_WIDTH / self.outputs)
        self.pending: np.ndarray | None = None

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        """The outputs that finite `samples` complete. After the `last` chunk, a few too many may follow."""
        if self.pending is None:
            self.pending = samples[:1].repeat(self.margin * self.inputs)
        held = len(self.pending) + len(samples)
        ready = -(-held // self.inputs) - self.margin if last else held // self.inputs - 2 * self.margin
        if ready <= 0:
            self.pending = np.concatenate([self.pending, samples])
            return samples[:0]
        block = 1 << (min(ready + 2 * self.margin, BLOCK_MARGINS * self.margin) - 1).bit_length()
        step = block - 2 * self.margin
        filling = (-(-ready // step) * step + 2 * self.margin) * self.inputs - held
        end = (samples if len(samples) else self.pending)[-1:]
        signal = np.concatenate([self.pending, samples, end.repeat(max(0, filling))])
        self.pending = signal[ready * self.inputs : held].copy()
        blocks = torch.from_numpy(self._precise_enough(signal)).unfold(0, block * self.inputs, step * self.inputs)
        edge = self.margin * self.outputs
        kept = _filtered(blocks, block * self.outputs)[:, edge:-edge]
        return kept.astype(signal.dtype).ravel()[: ready * self.outputs]

    def _precise_enough(self, signal: np.ndarray) -> np.ndarray:
        """An FFT spreads its rounding over a whole block, where that of a loud stretch could drown a faint one."""
        size = self.margin * self.inputs
        pieces = signal[: len(signal) // size * size].reshape(-1, size).view(signal.real.dtype)
        spans = pieces.max(1).astype(float) - pieces.min(1)
        drowned = (spans > 0) & (spans * SINGLE_RANGE < spans.max())
        if not drowned.any():
            return signal
        signal = signal.astype(np.result_type(signal, float))
        return np.where(np.abs(signal) > DOUBLE_RANGE * np.quantile(spans[spans > 0], 0.5, method="lower"), 0, signal)
