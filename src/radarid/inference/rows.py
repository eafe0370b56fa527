"""The rows of the tables that `predict` writes."""

from collections.abc import Iterator, Sequence

import numpy as np

from radarid.constants import UNKNOWN
from radarid.decision.evidence import Evidence
from radarid.doppler.model import DopplerModel
from radarid.hrrp.geometry import mean_azimuth
from radarid.hrrp.model import Matches, ProfileModel
from radarid.inference.frames import reason, running_labels
from radarid.io.profiles import Profiles
from radarid.io.tables import cell, row


class ClipRows:
    """Rows for clips, recordings and events."""

    def __init__(self, model: DopplerModel, event_s: float) -> None:
        self.names = np.array([cell(name) for name in [*model.classes, UNKNOWN]], object)
        self.seconds = model.clip_samples / model.sample_rate
        self.span = max(1, round(event_s / self.seconds))
        self.numbers = ",%.7g" * len(model.classes) + ",%.4f" * len(model.classes)
        columns = [f"{kind}_{name}" for kind in ("score", "p") for name in model.classes]
        self.headers = {
            "": row(["file", "start_s", "end_s", "label", *columns]),
            "recordings": row(["file", "seconds", "label", "agreement"]),
            "events": row(["file", "start_s", "end_s", "label"]),
        }
        self.bias = model.calibration.verdict_bias.numpy(force=True)
        self._times = list[str]()

    def _spans(self, first: int, count: int) -> list[str]:
        """Most files are short and start at 0, so their times are formatted once."""
        if first or count > len(self._times):
            edges = [f"{index * self.seconds:.10g}" for index in range(first, first + count + 1)]
            spans = list(map("{},{}".format, edges, edges[1:]))
            self._times = self._times if first else spans
            return spans
        return self._times[:count]

    def clips(self, file: str, first: int, scores: np.ndarray, probabilities: np.ndarray, labels: np.ndarray) -> str:
        cells = np.empty((len(labels), 2 + 2 * scores.shape[1]), object)
        cells[:, 0] = self._spans(first, len(labels))
        cells[:, 1] = self.names[labels]
        cells[:, 2 : 2 + scores.shape[1]], cells[:, 2 + scores.shape[1] :] = scores, probabilities
        start = cell(file).replace("%", "%%") + ",%s,%s"
        full, blank = start + self.numbers + "\n", start + ",%.0s" * 2 * scores.shape[1] + "\n"
        return "".join([blank if gap else full for gap in np.isnan(scores[:, 0]).tolist()]) % tuple(
            cells.ravel().tolist()
        )

    def recording(self, file: str, evidence: Evidence) -> str:
        label, agreement = evidence.verdict()
        return f"{cell(file)},{evidence.clips * self.seconds:.10g},{self.names[label]},{agreement:.4f}\n"

    def events(self, file: str, evidence: Evidence) -> str:
        return "".join(
            f"{cell(file)},{start * self.seconds:.10g},{stop * self.seconds:.10g},{self.names[label]}\n"
            for label, start, stop in evidence.events()
        )


class FrameRows:
    """Rows for frames, and for whole trajectories."""

    def __init__(self, model: ProfileModel) -> None:
        self.model = model
        self.names = [*model.classes, UNKNOWN]
        scores = [f"score_{name}" for name in model.classes]
        self.headers = {
            "": row(["file", "frame", "azimuth_deg", "label", "margin", *scores, "track_label", "reason"]),
            "recordings": row(["file", "frames", "label", "agreement"]),
        }

    def frames(self, file: str, frames: Sequence[Profiles], matches: Matches) -> Iterator[str]:
        columns = (
            part.tolist() for part in (matches.labels, matches.margins, -matches.costs.log(), running_labels(matches))
        )
        for index, (label, margin, scores, running) in enumerate(zip(*columns, strict=True)):
            why = reason(self.model, int(matches.reasons[index]), matches.costs[index])
            azimuth = float(mean_azimuth(frames[index].azimuth_deg))
            yield row([file, index, azimuth, self.names[label], margin, *scores, self.names[running], why])

    def recording(self, file: str, matches: Matches) -> str:
        label = int(running_labels(matches)[-1])
        return row([file, len(matches.labels), self.names[label], float((matches.labels == label).float().mean())])
