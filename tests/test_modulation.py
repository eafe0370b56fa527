"""The rate of blade flashes and wingbeats."""

import math

import numpy as np
import pytest
import torch

from radarid.doppler.modulation import modulation_rate
from radarid.doppler.simulation.targets import Scene, rod, simulate
from radarid.errors import InputError

RATE = 8000


def clock(seconds=1.0, rate=RATE):
    return torch.arange(round(seconds * rate), dtype=torch.float64) / rate


def phasor(turns):
    return torch.exp(2j * math.pi * turns)


def noise(*shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def at_0_db(signal):
    return (signal - signal.mean()) / signal.std() + noise(*signal.shape, dtype=signal.dtype)


def rotor(hertz, blades=2, tip_hz=2500, seconds=1.0, rate=RATE):
    angle = 2 * math.pi * (hertz * clock(seconds, rate) + torch.arange(blades).unsqueeze(1)) / blades
    return rod(tip_hz * blades / (4 * math.pi * hertz) * angle.cos(), 1).sum(0) * np.exp(0.7j)


@pytest.mark.parametrize("iq", [True, False])
@pytest.mark.parametrize("blades", [2, 3, 4])
@pytest.mark.parametrize(
    ("hertz", "tip_hz", "seconds", "rate"),
    [(15.4, 1500, 3, 4000), (87.3, 15_000, 0.5, 48_000), (493, 3000, 1, 8000), (141, 450, 1, 8000)],
)
def test_a_rotor_gives_blades_times_revolutions(hertz, tip_hz, seconds, rate, blades, iq):
    signal = rotor(hertz, blades, tip_hz, seconds, rate)
    assert modulation_rate(at_0_db(signal if iq else signal.real), rate).item() == pytest.approx(hertz, rel=0.005)


@pytest.mark.parametrize("iq", [True, False])
@pytest.mark.parametrize("body_hz", [0, 320, 410])  # a real signal's mirrored lines fall between the true ones
def test_a_strong_body_and_slow_clutter_change_nothing(body_hz, iq):
    part = (lambda z: z) if iq else torch.real
    body = phasor(body_hz * clock())
    signal = at_0_db(part(rotor(100) * body)) + part(10 * body + 30 * phasor(1.3 * clock()))
    assert modulation_rate(signal, RATE).item() == pytest.approx(100, rel=0.005)


def test_bursts_of_noise_need_no_spectral_lines():
    bursts = noise(RATE, seed=1) * (clock() * 37 % 1 < 0.2)
    assert modulation_rate(at_0_db(bursts), RATE).item() == pytest.approx(37, rel=0.01)


def test_rotors_that_differ_give_one_of_their_rates():
    signal = sum(rotor(hertz, seconds=1.5) for hertz in (171, 176, 183, 188))
    assert 170 < modulation_rate(at_0_db(signal), RATE) < 189


def test_simulated_drones_and_birds_are_in_their_ranges():
    def rates(kind):
        scene = Scene(snr_db=(15, 20))
        return modulation_rate(torch.stack([simulate(kind, seed, scene) for seed in range(6)]), scene.sample_rate)

    assert all(110 < rate < 390 for rate in rates("drone"))
    assert 2.5 < rates("bird").nanmedian() < 14


@pytest.mark.parametrize("hertz", [2.6, 6.2, 19.0])
def test_wingbeats_of_frequency_or_amplitude(hertz):
    beat, body = torch.sin(2 * math.pi * hertz * clock(3)), 600 * clock(3)
    signals = [at_0_db(phasor(body + 10 / hertz * beat)), at_0_db(phasor(body) * (1 + 0.7 * beat))]
    assert modulation_rate(torch.stack(signals), RATE).tolist() == pytest.approx([hertz] * 2, rel=0.02)


@pytest.mark.parametrize("colour", ["white", "pink", "brown", "band"])
def test_noise_has_no_rate(colour):
    hertz = torch.fft.fftfreq(4000, 1 / 4000).abs() + 1
    shape = {"white": 1, "pink": hertz**-0.5, "brown": 1 / hertz, "band": 0.01 + ((hertz - 400).abs() < 100)}[colour]
    signals = torch.fft.ifft(noise(100, 4000, dtype=torch.complex64) * shape)
    assert modulation_rate(signals, 4000).isfinite().sum() + modulation_rate(signals.real, 4000).isfinite().sum() <= 1


@pytest.mark.parametrize("level", [0, 0.03, 1])
def test_a_lone_tone_has_no_rate(level):
    tones = phasor(torch.linspace(1.5, 3900, 20).unsqueeze(1) * clock()) + level * noise(20, RATE)
    assert modulation_rate(tones, RATE).isnan().all()
    assert modulation_rate(tones.real.float(), RATE).isnan().all()


@pytest.mark.parametrize("seconds", [1, 9])
def test_a_bad_row_gives_nan_and_spares_the_others(seconds):
    signals = at_0_db(rotor(90, seconds=seconds).real).repeat(5, 1)
    signals[0], signals[1], signals[2, 70], signals[3, 70] = 0, 3, math.nan, math.inf
    assert modulation_rate(signals, RATE).tolist() == pytest.approx([math.nan] * 4 + [90], rel=0.01, nan_ok=True)


@pytest.mark.parametrize("samples", [0, 1, 100, 700])
def test_a_short_signal_has_no_rate(samples):
    assert modulation_rate(rotor(90)[:samples], RATE).isnan()


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1e12, 0), (1, 1000), (-1e-12, 1e-10)])
def test_gain_and_offset_change_nothing(gain, offset):
    signal = at_0_db(rotor(90).real).float()
    torch.testing.assert_close(modulation_rate(gain * signal + offset, RATE), modulation_rate(signal, RATE))


def test_batches_keep_their_shape_and_their_input():
    hertz = torch.tensor([[40.0, 75, 110], [150, 220, 310]])
    signals = torch.stack([at_0_db(rotor(one).real) for one in hertz.flatten().tolist()]).view(2, 3, -1)
    before = signals.clone()
    for form in (signals, (1000 * signals).numpy().astype("i2"), signals.clone().requires_grad_()):
        torch.testing.assert_close(modulation_rate(form, RATE).float(), hertz, rtol=0.005, atol=0)
    assert torch.equal(signals, before)
    assert modulation_rate(signals[:, :0], RATE).shape == (2, 0)


def test_a_long_signal_gives_its_median_rate_if_enough_of_it_has_one():
    stretches = [at_0_db(rotor(hertz, tip_hz=800, seconds=4, rate=2000)) for hertz in (60, 64, 90)]
    quiet = noise(80_000, dtype=torch.complex128)
    assert modulation_rate(torch.cat([*stretches, quiet[:16_000]]), 2000).item() == pytest.approx(64, rel=0.005)
    assert modulation_rate(torch.cat([stretches[0], quiet]), 2000).isnan()


@pytest.mark.parametrize("sample_rate", [0, -8000, math.nan, math.inf, None, "fast"])
def test_a_bad_sample_rate_is_refused(sample_rate):
    with pytest.raises(InputError, match="sample_rate"):
        modulation_rate(noise(RATE), sample_rate)
