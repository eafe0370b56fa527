"""Follow targets in range from look to look, with a Kalman filter for each."""

import math
from dataclasses import dataclass, field

from radarid.signal.detection import SEPARATION, Detection

HITS, MISSES = 4, 1  # a track is confirmed by this many detections, with no more than this many misses among them
COAST_S = 1.0  # for which a track outlives its last detection: a gliding bird, or a crossing, hides it that long
# These are in cells, or in the span of a small target where cells are finer than that.
CELL_ERROR, FIRST_SPEED, SPEED_WANDER = 0.35, 80.0, 15.0  # standard deviations; the last is over one second
GATE_SPREADS, WIDEST_GATE = 3.5, 12.0
LEVEL_SPREAD, LEVEL_SHARE = 1.0, 0.2  # of a target's log power from look to look; how fast its mean follows


@dataclass(eq=False)
class Target:
    """What is known of one target at `time_s`. Its speed is in cells a second."""

    cell: float
    time_s: float
    scale: int
    level: float  # its usual log power
    speed: float = 0.0
    number: int = 0  # counted from 1, once it is confirmed
    misses: int = 0
    seen_s: float = 0.0
    detection: Detection | None = None  # in the latest look
    first: list[tuple[float, Detection]] = field(default_factory=list)  # the times and detections that confirm it
    _variances: tuple[float, float, float] = (CELL_ERROR**2, 0.0, FIRST_SPEED**2)  # of cell, of both, and of speed

    def cell_at(self, time_s: float) -> float:
        return self.cell + self.speed * (time_s - self.time_s)

    def predict(self, time_s: float, cells: int) -> None:
        """Move on to `time_s` at a steady speed, but no further than the first or last of the `cells`."""
        step, wander, (of_cell, of_both, of_speed) = time_s - self.time_s, SPEED_WANDER**2, self._variances
        self._variances = (
            of_cell + 2 * step * of_both + step**2 * of_speed + wander * step**3 / 3,
            of_both + step * of_speed + wander * step**2 / 2,
            of_speed + wander * step,
        )
        self.cell, self.time_s, self.detection = self.cell_at(time_s), time_s, None
        if not 0 <= self.cell <= cells - 1:
            self.cell, self.speed = min(max(self.cell, 0), cells - 1), 0.0

    def cost(self, detection: Detection) -> float:
        """Twice the negative log likelihood that `detection` is this target. Outside its gate, that is infinite."""
        variance, distance = self._variances[0] + CELL_ERROR**2, abs(detection.cell - self.cell) / self.scale
        if distance > min(max(GATE_SPREADS * math.sqrt(variance), SEPARATION), WIDEST_GATE):
            return math.inf
        change = (math.log(detection.power) - self.level) / LEVEL_SPREAD
        return distance**2 / variance + math.log(variance) + change**2

    def update(self, detection: Detection) -> None:
        """Take in the `detection` of the latest look."""
        of_cell, of_both, of_speed = self._variances
        variance, error = of_cell + CELL_ERROR**2, detection.cell - self.cell
        self.cell += of_cell / variance * error
        self.speed += of_both / variance * error
        kept = 1 - of_cell / variance
        self._variances = (kept * of_cell, kept * of_both, of_speed - of_both**2 / variance)
        self.level += LEVEL_SHARE * (math.log(detection.power) - self.level)
        self.note(detection)

    def note(self, detection: Detection) -> None:
        self.detection, self.seen_s = detection, self.time_s
        if not self.number:
            self.first.append((self.time_s, detection))

    @property
    def is_lost(self) -> bool:
        return self.time_s - self.seen_s > COAST_S if self.number else self.misses > MISSES


class Tracker:
    """Takes the detections of one look after another. `scale` is the number of cells that a small target spans."""

    def __init__(self, scale: int = 1) -> None:
        self.scale = scale
        self.targets: list[Target] = []
        self.confirmed = 0

    def _assign(self, detections: list[Detection]) -> list[Detection]:
        """Give each target its likeliest detection, confirmed targets first. Gives those that are left."""
        pairs = [
            (not target.number, cost, index, target)
            for target in self.targets
            for index, detection in enumerate(detections)
            if (cost := target.cost(detection)) < math.inf
        ]
        free = dict(enumerate(detections))
        for *_, index, target in sorted(pairs, key=lambda pair: pair[:2]):
            if index in free and not target.detection:
                target.update(free.pop(index))
        return list(free.values())

    def confirm(self, hits: int = HITS) -> None:
        """Give a number to each new target with this many detections."""
        for target in self.targets:
            if not target.number and len(target.first) >= hits:
                target.number = self.confirmed = self.confirmed + 1

    def step(self, time_s: float, detections: list[Detection], cells: int) -> None:
        """Take the `detections` among the `cells` of the look whose middle is at `time_s`."""
        for target in self.targets:
            target.predict(time_s, cells)
        left = self._assign(detections)
        for target in self.targets:
            target.misses += not target.detection
        self.targets = [target for target in self.targets if not target.is_lost]
        for detection in left:
            self.targets.append(target := Target(detection.cell, time_s, self.scale, math.log(detection.power)))
            target.note(detection)
        self.confirm()
