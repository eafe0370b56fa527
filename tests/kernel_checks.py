"""Each kernel against the torch ops that it copies. These run on a GPU, and in Triton's interpreter."""

import torch

from radarid.backend import projections
from radarid.backend.kernels import butterflies, cadence
from radarid.backend.kernels import spectrogram as fused_spectrogram
from radarid.backend.kernels import subspace as fused_subspace
from radarid.backend.linalg import eigh_descending
from radarid.doppler import bank, spectrogram, transform

REAL, COMPLEX = torch.float32, torch.complex64


def _clips(samples, dtype):
    """With an offset, at extreme gains, and silent."""
    return (torch.randn(4, samples, dtype=dtype) + 2) * torch.tensor([[1], [1e-12], [1e12], [0]])


def _exactly(x):
    return x.to(torch.promote_types(x.dtype, torch.float64))


def _close(fused, exact, tolerance):
    torch.testing.assert_close(_exactly(fused.cpu()), _exactly(exact), rtol=tolerance, atol=tolerance)


def sort(device):
    for width in (1, 22, 400):
        values = torch.rand(3, 2, width).round(decimals=2)
        assert torch.equal(butterflies.ascending(values.to(device)).cpu(), values.sort().values)


def normalise(device):
    for clips in (_clips(1100, COMPLEX).conj(), _clips(99, REAL)[:, ::3]):
        _close(fused_spectrogram.normalise(clips.to(device)), spectrogram.normalise(_exactly(clips)), 1e-5)


def complex_log_spectrum(device):
    for dtype, samples, settings in [
        (COMPLEX, 520, (256, 128, 201, 0.318, True)),
        (REAL, 200, (32, 16, 32, 0.318, True)),
        (COMPLEX, 333, (64, 13, 20, 0.0, False)),
    ]:
        clips = _clips(samples, dtype)
        exact = transform.complex_log_spectrum(_exactly(clips), *settings)
        logs = fused_spectrogram.complex_log(clips.to(device), *settings)
        _close(cadence.magnitudes(logs), exact, 1e-3)
    for columns in (3, 130):
        matrix, gains = torch.randn(columns, exact[0].numel()).T, torch.logspace(-9, 9, columns)
        projected = cadence.projected(logs, (matrix * gains).to(device))
        _close(projected.cpu() / gains, exact.flatten(1) @ matrix.double(), 1e-3)


def over_time(device):
    for dtype, window in ((COMPLEX, 8), (REAL, 64), (COMPLEX, 128)):
        clips = spectrogram.normalise(_clips(170, dtype)[2:])
        constants = bank.BankConstants()
        fused = fused_spectrogram.over_time(clips.to(device), window, window // 4, constants.depth * window**0.5, True)
        exact = bank.over_time(_exactly(clips), window, bank.POOLINGS, constants)
        for name, ours in zip(bank.OVER_TIME, fused, strict=True):
            _close(ours, exact[name], 1e-4)


def eigenvectors(device):
    for dtype, size, tolerance in ((torch.float64, 7, 1e-12), (REAL, 6, 1e-4), (torch.float64, 1, 1e-12)):
        rows = torch.rand(3, size, 30, dtype=dtype)
        rows[1, size // 2 :], rows[2] = rows[1, 0], 0  # of low rank, and blank
        grams = rows @ rows.mT
        values, vectors = fused_subspace.eigh_descending(grams.to(device))
        _close(values, eigh_descending(grams.double())[0], tolerance)
        _close(vectors * values.unsqueeze(1) @ vectors.mT, grams, tolerance)
        _close(vectors.mT @ vectors, torch.eye(size).expand_as(grams), tolerance)


def captured(device):
    counts, vectors = torch.tensor([40, 3]), torch.randn(45, 5, 50) / 7
    kept = torch.arange(40) < counts.unsqueeze(1)
    signals = torch.randn(2, 3, 40, 50) * kept[:, None, :, None]
    fused = fused_subspace.captured(signals.to(device), counts.to(device), vectors.to(device))
    exact = projections.captured(signals.double(), kept, vectors.double())
    for frame, count in enumerate(counts):
        _close(fused[frame, ..., :count], exact[frame, ..., :count], 1e-5)


CHECKS = [sort, normalise, complex_log_spectrum, over_time, eigenvectors, captured]
