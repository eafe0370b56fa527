"""Recordings from files and arrays, with labels from class folders, a manifest or SigMF annotations."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np

from radarid.config.effect import refuse_unused
from radarid.errors import InputError, error_context
from radarid.io.channels import join_iq
from radarid.io.contents import Contents
from radarid.io.folders import class_folders, files_under, is_data, labelled_files
from radarid.io.formats import format_of, read_contents, reading
from radarid.io.manifest import ROUNDING_S, manifest_at, read_manifest
from radarid.io.meshes import mesh_files
from radarid.io.options import PulseOptions, ReadOptions
from radarid.io.pairs import signal_in_columns
from radarid.io.pulses import find_pulses, holds_pulses
from radarid.io.signals import find_signal
from radarid.ranges import HERTZ
from radarid.signal.recording import Recording, SampleReader
from radarid.sources.arrays import Arrays, holds_several, items_of, names_for_each, numbers, one_for_each
from radarid.sources.pulses import Cube, Selection, every_target, labelled_target
from radarid.sources.reader import Reader, Source


@dataclass(frozen=True, eq=False)
class InFile:
    """The samples of a recording that is a file. Unless its reader is `held`, the file is opened again."""

    path: Path
    options: ReadOptions
    held: SampleReader | None = None

    def __call__(self) -> SampleReader:
        return self._read if self.held else open_recording(self.path, self.options).open()

    def _read(self, start: int, stop: int) -> np.ndarray:
        assert self.held
        with reading(self.path):
            samples = self.held(start, stop)
            if len(samples) < stop - start:
                raise InputError("it was cut short while it was being read")
            return samples

    def __reduce__(self) -> tuple[Callable[..., "InFile"], tuple[Path, ReadOptions]]:
        return InFile, (self.path, self.options)


def signal_in(contents: Contents, path: Path, options: ReadOptions) -> Recording:
    """The one signal among `contents`, which are those of the file at `path`."""
    with reading(path):
        channels, rate = find_signal(contents, options)
    iq = len(channels) == 2 or channels[0].is_complex
    samples = InFile(path, options, partial(join_iq, channels, swap=options.swap_iq))
    origin = " + j·".join(channel.name for channel in channels)
    return Recording(str(path), rate.hertz, channels[0].length, iq, samples, origin, rate.is_stated)


def _recordings_in(
    contents: Contents, path: Path, options: ReadOptions, select: Selection = labelled_target
) -> list[Recording]:
    """The signal among `contents` or, if they are pulses, the signals that `select` takes."""
    with reading(path):
        if contents.members:
            raise InputError(f"holds several recordings. Choose one as the variable: {', '.join(contents.members)}")
        if holds_pulses(contents, options):
            return select(Cube(str(path), find_pulses(contents, options)))
    return [signal_in(contents, path, options)]


def open_recording(path: Path, options: ReadOptions | None = None) -> Recording:
    """The recording in the file at `path`. Of pulses, it is the strongest target's."""
    options = options or ReadOptions()
    [recording] = _recordings_in(read_contents(path, options), path, options)
    return recording


def _members(path: Path, options: ReadOptions) -> list[tuple[Contents, ReadOptions]]:
    """The contents of each recording in a file, and the options that choose it. Only an archive has several."""
    contents = read_contents(path, options)
    choices = [replace(options, variable=name) for name in contents.members]
    return [(read_contents(path, chosen), chosen) for chosen in choices] or [(contents, options)]


def open_recordings(
    path: Path, options: ReadOptions, select: Selection = labelled_target
) -> list[tuple[Recording, Contents]]:
    """Every recording in the file at `path`, with the contents that it was found in."""
    found = []
    for contents, chosen in _members(path, options):
        try:
            recordings = _recordings_in(contents, path, chosen, select)
        except InputError as error:
            if contents.find("profiles", "azimuth_deg") and not options.pulses.is_set:
                raise InputError(f"{error}. If these are range profiles, use experiment=hrrp") from error
            raise
        member = "" if chosen is options else f":{chosen.variable}"
        source, group = f"{path}{member}", f"{path.resolve()}{member}"
        found += [(replace(recording, source=source, group=group), contents) for recording in recordings]
    return found


def _released(recording: Recording) -> Recording:
    """`recording`, holding no samples until it is read: a list of thousands then takes no memory."""
    if recording.course:  # its samples are on disk already
        return recording
    return replace(recording, open=replace(recording.open, held=None))  # type: ignore[type-var]


def _scan(path: Path, options: ReadOptions, select: Selection = labelled_target) -> list[Recording]:
    return [_released(recording) for recording, _ in open_recordings(path, options, select)]


def _from_manifest(path: Path, options: ReadOptions) -> list[Recording]:
    rows = read_manifest(path)
    scanned: dict[tuple[Path, str | None], Recording] = {}
    found = []
    stated = {(row.file, row.variable): row.group for row in rows if row.group}
    for row in rows:
        key = (row.file, row.variable)
        if key not in scanned:
            scanned[key] = _released(
                open_recording(row.file, replace(options, variable=row.variable or options.variable))
            )
        recording = scanned[key]
        start = recording.sample_at(row.start_s or 0)
        stop = recording.samples if row.end_s is None else recording.sample_at(row.end_s)
        if recording.samples < stop < recording.samples + ROUNDING_S * recording.sample_rate:  # a rounded end
            stop = recording.samples
        group = row.group or stated.get(key) or f"{row.file.resolve()}{row.variable or ''}"
        found.append(recording.between(start, stop).labelled(row.label, group))
    return found


def _from_annotations(path: Path, options: ReadOptions) -> list[Recording]:
    found = []
    for recording, contents in open_recordings(path, options):
        form = recording.course.clock.form if recording.course else None
        width = form.samples_per_pulse if form else 1
        if not contents.stretches:
            raise InputError(f"{recording.source}: no annotation has a core:label, and the file is in no class folder")
        for label, start, stop in contents.stretches:
            found.append(
                _released(recording)
                .between(start // width, min(stop // width, recording.samples) if form else stop)
                .labelled(label, recording.group)
            )
    return found


def labelled_recordings(path: Path, options: ReadOptions | None = None) -> list[Recording]:
    """Every labelled recording under `path`. Each file is opened, so a bad one stops the work at once."""
    options = options or ReadOptions()
    if manifest := manifest_at(path):
        return _from_manifest(manifest, options)
    if (path.is_file() or not class_folders(path)) and mesh_files(path):
        raise InputError(f"{path}: meshes give range profiles, and not recordings. Use experiment=hrrp")
    if path.is_file() or (not class_folders(path) and any(path.glob("*.sigmf*"))):
        files = files_under(path, lambda file: is_data(file) and format_of(file) == "sigmf")
        if format_of(files[0]) != "sigmf":
            raise InputError(f"{path}: expected class folders, a manifest or annotated SigMF recordings")
        return [stretch for file in files for stretch in _from_annotations(file, options)]
    return [one.labelled(label, one.group) for file, label in labelled_files(path) for one in _scan(file, options)]


def _array_recording(source: str, values: Any, sample_rate: Any) -> Recording:
    samples = numbers(values, source)
    has_channels = samples.shape[1:] in ((1,), (2,)) and not np.iscomplexobj(samples)  # as soundfile has them
    if samples.ndim != 1 and not has_channels:
        raise InputError(f"{source}: expected a vector of samples, or two columns of I and Q; got {samples.shape}")
    if sample_rate is None:
        raise InputError(f"{source}: an array doesn't state its rate. Give sample_rate, in Hz")
    if not HERTZ.holds(float(sample_rate)):
        raise InputError(f"{source}: sample_rate={sample_rate} is out of range: it must be {HERTZ.words}")
    if has_channels:
        with error_context(source):
            samples = signal_in_columns(samples, float(sample_rate)) if samples.shape[1] == 2 else samples[:, 0]
    return Recording.of(source, samples, float(sample_rate))


class RecordingReader(Reader[Recording]):
    def files(self, path: Path) -> list[Path]:
        return files_under(path)

    def open(self, file: Path) -> list[Recording]:
        return [recording for recording, _ in open_recordings(file, self.config.data, every_target)]

    def _background_in(self, source: Source) -> list[Recording]:
        if isinstance(source, Path):
            return _scan(source, self.config.data, Cube.background)
        return self.from_arrays(source, Cube.background)

    def preview(self, file: Path) -> list[Recording]:
        return _scan(file, self.config.data, Cube.unread)

    @property
    def _has_keys_for_pulses(self) -> bool:
        return self.config.data.pulses != PulseOptions()

    @property
    def _arrays_are_cubes(self) -> bool:
        """The layout that a checkpoint remembers is for files alone."""
        return self._has_keys_for_pulses and self.config.is_given("data.pulses")

    def has_ranges(self, files: Sequence[Path]) -> bool:
        """A file may name its own axes. Of the formats that are read whole, only the first file is asked."""
        if self._has_keys_for_pulses:
            return bool(files) or self._arrays_are_cubes
        firsts = {file.suffix.lower(): file for file in reversed(files)}
        asked = [file for file in files if format_of(file) == "hdf5"] + [
            firsts[s] for s in (".npz", ".mat") if s in firsts
        ]
        for file in asked:
            with suppress(InputError):  # opening it will say what is wrong
                if holds_pulses(read_contents(file, self.config.data), self.config.data):
                    return True
        return False

    def _from_cubes(self, arrays: Arrays, select: Selection) -> list[Recording]:
        """One array of pulses, or a list of them."""
        cubes = arrays.values if isinstance(arrays.values, list | tuple) else [arrays.values]
        rates = one_for_each(arrays.sample_rate or self.config.data.sample_rate, "sample_rate", len(cubes), "cubes")
        labels = names_for_each(arrays.labels, "labels", len(cubes), "cubes")
        groups = names_for_each(arrays.groups, "groups", len(cubes), "cubes")
        found = []
        for index, values in enumerate(cubes):
            source, options = f"cube {index}", replace(self.config.data, sample_rate=rates[index])
            contents = Contents({"samples": numbers(values, source)})
            with error_context(source):
                recordings = select(Cube(source, find_pulses(contents, options)))
            found += [recording.labelled(labels[index], groups[index]) for recording in recordings]
        return found

    def from_arrays(self, arrays: Arrays, select: Selection | None = None) -> list[Recording]:
        if self._arrays_are_cubes:
            return self._from_cubes(arrays, select or (every_target if arrays.labels is None else labelled_target))
        has_channels = getattr(arrays.values, "shape", ())[1:] in ((1,), (2,))
        several = holds_several(arrays.values, 1) and not has_channels
        signals = items_of(arrays.values) if several else [arrays.values]
        rate = self.config.data.sample_rate if arrays.sample_rate is None else arrays.sample_rate
        rates = one_for_each(rate, "sample_rate", len(signals), "recordings")
        labels = names_for_each(arrays.labels, "labels", len(signals), "recordings")
        groups = names_for_each(arrays.groups, "groups", len(signals), "recordings")
        return [
            _array_recording(f"signal {index}", signal, rates[index]).labelled(labels[index], groups[index])
            for index, signal in enumerate(signals)
        ]

    def check_keys_are_used(self, tracks: Iterable[Recording]) -> None:
        for_rate, for_ranges = tee(tracks)
        self._check_rate_is_used(for_rate)
        if self.config.data.range_step_m and not any(recording.course for recording in for_ranges):
            refuse_unused("data.range_step_m", "without pulses")

    def _check_rate_is_used(self, tracks: Iterable[Recording]) -> None:
        given = self.config.data.sample_rate
        if not given:
            return
        contradicting = None
        for recording in tracks:
            if not recording.states_rate:
                return
            if not math.isclose(recording.sample_rate, given, rel_tol=1e-3):
                contradicting = contradicting or recording
        if contradicting:
            raise InputError(
                f"{contradicting.source}: states a rate of {contradicting.sample_rate:g} Hz, and no input lacks one, "
                f"so data.sample_rate={given:g} would be ignored. Leave it out, or correct the file"
            )

    def _labelled_files(self, path: Path) -> list[Recording]:
        return labelled_recordings(path, self.config.data)
