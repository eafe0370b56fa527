"""Make room for new classes in a fitted Doppler model. They follow the old ones, which keep their columns.

The old recordings are gone, so nothing can be calibrated anew. A new class borrows its biases from the old classes that
the model took its clips for. Its boundary with those then lies where the statistics alone put it.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from radarid.doppler.classifiers import PooledClassifier, SubspaceClassifier
from radarid.doppler.model import DopplerModel
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import PooledMahalanobis
from radarid.doppler.recipes import SubspaceRecipe
from radarid.doppler.sra import SRA
from radarid.progress import log
from radarid.training.candidates import fitting_dims
from radarid.training.dwells import DWELL, IN_COMPANY
from radarid.training.sample import Sample
from radarid.training.search import check_scatter_size

ERROR_RATIO, ERROR_MARGIN = 2.0, 0.1  # a new class may err this many times as often as the first fit, and this more


def _lenders(model: DopplerModel, sample: Sample, count: int) -> Tensor:
    """How much (scored classes, count) of each old bias each of `count` classes gets."""
    old = len(model.classes)
    shares = torch.eye(len(model.scored_classes), count, dtype=torch.float64)
    if old == 1:  # its biases were against the background, which is no longer scored
        return 0 * shares
    for label in range(old, count):
        shares[:, label] = model.log_probabilities(sample.clips[sample.labels == label]).exp().nanmean(0)
    return shares


def _widen_discriminant(discriminant: PooledMahalanobis, lenders: Tensor, was_alone: bool) -> None:
    discriminant.biases = discriminant.biases.double() @ lenders[: discriminant.biases.shape[1]]
    if was_alone:  # a lone class has no separation to hold
        discriminant.separation = discriminant.separation.new_empty(0)


def _widen_subspaces(model: DopplerModel, classifier: SubspaceClassifier, counts: Tensor) -> None:
    """Give each new class, with `counts` clips, a subspace like the largest one, and that one's bias."""
    assert isinstance(model.recipe, SubspaceRecipe)
    old, calibration = model.recipe.dims, model.calibration
    largest = max(range(len(old)), key=old.__getitem__)
    sizes = fitting_dims([old[largest]] * len(counts), counts, old[largest])
    kept = len(model.classes)
    biases = calibration.bias[largest] + calibration.scale * (torch.tensor(sizes) / old[largest]).log()
    calibration.bias = torch.cat([calibration.bias[:kept], biases])
    model.recipe = replace(model.recipe, dims=old[:kept] + sizes)
    check_scatter_size(len(model.recipe.dims), len(classifier.sra.projection))
    classifier.sra = SRA(model.recipe.dims)


def _widen_statistics(model: DopplerModel, count: int, keeps_positive: bool) -> None:
    if not (stored := model.record.statistics):
        return
    old, classifier = len(model.classes), model.classifier
    clips = Moments.from_stored(stored).resized(len(model.scored_classes), old, classifier.pools_covariance)
    stored |= clips.resized(old, count, classifier.pools_covariance).to_stored()
    if model.dwell:
        dwells = Moments.from_stored(stored, DWELL).resized(old, count, True)
        if not keeps_positive:  # the company that they were in was that of the old positive class
            for tensor in vars(dwells.levels()[IN_COMPANY]).values():
                tensor.zero_()
        stored |= dwells.to_stored(DWELL)


def add_classes(model: DopplerModel, classes: Sequence[str], positive: str, sample: Sample) -> None:
    """Have `model` wait for the statistics of `classes`, which start with its own. `sample` has clips of the rest."""
    old, classifier, calibration = len(model.classes), model.classifier, model.calibration
    lenders = _lenders(model, sample, len(classes))
    calibration.verdict_bias = calibration.verdict_bias.double() @ lenders
    if isinstance(classifier, SubspaceClassifier):
        _widen_subspaces(model, classifier, sample.labels.bincount()[old:])
    elif isinstance(classifier, PooledClassifier):
        calibration.bias = calibration.bias.double() @ lenders
        _widen_discriminant(classifier.discriminant, lenders, old == 1)
    if model.dwell:
        _widen_discriminant(model.dwell.discriminant, lenders, old == 1)
        model.dwell.positive = classes.index(positive)
    _widen_statistics(model, len(classes), positive == model.positive)
    model.classes, model.positive = list(classes), positive


def check_told_apart(model: DopplerModel, names: Sequence[str], sample: Sample) -> None:
    """Warn of a new class whose own `sample` the solved `model` often mistakes. Its features were chosen without it."""
    usual = model.record.summary["first_fit"]["chosen"]["error"]
    for name in names:
        label = model.classes.index(name)
        found = model.log_probabilities(sample.clips[sample.labels == label]).argmax(1)
        wrong = found[found != label]
        if len(wrong) > (ERROR_RATIO * usual + ERROR_MARGIN) * len(found):
            log.warning(
                f"{len(wrong) / len(found):.0%} of the clips of the new class {name!r} get another label, mostly "
                f"{model.classes[int(wrong.bincount().argmax())]!r}. The model's settings were chosen without it, so a "
                "new fit on all the recordings may do better"
            )
