"""Label raw samples from a pipe, as they arrive."""

import os
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import BinaryIO

from radarid.config.schema import Config
from radarid.decision.recogniser import Recogniser
from radarid.doppler.model import DopplerModel
from radarid.doppler.stream import Stream
from radarid.errors import InputError, error_context
from radarid.inference.models import for_run
from radarid.inference.output import live_file, table_paths
from radarid.inference.tables import ClipTables
from radarid.io.pipe import raw_chunks
from radarid.io.tables import csv_header, csv_rows

SYNC_S = 1.0  # the most that a power cut can lose


@error_context("standard input")
def label_pipe(model: Recogniser, pipe: BinaryIO, config: Config) -> None:
    """Write each clip's row as soon as its samples have come, until the pipe closes or Ctrl-C is pressed."""
    data = config.data
    if not isinstance(model, DopplerModel) or data.pulses.kind:
        raise InputError("a pipe carries one signal over time, for a Doppler model; not profiles or pulses")
    if not data.sample_rate:
        raise InputError(
            f"raw samples don't state their rate. Give data.sample_rate; the model's is {model.sample_rate:g}"
        )
    if not config.is_given("data.raw_channels") and data.channel is None:
        data = replace(data, raw_channels=2 if model.iq else 1)
    tables = ClipTables(model, config.decision)
    formats = tables.formats["clips"]
    stream = Stream(for_run(model, config), data.sample_rate)
    chunks = raw_chunks(pipe, data, model.iq)
    is_file = bool(table_paths(config.output, ["clips"]))
    with ExitStack() as stack, suppress(KeyboardInterrupt):  # which is the usual way to end a live run
        file, synced_at = None, 0.0
        for samples, last in chunks:
            first = stream.clipper.emitted
            _, columns = tables.clip_rows("-", first, stream.push(samples, last))
            if stream.clipper.emitted == first:
                continue
            if file is None:  # only now, so that a run which fails at once leaves the last one's rows
                file = stack.enter_context(live_file(config.output))
                file.write(csv_header(formats))
            file.write(csv_rows(columns, formats))
            file.flush()
            if is_file and time.monotonic() > synced_at + SYNC_S:
                os.fsync(file.fileno())
                synced_at = time.monotonic()
        if file is None:
            raise InputError("it ended before one whole clip")
