"""The two ways from a clip to scores, as plain settings that a checkpoint can hold."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from radarid.doppler.bank import Block, bank
from radarid.doppler.pooled import PooledMahalanobis, Products
from radarid.doppler.sra import SRA
from radarid.doppler.transform import ComplexLogSpectrum


class Summaries(nn.Module):
    """Normalised clips (batch, samples) to their pooled spectra and those features' products (batch, D)."""

    def __init__(self, blocks: tuple[Block, ...], phase_weight: float, components: int) -> None:
        super().__init__()
        self.blocks, self.phase_weight, self.products = blocks, phase_weight, Products(components)

    def forward(self, clips: Tensor) -> Tensor:
        return self.products(torch.cat(bank(clips, self.blocks, self.phase_weight), 1))


@dataclass(frozen=True)
class PooledRecipe:
    """Summaries over time at several windows, scored by one or more members under one covariance."""

    name: ClassVar[str] = "pooled"
    blocks: tuple[Block, ...]
    phase_weight: float
    components: int
    shrinkages: tuple[float, ...]  # one for each member
    ignores_tilt: tuple[bool, ...]

    def build(self) -> tuple[nn.Module, PooledMahalanobis]:
        classifier = PooledMahalanobis(self.shrinkages, self.ignores_tilt)
        return Summaries(self.blocks, self.phase_weight, self.components), classifier

    def describe(self) -> str:
        windows, poolings = (", ".join(map(str, dict.fromkeys(c))) for c in zip(*self.blocks, strict=True))
        members, wary = len(self.shrinkages), sum(self.ignores_tilt)
        shrinkage = " to ".join(f"{value:g}" for value in sorted({min(self.shrinkages), max(self.shrinkages)}))
        parts = [
            "pooled covariance" if members == 1 else f"committee of {members} with a pooled covariance",
            f"windows {windows}",
            poolings,
            f"products of {self.components} components",
            f"shrinkage {shrinkage}",
        ]
        if wary:
            parts.append("ignores spectral tilt" if wary == members else f"spectral tilt is ignored by {wary}")
        return "; ".join(parts)


@dataclass(frozen=True)
class SubspaceRecipe:
    """The paper's pipeline: the whole complex log spectrum, and SRA."""

    name: ClassVar[str] = "sra"
    window: int
    bins: int
    phase_weight: float
    dims: tuple[int, ...]

    def build(self) -> tuple[nn.Module, SRA]:
        transform = ComplexLogSpectrum(self.window, bins=self.bins, phase_weight=self.phase_weight)
        return nn.Sequential(transform, nn.Flatten()), SRA(self.dims)

    def describe(self) -> str:
        return (
            f"SRA; window {self.window}; {self.bins} bins; phase weight {self.phase_weight:.3g}; "
            f"dimensions {', '.join(map(str, self.dims))}"
        )


Recipe = PooledRecipe | SubspaceRecipe
RECIPES: dict[str, type[Recipe]] = {PooledRecipe.name: PooledRecipe, SubspaceRecipe.name: SubspaceRecipe}
