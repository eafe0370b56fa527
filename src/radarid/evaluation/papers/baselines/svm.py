"""The two methods that end in a linear support vector machine: robust PCA and dynamic time warping."""

import warnings

import numpy as np
import torch
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import Tensor

from radarid.backend.chunks import map_chunks

COST = 40  # the paper's
COMPONENTS = 16  # the minimum covariance determinant needs far more rows than columns
MCD_ROWS = 400  # and is slow to find


def svm_scores(features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The signed distances (queries,) from the boundary, positive for label 1."""
    with warnings.catch_warnings(action="ignore"):
        model = make_pipeline(StandardScaler(), LinearSVC(C=COST, dual=False)).fit(features, labels)
    return model.decision_function(queries)


def _inliers(rows: np.ndarray) -> np.ndarray:
    """The rows within the 97.5% ellipsoid of the minimum covariance determinant, or at least half of them."""
    from scipy.stats import chi2

    count = min(COMPONENTS, rows.shape[1], len(rows) // 4)
    if not count:
        return np.ones(len(rows), bool)
    reduced = PCA(count, svd_solver="full").fit_transform(rows.astype(float) / (rows.std() + 1e-30))
    with warnings.catch_warnings(action="ignore"):
        distances = MinCovDet(random_state=0).fit(reduced[:: -(-len(rows) // MCD_ROWS)]).mahalanobis(reduced)
    return distances <= max(chi2.ppf(0.975, count), np.median(distances))


def robust_pca_scores(spectra: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Classify spectra that are averaged over time, after dropping each class's outliers."""
    kept = np.concatenate([np.flatnonzero(labels == c)[_inliers(spectra[labels == c])] for c in (0, 1)])
    pca = PCA(min(COMPONENTS, spectra.shape[1], len(kept)), svd_solver="full").fit(spectra[kept])
    return svm_scores(pca.transform(spectra[kept]), labels[kept], pca.transform(queries))


def warping_cost(costs: Tensor) -> Tensor:
    """The cheapest monotone path (batch,) from corner to corner of `costs` (batch, frames, frames)."""
    totals = costs[:, 0].cumsum(1)
    for row in costs.unbind(1)[1:]:
        # Moves along a row are a running minimum, once the row's own running sum is taken off.
        entered = torch.minimum(totals, torch.nn.functional.pad(totals[:, :-1], (1, 0), value=torch.inf))
        along = row.cumsum(1)
        totals = (entered + row - along).cummin(1).values + along
    return totals[:, -1]


def warping_distances(spectrograms: Tensor) -> Tensor:
    """Dynamic time warping (N, N) between `spectrograms` (N, frames, bins), on the cosine of their frames."""
    frames = torch.nn.functional.normalize(spectrograms, dim=-1)
    pairs = torch.triu_indices(len(frames), len(frames), 1)
    rows = max(1, (1 << 23) // frames.shape[1] ** 2)
    distances = frames.new_zeros(len(frames), len(frames))
    distances[*pairs] = map_chunks(lambda a, b: warping_cost(1 - frames[a] @ frames[b].mT), *pairs, rows=rows)
    return distances + distances.T
