import numpy as np
import pytest
import torch
from helpers import hum
from hypothesis import given, settings
from hypothesis import strategies as st

import radarid
from radarid import InputError
from radarid.decision.evidence import verdict_bias
from radarid.doppler import Event, Evidence, Stream
from radarid.signal.clips import Clipper
from radarid.signal.dropouts import has_no_dropouts, usable


def clips_of(samples, source_rate, rate=4000):
    return Clipper(source_rate, rate, 200).push(samples, last=True)


@pytest.mark.parametrize("source_rate", [4000, 5000, 10_000, 44_100, 96_000, 7812.5])
def test_resampling_keeps_the_band_without_delay_and_drops_the_rest(source_rate):
    time = np.arange(int(source_rate) + 1) / source_rate
    above = np.exp(2j * np.pi * 2100 * time) * (source_rate > 4200)
    clips = clips_of(np.exp(-2j * np.pi * 1900 * time) + above + 1e6, source_rate)
    assert clips.shape == (20, 200)
    inner = clips.flatten().numpy()[200:-200]
    expected = np.exp(-2j * np.pi * 1900 * np.arange(200, 3800) / 4000)
    assert np.abs(inner - inner.mean() - expected).max() < 1e-3


def test_white_noise_stays_white_up_to_the_edge():
    clips = clips_of(np.random.default_rng(0).standard_normal(2_000_000), 10_000)
    power = torch.fft.rfft(clips * torch.hann_window(200)).abs().square().mean(0)[3:]
    assert (power / power.mean() - 1).abs().max() < 0.12


def test_silence_and_nan_stay_in_their_own_clips_through_the_filter():
    samples = hum("bird", 0, 1, 10_000) + 5
    samples[1000:2000], samples[4700] = 0, np.nan
    assert (clips_of(samples, 10_000) == 0).all(1).nonzero().flatten().tolist() == [2, 3, 9]


@pytest.mark.parametrize("rate", [10_000, 20_000, 44_100])
def test_a_burst_reaches_no_further_than_the_filter_however_loud(rate):
    samples = hum("bird", 0, 1, rate)
    quiet = clips_of(samples, rate)
    samples[rate // 2 + 20 : rate // 2 + 60] *= 1e6
    far = [*range(9), *range(12, 20)]
    torch.testing.assert_close(clips_of(samples, rate)[far], quiet[far], atol=1e-2 * float(quiet.std()), rtol=0)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(16, 300), st.integers(0, 600), st.integers(1, 45))
def test_the_quick_proof_never_passes_a_clip_that_is_unusable(samples, start, silent):
    signal = torch.randn(900)
    signal[start : start + silent] = 0
    assert usable(signal.unfold(0, samples, 1)).all() or not has_no_dropouts(signal.numpy(), samples)


def test_a_slow_file_is_refused():
    with pytest.raises(InputError, match=r"data\.max_hz=1000"):
        Clipper(2000, 4000, 200)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([4000, 10_000, 44_100]), st.lists(st.integers(0, 4000), max_size=12))
def test_chunks_of_any_size_give_the_scores_of_the_whole(site, rate, cuts):
    model, samples = radarid.load(site / "run"), hum("drone", 1, 0.42, rate)
    whole, stream = Stream(model, rate).push(samples, last=True), Stream(model, rate)
    parts = [stream.push(chunk) for chunk in np.split(samples, sorted(cuts))] + [stream.flush()]
    assert len(whole.scores) == 8 and stream.seconds == pytest.approx(0.4)
    torch.testing.assert_close(torch.cat([part.scores for part in parts]), whole.scores, atol=1e-3, rtol=1e-3)


def verdict(probabilities, labels, bias=0.0):
    return Evidence(bias=bias).add(probabilities, labels).verdict()


@pytest.mark.parametrize("step", [1, 3, 7, 200])
def test_events_ride_over_flicker_and_end_at_silence_however_they_arrive(step):
    labels = np.repeat([0, 1, 0, 1, -1, 1], [30, 20, 1, 19, 30, 20])
    probabilities = np.where(labels[:, None] < 0, np.nan, np.eye(2)[labels] * 0.8 + 0.1)
    summed = Evidence(10)
    for start in range(0, 120, step):
        summed.add(probabilities[start : start + step], labels[start : start + step]).events()
    assert summed.events() == [Event(0, 0, 30), Event(1, 30, 70), Event(1, 100, 120)]
    assert summed.verdict() == (1, 59 / 90)


def test_the_boundary_for_recordings_lies_nearer_the_steadier_class():
    rng, groups = np.random.default_rng(0), np.arange(4000).repeat(2)
    labels = groups % 2
    odds = np.where(labels, 3 + 0.9 * rng.standard_normal(4000)[groups], -3 + 0.45 * rng.standard_normal(4000)[groups])
    bias = verdict_bias(1 / (1 + np.exp(np.outer(odds, [1, -1]))), labels, groups)
    assert bias[0] - bias[1] == pytest.approx(3 * (0.45 - 0.9) / (0.45 + 0.9), abs=0.1)
    doubtful = np.array([[0.7, 0.3]] * 8 + [[0.4, 0.6]] * 2)
    assert [verdict(doubtful, doubtful.argmax(1), b).label for b in (0.0, bias)] == [0, 1]


def test_one_freak_clip_cannot_outvote_many_and_unknown_can():
    probabilities = np.array([[1.0, 0.0]] + [[0.2, 0.8]] * 10)
    assert verdict(probabilities, probabilities.argmax(1)).label == 1
    assert verdict(probabilities, np.array([0] * 3 + [-1] * 8)).label == -1
