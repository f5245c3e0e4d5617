"""A Numba type for LANES complex numbers in vector registers, with +, - and * by a float32.

LLVM does not vectorise a butterfly by itself, since it cannot tell that the outputs are apart. In memory,
LANES real parts are followed by LANES imaginary ones. The type also serves for REALS real numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from relion_mc.compiler import inlined

LANES = 16
REALS = 2 * LANES
_FLOATS = ir.VectorType(ir.FloatType(), 2 * LANES)
_FLAGS = ("contract",)
_ALTERNATE = [lane + part * LANES for lane in range(LANES) for part in range(2)]


class _Vector(types.Type):
    pass


_VECTOR = _Vector("complex lanes")
intrinsic: Any = extending.intrinsic  # Its annotations keep the first argument, which callers do not give.
extending.register_model(_Vector)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _FLOATS)
)


def _shuffled(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    )


def _start(context: Any, builder: Any, array_type: Any, array: Any, item: Any = _FLOATS) -> Any:
    return builder.bitcast(context.make_array(array_type)(context, builder, array).data, item.as_pointer())


@intrinsic
def load(_: Any, points: Any, index: Any) -> Any:
    """The 2 * LANES floats at this index of a contiguous array of such groups."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            builder.gep(_start(context, builder, points, arguments[0]), [arguments[1]]), align=4
        )

    return _VECTOR(points, types.intp), emit


@intrinsic
def store(_: Any, points: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(_start(context, builder, points, arguments[0]), [arguments[1]])
        builder.store(arguments[2], address, align=4)

    return types.void(points, types.intp, _VECTOR), emit


def _from_float(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, item: Any = _FLOATS
) -> Any:
    address = builder.gep(_start(context, builder, array_type, array, ir.FloatType()), [index])
    return builder.bitcast(address, item.as_pointer())


@intrinsic
def load_reals(_: Any, floats: Any, index: Any) -> Any:
    """The REALS floats from this index of a contiguous array on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_from_float(context, builder, floats, *arguments), align=4)

    return _VECTOR(floats, types.intp), emit


@intrinsic
def store_reals(_: Any, floats: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _from_float(context, builder, floats, *arguments[:2]), align=4)

    return types.void(floats, types.intp, _VECTOR), emit


@intrinsic
def copy_eight(_: Any, source: Any, first: Any, target: Any, place: Any) -> Any:
    """Copy eight floats between contiguous arrays, from index `first` on to index `place`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        eight = ir.VectorType(ir.FloatType(), 8)
        values = builder.load(
            _from_float(context, builder, source, arguments[0], arguments[1], eight), align=4
        )
        builder.store(
            values, _from_float(context, builder, target, arguments[2], arguments[3], eight), align=4
        )

    return types.void(source, types.intp, target, types.intp), emit


@intrinsic
def multiply_reals(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments, flags=_FLAGS)

    return _VECTOR(_VECTOR, _VECTOR), emit


def _rearrangement(picks: list[int]) -> Any:
    """A function that picks floats from a vector, followed by its negative."""

    @intrinsic
    def rearrange(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _shuffled(builder, arguments[0], builder.fneg(arguments[0]), picks)

        return _VECTOR(_VECTOR), emit

    return rearrange


times_i = _rearrangement([*range(3 * LANES, 4 * LANES), *range(LANES)])
conjugate = _rearrangement([*range(LANES), *range(3 * LANES, 4 * LANES)])
# To and from the order of a complex64 array.
interleave = _rearrangement(_ALTERNATE)
separate = _rearrangement([*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])


@intrinsic
def transpose_block(_: Any, source: Any, target: Any) -> Any:
    """target[x, y] = source[y, x] for x and y below LANES, in float32 arrays whose rows are contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def addresses(array_type: Any, array: Any) -> list[Any]:
            pitch = builder.extract_value(context.make_array(array_type)(context, builder, array).strides, 0)
            start = _start(context, builder, array_type, array, ir.IntType(8))
            rows = (builder.gep(start, [builder.mul(pitch, pitch.type(y))]) for y in range(LANES))
            return [builder.bitcast(row, ir.VectorType(ir.FloatType(), LANES).as_pointer()) for row in rows]

        rows = [builder.load(address, align=4) for address in addresses(source, arguments[0])]
        for _ in range(LANES.bit_length() - 1):
            rows = [
                _shuffled(builder, rows[y], rows[LANES // 2 + y], picks)
                for y in range(LANES // 2)
                for picks in (_ALTERNATE[:LANES], _ALTERNATE[LANES:])
            ]
        for row, address in zip(rows, addresses(target, arguments[1]), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, target), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str, right_type: Any) -> None:
    @extending.type_callable(operation)
    def infer(_: Any) -> Any:
        return lambda left, right: _VECTOR if (left, right) == (_VECTOR, right_type) else None

    @extending.lower_builtin(operation, _VECTOR, right_type)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        if right_type != _VECTOR:
            one = builder.insert_element(left, right, ir.IntType(32)(0))
            right = _shuffled(builder, one, one, [0] * 2 * LANES)
        return getattr(builder, instruction)(left, right, flags=_FLAGS)


_define(operator.add, "fadd", _VECTOR)
_define(operator.sub, "fsub", _VECTOR)
_define(operator.mul, "fmul", types.float32)


@inlined
def aligned_floats(count: int) -> np.ndarray:
    """Room for this many floats, which starts on a cache line's boundary."""
    room = np.empty(count + LANES, np.float32)
    skipped = -np.int64(room.ctypes.data) % 64 // 4
    return room[skipped : skipped + count]
