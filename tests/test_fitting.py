import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import QUICK_KEYWORDS as QUICK
from helpers import RATE, hum

import radarid
from radarid import InputError
from radarid.config.schema import ModelOptions
from radarid.doppler import Scene, simulate
from radarid.doppler.conditioning import Conditioning, body_doppler
from radarid.doppler.moments import Moments
from radarid.doppler.recipes import PooledRecipe
from radarid.doppler.simulation.targets import rod
from radarid.evaluation.metrics import metrics
from radarid.evaluation.outcome import outcome_of, results_of
from radarid.signal.clips import ClipFormat, fingerprint
from radarid.signal.clutter import notch_clutter
from radarid.signal.recording import Recording
from radarid.training.candidates import Trial
from radarid.training.ensemble import Ensemble, Member
from radarid.training.ranking import Ranking
from radarid.training.sample import draw_sample, proportional_quotas
from radarid.training.splits import assign_folds, held_out_groups


def labelled(signals, rate=RATE):
    return [Recording.of(f"{label}/{i}", np.asarray(x), rate).labelled(label) for i, (label, x) in enumerate(signals)]


def fit(data, **keywords):
    signals = [track.open()(0, track.samples) for track in data]
    return radarid.fit(signals, [t.label for t in data], sample_rate=[t.sample_rate for t in data], **keywords)


def refit(earlier, data, afresh=False):
    return fit(data, checkpoint=earlier, afresh=afresh)


def hums(seeds, seconds=1.5, **sound):
    return labelled(
        (kind, hum(kind, 2 * seed + n, seconds, **sound)) for n, kind in enumerate(("bird", "drone")) for seed in seeds
    )


def figures(model, data):
    return metrics(outcome_of(model, results_of(model, data)))


def test_a_rod_returns_the_sum_of_its_points():
    reach_m, points = torch.linspace(-0.2, 0.2, 9).double(), (torch.arange(5000) + 0.5) / 5000
    torch.testing.assert_close(
        rod(reach_m, 0.03), torch.exp(4j * torch.pi * reach_m[:, None] * points / 0.03).mean(1), atol=1e-5, rtol=0
    )


def test_a_simulated_body_is_at_its_doppler_and_seeds_repeat():
    scene = Scene(speed_mps=(12, 12), snr_db=(20, 20))
    signal = simulate("bird", 3, scene)
    hertz = body_doppler(notch_clutter(signal.view(-1, 800))).median() * scene.sample_rate / (2 * np.pi)
    assert float(hertz) == pytest.approx(2 * 12 / 0.03, rel=0.05)
    assert torch.equal(signal, simulate("bird", 3, scene)) and not torch.equal(signal, simulate("bird", 4, scene))


def test_speed_is_not_learnt_in_place_of_kind():
    def flying(speeds, seed):
        scenes = {kind: Scene(seconds=0.6, speed_mps=speed, snr_db=(5, 20)) for kind, speed in speeds.items()}
        return labelled(
            ((kind, simulate(kind, seed + i, scene)) for kind, scene in scenes.items() for i in range(20)), 16_000
        )

    model = fit(flying({"bird": (2, 5), "drone": (10, 14)}, 0))
    assert figures(model, flying({"bird": (10, 14), "drone": (2, 5)}, 100))["accuracy"] > 0.85
    assert figures(model, flying({"bird": (-25, -18), "drone": (-25, -18)}, 200))["accuracy"] > 0.85


@pytest.mark.parametrize("method", ["search", "paper"])
def test_the_sample_rate_is_not_the_class(method):
    from scipy.signal import resample_poly

    def noise(seed):  # the slow recorder has a filter of its own near its band's edge
        rng = np.random.default_rng(seed)
        slow = [resample_poly(rng.standard_normal(40_000), 1, 2, window=("kaiser", 2.5)) for _ in range(8)]
        fast = [rng.standard_normal(40_000) for _ in range(8)]
        return labelled((("slow", x) for x in slow), 10_000) + labelled((("fast", x) for x in fast), 20_000)

    assert figures(fit(noise(0), method=method), noise(1))["eer"] > 0.4


def test_robustness_to_tilt_is_not_bought_with_errors():
    """One class has a slope and a faint line. The line alone would survive a tilt, but makes more mistakes."""
    level, other = np.random.default_rng(0).standard_normal((2, 5, 8000))
    sloped = [np.convolve(x, [0.2, 1, 0.2], "same") + 0.6 * np.sin(1.5 * np.arange(8000)) for x in other]
    data = labelled([("level", x) for x in level] + [("sloped", x) for x in sloped])
    assert not any(fit(data, windows=[16], poolings=["mean"], components=0).recipe.ignores_tilt)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_an_ensemble_gives_the_scores_that_it_was_chosen_by(count):
    sample = draw_sample(hums(range(5)), ["bird", "drone"], ClipFormat(RATE, 64, False), 1000)
    ensemble = Ensemble(Trial(sample), Conditioning(), ModelOptions(), 1 / np.pi)
    picked = random.Random(count).sample(list(ensemble.candidates()), count)
    weights = torch.rand(count).double()
    members = [Member(one.recipe, weight, torch.zeros(2)) for one, weight in zip(picked, weights, strict=True)]
    classifier = ensemble.recipe([member.recipe for member in members]).build()
    ensemble.levels = ensemble.levels[:1]
    chosen_by = torch.stack([candidate.scores for candidate in picked], -1) @ weights.float()
    torch.testing.assert_close(ensemble.configure(classifier, members), chosen_by, rtol=5e-3, atol=0)
    features, held = classifier.features(Conditioning()(sample.clips)), sample.folds == 0
    classifier.discriminant.separation = torch.empty(0)
    classifier.solve(Moments.of(features[~held], sample.labels[~held], 2, True))
    torch.testing.assert_close(classifier.discriminant(features[held]), chosen_by[: len(held)][held], rtol=5e-3, atol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_the_notch_takes_off_the_least_squares_quadratic(dtype):
    clips, powers = torch.randn(3, 50, dtype=dtype) + 100, np.vander(np.arange(50.0), 3)
    trends = powers @ np.linalg.lstsq(powers, clips.numpy().T)[0]
    np.testing.assert_allclose(notch_clutter(clips), clips.numpy() - trends.T, atol=1e-9)


def test_the_papers_method_is_blind_to_slow_clutter():
    model, clips = fit(hums(range(2)), experiment="ren2017"), torch.tensor(hum("drone", 9)).view(-1, 200)
    clutter = 30 * torch.linspace(-1, 2, 200).double().square()
    torch.testing.assert_close(model(clips + clutter), model(clips), atol=1e-3, rtol=0)


def test_the_papers_method_takes_short_real_clips_whose_features_repeat():
    assert figures(fit(hums(range(4)), experiment="ren2017", clip_ms=16), hums([7]))["accuracy"] > 0.95


def test_the_phase_term_is_taken_only_where_it_tells_the_classes_apart():
    """Tones on and off a bin's centre, whose phases stand still or turn from frame to frame."""
    rng, time = np.random.default_rng(0), np.arange(6000)

    def tone(cycles):
        return np.exp(2j * np.pi * (cycles * time + rng.random())) + rng.standard_normal((6000, 2)) @ [0.5, 0.5j]

    options = {"windows": [8], "centre": False, "classifier": "pooled"}
    turning = labelled((name, tone(cycles)) for name, cycles in [("on", 0.5), ("off", 0.495)] for _ in range(5))
    assert fit(turning, **options).recipe.phase_weight > 0
    assert fit(hums(range(3)), **options).recipe.phase_weight == 0


def test_twenty_unbalanced_classes_with_one_recording_each():
    def tones(seed, seconds):
        return labelled((f"{n:02}", hum(150 + 85 * n, seed + n, seconds(n))) for n in range(20))

    model = fit(tones(0, lambda n: 0.6 + 3 * (n == 4)))
    assert not model.record.summary["by_recording"]
    assert figures(model, tones(0, lambda n: 1))["accuracy"] > 0.95


def test_the_papers_rate_works_untouched():
    scene = Scene(sample_rate=96_000, seconds=0.5, snr_db=(15, 20))
    data = labelled(((kind, simulate(kind, seed, scene)) for kind in ("bird", "drone") for seed in range(3)), 96_000)
    model = fit(data, method="paper")
    assert (model.clip_samples, model.recipe.window, model.recipe.bins, model.recipe.dims) == (4800, 256, 201, (15, 10))
    assert model.embed(simulate("bird", 9, scene).view(10, 4800)).shape == (10, 7236)


def test_silent_and_nan_stretches_neither_enter_a_fit_nor_get_a_class():
    data, broken = hums(range(3)), hum("drone", 77)
    broken[950:1450], broken[3000:3100], broken[5001] = 0.3, np.nan, np.inf
    model = fit(data + labelled([("drone", broken), ("bird", np.zeros(4000))]), **QUICK)
    decisions = model.decide(torch.tensor(broken).view(-1, 200))
    assert (decisions.labels < 0).nonzero().flatten().tolist() == [4, 5, 6, 7, 15, 25]
    assert decisions.scores[decisions.labels < 0].isnan().all() and set(decisions.labels.tolist()) == {-1, 1}
    assert model.record.summary["clips"] == {"bird": 90, "drone": 120 - 12}


def test_what_resembles_no_class_is_unknown_and_keeps_its_scores(site):
    model, time = radarid.load(site / "run"), torch.arange(200) / RATE
    for clips in (torch.randn(200, 200), torch.sin(2 * torch.pi * torch.linspace(50, 1900, 200)[:, None] * time)):
        decisions = model.decide(clips)
        assert (decisions.labels < 0).float().mean() > 0.9 and decisions.scores.isfinite().all()


def test_thresholds_and_probabilities_hold_on_new_recordings():
    def faint(seed):
        rng = np.random.default_rng(seed)
        return labelled(
            (k, 0.07 * hum(k, seed + i, 5) + 0.05 * rng.standard_normal(20_000))
            for k in ("bird", "drone")
            for i in range(10)
        )

    model = fit(faint(0), **QUICK)
    birds, drones = torch.tensor(np.stack([i.open()(0, 20_000) for i in faint(50)])).view(2, -1, 200)
    assert float((model.operate_at(miss_rate=0.05).decide(drones).labels != 1).float().mean()) == pytest.approx(
        0.05, abs=0.025
    )
    assert float((model.operate_at(false_alarm_rate=0.02).decide(birds).labels == 1).float().mean()) == pytest.approx(
        0.02, abs=0.015
    )
    confidence, labels = model.decide(torch.cat([birds, drones])).probabilities.max(1)
    accuracy = float((labels == (torch.arange(2000) >= 1000)).float().mean())
    assert float(confidence.mean()) == pytest.approx(accuracy, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"method": "paper", "dims": [8, 5]}])
def test_two_instalments_give_the_model_of_one_fit(options):
    first, second = hums(range(3)), hums(range(10, 12))
    earlier = fit(first, **options)
    earlier.operate_at(miss_rate=0.1)
    added, at_once, clips = (refit(earlier, second), refit(earlier, first + second, afresh=True), torch.randn(20, 200))
    torch.testing.assert_close(added(clips), at_once(clips), rtol=1e-3, atol=1e-3)
    assert added.settings() == earlier.settings()
    assert (added(clips) - earlier(clips)).abs().max() > 1e-2
    with pytest.raises(InputError, match="already"):
        refit(added, second[:1])


@pytest.mark.parametrize("afresh", [False, True])
def test_decisions_stay_right_when_a_model_is_given_fainter_recordings(afresh):
    earlier = fit(hums(range(5)), **QUICK)
    later, test = refit(earlier, hums(range(10, 15), noise=0.255), afresh), hums(range(20, 25), noise=0.255)
    assert figures(later, test)["unknown_rate"] < 0.02
    clips = torch.tensor(np.stack([item.open()(0, 6000) for item in test])).view(2, -1, 200)
    birds, drones = later(clips).diff()
    calibration = earlier.calibration
    calibrated = calibration.positive_odds.mean() - calibration.negative_odds.mean()
    assert float(drones.mean() - birds.mean()) == pytest.approx(float(calibrated), rel=0.5)


def test_classes_that_become_alike_are_not_told_apart_with_confidence():
    alike = labelled((name, hum(600, 2 * seed + n, 6)) for n, name in enumerate(("bird", "drone")) for seed in range(8))
    model = refit(fit(hums(range(5)), **QUICK), alike, afresh=True)
    assert model.decide(torch.tensor(hum(600, 99)).view(-1, 200)).probabilities.amax(1).mean() < 0.8


def test_a_new_spectrum_of_one_class_becomes_known_and_afresh_forgets_the_old():
    def known(model, pitch):
        clips = torch.tensor(hum(pitch, 99, noise=0.003)).view(-1, 200)
        return float((model.decide(clips).labels >= 0).float().mean())

    def quiet(*pitches):
        return labelled((name, hum(pitch, seed, noise=0.003)) for name, pitch in pitches for seed in range(3))

    earlier = fit(quiet(("bird", 100), ("drone", 500)), **QUICK)
    added = refit(earlier, quiet(("drone", 1300)))
    moved = refit(earlier, quiet(("bird", 100), ("drone", 1300)), afresh=True)
    assert [[round(known(model, pitch)) for pitch in (500, 1300, 900)] for model in (earlier, added, moved)] == [
        [1, 0, 0],
        [1, 1, 0],
        [0, 1, 0],
    ]


def test_a_silent_or_tiny_instalment_is_taken():
    earlier = fit(hums(range(2)), **QUICK)
    for signal, drones in [(np.zeros(4000), 60), (hum("drone", 9)[:200], 61)]:
        assert refit(earlier, labelled([("drone", signal)])).record.summary["clips"] == {"bird": 60, "drone": drones}


def test_a_balanced_sample_calibrates_the_model_of_unbalanced_data():
    """The many drones vary far less than the few birds, so the covariance depends on the classes' shares."""

    def birds(seeds):
        return [("bird", hum(300, seed, noise=0.5)) for seed in seeds]

    data = labelled(birds(range(10)) + [("drone", hum("drone", seed, 10, noise=0.02)) for seed in range(40)])
    model = fit(data, **QUICK, shrinkage=0.003, ignore_tilt=False, sample_clips=600)
    odds = model(torch.tensor(np.concatenate([x for _, x in birds(range(50, 70))])).view(-1, 200)).diff()
    held_out = model.calibration.negative_odds.double()
    torch.testing.assert_close(torch.std_mean(odds), torch.std_mean(held_out), rtol=0.22, atol=0)


@pytest.mark.parametrize(("ratio", "winner"), [(0.9, "pooled"), (0.7, "sra")])
def test_sra_needs_a_clear_lead_over_the_ensemble(monkeypatch, ratio, winner):
    def with_set_losses(ranking, candidate):
        return replace(judge(ranking, candidate), loss=ratio if candidate.recipe.name == "sra" else 1.0)

    judge, data = Ranking.judge, hums(range(2), 0.3)
    monkeypatch.setattr(Ranking, "judge", with_set_losses)
    assert fit(data, window=32).recipe.name == winner


def test_no_shrinkage_works_with_more_features_than_clips():
    assert figures(fit(hums(range(2)), shrinkage=0.0), hums([7]))["accuracy"] > 0.95


def test_settings_that_the_user_gives_are_kept():
    recipe = fit(hums(range(2)), windows=[24], poolings=["peak"], components=3, shrinkage=0.7, ignore_tilt=True).recipe
    assert recipe == PooledRecipe(((24, "peak"),), 0.0, 3, (0.7,) * 3, (True,) * 3, (0, 1, 2))
    recipe = fit(hums(range(2)), window=64, dims=[4, 6], phase_weight=0.1).recipe
    assert (recipe.window, recipe.dims, recipe.phase_weight) == (64, (4, 6), 0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clip_ms": 1e6}, "131,072"),
        ({"clip_ms": 1}, "from 16"),
        ({"clip_ms": 10_000, "method": "paper"}, "GiB"),
        ({"dims": [2, 2], "shrinkage": 1.0}, "different classifiers"),
        ({"components": -1}, "from 0 to 64"),
        ({"components": 400}, "from 0 to 64"),
        ({"shrinkage": -1.0}, "from 0 to"),
        ({"shrinkage": np.nan}, "from 0 to"),
        ({"positive": "plane"}, "none of the classes"),
    ],
)
def test_settings_past_a_limit_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(hums([0], 10), **options)


def test_the_sample_is_bounded_and_favours_small_classes():
    data = labelled([("bird", hum("bird", 0, 1)), ("drone", hum("drone", 1, 30)), ("drone", hum("drone", 2, 10))])
    sample = draw_sample(data, ["bird", "drone"], ClipFormat(RATE, 200, False), 100)
    assert sample.groups.bincount().tolist() == [20, 60, 20]


def test_the_sample_for_the_papers_tables_keeps_the_ratio_of_the_classes():
    data = labelled([("bird", hum("bird", 0, 10)), ("drone", hum("drone", 1, 30))])
    sample = draw_sample(data, ["bird", "drone"], ClipFormat(RATE, 200, False), 200, share_out=proportional_quotas)
    assert sample.labels.bincount().tolist() == [50, 150]


def test_a_sample_knows_copies_of_its_recordings():
    data, form = hums(range(2)), ClipFormat(RATE, 200, False)
    copy = torch.tensor(3 * hum("drone", 3) + 1).view(-1, 200)
    assert draw_sample(data, ["bird", "drone"], form, 100).fingerprints[fingerprint(copy)] == "drone/3"


def test_no_group_is_split():
    groups = torch.arange(12).repeat_interleave(10)
    folds, by_group = assign_folds(torch.arange(120) % 2 * (groups < 4), groups)
    assert by_group and all(len(folds[groups == group].unique()) == 1 for group in range(12))
    assert held_out_groups(list("aaaabb"), ["w", "x", "y", "z", "x", "y"]) == {"y"}
    assert held_out_groups(list("aab"), ["x", "y", "z"]) is None
