"""WAV, FLAC and the other formats of libsndfile, which trusts the length in a header. That is checked here."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from radarid.errors import InputError
from radarid.io.contents import Array, Contents, OnDisk, check_size
from radarid.io.formats.sound_lengths import check_ogg_is_whole, unlisted_samples
from radarid.io.options import ReadOptions

SHORT = 1 << 20  # samples that are cheaper to read now than to open the file again for
UNCOMPRESSED = {"PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"}
MP3_BITRATE_RANGE = 40  # the highest over the lowest
Opener = Callable[[], AbstractContextManager[soundfile.SoundFile]]


class _Window(io.FileIO):
    """The bytes of a file from `start` on, which claim to number `size`."""

    def __init__(self, path: Path, start: int, size: int) -> None:
        super().__init__(path)
        self.start = start
        self.size = size
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self.size}[whence]
        return super().seek(self.start + origin + offset) - self.start

    def tell(self) -> int:
        return super().tell() - self.start

    def readinto(self, buffer: bytearray, /) -> int:  # type: ignore[override]
        if self.tell() == self.size - 128:  # an MP3 decoder looks here for a tag, and gives up if it can't read
            return super().readinto(buffer) or len(buffer)
        return super().readinto(buffer)


def _open(path: Path) -> soundfile.SoundFile:
    return soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))


@contextmanager
def _open_window(path: Path, start: int, size: int, **layout: object) -> Iterator[soundfile.SoundFile]:
    with _Window(path, start, size) as window, soundfile.SoundFile(window, **layout) as file:
        yield file


def _samples(file: soundfile.SoundFile, count: int) -> np.ndarray:
    # 16-bit samples are read as they are, since gain doesn't matter, and converting takes longer than reading.
    dtype = {"PCM_16": "int16", "PCM_32": "float64", "DOUBLE": "float64"}.get(file.subtype, "float32")
    samples = file.read(count, dtype, always_2d=True)
    if len(samples) < count:
        raise InputError("truncated: it ends before the length that its header gives")
    return samples


def _array(file: soundfile.SoundFile, reopen: Opener) -> Array:
    def part(slices: tuple[slice, ...]) -> np.ndarray:
        start, stop, _ = slices[0].indices(frames)
        with reopen() as again:
            again.seek(min(start, again.frames))
            return _samples(again, stop - start)

    frames = file.frames
    return _samples(file, frames) if frames < SHORT else OnDisk((frames, file.channels), np.dtype("f4"), part)


def _mp3_array(path: Path, file: soundfile.SoundFile) -> Array:
    """Unless it states its length, libsndfile guesses that from the file's size and first frame, and stops there."""
    with _open_window(path, 0, MP3_BITRATE_RANGE * path.stat().st_size) as stretched:
        if stretched.frames == file.frames:  # so it is no guess
            return _array(file, partial(_open, path))
        blocks = []
        while len(block := stretched.read(SHORT, "float32", always_2d=True)):
            blocks.append(block)
            check_size(len(blocks) * blocks[0].nbytes)
        return np.concatenate(blocks)


def read(path: Path, options: ReadOptions) -> Contents:
    with _open(path) as file:
        rate = float(file.samplerate)
        if file.format == "OGG":
            check_ogg_is_whole(path)
        if file.format == "MP3":
            return Contents({"samples": _mp3_array(path, file)}, rate)
        if not (unlisted := unlisted_samples(path)):
            return Contents({"samples": _array(file, partial(_open, path))}, rate)
        if file.subtype not in UNCOMPRESSED:
            raise InputError("its header gives too short a length, and its compressed samples can't be read without")
        layout = {"samplerate": file.samplerate, "channels": file.channels, "subtype": file.subtype, "format": "RAW"}
        endian = file.endian if file.endian in ("LITTLE", "BIG") else unlisted.endian
        reopen = partial(_open_window, path, unlisted.start, unlisted.size, **layout, endian=endian)
    with reopen() as raw:
        return Contents({"samples": _array(raw, reopen)}, rate)
