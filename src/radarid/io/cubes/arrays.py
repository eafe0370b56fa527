"""Pulses in an array of two or more axes."""

from itertools import combinations

import numpy as np

from radarid.errors import InputError
from radarid.io.axes import Axes, cube_advice, shown, standard_axes
from radarid.io.channels import MAX_CHANNELS, Channel, as_list, long_axes
from radarid.io.contents import Array, Contents, OnDisk, whole, words
from radarid.io.cubes.cube import ORDER, Cube, arranged, with_fast
from radarid.io.cubes.keys import refuse_keys
from radarid.io.options import PulseOptions, ReadOptions
from radarid.io.pairs import named_iq


def candidate_keys(contents: Contents, options: ReadOptions) -> list[str]:
    """The arrays that `data.variable` names or, without it, those that could hold pulses."""
    if options.variable is not None and list(contents.arrays) != ["samples"]:
        names = map(str, as_list(options.variable))
        return [name if name in contents.arrays else contents.find(words(name)) or name for name in names]
    return list(contents.axes) or [key for key, array in contents.arrays.items() if len(long_axes(array)) > 1]


def _joined(real: Array, imaginary: Array) -> Array:
    return OnDisk(real.shape, np.dtype(complex), lambda slices: real[slices] + np.complex64(1j) * imaginary[slices])


def _chosen(contents: Contents, options: ReadOptions) -> tuple[str, Array]:
    """The array of pulses and its key. Two arrays may hold its I and Q."""
    is_columns = contents.is_table and all(len(array.shape) < 2 for array in contents.arrays.values())
    if is_columns and len(contents.arrays) > 1 and options.variable is None:
        return "the table", np.column_stack([whole(array) for array in contents.arrays.values()])
    keys = candidate_keys(contents, options)
    if not all(key in contents.arrays for key in keys):
        raise InputError(f"data.variable={options.variable} names no array in it. It holds {contents.listing()}")
    if not keys and options.pulses.axes:
        keys = [key for key, array in contents.arrays.items() if len(array.shape) == len(options.pulses.axes)]
    parts = [Channel(key, contents.arrays[key], 0, 0) for key in keys]
    if options.variable is None and not contents.axes:  # a workspace may hold other arrays too
        parts = [part for part in parts if max(part.array.shape) > MAX_CHANNELS] or parts
        dimensions = len(options.pulses.axes) if options.pulses.axes else 2
        parts = [part for part in parts if len(part.array.shape) == dimensions] or parts
    pair = parts if options.variable is not None else named_iq(parts, contents)
    if len(pair) == 2 and pair[0].array.shape == pair[1].array.shape and not any(part.is_complex for part in pair):
        return pair[0].key, _joined(pair[0].array, pair[1].array)
    if len(parts) != 1 or len(parts[0].array.shape) < 2:
        raise InputError(
            f"expected one array of pulses, but it holds {contents.listing()}. Choose with data.variable or, "
            "if the pulses follow each other in one series, give data.pulses.fast_time"
        )
    return parts[0].key, parts[0].array


def _without_single_axes(array: Array) -> Array:
    kept = long_axes(array)

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        by_axis = dict(zip(kept, slices, strict=True))
        values = array[tuple(by_axis.get(axis, slice(None)) for axis in range(len(array.shape)))]
        return values.squeeze(tuple(axis for axis in range(values.ndim) if axis not in kept))

    return OnDisk(tuple(array.shape[axis] for axis in kept), array.dtype, read)


def _unstacked(matrix: Array, cells: int) -> Array:
    """(cells, pulses, frames) of a `matrix` whose columns hold a run of pulses for each cell in turn."""
    rows, columns = matrix.shape
    if rows % cells:
        raise InputError(f"{rows} rows don't divide into data.pulses.stacked={cells} cells")

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        return matrix[slice(None), slices[2]].reshape(cells, rows // cells, -1)[slices[:2]]

    return OnDisk((cells, rows // cells, columns), matrix.dtype, read)


def _matrix_axes(key: str, array: Array, keys: PulseOptions) -> tuple[Array, Axes]:
    """The axes of an array that has no names for them, which must be a matrix."""
    if len(long_axes(array)) > 2:
        raise InputError(cube_advice(key, array.shape))
    matrix = array if len(array.shape) == 2 else _without_single_axes(array)
    if keys.stacked:
        refuse_keys(keys, "axis", "with data.pulses.stacked")
        return _unstacked(matrix, keys.stacked), ("fast", "pulse", "frame")
    if keys.axis is None and max(matrix.shape) < 4 * min(matrix.shape):
        raise InputError(f"either axis of {matrix.shape} could count pulses. Set data.pulses.axis to 0 or 1")
    axis = np.argmax(matrix.shape) if keys.axis is None else keys.axis
    return matrix, ("fast", "pulse") if axis else ("pulse", "fast")


def _fitted(key: str, array: Array, axes: Axes) -> tuple[Array, Axes]:
    """`array` and its `axes`, made equal in number. MAT files lose their axes of length 1, and others add some."""
    if len(array.shape) == len(axes):
        return array, axes
    lost = len(axes) - len(long_axes(array))
    optional = [axis for axis in ("transmitter", "receiver", "frame") if axis in axes]
    choices = [tuple(a for a in axes if a not in gone) for gone in combinations(optional, lost)] if lost >= 0 else []
    # Whether an axis counts transmitters or receivers changes nothing that follows.
    if len({shown(choice).replace("transmitter", "receiver") for choice in choices}) != 1:
        raise InputError(
            f"{key} {tuple(array.shape)} has {len(array.shape)} axes, but {shown(axes)} names {len(axes)}. "
            "Give data.pulses.axes one name for each axis in that shape"
        )
    return _without_single_axes(array), choices[0]


def _named_axes(key: str, contents: Contents, keys: PulseOptions) -> Axes:
    """The axes that the key or the file names, or nothing."""
    own = contents.axes.get(key, ())
    given = standard_axes(keys.axes) if keys.axes else own
    names_all = own and len(own) == len(contents.arrays[key].shape)
    if names_all and with_fast(given) != with_fast(own):
        raise InputError(f"{key} names its axes {shown(own)}, so leave out data.pulses.axes={shown(given)}")
    return given


def _cube(array: Array, axes: Axes, notes: tuple[str, ...]) -> Cube:
    sizes = dict.fromkeys(ORDER, 1) | dict(zip(with_fast(axes), array.shape, strict=True))
    per_frame = sizes["pulse"]

    def part(**slices: slice) -> np.ndarray:
        return arranged(array[tuple(slices.get(axis, slice(None)) for axis in axes)], axes)

    def read(start: int, stop: int) -> np.ndarray:
        first, end = start // per_frame, -(-stop // per_frame)
        start, stop = start - first * per_frame, stop - first * per_frame
        if end - first > 2:
            return part(frame=slice(first, end))[start:stop]
        if end - first < 2:
            return part(frame=slice(first, first + 1), pulse=slice(start, stop))
        head = part(frame=slice(first, first + 1), pulse=slice(start, None))  # a frame may be far longer than a block
        return np.concatenate([head, part(frame=slice(first + 1, end), pulse=slice(stop - per_frame))])

    shape = (sizes["frame"] * per_frame, sizes["transmitter"], sizes["receiver"], sizes["fast"])
    return Cube(shape, read, per_frame if "frame" in axes else None, notes)


def array_cube(contents: Contents, options: ReadOptions) -> tuple[Cube, Axes]:
    """The pulses in the array that `contents` hold, and the names of that array's axes."""
    keys = options.pulses
    key, array = _chosen(contents, options)
    notes: tuple[str, ...] = ()
    if named := _named_axes(key, contents, keys):
        refuse_keys(keys, "axis stacked", "where the axes have names")
        array, axes = _fitted(key, array, named)
        if axes != named:
            notes = (f"took its axes as {shown(axes)}, and the others to have length 1",)
    else:
        array, axes = _matrix_axes(key, array, keys)
    refuse_keys(keys, "skip receivers", "without data.pulses.fast_time")
    if options.channel is not None:
        raise InputError("data.channel has no effect on an array of pulses, so leave it out")
    if not all(array.shape):
        raise InputError(f"{key} {tuple(array.shape)} holds no pulses")
    if "iq" in axes and (array.shape[axes.index("iq")] != 2 or array.dtype.kind == "c"):
        raise InputError(
            f"an iq axis holds two real numbers, but {key} is {array.dtype} {tuple(array.shape)} with the axes "
            f"{shown(axes)}. Check data.pulses.axes"
        )
    return _cube(array, axes, notes), axes
