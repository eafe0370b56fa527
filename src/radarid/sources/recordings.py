"""Labelled recordings, from class folders, a manifest or SigMF annotations."""

from dataclasses import dataclass, replace
from pathlib import Path

from radarid.errors import InputError
from radarid.io.folders import class_folders, files_under, is_data, labelled_files
from radarid.io.formats import format_of, read_contents
from radarid.io.manifest import manifest_at, read_manifest
from radarid.io.meshes import mesh_files
from radarid.io.options import ReadOptions
from radarid.io.recording import Recording, recording_in, released


@dataclass(frozen=True)
class Labelled:
    """A recording of one class. Those of one `group` are never split between training and testing."""

    recording: Recording
    label: str
    group: str


def _scan(path: Path, options: ReadOptions) -> Recording:
    contents = read_contents(path, options)
    try:
        return released(recording_in(contents, str(path), options), path, options)
    except InputError as error:
        if contents.find("profiles", "azimuth_deg") and not options.pulses.kind:
            raise InputError(f"{error}. If these are range profiles, use experiment=hrrp") from error
        raise


def _from_manifest(path: Path, options: ReadOptions) -> list[Labelled]:
    rows = read_manifest(path)
    scanned: dict[tuple[Path, str | None], Recording] = {}
    found = []
    stated = {(row.file, row.variable): row.group for row in rows if row.group}
    for row in rows:
        key = (row.file, row.variable)
        if key not in scanned:
            scanned[key] = _scan(row.file, replace(options, variable=row.variable or options.variable))
        recording = scanned[key]
        start = round((row.start_s or 0) * recording.sample_rate)
        stop = recording.samples if row.end_s is None else round(row.end_s * recording.sample_rate)
        if recording.samples < stop < recording.samples + 0.05 * recording.sample_rate:  # a rounded end
            stop = recording.samples
        group = row.group or stated.get(key) or f"{row.file.resolve()}{row.variable or ''}"
        found.append(Labelled(recording.between(start, stop), row.label, group))
    return found


def _from_annotations(path: Path, options: ReadOptions) -> list[Labelled]:
    contents = read_contents(path, options)
    if not contents.notes["stretches"]:
        raise InputError(f"{path}: no annotation has a core:label, and the file is in no class folder")
    recording = released(recording_in(contents, str(path), options), path, options)
    width = options.pulses.fast_time or 1
    return [
        Labelled(recording.between(start // width, stop // width), label, str(path.resolve()))
        for label, start, stop in contents.notes["stretches"]
    ]


def labelled_recordings(path: Path, options: ReadOptions | None = None) -> list[Labelled]:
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
    return [Labelled(_scan(file, options), label, str(file.resolve())) for file, label in labelled_files(path)]
