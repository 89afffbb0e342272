"""The processor's prefetch instruction, which Numba lacks. In a large table most of a search is waiting for memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, word = context.make_array(signature.args[0])(context, builder, arguments[0]), ir.IntType(32)
    address = builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
    for_reading, in_every_cache, as_data = word(0), word(3), word(1)
    instruction = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(instruction, [address, for_reading, in_every_cache, as_data])
    return context.get_dummy_value()


prefetch: Any = intrinsic(lambda _, array, at: (types.void(array, types.intp), _emit))
"""`prefetch(array, at)`, in a kernel, starts to load the item `at` of the flattened array. Any number is safe."""
