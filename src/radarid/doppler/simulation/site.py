"""A site that is mostly empty sky, over which a drone or a bird passes now and then."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from radarid.decision.events import Event
from radarid.doppler.simulation.backgrounds import background
from radarid.doppler.simulation.targets import Scene, target_return

SPELL_S, FADE_S = 5.0, 0.2
MOODS = ("wind", "rain", "hum", "tones", "clicks", "coloured noise")
MOOD_GAINS = (0.3, 1.0)  # of a spell's amplitude, beside the receiver's noise
PASS_DB = (3.0, 15.0)  # a target over the background


class Pass(NamedTuple):
    kind: str
    start_s: float
    end_s: float

    def overlaps(self, event: Event, clip_s: float) -> bool:
        """Whether any of `event`, whose clips last `clip_s`, lies within this pass."""
        return event.start * clip_s < self.end_s and event.stop * clip_s > self.start_s


def simulate_site(seconds: float, passes: list[Pass], seed: int, scene: Scene) -> Tensor:
    """A complex recording (samples,) of the receiver's noise under changing weather and interference, with `passes`."""
    rng = torch.Generator().manual_seed(seed)
    samples, spell = round(seconds * scene.sample_rate), round(SPELL_S * scene.sample_rate)

    def uniform(low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand((), generator=rng))

    signal = torch.randn(samples, dtype=torch.complex64, generator=rng)
    for number, part in enumerate(signal.split(spell)):
        mood = background(MOODS[number % len(MOODS)], 1, spell, scene.sample_rate, True, 1000 * seed + number)
        part += uniform(*MOOD_GAINS) * mood[0, : len(part)]
    for kind, start_s, end_s in passes:
        target, _ = target_return(kind, replace(scene, seconds=end_s - start_s), rng)
        time_s = torch.arange(len(target)) / scene.sample_rate
        fade = (torch.minimum(time_s, time_s.flip(0)) / FADE_S).clamp_max(1)
        part = signal[round(start_s * scene.sample_rate) :][: len(target)]
        part += (target * fade * part.std() * 10 ** (uniform(*PASS_DB) / 20)).to(part)
    return signal
