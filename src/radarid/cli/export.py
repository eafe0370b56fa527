"""`radarid export`."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from radarid.cli.config import Config
from radarid.cli.models import open_checkpoint
from radarid.doppler.model import DopplerModel
from radarid.errors import InputError
from radarid.io.atomic import staged


def exported(model: Any) -> ExportedProgram:
    """`model`'s scores as a graph, for batches of any size."""
    if isinstance(model, DopplerModel):
        clips = torch.randn(3, model.clip_samples, *[2] * model.iq)
        return torch.export.export(model, (clips,), dynamic_shapes=[{0: Dim("batch")}])
    sizes = {0: Dim("batch"), 1: Dim.AUTO}
    return torch.export.export(model, (torch.rand(3, 7, model.bins), torch.rand(3, 7)), dynamic_shapes=[sizes, sizes])


def _write_onnx(model: DopplerModel, facts: dict[str, str], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the vision ops that it skips
    # The optimiser takes the tiny floors for zeros, and drops them. Runtimes optimise at load anyway.
    program = torch.onnx.export(
        exported(model), output_names=["scores"], dynamic_shapes=[{0: "batch"}], verbose=False, optimize=False
    )
    assert program is not None
    program.model.metadata_props.update(facts)
    path.write_bytes(program.model_proto.SerializeToString())


def _write_pt2(model: Any, facts: dict[str, str], path: Path) -> None:
    with path.open("wb") as file:
        torch.export.save(exported(model), file, extra_files=facts)


def run(config: Config) -> None:
    model = open_checkpoint(config).model
    output = config.path("output")
    write = {".onnx": _write_onnx, ".pt2": _write_pt2}.get(output.suffix.lower())
    if write is None:
        raise InputError(f"{output}: the name must end in .onnx, or in .pt2 for torch.export")
    if write is _write_onnx and not isinstance(model, DopplerModel):
        raise InputError(f"{output}: ONNX has no eigendecomposition, which range profiles need. Export to .pt2")
    if write is _write_onnx and not find_spec("onnxscript"):
        raise InputError('ONNX needs an extra. In the radarid checkout, run pip install ".[onnx]"')
    names = ("classes", "sample_rate", "clip_samples", "iq", "positive", "bins", "range_step_m", "frame_deg")
    facts = {name: json.dumps(getattr(model, name)) for name in names if hasattr(model, name)}
    with staged(output) as [draft], warnings.catch_warnings(action="ignore"):
        write(model, facts, draft)
    print(f"Exported scores for {', '.join(model.classes)}: {output}")
