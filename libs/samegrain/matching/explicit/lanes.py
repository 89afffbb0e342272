"""Vectors of unsigned integers for kernels, so that one instruction works on several pairs of texts.

They lower to LLVM's portable vectors, which become NEON, SSE or AVX. The operators `& | ^ + - << ~` work lane by
lane, with a plain integer on the right standing for itself in every lane. Comparisons give all ones or zero.
A function that makes a vector takes its shape from the argument `like`. Nothing here checks bounds.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

Lanes = Any
"""A vector inside a kernel."""

Emitter = Callable[..., Any]
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Shape(types.Type):  # type: ignore[misc]
    def __init__(self, bits: int, count: int) -> None:
        self.llvm = ir.VectorType(ir.IntType(bits), count)
        super().__init__(f"lanes{bits}x{count}")

    def __reduce__(self) -> Any:
        return _Shape, (self.llvm.element.width, self.llvm.count)


@register_model(_Shape)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, shape: _Shape) -> None:
        super().__init__(manager, shape, shape.llvm)


def _define(name: Any, emit: Emitter, result: Any = None) -> None:
    """In kernels, calling `name` emits `emit(builder, *values)`, where an array is a pointer to its first element.

    The call has the type `result`, or else that of its first argument.
    """

    def generic(template: Any, arguments: Any, keywords: Any) -> Any:
        applies = name is emit or isinstance(arguments[0], _Shape)
        return (result or arguments[0])(*arguments) if applies else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *plain) or context.get_dummy_value()

    template = type("Template", (AbstractTemplate,), {"generic": generic, "key": staticmethod(name)})
    infer_global(name, types.Function(template))
    lower_builtin(name, *([] if name is emit else [_Shape]), types.VarArg(types.Any))(lower)


def _operation(result: Any = None) -> Callable[[Emitter], Emitter]:
    """A function for kernels, which call it without its `builder`."""

    def decorate(emit: Emitter) -> Emitter:
        _define(emit, emit, result)
        return emit

    return decorate


def _resized(builder: Any, value: Any, kind: Any) -> Any:
    have, want = (getattr(each, "element", each).width for each in (value.type, kind))
    return builder.zext(value, kind) if have < want else builder.trunc(value, kind)


def _splat(builder: Any, like: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(like.type(None), _resized(builder, value, like.type.element), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, like.type.count)(None))


def _call(builder: Any, name: str, *vectors: Any, result: Any = None) -> Any:
    shape = vectors[0].type
    signature = ir.FunctionType(result or shape, [shape] * len(vectors))
    name = f"llvm.{name}.v{shape.count}i{shape.element.width}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _pointer(builder: Any, array: Any, kind: Any, index: Any) -> Any:
    """To the `index`th value of type `kind` in an array's memory."""
    return builder.gep(builder.bitcast(array, kind.as_pointer()), [_resized(builder, index, _I64)])


def _arithmetic(instruction: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, instruction)(a, _splat(builder, a, b))


def _comparison(relation: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.sext(builder.icmp_unsigned(relation, a, _splat(builder, a, b)), a.type)


for _name in ("and_", "or_", "xor", "add", "sub", "lshift"):
    for _spelling in (_name, f"i{_name.rstrip('_')}"):
        _define(getattr(operator, _spelling), functools.partial(_arithmetic, _name.replace("lshift", "shl")))
for _operator, _relation in ((operator.eq, "=="), (operator.ne, "!="), (operator.le, "<="), (operator.gt, ">")):
    _define(_operator, functools.partial(_comparison, _relation))
_define(operator.invert, lambda builder, a: builder.xor(a, _splat(builder, a, a.type.element(-1))))


def _zeros(bits: int, count: int) -> Emitter:
    shape = _Shape(bits, count)
    return _operation(shape)(lambda builder: shape.llvm(None))


BYTE_LANES, WORD_LANES = 64, 8
WORD_BITS, DOUBLE_WORD_BITS = 64, 128
zero_bytes = _zeros(8, BYTE_LANES)
zero_words = _zeros(WORD_BITS, WORD_LANES)
zero_double_words = _zeros(DOUBLE_WORD_BITS, 2)


@_operation(types.int64)
def count(builder: Any, vector: Any) -> Any:
    return _I64(vector.type.count)


@_operation(types.int64)
def lane(builder: Any, vector: Any, index: Any) -> Any:
    return _resized(builder, builder.extract_element(vector, index), _I64)


@_operation(types.int64)
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes, which wraps as a lane does."""
    return _resized(builder, _call(builder, "vector.reduce.add", vector, result=vector.type.element), _I64)


@_operation(types.uint64)
def nonzero(builder: Any, vector: Any) -> Any:
    """A bit for each lane, set where the lane is not zero."""
    flags = builder.icmp_unsigned("!=", vector, vector.type(None))
    return _resized(builder, builder.bitcast(flags, ir.IntType(vector.type.count)), _I64)


@_operation()
def popcount(builder: Any, vector: Any) -> Any:
    return _call(builder, "ctpop", vector)


@_operation()
def saturating_add(builder: Any, a: Any, b: Any) -> Any:
    return _call(builder, "uadd.sat", a, b)


@_operation()
def saturating_sub(builder: Any, a: Any, b: Any) -> Any:
    return _call(builder, "usub.sat", a, b)


@_operation()
def span(builder: Any, like: Any, low: Any, high: Any) -> Any:
    """The bits from `low` up to `high` in every lane, where 0 <= low < high <= the bits of a lane."""
    kind = like.type.element
    above = builder.shl(kind(-1), _resized(builder, low, kind))
    below = builder.lshr(kind(-1), builder.sub(kind(kind.width), _resized(builder, high, kind)))
    return _splat(builder, like, builder.and_(above, below))


@_operation()
def load(builder: Any, like: Any, array: Any, start: Any) -> Any:
    """Consecutive elements of an array from `start`, one to a lane."""
    stored = ir.VectorType(array.type.pointee, like.type.count)
    first = builder.bitcast(_pointer(builder, array, stored.element, start), stored.as_pointer())
    return _resized(builder, builder.load(first, align=1), like.type)


@_operation(types.none)
def save(builder: Any, vector: Any, scratch: Any, slot: Any) -> None:
    """Keep a whole vector in an array's memory, for `restore`."""
    builder.store(vector, _pointer(builder, scratch, vector.type, slot), align=1)


@_operation()
def restore(builder: Any, like: Any, scratch: Any, slot: Any) -> Any:
    return builder.load(_pointer(builder, scratch, like.type, slot), align=1)


@_operation()
def look_up(builder: Any, starts: Any, shift: Any, keys: Any, table: Any) -> Any:
    """`table[keys[start + shift]]` for each lane's start, where the table's entries are as wide as a lane."""
    found = starts.type(None)
    for index in map(_I32, range(starts.type.count)):
        start = _pointer(builder, keys, keys.type.pointee, builder.extract_element(starts, index))
        key = builder.load(_pointer(builder, start, keys.type.pointee, shift))
        entry = builder.load(_pointer(builder, table, starts.type.element, key), align=8)
        found = builder.insert_element(found, entry, index)
    return found
