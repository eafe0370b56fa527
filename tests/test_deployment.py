import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, hum, radarid

from radarid import InputError, load, save
from radarid.doppler import ComplexLogSpectrum, simulate
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.model import DopplerModel
from radarid.doppler.recipes import SubspaceRecipe
from radarid.io.checkpoint import FORMAT_VERSION
from radarid.signal.clips import ClipFormat

OUTPUTS = ["scores", "probabilities", "labels"]
DEMOS = ROOT / "checkpoints"


def example(name, fleet):
    """A model, and a batch of three inputs for it."""
    if name == "doppler":
        return load(DEMOS / "drone-bird.ckpt"), (simulate("drone", 5).view(-1, 800)[:3],)
    arrays = [np.load(fleet / "test/heavy" / f"0{index}.npz") for index in range(3)]
    return load(fleet / "run"), tuple(
        torch.tensor(np.stack([a[key] for a in arrays])).float() for key in ("profiles", "azimuth_deg")
    )


@pytest.mark.parametrize("name", ["doppler", "hrrp"])
def test_copies_autocast_and_compilation_change_no_score(name, fleet):
    model, inputs = example(name, fleet)
    scores = model(*inputs)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double()):
        assert torch.equal(twin(*inputs), scores)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(model(*inputs), scores)
    torch.testing.assert_close(
        torch.compile(model, backend="aot_eager", fullgraph=True)(*inputs), scores, atol=2e-3, rtol=1e-3
    )
    assert model(*(x[:0] for x in inputs)).shape == (0, len(model.classes))


def test_a_model_is_differentiable_in_the_precision_of_its_input(site):
    model, clips = load(site / "run"), torch.tensor(hum(600, 0, 0.05), requires_grad=True)
    assert torch.autograd.gradcheck(model, clips, fast_mode=True) and model(clips.float()).dtype == torch.float32
    silence = torch.zeros(800, dtype=torch.complex64, requires_grad=True)
    load(DEMOS / "drone-bird.ckpt")(silence).sum().backward()
    assert silence.grad.isfinite().all()


def test_a_filter_trains_through_the_transform():
    clips, labels = (
        torch.tensor(np.stack([hum("bird", 0), hum("drone", 1)])).float().view(60, 1, 200),
        torch.arange(60) // 30,
    )
    layers = [
        torch.nn.Conv1d(1, 1, 9),
        ComplexLogSpectrum(32, phase_weight=0),
        torch.nn.Flatten(),
        torch.nn.Linear(275, 2),
    ]
    network = torch.nn.Sequential(*layers)
    before, optimiser = layers[0].weight.clone(), torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(30):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(network(clips), labels)
        loss.backward()
        optimiser.step()
    assert loss < 0.1 and not torch.equal(layers[0].weight, before)


@pytest.fixture
def paper_model(tmp_path):
    conditioning = Conditioning(roll_off=(0.8, 0.9), clutter_degree=2)
    model = DopplerModel(
        ["a", "b"], ClipFormat(4000.0, 200, False), "b", conditioning, SubspaceRecipe(32, 32, 0.318, (3, 4))
    )
    model.classifier.sra.fit(model.embed(torch.randn(80, 200)), torch.arange(80) % 2)
    model.calibration.scale, model.calibration.bias = torch.ones(1), torch.tensor([-0.3, 0])
    model.rejects_unknown = False
    save(model, tmp_path / "paper.ckpt")
    return tmp_path / "paper.ckpt"


@pytest.mark.parametrize("kind", ["real", "iq", "paper"])
def test_onnx_runtime_decides_as_the_model_does_for_any_batch(kind, site, paper_model, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    path = {"real": site / "run", "iq": DEMOS / "drone-bird.ckpt", "paper": paper_model}[kind]
    radarid("export", checkpoint=path, output=tmp_path / "a.onnx")
    model, session = load(path), runtime.InferenceSession(tmp_path / "a.onnx")
    clips = (
        torch.view_as_real(simulate("bird", 0)).view(-1, 800, 2)
        if model.iq
        else torch.tensor(hum(600, 0)).float().view(-1, 200)
    )
    clips[3], clips[4], clips[5, 7] = torch.randn_like(clips[3]), 1, torch.nan
    for batch in (clips[:1], clips[:17]):
        for found, expected in zip(session.run(OUTPUTS, {"clips": batch.numpy()}), model.decide(batch), strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes


@pytest.mark.parametrize("name", ["doppler", "hrrp"])
def test_torch_export_gives_the_same_scores_for_any_batch(name, fleet, tmp_path):
    model, inputs = example(name, fleet)
    radarid(
        "export",
        checkpoint=DEMOS / "drone-bird.ckpt" if name == "doppler" else fleet / "run",
        output=tmp_path / "a.pt2",
    )
    program = torch.export.load(tmp_path / "a.pt2").module()
    for count in (1, 2):
        batch = [torch.view_as_real(x[:count]) if x.is_complex() else x[:count] for x in inputs]
        torch.testing.assert_close(program(*batch), model(*batch), atol=2e-3, rtol=1e-3)


class Paired(torch.nn.Module):
    def forward(self, pairs):
        return torch.view_as_complex(pairs)


@pytest.mark.parametrize("iq", [False, True])
def test_the_transform_in_a_network_survives_a_default_onnx_export(iq):
    runtime = pytest.importorskip("onnxruntime")
    first = Paired() if iq else torch.nn.Identity()
    network = torch.nn.Sequential(first, ComplexLogSpectrum(32, bins=32), torch.nn.Flatten()).eval()
    clips = torch.randn(4, 200, *[2] * iq)
    clips[3] = 0
    session = runtime.InferenceSession(torch.onnx.export(network, (clips,)).model_proto.SerializeToString())
    [features] = session.run(None, {session.get_inputs()[0].name: clips.numpy()})
    np.testing.assert_allclose(features, network(clips), atol=1e-3)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_is_plain_data_and_damage_is_noticed(site, tmp_path):
    good, path = (site / "run/model.ckpt").read_bytes(), tmp_path / "a.ckpt"
    stored = torch.load(site / "run/model.ckpt", weights_only=True)
    assert stored["format_version"] == FORMAT_VERSION and stored["settings"]["classes"] == ["bird", "drone"]
    middle = len(good) // 2
    for damaged in (
        b"",
        good[:middle],
        good[:middle] + bytes(byte ^ 1 for byte in good[middle : middle + 200]) + good[middle + 200 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"a\.ckpt: the checkpoint is damaged"):
            load(path)
    for content, cause in [
        (stored | {"format_version": FORMAT_VERSION + 1}, "newer"),
        (stored | {"summary": Trap(tmp_path / "ran")}, "damaged"),
    ]:
        torch.save(content, path)
        with pytest.raises(InputError, match=cause):
            load(path)
    assert not (tmp_path / "ran").exists()


def test_loading_imports_neither_lightning_nor_hydra():
    paths = [str(path) for path in DEMOS.glob("*.ckpt")]
    code = f"import sys, radarid\nfor path in {paths}: radarid.load(path)\nprint(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "radarid.hrrp.model" in modules and not {
        "lightning",
        "hydra",
        "omegaconf",
        "pandas",
        "matplotlib",
        "torchaudio",
    } & set(modules)


def test_stored_models_keep_their_scores():
    """A change here means that features have changed, and that stored checkpoints need a migration."""
    time = torch.arange(800.0).double()
    clip = (
        torch.exp(1j * (0.3 * time + 40 * (0.03 * time).sin())) + 3 * torch.exp(0.3j * time) + torch.exp(1j * time**2)
    )
    frame = (1 + (time[:324] * torch.tensor([[0.5], [0.51], [0.52]])).sin()) * torch.exp(
        -(((time[:324] - 160) / 40) ** 2)
    )
    assert load(DEMOS / "drone-bird.ckpt")(clip).diff().item() == pytest.approx(9.1900, abs=1e-3)
    assert load(DEMOS / "aircraft.ckpt")(frame, torch.zeros(3)).tolist() == pytest.approx(
        [0.0464, -0.1621, -0.0505, -0.1202, -0.1283], abs=1e-3
    )
