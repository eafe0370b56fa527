"""Label raw samples from a pipe, as they arrive."""

from dataclasses import replace
from typing import BinaryIO

from radarid.config.schema import Config
from radarid.decision.recogniser import Recogniser
from radarid.doppler.model import DopplerModel
from radarid.doppler.stream import Stream
from radarid.errors import InputError, error_context
from radarid.inference.models import for_run
from radarid.inference.output import csv_files
from radarid.inference.tables import ClipTables
from radarid.io.pipe import raw_chunks
from radarid.io.tables import csv_rows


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
    with csv_files(config, {"clips": formats}, []) as files:
        try:
            for samples, last in chunks:
                first = stream.clipper.emitted
                _, columns = tables.clip_rows("-", first, stream.push(samples, last))
                files["clips"].write(csv_rows(columns, formats))
                files["clips"].flush()
        except KeyboardInterrupt:  # the usual way to end a live run, so its rows are kept
            return
        if not stream.clipper.emitted:
            raise InputError("it ended before one whole clip")
