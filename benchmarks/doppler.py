"""The transform, the SRA fit and whole Doppler models, through the Python API."""

import math
from functools import partial

import numpy as np
import peers
import torch
from timing import ROOT, limit, peak_mb, peaks, race, row, tensor_core_rate

import radarid
from radarid.backend.kernels import plain_spectrograms
from radarid.doppler import SRA, ComplexLogSpectrum, Scene, simulate
from radarid.signal.resampling import BETA, HALF_WIDTH, Resampler, rate_ratio

CHUNK = {"cpu": 256, "cuda": 4096}  # clips that suit a peer
SCALE = {"cpu": 1, "cuda": 8}  # it takes larger batches to fill a GPU
SIZES = {200: 32, 800: 32, 4800: 256, 9600: 512}  # samples in a clip, and the window at that rate


def _agree(ours, theirs):
    error = np.abs(torch.as_tensor(ours).cpu().numpy() - torch.as_tensor(theirs).cpu().numpy())
    # Phases near ±π flip, and so does a real clip's whole row at zero Doppler, by the sign of a zero.
    assert np.quantile(error, 0.9) < 1e-3, "the peer computes something else"


def _transform_limit(clips, transform):
    """Two FFTs at 5·N·log₂N, a sort at N·log₂N, and 60 operations for each bin's roots, log and arc tangent."""
    window, frames, share = (transform.window, transform.frames(clips.shape[1]), 1 if clips.is_complex() else 0.5)
    operations = share * frames * (6 * window * math.log2(window) + transform.bins * (5 * math.log2(frames) + 60))
    return limit(clips.nbytes + 4 * len(clips) * frames * transform.bins, len(clips) * operations, clips.device.type)


def _transform_row(count, samples, dtype, device):
    clips, ours = torch.randn(count, samples, dtype=dtype, device=device), ComplexLogSpectrum(SIZES[samples])
    plain = partial(peers.torch_transform, window=ours.window, bins=ours.bins)
    runs = {"radarid": lambda: ours(clips), "torch": lambda: plain(clips)}
    if device == "cpu":
        with_numpy = partial(peers.numpy_transform, window=ours.window, bins=ours.bins)
        runs["NumPy"] = lambda: with_numpy(clips.numpy())
        _agree(ours(clips[:8]), with_numpy(clips[:8].numpy()))
        if count > 256:
            runs["torch in chunks"] = lambda: peers.chunked(plain, clips, 256)
            runs["NumPy in chunks"] = lambda: peers.chunked(with_numpy, clips.numpy(), 256)
    _agree(ours(clips[:8]), plain(clips[:8]))
    work = f"Transform, {count:,} × {samples:,} {'complex' if dtype.is_complex else 'real'}"
    row(work, race(runs, 2), _transform_limit(clips, ours), peak_mb(runs["radarid"], device))


def transform(device):
    for large in (True, False):
        for samples, count in zip(SIZES, (100_000, 12_288, 2048, 1024), strict=True):
            for dtype in (torch.complex64, torch.float32):
                _transform_row(count * SCALE[device] if large else 1, samples, dtype, device)


def sra(device):
    """At the paper's size, on features of simulated returns, whose eigenvalues are nearly level by the 100th."""
    scene = Scene(sample_rate=96_000, seconds=1.15)
    clips = [
        simulate(kind, 1000 * n + seed, scene).view(-1, 4800)
        for n, kind in enumerate(("drone", "bird"))
        for seed in range(230)
    ]
    features, labels = (ComplexLogSpectrum()(torch.cat(clips)).flatten(1), torch.arange(2).repeat_interleave(5290))
    on_device = features.to(device), labels.to(device)
    exact = SRA((10, 100)).fit(on_device[0].double(), on_device[1]).distances(on_device[0][::20].double()).cpu()
    runs = {
        "radarid": lambda: SRA((10, 100)).fit(*on_device),
        "ARPACK": lambda: peers.arpack_sra(features.numpy(), labels.numpy(), (10, 100)),
    }
    np.testing.assert_allclose(runs["radarid"]().distances(on_device[0][::20]).cpu(), exact, rtol=0.01)
    np.testing.assert_allclose(peers.sra_distances(runs["ARPACK"](), features[::20].numpy()), exact, rtol=0.01)
    bound = limit(features.nbytes, 4 * 5290 * 7236 * 110, device)  # one product with each wanted vector
    row("SRA fit, 10,580 × 7,236", race(runs, 2), bound, peak_mb(runs["radarid"], device))


def _scores_row(classes, clips):
    transform, device = ComplexLogSpectrum(), clips.device.type
    labels, dims = (torch.arange(len(clips), device=device) % classes, (10, 100) if classes == 2 else (30,) * classes)
    fitted = SRA(dims).fit(transform(clips).flatten(1), labels)

    def plain(batch):
        coordinates = peers.torch_transform(batch, 256, 201).flatten(1) @ fitted.projection - fitted.centres
        return -(coordinates.square() @ fitted.membership).log()

    runs = {"radarid": lambda: fitted(clips, transform), "torch": lambda: plain(clips)}
    runs["torch in chunks"] = lambda: peers.chunked(plain, clips, CHUNK[device])
    assert (runs["radarid"]() - runs["torch"]()).abs().median() < 1e-3
    seconds, reason = _transform_limit(clips, transform)
    rate = tensor_core_rate() if device == "cuda" else peaks(device)[1]
    bound = (seconds + 2 * len(clips) * fitted.projection.numel() / rate, reason)
    row(
        f"Clips to SRA scores, {len(clips):,} × 4,800 complex, {classes} classes",
        race(runs),
        bound,
        peak_mb(runs["radarid"], device),
    )


def resampler(device):
    """Beside torchaudio's, with a filter of the same length and window. Both run on the CPU."""
    from torchaudio.transforms import Resample

    for rate in (10_000, 20_000, 44_100):
        signal = torch.sin(torch.arange(2_000_000).double() * (2 * math.pi * 700 / rate)).float()
        theirs = Resample(rate, 4000, "sinc_interp_kaiser", HALF_WIDTH // 2, 1.0, BETA)
        runs = {
            "radarid": lambda rate=rate, signal=signal: Resampler(rate_ratio(rate, 4000)).push(signal.numpy(), True),
            "torchaudio": partial(theirs, signal),
        }
        _agree(*(run()[1000:9000] for run in runs.values()))
        row(f"Resample 2,000,000 samples from {rate:,} Hz to 4,000 Hz", race(runs))


def _plainly(model, clips):
    """Wanting a gradient keeps every op in plain torch on a CPU. A GPU has a switch."""
    if clips.is_cuda:
        with plain_spectrograms():
            return model(clips)
    return peers.chunked(lambda chunk: model(chunk.detach().requires_grad_()).detach(), clips, CHUNK["cpu"])


def scores(device):
    for classes, count in ((2, 2048), (20, 2048)) + ((2, 16_384), (20, 16_384)) * (device == "cuda"):
        _scores_row(classes, torch.randn(count, 4800, dtype=torch.complex64, device=device))
    model = radarid.load(ROOT / "checkpoints" / "drone-bird.ckpt").to(device)
    operations = sum(4 * model.clip_samples * (6 * math.log2(w) + 30) for w in {w for w, _ in model.recipe.blocks})
    for count in (1, 8192) + (100_000,) * (device == "cuda"):
        clips = torch.randn(count, model.clip_samples, dtype=torch.complex64, device=device)
        runs = {"radarid": partial(model, clips), "its own torch ops": partial(_plainly, model, clips)}
        _agree(*(run() for run in runs.values()))
        bound = limit(clips.nbytes, count * operations, device)
        work = f"Default model, {count:,} × {model.clip_samples} complex"
        row(work, race(runs), bound, peak_mb(runs["radarid"], device))
