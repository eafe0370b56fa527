"""Count the copies of a recording once. In two folds, they would make cross-validation look perfect."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from radarid.errors import InputError
from radarid.progress import log
from radarid.signal.tracks import Track, TrackT

SKETCH_BITS, SKETCH_SAMPLES = 24, 1024
LIKENESS = 1 - 1e-5  # the correlation of two copies, one of which may have been rounded to 16 bits
_DIRECTIONS = np.random.default_rng(0).standard_normal((SKETCH_BITS, SKETCH_SAMPLES))


def _centred(block: np.ndarray) -> np.ndarray:
    """`block` less its mean, in double precision, with zeros for NaN."""
    finite = np.isfinite(block)
    block = block.astype(np.result_type(block, float))
    return np.where(finite, block - (block[finite].mean() if finite.any() else 0), 0)


def _sketch(track: Track) -> bytes:
    """A few bits that copies share, whatever their format, gain and offset."""
    block = next(track.numbers())
    start = max(0, len(block) - SKETCH_SAMPLES) // 2  # a recording's start is often silent
    probe = _centred(block[start : start + SKETCH_SAMPLES]).real
    return np.packbits(_DIRECTIONS[:, : len(probe)] @ probe > 0).tobytes()


def _are_copies(track: Track, other: Track) -> bool:
    sums = np.zeros(3)
    for blocks in zip(track.numbers(), other.numbers(), strict=True):
        one, two = map(_centred, blocks)
        sums += np.real([np.vdot(one, two), np.vdot(one, one), np.vdot(two, two)])
    return bool(sums[0] > LIKENESS * np.sqrt(sums[1]) * np.sqrt(sums[2]))


def without_copies(tracks: Sequence[TrackT]) -> list[TrackT]:
    """`tracks`, with only the first of any that are the same. One that is in two classes is refused."""
    shapes = Counter(track.shape_key for track in tracks)
    alike: dict[Hashable, list[TrackT]] = {}
    kept, copies = [], []
    for track in tracks:
        earlier = alike.setdefault((track.shape_key, shapes[track.shape_key] > 1 and _sketch(track)), [])
        original = next((other for other in earlier if _are_copies(track, other)), None)
        if original is None:
            earlier.append(track)
            kept.append(track)
        elif original.label != track.label:
            raise InputError(
                f"{track.source}: is in the class {track.label!r}, but is a copy of {original.source} in "
                f"{original.label!r}. Keep it in one class"
            )
        else:
            copies.append(f"{track.source} copies {original.source}")
    if copies:
        log.warning(f"{len(copies):,} copies are counted once. For one, {copies[0]}")
    return kept
