"""The backgrounds that a target has to beat: simulated kinds, their mixtures, and the site's own."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple

import torch
from sklearn.cluster import KMeans
from torch import Tensor

from radarid.backend.chunks import map_chunks, on_all_cores
from radarid.backend.spectra import chunk_rows
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.dwell import DwellCutter, DwellModel
from radarid.doppler.moments import Moments
from radarid.doppler.simulation.backgrounds import KINDS, background
from radarid.signal.clips import ClipFormat
from radarid.signal.recording import Recording
from radarid.training.sample import training_clips
from radarid.training.weakening import clip_powers, one_for_each

KIND_NUMBERS = 1_500_000  # that are simulated of each kind, within these counts of dwells:
FEWEST_DWELLS, MOST_DWELLS = 64, 384
MIXTURES_PER_KIND = 1.5
MOST_CLUSTERS, CLUSTER_DWELLS = 16, 100
KEPT_FORMATS = 8
PATTERNS = 64
POOL_NUMBERS = 1 << 22  # in the dwells that are kept to mix into targets


class Backgrounds(NamedTuple):
    features: Tensor  # (dwells, D)
    pool: Tensor  # (fewer, samples): some of the dwells themselves, at unit power
    fingerprints: dict[str, str]  # of the recordings, to their sources


@lru_cache(maxsize=2)
def floor_patterns(conditioning: Conditioning, clips: int, samples: int, dtype: torch.dtype) -> Tensor:
    """Dwells (PATTERNS, samples) of conditioned white noise."""
    noise = torch.randn(PATTERNS, samples, dtype=dtype, generator=torch.Generator().manual_seed(0))
    return conditioning.of_dwells(noise, clips)


def embedded(dwell: DwellModel, dwells: Tensor) -> Tensor:
    """The features (batch, D) of any number of `dwells` (batch, samples), to learn from."""
    patterns = floor_patterns(dwell.conditioning, dwell.recipe.clips, dwells.shape[1], dwells.dtype)
    return map_chunks(lambda some: dwell.embed(some, one_for_each(some, patterns)), dwells, rows=chunk_rows(dwells))


def dwell_powers(dwells: Tensor, clip_samples: int) -> Tensor:
    """The mean power (batch,) of the clips in each of `dwells` (batch, samples)."""
    clips = dwells.reshape(-1, clip_samples)
    return (
        map_chunks(clip_powers, clips, rows=chunk_rows(clips))
        .view(len(dwells), dwells.shape[1] // clip_samples)
        .mean(1)
    )


def at_unit_power(dwells: Tensor, clip_samples: int) -> Tensor:
    """`dwells` (batch, samples), ready to be mixed into others."""
    scales = dwell_powers(dwells, clip_samples).clamp_min(1e-70).rsqrt().float()
    return (dwells - dwells.mean(1, True)) * scales.unsqueeze(1)


def clusters_of(features: Tensor) -> Tensor:
    """The cluster (dwells,) of each row of `features`. A background of many moods is no one Gaussian."""
    count = min(MOST_CLUSTERS, max(1, len(features) // CLUSTER_DWELLS))
    standard = (features - features.mean(0)) / (features.std(0, correction=0) + 1e-3)
    count = min(count, len(standard.unique(dim=0)))
    return torch.from_numpy(KMeans(count, n_init=1, random_state=0).fit_predict(standard.numpy())).long()


def rival_moments(features: Tensor, clusters: Tensor) -> Moments:
    """The moments of each of the `clusters` that has any `features`."""
    present, labels = clusters.unique(return_inverse=True)
    return Moments.of(features, labels, len(present), pooled=False)


def _mixtures(kinds: Tensor, count: int, rng: torch.Generator) -> Tensor:
    """`count` sums (count, samples) of two or three of the dwells in `kinds` (dwells, samples)."""
    chosen = torch.randint(len(kinds), (3, count), generator=rng)
    gains = 0.15 + torch.rand(3, count, 1, generator=rng)
    gains[2, ::2] = 0
    return (kinds[chosen] * gains).sum(0)


_simulated: dict[object, tuple[Moments, Tensor]] = {}  # for the last few formats, since a search fits many times over


def simulated_rivals(dwell: DwellModel, form: ClipFormat) -> tuple[Moments, Tensor]:
    """The moments of each simulated kind and each cluster of their mixtures, and a pool of such dwells."""
    key = form, dwell.recipe.clips, dwell.recipe.features, dwell.conditioning, float(dwell.noise_floor.lowest)
    if key in _simulated:
        return _simulated[key]
    long_form = form.times(dwell.recipe.clips)
    count = min(MOST_DWELLS, max(FEWEST_DWELLS, long_form.clips_in(KIND_NUMBERS)))
    pieces = [len(part) for part in torch.arange(count).split(long_form.clips_in(KIND_NUMBERS))]

    def simulate(job: tuple[int, tuple[str, int]]) -> Tensor:
        seed, (kind, size) = job
        return background(kind, size, long_form.clip_samples, form.sample_rate, form.iq, seed)

    kinds = torch.cat(on_all_cores(simulate, enumerate(product(KINDS, pieces))))
    rng = torch.Generator().manual_seed(0)
    mixed = torch.cat(
        [embedded(dwell, _mixtures(kinds, count, rng)) for _ in range(round(MIXTURES_PER_KIND * len(KINDS)))]
    )
    labels = torch.cat([torch.arange(len(KINDS)).repeat_interleave(count), len(KINDS) + clusters_of(mixed)])
    pooled = min(len(kinds), long_form.clips_in(POOL_NUMBERS)) // 2 + 1
    pool = torch.cat([kinds[:: max(1, len(kinds) // pooled)], _mixtures(kinds, pooled, rng)])
    if len(_simulated) >= KEPT_FORMATS:
        del _simulated[next(iter(_simulated))]
    moments = rival_moments(torch.cat([embedded(dwell, kinds), mixed]), labels)
    return _simulated.setdefault(key, (moments, at_unit_power(pool, form.clip_samples)))


def whole_dwells(cutter: DwellCutter, clips: Tensor, good: Tensor) -> Tensor:
    """The dwells (count, samples) that `clips` complete, and in which all clips are `good`."""
    dwells, are_good = cutter.push(clips, good)
    return dwells[are_good.all(1)].flatten(1)


def dwells_of(
    recording: Recording, form: ClipFormat, dwell_clips: int, fingerprints: dict[str, str]
) -> Iterator[Tensor]:
    """The dwells of `recording` that are fit to learn from, in blocks (count, samples). It is put in `fingerprints`."""
    cutter = DwellCutter(dwell_clips)
    blocks = () if recording.burst else training_clips(recording, form, fingerprints)
    return (whole_dwells(cutter, clips, good) for clips, _, good in blocks)


def site_backgrounds(dwell: DwellModel, form: ClipFormat, recordings: Sequence[Recording]) -> Backgrounds:
    """Every dwell of a site's background `recordings`, in order."""
    long_form = form.times(dwell.recipe.clips)
    every = 1 + 2 * sum(map(form.count, recordings)) // dwell.recipe.clips // long_form.clips_in(POOL_NUMBERS)
    fingerprints: dict[str, str] = {}
    blocks = (block for one in recordings for block in dwells_of(one, form, dwell.recipe.clips, fingerprints))
    features, pool, passed = [], [], 0
    for dwells in chain([torch.empty(0, long_form.clip_samples, dtype=form.dtype)], blocks):
        features.append(embedded(dwell, dwells))
        pool.append(at_unit_power(dwells[-passed % every :: every], form.clip_samples))
        passed += len(dwells)
    return Backgrounds(torch.cat(features), torch.cat(pool), fingerprints)
