"""Calibrate a range-profile model on frames that are held out of its library, with noise and errors added."""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, interpolate
from torch.nn.utils.rnn import pad_sequence

from radarid.hrrp.geometry import wrap_deg
from radarid.hrrp.library import Library
from radarid.hrrp.model import ProfileModel
from radarid.hrrp.profiles import stretched
from radarid.hrrp.reliability import cost_ratio
from radarid.training.library import TargetBatch

SNRS_DB = (None, 15.0, 10.0, 5.0, 0.0)  # a frame's mean power over the noise in each bin
PROBES, FEWEST_PROBES, PROBE_PROFILES = 240, 20, 16
GAIN_ERROR, GAIN_BINS = 0.25, 3  # the most spread of log amplitudes, and the bins over which that changes
LENGTH_ERROR = 0.04
STRANGERS_ACCEPTED, STRANGERS_UNDER_COST = 0.2, 0.02
SCALES = torch.logspace(-1, 2, 61)


def _probe_rows(batch: TargetBatch, count: int, frame_deg: float) -> list[Tensor]:
    """The indices of up to `count` frames among the odd rows of one target."""
    odd = torch.arange(1, len(batch.profiles), 2)
    frames = []
    for middle in odd[torch.linspace(0, len(odd) - 1, min(count, len(odd))).long()]:
        turned, raised = (wrap_deg(angles[odd] - angles[middle]).abs() for angles in batch[2:])
        near = odd[(turned <= frame_deg / 2) & ~(raised > frame_deg / 2)]
        frames.append(near[:: math.ceil(len(near) / PROBE_PROFILES)] if len(near) else middle[None])
    return frames


def _with_errors(frames: Tensor, rng: torch.Generator) -> Tensor:
    """`frames` (count, profiles, bins) as another day or another copy of the target might give them."""
    count, _, bins = frames.shape
    wander = interpolate(torch.randn(count, 1, bins // GAIN_BINS + 2, generator=rng), bins, mode="linear")
    gains = (GAIN_ERROR * torch.rand(count, 1, 1, generator=rng) * wander).exp()
    return stretched(frames * gains, 1 + LENGTH_ERROR * (2 * torch.rand(count, generator=rng) - 1))


def in_noise(frames: Tensor, snr_db: float | None, rng: torch.Generator) -> Tensor:
    """Magnitude `frames` (count, profiles, bins) in complex Gaussian noise. Rows of zeros stay so."""
    if snr_db is None:
        return frames
    is_filled = frames.any(-1, keepdim=True)
    power = frames.square().mean(-1, keepdim=True).sum(1, keepdim=True) / is_filled.sum(1, keepdim=True)
    noise = torch.randn(frames.shape, dtype=torch.complex64, generator=rng) * (power * 10 ** (-snr_db / 10)).sqrt()
    return (frames + noise).abs() * is_filled


def _scale(costs: Tensor, labels: Tensor) -> Tensor:
    """The factor on scores with the least log loss. A little doubt in each label keeps it finite."""
    scores, doubt = -costs.log(), 1 / (len(labels) + 2)
    logits = [(scale * (scores - scores.amax(1, keepdim=True))).clamp_min(-50) for scale in SCALES]
    return SCALES[torch.stack([cross_entropy(one, labels, label_smoothing=doubt) for one in logits]).argmin()]


@torch.no_grad()
def calibrate(model: ProfileModel, batches: Sequence[TargetBatch]) -> None:
    """Give `model` its `reliability` and its limit on the cost, if each target in `batches` has rows to spare.

    A library of the even rows is matched with frames of the odd ones.
    """
    if min(len(batch.profiles) for batch in batches) < 2:
        return
    half, rng = deepcopy(model), torch.Generator().manual_seed(0)
    half.classes, half.library = [], Library()
    half.add({batch.label: half.decompose(*(part[::2] for part in batch[1:])) for batch in batches})
    probes = [
        (label, *(part[rows].float() for part in batch[1:]))
        for label, batch in enumerate(batches)
        for rows in _probe_rows(batch, max(2, PROBES // len(batches)), model.frame_deg)
    ]
    owners, profiles, *angles = zip(*probes, strict=True)
    labels, frames = torch.tensor(owners), _with_errors(pad_sequence(list(profiles), batch_first=True), rng)
    azimuths, elevations = (torch.stack([one[len(one) // 2] for one in angle])[:, None] for angle in angles)
    azimuths = azimuths + model.matching.search_deg * (2 * torch.rand(len(labels), 1, generator=rng) - 1)
    levels = [half.match(in_noise(frames, snr_db, rng), azimuths, elevations) for snr_db in SNRS_DB]
    costs = torch.stack([found.terms.sum(-1) for found, _ in levels])
    is_compared = costs.isfinite()
    rows = (is_compared[:, torch.arange(len(labels)), labels] & (is_compared.sum(-1) > 1)).all(0)
    if rows.sum() < FEWEST_PROBES:
        return
    costs, labels, own = costs[:, rows], labels[rows], model.reliability
    of_strangers = costs.scatter(2, labels.expand(len(costs), -1).unsqueeze(2), math.inf)
    own.noises = torch.stack([noise[rows].median() for _, noise in levels]).cummax(0).values
    own.scales = torch.stack([_scale(level, labels) for level in costs])
    own.known_ratios = cost_ratio(costs, model.constants.rivals)
    ratios = cost_ratio(of_strangers, model.constants.rivals).nanquantile(STRANGERS_ACCEPTED, 1)
    own.stranger_ratios = ratios.nan_to_num(model.constants.clear_lead)
    if not model.simulated:
        model.threshold = float(of_strangers[0].amin(1).quantile(STRANGERS_UNDER_COST))
