"""Compare the length that a sound file states with what it holds."""

import os
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from radarid.errors import InputError

UNSET_LENGTH = 0x7FFF0000  # programs that write to a pipe leave a length at least this large
WRAP = 1 << 32
TAGS = (b"LIST", b"id3 ", b"ID3", b"TAG", b"APETAGEX")  # which may follow the samples, whole or not
OGG_PAGE_BYTES = 1 << 16  # at most
END_OF_STREAM = 4


class Container(NamedTuple):
    """How a format lays its chunks out: each is a name, a size, and that many bytes."""

    first_chunk: int
    name_bytes: int
    size_bytes: int
    byte_order: Literal["little", "big"]
    alignment: int
    samples_name: bytes
    size_has_header: bool = False
    samples_header: int = 0  # bytes in the chunk before the samples

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def chunk_at(self, file: BinaryIO, place: int) -> tuple[bytes, int]:
        """The first four letters of the name of the chunk at `place`, and the size of its contents."""
        file.seek(place)
        header = file.read(self.header_bytes)
        size = int.from_bytes(header[self.name_bytes :], self.byte_order)
        return header[:4], max(0, size - self.size_has_header * self.header_bytes)

    def after(self, place: int) -> int:
        """Where the chunk starts that follows contents which end at `place`."""
        return place + -place % self.alignment


CONTAINERS = {
    b"RIFF": Container(12, 4, 4, "little", 2, b"data"),
    b"RF64": Container(12, 4, 4, "little", 2, b"data"),
    b"RIFX": Container(12, 4, 4, "big", 2, b"data"),
    b"FORM": Container(12, 4, 4, "big", 2, b"SSND", samples_header=8),
    b"riff": Container(40, 16, 8, "little", 8, b"data", size_has_header=True),
}


class Samples(NamedTuple):
    """Where the samples lie, in bytes."""

    start: int
    size: int
    endian: str


def _only_chunks_follow(file: BinaryIO, container: Container, place: int, end: int) -> bool:
    """Whether all from `place` to `end` is chunks, tags or padding, and so none of it is samples."""
    while (place := container.after(place)) + container.header_bytes <= end:
        file.seek(place)
        if file.read(8).startswith(TAGS):
            return True
        name, size = container.chunk_at(file, place)
        place += container.header_bytes + size
        if not (name.isascii() and name.decode().isprintable()) or place > end:
            return False
    return True


def _stated_samples(file: BinaryIO, container: Container, end: int) -> tuple[int, int] | None:
    """Where the contents of the chunk of samples start, and their size as the header gives it."""
    place, long_size = container.first_chunk, None
    while place + container.header_bytes <= end:
        name, size = container.chunk_at(file, place)
        if name == b"ds64":  # RF64 keeps the size here
            long_size = int.from_bytes(file.read(16)[8:], "little")
        if name == container.samples_name:
            return place + container.header_bytes, size if long_size is None else long_size
        place = container.after(place + container.header_bytes + size)
    return None


def unlisted_samples(path: Path) -> Samples | None:
    """All the samples of a file whose header lists too few, or None. One that lists too many is refused.

    A recorder that is killed leaves a short or zero length, and one that writes over 4 GiB leaves a wrapped one.
    """
    with path.open("rb") as file:
        container = CONTAINERS.get(file.read(4))
        end = file.seek(0, os.SEEK_END)
        if container is None or (stated := _stated_samples(file, container, end)) is None:
            return None
        start, size = stated
        held = end - start
        if size > held and (size < UNSET_LENGTH or held > UNSET_LENGTH):
            raise InputError(f"truncated: its header promises {size} bytes of samples, but has {held}")
        sizes = range(size, held + 1, WRAP)
        true_size = next((one for one in sizes if _only_chunks_follow(file, container, start + one, end)), held)
    if true_size == size or size > held:
        return None
    skipped = container.samples_header
    return Samples(start + skipped, true_size - skipped, container.byte_order.upper())


def check_ogg_is_whole(path: Path) -> None:
    """Refuse an Ogg file that lacks its last page, or that has more streams after its first."""
    with path.open("rb") as file:
        serial = file.read(18)[14:]
        file.seek(max(0, file.seek(0, os.SEEK_END) - OGG_PAGE_BYTES))
        page = b"OggS\0" + file.read().rpartition(b"OggS\0")[2]
    segments = page[26] if len(page) > 26 else 0
    if len(page) < 27 + segments + sum(page[27 : 27 + segments]) or not page[5] & END_OF_STREAM:
        raise InputError("truncated: it ends before the last page of its stream")
    if page[14:18] != serial:
        raise InputError("holds several streams in a chain. Save each as a file of its own")
