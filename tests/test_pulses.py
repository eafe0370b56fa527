import numpy as np
import pytest
import scipy.io
import torch
from helpers import ROOT

import radarid
from radarid import InputError
from radarid.doppler import Scene
from radarid.doppler.simulation.targets import target_return
from radarid.io.options import PulseOptions, ReadOptions
from radarid.sources.recordings import open_recording

SCENE, FAST = Scene(seconds=1.0, speed_mps=(11, 11)), np.arange(64)


def noise(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)


def capture(kind, echo):
    """A target's own return, and pulses in which it crosses 22 cells among clutter 20 dB stronger."""
    target, approach_m = (x.numpy() for x in target_return(kind, SCENE, torch.Generator().manual_seed(1)))
    clutter = sum(10 * echo(np.array([[cell]])) * np.exp(1j * cell) for cell in (5.0, 14.3, 20.0, 27.6))
    return target, target[:, None] * echo(29 - approach_m[:, None] / 0.5) + clutter


def beat(cells):
    return np.exp(2j * np.pi * cells * FAST / 64)


def chirp(cells):
    time = FAST - cells - 15.5
    return np.exp(1j * np.pi * 0.6 / 32 * time**2) * (np.abs(time) < 16)


def slow_time(path, **layout):
    opened = open_recording(path, ReadOptions(sample_rate=16_000, pulses=PulseOptions(**layout)))
    return np.concatenate([block for block, _ in opened.blocks()])


def coherence(a, b):
    a, b = (torch.as_tensor(x).to(torch.complex64).view(-1, 800) for x in (a, b))
    return float(((a * b.conj()).sum(1).abs() / a.norm(dim=1) / b.norm(dim=1)).mean())


@pytest.mark.parametrize("kind", ["drone", "bird"])
def test_an_fmcw_capture_is_classified_as_its_continuous_twin_is(kind, tmp_path):
    rng, (target, pulses) = np.random.default_rng(0), capture(kind, beat)
    np.save(tmp_path / "a.npy", (pulses + noise(rng, *pulses.shape)).T.astype(np.complex64))
    followed, twin = slow_time(tmp_path / "a.npy", kind="fmcw"), target + 0.17 * noise(rng, len(target)) + 10
    model = radarid.load(ROOT / "checkpoints" / "drone-bird.ckpt")
    for signal in (followed, twin):
        assert (
            model.decide(torch.tensor(signal).view(-1, 800)).labels == model.classes.index(kind)
        ).float().mean() >= 0.9


def test_every_layout_gives_the_targets_own_signal(tmp_path):
    target, sweeps = capture("drone", beat)
    # A cell's phase turns by π as the target crosses it: a Doppler offset, which is taken out here.
    drifting = target * np.exp(-1j * np.pi * np.linspace(0, 22, len(target)))
    np.save(tmp_path / "real.npy", sweeps.real)
    sweeps.astype(np.complex64).tofile(tmp_path / "flat.cf32")
    cells = np.fft.fft(sweeps * np.hanning(64))
    stacked = cells.reshape(-1, 250, 64).transpose(2, 1, 0).reshape(64 * 250, -1)
    scipy.io.savemat(tmp_path / "stacked.mat", {"echoes": {"channelA": stacked}})
    np.save(tmp_path / "chirp.npy", capture("drone", chirp)[1])
    assert coherence(slow_time(tmp_path / "real.npy", kind="fmcw"), drifting) > 0.93
    assert coherence(slow_time(tmp_path / "flat.cf32", kind="fmcw", fast_time=64), drifting) > 0.93
    assert coherence(slow_time(tmp_path / "stacked.mat", kind="range", stacked=64), drifting) > 0.93
    assert coherence(slow_time(tmp_path / "chirp.npy", kind="chirp", chirp_samples=32, chirp_sweep=0.6), target) > 0.93


def test_a_nearly_square_matrix_needs_its_axis(tmp_path):
    np.save(tmp_path / "a.npy", noise(np.random.default_rng(0), 400, 512))
    with pytest.raises(InputError, match=r"data\.pulses\.axis"):
        slow_time(tmp_path / "a.npy", kind="range")
    assert len(slow_time(tmp_path / "a.npy", kind="range", axis=0)) == 400
