"""The matchers and the scattering solver, through the Python API."""

import math
import os
from functools import partial
from pathlib import Path

import numpy as np
import peers
import torch
from timing import ROOT, limit, peak_mb, race, row

import radarid
from radarid.hrrp import Radar, SubspaceMatcher, flights, range_profiles, scattered_field
from radarid.hrrp.geometry import towards_radar


def _frames(count, noise):
    """Frames of 100 × 324 of the built-in aircraft, each at an aspect of its own."""
    fields = [flights.point_aircraft(name).field(Radar()) for name in flights.AIRCRAFT]
    azimuths = 360 * torch.rand(count, 1) + torch.linspace(0, 2.5, 100)
    profiles = range_profiles(torch.stack([fields[i % len(fields)](a, 0 * a) for i, a in enumerate(azimuths)]))
    return (profiles / profiles.abs().amax(-1, keepdim=True) + noise * torch.randn_like(profiles)).abs()


def matcher(device):
    """The cost of many targets grows with K², and noise sets K. So two noise levels are shown."""
    library = _frames(1000, 0.003)
    for snr_db, counts in ((40, (5, 200, 1000)), (20, (5, 200))):
        frames = _frames(64, 10 ** (-snr_db / 20))
        values = torch.linalg.svdvals(frames / frames.norm(dim=-1, keepdim=True))
        rank = float((values.cumsum(1) < 0.85 * values.sum(1, keepdim=True)).sum(1).float().mean() + 1)
        for targets in counts:
            ours, decomposed = (
                SubspaceMatcher().fit(library[:targets]).to(device),
                peers.numpy_library(library[:targets].numpy()),
            )
            runs = {
                "radarid": partial(ours, frames.to(device)),
                "NumPy loop": partial(peers.numpy_matcher, frames.numpy(), decomposed),
            }
            if device == "cuda":
                stacked = (torch.tensor(np.stack(part), device=device) for part in zip(*decomposed, strict=True))
                runs["torch"] = partial(peers.torch_matcher, frames.to(device), *stacked)
                del runs["NumPy loop"]
            costs = [torch.as_tensor(run()).cpu() for run in runs.values()]
            assert (costs[0] - costs[1]).abs().quantile(0.95) < 1e-3
            bound = limit(frames.nbytes, 64 * (100**2 * 324 + 4 * 100**3 + 2 * targets * rank**2 * 324), device)
            work = f"Matcher, 64 frames of 100 × 324, K ≈ {rank:.0f}, {targets:,} targets"
            row(work, race(runs), bound, peak_mb(runs["radarid"], device))
    model, frames = radarid.load(ROOT / "checkpoints" / "aircraft.ckpt").to(device), frames.to(device)
    for name, azimuths in (("within 5°", torch.zeros(64, 100, device=device)), ("with no aspect", None)):
        run = partial(model, frames, azimuths)
        bound = limit(frames.nbytes, 64 * (100**2 * 324 + 4 * 100**3 + 9 * 100 * 2.5 * 324 * math.log2(324)), device)
        row(f"Search over shifts, 64 frames, 5 targets, {name}", race({"radarid": run}), bound, peak_mb(run, device))


def scattering(device):
    """On the mesh that RADARID_MESH names or, without one, on a slender ellipsoid."""
    import trimesh

    path = os.environ.get("RADARID_MESH")
    mesh = trimesh.load_mesh(path) if path else trimesh.creation.icosphere(5).apply_scale([19, 8, 2])
    frequencies, azimuths = Radar().frequencies_hz(), 20 + 0.25 * torch.arange(200.0).double()
    arguments = (
        torch.tensor(mesh.vertices, device=device),
        torch.tensor(mesh.faces, device=device),
        frequencies,
        azimuths,
        0 * azimuths,
    )
    few = (
        np.asarray(mesh.vertices),
        np.asarray(mesh.faces),
        frequencies.numpy(),
        towards_radar(azimuths, 0 * azimuths)[:4].numpy(),
    )
    unshadowed, direct = (scattered_field(*arguments, shadowing=False)[:4].cpu().numpy(), peers.numpy_exact_field(*few))
    assert np.linalg.norm(unshadowed - direct) < 0.01 * np.linalg.norm(direct)
    run = partial(scattered_field, *arguments)
    times = race(
        {"radarid": run, "exact": partial(peers.numpy_exact_field, *few), "centroids": partial(peers.numpy_field, *few)}
    )
    ours, work = (
        times["radarid"] / 200,
        f"Field per aspect, {Path(path).stem if path else 'ellipsoid'}, {len(mesh.faces):,} facets",
    )
    bound = limit(
        len(mesh.faces) * 96 + 250_000 * 24 / 4, len(mesh.faces) * 100, device
    )  # its facets, and a quarter of a depth buffer
    row(work, {"radarid": ours, "direct sum, no shadows": times["exact"] / 4}, bound, peak_mb(run, device))
    row(work, {"radarid": ours, "centroids only, inexact": times["centroids"] / 4}, bound)
