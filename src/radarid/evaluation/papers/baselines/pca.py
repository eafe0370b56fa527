"""Principal components of all the data, then each class's own Mahalanobis distance within them."""

import torch
from torch import Tensor

from radarid.backend.linalg import leading_directions, whitener


def principal_axes(features: Tensor, dims: int) -> Tensor:
    """The leading eigenvectors (D, dims) of the total scatter of `features` (N, D)."""
    return leading_directions(features - features.mean(0), dims)


def pca_distances(features: Tensor, labels: Tensor, queries: Tensor, dims: int) -> Tensor:
    """Squared distances (queries, dims, classes), using the first 1, 2, … `dims` components."""
    axes = principal_axes(features, dims)
    features = (features @ axes).double()
    queries = (queries @ axes).double()
    distances = []
    for label in labels.unique():
        rows = features[labels == label]
        covariance = rows.T.cov(correction=0).view(dims, dims)
        distances.append(((queries - rows.mean(0)) @ whitener(covariance)).square().cumsum(1))
    return torch.stack(distances, -1)
