"""The built-in Doppler data."""

from radarid.doppler.simulation.targets import TARGETS, Scene, simulate
from radarid.io.recording import Recording
from radarid.sources.recordings import Labelled

COUNTS = {"train": 60, "test": 30}  # recordings of each class


def simulated_recordings(part: str) -> list[Labelled]:
    """Drones and birds for "train" or "test". No individual is in both."""
    scene = Scene()
    data = []
    for number, kind in enumerate(TARGETS):
        for index in range(COUNTS[part]):
            name = f"{part}/{kind}/{index:02}"
            samples = simulate(kind, 10_000 * (part == "test") + 1000 * number + index, scene).numpy()
            data.append(Labelled(Recording.of(name, samples, scene.sample_rate), kind, name))
    return data
