"""Checkpoints that the first release wrote keep their scores and labels, and can still be added to."""

import numpy as np
import pytest
import torch
from helpers import ROOT

import radarid

FROZEN = ROOT / "tests" / "frozen" / "format1"
DOPPLER = ["doppler", "doppler-real", "ren2017", "ren2017-iq"]
PROFILES = ["hrrp", "lopez2015"]


def frozen(name):
    """A model, its frozen arrays, and its inputs among those."""
    arrays = dict(np.load(FROZEN / f"{name}.npz"))
    inputs = [arrays[key] for key in ("clips", "profiles", "azimuth_deg") if key in arrays]
    return radarid.load(FROZEN / f"{name}.ckpt"), arrays, inputs


def assert_scores(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("name", DOPPLER + PROFILES)
def test_scores_and_labels_are_kept_also_once_saved_again(name, tmp_path):
    model, arrays, inputs = frozen(name)
    radarid.save(model, tmp_path / "again.ckpt")
    for each in (model, radarid.load(tmp_path / "again.ckpt")):
        decided = each.decide(*inputs)
        assert_scores(decided.scores, arrays["scores"])
        assert decided.labels.tolist() == arrays["labels"].tolist()


@pytest.mark.parametrize("name", DOPPLER)
def test_probabilities_and_verdicts_are_kept(name):
    model, arrays, [clips] = frozen(name)
    assert_scores(model.decide(clips).probabilities, arrays["probabilities"])
    found = radarid.predict(model, clips.ravel(), sample_rate=model.sample_rate)
    assert found.recordings.label.tolist() == [arrays["verdict"]]


@pytest.mark.parametrize("name", DOPPLER)
def test_recordings_are_added_as_the_release_added_them(name):
    model, arrays, [clips] = frozen(name)
    added = radarid.fit(arrays["more"], ["bird", "drone"], sample_rate=model.sample_rate, checkpoint=model)
    heard = ~np.isnan(arrays["scores"][:, 0])
    assert_scores(added(clips)[heard], arrays["added_scores"][heard])
    assert added.threshold == model.threshold and len(added.record.fingerprints) == 24 + 2


@pytest.mark.parametrize("name", PROFILES)
def test_a_target_is_added_as_the_release_added_it(name):
    model, arrays, inputs = frozen(name)
    angles = {key: arrays[f"more_{key}"] for key in ("azimuth_deg", "elevation_deg")}
    added = radarid.fit(arrays["more_profiles"], "wide-body", checkpoint=model, **angles)
    assert_scores(added(*inputs), arrays["added_scores"])
    assert model.decide(*inputs).reasons.tolist() == arrays["reasons"].tolist()


def test_a_failed_migration_is_not_called_damage(tmp_path):
    stored = torch.load(FROZEN / "doppler.ckpt", weights_only=True)
    del stored["settings"]["conditioning"]
    torch.save(stored, tmp_path / "a.ckpt")
    with pytest.raises(radarid.InputError, match=r"a\.ckpt: .*migration from format 1.*conditioning") as raised:
        radarid.load(tmp_path / "a.ckpt")
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize(("name", "group", "constant"), [("doppler", "recipe", "depth"), ("hrrp", None, "floor")])
def test_features_follow_the_constants_in_the_checkpoint(name, group, constant, tmp_path):
    model, _, inputs = frozen(name)
    radarid.save(model, tmp_path / "a.ckpt")
    stored = torch.load(tmp_path / "a.ckpt", weights_only=True)
    (stored["settings"][group] if group else stored["settings"])["constants"][constant] = 0.5
    torch.save(stored, tmp_path / "a.ckpt")
    assert (radarid.load(tmp_path / "a.ckpt")(*inputs)[0] - model(*inputs)[0]).abs().max() > 0.01
