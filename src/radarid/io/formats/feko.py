"""Monostatic far-field sweeps from FEKO (.ffe)."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from radarid.constants import SPEED_OF_LIGHT
from radarid.errors import InputError
from radarid.io.contents import Contents, check_size, words
from radarid.io.formats.table_layout import open_lines
from radarid.io.options import ReadOptions
from radarid.io.units import squashed

# What is sent, and what is received.
_POLARISATIONS = {
    "VV": ("etheta", "etheta"),
    "HH": ("ephi", "ephi"),
    "HV": ("ephi", "etheta"),
    "VH": ("etheta", "ephi"),
}
_POLARISATIONS |= {"THETA": _POLARISATIONS["VV"], "PHI": _POLARISATIONS["HH"]}
_VECTORS = ("frequency", "incidentwavedirection", "origin", "uvector", "vvector")
SAME_DIRECTION = 2e-5  # radians


@dataclass
class Block:
    """The field at one frequency, for one incident wave."""

    header: dict[str, np.ndarray] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    rows: list[list[float]] = field(default_factory=list)


def _blocks(lines: list[str]) -> Iterator[Block]:
    block = Block()
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("#") and block.rows:
            yield block
            block = Block(names=block.names)
        key, _, value = line.partition(":")
        try:
            if line.startswith("#") and '"theta"' in line.lower():
                block.names = list(map(words, re.findall(r'"([^"]*)"', line)))
            elif line.startswith("#") and squashed(key) in _VECTORS:
                block.header[squashed(key)] = np.array(value.strip(" ()").split(","), float)
            elif line and not line.startswith(("#", "**")):
                block.rows.append(list(map(float, line.split())))
                if len(block.rows[-1]) != len(block.names) or "frequency" not in block.header:
                    raise ValueError
        except ValueError:
            raise InputError(f"line {number} is cut short, or is not part of a FEKO far field: {line[:60]!r}") from None
    if block.rows:
        yield block


def _directions(theta_deg: np.ndarray, phi_deg: np.ndarray) -> np.ndarray:
    theta, phi = np.deg2rad(theta_deg), np.deg2rad(phi_deg)
    return np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1)


def _workplane(header: dict[str, np.ndarray]) -> np.ndarray:
    """The axes, in rows, from which a block's angles are measured."""
    u = header.get("uvector", np.eye(3)[0])
    normal = np.cross(u, header.get("vvector", np.eye(3)[1]))
    axes = np.stack([u, np.cross(normal, u), normal])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _backscatter(block: Block) -> dict[str, np.ndarray]:
    """The rows of `block` that face the incident wave, with the angles and phases of the global axes."""
    table = dict(zip(block.names, np.array(block.rows).T, strict=True))
    if not {"im_etheta", "im_ephi"} & set(table):
        raise InputError("the sweep has no phase, so it gives no range profile. Export the complex field")
    axes = _workplane(block.header)
    local = _directions(table["theta"], table["phi"])
    towards = local @ axes
    facing = np.ones(len(local), bool)
    if (incident := block.header.get("incidentwavedirection")) is not None:
        # A lone row follows the incident wave, whichever axes that wave's own angles are in.
        views = [towards, local] if len(local) == 1 else [towards]
        facing = np.any([np.linalg.norm(view - _directions(*incident), axis=1) < SAME_DIRECTION for view in views], 0)
    frequency = float(block.header["frequency"][0])
    to_origin = np.exp(2j * np.pi * frequency / SPEED_OF_LIGHT * towards @ block.header.get("origin", np.zeros(3)))
    columns = {
        name: (table[f"re_{name}"] + 1j * table[f"im_{name}"]) * to_origin
        for name in ("etheta", "ephi")
        if f"im_{name}" in table
    }
    columns["frequency_hz"] = np.full(len(local), frequency)
    if np.allclose(axes, np.eye(3)):
        columns |= {"azimuth_deg": table["phi"], "elevation_deg": 90 - table["theta"]}
    else:
        columns["azimuth_deg"] = np.rad2deg(np.arctan2(towards[:, 1], towards[:, 0])).round(6) % 360
        columns["elevation_deg"] = np.rad2deg(np.arcsin(towards[:, 2].clip(-1, 1))).round(6)
    return {name: column[facing] for name, column in columns.items()}


def _sweeps(table: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """`table`, split so that each part has each frequency and aspect once: a part for each polarisation sent."""
    seen = Counter[tuple[float, ...]]()
    repeats = []
    for sample in zip(table["frequency_hz"], table["azimuth_deg"], table["elevation_deg"], strict=True):
        repeats.append(seen[sample])
        seen[sample] += 1
    return [{name: column[np.equal(repeats, n)] for name, column in table.items()} for n in range(max(repeats) + 1)]


def _sent(sweep: dict[str, np.ndarray]) -> str:
    """The file doesn't say what was sent. The stronger component is the co-polarised one."""
    return max({"etheta", "ephi"} & set(sweep), key=lambda name: np.abs(sweep[name]).sum())


def read(path: Path, options: ReadOptions) -> Contents:
    check_size(path.stat().st_size)
    blocks = [_backscatter(block) for block in _blocks(open_lines(path))]
    if not any(len(block["frequency_hz"]) for block in blocks):
        raise InputError("holds no field in the direction of the incident wave, so it is no monostatic sweep")
    sweeps = _sweeps({name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]})
    by_sent = {_sent(sweep): sweep for sweep in sweeps}
    if len(by_sent) < len(sweeps):
        raise InputError("holds a frequency and aspect twice in one polarisation. Export one request to a file")
    if options.polarisation:
        sent, received = _POLARISATIONS.get(options.polarisation.upper(), ("", ""))
    elif len(sweeps) > 1:
        raise InputError("holds both polarisations. Choose with data.polarisation=HH or VV")
    else:
        sent = received = _sent(sweeps[0])
    sweep = by_sent.get(sent, sweeps[0])
    if received not in sweep:
        raise InputError("data.polarisation must be theta (or VV) or phi (or HH) for a FEKO sweep")
    placed = {name: sweep[name] for name in ("frequency_hz", "azimuth_deg", "elevation_deg")}
    return Contents({**placed, "field": sweep[received]}, is_table=True)
