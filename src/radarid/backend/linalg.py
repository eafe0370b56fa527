"""The leading eigenvectors of symmetric matrices, dense or known only by their products."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.kernels import can_fuse_gram, with_kernel

DENSE_LIMIT = 1024  # up to this size, a whole eigendecomposition is as quick as iterating
BLOCK = 24
TOLERANCE = {torch.float32: 1e-3, torch.float64: 1e-10}  # of a residual, as a share of its eigenvalue


def eigh_descending(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (..., D) and eigenvectors (..., D, D), in columns, from the largest down."""
    values, vectors = torch.linalg.eigh(matrices)
    return values.flip(-1), vectors.flip(-1)


# A GPU's own solver takes small matrices one at a time.
_many_small_eigh = with_kernel("subspace", can_fuse_gram)(eigh_descending)


def gram_eigenpairs(gram: Tensor) -> tuple[Tensor, Tensor]:
    """`eigh_descending` of many small `gram` matrices. Gradients stay finite at repeated eigenvalues."""
    values, vectors = _many_small_eigh(gram.detach())
    if not gram.requires_grad:
        return values, vectors
    change = vectors.mT @ (gram - gram.detach()) @ vectors  # zero, but it carries the derivative
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    resolved = gaps.abs() > 16 * torch.finfo(gram.dtype).eps * values[..., :1, None]
    mixing = change * resolved / gaps.masked_fill(~resolved, 1)
    return values + change.diagonal(dim1=-2, dim2=-1), vectors + vectors @ mixing


def lanczos(product: Callable[[Tensor], Tensor], size: int, count: int, like: Tensor) -> Tensor:
    """The `count` leading eigenvectors (size, count) of a positive semi-definite S, by block Lanczos.

    `product` maps V (size, block) to S·V. Blocks turn the work into matrix products, which run
    several times faster per vector than the matrix-vector products of a single-vector solver.
    """
    tolerance, rng = TOLERANCE[like.dtype], torch.Generator().manual_seed(0)
    basis, projected = like.new_empty(0, size), like.new_empty(0, 0, dtype=torch.float64)
    rest, next_check = torch.randn(BLOCK, size, generator=rng).to(like), 2 * count
    while True:
        block = rest[: size - len(basis)]
        for _ in range(2):  # once the matrix's rank is used up, only rounding is left, and one pass won't do
            block = torch.linalg.qr((block - block @ basis.T @ basis).T).Q.T
        basis, image = torch.cat([basis, block]), product(block.T).T
        inside = image @ basis.T
        rest, projected = image - inside @ basis, pad(projected, (0, len(block), 0, len(block)))
        projected[-len(block) :] = inside  # eigh reads the lower triangle
        if len(basis) >= min(next_check, size):
            values, mixes = eigh_descending(projected)
            mixes = mixes[:, :count].to(like)
            residuals = torch.linalg.vector_norm(mixes[-len(block) :].T @ rest, dim=1)
            least = values[:count].clamp_min(torch.finfo(like.dtype).eps * values[0])
            if len(basis) == size or (residuals <= tolerance * least).all():
                return basis.T @ mixes
            next_check = len(basis) + max(2 * BLOCK, len(basis) // 10)


def leading_eigenvectors(matrix: Tensor, count: int) -> Tensor:
    """The `count` leading eigenvectors (D, count) of a positive semi-definite `matrix`."""
    if len(matrix) <= max(DENSE_LIMIT, 4 * count):
        return eigh_descending(matrix)[1][:, :count]
    return lanczos(lambda block: matrix @ block, len(matrix), count, matrix)


def leading_directions(rows: Tensor, count: int) -> Tensor:
    """The `count` leading eigenvectors (D, count) of rowsᵀ·rows, without forming it where it is large."""
    if rows.shape[1] <= DENSE_LIMIT:
        return leading_eigenvectors(rows.T @ rows, count)
    if len(rows) <= DENSE_LIMIT:
        mixes = leading_eigenvectors(rows @ rows.T, count)
    elif len(rows) < rows.shape[1]:
        mixes = lanczos(lambda block: rows @ (rows.T @ block), len(rows), count, rows)
    else:
        return lanczos(lambda block: rows.T @ (rows @ block), rows.shape[1], count, rows)
    return torch.linalg.qr(rows.T @ mixes).Q


def whitener(covariance: Tensor) -> Tensor:
    """An upper triangular W with Wᵀ·Σ·W = I, so the first m whitened coordinates use only the first m."""
    info = torch.finfo(covariance.dtype)
    identity = torch.eye(covariance.shape[-1]).to(covariance)
    ridge = 16 * info.eps * covariance.diagonal(dim1=-2, dim2=-1).sum(-1) + info.tiny**0.1
    factor, failed = torch.linalg.cholesky_ex(covariance + ridge[..., None, None] * identity)
    if failed.any():  # a singular covariance that was summed in float32 has slightly negative eigenvalues
        ridge = ridge + 16 * torch.linalg.eigvalsh(covariance)[..., 0].abs()
        factor = torch.linalg.cholesky(covariance + ridge[..., None, None] * identity)
    return torch.linalg.solve_triangular(factor.mT, identity, upper=True)
