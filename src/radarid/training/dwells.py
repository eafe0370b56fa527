"""Fit the dwell model: each class in several conditions, against each other and against every background."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks, on_all_cores
from radarid.backend.spectra import chunk_rows
from radarid.backend.tensors import interleaved
from radarid.decision.novelty import Novelty
from radarid.decision.presence import Claim, Gaussians, Presence
from radarid.decision.recogniser import Segments
from radarid.doppler.dwell import DwellModel, DwellRecipe
from radarid.doppler.model import DopplerModel
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import pooled_covariance
from radarid.errors import InputError
from radarid.inference.batches import batches_of, joined_runs
from radarid.progress import stage, with_progress
from radarid.signal.clips import ClipFormat
from radarid.signal.recording import Recording
from radarid.training.cross_validation import CrossValidation
from radarid.training.front_end import FEWEST_DWELLS, FrontEnd, clip_counts, clips_in_a_row
from radarid.training.rivals import (
    POOL_NUMBERS,
    at_unit_power,
    clusters_of,
    dwell_powers,
    dwells_of,
    embedded,
    floor_patterns,
    rival_moments,
    simulated_rivals,
    site_backgrounds,
)
from radarid.training.sample import BATCH_NUMBERS, Sample, draw_sample
from radarid.training.splits import FOLDS
from radarid.training.weakening import high_passed, in_front_of, in_noise

# The conditions, in order, with the target's power over what is added.
NOISE_DB = (None, (5.0, 20.0), (-3.0, 5.0), (-9.0, -3.0))
BACKGROUND_DB, SITE_DB, COMPANY_DB = (-5.0, 12.0), (-7.0, 10.0), (-6.0, 6.0)
IN_BACKGROUND, FILTERED, AT_SITE, IN_COMPANY, CONDITIONS = range(len(NOISE_DB), len(NOISE_DB) + 5)
TOLD_APART = FILTERED + 1  # the leading conditions, in which classes are told from each other

RECORDED_SPREADS, RIVAL_SPREADS, COMPANY_SPREADS = 1.5, 2.0, 3.0  # see `Claim`
# A covariance counts that of the backgrounds as this many dwells, so that having few of its own does no harm.
TARGET_PRIOR_DWELLS, RIVAL_PRIOR_DWELLS = 100, 50
SAMPLE_NUMBERS, SAMPLE_DWELLS = 3_000_000, 100  # on which settings are chosen: the more of the two
CLEANEST = 0.2  # the share of training dwells that are raised to the noise floor, so that its level is no cue
DWELLS_PER_EXAMPLE = 2.0  # they overlap by half
SHRINKAGES = (0.03, 0.3, 3.0)
DWELL, SITE = "dwell_", "site_features"  # among the stored statistics


def check_long_enough(model: DopplerModel, recordings: Sequence[Recording], names: Sequence[str]) -> None:
    """Refuse new classes of these `names` whose `recordings` hold too few of the dwells that `model` has settled on."""
    counts = clip_counts(model.form, recordings)
    for name in names if model.dwell else ():
        if (dwells := sum(count // model.dwell_clips for count in counts[name])) < FEWEST_DWELLS:
            raise InputError(
                f"the new class {name!r} has {dwells} whole dwells of {model.dwell_clips * model.form.seconds:g} s, "
                f"and this model needs {FEWEST_DWELLS}. Give longer recordings, or fit anew on all the recordings"
            )


def _at_site(targets: Moments) -> Moments:
    """The `targets` in the site's background. A class that was never mixed with it is moved as the others were.

    Otherwise the site's own sound would count against that class.
    """
    simulated, site = (targets.levels()[condition] for condition in (IN_BACKGROUND, AT_SITE))
    is_mixed = site.counts > 0
    if is_mixed.all() or not is_mixed.any():
        return site
    moved = simulated.means + (site.means - simulated.means)[is_mixed].mean(0)
    counts = site.counts.where(is_mixed, simulated.counts * site.counts.sum() / simulated.counts[is_mixed].sum())
    return Moments(counts, site.means.where(is_mixed[:, None], moved), site.scatter * counts.sum() / site.counts.sum())


def sample_of_spans(form: ClipFormat, classes: Sequence[str], recordings: Sequence[Recording], clips: int) -> Sample:
    """A sample whose own clips are that many `clips` of `form` long."""
    long_form = form.times(clips)
    long_enough = [one for one in recordings if clips == 1 or clips_in_a_row(form, one) >= clips]
    most = max(SAMPLE_DWELLS, min(8 * SAMPLE_DWELLS, long_form.clips_in(SAMPLE_NUMBERS)))
    return draw_sample(long_enough, classes, long_form, most, least=0)


def _choose_pattern(dwell: DwellModel, form: ClipFormat) -> None:
    """Raise clean dwells with the noise that moves their margins least. Its quirks would be in every one of them."""
    patterns = floor_patterns(
        dwell.conditioning, dwell.recipe.clips, dwell.recipe.clips * form.clip_samples, form.dtype
    )
    margins = dwell.recipe.features(patterns) @ dwell.presence.weights.flatten(1).float()
    dwell.noise_floor.pattern = interleaved(patterns[(margins - margins.mean(0)).square().sum(1).argmin()]).clone()


class DwellFit:
    """What a pass over the training dwells needs beside the model. It is made once, and sent to every process."""

    def __init__(self, dwell: DwellModel, form: ClipFormat, sample: Sample, background: Sequence[Recording]) -> None:
        self.clip_samples = form.clip_samples
        self.classes = len(sample.weights)
        self.positive = dwell.positive
        self.rivals, self.simulated_pool = simulated_rivals(dwell, form)
        self.site = site_backgrounds(dwell, form, background)
        if background and len(self.site.features) < 2 * FOLDS:
            raise InputError(
                f"{background[0].source}: the background has {len(self.site.features)} dwells of "
                f"{form.seconds * dwell.recipe.clips:g} s with a signal throughout, and needs {2 * FOLDS}"
            )
        positives = sample.clips[sample.labels == dwell.positive]
        self.companions = at_unit_power(positives[:: 1 + positives.numel() // POOL_NUMBERS], form.clip_samples)

    @classmethod
    def new(
        cls, model: DopplerModel, front: FrontEnd, recordings: Sequence[Recording], background: Sequence[Recording]
    ) -> "DwellFit | None":
        """Give `model` a dwell model that waits only for its statistics, if `recordings` are long enough for one."""
        clips = front.dwell_clips
        sample = sample_of_spans(model.form, model.classes, recordings, clips) if clips else None
        if sample is None or sample.labels.bincount(minlength=len(model.classes)).min() < FEWEST_DWELLS // 2:
            return None
        recipe = DwellRecipe(clips, SHRINKAGES, front.dwell_features)
        dwell = DwellModel(recipe, front.dwell_conditioning, model.classes.index(model.positive))
        pattern = floor_patterns(dwell.conditioning, clips, sample.clips.shape[1], model.form.dtype)[0]
        condition = partial(dwell.conditioning.of_dwells, clips=clips)
        dwell.noise_floor.fit(map_chunks(condition, sample.clips, rows=chunk_rows(sample.clips)), pattern, CLEANEST)
        with stage("Learning backgrounds"):
            fit = cls(dwell, model.form, sample, background)
        model.dwell = fit._tuned(dwell, sample)
        return fit

    @classmethod
    def resumed(
        cls, model: DopplerModel, recordings: Sequence[Recording], background: Sequence[Recording]
    ) -> "DwellFit | None":
        """For adding `recordings` and `background` to a fitted `model`, if that has a dwell model."""
        if model.dwell is None:
            return None
        sample = sample_of_spans(model.form, model.classes, recordings, model.dwell_clips)
        return cls(model.dwell, model.form, sample, background)

    def _conditions(self, dwells: Tensor, labels: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each condition that there are means for, with `dwells` in it and their `labels`."""
        powers = dwell_powers(dwells, self.clip_samples)
        for condition, ratio_db in enumerate(NOISE_DB):
            yield condition, in_noise(dwells, powers, ratio_db), labels
        yield IN_BACKGROUND, in_front_of(dwells, powers, self.simulated_pool, BACKGROUND_DB), labels
        yield FILTERED, map_chunks(high_passed, dwells, rows=chunk_rows(dwells)), labels
        if len(self.site.pool):
            yield AT_SITE, in_front_of(dwells, powers, self.site.pool, SITE_DB), labels
        if len(self.companions) and (rows := labels != self.positive).any():
            yield IN_COMPANY, in_front_of(dwells[rows], powers[rows], self.companions, COMPANY_DB), labels[rows]

    def _tuned(self, dwell: DwellModel, sample: Sample) -> DwellModel:
        """`dwell`, with a shrinkage and a calibration for each condition in which classes are told apart."""
        conditions = islice(self._conditions(sample.clips, sample.labels), TOLD_APART)
        wholes, settings = [], []
        with stage("Tuning dwells", TOLD_APART) as step:
            for _, dwells, _ in conditions:
                trial = CrossValidation(embedded(dwell, dwells), sample)
                wholes.append(trial.whole)
                settings.append(trial.tuned(shrinkages=SHRINKAGES))
                step()
        _, shrinkages, sizes, scales, biases = zip(*settings, strict=True)
        tuned = DwellModel(replace(dwell.recipe, shrinkages=shrinkages), dwell.conditioning, dwell.positive)
        tuned.noise_floor = dwell.noise_floor
        seen = torch.ones(len(wholes), sizes[0], dtype=torch.bool)
        tuned.discriminant.set_members(seen, torch.stack(scales), torch.empty(0, sizes[0]), torch.stack(biases))
        tuned.discriminant.solve(Moments.stacked(wholes))
        return tuned

    def no_moments(self, device: torch.device) -> Moments:
        """Empty statistics of each class in each condition."""
        return Moments.zeros(self.classes, self.rivals.means.shape[1], True, device, CONDITIONS)

    def gather(self, moments: Moments, dwell: DwellModel, dwells: Tensor, labels: Tensor) -> None:
        """Add `dwells` (batch, samples) with `labels` (batch,) to `moments`, in each condition."""
        for condition, changed, own_labels in self._conditions(dwells, labels) if len(dwells) else ():
            features = embedded(dwell, changed)
            good = features.sum(1).isfinite()
            moments.update(features[good], own_labels[good] + condition * self.classes)

    def _presence(self, targets: Moments, site_rivals: Moments | None) -> Presence:
        """Each class, against the simulated backgrounds and those of the site."""
        backgrounds = Moments.stacked([self.rivals, site_rivals]) if site_rivals else self.rivals
        rivals = self._gaussians(backgrounds, RIVAL_PRIOR_DWELLS)
        conditions = zip(self._gaussians(targets), targets.levels()[:IN_COMPANY], strict=False)
        claims = [
            Claim(
                own,
                rivals,
                RIVAL_SPREADS if condition else RECORDED_SPREADS,
                level.counts / DWELLS_PER_EXAMPLE,
                not condition,
            )
            for condition, (own, level) in enumerate(conditions)
            if level.counts.any() and condition != FILTERED  # what is left of a slow target may be mere noise
        ]
        return Presence().solve(claims)

    def _gaussians(self, moments: Moments, prior_dwells: int = TARGET_PRIOR_DWELLS) -> list[Gaussians]:
        """Each level of `moments`, with its covariance drawn towards that of the simulated backgrounds."""
        prior = prior_dwells * pooled_covariance(self.rivals)
        return [
            Gaussians(one.means, (one.scatter[0] + prior) / (one.counts.sum() + prior_dwells))
            for one in moments.levels()
        ]

    def _company(self, targets: Moments) -> Presence:
        """Each class with the positive one, against either of the two alone."""
        *alone, together = self._gaussians(targets)
        if not (counts := targets.levels()[IN_COMPANY].counts).any():
            return Presence()
        alone = alone[:TOLD_APART]
        rivals = alone + [own._replace(means=own.means[self.positive, None]) for own in alone]
        return Presence().solve([Claim(together, rivals, COMPANY_SPREADS, counts / DWELLS_PER_EXAMPLE)])

    def _held_out_margins(self, targets: Moments, site: Tensor, clusters: Tensor, folds: Tensor) -> Tensor:
        """The positive class's presence (dwells,) in the `site`'s features, each from a fit without its stretch."""

        def margins(fold: int) -> Tensor:
            rivals = rival_moments(site[folds != fold], clusters[folds != fold])
            return self._presence(targets, rivals)(site[folds == fold])[:, self.positive]

        return torch.cat(on_all_cores(margins, range(FOLDS)))

    def fit_on(self, model: DopplerModel, recordings: Sequence[Recording]) -> None:
        """Gather and solve in this process."""
        assert model.dwell
        moments = self.no_moments(model.device)

        def cut(recording: Recording) -> Iterator[Segments]:
            label = model.classes.index(recording.label)
            for dwells in dwells_of(recording, model.form, model.dwell_clips, {}):
                yield dwells, torch.full((len(dwells),), label)

        size = model.form.times(model.dwell_clips).clips_in(BATCH_NUMBERS)
        for runs in batches_of(with_progress(recordings, "Gathering dwells"), cut, size):
            self.gather(moments, model.dwell, *joined_runs(runs))
        self.solve(model, moments, self.site.features)

    def solve(self, model: DopplerModel, targets: Moments, site: Tensor) -> None:
        """Complete `model`'s dwell model from the `targets`' moments and the `site`'s features, both on the CPU."""
        assert model.dwell
        if not (counts := targets.counts[: self.classes]).all():
            name = model.classes[int(counts.argmin())]
            raise InputError(
                f"class {name!r} has no dwell of {model.dwell_clips * model.form.seconds:g} s with a signal"
            )
        device = model.device
        is_new = not model.dwell.presence.weights.numel()
        self._solve(model.dwell.cpu(), targets, site)
        if is_new:
            _choose_pattern(model.dwell, model.form)
        model.dwell.to(device)

    def _solve(self, dwell: DwellModel, targets: Moments, site: Tensor) -> None:
        told_apart = Moments.stacked(targets.levels()[:TOLD_APART])
        told_apart.levels()[IN_BACKGROUND].add(_at_site(targets))
        # The gate takes whatever is unusual to be in a background. So that condition must serve clean dwells too.
        served = Moments.stacked(told_apart.levels())
        served.levels()[IN_BACKGROUND].add(told_apart.levels()[0]).add(told_apart.levels()[FILTERED])
        dwell.discriminant.solve(served, for_gate=told_apart)
        dwell.company = self._company(targets)
        dwell.site, dwell.background_margins = Novelty(), torch.empty(0)
        if not len(site):
            dwell.presence = self._presence(targets, None)
            return
        clusters, folds = clusters_of(site), torch.arange(len(site)) * FOLDS // len(site)
        dwell.presence = self._presence(targets, rival_moments(site, clusters))
        dwell.background_margins = self._held_out_margins(targets, site, clusters, folds)
        spectra = dwell.band_spectra(site)
        dwell.site.fit(spectra, torch.zeros_like(folds), folds, spectra)
