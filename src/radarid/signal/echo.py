"""Take one target's slow-time signal out of the looks, along its path in range."""

import math

import numpy as np

from radarid.signal.detection import Detection
from radarid.signal.looks import Looks

REACH = 2  # cells either side of the path. The weights over them are a raised cosine, as an echo's own shape nearly is
BEAM_MEMORY = 0.9  # of the weights of the receivers, from one look to the next


class Beam:
    """The weights of the receivers that add a target's echoes in phase. They follow it without a jump in phase."""

    def __init__(self, first: list[Detection], receivers: int) -> None:
        self._sum = first[0].channels[:receivers] + 1e-30 * math.sqrt(first[0].power)
        self.weights = self._sum / np.linalg.norm(self._sum)
        self._sum = 0 * self._sum
        for detection in first:
            self.follow(detection)

    def follow(self, detection: Detection | None) -> np.ndarray:
        """The weights (receivers,) after one more look: a step of the power method."""
        if detection and len(self.weights) > 1:
            amplitudes = detection.channels[: len(self.weights)]
            self._sum = BEAM_MEMORY * self._sum + amplitudes * np.vdot(amplitudes, self.weights)
            self.weights = self._sum / size if (size := np.linalg.norm(self._sum)) else self.weights
        return self.weights


def echo_along(looks: Looks, rows: np.ndarray, cells: np.ndarray, weights: np.ndarray, cell_turn: float) -> np.ndarray:
    """The signal (count, pulses) in the `rows` (count,) of `looks`, without static clutter.

    `cells` (count, 2) hold as each of those looks starts and ends. The receivers' `weights` (count + 1, receivers) hold
    at their edges. Both change smoothly in between, since any step would look like a blade's flash.
    `cell_turn` is the phase from one cell to the next, in radians.
    """
    pulses, receivers, last = looks.cells.shape[1], weights.shape[1], looks.cells.shape[3] - 1
    shares = np.arange(pulses, dtype=np.float32) / pulses
    path = (cells[:, :1] + shares * np.diff(cells)).clip(0, last)
    near = path.astype(int)[..., None] + np.arange(1 - REACH, REACH + 1)
    taps = np.cos(math.pi / (2 * REACH) * (near - path[..., None]).astype(np.float32)) ** 2
    taps = taps * ((near >= 0) & (near <= last))
    near, rows = near.clip(0, last), rows[:, None, None]
    recorded = looks.cells.numpy()[rows, np.arange(pulses)[:, None], :receivers, near]
    before, after = (looks.clutter.numpy()[rows + step, :receivers, near] for step in (0, 1))
    moving = recorded - before - shares[:, None, None] * (after - before)
    if np.iscomplexobj(moving):
        taps = taps * np.exp(-1j * cell_turn * np.arange(last + 1)).astype(np.complex64)[near]
    beams = (weights[:-1, None] + shares[:, None] * np.diff(weights, axis=0)[:, None]).conj()
    signal = np.einsum("lpcr,lpc,lpr->lp", moving, taps, beams.astype(np.complex64))
    signal[~recorded.any((2, 3))] = np.nan  # a recorder fills lost pulses with zeros
    return signal if np.iscomplexobj(moving) else signal.real
