"""The settings of each classifier, as plain values that a checkpoint can hold."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from radarid.doppler.bank import BankConstants, Block
from radarid.doppler.classifiers import PooledClassifier, SubspaceClassifier
from radarid.doppler.pooled import PooledMahalanobis, Products
from radarid.doppler.sra import SRA
from radarid.doppler.transform import ComplexLogSpectrum


@dataclass(frozen=True)
class PooledRecipe:
    """Summaries over time at several windows, scored by one or more members under one covariance."""

    name: ClassVar[str] = "pooled"
    blocks: tuple[Block, ...]
    phase_weight: float
    components: int
    shrinkages: tuple[float, ...]  # one for each member
    ignores_tilt: tuple[bool, ...]
    levels: tuple[int, ...] = (0,)  # of strength. The first is as recorded
    constants: BankConstants = field(default_factory=BankConstants)

    @classmethod
    def from_settings(cls, constants: dict[str, Any], **rest: Any) -> Self:
        return cls(constants=BankConstants(**constants), **rest)

    def build(self) -> PooledClassifier:
        discriminant = PooledMahalanobis(self.shrinkages, self.ignores_tilt, self.levels)
        return PooledClassifier(self.blocks, self.phase_weight, self.constants, Products(self.components), discriminant)

    def score_offsets(self) -> Tensor:
        """What to add to the scores so that those of different classes compare: nothing."""
        return torch.zeros(1)

    def describe(self) -> str:
        windows, poolings = (", ".join(map(str, dict.fromkeys(c))) for c in zip(*self.blocks, strict=True))
        members = self.levels.count(0)
        shrinkages = self.shrinkages[:members]
        shrinkage = " to ".join(f"{value:g}" for value in sorted({min(shrinkages), max(shrinkages)}))
        parts = [
            "pooled covariance" if members == 1 else f"ensemble of {members} models with a pooled covariance",
            f"windows {windows}",
            poolings,
            f"products of {self.components} components",
            f"shrinkage {shrinkage}",
        ]
        if allowing := sum(self.ignores_tilt[:members]):
            subject = "it allows" if allowing == members else f"{allowing} of the {members} models allow"
            parts.append(f"{subject} for another receiver's frequency response")
        if weaker := max(self.levels):
            parts.append(f"{weaker} more models for weaker targets")
        return "; ".join(parts)


@dataclass(frozen=True)
class SubspaceRecipe:
    """The paper's pipeline: the whole complex log spectrum, and SRA."""

    name: ClassVar[str] = "sra"
    window: int
    bins: int
    phase_weight: float
    dims: tuple[int, ...]

    @classmethod
    def from_settings(cls, **settings: Any) -> Self:
        return cls(**settings)

    def transform(self, regularise: bool = True) -> ComplexLogSpectrum:
        return ComplexLogSpectrum(self.window, None, self.bins, self.phase_weight, regularise)

    def build(self) -> SubspaceClassifier:
        return SubspaceClassifier(self.transform(), SRA(self.dims))

    def score_offsets(self) -> Tensor:
        """What to add (classes,) to the scores, since a distance grows with its subspace, which is no evidence."""
        return torch.tensor(self.dims).log()

    def describe(self) -> str:
        return (
            f"SRA; window {self.window}; {self.bins} bins; phase weight {self.phase_weight:.3g}; "
            f"dimensions {', '.join(map(str, self.dims))}"
        )


Recipe = PooledRecipe | SubspaceRecipe
RECIPES: dict[str, type[Recipe]] = {PooledRecipe.name: PooledRecipe, SubspaceRecipe.name: SubspaceRecipe}
