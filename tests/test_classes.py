"""Many classes, and classes that are added to a fitted model."""

import logging
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import QUICK_KEYWORDS, RATE, ROOT, hum, metrics_of, write_wav
from helpers import radarid as command
from scipy.optimize import minimize_scalar
from torch.nn.functional import cross_entropy

import radarid
from radarid import InputError, progress
from radarid.decision.calibration import fit_softmax
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import PooledMahalanobis
from radarid.evaluation.report import doppler_views
from radarid.training.sample import Sample


def hums(pitches, seeds=range(4), seconds=1.5):
    """Recordings and their labels. `pitches` gives each class's own."""
    pairs = [(hum(pitch, 100 * pitch + seed, seconds), name) for name, pitch in pitches.items() for seed in seeds]
    return tuple(map(list, zip(*pairs, strict=True)))


def noise(seed, seconds=16):
    return 0.05 * np.random.default_rng(seed).standard_normal(seconds * RATE)


def fit(*data, **keywords):
    return radarid.fit(*data, sample_rate=RATE, **keywords)


def right_share(model, pitches):
    signals, labels = hums(pitches, [50])
    clips = radarid.predict(model, signals, sample_rate=RATE).clips
    return np.mean(clips.label == np.repeat(labels, len(clips) // len(labels)))


OLD, NEW = {"bird": 300, "drone": 900}, {"car": 1400, "bat": 600}


@pytest.fixture(scope="module")
def model():
    return fit(*hums(OLD), background=noise(0), miss_rate=0.05, **QUICK_KEYWORDS)


def test_many_classes_are_fitted_and_tested_under_progress_bars(tmp_path, capsys, monkeypatch):
    for pitch in range(100, 1900, 90):
        for seed in range(4):
            write_wav(tmp_path / "data" / f"{pitch:04}" / f"{seed}.wav", hum(pitch, pitch + seed, 0.2))
    monkeypatch.setattr(doppler_views, "MOST_PANELS", 1)  # they are slow to draw
    command("train", "model.window=64", "model.components=0", data__path=tmp_path / "data", out=tmp_path / "run")
    figures, shown = metrics_of(tmp_path / "run"), capsys.readouterr().err
    assert figures["recording_accuracy"] > 0.9 and figures["selection"]["paper"] is None
    assert "\nComparing recipes" in shown and "Held-out fit. Comparing recipes" in shown and "100%" in shown


def test_too_many_classes_are_refused():
    with pytest.raises(InputError, match="1,001 classes, and the limit is 1,000"):
        fit(np.ones((1001, 200)), [str(label) for label in range(1001)])


def test_fewer_clips_are_judged_as_classes_grow_but_some_of_every_class_and_fold():
    def judged(classes):
        labels, folds = torch.arange(20_000) * classes // 20_000, torch.arange(20_000) * classes * 5 // 20_000 % 5
        rows = Sample(labels, labels, labels, labels, folds, True, [1.0] * classes, {}).judged()
        assert len(labels[rows].unique()) == classes and folds[rows].bincount(minlength=5).min() > len(rows) / 6
        return len(rows)

    assert [judged(classes) for classes in (2, 4, 16, 200, 1000)] == [20_000, 20_000, 5008, 2000, 2000]


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
def test_the_scale_of_many_classes_has_the_least_loss(unit):
    labels = torch.arange(3000) % 30
    scores = 2 * torch.eye(30)[labels] + torch.randn(3000, 30)
    best = minimize_scalar(lambda scale: float(cross_entropy(scale * scores.double(), labels)))
    scale, bias, loss = fit_softmax(unit * scores, labels, 0)
    assert (float(scale) * unit, loss) == pytest.approx((best.x, best.fun), rel=0.01) and not bias.any()
    assert fit_softmax(-unit * scores, labels, 0)[2] == pytest.approx(np.log(30))


def test_a_stage_is_silent_unless_asked_and_prints_lines_while_it_lasts(capsys, caplog, monkeypatch):
    monkeypatch.setattr(progress, "LINE_EVERY_S", -1)
    assert list(progress.with_progress("ab", "Reading")) == ["a", "b"] and not capsys.readouterr().err
    with caplog.at_level(logging.INFO, "radarid"), progress.stage("Outer", 4) as step:
        list(progress.with_progress("ab", "Inner"))
        step()
        [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Outer") and "25%" in line and "100%" in capsys.readouterr().err


def test_a_new_class_leaves_the_odds_between_the_old_ones_as_far_apart():
    labels = torch.arange(600) % 3
    features = torch.randn(600, 4) + 6 * torch.eye(4)[labels]
    first = PooledMahalanobis([0.03], [False], [0])
    first.set_members(torch.ones(1, 4).bool(), torch.tensor([0.1]), features[:0], torch.zeros(1, 2))
    moments = Moments.of(features[labels < 2], labels[labels < 2], 2, True)
    second = deepcopy(first.solve(moments))
    second.biases = torch.zeros(1, 3)
    moments = moments.resized(2, 3, True).update(3 * features[labels == 2], labels[labels == 2])
    before, after = (one(moments.means[:2])[:, :2].diff().diff(dim=0) for one in (first, second.solve(moments)))
    torch.testing.assert_close(after, before)


def test_new_classes_follow_the_old_ones_and_no_rate_is_promised(model, tmp_path, caplog):
    radarid.save(fit(*hums(NEW | {"bird": 300}, range(10, 14)), checkpoint=model), tmp_path / "a.ckpt")
    added = radarid.load(tmp_path / "a.ckpt")
    assert added.classes == ["bird", "drone", "bat", "car"] and added.positive == "drone"
    assert added.record.summary["clips"] == {"bird": 240, "drone": 120, "bat": 120, "car": 120}
    assert right_share(added, OLD | NEW) > 0.97 and added.background_hours == model.background_hours
    assert set(radarid.predict(added, noise(5, 2), sample_rate=RATE).clips.label) == {"unknown"}
    assert added.threshold is None and "threshold is dropped" in caplog.text and "another label" not in caplog.text
    assert model.classes == ["bird", "drone"] and model.threshold is not None
    with pytest.raises(InputError, match=r"new class.*Fit anew"):
        added.operate_at(miss_rate=0.05)


def test_a_new_class_can_become_the_one_to_detect(model):
    added = fit(*hums({"car": 1400}), checkpoint=model, positive="car")
    assert (added.positive, added.dwell.positive) == ("car", 2) and not added.dwell.company.weights.numel()
    assert radarid.predict(added, hum(1400, 50), sample_rate=RATE).events.label.tolist() == ["car"]


def test_a_new_class_that_is_like_an_old_one_gets_a_warning(model, caplog):
    fit(*hums({"kite": 300}, range(10, 14)), checkpoint=model)
    assert "new class 'kite' get another label, mostly 'bird'" in caplog.text


@pytest.mark.parametrize(
    ("old", "keywords"),
    [({"drone": 900}, {"background": noise(0), **QUICK_KEYWORDS}), (OLD, {"experiment": "ren2017"})],
    ids=["lone class", "SRA"],
)
def test_other_kinds_of_model_gain_a_class(old, keywords):
    added = fit(*hums({"car": 1400}), checkpoint=fit(*hums(old), **keywords))
    assert added.scored_classes == [*old, "car"] and right_share(added, old | {"car": 1400}) > 0.95


@pytest.mark.parametrize("name", ["doppler-real", "ren2017"])
def test_a_checkpoint_of_format_1_gains_a_class(name):
    old = radarid.load(ROOT / f"tests/frozen/format1/{name}.ckpt")
    clips = np.load(ROOT / f"tests/frozen/format1/{name}.npz")["clips"]
    *tones, unseen = (hum(450, seed, 4, old.sample_rate) for seed in range(5))
    added = radarid.fit(tones, ["tone"] * 4, sample_rate=old.sample_rate, checkpoint=old)
    assert np.mean(added.decide(unseen.reshape(-1, old.clip_samples)).names == "tone") > 0.95
    assert "tone" not in added.decide(clips[:-3]).names  # the last three are a tone too


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (hums(NEW, seconds=0.5), {}, "'bat' has 0 whole dwells of 1 s.*fit anew"),
        (hums(NEW, [0], seconds=0.1), {}, "'bat' has 2 clips"),
        (hums(NEW), {"miss_rate": 0.05}, "new class.*Fit anew"),
        (hums({"unknown": 600}), {}, "label for no class"),
    ],
)
def test_a_class_that_cannot_be_added_is_refused(model, data, keywords, message):
    with pytest.raises(InputError, match=message):
        fit(*data, checkpoint=model, **keywords)


def test_a_background_counts_once(model):
    with pytest.raises(InputError, match="fitted on this recording already"):
        fit(checkpoint=model, background=2 * noise(0))
    report = radarid.evaluate(model, background=noise(0), sample_rate=RATE)
    assert any("duplicate training files or the training background" in warning for warning in report.warnings)
