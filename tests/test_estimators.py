import zlib

import numpy as np
import pytest
from helpers import QUICK_KEYWORDS, RATE, hum
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import radarid
from radarid.estimators import DopplerClassifier, ProfileClassifier

PITCHES = {10: 300, 2: 900, 33: 1500}  # numbers whose order as text differs
Y = np.repeat(list(PITCHES), 4)
X = np.stack([hum(PITCHES[label], seed, 0.5) for seed, label in enumerate(Y)])


def as_spectrum(rows, size):
    """scikit-learn's few features in each row, as `size` magnitudes with a bump at a place that each of them sets."""
    places = (np.arctan(np.nan_to_num(rows.reshape(len(rows), -1)[:, :2]) / 2) / np.pi + 0.5) / 2 + [0, 0.5][
        : rows[0].size
    ]
    own = [
        np.random.default_rng(zlib.crc32(row.astype("f4").tobytes())).random(size) for row in rows
    ]  # no two are copies
    return 0.1 + 0.05 * np.array(own) + np.exp(-((12 * (np.linspace(0, 1, size) - places[..., None])) ** 2)).sum(1)


class OfTones(DopplerClassifier):
    """The checks' rows are too short to be recordings, so each becomes five clips, once it has been validated."""

    def _recordings(self, X, fitting):
        rows = super()._recordings(X, fitting)
        return np.tile(np.fft.irfft(as_spectrum(rows, 17) * np.exp(1j * np.arange(17) ** 2)), 5)


class OfBumps(ProfileClassifier):
    def _profiles(self, X, reset):
        rows = super()._profiles(X, reset)
        anchor = np.full((len(rows), 2), 5)  # or a search over shifts would find every bump alike
        return np.hstack([anchor, as_spectrum(rows, 24) + 0 * rows.sum(1, keepdims=True)])


NOT_FOR_SIGNALS = {"check_complex_data": "I/Q signals and complex profiles are taken"}
NOT_FOR_RECORDINGS = dict.fromkeys(
    ["check_n_features_in_after_fitting", "check_classifiers_train"], "a recording may have another length"
)


@pytest.mark.parametrize(
    ("estimator", "exceptions"),
    [
        (OfTones(1280, clip_ms=25, windows=[16], poolings=["mean"], components=0, shrinkage=0.1), NOT_FOR_RECORDINGS),
        (OfBumps(), {}),
    ],
    ids=["doppler", "hrrp"],
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks(estimator, exceptions):
    results = check_estimator(estimator, expected_failed_checks=NOT_FOR_SIGNALS | exceptions, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_grid_search_over_a_pipeline_of_recordings():
    pipeline = make_pipeline(FunctionTransformer(np.negative), DopplerClassifier(RATE, **QUICK_KEYWORDS))
    grid = {"dopplerclassifier__clip_ms": np.array([25, 50])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(X, Y)
    assert search.predict(X).tolist() == Y.tolist() and search.best_score_ > -0.3
    assert search.best_estimator_[-1].model_.clip_samples == 4 * search.best_params_["dopplerclassifier__clip_ms"]


def test_recordings_may_be_complex_and_of_any_lengths_and_always_get_a_class():
    signals = [np.exp(1j * x[: 1000 + 50 * n]) for n, x in enumerate(X)]
    estimator = DopplerClassifier(RATE, centre=False, **QUICK_KEYWORDS).fit(signals, Y)
    verdicts = radarid.predict(estimator.model_, signals, sample_rate=RATE).recordings.label
    assert estimator.predict(signals).tolist() == verdicts.astype(int).tolist() == Y.tolist()
    strange = np.stack([np.zeros(400, complex), np.exp(1j * np.arange(400.0) ** 2)])
    assert set(estimator.predict(strange)) <= set(Y)
    np.testing.assert_allclose(estimator.predict_proba(strange)[0], 1 / 3)


def test_profiles_are_cross_validated_with_and_without_their_aspects(fleet):
    sweeps = {name: np.load(fleet / "train" / name / "00.npz") for name in ("heavy", "regional", "wide-body")}
    profiles, azimuths = (np.concatenate([s[key][:40] for s in sweeps.values()]) for key in ("profiles", "azimuth_deg"))
    labels, folds = np.repeat(list(sweeps), 40), StratifiedKFold(2, shuffle=True, random_state=0)
    assert cross_val_score(ProfileClassifier(), profiles, labels, cv=folds).min() > 0.9
    search = GridSearchCV(make_pipeline(ProfileClassifier()), {"profileclassifier__frame_deg": [2, 5]}, cv=folds)
    estimator = search.fit(profiles, labels, profileclassifier__azimuth_deg=azimuths).best_estimator_[-1]
    frames, far_off = profiles.reshape(12, 10, -1), azimuths.reshape(12, 10) + 120
    assert search.best_score_ > 0.9 and estimator.predict(frames, far_off).tolist() == labels[::10].tolist()
