"""The regularised 2-D complex-log-Fourier transform of Ren & Jiang 2017."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from radarid.backend.chunks import constant, is_plain_cpu, map_chunks
from radarid.backend.kernels import can_fuse, can_fuse_cadence, can_fuse_frames
from radarid.backend.spectra import Array, fourier, is_complex, joined, library, magnitude, picked
from radarid.backend.tensors import as_float, full_precision
from radarid.doppler.spectrogram import check_window, chunk_rows, noise_floor, phase, regularised_log, stft
from radarid.errors import InputError

PAPER_WINDOW, PAPER_BINS, PAPER_RATE = 256, 201, 96_000
PRODUCT_CHUNKS = 8  # of the transform's chunks make an efficient matrix product
FEW_FEATURES = 16_000  # up to which NumPy's quicker calls outweigh torch's quicker arithmetic


@constant
def _mirror(window: int, bins: int, frames: int, xp: Any, device: Any) -> Any:
    """Where each feature of a real clip lies among those of its bins from 0 up."""
    doppler = xp.arange(bins, device=device)[:, None] - bins // 2
    cadence = xp.arange(frames, device=device)
    conjugate = (doppler < 0) & (doppler > -window // 2)  # conjugating a series reverses its spectrum
    return (abs(doppler) * frames + xp.where(conjugate, (frames - cadence) % frames, cadence)).flatten()


def complex_log(clips: Array, window: int, hop: int, bins: int, phase_weight: float, regularise: bool) -> Array:
    """log(m + C) + j·w·θ (eq. 8): (batch, samples) to (batch, bins, frames). Real clips give the bins from 0 up."""
    spectra = stft(clips, window, hop, normalised=True)
    first = window // 2 - bins // 2
    kept = slice(first, first + bins) if is_complex(clips) else slice(bins // 2 + 1)
    magnitudes = magnitude(spectra)
    floor = noise_floor(magnitudes) if regularise else 0.0
    magnitudes = magnitudes[..., kept]
    angle = phase(spectra, kept, magnitudes) if phase_weight else library(clips).zeros_like(magnitudes)
    del spectra  # what follows can have its place in the cache
    angle *= phase_weight
    return joined(regularised_log(magnitudes, floor), angle).mT


def complex_log_spectrum(
    clips: Array, window: int, hop: int, bins: int, phase_weight: float, regularise: bool
) -> Array:
    """|FFT over time| of `complex_log` (eq. 7): (batch, samples) to (batch, bins, frames)."""
    features = magnitude(fourier(complex_log(clips, window, hop, bins, phase_weight, regularise)))
    if is_complex(clips):
        return features
    frames = features.shape[-1]
    index = _mirror(window, bins, frames, library(clips), clips.device)
    return picked(features.reshape(-1, features.shape[1] * frames), index).reshape(-1, bins, frames)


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

    def _settings(self) -> tuple[int, int, int, float, bool]:
        return self.window, self.hop, self.bins, float(self.phase_weight), self.regularise

    def _features(self, clips: Tensor, matrix: Tensor | None = None) -> Tensor:
        if can_fuse_frames(clips, self.window):
            from radarid.backend.kernels import cadence, spectrogram

            logs = spectrogram.complex_log(clips, *self._settings())
            if not can_fuse_cadence(logs, self.phase_weight):
                features = magnitude(fourier(logs))
            elif matrix is not None and can_fuse(matrix):
                return cadence.projected(logs, matrix)
            else:
                features = cadence.magnitudes(logs)
        else:
            features = complex_log_spectrum(clips, *self._settings())
        return features if matrix is None else features.flatten(1) @ matrix

    def _features_into(self, clips: Tensor, features: np.ndarray) -> None:
        np.abs(fourier(complex_log(clips, *self._settings())).numpy(), out=features)

    def _rows(self, clips: Tensor) -> int:
        return chunk_rows(clips) * (4 if can_fuse_frames(clips, self.window) else 1)  # kernels hold far less

    def forward(self, clips: Tensor) -> Tensor:
        shape = (*clips.shape[:-1], self.bins, self.frames(clips.shape[-1]))
        if is_plain_cpu(clips) and 0 < math.prod(shape) * (1 + clips.is_complex()) <= FEW_FEATURES:
            with np.errstate(all="ignore"):  # NaN in, NaN out
                few = as_float(clips).numpy(force=True).reshape(-1, clips.shape[-1])
                return torch.from_numpy(complex_log_spectrum(few, *self._settings()).reshape(shape))
        batch = as_float(clips).reshape(-1, clips.shape[-1])
        into = self._features_into if batch.is_complex() else None  # real clips' features are still to be mirrored
        return map_chunks(self._features, batch, self._rows(batch), into).reshape(shape)

    def project(self, clips: Tensor, matrix: Tensor) -> Tensor:
        """`self(clips).flatten(-2) @ matrix` for a constant `matrix` (D, M), without ever holding all features."""
        if len(matrix) != (size := self.bins * self.frames(clips.shape[-1])):
            raise InputError(f"fitted on {len(matrix)} features, but these clips give {size}")
        batch = as_float(clips).reshape(-1, clips.shape[-1])
        matrix = matrix.detach().to(batch.real)
        with full_precision(batch):
            if can_fuse_frames(batch, self.window):
                rows = map_chunks(lambda chunk: self._features(chunk, matrix), batch, self._rows(batch))
            else:  # the product wants more rows at once than the transform does
                rows = map_chunks(
                    lambda chunk: self(chunk).flatten(1) @ matrix, batch, PRODUCT_CHUNKS * chunk_rows(batch)
                )
        return rows.reshape(*clips.shape[:-1], matrix.shape[1])

    def extra_repr(self) -> str:
        return f"window={self.window}, hop={self.hop}, bins={self.bins}, phase_weight={self.phase_weight:.3g}"
