"""Micro-Doppler recognition: which class made this return?"""

from radarid.decision.events import Event
from radarid.decision.evidence import Evidence, Verdict
from radarid.doppler.decisions import Decisions
from radarid.doppler.model import DopplerModel
from radarid.doppler.modulation import modulation_rate
from radarid.doppler.pulse_stream import PulseStream
from radarid.doppler.simulation.targets import Scene, simulate
from radarid.doppler.sra import SRA
from radarid.doppler.stream import Stream
from radarid.doppler.transform import ComplexLogSpectrum
from radarid.signal.pulses import PulseFormat

__all__ = [
    "SRA",
    "ComplexLogSpectrum",
    "Decisions",
    "DopplerModel",
    "Event",
    "Evidence",
    "PulseFormat",
    "PulseStream",
    "Scene",
    "Stream",
    "Verdict",
    "modulation_rate",
    "simulate",
]
