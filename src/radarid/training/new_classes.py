"""Make room for new classes in a fitted Doppler model. They follow the old ones, which keep their columns.

The old recordings are gone, so nothing can be calibrated anew. The old classes keep their biases. A new class gets one
that puts its boundary with the nearest of them halfway, as the statistics alone would.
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
    """How much (scored classes, count) of each old bias each of `count` classes gets.

    A new class borrows from those that `model` takes its clips in `sample` for.
    """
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
    """Give each new class, with `counts` clips, a subspace as large as any other, if those clips support it."""
    assert isinstance(model.recipe, SubspaceRecipe)
    largest = max(model.recipe.dims)
    sizes = fitting_dims([largest] * len(counts), counts, largest)
    model.recipe = replace(model.recipe, dims=model.recipe.dims[: len(model.classes)] + sizes)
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
    calibration.bias = calibration.bias.double() @ lenders
    if isinstance(classifier, SubspaceClassifier):
        _widen_subspaces(model, classifier, sample.labels.bincount()[old:])
    elif isinstance(classifier, PooledClassifier):
        _widen_discriminant(classifier.discriminant, lenders, old == 1)
    if model.dwell:
        _widen_discriminant(model.dwell.discriminant, lenders, old == 1)
        model.dwell.positive = classes.index(positive)
    _widen_statistics(model, len(classes), positive == model.positive)
    model.classes, model.positive = list(classes), positive


def _balance_subspaces(classifier: SubspaceClassifier, moments: Moments, old: int) -> None:
    """Set the bias of each class after the `old` ones, so that it and its nearest rival lead each other equally.

    A class that varies widely is near to everything by its own measure, and would take the clips of the others.
    Fewer clips than features say little of new ones. The bias then tends to that of the largest old subspace.
    """
    logs = classifier.sra.mean_distances(moments).log()
    leads, calibration = logs - logs.diagonal().unsqueeze(1), classifier.calibration
    dims = leads.new_tensor(classifier.sra.dims)
    largest = dims[:old].argmax()
    for new in range(old, len(leads)):
        rival = (leads[new, :new] + leads[:new, new]).argmin()
        gap = (leads[rival, new] - leads[new, rival]) / 2
        halfway = calibration.bias[rival] + calibration.scale[0] * gap
        usual = calibration.bias[largest] + calibration.scale[0] * (dims[new] / dims[largest]).log()
        clips = moments.counts[new].minimum(moments.counts[rival])
        calibration.bias[new] = usual + (halfway - usual) * (clips / moments.means.shape[1]).clamp_max(1)


def _check_told_apart(model: DopplerModel, names: Sequence[str], sample: Sample) -> None:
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


def finish_classes(model: DopplerModel, names: Sequence[str], moments: Moments, sample: Sample | None) -> None:
    """Complete `add_classes` for those `names`, once `model` is solved from `moments`. One process has the `sample`."""
    if isinstance(model.classifier, SubspaceClassifier):  # whose scores of its own training clips say little
        _balance_subspaces(model.classifier, moments, len(model.classes) - len(names))
    elif sample:
        _check_told_apart(model, names, sample)
