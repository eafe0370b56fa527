"""Both recognisers as scikit-learn classifiers. Each parameter is the config key of that name."""

from collections import deque
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from radarid import api
from radarid.backend.kernels import plain_spectrograms
from radarid.backend.tensors import as_array
from radarid.config.schema import Config
from radarid.doppler.event_rates import RateMeter
from radarid.doppler.watch import EventRule
from radarid.errors import InputError
from radarid.inference.watching import watch_over
from radarid.io.profiles import magnitudes_of
from radarid.io.scales import check_scale_agrees
from radarid.sources.arrays import Arrays
from radarid.sources.recordings import RecordingReader

LEAST_SCORE = -100.0  # stands for −∞, which scikit-learn's metrics refuse


def _for_each_frame(angle_deg: Any) -> np.ndarray | None:
    """Angles as a model takes them: (rows, 1) from one for each row, or (rows, profiles) as they are."""
    if angle_deg is None:
        return None
    angles = as_array(angle_deg)
    return angles[:, None] if angles.ndim == 1 else angles


class _Classifier(ClassifierMixin, BaseEstimator):
    """Fits through `radarid.fit`. The torch module is then `model_`, and its classes are `classes_` as text."""

    def _fit(self, X: Any, y: Any, **arrays: Any) -> Self:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        keywords = {name: value for name, value in (self.get_params() | arrays).items() if value is not None}
        self.model_ = api.fit(X, y, **keywords)
        self.classes_ = np.unique(y)
        return self

    def _validated(self, X: Any, reset: bool) -> np.ndarray:
        """`X` as an array. scikit-learn refuses complex numbers, so it sees only their real part."""
        array = as_array(X)
        if np.iscomplexobj(array):
            self._validated(array.real, reset)
            return array
        return validate_data(self, X, reset=reset, allow_nd=True, ensure_all_finite=False)

    def _in_class_order(self, scores: np.ndarray) -> np.ndarray:
        """`scores` (rows, classes) in the order of `classes_`. The model sorts its classes as text."""
        return scores[:, [self.model_.classes.index(str(name)) for name in self.classes_.tolist()]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


@dataclass(repr=False, eq=False)
class DopplerClassifier(_Classifier):
    """Which class made each recording? A row of X is a recording, real or complex. X may be a list of any lengths.

    Attributes:
        sample_rate: The rate of the recordings, in Hz.
        experiment: "doppler" chooses its own settings, and "ren2017" follows the paper.
        clip_ms: The length of the clips that are scored one by one. By default it is 50, at all but the lowest rates.
        max_hz: The highest Doppler to keep. By default it is chosen from the data.
        positive: The class that keeps the fewer dimensions under SRA.
        classifier: "pooled" or "sra". This and the rest are chosen by cross-validation where they are None.
        centre: Whether to move the body's Doppler to zero, for I/Q.
        dwell_s: The length of the dwells that are judged beside the clips.
        window: One window length, in samples.
        windows: Several, for the pooled classifier.
        poolings: Which summaries over time the pooled classifier sees.
        phase_weight: The weight of the phase against the log magnitude.
        components: How many principal components' products to add.
        shrinkage: What is added to the diagonal of the features' correlation matrix.
        ignore_tilt: Whether to allow for another receiver's frequency response.
        dims: The size of each class's subspace, under SRA.
        sample_clips: The most clips on which settings are chosen.
    """

    sample_rate: float | None = None
    experiment: str = "doppler"
    clip_ms: float | None = None
    max_hz: float | None = None
    positive: Any = None
    classifier: str | None = None
    centre: bool | None = None
    dwell_s: float | None = None
    window: int | None = None
    windows: list[int] | None = None
    poolings: list[str] | None = None
    phase_weight: float | None = None
    components: int | None = None
    shrinkage: float | None = None
    ignore_tilt: bool | None = None
    dims: list[int] | None = None
    sample_clips: int = 20_000

    def _recordings(self, X: Any, fitting: bool) -> Any:
        """Recordings may have any length, so only those of a fit count as its features, if they have just one."""
        is_ragged = isinstance(X, list | tuple) and len({np.shape(row) for row in X}) > 1
        if is_ragged or (getattr(X, "dtype", None) == np.dtype(object) and X.ndim == 1):
            return list(X)
        return (self if fitting else DopplerClassifier())._validated(X, reset=True)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on recordings `X` of the classes `y`. Settings are chosen without splitting any of `groups`."""
        return self._fit(self._recordings(X, fitting=True), y, groups=groups)

    @plain_spectrograms()
    def _evidence(self, X: Any) -> np.ndarray:
        """Each recording's mean evidence (recordings, classes). No clip is unknown here, unless it has no signal."""
        check_is_fitted(self)
        arrays = Arrays(self._recordings(X, fitting=False), sample_rate=self.sample_rate)
        model = copy(self.model_)
        model.rejects_unknown = False
        rule, means = EventRule.of(model, Config().decision.event_s), []
        for _, watch, settled in watch_over(
            model, RecordingReader(Config()).from_arrays(arrays), rule, RateMeter(model.form)
        ):
            deque(settled, maxlen=0)
            means.append(watch.mean_evidence())
        return self._in_class_order(np.array(means))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities (recordings, classes) of a typical moment of each recording. Silence gets equal ones."""
        return softmax(self._evidence(X), 1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each recording. It is never unknown."""
        likeliest = self._evidence(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True  # such clips are left out
        return tags


@dataclass(repr=False, eq=False)
class ProfileClassifier(_Classifier):
    """Which target gave each profile? A row of X is a profile (bins,), or a frame of them (profiles, bins).

    Attributes:
        experiment: "hrrp" searches over range and aspect, and "lopez2015" follows the paper, which needs azimuths.
        frame_deg: The widest span of aspects in a frame.
        search_deg: The largest error in an aspect.
        metric: For the paper's method, "f1" or "f2".
        energy: For the paper's method, its threshold η.
        scale: What real values of X are: "amplitude", which is the default, "power" or "db".
    """

    experiment: str = "hrrp"
    frame_deg: float | None = None
    search_deg: float = 5.0
    metric: str = "f2"
    energy: float = 0.85
    scale: str | None = None

    def _profiles(self, X: Any, reset: bool) -> np.ndarray:
        """Frames may hold any number of profiles, so the features that scikit-learn counts are the range bins."""
        frames = as_array(X)
        if frames.ndim != 3:
            return self._validated(X, reset)
        return self._validated(frames.reshape(-1, frames.shape[-1]), reset).reshape(frames.shape)

    def fit(self, X: Any, y: Any, azimuth_deg: Any = None, elevation_deg: Any = None) -> Self:
        """Make a library of `X`. An angle has a value for each row, or for each profile.

        Without azimuths, each profile is an entry of its own.
        """
        return self._fit(self._profiles(X, reset=True), y, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg)

    def _scores(self, X: Any, azimuth_deg: Any, elevation_deg: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = self._profiles(X, reset=False)
        if scale := self.model_.record.reading.get("scale"):
            check_scale_agrees(scale, "amplitude" if np.iscomplexobj(rows) else None)
            rows = magnitudes_of(rows.reshape(-1, rows.shape[-1]), scale).numpy().reshape(rows.shape)
        if not np.isfinite(rows).all():
            raise InputError("X has NaN or infinite values")
        frames = rows.reshape(len(rows), -1, rows.shape[-1])
        angles = [_for_each_frame(angle_deg) for angle_deg in (azimuth_deg, elevation_deg)]
        scores = self.model_(frames, *angles).numpy()
        if (uncovered := np.isneginf(scores).all(1)).any() and self.model_.searches:
            scores[uncovered] = self.model_(frames[uncovered]).numpy()
        return self._in_class_order(np.nan_to_num(scores, nan=0, neginf=LEAST_SCORE))

    def decision_function(self, X: Any, azimuth_deg: Any = None, elevation_deg: Any = None) -> np.ndarray:
        """Scores (rows, classes), or with two classes the lead (rows,) of the second. Without angles, all are tried."""
        scores = self._scores(X, azimuth_deg, elevation_deg)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any, azimuth_deg: Any = None, elevation_deg: Any = None) -> np.ndarray:
        """The best match for each row. It is never unknown: where no target has its aspect, all aspects are tried."""
        best = self._scores(X, azimuth_deg, elevation_deg).argmax(1)
        return self.classes_[best]
