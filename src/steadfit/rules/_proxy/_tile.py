"""The inner loops of prediction in LLVM's vector code, with one row of the table in each lane.

BLAS rounds a row by its place in the batch. Here every lane does the same operations in the same
order, so single precision gives a row one answer. Numba's own vectoriser would not keep the sums in
registers. After editing this file, delete the cached code of _kernels.py.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Twelve sums, two inputs and two weights fill the sixteen vector registers of AVX2.
LANES, TILE = 16, 6

_INDEX = ir.IntType(32)
_VALUES = ir.VectorType(ir.FloatType(), LANES)


def _data(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array replaced by its first element's address."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _lanes(builder: Any, data: Any, index: Any) -> Any:
    pointer = builder.gep(data, [builder.mul(index, index.type(LANES))])
    return builder.bitcast(pointer, ir.VectorType(data.type.pointee, LANES).as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, LANES)(None))


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_VALUES, [_VALUES] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values)


def _sums(builder: Any, weights: Any, start: Any, inputs: Any, fan_in: Any) -> list[Any]:
    """W.T @ inputs[:fan_in] + b for TILE units, with W and then b at weights[start:]."""

    def weight(index: Any, unit: int) -> Any:
        offset = builder.add(builder.mul(index, index.type(TILE)), index.type(unit))
        return _spread(builder, builder.load(builder.gep(weights, [builder.add(start, offset)])))

    sums = [cgutils.alloca_once_value(builder, weight(fan_in, unit)) for unit in range(TILE)]
    with cgutils.for_range(builder, fan_in) as loop:
        values = builder.load(_lanes(builder, inputs, loop.index), align=4)
        for unit, total in enumerate(sums):
            added = _call(builder, "fmuladd", weight(loop.index, unit), values, builder.load(total))
            builder.store(added, total)
    return [builder.load(total) for total in sums]


def _write_units(
    typing: Any, weights: Any, start: Any, inputs: Any, fan_in: Any, out: Any, first: Any, low: Any
) -> Any:
    """Write a tile's sums, raised to at least `low`, from out[first] on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *tile, out, first, low = _data(context, builder, signature, arguments)
        low = _spread(builder, low)
        for unit, total in enumerate(_sums(builder, *tile)):
            raised = builder.select(builder.fcmp_ordered(">", low, total), low, total)
            output = _lanes(builder, out, builder.add(first, first.type(unit)))
            builder.store(raised, output, align=4)

    return types.void(weights, types.intp, inputs, types.intp, out, types.intp, types.float32), emit


def _keep_smallest(
    typing: Any, weights: Any, start: Any, inputs: Any, fan_in: Any, least: Any, at: Any, first: Any
) -> Any:
    """Lower `least` to a tile's smallest absolute sum, and note its unit, from `first`, in `at`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *tile, least, at, first = _data(context, builder, signature, arguments)
        sums = _sums(builder, *tile)
        least, at = (_lanes(builder, each, _INDEX(0)) for each in (least, at))
        smallest, best = builder.load(least, align=4), builder.load(at, align=4)
        for unit, total in enumerate(sums):
            gap = _call(builder, "fabs", total)
            closer = builder.fcmp_ordered("<", gap, smallest)
            smallest = builder.select(closer, gap, smallest)
            best = builder.select(closer, _spread(builder, builder.add(first, _INDEX(unit))), best)
        builder.store(smallest, least, align=4)
        builder.store(best, at, align=4)

    return types.void(weights, types.intp, inputs, types.intp, least, at, types.int32), emit


write_units: Any = intrinsic(_write_units)
keep_smallest: Any = intrinsic(_keep_smallest)
