"""The regularised 2-D complex-log-Fourier transform of Ren & Jiang 2017."""

import math

import torch
from torch import Tensor, nn

from radarid.backend.chunks import map_chunks
from radarid.backend.kernels import can_fuse_frames
from radarid.backend.spectra import bins_around_zero, chunk_rows, magnitude, phase, with_negative_bins
from radarid.backend.tensors import TensorLike, as_float, full_precision
from radarid.doppler.spectrogram import check_window, normalise, regularised_log, regulariser, stft
from radarid.errors import InputError

PAPER_WINDOW, PAPER_BINS, PAPER_RATE = 256, 201, 96_000
PRODUCT_CHUNKS = 8  # of the transform's chunks make an efficient matrix product
KERNEL_CHUNKS = 4  # of them fit in the same memory when kernels do the work


def complex_log(spectra: Tensor, kept: slice, phase_weight: float, regularise: bool) -> Tensor:
    """log(m + C) + j·w·θ (eq. 8) of `spectra` (..., frames, bins), at the bins that are `kept`. Eq. 6 has no C."""
    magnitudes = magnitude(spectra)
    floor = regulariser(magnitudes) if regularise else torch.zeros_like(magnitudes[..., :1])
    level = regularised_log(magnitudes[..., kept], floor)
    angle = phase(spectra, kept).mul_(phase_weight) if phase_weight else torch.zeros_like(level)
    return torch.complex(level, angle)


def complex_log_spectrum(
    clips: Tensor, window: int, hop: int, bins: int, phase_weight: float, regularise: bool
) -> Tensor:
    """|FFT along time| of the complex log spectrogram (eq. 7): (batch, samples) to (batch, bins, frames)."""
    kept = bins_around_zero(bins, window, clips.is_complex())
    logs = complex_log(stft(normalise(clips), window, hop), kept, phase_weight, regularise)
    features = magnitude(torch.fft.fft(logs.mT))
    return features if clips.is_complex() else with_negative_bins(features, window, bins)


def paper_window(sample_rate: float) -> int:
    """The power of two nearest to the paper's 2.67 ms, and 32 samples at least."""
    ideal = sample_rate * PAPER_WINDOW / PAPER_RATE
    below = 2 ** max(5, math.floor(math.log2(ideal)))
    return below if ideal <= 1.5 * below else 2 * below


def paper_bins(window: int) -> int:
    """The paper's share of the bins of `window`, as many either side of zero."""
    return 2 * (window * (PAPER_BINS // 2) // PAPER_WINDOW) + 1


class ComplexLogSpectrum(nn.Module):
    """Real or complex clips (..., samples) to features (..., bins, frames). The defaults are the paper's.

    `hop` defaults to half the window, and `bins` to the paper's share of it.
    """

    def __init__(
        self,
        window: int = PAPER_WINDOW,
        hop: int | None = None,
        bins: int | None = None,
        phase_weight: float = 1 / math.pi,
        regularise: bool = True,
    ) -> None:
        super().__init__()
        check_window(window)
        self.window = window
        self.hop = window // 2 if hop is None else hop
        self.bins = paper_bins(window) if bins is None else bins
        self.phase_weight, self.regularise = phase_weight, regularise
        if self.hop < 1 or not 1 <= self.bins <= window:
            raise InputError(f"hop must be positive and bins from 1 to {window}; got {hop} and {bins}")

    def frames(self, samples: int) -> int:
        """The number of frames in a clip of `samples`."""
        if samples < self.window:
            raise InputError(f"a clip of {samples} samples is shorter than the window of {self.window}")
        return (samples - self.window) // self.hop + 1

    def _features(self, clips: Tensor, matrix: Tensor | None = None) -> Tensor:
        settings = self.window, self.hop, self.bins, float(self.phase_weight), self.regularise
        if can_fuse_frames(clips, self.window):
            from radarid.backend.kernels import transform

            return transform.complex_log_spectrum(clips, *settings, matrix)
        if matrix is not None:  # the product takes more rows at once than the transform does
            return self(clips).flatten(1) @ matrix
        return complex_log_spectrum(clips, *settings)

    def forward(self, clips: TensorLike) -> Tensor:
        clips = as_float(clips)
        frames = self.frames(clips.shape[-1])
        batch = clips.reshape(-1, clips.shape[-1])
        chunks = KERNEL_CHUNKS if can_fuse_frames(batch, self.window) else 1
        features = map_chunks(self._features, batch, rows=chunks * chunk_rows(batch))
        return features.reshape(*clips.shape[:-1], self.bins, frames)

    def project(self, clips: TensorLike, matrix: Tensor) -> Tensor:
        """`self(clips).flatten(-2) @ matrix` for a constant `matrix` (D, M), without ever holding all features."""
        clips = as_float(clips, matrix.device)
        if len(matrix) != (size := self.bins * self.frames(clips.shape[-1])):
            raise InputError(f"fitted on {len(matrix)} features, but these clips give {size}")
        batch = clips.reshape(-1, clips.shape[-1])
        matrix = matrix.detach().to(batch.real)
        chunks = KERNEL_CHUNKS if can_fuse_frames(batch, self.window) else PRODUCT_CHUNKS
        with full_precision(batch):
            rows = map_chunks(lambda chunk: self._features(chunk, matrix), batch, rows=chunks * chunk_rows(batch))
        return rows.reshape(*clips.shape[:-1], matrix.shape[1])

    def extra_repr(self) -> str:
        return f"window={self.window}, hop={self.hop}, bins={self.bins}, phase_weight={self.phase_weight:.3g}"
