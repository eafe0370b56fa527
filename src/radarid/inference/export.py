"""A model as a graph, for ONNX runtimes or for `torch.export.load`."""

import io
import json
import logging
import warnings
from copy import copy
from importlib.util import find_spec
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from radarid.backend.tensors import full_precision
from radarid.config.effect import refuse_unused
from radarid.config.schema import Config
from radarid.decision.recogniser import Recogniser
from radarid.doppler.model import NO_DWELL_MODEL, DopplerModel
from radarid.errors import InputError
from radarid.hrrp.model import ProfileModel
from radarid.inference.models import on_device
from radarid.io.atomic import staged
from radarid.io.ownership import check_replaceable

METADATA = ("classes", "sample_rate", "clip_samples", "iq", "positive", "bins", "range_step_m", "frame_deg")
OUTPUTS = ["scores", "probabilities", "labels"]


class Deciding(nn.Module):
    """Clips (batch, clip_samples), with a last axis of 2 for I/Q, to what `decide` gives."""

    def __init__(self, model: DopplerModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, clips: Tensor) -> tuple[Tensor, ...]:
        with full_precision(clips):
            return self.model.decide_batch(torch.view_as_complex(clips) if self.model.iq else clips)[:3]


class DecidingOnDwells(Deciding):
    """The same for whole dwells (batch, dwell_samples), as `decide_dwells` gives it."""

    def forward(self, dwells: Tensor) -> tuple[Tensor, ...]:
        with full_precision(dwells):
            return self.model.decide_dwell_batch(torch.view_as_complex(dwells) if self.model.iq else dwells)[:3]


class ScoresOnly(nn.Module):
    """The first result of a module that decides."""

    def __init__(self, deciding: Deciding) -> None:
        super().__init__()
        self.deciding = deciding

    def forward(self, dwells: Tensor) -> Tensor:
        return self.deciding(dwells)[0]


def _doppler_program(model: DopplerModel, with_decisions: bool, on_dwells: bool) -> ExportedProgram:
    if on_dwells and not model.dwell:
        raise InputError(f"export.dwell=true can't be met: {NO_DWELL_MODEL}")
    module: nn.Module = model
    if on_dwells:
        module = DecidingOnDwells(model) if with_decisions else ScoresOnly(DecidingOnDwells(model))
    elif with_decisions:
        module = Deciding(model)
    example = torch.ones(3, model.clip_samples * (model.dwell_clips if on_dwells else 1), *[2] * model.iq)
    return torch.export.export(module, (example,), dynamic_shapes=[{0: Dim("batch")}])


def _profile_program(model: ProfileModel) -> ExportedProgram:
    sizes = {0: Dim("batch"), 1: Dim.AUTO}
    return torch.export.export(model, (torch.ones(3, 7, model.bins), torch.ones(3, 7)), dynamic_shapes=[sizes, sizes])


def _write_onnx(program: ExportedProgram, metadata: dict[str, str], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the vision ops that it skips
    converted = torch.onnx.export(
        program,
        output_names=OUTPUTS[: len(program.graph_signature.user_outputs)],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
        optimize=False,  # runtimes optimise as they load
    )
    assert converted is not None
    converted.model.metadata_props.update(metadata)
    path.write_bytes(converted.model_proto.SerializeToString())


def _write_pt2(program: ExportedProgram, metadata: dict[str, str], path: Path) -> None:
    torch.export.save(program, buffer := io.BytesIO(), extra_files=metadata)
    path.write_bytes(buffer.getbuffer())


def write_export(model: Recogniser, output: Path, config: Config) -> None:
    """Write `model` to `output`, in the format that its suffix names, with the `config`'s thresholds."""
    write = {".onnx": _write_onnx, ".pt2": _write_pt2}.get(output.suffix.lower())
    if write is None:
        raise InputError(f"{output}: the name must end in .onnx, or in .pt2 for torch.export")
    if write is _write_onnx and model.kind == "hrrp":
        raise InputError(f"{output}: ONNX has no eigendecomposition, which range profiles need. Export to .pt2")
    if write is _write_onnx and not find_spec("onnxscript"):
        raise InputError('ONNX needs an extra. In the radarid checkout, run pip install ".[onnx]"')
    with_decisions = write is _write_onnx if config.export.decisions is None else config.export.decisions
    if not with_decisions and (keys := sorted(key for key in config.typed if key.startswith("decision."))):
        refuse_unused(keys[0], "in an export of scores alone")
    check_replaceable(output, "export")
    model = on_device(copy(model).operate(config.decision), "cpu")
    settings = {name: value for name, value in model.settings().items() if name in METADATA}
    with staged(output) as [draft], warnings.catch_warnings(action="ignore"):
        if isinstance(model, DopplerModel):
            program = _doppler_program(model, with_decisions, config.export.dwell)
            settings |= {"dwell_samples": model.dwell_clips * model.clip_samples} if config.export.dwell else {}
        else:
            program = _profile_program(cast(ProfileModel, model))
        write(program, {name: json.dumps(value) for name, value in settings.items()}, draft)
