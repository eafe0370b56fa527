"""What a Doppler model looks at, and what was chosen for it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from radarid.backend.spectra import magnitude
from radarid.doppler.model import DopplerModel
from radarid.doppler.spectrogram import normalise, stft
from radarid.evaluation.report.sections import Picture, Section, Table, draw_levels, percent, short
from radarid.signal.dropouts import usable
from radarid.signal.recording import Recording

MOST_PANELS = 24
SIGNATURE_S = 1.5
BANDS = 48


def draw_spectrogram(axes: Any, signal: Tensor, sample_rate: float, seconds: float | None = None) -> None:
    """`signal` (samples,) in Hz and seconds, over its strongest 60 dB. Gaps may make it last more `seconds`."""
    window = 2 ** max(3, min(round(math.log2(0.016 * sample_rate)), int(math.log2(len(signal) / 2))))
    clean = normalise(torch.where(signal.isfinite(), signal, 0))
    level = 20 * (magnitude(stft(clean, window, max(window // 4, len(signal) // 1500))) + 1e-9).log10()
    extent = (0, seconds or len(signal) / sample_rate, -sample_rate / 2 * signal.is_complex(), sample_rate / 2)
    level = level - level.max().clamp_min(0)  # only silence peaks below 0 dB once normalised, and it stays dark
    draw_levels(axes, level.T, extent, max(float(level.median()) - 5, -60))
    axes.set(xlabel="Time (s)", ylabel="Doppler (Hz)")


def _first_clips(model: DopplerModel, item: Recording) -> Tensor:
    count = math.ceil(SIGNATURE_S * model.sample_rate / model.clip_samples)
    return next(model.form.read(item))[:count]


def signatures(model: DopplerModel, data: Sequence[Recording]) -> Picture:
    examples = {item.label: item for item in reversed(data)}
    picture = Picture("Signatures", "The start of the first recording of each class, in the model's band.")
    with picture.drawing(min(len(examples), MOST_PANELS)) as panels:
        for axes, name in zip(panels, sorted(examples), strict=False):
            draw_spectrogram(axes, _first_clips(model, examples[name]).flatten(), model.sample_rate)
            axes.set_title(short(name))
    return picture


def sensitivity(model: DopplerModel, clips: Tensor) -> tuple[Tensor, Tensor]:
    """Band centres in Hz, and the RMS change in the winner's lead when one band of `clips` gains 1 dB."""
    bands = min(BANDS, model.clip_samples // 4)
    cycles = torch.fft.fftfreq(model.clip_samples)
    band = ((cycles + 0.5 if model.iq else 2 * cycles.abs()) * bands).long().clamp_max(bands - 1)
    decibels = torch.zeros(len(clips), bands, requires_grad=True)
    with torch.enable_grad():
        changed = torch.fft.ifft(torch.fft.fft(model.conditioned(clips)) * 10 ** (decibels[:, band] / 20))
        best = model.classifier(normalise(changed if model.iq else changed.real)).topk(2).values
        [slopes] = torch.autograd.grad((best[:, 0] - best[:, 1]).sum(), decibels)
    share = (torch.arange(bands) + 0.5) / bands
    return (share - 0.5 if model.iq else share / 2) * model.sample_rate, slopes.square().mean(0).sqrt()


def deciding_frequencies(model: DopplerModel, data: Sequence[Recording]) -> list[Picture]:
    clips = torch.cat([_first_clips(model, item) for item in data[:: -(-len(data) // 24)]])
    clips = clips[usable(clips)]
    if not len(clips):
        return []
    hertz, change = sensitivity(model, clips[:: -(-clips.numel() // 100_000)])
    picture = Picture(
        "Which frequencies decide", "How far the winner's lead in score moves when one band is made 1 dB stronger."
    )
    with picture.drawing(height=2.6) as [axes]:
        axes.bar(hertz, change, 0.9 * float(hertz[1] - hertz[0]))
        name = "Doppler relative to the body (Hz)" if model.conditioning.centre else "Doppler (Hz)"
        axes.set(xlabel=name, ylabel="Change in score per dB")
    return [picture]


def choices(model: DopplerModel, summary: Mapping[str, Any]) -> Table:
    threshold = "the likeliest class"
    if model.threshold is not None:
        threshold = f"{model.positive} above log odds of {model.threshold:.3g}"
    steps = {
        "top of the band rolled off": model.conditioning.roll_off,
        "clutter notched": model.conditioning.clutter_degree,
        "body centred": model.conditioning.centre,
    }
    settings = [
        ["Clips", f"{model.clip_samples} {'I/Q' if model.iq else 'real'} samples at {model.sample_rate:g} Hz"],
        ["Fitted on", ", ".join(f"{count:,} clips of {name}" for name, count in summary["clips"].items())],
        ["Class to detect", model.positive],
        ["Conditioning", ", ".join(["gain and offset removed", *(step for step, on in steps.items() if on)])],
        ["Recipe", model.recipe.describe()],
        ["Label", threshold],
        ["Dwells", f"{model.dwell_clips * model.form.seconds:g} s" if model.dwell else "none"],
        ["Site's background", f"{60 * model.background_hours:.3g} minutes" if model.background_hours else "none"],
    ]
    return Table("What was chosen", ["Setting", "Value"], settings)


def recipes(model: DopplerModel, summary: Mapping[str, Any]) -> Table:
    rows = [("Chosen", summary["chosen"])] + ([("The paper's", summary["paper"])] if summary["paper"] else [])
    rows += [("Candidate", row) for row in summary["leaders"] if row not in (summary["chosen"], summary["paper"])]
    held_out = "whole recordings" if summary["by_recording"] else "stretches of time, which flatters them"
    note = (
        f"Of {summary['candidates']} tried on {summary['sample_clips']:,} training clips, holding out {held_out}. "
        f"The error is the {'equal error rate' if len(model.classes) == 2 else 'mean over classes'}. "
        "Loss ranks the candidates. The leading pooled ones form an ensemble, since their order is partly luck. "
        "SRA needs a clear lead over it."
    )
    ranking = [[role, percent(row["error"]), f"{row['loss']:.4f}", row["recipe"]] for role, row in rows]
    return Table("Recipes", ["", "Error", "Loss", "Recipe"], ranking, note)


def front_ends(survey: Mapping[str, Any]) -> Table:
    note = (
        f"Each change was tried on top of those taken before it, by a quick model on the same held-out spans of "
        f"{survey['span_s']:.3g} s. It is taken only if it is clearly better. None is tried once errors are under 1%."
    )
    rows = [
        [
            row["change"],
            percent(row["error"]),
            percent(row["error_in_noise"]),
            f"{row['loss']:.4f}",
            "yes" * row["taken"],
        ]
        for row in survey["tried"]
    ]
    return Table("Band, centring and dwells", ["Change", "Error", "Error at 0 dB", "Loss", "Taken"], rows, note)


def views(model: DopplerModel, data: Sequence[Recording]) -> list[Section]:
    """All of the above, for a model on the CPU."""
    summary = model.record.summary
    return [
        signatures(model, data),
        *deciding_frequencies(model, data),
        choices(model, summary),
        *([front_ends(summary["survey"])] if summary.get("survey") else []),
        *([] if "first_fit" in summary else [recipes(model, summary)]),  # its errors are not those of this model
    ]
