import numpy as np
import pytest
import reference
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from radarid import InputError
from radarid.backend.chunks import map_chunks
from radarid.backend.sorting import NARROW, ascending
from radarid.doppler import SRA, ComplexLogSpectrum
from radarid.doppler.bank import POOLINGS, BankConstants, bank, blocks_for
from radarid.doppler.spectrogram import normalise, regulariser
from radarid.doppler.transform import paper_bins, paper_window

DOUBLES = [torch.float64, torch.complex128]
SINGLES = [torch.float32, torch.complex64]
quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("with_gradient", [False, True])
def test_the_papers_settings_match_numpy(dtype, with_gradient):
    clips = torch.randn(2, 4800, dtype=dtype) + 3
    features = ComplexLogSpectrum()(clips.clone().requires_grad_(with_gradient))
    assert features.shape == (2, 201, 36)
    np.testing.assert_allclose(features.detach(), [reference.transform(c) for c in clips.numpy()], atol=1e-6)


@quick
@given(
    st.integers(2, 20), st.integers(1, 30), st.floats(0, 1), st.sampled_from(DOUBLES), st.booleans(), st.floats(0, 1)
)
def test_any_settings_match_numpy(quarter, hop, share, dtype, regularise, weight):
    window = 4 * quarter
    arguments = (window, hop, max(1, round(share * window)), weight, regularise)
    clip = torch.randn(150, dtype=dtype)
    transform, expected = ComplexLogSpectrum(*arguments), reference.transform(clip.numpy(), *arguments)
    for features in (transform(clip), transform(clip.clone().requires_grad_()).detach()):
        np.testing.assert_allclose(features, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", SINGLES)
def test_a_few_clips_keep_their_precision_whatever_their_layout(dtype, recwarn):
    clips, transform = torch.randn(400, 3, dtype=dtype).T.conj()[:, ::2], ComplexLogSpectrum(32)
    clips[1, 7] = torch.inf
    features = transform(clips)
    assert features.dtype == torch.float32 and not recwarn
    torch.testing.assert_close(features, transform(clips.repeat(50, 1))[:3], atol=1e-4, rtol=0, equal_nan=True)


@quick
@given(st.integers(2, 10))
def test_the_median_of_half_a_real_spectrum_is_that_of_the_whole(quarter):
    half = torch.randint(0, 9, (500, 2 * quarter + 1)).double()
    whole = torch.cat([half, half[:, 1:-1]], 1)
    assert torch.equal(regulariser(half)[:, 0], whole.quantile(0.5, 1))


@pytest.mark.parametrize("dtype", SINGLES)
def test_every_chunk_of_a_large_batch_is_right_at_any_gain_and_in_silence(dtype):
    clips = (torch.randn(150, 4800, dtype=dtype) + 2) * torch.logspace(-12, 12, 150).unsqueeze(1)
    clips[-1] = 0
    exact = ComplexLogSpectrum()(clips.to(torch.promote_types(dtype, torch.float64)).requires_grad_())
    assert (ComplexLogSpectrum()(clips) - exact).abs().flatten(1).quantile(0.95, 1).max() < 1e-3


@pytest.mark.parametrize("width", range(1, NARROW + 2))
def test_the_sorting_network_sorts_every_row_of_zeros_and_ones(width):
    """Which proves that it sorts any row."""
    planes = (torch.arange(1 << width) >> torch.arange(width).unsqueeze(1) & 1).float()
    assert torch.equal(ascending(planes.T), planes.T.sort().values)


@pytest.mark.parametrize("dtype", DOUBLES)
def test_poolings_are_the_same_for_a_large_batch_as_for_one_clip(dtype):
    clips, blocks = normalise(torch.randn(200, 200, dtype=dtype)), blocks_for([8, 12, 16, 32, 64], POOLINGS, 200)
    for many, one in zip(
        bank(clips, blocks, 0.3, BankConstants()),
        bank(clips[-1:].clone().requires_grad_(), blocks, 0.3, BankConstants()),
        strict=True,
    ):
        torch.testing.assert_close(many[-1:], one)


@pytest.mark.parametrize("dtype", DOUBLES)
def test_gradients_are_right(dtype):
    assert torch.autograd.gradcheck(ComplexLogSpectrum(16), torch.randn(2, 48, dtype=dtype, requires_grad=True))


@pytest.mark.parametrize("dtype", DOUBLES + SINGLES)
def test_silence_has_finite_features_and_gradients(dtype):
    clips = torch.zeros(4, 4800, dtype=dtype)
    clips[1] = 0.1
    clips[2, :2] = torch.tensor([1, -1])
    clips[3, 2000:] = 1e-20 * torch.randn(2800, dtype=dtype)
    features = ComplexLogSpectrum()(clips.requires_grad_())
    features.sum().backward()
    assert features.isfinite().all() and clips.grad.isfinite().all()
    assert torch.equal(features[0], features[1])


@pytest.mark.parametrize("dtype", DOUBLES + SINGLES)
@pytest.mark.parametrize("gain", [1e-12, 1e-3, 1e12])
def test_gain_and_offset_change_no_feature(dtype, gain):
    clips, transform = torch.randn(3, 4800, dtype=dtype), ComplexLogSpectrum()
    scaled = (gain * (clips + 2)).requires_grad_()
    features = transform(scaled)
    features.sum().backward()
    error = (features - transform(clips)).abs()  # in float32 a phase near ±π may flip
    assert (error.max() < 1e-9) if dtype in DOUBLES else (error.quantile(0.99) < 1e-3)
    assert scaled.grad.isfinite().all()


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3), (150,)])
def test_leading_dimensions_and_chunks_change_nothing(shape):
    clips = torch.randn(*shape, 4800, dtype=torch.complex128)
    features = ComplexLogSpectrum()(clips)
    assert features.shape == (*shape, 201, 36)
    torch.testing.assert_close(features, ComplexLogSpectrum()(clips.clone().requires_grad_()))


def test_awkward_tensors_give_the_same_features():
    transform, clips = ComplexLogSpectrum(32), torch.randn(400, 6, dtype=torch.complex128)
    torch.testing.assert_close(transform(clips.T.conj()), transform(clips.T.conj().resolve_conj().contiguous()))
    counts = torch.randint(-30_000, 30_000, (2, 400), dtype=torch.int16)
    torch.testing.assert_close(transform(counts), transform(counts.float()))
    torch.testing.assert_close(torch.vmap(transform)(clips.T.real), transform(clips.T.real))


def test_inference_mode_leaves_nothing_that_blocks_a_later_gradient():
    transform = ComplexLogSpectrum(44)
    with torch.inference_mode():
        transform(torch.randn(4000, 200))
    clip = torch.randn(200, requires_grad=True)
    transform(clip).sum().backward()
    assert clip.grad.abs().sum() > 0


def test_chunks_leave_torchs_thread_count_alone():
    before = torch.get_num_threads()
    assert torch.equal(map_chunks(torch.neg, torch.arange(100), rows=7), -torch.arange(100))
    assert torch.get_num_threads() == before


@pytest.mark.parametrize("count", [0, 3, 100])
def test_chunks_carry_several_tensors_each_in_its_own_type(count):
    values, labels = torch.randn(count, 4), torch.arange(count)
    sums, odd = map_chunks(lambda x, n: (x.sum(1) + n, n % 2 == 1), values, labels, rows=7)
    torch.testing.assert_close((sums, odd), (values.sum(1) + labels, labels % 2 == 1))


def test_the_window_follows_the_rate():
    assert [paper_window(rate) for rate in (4000, 16_000, 20_000, 44_100, 96_000)] == [32, 32, 64, 128, 256]
    assert [paper_bins(window) for window in (32, 256)] == [25, 201]
    with pytest.raises(InputError, match="shorter than the window"):
        ComplexLogSpectrum()(torch.zeros(100))


@pytest.mark.parametrize("dtype", DOUBLES)
def test_sra_gives_the_same_distances_from_clips_as_from_their_features(dtype):
    clips, transform = torch.randn(2, 40, 200, dtype=dtype), ComplexLogSpectrum(32)
    features = transform(clips).flatten(-2)
    sra = SRA((3, 5)).fit(features.flatten(0, 1), torch.arange(80) // 40)
    torch.testing.assert_close(sra.distances(clips, transform), sra.distances(features))
    with pytest.raises(InputError, match="fitted on 275 features, but these clips give 125"):
        sra(clips[..., :100], transform)
