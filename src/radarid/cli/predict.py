"""`radarid predict`."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TextIO

from radarid.cli.config import Config
from radarid.cli.main import complain
from radarid.cli.models import device_for, open_checkpoint
from radarid.decision.evidence import Evidence
from radarid.doppler.model import DopplerModel
from radarid.doppler.stream import Stream
from radarid.errors import InputError, blame
from radarid.hrrp.model import ProfileModel
from radarid.inference.batches import classify
from radarid.inference.frames import frames_of, match
from radarid.inference.rows import ClipRows, FrameRows
from radarid.inference.workers import over_files
from radarid.io.atomic import check_not_among, staged
from radarid.io.checkpoint import checkpoint_file
from radarid.io.folders import files_under, is_data
from radarid.io.pipe import raw_chunks
from radarid.io.profiles import ProfileFiles, Profiles, open_profiles
from radarid.io.recording import open_recording

FRAMES_AT_ONCE = 256
ERROR = "error"
Tables = Mapping[str, TextIO]
Lines = Iterator[tuple[str, str]]  # text, and the table that it is for, or ERROR


@contextmanager
def _tables(config: Config, headers: Mapping[str, str], sources: Sequence[Path]) -> Iterator[Tables]:
    """Files that appear once they are complete or, with no `output`, the main table on standard output."""
    if config.output in (None, "-"):
        sys.stdout.write(headers[""])
        yield {"": sys.stdout}
        return
    output = config.path("output")
    if output.is_char_device() or output.is_fifo():
        with output.open("w", encoding="utf-8", newline="") as device:
            device.write(headers[""])
            yield {"": device}
        return
    paths = {kind: output.with_suffix(f".{kind}.csv") if kind else output for kind in reversed(list(headers))}
    check_not_among(list(paths.values()), [checkpoint_file(config.path("checkpoint")), *sources])
    with staged(*paths.values()) as drafts, ExitStack() as stack:
        tables = {
            kind: stack.enter_context(draft.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
            for kind, draft in zip(paths, drafts, strict=True)
        }
        for kind, table in tables.items():
            table.write(headers[kind])
        yield tables


def _label_recordings(
    config: Config, model: DopplerModel, rows: ClipRows, names: Mapping[Path, str], files: Sequence[Path]
) -> Lines:
    sources = (partial(open_recording, file, config.data) for file in files)
    for source, pieces in groupby(classify(model, sources, config.batch_size), lambda piece: piece.source):
        name = names[files[source]]
        evidence = Evidence(rows.span, rows.bias)
        for _, first, scores, probabilities, labels, error in pieces:
            if error:
                yield ERROR, str(error)
                break
            yield "", rows.clips(name, first, scores, probabilities, labels)
            evidence.add(probabilities, labels)
        else:
            yield "recordings", rows.recording(name, evidence)
            yield "events", rows.events(name, evidence)


def _label_trajectories(
    config: Config, model: ProfileModel, rows: FrameRows, names: Mapping[Path, str], files: Sequence[Path]
) -> Lines:
    waiting, held = dict[str, list[Profiles]](), 0
    for file in files:
        try:
            trajectory = open_profiles(file, config.data, config.radar.window)
            waiting[names[file]] = frames_of(model, trajectory, config.data.frame_deg, config.data.frame_profiles)
            held += len(waiting[names[file]])
        except InputError as error:
            yield ERROR, str(error)
        if held >= FRAMES_AT_ONCE or (held and file == files[-1]):
            matches = match(model, [frame for frames in waiting.values() for frame in frames], config.batch_size)
            by_file = matches.split([len(frames) for frames in waiting.values()])
            for (name, frames), found in zip(waiting.items(), by_file, strict=True):
                yield "", "".join(rows.frames(name, frames, found))
                yield "recordings", rows.recording(name, found)
            waiting, held = {}, 0


def _label_pipe(config: Config, model: DopplerModel | ProfileModel) -> None:
    """Print each decision as soon as its clip has arrived."""
    with blame("standard input"):
        if not isinstance(model, DopplerModel) or config.data.pulses.kind:
            raise InputError("a pipe carries one signal over time, for a Doppler model; not profiles or pulses")
        if not config.data.sample_rate:
            raise InputError(
                f"raw samples don't state their rate. Give data.sample_rate; the model's is {model.sample_rate:g}"
            )
        if not config.given("data.raw_channels") and config.data.channel is None:
            config.data.raw_channels = 2 if model.iq else 1
        rows = ClipRows(model, config.decision.event_s)
        stream = Stream(model, config.data.sample_rate)
        chunks = raw_chunks(sys.stdin.buffer, config.data, model.iq)
        with _tables(config, {"": rows.headers[""]}, []) as tables:
            try:
                for samples, last in chunks:
                    first = stream.clipper.emitted
                    tables[""].write(
                        rows.clips("-", first, *(part.numpy(force=True) for part in stream.push(samples, last)))
                    )
                    tables[""].flush()
            except KeyboardInterrupt:  # the usual way to end a live run, so its rows are kept
                return
            if not stream.clipper.emitted:
                raise InputError("it ended before one whole clip")


def run(config: Config) -> int:
    device = device_for(config)
    model = open_checkpoint(config).model.to(device)
    if config.input == "-":
        _label_pipe(config, model)
        return 0
    root = config.path("input")
    doppler = isinstance(model, DopplerModel)
    found = files_under(root, is_data if doppler else ProfileFiles(config.data.polarisation))
    files = {file: "/".join(file.parts[len(root.parts) :]) or file.as_posix() for file in found}
    rows = ClipRows(model, config.decision.event_s) if doppler else FrameRows(model)
    label_files: Callable[..., Lines] = _label_recordings if doppler else _label_trajectories
    work = partial(label_files, config, model, rows, files)
    failures = 0
    with _tables(config, rows.headers, found) as tables:
        for kind, text in over_files(work, found, device.type == "cpu"):
            if kind == ERROR:
                complain(InputError(text))
                failures += 1
            elif kind in tables:
                tables[kind].write(text)
        if failures == len(files):
            raise SystemExit(1)  # each has had its message, and an earlier output stays as it was
    if config.output not in (None, "-"):
        print(f"Labelled {len(files) - failures:,} of {len(files):,} files: {config.output}", file=sys.stderr)
    return int(failures > 0)
