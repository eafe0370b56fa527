"""The experiments of Ren & Jiang 2017, on any data: the positive class against all the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.doppler.model import DopplerModel
from radarid.doppler.recipes import SubspaceRecipe
from radarid.doppler.sra import SRA
from radarid.errors import InputError
from radarid.evaluation.papers.baselines import representations
from radarid.evaluation.papers.baselines.pca import pca_distances, principal_axes
from radarid.evaluation.papers.baselines.svm import robust_pca_scores, svm_scores, warping_distances
from radarid.evaluation.report.page import Report
from radarid.evaluation.report.sections import Picture, Table, percent, plain_log_ticks, short
from radarid.progress import with_progress
from radarid.signal.recording import Recording
from radarid.training.candidates import fitting_dims
from radarid.training.error_rates import detection_rates
from radarid.training.sample import Sample, draw_sample, proportional_quotas

PCA_DIMS = (1, 2, 5, 10, 20, 30, 50, 70, 90, 120, 150, 200)
WARPING_CELLS = 1e9  # bounds the number of 1 s clips, since every pair of them is compared
PROTOCOLS = ("by clip", "by recording")


class Split(NamedTuple):
    """Masks of the clips on each side."""

    train: Tensor
    test: Tensor


Scorer = Callable[[Split], Tensor]  # to the statistic (test clips, settings), high for the positive class


def halves(sample: Sample, protocol: str, seed: int) -> Split | None:
    """Half of each class to train on and half to test on, or None if that leaves too little of a class."""
    rng = torch.Generator().manual_seed(seed)
    units = torch.arange(len(sample.labels)) if protocol == "by clip" else sample.groups
    chosen = []
    for label in (0, 1):
        members = units[sample.labels == label].unique()
        chosen.append(members[torch.randperm(len(members), generator=rng)[: len(members) // 2]])
    train = torch.isin(units, torch.cat(chosen))
    enough = all(sample.labels[side].bincount(minlength=2).min() >= 2 for side in (train, ~train))
    return Split(train, ~train) if enough else None


@dataclass
class Study:
    """The data of one run, and what each method scores on it."""

    model: DopplerModel
    recipe: SubspaceRecipe
    sample: Sample

    def features(self, function: Callable[[Tensor], Tensor], sample: Sample | None = None) -> Tensor:
        clips = (sample or self.sample).clips
        return map_chunks(lambda chunk: function(self.model.conditioning(chunk)), clips, rows=chunk_rows(clips))

    def picture(self, representation: Callable[..., Tensor], sample: Sample | None = None) -> Tensor:
        return self.features(partial(representation, window=self.recipe.window, bins=self.recipe.bins), sample)

    def spectrum(self, regularise: bool = True) -> Tensor:
        return self.features(self.recipe.transform(regularise)).flatten(1)

    def pca(self, features: Tensor) -> Scorer:
        features = features.flatten(1)
        labels = self.sample.labels

        def score(split: Split) -> Tensor:
            most = min(fitting_dims([PCA_DIMS[-1]] * 2, labels[split.train].bincount(), features.shape[1]))
            distances = pca_distances(features[split.train], labels[split.train], features[split.test], most)
            return -distances[:, [min(dims, most) - 1 for dims in PCA_DIMS]].diff()[..., 0]  # eqs. 17 and 18

        return score

    def fitted_sra(self, features: Tensor, train: Tensor, dims: Sequence[int]) -> SRA:
        labels = self.sample.labels[train]
        return SRA(fitting_dims(dims, labels.bincount(), features.shape[1])).fit(features[train], labels)

    def sra(self, features: Tensor) -> Scorer:
        positive = self.model.classes.index(self.model.positive)
        dims = (self.recipe.dims[positive - 1], self.recipe.dims[positive])
        return lambda split: self.fitted_sra(features, split.train, dims)(features[split.test]).diff()

    def robust_pca(self) -> Scorer:
        spectra = self.picture(representations.spectrogram).mean(1)
        labels = self.sample.labels

        def score(split: Split) -> Tensor:
            arrays = (part.numpy() for part in (spectra[split.train], labels[split.train], spectra[split.test]))
            return torch.tensor(robust_pca_scores(*arrays))[:, None]

        return score

    def warping(self, seconds: Sample) -> Scorer:
        distances = warping_distances(self.picture(representations.spectrogram, seconds).sqrt())

        def score(split: Split) -> Tensor:
            features = distances[:, split.train]
            arrays = (x.numpy() for x in (features[split.train], seconds.labels[split.train], features[split.test]))
            return torch.tensor(svm_scores(*arrays))[:, None]

        return score

    def scorers(self, spectrum: Tensor) -> dict[str, Callable[[], Scorer]]:
        """The methods that work on the model's own clips. Each makes its features only when it is called."""
        return {
            "Robust PCA": self.robust_pca,
            "Spectrogram, PCA": lambda: self.pca(self.picture(representations.spectrogram)),
            "Cadence velocity diagram, PCA": lambda: self.pca(self.picture(representations.cadence_velocity_diagram)),
            "Cepstrogram, PCA": lambda: self.pca(self.picture(representations.cepstrogram)),
            "Complex log spectrum without C, PCA": lambda: self.pca(self.spectrum(regularise=False)),
            "Complex log spectrum, PCA": lambda: self.pca(spectrum),
            "Complex log spectrum, SRA": lambda: self.sra(spectrum),
        }


def _two_class_sample(model: DopplerModel, data: Sequence[Recording], clip_samples: int, most: int) -> Sample:
    clip_s = clip_samples / model.sample_rate
    long_enough = [item for item in data if item.seconds >= clip_s]
    merged = [replace(item, label=str(int(item.label == model.positive))) for item in long_enough]
    if len({item.label for item in merged}) < 2:
        raise InputError(
            f"the paper's tables need recordings of {clip_s:g} s, of {model.positive} and of other classes"
        )
    return draw_sample(
        merged, ["0", "1"], replace(model.form, clip_samples=clip_samples), most, share_out=proportional_quotas
    )


def _whole_seconds(study: Study, data: Sequence[Recording]) -> Sample | None:
    """The 1 s clips that dynamic time warping takes, or None if there are too few."""
    second = round(study.model.sample_rate)
    count = int((2 * WARPING_CELLS) ** 0.5 * study.recipe.window / (2 * second))
    try:
        return _two_class_sample(study.model, data, second, min(count, 400))
    except InputError:
        return None


def _mean_rates(scorer: Scorer, sample: Sample, splits: int) -> dict[str, np.ndarray]:
    """The two error rates (settings, 2), averaged over the splits, under each protocol that `sample` allows."""

    def rates(split: Split) -> list[list[float]]:
        is_positive = sample.labels[split.test].numpy() == 1
        return [list(detection_rates(column, is_positive).values()) for column in scorer(split).numpy().T]

    found = {}
    for protocol in PROTOCOLS:
        if halvings := [split for seed in range(splits) if (split := halves(sample, protocol, seed))]:
            found[protocol] = np.mean([rates(split) for split in halvings], 0)
    return found


def _add_comparison(report: Report, results: dict[str, dict[str, np.ndarray]], note: str) -> None:
    """Add each method's rates at the setting that did best under the first protocol."""
    rows = []
    report.metrics["paper"] = {}
    for name, rates in results.items():
        first = next(iter(rates.values()), np.zeros((1, 2)))
        best = int(np.lexsort(first.T)[0])
        cells = [percent(rates[p][best, column]) if p in rates else "" for p in PROTOCOLS for column in (0, 1)]
        rows.append([name, *cells, str(PCA_DIMS[best]) if len(first) > 1 else ""])
        report.metrics["paper"][name] = {
            p: {"eer": float(r[best, 0]), "far_at_frr1": float(r[best, 1])} for p, r in rates.items()
        }
    header = ["Method", *(f"{rate}, {protocol}" for protocol in PROTOCOLS for rate in ("EER", "FAR")), "PCA size"]
    report.headline.append(Table("The paper's comparison", header, rows, note))


def _dimension_plot(curves: dict[str, np.ndarray]) -> Picture:
    picture = Picture(
        "Error against dimension",
        "PCA and a Mahalanobis distance, split by clip. A curve levels off where features or clips run out.",
    )
    with picture.drawing(2, height=3.4) as panels:
        for column, name in enumerate(["Equal error rate (%)", "False alarms at 1% missed (%)"]):
            axes = panels[column]
            for method, rates in curves.items():
                axes.plot(PCA_DIMS, 100 * rates[:, column], ".-", label=method.removesuffix(", PCA"))
            axes.set(xlabel="Dimensions", ylabel=name)
        panels[0].legend(fontsize=7)
    return picture


def _eigen_spectra(study: Study, features: Tensor, split: Split) -> Picture:
    labels = study.sample.labels
    sra = study.fitted_sra(features, split.train, (100, 100))
    # The whitening is triangular, so orthonormalising it gives back each class's eigenvectors in order.
    bases = {"PCA": [principal_axes(features[split.train], min(sra.dims))] * 2}
    bases["SRA"] = [torch.linalg.qr(part).Q for part in sra.projection.split(sra.dims, 1)]
    picture = Picture("Eigen-spectra of training and test clips", "Where the two part, a dimension is unreliable.")
    with picture.drawing(4, columns=2, height=2.5) as panels:
        for axes, (method, label) in zip(panels, [(m, c) for m in bases for c in (0, 1)], strict=True):
            for side, name in zip(split, ("training", "test"), strict=True):
                variances = (features[side & (labels == label)] @ bases[method][label]).var(0)
                axes.semilogy(range(1, len(variances) + 1), variances, label=name)
            whose = short(study.model.positive) if label else "the others"
            axes.set(title=f"{method}, {whose}", xlabel="Dimension", ylabel="Variance")
            plain_log_ticks(axes.yaxis)
        panels[0].legend()
    return picture


@torch.no_grad()
def add_paper_results(
    report: Report,
    model: DopplerModel,
    data: Sequence[Recording],
    splits: int,
    most_clips: int,
) -> None:
    """Add the paper's tables 1 to 3 as one, and its figures 5 and 6, to `report`."""
    if not isinstance(model.recipe, SubspaceRecipe):
        raise InputError("the paper's tables need its recipe: use experiment=ren2017")
    study = Study(model, model.recipe, _two_class_sample(model, data, model.clip_samples, most_clips))
    spectrum = study.spectrum()
    methods = [(name, study.sample, build) for name, build in study.scorers(spectrum).items()]
    if seconds := _whole_seconds(study, data):
        methods.insert(0, ("Dynamic time warping, 1 s clips", seconds, partial(study.warping, seconds)))
    else:
        report.warnings.append("Dynamic time warping is left out: it needs five whole seconds of each class.")
    results = {
        name: _mean_rates(build(), sample, splits)
        for name, sample, build in with_progress(methods, "The paper's comparison")
    }
    note = (
        f"Means over {splits} halvings of {len(study.sample.labels):,} training clips, in the classes' own ratio. "
        "FAR is at 1% missed. "
        "The paper splits by clip, which flatters every method, and picks each PCA size by its FAR on the test half. "
        "By recording is the honest figure."
    )
    _add_comparison(report, results, note)
    if split := halves(study.sample, "by clip", 0):
        curves = {name: rates["by clip"] for name, rates in results.items() if name.endswith(", PCA")}
        report.details += [_dimension_plot(curves), _eigen_spectra(study, spectrum, split)]
