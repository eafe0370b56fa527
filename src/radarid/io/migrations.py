"""Bring what an earlier release stored up to today's format, one version at a time.

The numbers here are those of the release that wrote the file. They never change, whatever the defaults become.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

Stored = dict[str, Any]


def _doppler_from_format_1(settings: Stored, state: Stored) -> tuple[Stored, Stored]:
    classifier, recipe = settings["recipe"]
    if classifier == "pooled":
        constants = {
            "hops_per_window": 4,
            "bands": 33,
            "line_bands": 24,
            "envelope_quantiles": 16,
            "envelope_floor": 0.01,
            "slow_cosines": 64,
            "slow_bands": 16,
            "depth": 1e-4,
            "lean": False,
        }
        recipe = recipe | {"constants": constants, "levels": (0,) * len(recipe["shrinkages"])}
    steps = settings["conditioning"]
    settings = settings | {
        "classifier": classifier,
        "recipe": recipe,
        "conditioning": {
            "roll_off": (0.8, 0.9) if steps["roll_off"] else None,
            "clutter_degree": 2 if steps["centre"] else None,
            "centre": steps["centre"],
        },
        "band_spectrum": {"bands": 8, "band_share": 0.8, "least_windows": 2.5},
        "dwell": None,
        "dwell_conditioning": None,
    }
    new_prefixes = {
        "features.products": "classifier.products",
        "classifier": "classifier.discriminant" if classifier == "pooled" else "classifier.sra",
        "calibration": "classifier.calibration",
        "novelty": "novelty",
    }
    renamed = {}
    for key, tensor in state.items():
        prefix, _, name = key.rpartition(".")
        renamed[f"{new_prefixes[prefix]}.{'member_weights' if name == 'votes' else name}"] = tensor
    renamed |= {f"noise_floor.{name}": torch.empty(0) for name in ("lowest", "pattern")}
    if classifier == "pooled":  # it has one level of strength, so the gate that guesses the level is all zeros
        renamed["classifier.discriminant.biases"] = torch.zeros(1, len(settings["classes"]))
        for key in ("classifier.discriminant.weights", "classifier.discriminant.offsets"):
            renamed[key] = torch.cat([renamed[key], torch.zeros_like(renamed[key])], -1)
    return settings, renamed


def _profiles_from_format_1(settings: Stored, state: Stored) -> tuple[Stored, Stored]:
    searches = settings["matching"]["method"] == "search"
    added = {f"reliability.{name}": torch.empty(0) for name in ("noises", "scales", "known_ratios", "stranger_ratios")}
    added["library.handicaps"] = torch.ones(len(state["library.aspects"]))
    return settings | {
        "width_deg": settings["frame_deg"] * (1.5 if searches else 1),
        "step_deg": settings["frame_deg"] / (2 if searches else 5),
        "constants": {
            "rank": 6,
            "floor": 0.05,
            "measured_exponent": 0.25,
            "simulated_exponent": -0.25,
            "shortlist": 8,
            "clear_lead": 0.9,
            "rivals": 1,
            "noise_shares": (0.0,),
            "softness": (0.0,),
            "noisy_roughness": 0.0,
            "alignment_gain": 0.0,
            "furthest_elevation_deg": 0.0,
            "blur": 0.0,
            "wider_lead": 0.0,
        },
        "own_roughness": 0.0,
    }, state | added


def _from_format_1(stored: Stored) -> Stored:
    """Format 2 holds the constants that define features, and has the thresholds in the state."""
    recogniser, migrate = {
        "DopplerModel": ("doppler", _doppler_from_format_1),
        "ProfileModel": ("hrrp", _profiles_from_format_1),
    }[stored["model"]]
    settings, state = migrate(stored["settings"], stored["state"])
    threshold = math.nan if settings["threshold"] is None else settings["threshold"]
    thresholds = torch.tensor([threshold, settings["rejects_unknown"], 0], dtype=torch.float64)  # no rate is set
    return stored | {"recogniser": recogniser, "settings": settings, "state": state | {"_extra_state": thresholds}}


MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_format_1}  # from each version to the next
