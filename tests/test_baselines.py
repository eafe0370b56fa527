from itertools import product

import numpy as np
import pytest
import torch
from scipy.signal import get_window

from radarid.evaluation.papers.baselines import representations
from radarid.evaluation.papers.baselines.pca import pca_distances
from radarid.evaluation.papers.baselines.svm import robust_pca_scores, warping_cost, warping_distances


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_representations_follow_their_equations(dtype):
    clip = torch.randn(200, dtype=dtype)
    x = (clip - clip.mean()).numpy()
    frames = np.lib.stride_tricks.sliding_window_view(x / x.std(), 32)[::16]
    power = np.abs(np.fft.fft(frames * get_window("hann", 32))) ** 2
    kept = power[:, np.arange(-12 if dtype.is_complex else 0, 13)]
    np.testing.assert_allclose(representations.spectrogram(clip[None], 32, 25)[0], kept)
    np.testing.assert_allclose(
        representations.cadence_velocity_diagram(clip[None], 32, 25)[0], np.abs(np.fft.rfft(kept, axis=0))
    )
    np.testing.assert_allclose(
        representations.cepstrogram(clip[None], 32, 25)[0], np.abs(np.fft.ifft(np.log(power)))[:, :13] ** 2, atol=1e-6
    )


def test_each_pca_size_is_a_mahalanobis_distance_in_that_many_components():
    features, labels = torch.randn(90, 8).double() * torch.arange(8, 0, -1), torch.arange(90) % 2
    reduced = features.numpy() @ np.linalg.svd((features - features.mean(0)).numpy())[2][:3].T
    gaps = reduced - reduced[1::2].mean(0)
    exact = np.sum(gaps @ np.linalg.inv(np.cov(reduced[1::2].T, bias=True)) * gaps, 1)
    np.testing.assert_allclose(pca_distances(features, labels, features, 6)[:, 2, 1], exact)


def test_warping_matches_the_plain_recursion_and_ignores_tempo():
    costs, totals = torch.rand(1, 9, 9).double(), np.full((10, 10), np.inf)
    totals[0, 0] = 0
    for i, j in product(range(9), repeat=2):
        totals[i + 1, j + 1] = costs[0, i, j] + min(totals[i, j], totals[i, j + 1], totals[i + 1, j])
    assert float(warping_cost(costs)) == pytest.approx(totals[-1, -1])
    distances = warping_distances(torch.eye(3)[torch.tensor([[0, 0, 1, 2], [0, 1, 2, 2], [2, 1, 0, 0]])])
    assert distances[0, 1] == 0 < distances[2, 0]


def test_robust_pca_is_not_led_by_outliers():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    clean = rng.standard_normal((400, 20)) + 1.5 * labels[:, None]
    spoilt = clean + 300 * rng.standard_normal((400, 20)) * (np.arange(400) < 40)[:, None]
    assert np.mean((robust_pca_scores(spoilt, labels, clean) > 0) == labels) > 0.97
