"""Range profiles in other conditions than their library's."""

import math

import numpy as np
import pytest
import torch
from helpers import ROOT

import radarid
from radarid import InputError
from radarid.hrrp.profiles import roughness
from radarid.training.probes import in_noise

NAMES, STEP_M, BINS = list("abcde"), 0.2, 48
SWEEP = torch.arange(0.0, 90.0)
ASPECTS = [torch.arange(start + 0.5, start + 8) for start in (10, 30, 50, 70)]


def profiles_of(name, azimuth_deg, bins=BINS, shift=0.0, elevation_deg=0.0, step=1, measured=False):
    """Ten point scatterers on flat ground, over a level floor. Measured ones share an echo that no model has."""
    rng = np.random.default_rng(ord(name))
    x, y, strengths = (torch.tensor(rng.uniform(*ends, 10)) for ends in ((-13, 13), (-9, 9), (0.3, 1)))
    angle = azimuth_deg.deg2rad()[:, None, None]
    places = (x * angle.cos() + y * angle.sin()) * math.cos(math.radians(elevation_deg))
    cells = torch.arange(bins * step)[:, None] - bins * step // 2 - shift
    power = (strengths * (-((cells - places) ** 2) / 1.5).exp()).square().sum(-1) + 0.004
    power = power + measured * 0.5 * (-((cells[:, 0].abs() - 17) ** 2) / 4).exp()
    return power.unflatten(1, (-1, step)).mean(-1).sqrt().float()


def fit(names=NAMES, **keywords):
    sweeps = [profiles_of(name, SWEEP) for name in names]
    angles = {"azimuth_deg": [SWEEP] * len(names), "elevation_deg": 0}
    return radarid.fit(sweeps, names, frame_deg=10, range_step_m=STEP_M, **angles, **keywords)


@pytest.fixture(scope="module")
def model():
    return fit()


def frames(model, change=lambda rows: rows, error_deg=0, step=1, **conditions):
    """The table for four frames of each target, with their truth and their true azimuth."""
    cases = [(name, azimuths) for name in NAMES for azimuths in ASPECTS]
    table = radarid.predict(
        model,
        [change(profiles_of(name, azimuths, step=step, **conditions)) for name, azimuths in cases],
        azimuth_deg=[(azimuths + error_deg) % 80 for _, azimuths in cases],
        elevation_deg=conditions.get("elevation_deg", 0),
        range_step_m=STEP_M * step,
    ).frames
    best = table.filter(regex="^score_").idxmax(axis=1).str.removeprefix("score_")
    return table.assign(truth=[name for name, _ in cases], true_deg=[float(a.mean()) for _, a in cases], best=best)


def test_roughness_follows_the_noise_and_not_the_target_or_the_padding():
    rng, clean = torch.Generator().manual_seed(0), profiles_of("a", ASPECTS[0], 256)[None]
    noise = torch.randn(1, 8, 256, dtype=torch.complex64, generator=rng).abs()
    assert roughness(clean) < 0.001 and roughness(noise) == pytest.approx(0.2, abs=0.03)
    assert roughness(torch.cat([7 * noise, 0 * noise], 1)) == pytest.approx(float(roughness(noise)))


@pytest.mark.parametrize("snr_db", [10, 3])
def test_noisy_frames_keep_their_labels_and_sure_ones_are_right(model, snr_db):
    rng = torch.Generator().manual_seed(5)
    table = frames(model, lambda rows: in_noise(rows[None], snr_db, rng)[0])
    shares = table.filter(regex="^p_")
    assert (table.label == table.truth).mean() >= 0.9 and shares.sum(axis=1).tolist() == pytest.approx([1] * 20, 1e-4)
    assert (table.best == table.truth)[shares.max(axis=1) >= 0.9].mean() >= 0.9


def test_another_elevation_is_allowed_for_and_stated(model):
    table = frames(model, elevation_deg=28.0)
    assert (table.label == table.truth).all() and set(table.elevation_error_deg) == {28}
    too_steep = model.decide(profiles_of("a", ASPECTS[0]), ASPECTS[0], 45.0)
    assert too_steep.names == "unknown" and too_steep.costs.isinf().all()


@pytest.mark.parametrize(("bins", "shift"), [(48, -3.4), (128, 37.0), (128, -30.5)])
def test_the_target_is_found_anywhere_in_its_window_and_its_shift_is_given(model, bins, shift):
    table = frames(model, bins=bins, shift=shift)
    assert (table.label == table.truth).all() and table.shift_bins.tolist() == pytest.approx([shift] * 20, abs=0.7)


def test_a_coarser_frame_is_matched_at_its_own_resolution(model):
    table = frames(model, bins=24, step=2)
    coarse = model.on_grid(profiles_of("a", ASPECTS[0], 24, step=2), 2 * STEP_M)
    assert (table.label == table.truth).all() and table.score_a[0] > model(coarse, ASPECTS[0])[0] + 0.1


def test_the_search_widens_when_the_stated_azimuth_is_wrong(model):
    table = frames(model, error_deg=40)
    assert (table.label == table.truth).all() and (table.matched_azimuth_deg - table.true_deg).abs().max() < 5


def test_a_target_that_the_library_lacks_is_unknown_and_evaluate_reports_it():
    lacking = fit(NAMES[:4])
    table = frames(lacking)
    assert table.label.tolist() == [*table.truth[:16], *["unknown"] * 4]
    tracks = [profiles_of(name, ASPECTS[0]) for name in "abe"]
    report = radarid.evaluate(lacking, tracks, list("abe"), azimuth_deg=[ASPECTS[0]] * 3)
    assert report.metrics["accuracy"] == 1 and "Best matches" in report.html()
    assert report.metrics["unfamiliar"] == {"e": {"verdicts": {"unknown": 1}, "frames": {"unknown": 1}}}


def test_a_miss_rate_sets_how_many_are_turned_away_and_is_saved(model, tmp_path):
    rows = in_noise(profiles_of("a", SWEEP)[:, None], 5, torch.Generator().manual_seed(0))
    shares = [
        (
            radarid.predict(model, list(rows), azimuth_deg=SWEEP[:, None], miss_rate=rate).frames.label == "unknown"
        ).mean()
        for rate in (0.01, 0.6)
    ]
    assert shares[0] + 0.3 < shares[1] and model.miss_rate is None
    radarid.save(fit(miss_rate=0.2), tmp_path / "a.ckpt")
    assert radarid.load(tmp_path / "a.ckpt").miss_rate == 0.2
    with pytest.raises(InputError, match="Fit anew"):
        radarid.predict(ROOT / "tests/frozen/format1/hrrp.ckpt", rows[0], miss_rate=0.1)


def test_measured_frames_help_their_own_target_and_draw_no_other(model):
    azimuths = ASPECTS[1] - 0.25
    measured, keys = profiles_of("a", azimuths, measured=True), {"elevation_deg": 0, "range_step_m": STEP_M}
    added = radarid.fit([measured], ["a"], azimuth_deg=[azimuths], checkpoint=model, **keys)
    sweeps = [profiles_of(name, SWEEP) for name in NAMES]
    anew = radarid.fit([*sweeps, measured], [*NAMES, "a"], azimuth_deg=[SWEEP] * 5 + [azimuths], frame_deg=10, **keys)
    before = frames(model, measured=True)
    for each in (added, anew):
        after = frames(each, measured=True)
        assert (after.best == after.truth).sum() >= (before.best == before.truth).sum()
        assert after.score_a[1] > before.score_a[1] + 0.1 and each.library.handicaps.max() > 1.5
    with pytest.raises(InputError, match="has these profiles already"):
        radarid.fit([measured], ["a"], azimuth_deg=[azimuths], checkpoint=added, **keys)


def test_a_library_with_no_aspects_labels_each_row_and_a_module_refuses_decibels():
    rows = torch.cat([profiles_of(name, SWEEP[:30]) for name in "abc"])
    by_rows = radarid.fit(rows[::2], np.repeat(list("abc"), 15), experiment="hrrp")
    assert radarid.predict(by_rows, rows[1::2]).frames.label.tolist() == np.repeat(list("abc"), 15).tolist()
    with pytest.raises(InputError, match="decibels"):
        by_rows(20 * rows.log10())
