"""Micro-Doppler recognition: which class made this return?"""

from radarid.decision.evidence import Event, Evidence, Verdict
from radarid.doppler.model import Decisions, DopplerModel
from radarid.doppler.simulation.targets import Scene, simulate
from radarid.doppler.sra import SRA
from radarid.doppler.stream import Stream
from radarid.doppler.transform import ComplexLogSpectrum

__all__ = [
    "SRA",
    "ComplexLogSpectrum",
    "Decisions",
    "DopplerModel",
    "Event",
    "Evidence",
    "Scene",
    "Stream",
    "Verdict",
    "simulate",
]
