"""Vectors for numba kernels. LLVM maps them to the registers of whatever processor this is.

Arrays are flat and contiguous, and no index is checked.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_config: Any = numba.config
_FEATURES = (
    codegen.get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES
).split(",")
LANES = 16 if "+avx512bw" in _FEATURES else 8 if "+avx2" in _FEATURES else 4  # of 32 bits
# Whether four byte products can be added at once, exactly. The older instruction saturates.
BYTE_DOTS = {16: "+avx512vnni", 8: "+avxvnni"}.get(LANES) in _FEATURES

_INT = ir.IntType(32)
Code = Callable[..., Any]


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _primitive(typing: Code) -> Code:
    """Makes a function for kernels out of one that gives a signature and its code."""
    return intrinsic(prefer_literal=True)(typing)


@_primitive
def splat(_: Any, value: Any, count: Any) -> Any:
    """A number in each of `count` lanes. The count is a constant, here and below."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _splat(builder, arguments[0], count.literal_value)

    return Vector(value, count.literal_value)(value, count), code


@_primitive
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, arguments, kind), align=1)

    return Vector(array.dtype, count.literal_value)(array, types.intp, count), code


@_primitive
def load_some(_: Any, array: Any, index: Any, most: Any, rest: Any) -> Any:
    """Reads no more than `most` numbers. The other lanes are those of `rest`."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fill = arguments[3]
        address = _address(context, builder, array, arguments, fill.type)
        mask = _first(builder, arguments[2], rest.count)
        name = f"llvm.masked.load.{_suffix(rest.dtype, rest.count)}.p0"
        return _call(builder, name, fill.type, address, _INT(1), mask, fill)

    return rest(array, types.intp, types.intp, rest), code


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Whole numbers are cut down to the array's type, or become its floats."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _converted(context, builder, arguments[2], array.dtype)
        builder.store(value, _address(context, builder, array, arguments, value.type), align=1)

    return types.void(array, types.intp, vector), code


@_primitive
def store_some(_: Any, array: Any, index: Any, most: Any, vector: Any) -> Any:
    """Writes no more than `most` numbers."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _converted(context, builder, arguments[3], array.dtype)
        address = _address(context, builder, array, arguments, value.type)
        mask = _first(builder, arguments[2], vector.count)
        name = f"llvm.masked.store.{_suffix(array.dtype, vector.count)}.p0"
        _call(builder, name, ir.VoidType(), value, address, _INT(1), mask)

    return types.void(array, types.intp, types.intp, vector), code


@_primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks for a cache line. An index beyond the array does no harm."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, types.intp), code


@_primitive
def all_below(_: Any, a: Any, b: Any) -> Any:
    """Whether every lane of `a` is less than that of `b`. A NaN is not."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(a.count))
        return builder.icmp_signed("==", bits, bits.type(-1))

    return types.boolean(a, b), code


def _extreme(comparison: str) -> Code:
    def choose(_: Any, a: Any, b: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            compare = builder.fcmp_ordered if a.dtype in types.real_domain else builder.icmp_signed
            return builder.select(compare(comparison, *arguments), *arguments)

        return a(a, b), code

    return _primitive(choose)


larger, smaller = _extreme(">"), _extreme("<")  # neither passes a NaN on for certain


@_primitive
def dots(_: Any, sums: Any, array: Any, starts: Any, offset: Any, vector: Any) -> Any:
    """To each of a tuple of sums, adds dot products with the 32 bits at its start plus `offset`.

    Each lane of `vector` and those bits hold two int16 or, with BYTE_DOTS, four bytes. The
    vector's bytes are signed if the array's are not, and the other way round. Sums wrap round.
    """

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        totals, numbers, firsts, step, lanes = arguments
        for i in range(sums.count):
            index = builder.add(builder.extract_value(firsts, i), step)
            word = builder.load(_address(context, builder, array, (numbers, index), _INT), align=1)
            pair = [_splat(builder, word, vector.count), lanes][:: -1 if array.dtype.signed else 1]
            add = _add_quads if array.dtype.bitwidth == 8 else _add_pairs
            total = add(builder, builder.extract_value(totals, i), *pair)
            totals = builder.insert_value(totals, total, i)
        return totals

    return sums(sums, array, starts, types.intp, vector), code


def _add_quads(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return _call(builder, name, total.type, total, unsigned, signed)


def _add_pairs(builder: Any, total: Any, a: Any, b: Any) -> Any:
    count = total.type.count
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * count) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(x, halves), wide) for x in (a, b)))
    even, odd = (
        builder.shuffle_vector(products, products, total.type(list(range(i, 2 * count, 2))))
        for i in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


def _define(function: Any, of_integers: str, of_floats: str = "") -> None:
    def result(a: Any, b: Any) -> Any:
        return a if isinstance(a, Vector) and a == b else None

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = signature.return_type.dtype in types.real_domain
        return getattr(builder, of_floats if real else of_integers)(*arguments)

    type_callable(function)(lambda _: result)
    lower_builtin(function, Vector, Vector)(code)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.lshift, "shl")
_define(operator.rshift, "ashr")


def _address(context: Any, builder: Any, array: Any, arguments: Any, kind: Any) -> Any:
    value, index = arguments[:2]
    data = context.make_array(array)(context, builder, value).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _splat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, count)(None))


def _first(builder: Any, most: Any, count: int) -> Any:
    """The mask of the first `most` lanes."""
    numbers = ir.VectorType(_INT, count)(list(range(count)))
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(most, _INT), count))


def _converted(context: Any, builder: Any, value: Any, dtype: Any) -> Any:
    kind = context.get_value_type(Vector(dtype, value.type.count))
    convert = builder.sitofp if dtype in types.real_domain else builder.trunc
    return value if kind == value.type else convert(value, kind)


def _suffix(dtype: Any, count: int) -> str:
    return f"v{count}{'f' if dtype in types.real_domain else 'i'}{dtype.bitwidth}"


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
