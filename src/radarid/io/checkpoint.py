"""Models on disk: tensors and plain values only, so loading one never runs code from it."""

import io
import zipfile
from dataclasses import fields
from pathlib import Path, PureWindowsPath

import torch

from radarid.decision.recogniser import FitRecord, Recogniser
from radarid.doppler.model import DopplerModel
from radarid.errors import InputError, error_context
from radarid.hrrp.model import ProfileModel
from radarid.io.migrations import MIGRATIONS, Stored
from radarid.progress import log

FORMAT_VERSION = 2
MODELS: dict[str, type[Recogniser]] = {DopplerModel.kind: DopplerModel, ProfileModel.kind: ProfileModel}
DAMAGED = "the checkpoint is damaged, or was not written by radarid"


def to_stored(model: Recogniser) -> Stored:
    """All of `model`, as tensors on the CPU and plain values."""
    return {
        "format_version": FORMAT_VERSION,
        "recogniser": model.kind,
        "settings": model.settings(),
        "state": {name: tensor.cpu() for name, tensor in model.state_dict().items()},
        **vars(model.record),
        # Checkpoints get shared, so they say nothing of anyone's folders.
        "fingerprints": {mark: PureWindowsPath(source).name for mark, source in model.record.fingerprints.items()},
    }


def from_stored(stored: Stored) -> Recogniser:
    """Undo `to_stored`, as this or any earlier release did it."""
    for version in range(stored["format_version"], FORMAT_VERSION):
        stored = MIGRATIONS[version](stored)
    model = MODELS[stored["recogniser"]].from_settings(stored["settings"])
    model.load_state_dict(stored["state"])
    model.record = FitRecord(**{part.name: stored[part.name] for part in fields(FitRecord)})
    return model.eval()


def write_checkpoint(model: Recogniser, path: Path) -> None:
    """Save `model` at `path`. Use `atomic.staged` for a path that others may be reading."""
    torch.save(to_stored(model), buffer := io.BytesIO())  # torch would hide a full disk behind an error of its own
    path.write_bytes(buffer.getbuffer())


def note_replacement(path: Path) -> None:
    """Say so if there is a model at `path` already."""
    if path.is_file() and path.stat().st_size:
        log.info(f"Replacing the model at {path}")


def checkpoint_file(path: Path) -> Path:
    """`path`, or the model in it if it is a run's folder."""
    return path / "model.ckpt" if path.is_dir() else path


def _read_stored(path: Path) -> tuple[Stored, int]:
    """The contents of the checkpoint at `path`, and their format version."""
    if not path.is_file():
        raise InputError("no such checkpoint")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch doesn't check the sums, and would load altered weights
                raise zipfile.BadZipFile
        stored = torch.load(path, map_location="cpu", weights_only=True)
        return stored, int(stored["format_version"])
    except PermissionError:
        raise
    except Exception as error:
        raise InputError(DAMAGED) from error


def read_checkpoint(path: Path) -> Recogniser:
    """The model at `path`, or in the run folder `path`, on the CPU."""
    path = checkpoint_file(path)
    with error_context(path):
        stored, version = _read_stored(path)
        if version > FORMAT_VERSION:
            raise InputError(f"has format version {version}, which needs a newer radarid")
        try:
            return from_stored(stored)
        except Exception as error:
            if version not in MIGRATIONS:
                raise InputError(DAMAGED) from error
            raise InputError(
                f"the file is intact, but its migration from format {version} to {FORMAT_VERSION} failed: {error!r}. "
                "Keep the file, and report this as a fault in radarid"
            ) from error
