from functools import reduce

import numpy as np
import pytest
import reference
import torch
from scipy.fft import dct
from scipy.signal import welch
from scipy.stats import gmean, norm

from radarid import InputError
from radarid.backend import linalg
from radarid.decision.calibration import Calibration, fit_softmax
from radarid.doppler import SRA
from radarid.doppler.bank import BankConstants, pool, slow_spectrum
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import PooledMahalanobis, Products, discriminants
from radarid.training.error_rates import detection_rates


def blobs(count, size, classes):
    labels = torch.multinomial(torch.arange(1.0, classes + 1) + 2, count, True)
    spread = torch.logspace(0, -1.5, size).double() * (1 + torch.rand(classes, size))
    return torch.randn(count, size).double() * spread[labels] + torch.randn(classes, size)[labels] / 3 + 50, labels


@pytest.mark.parametrize(
    ("count", "size", "dense_limit"), [(300, 40, 1024), (150, 260, 200), (900, 260, 100), (500, 600, 100)]
)
@pytest.mark.parametrize("dims", [(3, 20), (5, 2, 9)])
def test_sra_matches_numpy_by_every_route(count, size, dense_limit, dims, monkeypatch):
    monkeypatch.setattr(linalg, "DENSE_LIMIT", dense_limit)
    features, labels = blobs(count, size, len(dims))
    queries = features[:12] + 0.1 * torch.randn(12, size)
    exact = reference.sra_distances(features.numpy(), labels.numpy(), dims, queries.numpy())
    np.testing.assert_allclose(SRA(dims).fit(features, labels).distances(queries), exact, rtol=1e-6)
    np.testing.assert_allclose(
        SRA(dims).solve(Moments.of(features, labels, len(dims), False)).distances(queries), exact, rtol=1e-6
    )
    np.testing.assert_allclose(SRA(dims).fit(features.float(), labels).distances(queries.float()), exact, rtol=1e-2)


def test_lanczos_survives_a_matrix_of_low_rank():
    rows = torch.randn(12, 400).double()
    vectors = linalg.lanczos(lambda block: rows.T @ (rows @ block), 400, 10, rows)
    torch.testing.assert_close((rows @ vectors).norm(dim=0), torch.linalg.svdvals(rows)[:10])


def test_sra_takes_more_dimensions_than_repeated_features_span():
    """The features of a real signal come in equal pairs, and their float32 scatter falls short of definite."""
    features, labels = torch.randn(400, 20).repeat(1, 2), torch.arange(400) % 2
    distances = SRA((35, 35)).solve(Moments.of(features, labels, 2, False)).distances(features)
    assert 19.9 < float(distances[labels == 0, 0].mean()) < 22  # the empty dimensions add next to nothing


def test_mean_training_distance_is_the_dimension():
    features, labels = blobs(400, 30, 2)
    distances = SRA((4, 11)).fit(features, labels).distances(features)
    assert [float(distances[labels == c, c].mean()) for c in (0, 1)] == pytest.approx([4, 11])


def test_sra_is_differentiable_loads_into_an_empty_twin_and_says_what_is_wrong():
    features, labels = blobs(60, 8, 2)
    sra, twin = SRA((2, 3)).fit(features, labels), SRA((2, 3))
    assert torch.autograd.gradcheck(sra, features[:2].clone().requires_grad_())
    with pytest.raises(InputError, match="not fitted"):
        twin.distances(features)
    twin.load_state_dict(sra.state_dict())
    assert torch.equal(twin(features.view(6, 10, 8)).view(60, 2), -sra.distances(features).log())
    for bad, cause in [
        ((features, labels + 1), "labels"),
        ((features * torch.nan, labels), "NaN"),
        ((features[:4], labels[:4] * 0), "too few"),
    ]:
        with pytest.raises(InputError, match=cause):
            SRA((2, 3)).fit(*bad)


@pytest.mark.parametrize("pooled", [False, True])
def test_moments_add_up_however_the_data_are_cut(pooled):
    features, labels = blobs(200, 6, 3)
    parts = [
        Moments.of(features[rows], labels[rows], 3, pooled) for rows in torch.randperm(200).split([1, 2, 0, 97, 100])
    ]
    torch.testing.assert_close(vars(reduce(Moments.add, parts)), vars(Moments.of(features, labels, 3, pooled)))


def test_a_weight_counts_as_that_many_copies():
    features, labels = torch.randn(30, 4).double(), torch.arange(30) % 2
    copies = torch.arange(30).repeat_interleave(1 + 2 * labels)
    repeated = Moments.of(features[copies], labels[copies], 2, True)
    torch.testing.assert_close(vars(Moments.of(features, labels, 2, True, [1, 3])), vars(repeated))


def lone(shrinkage, moments):
    size = moments.means.shape[1]
    classifier = PooledMahalanobis([shrinkage], [False], [0])
    seen, biases = torch.ones(1, size, dtype=bool), torch.zeros(1, len(moments.counts))
    return classifier.set_members(seen, torch.ones(1), torch.empty(0, size), biases).solve(moments)


def test_pooled_scores_differ_as_mahalanobis_distances_do():
    features, labels = blobs(300, 5, 3)
    moments = Moments.of(features, labels, 3, True)
    covariance = moments.scatter[0] / 300
    gaps = features[:, None] - moments.means
    exact = -(gaps @ (covariance + 0.3 * covariance.diag().diag()).inverse() * gaps).sum(-1) / 2
    torch.testing.assert_close(lone(0.3, moments)(features).diff(), exact.diff(), rtol=1e-3, atol=1e-3)
    [leading] = discriminants(moments, features[:0], 0.3, [3])
    torch.testing.assert_close(
        leading, discriminants(Moments.of(features[:, :3], labels, 3, True), features[:0, :3], 0.3, [3])[0]
    )


def test_an_ensemble_scores_as_its_members_fitted_apart():
    features, labels = blobs(300, 6, 3)
    seen, nuisance = torch.tensor([[1, 0, 1, 1, 0, 0], [0, 1, 1, 0, 1, 1]]).bool(), torch.randn(2, 6).double()
    ensemble = PooledMahalanobis([0.01, 1], [False, True], [0, 0])
    ensemble.set_members(seen, torch.tensor([0.25, 2]), nuisance, torch.zeros(1, 3))
    first, second = (Moments.of(features[:, columns], labels, 3, True) for columns in seen)
    [(weights, offsets)] = discriminants(second, nuisance[:, seen[1]], 1, [4])
    apart = 0.25 * lone(0.01, first)(features[:, seen[0]]) + 2 * (features[:, seen[1]] @ weights + offsets)
    torch.testing.assert_close(ensemble.solve(Moments.of(features, labels, 3, True))(features), apart)


def test_products_survive_dropping_the_columns_that_they_were_not_made_from():
    features, kept = blobs(100, 6, 2)[0], torch.tensor([0, 2, 3, 5])
    whole = Products(3).fit(features, kept[1:])
    torch.testing.assert_close(Products(2).adopt(whole, kept)(features[:, kept])[:, 4:], whole(features)[:, 6:9])


def test_products_separate_classes_that_differ_only_in_spread():
    labels = torch.arange(2000) % 2
    features = torch.randn(2000, 6) * (1 + 3 * labels[:, None])
    lifted = Products(6).fit(features)(features)
    scores = lone(0.01, Moments.of(lifted, labels, 2, True))(lifted)
    assert (scores.argmax(1) == labels).float().mean() > 0.85


def test_power_is_welchs_spectrum_plus_its_geometric_mean():
    clips = torch.randn(3, 200).double()
    density = welch(clips.numpy(), nperseg=32, noverlap=24, detrend=False, return_onesided=False)[1][:, :17]
    [power] = pool(clips, 32, ["power"], 0, BankConstants())
    exact = (density + gmean(density, 1, keepdims=True)) * 32 * 3 / 8  # a Hann window's energy
    np.testing.assert_allclose((2 * power).exp(), exact, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_the_slow_spectrum_is_the_power_of_the_first_cosines(dtype):
    clips = torch.randn(3, 48, dtype=dtype)
    exact = np.abs(dct(clips.numpy(), norm="ortho")[:, 1:17]) ** 2
    np.testing.assert_allclose((2 * slow_spectrum(clips, BankConstants())).expm1(), exact, atol=1e-12)


def test_calibration_finds_the_true_odds_whatever_the_class_sizes():
    labels = (torch.rand(40_000) < 0.2).long()
    evidence = torch.randn(40_000) + 2 * labels - 1  # whose log-likelihood ratio is twice itself
    scale, bias, _ = fit_softmax(torch.stack([0 * evidence, 10 * evidence + 5], 1), labels, 0)
    assert (float(scale), float(bias.diff())) == pytest.approx((0.2, -1), abs=0.05)


def test_calibration_of_separable_classes_is_finite():
    labels = torch.arange(100) % 2
    scores = torch.nn.functional.one_hot(labels) * 1e4
    calibration = Calibration().keep(*fit_softmax(scores, labels, 0)[:2], scores.double(), labels, labels, 1)
    assert float(calibration(scores.double()).exp().max()) == pytest.approx(51 / 52, abs=1e-3)
    with pytest.raises(InputError, match="only 50"):
        calibration.threshold(0.001, None)


def test_error_rates_of_two_gaussians_follow_their_closed_form_and_ties_are_treated_fairly():
    truth = np.arange(5000) % 2 == 1
    statistic = norm.ppf((np.arange(5000) // 2 + 0.5) / 2500) + 2 * truth
    rates = detection_rates(statistic, truth)
    assert rates == pytest.approx({"eer": norm.cdf(-1), "far_at_frr1": norm.sf(2 + norm.ppf(0.01))}, abs=5e-3)
    assert detection_rates(np.zeros(5000), truth) == {"eer": 0.5, "far_at_frr1": 1.0}
    assert detection_rates(truth * 1.0, truth) == {"eer": 0.0, "far_at_frr1": 0.0}
