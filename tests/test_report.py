import numpy as np
import pytest
from scipy.stats import binomtest

from radarid.evaluation.metrics import metrics
from radarid.evaluation.outcome import Outcome
from radarid.evaluation.report.page import _curves_to_show
from radarid.signal.tracks import Track


def outcome(truths, labels, groups=None):
    """One clip for each recording."""
    labels, count = np.array(labels), max(truths) + 1
    rows = np.arange(len(truths))
    tracks = [Track(str(n)).labelled(f"c{truth}", groups and groups[n]) for n, truth in enumerate(truths)]
    classes = [f"c{n}" for n in range(count)]
    return Outcome("clip", classes, None, tracks, labels, np.eye(count)[labels], labels, rows, 0 * rows, {})


@pytest.mark.parametrize("wrong", [0, 3, 12])
def test_verdicts_have_a_binomial_interval_over_groups(wrong):
    truths = np.arange(12) % 2
    labels = np.where(np.arange(12) < wrong, 1 - truths, truths)
    exact = pytest.approx(list(binomtest(12 - wrong, 12).proportion_ci(method="wilson")), abs=1e-4)
    assert metrics(outcome(truths, labels))["intervals"]["recording_accuracy"] == exact
    twice = outcome([*truths] * 2, [*labels] * 2, [str(n) for n in range(12)] * 2)
    assert metrics(twice)["intervals"]["recording_accuracy"] == exact


def test_of_many_classes_the_curves_are_those_of_the_positive_and_the_worst():
    labels = [0 if 10 <= truth < 19 else truth for truth in range(20)]
    assert _curves_to_show(outcome(range(20), labels)) == list(range(10, 20))
