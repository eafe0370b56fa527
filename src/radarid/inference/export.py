"""A model's scores as a graph, for ONNX runtimes or for `torch.export.load`."""

import io
import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.export import Dim, ExportedProgram

from radarid.decision.recogniser import Recogniser
from radarid.doppler.model import DopplerModel
from radarid.errors import InputError
from radarid.hrrp.model import ProfileModel
from radarid.inference.models import on_device
from radarid.io.atomic import staged
from radarid.io.ownership import check_replaceable

METADATA = ("classes", "sample_rate", "clip_samples", "iq", "positive", "bins", "range_step_m", "frame_deg")


def _doppler_program(model: DopplerModel) -> ExportedProgram:
    clips = torch.ones(3, model.clip_samples, *[2] * model.iq)
    return torch.export.export(model, (clips,), dynamic_shapes=[{0: Dim("batch")}])


def _profile_program(model: ProfileModel) -> ExportedProgram:
    sizes = {0: Dim("batch"), 1: Dim.AUTO}
    return torch.export.export(model, (torch.ones(3, 7, model.bins), torch.ones(3, 7)), dynamic_shapes=[sizes, sizes])


def _program(model: Recogniser) -> ExportedProgram:
    """`model`'s scores on the CPU, for batches of any size."""
    return {"doppler": _doppler_program, "hrrp": _profile_program}[model.kind](on_device(model, "cpu"))  # type: ignore[operator]


def _write_onnx(model: Recogniser, metadata: dict[str, str], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the vision ops that it skips
    program = torch.onnx.export(
        _program(model),
        output_names=["scores"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
        optimize=False,  # runtimes optimise as they load
    )
    assert program is not None
    program.model.metadata_props.update(metadata)
    path.write_bytes(program.model_proto.SerializeToString())


def _write_pt2(model: Recogniser, metadata: dict[str, str], path: Path) -> None:
    torch.export.save(_program(model), buffer := io.BytesIO(), extra_files=metadata)
    path.write_bytes(buffer.getbuffer())


def write_export(model: Recogniser, output: Path) -> None:
    """Write `model` to `output`, in the format that its suffix names."""
    write = {".onnx": _write_onnx, ".pt2": _write_pt2}.get(output.suffix.lower())
    if write is None:
        raise InputError(f"{output}: the name must end in .onnx, or in .pt2 for torch.export")
    if write is _write_onnx and model.kind == "hrrp":
        raise InputError(f"{output}: ONNX has no eigendecomposition, which range profiles need. Export to .pt2")
    if write is _write_onnx and not find_spec("onnxscript"):
        raise InputError('ONNX needs an extra. In the radarid checkout, run pip install ".[onnx]"')
    check_replaceable(output, "export")
    metadata = {name: json.dumps(value) for name, value in model.settings().items() if name in METADATA}
    with staged(output) as [draft], warnings.catch_warnings(action="ignore"):
        write(model, metadata, draft)
