"""The band, the clips, the centring and the dwell come from the data."""

import logging

import numpy as np
import pytest
import torch
from helpers import QUICK_KEYWORDS

import radarid
from radarid import InputError
from radarid.estimators import DopplerClassifier

LEAN = {"poolings": ["mean"], "components": 0, "shrinkage": 0.3, "ignore_tilt": False}  # which leaves the band open


def recordings(signal_of, classes, count, seed, rate=1000, seconds=1.0, noise=0.3):
    """Signals and labels. `signal_of` takes a class, the times and a random generator."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    labels = np.repeat(classes, count)
    signals = np.stack([signal_of(label, time, rng) for label in labels])
    added = rng.standard_normal((*signals.shape, 2)) @ [1, 1j]
    return signals + noise * (added if np.iscomplexobj(signals) else added.real), labels


def share_right(model, signals, labels, rate=1000):
    return np.mean(radarid.predict(model, signals, sample_rate=rate).recordings.label == labels)


def passing(label, time, rng):
    return np.exp(2j * np.pi * {"in": 1, "out": -1}[label] * rng.uniform(80, 400) * time)


def test_approaching_is_told_from_receding_unless_the_user_asks_for_centring(caplog):
    training, test = (recordings(passing, ["in", "out"], 12, seed) for seed in (0, 1))
    model = radarid.fit(*training, sample_rate=1000, **QUICK_KEYWORDS)
    assert not model.conditioning.centre and model.dwell.conditioning.centre and model.form.seconds == 0.05
    assert share_right(model, *test) >= 0.95 and "near chance" not in caplog.text
    assert radarid.fit(*training, sample_rate=1000, centre=True, **QUICK_KEYWORDS).conditioning.centre


def swing(label, time, rng):
    """A hand that goes in and then out, or out and then in, at any moment."""
    moment = (time - rng.uniform(0.35, 0.65)) / rng.uniform(0.08, 0.12)
    return np.exp(1j * {"push": 1, "pull": -1}[label] * rng.uniform(100, 160) * np.exp(-(moment**2)) - moment**2 / 8)


def test_the_order_of_movements_is_seen_where_nothing_else_tells_classes_apart(tmp_path):
    training, test = (recordings(swing, ["push", "pull"], 15, seed, noise=0.05) for seed in (0, 1))
    estimator = DopplerClassifier(1000, centre=False, **QUICK_KEYWORDS).fit(*training)
    assert "order of movements" in estimator.model_.describe_front_end() and estimator.score(*test) >= 0.95
    radarid.save(estimator.model_, tmp_path / "a.ckpt")
    assert share_right(tmp_path / "a.ckpt", *test) >= 0.9
    dwells = torch.empty(3, 1000, dtype=torch.complex64, device="meta")
    assert all(part.is_meta for part in estimator.model_.to("meta").decide_dwell_batch(dwells))


def test_the_band_is_narrowed_to_where_the_classes_differ_unless_it_is_set():
    def sway(label, time, rng):
        depth = {"slight": 2, "wide": 6}[label] * np.sin(2 * np.pi * rng.uniform(4, 6) * time)
        return np.sin(2 * np.pi * rng.uniform(100, 200) * time + depth)

    training, test = (recordings(sway, ["slight", "wide"], 25, seed, 16_000, 0.5, noise=2) for seed in (0, 1))
    model = radarid.fit(*training, sample_rate=16_000, **LEAN)
    assert model.sample_rate <= 4000 and model.form.seconds == 0.05 and share_right(model, *test, 16_000) >= 0.85
    assert radarid.fit(*training, sample_rate=16_000, max_hz=8000, **LEAN).sample_rate == 16_000


def test_a_dwell_grows_to_hold_a_slow_rhythm_unless_it_is_set():
    def breathing(label, time, rng):
        depth = np.sin(2 * np.pi * {"calm": 0.5, "quick": 1.0}[label] * time + rng.uniform(0, 6))
        return rng.standard_normal(len(time)) * 10 ** (rng.uniform(0.1, 0.3) * depth)

    training = recordings(breathing, ["calm", "quick"], 40, 0, 400, 2.0, noise=0.01)
    assert radarid.fit(*training, sample_rate=400, **LEAN).dwell_clips == 40
    assert radarid.fit(*training, sample_rate=400, dwell_s=0.5, **LEAN).dwell_clips == 10
    with pytest.raises(InputError, match=r"model\.dwell_s=3 needs"):
        radarid.fit(*training, sample_rate=400, dwell_s=3)


@pytest.mark.parametrize(("rate", "clip_s"), [(320, 0.05), (300, 0.15), (60, 0.55)])
def test_a_clip_is_50_ms_wherever_that_holds_enough_samples(rate, clip_s):
    def tone(label, time, rng):
        return np.exp(2j * np.pi * rate * ({"a": 0.1, "b": 0.3}[label] + rng.uniform(-0.02, 0.02)) * time)

    training, test = (recordings(tone, ["a", "b"], 8, seed, rate, 600 / rate) for seed in (0, 1))
    model = radarid.fit(*training, sample_rate=rate, **LEAN)
    assert model.form.seconds == pytest.approx(clip_s) and share_right(model, *test, rate) >= 0.9


def test_the_run_says_what_was_chosen_and_that_the_error_is_near_chance(caplog):
    same = recordings(lambda _, time, rng: np.sin(2 * np.pi * 200 * time), ["a", "b"], 20, 0, seconds=0.1)
    with caplog.at_level(logging.INFO, "radarid"):
        report = radarid.train(*same, sample_rate=1000, **QUICK_KEYWORDS).report
    assert "Chose Doppler up to 500 Hz, clips of 50 ms, no dwells" in caplog.text and "near chance" in caplog.text
    assert any("near chance" in warning for warning in report.warnings)
