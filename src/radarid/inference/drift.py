"""Say so when much of a run is unlike all that a model was fitted on."""

from radarid.doppler.model import DopplerModel

DRIFT = "drift"  # the name under which its counts travel beside the rows of the tables
MUCH = 0.3  # of the clips with a signal
LEAST_CLIPS = 20


def drift_message(model: DopplerModel, unfamiliar: int, heard: int) -> str | None:
    """The warning for a run in which `unfamiliar` of the `heard` clips were unlike training, if that is much."""
    if heard < LEAST_CLIPS or unfamiliar < MUCH * heard:
        return None
    finding = f"{unfamiliar / heard:.0%} of the signal is unlike the training recordings"
    if model.background_hours:
        return f"{finding} and their background. If the site or the radar has changed, add new recordings to the model"
    return f"{finding}. If it is empty sky, fit with some of it as data.background. If not, check the radar's settings"
