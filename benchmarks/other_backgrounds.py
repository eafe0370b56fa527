"""Backgrounds to test on, which share no code with those that a fit simulates. These are filtered over time."""

import numpy as np
from scipy import signal


def _unit(x):
    x = x - x.mean()
    return x / (x.std() + 1e-30)


def _with_noise(x, rng, low_db, high_db):
    return _unit(x) + rng.standard_normal(len(x)) * 10 ** (-rng.uniform(low_db, high_db) / 20)


def _filtered(rng, samples, rate, hertz, kind="lowpass", order=2):
    sections = signal.butter(order, hertz, kind, fs=rate, output="sos")
    return _unit(signal.sosfilt(sections, rng.standard_normal(samples + rate))[rate:])


def white(rng, samples, rate):
    return rng.standard_normal(samples)


def pink(rng, samples, rate):
    """Equal power from one-pole filters an octave apart."""
    return sum(_filtered(rng, samples, rate, rate / 2.2 / 2**octave, order=1) for octave in range(11))


def brown(rng, samples, rate):
    return signal.lfilter([1], [1, -rng.uniform(0.97, 0.9995)], rng.standard_normal(samples))


def band(rng, samples, rate):
    low = rng.uniform(0.005, 0.15) * rate
    return _with_noise(_filtered(rng, samples, rate, [low, low * rng.uniform(1.5, 3)], "bandpass", 3), rng, 10, 40)


def wind(rng, samples, rate):
    gusts = np.exp(rng.uniform(0.2, 0.8) * _filtered(rng, samples, rate, rng.uniform(0.3, 2)))
    return _with_noise(
        gusts * _filtered(rng, samples, rate, rng.uniform(10, 120), order=rng.integers(1, 5)), rng, 10, 45
    )


def rain(rng, samples, rate):
    """Each drop is a short burst at its own Doppler."""
    time = np.arange(round(rng.uniform(0.005, 0.05) * rate)) / rate
    drops = rng.poisson(rng.uniform(30, 600) * samples / rate)
    hertz = rng.uniform(0.04, 0.25) * rate * rng.normal(1, 0.25, (drops, 1))
    bursts = rng.exponential(1, (drops, 1)) * np.hanning(len(time)) * np.cos(2 * np.pi * hertz * time + hertz)
    places = rng.integers(0, samples, (drops, 1)) + np.arange(len(time))
    return _with_noise(np.bincount(places.ravel(), bursts.ravel(), samples)[:samples], rng, 5, 30)


def hum(rng, samples, rate):
    turns = np.cumsum(rng.choice([50, 60]) + 0.05 * _filtered(rng, samples, rate, 0.5)) / rate
    fall = rng.uniform(0.3, 1.5)
    orders = range(1, min(rng.integers(3, 35), rate // 125), rng.choice([1, 1, 2]))
    lines = (rng.uniform(0.3, 1) / k**fall * np.sin(2 * np.pi * (k * turns + rng.random())) for k in orders)
    return _with_noise(sum(lines), rng, 0, 40)


def tones(rng, samples, rate):
    time = np.arange(samples) / rate
    pitches = rng.uniform(0.005, 0.47, rng.integers(1, 5)) * rate
    return _with_noise(sum(rng.uniform(0.2, 1) * np.sin(2 * np.pi * f * time + f) for f in pitches), rng, -5, 40)


def sweeps(rng, samples, rate):
    """Another radar, whose beat runs to and fro."""
    share = signal.sawtooth(2 * np.pi * np.arange(samples) / rate / rng.uniform(1, 6), 0.5)
    hertz = rate * (rng.uniform(0.1, 0.35) + rng.uniform(0.01, 0.09) * share)
    return _with_noise(np.sin(2 * np.pi * np.cumsum(hertz) / rate), rng, 0, 30)


def clicks(rng, samples, rate):
    strikes = rng.standard_normal(samples) * (rng.random(samples) < rng.uniform(2, 40) / rate)
    return _with_noise(signal.lfilter([1], [1, -rng.uniform(0, 0.97)], strikes), rng, -3, 25)


KINDS = {kind.__name__: kind for kind in (white, pink, brown, band, wind, rain, hum, tones, sweeps, clicks)}


def background(kind, seed, seconds, rate):
    """A real signal of one of KINDS, at unit power."""
    return _unit(KINDS[kind](np.random.default_rng(seed), round(seconds * rate), rate)).astype(np.float32)


def site(seed, minutes, rate, spell_s=20):
    """Spells in which one to three of KINDS sound together. Each has unit power."""
    rng = np.random.default_rng(seed)

    def spell():
        kinds = rng.choice(list(KINDS), rng.integers(1, 4), replace=False)
        return _unit(
            sum(rng.uniform(0.2, 1) * background(kind, rng.integers(1 << 60), spell_s, rate) for kind in kinds)
        )

    return np.concatenate([spell() for _ in range(round(60 * minutes / spell_s))]).astype(np.float32)
