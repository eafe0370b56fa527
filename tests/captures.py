"""Files as TI's and Acconeer's tools write them. These follow the makers' descriptions, and not our readers."""

import json

import h5py
import numpy as np

TI_RANGE_STEP_M = 0.5
A121_STEP_M = 0.0025


def ti_words(samples, lanes):
    """The words of complex `samples` (pulses, transmitters, receivers, fast), as in TI's report SWRA581."""
    chirps = samples.reshape(-1, *samples.shape[2:])
    count, receivers, fast = chirps.shape
    if lanes == 2:  # a receiver after another: I of two samples, then their Q
        words = np.zeros((count, receivers, 2 * fast))
        words[..., 0::4], words[..., 1::4] = chirps.real[..., 0::2], chirps.real[..., 1::2]
        words[..., 2::4], words[..., 3::4] = chirps.imag[..., 0::2], chirps.imag[..., 1::2]
    else:  # a sample after another: I of four lanes, then their Q. A lane with no receiver has zeros
        words = np.zeros((count, fast, 8))
        for lane in range(receivers):
            words[..., lane], words[..., 4 + lane] = chirps[:, lane].real, chirps[:, lane].imag
    return words.round().astype("<i2").ravel()


def write_ti(path, samples, pulse_rate, frame_pulses, frame_period_s, lanes, range_step_m=TI_RANGE_STEP_M):
    """Write a DCA1000 capture and its .cfg, and return the path of that. The .cfg doesn't tell the `lanes`.

    `samples` (pulses, transmitters, receivers, fast) are scaled to a peak of 8,000. `pulse_rate` is one transmitter's.
    """
    _, transmitters, receivers, fast = samples.shape
    ti_words(samples * (8000 / np.abs(samples).max()), lanes).tofile(path)
    chirp_us = 1e6 / (pulse_rate * transmitters)
    ksps = round(fast / (0.6 * chirp_us) * 1e3)
    mhz_per_us = 299_792_458 * ksps * 1e3 / (2 * range_step_m * fast) / 1e12
    lines = [
        "% A simulated capture",
        "sensorStop",
        "flushCfg",
        "dfeDataOutputMode 1",
        f"channelCfg {2**receivers - 1} {2**transmitters - 1} 0",
        "adcCfg 2 1",
        "adcbufCfg -1 0 1 1 1",
        f"profileCfg 0 77 {0.2 * chirp_us:.6f} 2 {0.8 * chirp_us:.6f} 0 0 {mhz_per_us:.6f} 1 {fast} {ksps} 0 0 30",
        *(f"chirpCfg {index} {index} 0 0 0 0 0 {2**index}" for index in range(transmitters)),
        f"frameCfg 0 {transmitters - 1} {frame_pulses} 0 {1e3 * frame_period_s:.6f} 1 0",
        "lvdsStreamCfg -1 0 1 0",
        "sensorStart",
    ]
    config = path.with_suffix(".cfg")
    config.write_text("\n".join(lines) + "\n")
    return config


def write_a121(path, frames, ticks, session="sessions/session_0", subsweeps=None, **settings):
    """Write whole-numbered `frames` (frames, sweeps, cells), with their `ticks` in microseconds.

    `subsweeps` are the numbers of cells in each. They start at points 40, 140 and so on, and have a step of 4.
    """
    lengths = subsweeps or [frames.shape[2]]
    sensor = {"sweep_rate": 2000.0, "frame_rate": None, "continuous_sweep_mode": False} | settings
    sensor["sweeps_per_frame"] = frames.shape[1]
    sensor["subsweeps"] = [
        {"start_point": 40 + 100 * index, "num_points": length, "step_length": 4, "prf": "PRF_13_0_MHz"}
        for index, length in enumerate(lengths)
    ]
    metadata = {"base_step_length_m": A121_STEP_M, "max_sweep_rate": 8000.0, "subsweep_data_length": lengths}
    metadata["subsweep_data_offset"] = np.cumsum([0, *lengths[:-1]]).tolist()
    pairs = np.empty(frames.shape, [("real", "<i2"), ("imag", "<i2")])
    pairs["real"], pairs["imag"] = frames.real, frames.imag
    with h5py.File(path, "w") as file:
        file["generation"], file["server_info"] = "a121", json.dumps({"ticks_per_second": 1_000_000})
        file[f"{session}/session_config"] = json.dumps({"groups": [{"2": sensor}]})
        entry = file.create_group(f"{session}/group_0/entry_0")
        entry["sensor_id"], entry["metadata"] = 2, json.dumps(metadata)
        entry["result/frame"], entry["result/tick"] = pairs, np.asarray(ticks, np.int64)
        if session != "session":
            file["session"] = h5py.SoftLink(f"/{session}")
