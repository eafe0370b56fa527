"""The .cfg file of a TI mmWave radar: the commands that its SDK's demos take over a serial port."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from radarid.constants import SPEED_OF_LIGHT
from radarid.errors import InputError, error_context
from radarid.io.cubes.timing import with_frames
from radarid.signal.pulses import PulseFormat

MOST_BYTES = 1 << 20
MOST_CHIRPS = 1 << 16  # in one loop
_ARGUMENTS = {  # of the commands that matter here, in order, as far as the last one that does
    "dfeDataOutputMode": "mode",
    "channelCfg": "receivers transmitters",
    "adcCfg": "bits format",
    "adcbufCfg": "subframe is_real q_first not_interleaved chirps",
    "profileCfg": "id start_ghz idle_us adc_start_us ramp_us power phase mhz_per_us tx_start_us samples ksps",
    "chirpCfg": "first last profile more_start more_slope more_idle more_adc_start transmitters",
    "frameCfg": "first last loops frames period_ms",
    "bpmCfg": "subframe is_on",
    "lvdsStreamCfg": "subframe has_header format has_user_data",
}
_COMMANDS = {name.lower(): name for name in _ARGUMENTS}
Line = dict[str, float]
Commands = dict[str, list[Line]]


@dataclass(frozen=True)
class TiConfig:
    form: PulseFormat
    frame_pulses: int  # with or without gaps
    frames: int  # 0 if they go on until the radar is stopped
    is_complex: bool
    bits: int
    lanes: int | None  # if a comment names the device
    q_first: bool  # as adcbufCfg has it
    interleaved: bool | None  # the same; None without that command


def _line(name: str, texts: list[str]) -> Line:
    arguments = _ARGUMENTS[name].split()
    if name == "adcbufCfg" and len(texts) == 4:  # the first SDKs had no subframes
        texts = ["-1", *texts]
    for text in texts:
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text):
            raise InputError(f"{text!r} in {name} is not a number")
    if len(texts) < len(arguments):
        raise InputError(f"{name} needs at least {len(arguments)} numbers, and has {len(texts)}")
    line = dict(zip(arguments, map(float, texts), strict=False))
    if name == "frameCfg" and len(texts) == 8:  # some SDKs put the number of samples before the period
        line["sixth"] = float(texts[5])
    return line


def _commands(text: str) -> Commands:
    commands: Commands = {name: [] for name in _ARGUMENTS}
    for number, line in enumerate(text.splitlines(), 1):
        first, *rest = re.split(r"%|#|//", line)[0].split() or [""]
        if name := _COMMANDS.get(first.lower()):
            with error_context(f"line {number}"):
                commands[name].append(_line(name, rest))
    return commands


def _last(commands: Commands, name: str) -> Line:
    """The line that counts, since a later one replaces an earlier one in the radar."""
    if not commands[name]:
        raise InputError(f"has no {name} line. Expected the .cfg file that was sent to a TI mmWave radar")
    return commands[name][-1]


def _whole(line: Line, argument: str, what: str, least: int, most: float = math.inf) -> int:
    if not (line[argument].is_integer() and least <= line[argument] <= most):
        raise InputError(f"{what} can't be {line[argument]:g}")
    return int(line[argument])


def _refuse_other_modes(commands: Commands) -> None:
    if commands["dfeDataOutputMode"] and commands["dfeDataOutputMode"][-1]["mode"] != 1:
        raise InputError("advanced frames and continuous waves are not read. Record with dfeDataOutputMode 1")
    if any(line["is_on"] for line in commands["bpmCfg"][-1:]):
        raise InputError("bpmCfg has transmitters send at once, which is not read. Record with them taking turns")
    for line in commands["lvdsStreamCfg"][-1:]:
        if line["has_header"] or line["has_user_data"] or line["format"] > 1:
            raise InputError(
                "lvdsStreamCfg puts headers or other data among the samples, which is not read. "
                "Record with lvdsStreamCfg -1 0 1 0"
            )


def _loop(commands: Commands) -> list[Line]:
    """The chirps of one loop, in the order in which they are sent."""
    frame = _last(commands, "frameCfg")
    first = _whole(frame, "first", "frameCfg's first chirp", 0, MOST_CHIRPS)
    chirps = []
    for index in range(first, _whole(frame, "last", "frameCfg's last chirp", first, MOST_CHIRPS) + 1):
        if not (lines := [line for line in commands["chirpCfg"] if line["first"] <= index <= line["last"]]):
            raise InputError(f"frameCfg sends chirp {index}, which no chirpCfg line defines")
        chirps.append(lines[-1])
    if any(value for chirp in chirps for name, value in chirp.items() if name.startswith("more_")):
        raise InputError("chirpCfg varies a chirp's frequency, slope or timing, which is not read")
    return chirps


def _profile(commands: Commands, chirps: list[Line]) -> Line:
    """The one profile that all `chirps` use."""
    _last(commands, "profileCfg")
    profiles = {line["id"]: line | {"id": 0} for line in commands["profileCfg"]}
    if unknown := [chirp["profile"] for chirp in chirps if chirp["profile"] not in profiles]:
        raise InputError(f"chirpCfg uses profile {unknown[0]:g}, which no profileCfg line defines")
    profile, *others = (profiles[chirp["profile"]] for chirp in chirps)
    if any(other != profile for other in others):
        raise InputError("its chirps use different profiles, which is not read. Record with one profileCfg")
    if min(profile["ramp_us"], profile["mhz_per_us"], profile["ksps"]) <= 0 or profile["idle_us"] < 0:
        raise InputError("profileCfg's ramp time, slope and sample rate must be positive, and its idle time at least 0")
    return profile


def _transmitters(chirps: list[Line]) -> int:
    """How many take turns. Antennas that send together count as one."""
    masks = [chirp["transmitters"] for chirp in chirps]
    count = len(set(masks))
    if masks != masks[:count] * (len(masks) // count):
        raise InputError("chirpCfg's transmitters don't take even turns, which is not read")
    return count


def _is_complex(commands: Commands) -> bool:
    answers = {line["format"] in (1, 2) for line in commands["adcCfg"][-1:]}
    answers |= {not line["is_real"] for line in commands["adcbufCfg"][-1:]}
    if len(answers) > 1:
        raise InputError("adcCfg and adcbufCfg disagree on whether the samples are real or complex")
    return False not in answers


def _lanes(text: str) -> int | None:
    named = re.search(r"platform\s*:\s*[aix]wr(\d\d)", text, re.IGNORECASE)
    return {"12": 4, "14": 4, "22": 4, "16": 2, "18": 2, "64": 2, "68": 2}.get(named[1]) if named else None


def _config(text: str) -> TiConfig:
    commands = _commands(text)
    _refuse_other_modes(commands)
    chirps = _loop(commands)
    profile, frame, transmitters = _profile(commands, chirps), _last(commands, "frameCfg"), _transmitters(chirps)
    width = _whole(profile, "samples", "profileCfg's number of samples", 2, 1 << 20)
    form = PulseFormat(
        "fmcw",
        1e6 / (transmitters * (profile["idle_us"] + profile["ramp_us"])),
        width,
        transmitters,
        _whole(_last(commands, "channelCfg"), "receivers", "channelCfg's mask of receivers", 1, 15).bit_count(),
        range_step_m=SPEED_OF_LIGHT * 1e3 * profile["ksps"] / (2e12 * profile["mhz_per_us"] * width),
    )
    frame_pulses = _whole(frame, "loops", "frameCfg's number of loops", 1) * len(chirps) // transmitters
    period_ms = frame["sixth"] if "sixth" in frame and frame["period_ms"] == width else frame["period_ms"]
    adc, buffer = ({}, *commands["adcCfg"])[-1], ({}, *commands["adcbufCfg"])[-1]
    return TiConfig(
        with_frames(form, frame_pulses, period_ms / 1e3, "Check frameCfg and profileCfg"),
        frame_pulses,
        _whole(frame, "frames", "frameCfg's number of frames", 0),
        _is_complex(commands),
        12 + 2 * _whole(adc, "bits", "adcCfg's code for the number of bits", 0, 2) if adc else 16,
        _lanes(text),
        bool(buffer.get("q_first")),
        not buffer["not_interleaved"] if buffer else None,
    )


def read_ti_config(name: str) -> TiConfig:
    """What the .cfg file called `name` says about a capture."""
    path = Path(name).expanduser()
    with error_context(f"data.pulses.config={name}"):
        if not path.is_file():
            raise InputError("no such file")
        if path.stat().st_size > MOST_BYTES:
            raise InputError("is too long for a .cfg file. The capture itself goes in data.path or input")
        text = path.read_text("utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError("is not text in UTF-8")
        return _config(text)
