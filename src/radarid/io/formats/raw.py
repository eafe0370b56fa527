"""Interleaved samples with no header."""

import re
from pathlib import Path

import numpy as np

from radarid.errors import InputError
from radarid.io.channels import probe_places
from radarid.io.contents import Contents, OnDisk
from radarid.io.formats import holds_numbers_as_text, is_numbers_as_text, text
from radarid.io.options import ReadOptions

DTYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "float32", "float64")
_BY_SUFFIX = {".cs8": "int8", ".cu8": "uint8", ".cs16": "int16", ".sc16": "int16", ".cs32": "int32"}
_BY_SUFFIX |= {".cf32": "float32", ".fc32": "float32", ".cfile": "float32", ".cf64": "float64"}
_CODES = {np.dtype(name).str[1:]: name for name in DTYPES}  # NumPy's short names, such as i2
TI_WORD = np.dtype("<i2")
# Misread integers leap about their whole range. These are mean steps between samples, as shares of that range.
LEAST_ROUGHNESS = 0.05
SMOOTHER = 0.55  # of the given type's roughness: another type that is below this is the true one


def _spelt(name: str) -> np.dtype | None:
    """The type that `name` stands for: int16 or i2, with > before it or _be after it if it is big-endian."""
    parts = re.fullmatch(r"([<>]?)(\w+?)(?:_?([bl]e))?", name.strip().lower())
    if not parts or (base := _CODES.get(parts[2], parts[2])) not in DTYPES:
        return None
    return np.dtype(base).newbyteorder(">" if parts[1] == ">" or parts[3] == "be" else "<")


def _key_for(dtype: np.dtype) -> str:
    return f"data.dtype={dtype.name}{'_be' if dtype.str[0] == '>' else ''}"


def sample_type(options: ReadOptions, suffix: str = "") -> np.dtype:
    """The type of one number in a raw stream. It is never guessed from the bytes."""
    given = _spelt(options.dtype or "")
    if options.pulses.config:
        if options.dtype and given != TI_WORD:
            raise InputError(f"a TI capture holds int16, so leave out data.dtype={options.dtype}")
        return TI_WORD
    if named := _BY_SUFFIX.get(suffix.lower()):  # a suffix leaves only the byte order open
        return given if given is not None and given.name == named else np.dtype(named).newbyteorder("<")
    if given is None:
        raise InputError(
            f"raw samples don't say what type they are. Set data.dtype to one of {', '.join(DTYPES)}, "
            "with _be after it if they are big-endian"
        )
    return given


def _has_wild_exponents(numbers: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)].astype(float))
    least, most = (1e-30, 1e30) if numbers.itemsize > 2 else (0, np.inf)
    return bool(len(sizes)) and np.mean((sizes < least) | (sizes > most)) > 0.05


def _roughness(rows: np.ndarray) -> float:
    return float(np.abs(np.diff(rows.astype(float), axis=0)).mean()) / 256**rows.itemsize


def check_plausible(rows: np.ndarray) -> None:
    """Refuse `rows` (samples, channels) that are plainly of another type than they were read as."""
    dtype = rows.dtype
    swapped = dtype.newbyteorder()
    if is_numbers_as_text(rows.tobytes()[:4096]):
        raise InputError("these are numbers written as text, and not raw samples")
    if dtype.kind == "f":
        if not _has_wild_exponents(rows):
            return
        if not _has_wild_exponents(rows.view(swapped)):
            raise InputError(f"these samples have the other byte order. Set {_key_for(swapped)}")
        raise InputError(f"these are not {dtype.name} samples. Check data.dtype and the suffix")
    if len(rows) < 64 or (roughness := _roughness(rows)) < LEAST_ROUGHNESS:
        return
    other_sign = np.dtype(dtype.str.translate(str.maketrans("iu", "ui")))
    readings = {swapped: "byte order", other_sign.newbyteorder(): "byte order and sign", other_sign: "signedness"}
    for other, fault in sorted(readings.items(), key=lambda reading: _roughness(rows.view(reading[0]))):
        top_bytes = rows.view(other) >> 8 * (dtype.itemsize - 1)
        if other.str[0] != dtype.str[0] and top_bytes.min() == top_bytes.max():  # mere padding, as of 24 bits in 32
            continue
        if _roughness(rows.view(other)) < SMOOTHER * roughness:
            raise InputError(f"read as {dtype.name}, these samples have the wrong {fault}. Set {_key_for(other)}")


def read(path: Path, options: ReadOptions) -> Contents:
    if holds_numbers_as_text(path):
        return text.read(path, options)
    dtype = sample_type(options, path.suffix)
    channels = 2 if path.suffix.lower() in _BY_SUFFIX else options.raw_channels
    channels = 1 if options.pulses.config else channels
    frames = path.stat().st_size // (dtype.itemsize * channels)  # a capture may end in mid-frame

    def part(slices: tuple[slice, ...]) -> np.ndarray:
        start, stop, _ = slices[0].indices(frames)
        numbers = np.fromfile(path, dtype, (stop - start) * channels, offset=start * channels * dtype.itemsize)
        return numbers[: len(numbers) // channels * channels].reshape(-1, channels)[:, *slices[1:]]

    if not options.pulses.config:  # whose type is known, and whose neighbouring words are not neighbours in time
        check_plausible(np.concatenate([part((slice(*place),)) for place in probe_places(frames)], dtype=dtype))
    return Contents({"samples": OnDisk((frames, channels), dtype, part)})
