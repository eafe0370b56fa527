"""Following classes over time, and setting the threshold for alarms."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from radarid.decision.events import Cues, EventFinder
from radarid.decision.false_alarms import alarm_peaks, alarm_threshold, support, usual_rate
from radarid.decision.presence import Claim, Gaussians, Presence
from radarid.doppler.dwell import DwellCutter

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def found(finder, cues, cuts=()):
    parts = zip(*(np.split(part, sorted(cuts)) for part in cues), strict=True)
    changes = [event for part in parts for event in finder.add(Cues(*part))] + finder.add(None, last=True)
    return [(*event, round(event.confidence, 6), event.raised) for event in changes if event.is_over], changes


def alone(presence):
    presence = np.asarray(presence, float)[:, None]
    return Cues(0 * presence, presence, 0 * presence - 1)


@quick
@given(st.integers(0, 10**6), st.integers(0, 9), st.integers(0, 6), st.lists(st.integers(0, 120), max_size=8))
def test_events_are_the_same_however_the_clips_arrive(seed, span, gap, cuts):
    rng = np.random.default_rng(seed)
    cues = Cues(*(rng.normal(mean, 1, (24, 3)).repeat(5, 0) for mean in (0, 0.7, -1)))
    whole, _ = found(EventFinder(span, gap, np.array([0, 0.5, 0])), cues)
    in_parts, changes = found(EventFinder(span, gap, np.array([0, 0.5, 0])), cues, cuts)
    assert sorted(in_parts) == sorted(whole)
    assert sorted(event[:2] for event in changes if not event.is_over) == sorted(event[:2] for event in whole)


def test_an_event_starts_at_the_threshold_and_lasts_while_the_class_is_present():
    presence = [-1, 1, 1, 3, 1, 2.5, 1, -1, -1, -1, 1, 1]
    [(*stretch, confidence, _)], _ = found(EventFinder(0, 1, 2.0), alone(presence))
    assert stretch == [0, 3, 7] and confidence == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-6)
    assert len(found(EventFinder(0, 1), alone(presence))[0]) == 2
    assert not found(EventFinder(0, 1, 3.5), alone(presence))[0]


def test_a_class_in_company_overlaps_the_one_that_leads():
    evidence, company = np.tile([1.0, 0.0], (10, 1)), np.full((10, 2), -1.0)
    company[4:7] = 1
    _, changes = found(EventFinder(0, 0), Cues(evidence, np.ones((10, 2)), company))
    assert [(*event, event.alone_until) for event in changes if event.is_over] == [(1, 4, 7, 4), (0, 0, 10, 4)]


def test_the_threshold_extrapolates_an_exponential_tail():
    rng = np.random.default_rng(0)
    levels = [alarm_threshold(alarm_peaks(rng.exponential(0.4, 4000), 1, 0.5), 0.5) for _ in range(100)]
    assert np.mean(levels) == pytest.approx(0.4 * np.log(4000 / 0.5), rel=0.03)
    heavier = alarm_threshold(alarm_peaks(rng.exponential(2, 4000), 1, 0.5), 0.5)
    assert heavier > 2 * np.log(4000 / 20) + 0.7 * np.log(40)


def test_a_rate_that_the_background_shows_is_read_off_its_peaks():
    peaks = alarm_peaks(np.random.default_rng(0).standard_normal(4000), 1, 0.5)
    assert (peaks > alarm_threshold(peaks, 50)).sum() == 50
    assert np.isfinite(alarm_threshold(alarm_peaks(np.arange(60.0), 7000, 0.5), 0.1))


def test_a_short_background_says_what_it_can_support():
    assert [usual_rate(hours) for hours in (0.05, 0.5, 8)] == [10, 1, 1]
    assert "as low as 6 " in support(0.5, 1) and "extrapolates" in support(0.5, 1)
    assert "extrapolates" not in support(4, 1)


def margins(distance, is_recorded, points):
    """Of a class at `distance` along one axis from a rival. Both have unit variance."""
    own, rival = (Gaussians(torch.tensor([[x, 0.0]]).double(), torch.eye(2).double()) for x in (distance, 0))
    presence = Presence().solve([Claim(own, [rival], 2.0, torch.tensor([1e9]), is_recorded)])
    return presence(torch.tensor([[x, 5.0] for x in points]))[:, 0].tolist()


@pytest.mark.parametrize(
    ("distance", "is_recorded", "boundary"),
    [(10, False, 5), (3, False, 2), (10, True, 5), (5.5, True, 2.5), (4, True, 2), (1, True, -2)],
)
def test_the_boundary_is_midway_but_clear_of_the_rival_unless_the_class_looks_like_it(distance, is_recorded, boundary):
    assert margins(distance, is_recorded, [0, 7]) == pytest.approx([-boundary, 7 - boundary], abs=1e-3)


@quick
@given(st.integers(1, 9), st.lists(st.integers(0, 40), max_size=6))
def test_dwells_overlap_by_half_however_the_clips_arrive(length, cuts):
    cutter, clips = DwellCutter(length), torch.arange(80).view(40, 2)
    dwells = torch.cat([cutter.push(part)[0] for part in clips.tensor_split(sorted(cuts))])
    starts = range(0, 41 - length, max(1, length // 2))
    assert torch.equal(dwells, torch.stack([clips[start : start + length] for start in starts]))
