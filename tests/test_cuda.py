"""Every GPU path against the CPU. These need only torch, torchaudio, NumPy and pytest."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import radarid
from radarid.backend.kernels import can_fuse
from radarid.doppler import SRA, ComplexLogSpectrum, Stream, simulate
from radarid.doppler.bank import POOLINGS, BankConstants, bank, blocks_for, window_ladder
from radarid.doppler.spectrogram import normalise
from radarid.hrrp import SubspaceMatcher, scattered_field
from radarid.inference.batches import classify
from radarid.signal.recording import Recording

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")]
DEMOS = Path(__file__).parents[1] / "checkpoints"
REAL, COMPLEX = torch.float32, torch.complex64


@pytest.fixture(params=["kernels", "torch"])
def either_path(request, monkeypatch):
    monkeypatch.setenv("RADARID_KERNELS", str(int(request.param == "kernels")))
    assert can_fuse(torch.ones(1 << 20, device="cuda")) == (request.param == "kernels")


@contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", ["sort", "normalise", "complex_log_spectrum", "over_time", "eigenvectors", "captured"])
def test_each_kernel_matches_the_ops_that_it_copies(name):
    import kernel_checks

    getattr(kernel_checks, name)("cuda")


@pytest.mark.parametrize(
    ("dtype", "samples", "window"),
    [
        (COMPLEX, 4800, 256),
        (REAL, 4800, 256),
        (COMPLEX, 9600, 1024),
        (REAL, 4000, 16),
        (COMPLEX, 999, 100),
        (REAL, 2000, 32),
    ],
)
def test_the_transform_matches_the_cpu(dtype, samples, window, either_path):
    clips, transform = torch.randn(65, samples, dtype=dtype), ComplexLogSpectrum(window)
    clips[3, 5] = torch.nan
    on_gpu, on_cpu = transform(clips.cuda()).cpu(), transform(clips)
    assert torch.equal(on_gpu.isnan(), on_cpu.isnan())
    assert (on_gpu - on_cpu).abs().nanquantile(0.99) < 1e-3


def test_the_transform_keeps_its_gradient_and_its_precision():
    clips, transform = torch.randn(3, 800), ComplexLogSpectrum(32, phase_weight=0.0)
    gradients = [torch.autograd.grad(transform(x.requires_grad_()).sum(), x)[0] for x in (clips.cuda(), clips.clone())]
    torch.testing.assert_close(gradients[0].cpu(), gradients[1], atol=1e-2, rtol=1e-2)
    torch.testing.assert_close(transform(clips.double().cuda()).cpu(), transform(clips.double()))
    with torch.autocast("cuda"):
        torch.testing.assert_close(transform(clips.cuda()).cpu(), transform(clips), atol=1e-3, rtol=0)
    assert transform(clips[:0].cuda()).shape == (0, 25, 49)


@pytest.mark.parametrize(("dtype", "samples"), [(REAL, 200), (COMPLEX, 800)])
def test_every_pooling_matches_the_cpu(dtype, samples, either_path):
    clips, blocks = torch.randn(70, samples, dtype=dtype), blocks_for(window_ladder(samples), POOLINGS, samples)
    on_gpu, on_cpu = (bank(normalise(x), blocks, 0.3, BankConstants()) for x in (clips.cuda(), clips))
    for block, ours, theirs in zip(blocks, on_gpu, on_cpu, strict=True):
        assert (ours.cpu() - theirs).abs().quantile(0.99) < 1e-4, block


def test_sra_matches_the_cpu():
    features, labels = torch.randn(3000, 1500).double() * torch.logspace(0, -2, 1500), torch.arange(3000) % 2
    on_gpu = SRA((5, 20)).fit(features.cuda(), labels.cuda()).distances(features.cuda())
    torch.testing.assert_close(
        on_gpu.cpu(), SRA((5, 20)).fit(features, labels).distances(features), rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize(
    ("samples", "window", "dims"), [(4800, 256, (10, 100)), (1000, 32, (5, 5)), (200, 32, (70, 70))]
)
def test_sra_on_clips_matches_the_cpu(samples, window, dims):
    clips, transform = torch.randn(700, samples, dtype=COMPLEX), ComplexLogSpectrum(window)
    sra = SRA(dims).fit(transform(clips[:400]).flatten(1), torch.arange(400) % 2)
    on_cpu = sra(transform(clips[400:].cdouble()).flatten(1))
    assert (sra.cuda()(clips[400:].cuda(), transform).cpu() - on_cpu).abs().quantile(0.95) < 1e-3


def test_the_default_model_matches_the_cpu_through_the_pinned_pipeline(either_path):
    model = radarid.load(DEMOS / "drone-bird.ckpt")
    signals = [simulate(kind, seed).numpy() for kind in ("drone", "bird") for seed in range(3)]
    signals[0][:1600], signals[1][900] = 0, np.nan
    tracks = [Recording.of("", signal, 16_000) for signal in signals]
    on_cpu, on_gpu = (
        [decided for _, runs in classify(model.to(device), tracks, 32) for _, decided in runs]
        for device in ("cpu", "cuda")
    )
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-2)
        np.testing.assert_array_equal(ours.labels, theirs.labels)


def test_dwells_and_events_match_the_cpu(either_path):
    model, found = radarid.load(DEMOS / "drone-bird.ckpt"), []
    signal = torch.cat([simulate("drone", 0), torch.randn(24_000, dtype=COMPLEX), simulate("bird", 0)])
    for device in ("cpu", "cuda"):
        events = Stream(model.to(device)).push(signal, last=True).events
        found.append((events, model.decide_dwells(signal[:64_000].view(4, -1).to(device)).probabilities.cpu()))
    assert found[0][0] and found[1][0] == found[0][0]
    torch.testing.assert_close(found[1][1], found[0][1], atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("shape", "metric"), [((40, 128), "f2"), ((100, 324), "f1"), ((200, 64), "f2"), ((250, 300), "f2")]
)
def test_the_matcher_matches_the_cpu(shape, metric, either_path):
    frames, library = torch.rand(8, *shape), torch.rand(5, 30, shape[1])
    frames[1], frames[2, 3:], frames[3, 0, 0], frames[4] = 0, 0, torch.nan, frames[4, 0]
    matcher = SubspaceMatcher(metric, max_shift=2).fit(library)
    on_cpu = matcher(frames)
    torch.testing.assert_close(matcher.cuda()(frames.cuda()).cpu(), on_cpu, atol=1e-3, rtol=1e-3, equal_nan=True)


def test_the_matcher_keeps_its_gradient_and_takes_very_many_frames():
    matcher, frames = SubspaceMatcher().fit(torch.rand(3, 6, 16).double()), torch.rand(100_000, 4, 16).double()
    assert torch.autograd.gradcheck(matcher.cuda(), frames[:2].cuda().requires_grad_())
    torch.testing.assert_close(
        matcher(frames.float().cuda())[-9:], matcher(frames[-9:].cuda()).float(), atol=1e-3, rtol=0
    )


def test_the_search_matches_the_cpu(either_path):
    model = radarid.load(DEMOS / "aircraft.ckpt")
    frames = (model.library.vectors[::40, :1] + 0.2 + 0.01 * torch.rand(1, 9, model.bins)).abs()
    torch.testing.assert_close(model(frames), model.cuda()(frames.cuda()).cpu(), atol=1e-2, rtol=0)


def test_scoring_never_waits_for_the_device():
    matcher, model = SubspaceMatcher("f1").fit(torch.rand(5, 30, 128)).cuda(), radarid.load(DEMOS / "drone-bird.ckpt")
    frames, clips = torch.rand(8, 40, 128).cuda(), torch.randn(9, model.clip_samples, dtype=COMPLEX).cuda()
    for score, batch in ((matcher, frames), (model.cuda().decide, clips), (ComplexLogSpectrum(32), clips)):
        first = score(batch)  # which also sends the constants over
        with never_waiting():
            second = score(batch)
        torch.testing.assert_close(second, first, atol=0, rtol=0)


def test_the_field_matches_the_cpu():
    vertices, faces = torch.randn(60, 3).double(), torch.randperm(60).view(20, 3)
    rest = (torch.linspace(3e9, 3.2e9, 16), torch.arange(0.0, 8), torch.zeros(8))
    on_cpu = scattered_field(vertices, faces, *rest, edge_diffraction=True)
    on_gpu = scattered_field(vertices.cuda(), faces.cuda(), *rest, edge_diffraction=True)
    assert (on_gpu.cpu() - on_cpu).norm() < 1e-2 * on_cpu.norm()
