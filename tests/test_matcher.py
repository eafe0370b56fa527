import math

import numpy as np
import pytest
import reference
import torch

from radarid import InputError
from radarid.backend import projections
from radarid.constants import SPEED_OF_LIGHT
from radarid.hrrp import Radar, SubspaceMatcher, align, cut_frames, matcher, range_profiles
from radarid.hrrp.profiles import compensate_motion, resample, shifted


def frames_of(count, profiles, bins, noise=0.1):
    clean = torch.rand(count, profiles, 4).double() @ torch.rand(count, 4, bins).double() ** 8
    return (clean + noise * torch.randn(clean.shape, dtype=torch.complex128)).abs()


@pytest.mark.parametrize("metric", ["f1", "f2"])
@pytest.mark.parametrize("energy", [0.99, 0.85])
@pytest.mark.parametrize(
    ("profiles", "bins", "noise"), [(100, 324, 0.1), (100, 324, 0.005), (100, 324, 0), (30, 20, 0.1), (1, 16, 0.1)]
)
def test_costs_match_numpy(metric, energy, profiles, bins, noise):
    frames, library = frames_of(3, profiles, bins, noise), frames_of(4, 80, bins)
    library[3, 50:] = library[3, :30]
    exact = [reference.subspace_costs(frame, library.numpy(), metric, energy) for frame in frames.numpy()]
    np.testing.assert_allclose(SubspaceMatcher(metric, energy).fit(library)(frames), exact, atol=1e-6, rtol=0)
    if bins > profiles:
        np.testing.assert_allclose(
            SubspaceMatcher(metric, energy).fit(library.float())(frames.float()), exact, atol=1e-3, rtol=0
        )


def test_the_papers_worked_example():
    near = torch.tensor([math.cos(math.pi / 6), 0, math.sin(math.pi / 6)], dtype=torch.float64)
    far = torch.tensor([-math.cos(math.pi / 3), 0, math.sin(math.pi / 3)], dtype=torch.float64)
    library = torch.stack([torch.stack([4 * a + b, 4 * a - b]) for a, b in ((near, far), (far, near))])
    plane = torch.eye(3).double()[:2]
    assert SubspaceMatcher("f1", 0.95).fit(library)(plane).tolist() == pytest.approx([math.pi / 2] * 2)
    f2 = SubspaceMatcher("f2", 0.95).fit(library)
    expected = torch.tensor([[0.8 / 6, 0.8 / 6 + 0.2 / 3], [0.8 / 3, 0.8 / 3 + 0.2 / 6]]).double() * math.pi
    torch.testing.assert_close(f2.curves(plane), expected)
    assert float(f2.margin(plane)) == pytest.approx(0.1 * math.pi)


@pytest.mark.parametrize("shape", [(2, 5, 12), (1, 9, 6)])
def test_gradients_are_right(shape):
    model = SubspaceMatcher(energy=0.8, max_shift=1).fit(frames_of(3, 4, shape[-1]))
    assert torch.autograd.gradcheck(model, frames_of(*shape).requires_grad_())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("metric", ["f1", "f2"])
def test_degenerate_frames_have_finite_costs_and_gradients(dtype, metric):
    library = frames_of(3, 8, 32).to(dtype)
    frames = torch.stack(
        [library[0], library[1, :1].expand(8, -1), library[2, :4].repeat(2, 1), torch.eye(8, 32, dtype=dtype)]
    )
    costs = SubspaceMatcher(metric).fit(library)(frames.requires_grad_())
    costs.sum().backward()
    assert costs.isfinite().all() and frames.grad.isfinite().all() and costs[0, 0] < 1e-2


def test_a_shift_search_is_the_best_of_all_shifts_however_it_is_chunked(monkeypatch):
    frames, library = frames_of(5, 6, 32), frames_of(7, 6, 32)
    each = torch.stack([SubspaceMatcher().fit(library)(frames.roll(shift, -1)) for shift in range(-3, 4)])
    monkeypatch.setattr(projections, "WORKING_VALUES", 1000)
    monkeypatch.setattr(matcher, "CHUNK_VALUES", 1)
    torch.testing.assert_close(SubspaceMatcher(max_shift=3).fit(library)(frames), each.amin(0))


def test_a_broken_frame_spoils_only_itself():
    frames, model = frames_of(4, 6, 32), SubspaceMatcher().fit(frames_of(2, 6, 32))
    clean = model(frames)
    frames[1, 2, 3], frames[2] = torch.nan, 0
    assert model(frames)[1:3].isnan().all() and model(frames[:0]).shape == (0, 2)
    torch.testing.assert_close(model(1e12 * frames.float())[::3], clean[::3].float())
    with pytest.raises(InputError, match="expected frames"):
        model(frames.mT)


def point_field(range_m, radar, moved_m=0.0):
    return torch.exp(-4j * math.pi * radar.frequencies_hz() * (range_m + moved_m) / SPEED_OF_LIGHT)


def test_a_point_shows_at_its_range_once_its_motion_is_undone():
    radar = Radar()
    still = point_field(30 * radar.range_step_m, radar)
    assert range_profiles(still).abs().argmax() == radar.bins // 2 + 30
    moving = point_field(30 * radar.range_step_m, radar, 200 * 1e-5 * torch.arange(radar.bins).double())
    assert range_profiles(moving).abs().argmax() != radar.bins // 2 + 30
    torch.testing.assert_close(compensate_motion(moving, radar.frequencies_hz(), 200.0, 1e-5), still)


def bumps(places, centres=(-9.0, 0.0, 14.0)):
    return sum(torch.exp(-(((places - centre) / 2) ** 2)) * (1 + index) for index, centre in enumerate(centres))


def test_alignment_undoes_fractions_of_a_bin():
    profile, shifts = bumps(torch.arange(64.0) - 32), 6 * torch.rand(12) - 3
    aligned = align(torch.cat([shifted(profile, shifts), torch.zeros(1, 64)]))
    assert (aligned[:-1] - shifted(profile, shifts.mean())).abs().max() < 0.05 and not aligned[-1].any()


@pytest.mark.parametrize(("step", "bins"), [(0.5, 130), (1.25, 45)])
def test_resampling_keeps_scatterers_at_their_ranges(step, bins):
    moved = resample(bumps((torch.arange(bins) - bins // 2) * step), step, 1.0, 64)
    assert torch.cosine_similarity(moved, bumps(torch.arange(64.0) - 32), 0) > 0.99


def test_frames_are_cut_from_the_first_profile_and_across_north():
    azimuths = torch.tensor([358.0, 359, 0.4, 0.6, 3.0, 2.0, 40])
    assert cut_frames(azimuths, None, 2.5) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert cut_frames(torch.zeros(4), torch.tensor([0.0, 2, 4, 6]), 2.5) == [slice(0, 2), slice(2, 4)]
