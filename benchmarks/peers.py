"""What a capable engineer would write with the plain libraries: batched, in float32, on all cores."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import scipy.fft
import scipy.signal
import torch


@cache
def hann(window):
    return scipy.signal.get_window("hann", window).astype("f4")


@cache
def kept_bins(window, bins):
    return (np.arange(bins) - bins // 2) % window


def numpy_transform(clips, window, bins):
    workers = -1 if len(clips) > 1 else 1
    x = clips - clips.mean(-1, keepdims=True)
    x /= np.sqrt((np.abs(x) ** 2).mean(-1, keepdims=True))
    frames = np.lib.stride_tricks.sliding_window_view(x, window, -1)[:, :: window // 2]
    spectra = scipy.fft.fft(frames * hann(window), workers=workers)
    magnitudes = np.abs(spectra)
    floor = np.sort(magnitudes)[..., window // 2 - 1 : window // 2 + 1].mean(-1, keepdims=True)
    kept = kept_bins(window, bins)
    logs = np.log(magnitudes[..., kept] + floor) + np.complex64(1j / math.pi) * np.angle(spectra[..., kept])
    return np.abs(scipy.fft.fft(logs, axis=1, workers=workers)).swapaxes(1, 2)


def torch_transform(clips, window, bins):
    x = clips - clips.mean(-1, keepdim=True)
    x = x / x.abs().square().mean(-1, keepdim=True).sqrt()
    spectra = torch.fft.fft(x.unfold(-1, window, window // 2) * torch.hann_window(window, device=x.device))
    magnitudes = spectra.abs()
    lower = magnitudes.median(-1, keepdim=True).values
    upper = magnitudes.masked_fill(magnitudes <= lower, math.inf).amin(-1, keepdim=True)
    tied = (magnitudes <= lower).sum(-1, keepdim=True) > window // 2
    floor = torch.where(tied, lower, (lower + upper) / 2)
    kept = (torch.arange(bins, device=x.device) - bins // 2) % window
    logs = torch.complex((magnitudes[..., kept] + floor).log(), spectra[..., kept].angle() / math.pi)
    return torch.fft.fft(logs, dim=1).abs().mT


def chunked(function, batch, rows):
    parts = [function(batch[start : start + rows]) for start in range(0, len(batch), rows)]
    return torch.cat(parts) if isinstance(batch, torch.Tensor) else np.concatenate(parts)


def arpack_sra(features, labels, dims):
    """Each class's mean and whitened basis, through SciPy's ARPACK."""
    from scipy.sparse.linalg import svds

    means = np.stack([features[labels == label].mean(0) for label in range(len(dims))])
    shares = (np.bincount(labels) / len(labels)).astype(features.dtype)
    between, fitted = np.sqrt(shares)[:, None] * (means - shares @ means), []
    for label, size in enumerate(dims):
        rows = features[labels == label] - means[label]
        basis = svds(
            np.concatenate([rows, between * len(rows) ** 0.5]), size, return_singular_vectors="vh", random_state=0
        )[2].T
        inside = (rows @ basis).astype(float)
        fitted.append((means[label], basis @ np.linalg.inv(np.linalg.cholesky(inside.T @ inside / len(rows))).T))
    return fitted


def sra_distances(fitted, queries):
    return np.stack([np.square((queries - mean) @ basis).sum(1) for mean, basis in fitted], 1)


def numpy_library(library):
    return [
        np.linalg.svd((rows / np.linalg.norm(rows, axis=1, keepdims=True)), full_matrices=False)[1:] for rows in library
    ]


def numpy_matcher(frames, decomposed, energy=0.85):
    """F2, frame by frame and target by target."""
    costs = np.empty((len(frames), len(decomposed)), np.float32)
    for index, frame in enumerate(frames):
        signal, values, _ = np.linalg.svd((frame / np.linalg.norm(frame, axis=1, keepdims=True)).T, full_matrices=False)
        count = np.searchsorted(values.cumsum(), energy * values.sum()) + 1
        signal = np.ascontiguousarray(signal[:, :count])
        for target, (weights, vectors) in enumerate(decomposed):
            angles = np.arccos(np.minimum(1, np.linalg.norm(vectors[:count] @ signal, axis=1)))
            costs[index, target] = angles @ weights[:count] / weights[:count].sum()
    return costs


def torch_matcher(frames, values, vectors, energy=0.85):
    """F2 for a whole batch, through the Gram matrices, against a library (targets, rank, bins)."""
    frames = frames / frames.norm(dim=-1, keepdim=True)
    squares, mixes = (part.flip(-1) for part in torch.linalg.eigh(frames.double() @ frames.double().mT))
    own = squares.clamp_min(0).sqrt().float()
    counts = (own.cumsum(1) < energy * own.sum(1, keepdim=True)).sum(1, keepdim=True) + 1
    most = int(counts.max())
    kept = torch.arange(most, device=frames.device) < counts
    signal = mixes[..., :most].mT.float() @ frames * (kept / own[:, :most]).unsqueeze(-1)
    angles = torch.einsum("fkb,tib->ftik", signal, vectors[:, :most]).norm(dim=-1).clamp_max(1).acos()
    weights = values[:, :most] * kept.unsqueeze(1)
    return (angles * weights).sum(-1) / weights.sum(-1)


def numpy_field(vertices, faces, frequencies_hz, directions):
    """The cheapest direct sum: one phasor for each facet and frequency, at its centroid, with no shadows."""
    triangles, k = vertices[faces].astype("f4"), (2 * np.pi / 299_792_458 * frequencies_hz).astype("f4")
    areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    centroids = triangles.mean(1)

    def one(direction):
        phases, lit = np.outer(centroids @ direction, 2 * k), np.abs(areas @ direction)
        return 1j * k / np.sqrt(np.pi) * (lit @ np.cos(phases) + 1j * (lit @ np.sin(phases)))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(one, directions.astype("f4"))))


def numpy_exact_field(vertices, faces, frequencies_hz, directions):
    """The same integral as radarid's, summed directly: exact over each facet, with no shadows."""
    triangles, k = vertices[faces], 2 * np.pi / 299_792_458 * frequencies_hz
    areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2

    def one(direction):
        # Near-equal ranges cancel, so this needs float64, and ties must be broken.
        ranges = np.round(triangles @ direction, 6) + np.array([0, 3e-7, 6e-7])
        weights = np.abs(areas @ direction)[:, None] / (
            (ranges - np.roll(ranges, 1, 1)) * (ranges - np.roll(ranges, 2, 1))
        )
        parts = zip(np.array_split(weights.ravel(), 64), np.array_split(ranges.ravel(), 64), strict=True)
        return sum(w @ np.exp(2j * np.outer(r, k)) for w, r in parts) * 2j * k / np.sqrt(np.pi) / (2j * k) ** 2

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(one, directions)))
