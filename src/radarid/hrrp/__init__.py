"""Range-profile recognition: which target gave these profiles?"""

from radarid.hrrp.matcher import SubspaceMatcher, margin
from radarid.hrrp.matches import Matches
from radarid.hrrp.model import Matching, ProfileModel
from radarid.hrrp.profiles import Radar, align, cut_frames, range_profiles, unit_energy
from radarid.hrrp.simulation import flights
from radarid.hrrp.simulation.scattering import scattered_field

__all__ = [
    "Matches",
    "Matching",
    "ProfileModel",
    "Radar",
    "SubspaceMatcher",
    "align",
    "cut_frames",
    "flights",
    "margin",
    "range_profiles",
    "scattered_field",
    "unit_energy",
]
