"""Label raw samples or pulses from a pipe, as they arrive."""

import os
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import BinaryIO, TextIO

from radarid.config.schema import Config
from radarid.decision.recogniser import Recogniser
from radarid.doppler.model import DopplerModel
from radarid.doppler.pulse_stream import PulseStream, Tracked
from radarid.doppler.stream import Stream
from radarid.errors import InputError, error_context
from radarid.inference.drift import drift_message
from radarid.inference.models import for_run
from radarid.inference.output import live_file, printed_table, table_paths
from radarid.inference.tables import ClipTables
from radarid.io.pipe import pulse_blocks, raw_chunks
from radarid.io.tables import csv_header, csv_rows
from radarid.progress import log

SYNC_S = 1.0  # the most that a power cut can lose
DRIFT_S = 600.0  # of signal, over which drift is judged
TABLES = ["clips", "events"]


class _LiveTables:
    """Writes the rows of a stream in place, as they come."""

    def __init__(self, model: DopplerModel, config: Config, stack: ExitStack) -> None:
        self.tables = ClipTables(model, config.decision, config.data.pulses.is_set)
        printed = printed_table(config.output, config.table, TABLES)
        self.paths = table_paths(config.output, TABLES)
        self.outputs = {table: str(path) for table, path in self.paths.items()} or {printed: config.output or "-"}
        self.stack = stack
        self.files: dict[str, TextIO] = {}
        self.synced_at = 0.0

    def open(self) -> None:
        """Start each table with its header, unless that has been done."""
        for table, output in () if self.files else self.outputs.items():
            self.files[table] = self.stack.enter_context(live_file(output))
            self.files[table].write(csv_header(self.tables.formats[table]))
            self.files[table].flush()

    def write(self, tracked: Tracked) -> None:
        """The files open with the first clip, so that a run which fails at once leaves the last one's rows."""
        _, first, decisions, timeline = tracked
        if not len(decisions.labels) and not decisions.events:
            return
        self.open()
        rows = [self.tables.clip_rows("-", timeline, first, decisions)]
        rows += [self.tables.event_rows("-", timeline, decisions.events)] if decisions.events else []
        for table, columns in rows:
            if table in self.files:
                self.files[table].write(csv_rows(columns, self.tables.formats[table]))
        is_due = self.paths and (decisions.events or time.monotonic() > self.synced_at + SYNC_S)
        for file in self.files.values():
            file.flush()
            if is_due:
                os.fsync(file.fileno())
                self.synced_at = time.monotonic()


class _DriftWatch:
    """Warns when a stretch of a stream is unlike training, and the one before was not."""

    def __init__(self, stream: Stream | PulseStream) -> None:
        self.stream = stream
        self.judged_s = 0.0
        self.counts = (0, 0)
        self.is_drifting = False

    def check(self, last: bool) -> None:
        if last or self.stream.seconds >= self.judged_s + DRIFT_S:
            counts = self.stream.familiarity()
            message = drift_message(self.stream.model, counts[0] - self.counts[0], counts[1] - self.counts[1])
            if message and not self.is_drifting:
                log.warning(f"From {self.judged_s:.0f} s on, {message}")
            self.judged_s, self.counts, self.is_drifting = self.stream.seconds, counts, bool(message)


def _label_signal(model: DopplerModel, pipe: BinaryIO, config: Config, tables: _LiveTables) -> None:
    data = config.data
    if not data.sample_rate:
        raise InputError(
            f"raw samples don't state their rate. Give data.sample_rate; the model's is {model.sample_rate:g}"
        )
    if not config.is_given("data.raw_channels") and data.channel is None:
        data = replace(data, raw_channels=2 if model.iq else 1)
    stream = Stream(model, data.sample_rate, config.decision.event_s)
    drift = _DriftWatch(stream)
    chunks = raw_chunks(pipe, data, model.iq)
    try:
        for samples, last in chunks:
            tables.write(Tracked(0, stream.clipper.emitted, stream.push(samples, last), stream.timeline))
            drift.check(last)
    except (KeyboardInterrupt, SystemExit):
        tables.write(Tracked(0, stream.clipper.emitted, stream.interrupt(), stream.timeline))
        raise


def _label_pulses(model: DopplerModel, pipe: BinaryIO, config: Config, tables: _LiveTables) -> None:
    form, blocks = pulse_blocks(pipe, config.data)
    stream = PulseStream(model, form, config.decision.event_s)
    drift = _DriftWatch(stream)
    try:
        for block in blocks:
            for tracked in stream.push(*block):
                tables.write(tracked)
            if stream.seconds >= model.form.seconds:  # the sky may stay empty
                tables.open()
            drift.check(last=False)
        for tracked in stream.flush():
            tables.write(tracked)
        drift.check(last=True)
    except (KeyboardInterrupt, SystemExit):
        for tracked in stream.interrupt():
            tables.write(tracked)
        raise


@error_context("standard input")
def label_pipe(model: Recogniser, pipe: BinaryIO, config: Config) -> None:
    """Write each clip's row as soon as its samples have come, until the pipe closes or Ctrl-C is pressed.

    An event gets a row with no end when it starts, and a whole one when it ends.
    """
    if not isinstance(model, DopplerModel):
        raise InputError("a pipe carries a signal or pulses, for a Doppler model; not range profiles")
    model = for_run(model, config)
    label = _label_pulses if config.data.pulses.is_set else _label_signal
    with ExitStack() as stack, suppress(KeyboardInterrupt):  # which is the usual way to end a live run
        tables = _LiveTables(model, config, stack)
        label(model, pipe, config, tables)
        if not tables.files:
            raise InputError("it ended before one whole clip")
