"""The two ways from conditioned clips to scores. Each is solved from the moments of its features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from radarid.decision.calibration import Calibration
from radarid.doppler.bank import BankConstants, Block, bank
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import PooledMahalanobis, Products
from radarid.doppler.sra import SRA
from radarid.doppler.transform import PRODUCT_CHUNKS, ComplexLogSpectrum


class Classifier(nn.Module, ABC):
    """Conditioned clips (batch, samples) to scores (batch, classes) on a log scale."""

    pools_covariance: ClassVar[bool]  # whether its `Moments` keep one scatter matrix for all classes
    normalises: ClassVar[bool]  # whether its features take gain and offset out by themselves
    levels = 1  # of strength, that its `Moments` keep apart
    chunks_at_once: ClassVar[int]  # how many cache-sized chunks of clips it is quickest on

    def __init__(self) -> None:
        super().__init__()
        self.calibration = Calibration()

    @abstractmethod
    def features(self, clips: Tensor) -> Tensor:
        """The features (batch, D) whose moments a fit gathers."""

    @abstractmethod
    def solve(self, moments: Moments) -> None:
        """Fit on the `moments` of the features."""

    @abstractmethod
    def log_probabilities(self, scores: Tensor) -> Tensor:
        """What its own `scores` (batch, classes) say under equal priors."""


class PooledClassifier(Classifier):
    """Summaries over time and their products, under a pooled covariance. Its scores are log probabilities."""

    pools_covariance = True
    normalises = False
    chunks_at_once = 1

    def __init__(
        self,
        blocks: Sequence[Block],
        phase_weight: float,
        constants: BankConstants,
        products: Products,
        discriminant: PooledMahalanobis,
    ) -> None:
        super().__init__()
        self.blocks = blocks
        self.phase_weight = phase_weight
        self.constants = constants
        self.products = products
        self.discriminant = discriminant
        self.levels = discriminant.levels

    def features(self, clips: Tensor) -> Tensor:
        return self.products(torch.cat(bank(clips, self.blocks, self.phase_weight, self.constants), 1))

    def solve(self, moments: Moments) -> None:
        self.discriminant.solve(moments)

    def forward(self, clips: Tensor) -> Tensor:
        return self.calibration(self.discriminant(self.features(clips)))

    def log_probabilities(self, scores: Tensor) -> Tensor:
        return scores


class SubspaceClassifier(Classifier):
    """The paper's transform, and SRA. Its scores are −log g."""

    pools_covariance = False
    normalises = True
    chunks_at_once = PRODUCT_CHUNKS

    def __init__(self, transform: ComplexLogSpectrum, sra: SRA) -> None:
        super().__init__()
        self.transform = transform
        self.sra = sra

    def features(self, clips: Tensor) -> Tensor:
        return self.transform(clips).flatten(1)

    def solve(self, moments: Moments) -> None:
        self.sra.solve(moments)

    def forward(self, clips: Tensor) -> Tensor:
        return self.sra(clips, self.transform)

    def log_probabilities(self, scores: Tensor) -> Tensor:
        return self.calibration(scores)
